"""Compression to a twentieth of the vectors, which moves dense ones and selects among sparse ones."""

from typing import Any

import widemargin

from .base import _Timed
from .problems import STORAGES, problem


class Compress(_Timed):
    params = (["svc", "svc-multiclass", "svr"], STORAGES, [0.1, 1.0])
    param_names = ("family", "storage", "share")
    rounds, repeat = 1, (1, 3, 5.0)

    def setup(self, family: str, storage: str, share: float) -> None:
        model, self.X, y = problem(family, storage, share)
        self.model = model.fit(self.X, y)

    def compress(self) -> Any:
        return widemargin.compress(self.model, self.X, n_vectors=len(self.model.support_) // 20)

    def time_compress(self, *_: Any) -> None:
        self.compress()

    def peakmem_compress(self, *_: Any) -> None:
        self.compress()

    def track_score_error(self, *_: Any) -> float:
        """So that a worse model does not pass for speed."""
        return self.compress().compression_["rms_score_error"]

    track_score_error.unit = "root mean square"
