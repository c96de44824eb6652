"""`to_onnx`, and its graphs under onnxruntime."""

from typing import Any

import numpy as np

import widemargin

from .base import _Timed
from .data import clusters


class Onnx(_Timed):
    params = ([10, 384], [2, 20])
    param_names = ("features", "classes")

    def setup(self, features: int, classes: int) -> None:
        import onnxruntime  # which the other benchmarks do without

        X, y = clusters(4000, features, classes)
        self.X = X[:1000].astype(np.float32)
        self.model = widemargin.SVC().fit(X, y)
        self.session = onnxruntime.InferenceSession(widemargin.to_onnx(self.model, self.X[:100]).SerializeToString())

    def time_export(self, *_: Any) -> None:
        widemargin.to_onnx(self.model, self.X[:100])

    def time_run(self, *_: Any) -> None:
        self.session.run(None, {"X": self.X})
