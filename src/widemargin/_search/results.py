"""A search's trials as `cv_results_`, the best of them, and the warnings for those that failed or stopped early."""

import warnings
from collections import Counter
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from .folds import Trial


def tabulate(trials: list[Trial], grid: dict[str, list[Any]], folds: int) -> dict[str, Any]:
    """The table that `GridSearchCV` would give, in its order, with the worst KKT violation of each candidate."""
    names = sorted(grid)
    candidates = list(product(*(grid[name] for name in names)))
    by_key = {(*(trial.parameters[name] for name in names), trial.fold): trial for trial in trials}
    rows = [[by_key[*candidate, fold] for fold in range(folds)] for candidate in candidates]

    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = np.array([[getattr(trial, name) for trial in row] for row in rows])
        results |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
    for name, values in zip(names, zip(*candidates, strict=True), strict=True):
        has_text = any(isinstance(value, str) for value in values)
        results[f"param_{name}"] = np.ma.MaskedArray(values, mask=False, dtype=object if has_text else float)
    results["params"] = [dict(zip(names, candidate, strict=True)) for candidate in candidates]
    for metric in _by_metric(next(trial for trial in trials if trial.error is None)):
        scores = np.array([[_by_metric(trial).get(metric, np.nan) for trial in row] for row in rows], float)
        means = scores.mean(axis=1)
        results |= {f"split{fold}_test_{metric}": scores[:, fold] for fold in range(folds)}
        results |= {f"mean_test_{metric}": means, f"std_test_{metric}": scores.std(axis=1)}
        results[f"rank_test_{metric}"] = rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(np.int32)
    results["max_kkt_violation"] = np.array([[trial.violation for trial in row] for row in rows]).max(axis=1)
    return results


def _by_metric(trial: Trial) -> dict[str, float]:
    if trial.error is not None:
        return {}
    return trial.score if isinstance(trial.score, dict) else {"score": trial.score}


def choose_best(results: dict[str, Any], refit: Any) -> dict[str, Any]:
    """The attributes that describe the best candidate. There are none if there are several metrics and no `refit`."""
    if callable(refit):
        index = refit(results)
        if not (isinstance(index, Integral) and 0 <= int(index) < len(results["params"])):
            raise ValueError(
                f"refit must return the index of one of {len(results['params'])} candidates, not {index!r}."
            )
        return {"best_index_": index, "best_params_": results["params"][index]}
    metrics = [key.removeprefix("rank_test_") for key in results if key.startswith("rank_test_")]
    if len(metrics) > 1 and not refit:
        return {}
    metric = metrics[0] if len(metrics) == 1 else refit
    require_metric(metric, metrics)
    index = int(results[f"rank_test_{metric}"].argmin())
    score = float(results[f"mean_test_{metric}"][index])
    if np.isnan(score):
        raise ValueError("Every candidate has a score of NaN on some fold, so none is the best. Check cv and scoring.")
    return {"best_index_": index, "best_params_": results["params"][index], "best_score_": score}


def require_metric(refit: Any, metrics: list[str]) -> None:
    if refit not in metrics:
        raise ValueError(f"With several metrics, refit must be one of {metrics}, a callable or False. Got {refit!r}.")


def report_failures(trials: list[Trial]) -> None:
    """Raises the first error if every candidate met one. Otherwise warns once for errors, and once for early stops."""
    failed = [trial for trial in trials if trial.error is not None]
    if failed:
        first = failed[0]
        assert first.error is not None
        where = f"{first.parameters} on fold {first.fold}"
        if len({str(trial.parameters) for trial in failed}) == len({str(trial.parameters) for trial in trials}):
            first.error.add_note(f"Every candidate failed on some fold. This is the error of {where}.")
            raise first.error
        message = f"{len(failed)} of {len(trials)} fits failed, and score NaN. The first was {where}: {first.error}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    if stopped := Counter(trial.status for trial in trials if trial.status not in ("converged", "failed")):
        reasons = ", ".join(f"{status}: {count}" for status, count in stopped.items())
        warnings.warn(
            f"{stopped.total()} of {len(trials)} fits ended before the optimum ({reasons}), and were scored as they "
            "stood. cv_results_['max_kkt_violation'] shows which. Scale the features, leave out the largest C, or "
            "raise the limit.",
            ConvergenceWarning,
            stacklevel=3,
        )
