"""Which part of a search gets which metadata, with scikit-learn's routing on or off."""

import inspect
import warnings
from typing import Any, NamedTuple

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing


class Metadata(NamedTuple):
    """The keyword arguments of each call that a search makes."""

    svm: dict[str, Any]
    splitter: dict[str, Any]
    scorer: dict[str, Any]
    fit_transform: dict[str, Any]
    transform: dict[str, Any]


def route(search: Any, method: str, scorer: Any, **params: Any) -> Metadata:
    """Shares out the arguments of the search's `fit` or `score`."""
    params = {name: value for name, value in params.items() if value is not None}
    if get_config()["enable_metadata_routing"]:
        routed = process_routing(search, method, **params)
        return Metadata(
            routed.svm.get("fit", {}),
            routed.splitter.get("split", {}),
            routed.scorer.score,
            routed.preprocessor.get("fit_transform", {}),
            routed.preprocessor.transform,
        )
    weights = {"sample_weight": params.pop("sample_weight")} if "sample_weight" in params else {}
    splitter, preprocessor = {}, {}
    if method == "fit":
        splitter = {"groups": params.pop("groups", None)}
        for name in list(params):
            if name.startswith("preprocessor__") and search.preprocessor is not None:
                preprocessor[name.removeprefix("preprocessor__")] = params.pop(name)
    if params:
        raise TypeError(
            f"{type(search).__name__}.{method} got unexpected arguments {sorted(params)}. To pass them on, call "
            "sklearn.set_config(enable_metadata_routing=True), and request them where they are needed."
        )
    for name, each in getattr(scorer, "_scorers", {"score": scorer}).items():
        if weights and not _takes_weights(each):
            warnings.warn(f"The scorer {each} takes no sample_weight, so {name!r} is unweighted.", stacklevel=3)
    return Metadata(weights, splitter, weights, preprocessor, {})


def evaluate(scorer: Any, model: Any, X: Any, y: Any, params: dict[str, Any]) -> Any:
    """A score, or a dict of them. With routing off, the weights go to just those metrics that take them."""
    if get_config()["enable_metadata_routing"] or not params:
        return scorer(model, X, y, **params)
    if hasattr(scorer, "_scorers"):
        return {name: evaluate(each, model, X, y, params) for name, each in scorer._scorers.items()}
    return scorer(model, X, y, **(params if _takes_weights(scorer) else {}))


def evaluate_one(scorer: Any, refit: Any, model: Any, X: Any, y: Any, params: dict[str, Any]) -> float:
    """The score by the metric that `refit` names, or else by the first. The others may lack their metadata."""
    if hasattr(scorer, "_scorers"):
        name = deciding(scorer._scorers, refit)
        if get_config()["enable_metadata_routing"]:
            params = process_routing(scorer, "score", **params)[name].score
        scorer = scorer._scorers[name]
    return deciding_value(evaluate(scorer, model, X, y, params), refit)


def deciding_value(score: Any, refit: Any) -> float:
    if not isinstance(score, dict):
        return score
    if isinstance(refit, str):
        require_metric(refit, list(score))
    return score[deciding(score, refit)]


def require_metric(refit: Any, metrics: list[str]) -> None:
    if refit not in metrics:
        raise ValueError(f"With several metrics, refit must be one of {metrics}, a callable or False. Got {refit!r}.")


def reads_only_predictions(scorer: Any) -> bool:
    """Whether it is one of scikit-learn's, which pass X to the model and never look at either."""
    return all(
        type(each).__module__.startswith("sklearn.") for each in getattr(scorer, "_scorers", {0: scorer}).values()
    )


def deciding(metrics: dict[str, Any], refit: Any) -> str:
    return refit if isinstance(refit, str) else next(iter(metrics))


def _takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(getattr(scorer, "_score_func", scorer)).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)
