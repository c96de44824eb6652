"""Cross-validated search over C, gamma and other parameters."""

from typing import ClassVar

import widemargin

from .base import _Fitted
from .data import clusters
from .problems import STORAGES, problem


class Search(_Fitted):
    params = (["svc", "svr"], STORAGES)
    param_names = ("family", "storage")

    def setup(self, family: str, storage: str) -> None:
        _, self.X, self.y = problem(family, storage, share=0.2)
        grid = {"Cs": [0.1, 1, 10], "gammas": [0.03, 0.3], "cv": 3}
        self.model = widemargin.SVCCV(**grid) if family == "svc" else widemargin.SVRCV(**grid, epsilons=[0.1, 0.3])


class SearchShapes(_Fitted):
    """With the default grids. Wide rows are searched on stored Gram matrices, and tiny data times the bookkeeping."""

    _SHAPES: ClassVar = {
        "tiny": (150, 4, 3),
        "wide": (1000, 800, 4),
        "many-classes": (500, 64, 50),
        "param-grid": (1000, 20, 2),
        "linear": (4000, 300, 8),
    }
    params = (list(_SHAPES),)
    param_names = ("case",)

    def setup(self, case: str) -> None:
        self.X, self.y = clusters(*self._SHAPES[case])
        self.model = (widemargin.LinearSVCCV if case == "linear" else widemargin.SVCCV)(cv=3)
        if case == "param-grid":
            grid = {"class_weight": [None, "balanced"], "kernel": ["rbf", "poly"]}
            self.model.set_params(Cs=[0.1, 1, 10], param_grid=grid, scoring="roc_auc")
