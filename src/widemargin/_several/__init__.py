"""scikit-learn's meta-estimators for several labels or targets, which share the work among widemargin's models."""

from .estimators import MultiOutputClassifier as MultiOutputClassifier
from .estimators import MultiOutputRegressor as MultiOutputRegressor
from .estimators import OneVsRestClassifier as OneVsRestClassifier

WRAPPERS = OneVsRestClassifier, MultiOutputClassifier, MultiOutputRegressor
