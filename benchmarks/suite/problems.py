"""One problem for each model family and each of the solver's methods, dense and sparse."""

from typing import Any

import widemargin

from .data import clusters, documents, surface

# The estimator, its parameters, and the number of classes: None for regression.
FAMILIES: dict[str, tuple[str, dict[str, Any], int | None]] = {
    "svc": ("SVC", {"C": 10}, 2),
    "svc-multiclass": ("SVC", {"C": 10}, 10),
    "svc-poly": ("SVC", {"kernel": "poly", "coef0": 1}, 2),
    "svc-linear": ("SVC", {"kernel": "linear"}, 2),
    "svc-large-c": ("SVC", {"C": 1000, "gamma": 0.02}, 2),
    "svc-probability": ("SVC", {"probability": True, "random_state": 0}, 2),
    "nu-svc": ("NuSVC", {"nu": 0.4}, 2),
    "svr": ("SVR", {}, None),
    "svr-linear": ("SVR", {"kernel": "linear"}, None),
    "nu-svr": ("NuSVR", {}, None),
    "one-class": ("OneClassSVM", {"nu": 0.2}, 2),
    "subgradient": ("SubgradientSVC", {"random_state": 0}, 2),
}
STORAGES = ["dense", "sparse"]


def problem(family: str, storage: str, share: float = 1.0) -> tuple[Any, Any, Any]:
    """An unfitted model, X and y, with `share` of the usual rows."""
    name, parameters, classes = FAMILIES[family]
    if storage == "sparse":
        X, y = documents(int(4000 * share), 20_000, classes)
    else:
        n = int(10_000 * share)
        X, y = clusters(n, 20, classes) if classes else surface(n, 10)
    return getattr(widemargin, name)(**parameters), X, y
