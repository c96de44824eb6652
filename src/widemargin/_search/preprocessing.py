"""A search's preprocessor, which may hold samplers: steps that change the training rows, and that test rows skip."""

from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from .metadata import Metadata

Steps: TypeAlias = list[tuple[str, Any]]


class Preprocessed(NamedTuple):
    """A fitted preprocessor, and the training set that it made."""

    steps: Steps
    X: Any
    y: Any
    weights: Any


class _TrainingSet(BaseEstimator):
    """A pipeline's last step, which keeps what reaches it."""

    def fit(self, X: Any, y: Any) -> Self:
        self.X_, self.y_ = X, y
        return self


def is_preprocessor(value: Any) -> bool:
    transforms = hasattr(value, "fit_transform") and hasattr(value, "transform")
    return not isinstance(value, type) and (transforms or resamples(steps_of(value)))


def steps_of(preprocessor: Any) -> Steps:
    """imbalanced-learn allows no pipeline inside another, so one that has a sampler is taken apart."""
    if isinstance(preprocessor, Pipeline) and resamples(preprocessor.steps):
        return preprocessor.steps
    return [] if preprocessor is None else [("preprocessor", preprocessor)]


def resamples(steps: Steps) -> bool:
    return any(_is_sampler(step) for _, step in steps)


def chain(steps: Steps, svm: Any) -> Any:
    """One estimator, of the steps and then the SVM."""
    if resamples(steps):
        from imblearn import pipeline  # installed, since the user has a sampler

        return pipeline.Pipeline([*steps, ("svm", svm)])
    return Pipeline([*steps, ("svm", svm)]) if steps else svm


def preprocess(preprocessor: Any, X: Any, y: Any, metadata: Metadata) -> Preprocessed:
    """Fits a clone of the preprocessor, if there is one."""
    weights = metadata.svm.get("sample_weight")
    params = metadata.fit_transform
    if preprocessor is None:
        return Preprocessed([], X, y, weights)
    preprocessor = clone(preprocessor)
    steps = steps_of(preprocessor)
    if not resamples(steps):
        return Preprocessed(steps, preprocessor.fit_transform(X, y, **params), y, weights)
    if isinstance(preprocessor, Pipeline):  # whose fit_resample would need a sampler last, and routes no metadata
        *steps, (_, last) = chain(steps, _TrainingSet()).fit(X, y, **params).steps
        X, y = last.X_, last.y_
    else:
        X, y = preprocessor.fit_resample(X, y, **params)
    for _, step in steps:
        if weights is not None and _is_sampler(step):
            if not hasattr(step, "sample_indices_"):
                raise ValueError(
                    f"{type(step).__name__} does not say which rows it kept, so sample_weight cannot follow them. "
                    "Leave sample_weight out, or use a sampler that has sample_indices_, such as RandomOverSampler."
                )
            weights = np.asarray(weights)[step.sample_indices_]
    return Preprocessed(steps, X, y, weights)


def transform(steps: Steps, X: Any, params: dict[str, Any]) -> Any:
    """Test rows, after the fitted steps."""
    kept = [(name, step) for name, step in steps if not (_is_sampler(step) or step is None or step == "passthrough")]
    if not kept:
        return X
    return (kept[0][1] if len(kept) == 1 else Pipeline(kept)).transform(X, **params)


def _is_sampler(step: Any) -> bool:
    return hasattr(step, "fit_resample") and not isinstance(step, Pipeline)
