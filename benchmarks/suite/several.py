"""Many labels or targets on one set of rows."""

import numpy as np

import widemargin

from .base import _Fitted
from .data import clusters


class Several(_Fitted):
    params = (["SVC", "LinearSVC", "SVR"],)
    param_names = ("model",)

    def setup(self, model: str) -> None:
        self.X = clusters(1500, 300)[0]
        targets = self.X @ np.random.default_rng(0).normal(size=(300, 32)) / 300**0.5
        is_regression = model == "SVR"
        self.y = targets if is_regression else targets > np.quantile(targets, 0.9, axis=0)
        wrapper = widemargin.MultiOutputRegressor if is_regression else widemargin.OneVsRestClassifier
        self.model = wrapper(getattr(widemargin, model)())
        self.fit()

    def time_predict(self, _: str) -> None:
        self.model.predict(self.X)
