"""Each of scikit-learn's estimators, fitted on a few rows that suit it."""

import inspect

import numpy as np
from sklearn.base import is_regressor
from sklearn.experimental import enable_halving_search_cv, enable_iterative_imputer  # noqa: F401
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators, get_tags

import widemargin as wm

KINDS = dict(all_estimators())
y = np.arange(36) % 2
X = np.random.default_rng(0).random((36, 4)) + np.outer(y, [1, 0, 0.5, 0])
_FEW = {"n_estimators": 2, "max_iter": 5, "n_components": 2, "cv": 2, "n_clusters": 2, "n_init": 1, "random_state": 0}
_OWN = {
    "ColumnTransformer": {"transformers": [("scale", StandardScaler(), [0, 1])]},
    "FeatureUnion": {"transformer_list": [("scale", StandardScaler())]},
    "FrozenEstimator": {"estimator": wm.SVC().fit(X, y)},
    "Pipeline": {"steps": [("svm", wm.SVC())]},
    "SparseCoder": {"dictionary": X[:3]},
    "SelfTrainingClassifier": {"estimator": wm.SVC(probability=True, random_state=0)},
    "Birch": {"threshold": 0.1, "branching_factor": 3},
    "OrthogonalMatchingPursuitCV": {"max_iter": 3},
    "FeatureHasher": {"n_features": 16},
    "HashingVectorizer": {"n_features": 16},
    "SelectKBest": {"k": 2},
    "TSNE": {"perplexity": 3, "max_iter": 250},
    "SpectralBiclustering": {"n_best": 2},
    "TheilSenRegressor": {"max_subpopulation": 20},
    "HalvingRandomSearchCV": {"n_candidates": 2},
    **{name: {"n_components": 1} for name in ("CCA", "PLSCanonical", "PLSSVD", "LinearDiscriminantAnalysis")},
}


def made(name):
    """With one of our models wherever it needs an estimator."""
    parameters = inspect.signature(KINDS[name]).parameters
    inner = wm.SVR(kernel="linear") if "Regressor" in name else wm.SVC(kernel="linear")
    needed = {"estimator": inner, "base_estimator": inner, "estimators": [("svm", inner)]}
    needed |= {"param_grid": {"C": [1, 2]}, "param_distributions": {"C": [1, 2]}}
    given = {key: needed[key] for key in needed.keys() & parameters.keys() if parameters[key].default is not None}
    given |= {key: _FEW[key] for key in _FEW.keys() & parameters.keys()}
    if "estimator" in parameters:  # and base_estimator, if it is there, is its former name
        given.pop("base_estimator", None)
    if "Chain" in name:
        given["estimator" if "estimator" in parameters else "base_estimator"] = inner
    return KINDS[name](**given | _OWN.get(name, {}))


def fitted(model):
    """The fitted model, and rows that it takes."""
    name, tags = type(model).__name__, get_tags(model)
    rows = X.copy()
    target = X[:, 0] + 1 if is_regressor(model) else y
    if name in ("DictVectorizer", "FeatureHasher"):
        rows = [dict(zip("abcd", row, strict=True)) for row in X]
    elif name.endswith("Vectorizer"):
        rows = [f"word{i % 5} class{label}" for i, label in enumerate(y)]
    elif name == "PatchExtractor":
        rows = np.tile(X, 9)[:, :20].reshape(-1, 4, 5).repeat(5, axis=1).repeat(4, axis=2)
    elif name == "IsotonicRegression":
        rows = X[:, 0]
    elif tags.input_tags.pairwise:
        rows = X @ X.T
    elif tags.input_tags.categorical:
        rows = (2 * X).astype(int)
    if name in ("LabelEncoder", "LabelBinarizer", "MultiLabelBinarizer"):
        rows = [["a", "b"], ["c"]] if name.startswith("Multi") else y
        return model.fit(rows), rows
    if not tags.target_tags.single_output:
        target = np.column_stack([target, target[::-1]])
    return model.fit(rows, target), rows
