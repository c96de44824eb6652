"""What skops may load, beside the estimators and ufuncs that it trusts by itself.

A file can have any function that is named here called with arguments of its own, through a `FunctionTransformer` or a
`functools.partial`. So none of them may touch a file, import, evaluate text, or look up an attribute by a name that it
is given. One that takes a function, such as a metric, can be given only another of these. There is no rule such as
"all of NumPy".
"""

import functools
import inspect
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.spatial import distance
from sklearn import feature_selection, metrics, model_selection, preprocessing
from sklearn.gaussian_process import kernels

# scikit-learn calls `getattr(estimator, name)(X)` with the names in these attributes. With an array as the estimator,
# "tofile" would write a file.
METHOD_ATTRIBUTES = {"stack_method", "stack_method_", "chain_method", "chain_method_"}
METHOD_ATTRIBUTES |= {"response_method", "_response_method"}
RESPONSE_METHODS = None, "auto", "predict", "predict_proba", "predict_log_proba", "decision_function", "score_samples"

_SELECTION = "imblearn.under_sampling._prototype_selection"
# A name that the installed version lacks does no harm.
_CLASSES = {
    "builtins": "object dict range frozenset",
    "imblearn.base": "FunctionSampler",
    "imblearn.combine._smote_enn": "SMOTEENN",
    "imblearn.combine._smote_tomek": "SMOTETomek",
    "imblearn.ensemble._bagging": "BalancedBaggingClassifier",
    "imblearn.ensemble._easy_ensemble": "EasyEnsembleClassifier",
    "imblearn.ensemble._forest": "BalancedRandomForestClassifier",
    "imblearn.ensemble._weight_boosting": "RUSBoostClassifier",
    "imblearn.over_sampling._adasyn": "ADASYN",
    "imblearn.over_sampling._random_over_sampler": "RandomOverSampler",
    "imblearn.over_sampling._smote.base": "SMOTE SMOTEN SMOTENC",
    "imblearn.over_sampling._smote.cluster": "KMeansSMOTE",
    "imblearn.over_sampling._smote.filter": "BorderlineSMOTE SVMSMOTE",
    "imblearn.pipeline": "Pipeline",
    "imblearn.under_sampling._prototype_generation._cluster_centroids": "ClusterCentroids",
    f"{_SELECTION}._condensed_nearest_neighbour": "CondensedNearestNeighbour",
    f"{_SELECTION}._edited_nearest_neighbours": "AllKNN EditedNearestNeighbours RepeatedEditedNearestNeighbours",
    f"{_SELECTION}._instance_hardness_threshold": "InstanceHardnessThreshold",
    f"{_SELECTION}._nearmiss": "NearMiss",
    f"{_SELECTION}._neighbourhood_cleaning_rule": "NeighbourhoodCleaningRule",
    f"{_SELECTION}._one_sided_selection": "OneSidedSelection",
    f"{_SELECTION}._random_under_sampler": "RandomUnderSampler",
    f"{_SELECTION}._tomek_links": "TomekLinks",
    "numpy": "dtype matrix number integer floating",
    "numpy.ma": "MaskedArray",
    "numpy.ma.core": "MaskedArray",
    "scipy.interpolate._bsplines": "BSpline _BSpline",
    "sklearn._loss.loss": "HalfTweedieLoss HalfTweedieLossIdentity",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.cluster._bisect_k_means": "_BisectingTree",
    "sklearn.compose._column_transformer": "make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.impute._iterative": "IterativeImputer _ImputerTriplet",
    "sklearn.metrics._scorer": "_Scorer _PassthroughScorer _MultimetricScorer _CurveScorer",
    "sklearn.model_selection._search_successive_halving": "HalvingGridSearchCV HalvingRandomSearchCV",
    "sklearn.model_selection._split": "_CVIterableWrapper",
    "sklearn.multiclass": "_ConstantPredictor",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
}
_DISTANCES = (
    "BrayCurtis Canberra Chebyshev Dice Euclidean Hamming Haversine Jaccard Kulsinski Mahalanobis Manhattan Matching "
    "Minkowski PyFunc RogersTanimoto RussellRao SEuclidean SokalMichener SokalSneath"
)
_SPARSE_FORMATS = "bsr", "coo", "csc", "csr", "dia"
_HELD_FUNCTIONS = {
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",  # which a BSpline holds
    "scipy._external.array_api_compat.numpy._aliases": "asarray",
    "sklearn.cluster._kmeans": "_kmeans_single_elkan _kmeans_single_lloyd",  # which a BisectingKMeans holds
    "sklearn.metrics._scorer": "negative_likelihood_ratio positive_likelihood_ratio",
    "sklearn.utils.validation": "check_array",  # which histogram boosting holds if a column is categorical
}
# Functions of arrays and numbers alone.
_FUNCTIONS = {
    np: "amax amin argmax argmin around array asarray atleast_2d average clip cumsum diff expand_dims max mean median "
    "min nan_to_num nanmax nanmean nanmedian nanmin nanstd nansum percentile prod ptp quantile ravel reshape round "
    "sort squeeze std sum transpose var",
    special: "log_softmax logsumexp softmax",
    stats: "f_oneway gmean hmean kendalltau pearsonr rankdata spearmanr trim_mean zscore",
    distance: "braycurtis canberra chebyshev cityblock correlation cosine euclidean hamming jaccard jensenshannon "
    "mahalanobis minkowski seuclidean sqeuclidean",
}
# Which of scikit-learn's public functions are trusted, by the ends of their names.
_ENDINGS = {
    metrics: "_score _error _loss _deviance _corrcoef _matrix _ratios _support _curve _report _v_measure _samples "
    "_at_thresholds auc",
    metrics.pairwise: "_kernel _kernels _distances _similarity _argmin _argmin_min _chunked",
    feature_selection: "_classif _regression chi2 f_oneway",
    preprocessing: "scale _transform binarize normalize add_dummy_feature",
}
# A class that a file names, and does not make an instance of, could be called. These only convert values.
_CONVERTERS = "bool", "dict", "float", "frozenset", "int", "list", "object", "range", "set", "str", "tuple"


class UntrustedError(ValueError):
    """A file holds something that could be made to do harm."""

    def __init__(self, what: str) -> None:
        super().__init__(f"it holds {what}, which is not trusted")


@functools.cache
def trusted_names() -> frozenset[str]:
    gaussian = [kind for kind in vars(kernels).values() if isinstance(kind, type) and issubclass(kind, kernels.Kernel)]
    distances = [
        f"sklearn.metrics._dist_metrics.{name}Distance{bits}" for name in _DISTANCES.split() for bits in (32, 64)
    ]
    return frozenset([*_listed(_CLASSES), *map(_full_name, gaussian), *distances, *_callable_names()])


def may_be_named(name: str) -> bool:
    """Whether a file may hold this function or class itself. If so, skops still compares it with the lists."""
    if name in _callable_names():
        return True
    module, _, last = name.rpartition(".")
    if module == "builtins":
        return last in _CONVERTERS
    # The rest are the ufuncs and the scalar types that skops trusts. `matrix` parses text.
    return name != "numpy.matrix" and module.partition(".")[0] in ("numpy", "scipy")


@functools.cache
def _callable_names() -> frozenset[str]:
    functions = [getattr(module, name) for module, names in _FUNCTIONS.items() for name in names.split()]
    for module, endings in _ENDINGS.items():
        names = [name for name in vars(module) if name.endswith(tuple(endings.split())) and not name.startswith("_")]
        functions += filter(inspect.isfunction, (getattr(module, name) for name in names))
    # A repeated splitter holds the class of the one that it repeats.
    functions += [kind for kind in vars(model_selection).values() if isinstance(kind, type) and hasattr(kind, "split")]
    sparse = [f"scipy.sparse._{form}.{form}_{kind}" for form in _SPARSE_FORMATS for kind in ("array", "matrix")]
    return frozenset([*_listed(_HELD_FUNCTIONS), *map(_full_name, functions), *sparse])


def _listed(names_by_module: dict[str, str]) -> list[str]:
    return [f"{module}.{name}" for module, names in names_by_module.items() for name in names.split()]


def _full_name(value: Any) -> str:
    return f"{value.__module__}.{value.__name__}"
