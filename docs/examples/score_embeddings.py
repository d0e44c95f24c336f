"""Score embeddings as DINO does: cosine neighbours, weighted by exp(similarity / T).

Four values of k are scored from one search. With PyTorch installed the embeddings are float16
tensors, on the GPU if there is one, and they stay there.
"""

from importlib.util import find_spec

import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

import gknn

# Principal components of digits stand in for the output of a network.
images, labels = load_digits(return_X_y=True)
train, test = np.split(np.arange(len(images)), [1400])
embeddings = PCA(32, svd_solver="full").fit(images[train]).transform(images).astype(np.float16)
if find_spec("torch"):
    import torch

    embeddings = torch.from_numpy(embeddings).to("cuda" if torch.cuda.is_available() else "cpu")

model = gknn.KNeighborsClassifierCV(
    [10, 20, 100, 200], cv=[(train, test)], metric="cosine", weights="softmax", temperature=0.07
).fit(embeddings, labels)

results = model.cv_results_
for k, accuracy in zip(results["param_n_neighbors"], results["mean_test_score"], strict=True):
    print(f"k = {k:3}: top-1 accuracy {accuracy:.2%}")
