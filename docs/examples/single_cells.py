"""Give scanpy an exact neighbour graph, then carry two annotations over to new cells.

Needs scanpy, from gknn's `examples` extra. The 700 blood cells ship with it.
"""

import scanpy as sc

import gknn

cells = sc.datasets.pbmc68k_reduced()
sc.pp.neighbors(cells, transformer=gknn.KNeighborsTransformer(n_neighbors=14), use_rep="X_pca")
print(f"The graph has {cells.obsp['distances'].nnz} edges among {cells.n_obs} cells.")

# Both columns of text are voted from one search.
atlas, new, columns = cells[:500], cells[500:], ["bulk_labels", "phase"]
model = gknn.KNeighborsClassifier(15, weights="distance")
vote = model.fit(atlas.obsm["X_pca"], atlas.obs[columns]).vote(new.obsm["X_pca"])

for column, labels, shares in zip(columns, vote.labels.T, vote.shares, strict=True):
    agreement, n_unsure = (labels == new.obs[column]).mean(), (shares.max(axis=1) < 0.5).sum()
    print(f"{column}: {agreement:.0%} agree with the annotation; {n_unsure} cells are uncertain.")
