"""Which estimators can share their work: widemargin's models, after transformers that make no use of the labels."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.feature_selection import VarianceThreshold
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from .._classifiers import SVC, NuSVC
from .._linear import LinearSVC, LinearSVR
from .._regressors import SVR, NuSVR
from .._util.object_graph import ObjectGraph

# A subclass may fit or predict in a way of its own.
MODELS = SVC, NuSVC, SVR, NuSVR, LinearSVC, LinearSVR
# No tag promises that a transformer ignores y, so that is taken only of these parts of scikit-learn.
_UNSUPERVISED = (
    "preprocessing",
    "decomposition",
    "feature_extraction",
    "impute",
    "kernel_approximation",
    "random_projection",
)
_CONTAINERS = "pipeline", "compose"


def parts_of(estimator: Any) -> tuple[list[tuple[str, Any]], Any]:
    """The named steps before the last, and the last. An estimator that is no pipeline has only that."""
    if type(estimator) is Pipeline and estimator.steps:
        return estimator.steps[:-1], estimator.steps[-1][1]
    return [], estimator


def ignores_labels(steps: list[tuple[str, Any]]) -> bool:
    def is_leaf(part: Any) -> bool:
        return hasattr(part, "fit") and not isinstance(part, type) and _package_of(part) not in _CONTAINERS

    return all(map(_is_unsupervised, ObjectGraph(steps, is_leaf).found))


def _is_unsupervised(transformer: Any) -> bool:
    is_known = _package_of(transformer) in _UNSUPERVISED or type(transformer) is VarianceThreshold
    return is_known and isinstance(transformer, BaseEstimator) and not get_tags(transformer).target_tags.required


def _package_of(part: Any) -> str | None:
    library, package, *_ = f"{type(part).__module__}.".split(".")
    return package if library == "sklearn" else None
