"""Compares what a graph gives with what its model does."""

from typing import Any

import numpy as np

from .._base.estimator import BaseSVM
from .._util.arrays import Floats, as_dense
from .estimators import as_labels, steps_and_last
from .scores import scale_of


class Reference:
    """The model's own results on the sample, by the names of the graph's outputs."""

    def __init__(self, model: Any, X: Any, names: list[str]) -> None:
        self.results: dict[str, Any] = {}
        if "label" in names:
            labels = as_dense(model.predict(X))
            self.results["label"] = as_labels(labels.ravel()).reshape(labels.shape)
        if "probabilities" in names:
            self.results["probabilities"] = model.predict_proba(X)
        if "probabilities_0" in names:
            self.results |= {f"probabilities_{k}": each for k, each in enumerate(model.predict_proba(X))}
        if "scores" in names:
            self.results["scores"] = model.decision_function(X)
        if "prediction" in names:
            self.results["prediction"] = model.predict(X)
        last = steps_and_last(model)[1]
        self._has_votes = (
            isinstance(last, BaseSVM) and len(last.n_support_) > 2 and last.decision_function_shape != "ovo"
        )

    def disagreement(self, found: dict[str, np.ndarray], tol: float, allows_ties: bool) -> str | None:
        """What differs by more than `tol` allows. A label that rounding decides counts, unless `allows_ties`."""
        for name, expected in self.results.items():
            if found[name].shape != expected.shape:
                return f"its output {name!r} has the shape {found[name].shape}, and not {expected.shape}"
            if name == "label":
                continue
            errors = found[name] - expected
            if name == "scores" and self._has_votes:  # a pair's score near zero may give its vote to either class
                errors -= errors.round()
            limit = tol * self._scale(name)
            if not np.abs(errors).max() <= limit:
                return f"its output {name!r} is off by {np.abs(errors).max():.3g}, where tol allows {limit:.3g}"
        if "label" not in found:
            return None
        differs = (found["label"] != self.results["label"]).reshape(len(found["label"]), -1).any(axis=1)
        if allows_ties and "scores" in found:
            differs &= ~self._is_tied(found["scores"], tol * self._scale("scores"))
        return f"it gives another label to {differs.sum()} of the {len(differs)} rows" if differs.any() else None

    def _scale(self, name: str) -> float:
        """A classifier's scores are in units of its margin."""
        if name.startswith("probabilities"):
            return 1.0
        return max(scale_of(self.results[name]), 1.0 * (name == "scores"))

    def _is_tied(self, found: Floats, limit: float) -> np.ndarray:
        scores = self.results["scores"].reshape(len(found), -1)
        if self._has_votes:
            return (np.abs(found - scores) > 0.5).any(axis=1) | (np.abs(scores - scores.round()) <= limit).any(axis=1)
        return (np.abs(scores) <= limit).any(axis=1) | (np.diff(np.sort(scores)[:, -2:]) <= limit).any(axis=1)
