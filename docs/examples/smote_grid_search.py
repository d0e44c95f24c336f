"""Tune SMOTE and a classifier together, in worker processes, with gknn doing both searches.

Needs imbalanced-learn, from gknn's `examples` extra.
"""

from imblearn.over_sampling import SMOTE
from imblearn.pipeline import Pipeline
from sklearn.datasets import make_classification
from sklearn.model_selection import GridSearchCV, train_test_split

import gknn

X, y = make_classification(2000, 8, n_informative=5, weights=[0.95], random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

pipeline = Pipeline(
    [
        ("scale", gknn.Scaler("zscore")),
        ("smote", SMOTE(k_neighbors=gknn.NearestNeighbors(), random_state=0)),
        ("classify", gknn.KNeighborsClassifier()),
    ]
)
grid = {
    "smote__k_neighbors__n_neighbors": [4, 6],  # k + 1: SMOTE drops the row itself
    "classify__n_neighbors": [5, 15],
}
search = GridSearchCV(pipeline, grid, scoring="balanced_accuracy", cv=3, n_jobs=2)
search.fit(X_train, y_train)

print(search.best_params_)
print(f"Balanced accuracy on held-out rows: {search.score(X_test, y_test):.2%}")
