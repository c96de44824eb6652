"""Cross-validated search over C and gamma."""

import widemargin

from .base import _Fitted
from .problems import STORAGES, problem


class Search(_Fitted):
    params = (["svc", "svr"], STORAGES)
    param_names = ("family", "storage")

    def setup(self, family: str, storage: str) -> None:
        _, self.X, self.y = problem(family, storage, share=0.2)
        grid = {"Cs": [0.1, 1, 10], "gammas": [0.03, 0.3], "cv": 3}
        self.model = widemargin.SVCCV(**grid) if family == "svc" else widemargin.SVRCV(**grid, epsilons=[0.1, 0.3])
