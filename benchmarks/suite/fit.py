"""Time to `tol`, peak memory and kernel values of a fit, and how they grow."""

from widemargin import SVC, LinearSVC, LinearSVR

from .base import _Counted, _Fitted
from .data import clusters, documents
from .problems import FAMILIES, STORAGES, problem


class Families(_Counted):
    params = ([family for family in FAMILIES if family != "subgradient"], STORAGES)
    param_names = ("family", "storage")

    def setup(self, family: str, storage: str) -> None:
        self.model, self.X, self.y = problem(family, storage)


class Subgradient(_Fitted):
    params = STORAGES
    param_names = ("storage",)

    def setup(self, storage: str) -> None:
        self.model, self.X, self.y = problem("subgradient", storage)


class Linear(_Fitted):
    params = (["squared-hinge", "hinge", "l1", "ten-classes", "crammer-singer", "regression"], STORAGES)
    param_names = ("model", "storage")

    def setup(self, model: str, storage: str) -> None:
        classes = 10 if model in ("ten-classes", "crammer-singer") else 2
        self.X, self.y = clusters(20_000, 30, classes) if storage == "dense" else documents(20_000, 50_000, classes)
        self.model = {
            "hinge": LinearSVC(loss="hinge"),
            "l1": LinearSVC(penalty="l1"),
            "crammer-singer": LinearSVC(multi_class="crammer_singer"),
            "regression": LinearSVR(),
        }.get(model, LinearSVC())


class GrowthWithRows(_Counted):
    params = ([150, 2000, 8000, 32_000], ["rbf", "linear"])
    param_names = ("n", "kernel")

    def setup(self, n: int, kernel: str) -> None:
        self.model = SVC(kernel=kernel)
        self.X, self.y = clusters(n, 20)


class GrowthWithFeatures(_Counted):
    params = ([10, 100, 1000], STORAGES)
    param_names = ("d", "storage")

    def setup(self, d: int, storage: str) -> None:
        """A sparse set has 100 times the columns, with the same number of entries for every `d`."""
        self.model = SVC()
        self.X, self.y = clusters(5000, d) if storage == "dense" else documents(5000, 100 * d)
