"""Prediction, in a batch and one row at a time."""

from typing import Any

from .base import _Timed
from .problems import FAMILIES, STORAGES, problem


class Predict(_Timed):
    params = (list(FAMILIES), STORAGES)
    param_names = ("family", "storage")

    def setup_cache(self) -> dict[tuple[str, str], Any]:
        """Fits in another process, which keeps fitting out of the peak memory."""
        problems = {(family, storage): problem(family, storage) for family in FAMILIES for storage in STORAGES}
        return {key: (model.fit(X, y), X) for key, (model, X, y) in problems.items()}

    setup_cache.timeout = 600

    def setup(self, fitted: dict[tuple[str, str], Any], family: str, storage: str) -> None:
        model, self.X = fitted[family, storage]
        self.predict = model.predict_proba if family == "svc-probability" else model.predict
        self.row = self.X[:1]
        self.predict(self.row)  # the first call packs the support vectors

    def time_batch(self, *_: Any) -> None:
        self.predict(self.X)

    def time_one_row(self, *_: Any) -> None:
        self.predict(self.row)

    def peakmem_batch(self, *_: Any) -> None:
        self.predict(self.X)
