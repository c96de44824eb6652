"""What skops may load, beside the estimators and ufuncs that it trusts by itself.

A file can call anything named here with arguments of its own. So the names are exact, with no rule such as "all of
NumPy", and none of them reads a file, imports, or evaluates text.
"""

import functools

from sklearn import feature_selection, metrics, model_selection

_SELECTION = "imblearn.under_sampling._prototype_selection"
# A name that the installed version lacks does no harm.
_NAMES = {
    "builtins": "object dict range frozenset",
    "imblearn.base": "FunctionSampler",
    "imblearn.combine._smote_enn": "SMOTEENN",
    "imblearn.combine._smote_tomek": "SMOTETomek",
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
    "numpy": "dtype number integer floating mean median max min sum clip round nan_to_num asarray ravel reshape",
    "numpy.ma": "MaskedArray",
    "numpy.ma.core": "MaskedArray",
    "scipy.sparse._csr": "csr_array csr_matrix",
    "scipy.sparse._csc": "csc_array csc_matrix",
    "scipy.sparse._dia": "dia_array dia_matrix",
    "scipy.interpolate._bsplines": "BSpline _BSpline",
    "scipy._lib.array_api_compat.numpy._aliases": "asarray",  # which a BSpline holds
    "scipy._external.array_api_compat.numpy._aliases": "asarray",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": "make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.impute._iterative": "IterativeImputer _ImputerTriplet",
    "sklearn.metrics._dist_metrics": "EuclideanDistance64 ManhattanDistance64 MinkowskiDistance64",
    "sklearn.metrics._scorer": "_Scorer _PassthroughScorer _MultimetricScorer _CurveScorer",
    "sklearn.model_selection._search_successive_halving": "HalvingGridSearchCV HalvingRandomSearchCV",
    "sklearn.model_selection._split": "_CVIterableWrapper",
    "sklearn.multiclass": "_ConstantPredictor",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": "MetadataRequest MethodMetadataRequest",
}
_METRICS = "_score", "_error", "_loss", "_deviance", "_corrcoef"
_FEATURE_SCORES = "_classif", "_regression", "chi2"


@functools.cache
def trusted_names() -> frozenset[str]:
    public = [
        *(kind for kind in vars(model_selection).values() if isinstance(kind, type) and hasattr(kind, "split")),
        *(getattr(metrics, name) for name in metrics.__all__ if name.endswith(_METRICS)),
        *(getattr(feature_selection, name) for name in feature_selection.__all__ if name.endswith(_FEATURE_SCORES)),
    ]
    listed = (f"{module}.{name}" for module, names in _NAMES.items() for name in names.split())
    return frozenset([*listed, *(f"{each.__module__}.{each.__name__}" for each in public)])
