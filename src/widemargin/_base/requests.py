"""What an estimator was told by `set_fit_request` and its kin, as plain values that another one can be given."""

from typing import Any

from sklearn import config_context

_METHODS = ("fit", "partial_fit", "score", "transform", "inverse_transform")


def get_requests(estimator: Any) -> dict[str, dict[str, Any]]:
    if "_metadata_request" not in vars(estimator):
        return {}
    by_method = {method: getattr(estimator._metadata_request, method).requests for method in _METHODS}
    return {method: dict(requests) for method, requests in by_method.items() if requests}


def set_requests(estimator: Any, by_method: Any) -> None:
    for method, requests in dict(by_method).items():
        if method not in _METHODS or not hasattr(estimator, f"set_{method}_request"):
            raise ValueError(f"{type(estimator).__name__} takes no requests for metadata in {method!r}")
        with config_context(enable_metadata_routing=True):
            getattr(estimator, f"set_{method}_request")(**requests)
