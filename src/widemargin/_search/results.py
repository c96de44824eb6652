"""A search's trials as `cv_results_`, the best of them, and the warnings for those that failed or stopped early."""

import warnings
from collections import Counter
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from .._util.arrays import Floats
from .folds import Data, Trial
from .grid import Candidate
from .metadata import deciding, require_metric


def tabulate(
    trials: list[Trial], candidates: dict[Candidate, dict[str, Any]], folds: int, certificate: str
) -> dict[str, Any]:
    """The table that `GridSearchCV` would give, in its order, with each candidate's folds and its worst certificate.

    A fold that a candidate has not had scores NaN, as one on which it has failed does.
    """
    by_key = {(trial.candidate, trial.fold): trial for trial in trials}
    rows = [[by_key.get((each, fold)) or Trial(each, fold) for fold in range(folds)] for each in candidates]
    is_missing = [[(each, fold) not in by_key for fold in range(folds)] for each in candidates]

    def of_trials(name: str) -> np.ma.MaskedArray:
        return np.ma.MaskedArray([[getattr(trial, name) for trial in row] for row in rows], is_missing)

    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = of_trials(name)
        results |= {f"mean_{name}": times.mean(axis=1).filled(0), f"std_{name}": times.std(axis=1).filled(0)}
    params = list(candidates.values())
    results |= {f"param_{name}": _column(params, name) for name in sorted(set().union(*params))} | {"params": params}
    for metric in _by_metric(next(trial for trial in trials if trial.error is None)):
        scores = np.array([[_by_metric(trial).get(metric, np.nan) for trial in row] for row in rows], float)
        means = scores.mean(axis=1)
        results |= {f"split{fold}_test_{metric}": scores[:, fold] for fold in range(folds)}
        results |= {f"mean_test_{metric}": means, f"std_test_{metric}": scores.std(axis=1)}
        results[f"rank_test_{metric}"] = rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(np.int32)
    results["n_folds"] = folds - np.count_nonzero(is_missing, axis=1)
    results[certificate] = of_trials("certificate").max(axis=1).filled(np.nan)
    return results


def _column(params: list[dict[str, Any]], name: str) -> np.ma.MaskedArray:
    values = {index: each[name] for index, each in enumerate(params) if name in each}
    are_numbers = all(isinstance(value, Real) for value in values.values())
    dtype = np.array(list(values.values())).dtype if are_numbers else object
    column = np.ma.MaskedArray(np.zeros(len(params), dtype), mask=True)
    for index, value in values.items():
        column[index] = value
    return column


def deciding_scores(results: dict[str, Any], refit: Any) -> Floats:
    """Each candidate's mean, by the metric that `refit` names or else by the first."""
    means = {key.removeprefix("mean_test_"): column for key, column in results.items() if key.startswith("mean_test_")}
    if len(means) == 1 or not isinstance(refit, str):
        refit = None
    else:
        require_metric(refit, list(means))
    return means[deciding(means, refit)]


def out_of_fold(trials: list[Trial], data: Data) -> Floats:
    """One candidate's outputs for each row: the mean over the folds that test it, or NaN if none does."""
    found = [(data.folds[trial.fold].test, trial.outputs) for trial in trials if trial.outputs is not None]
    sums = np.zeros((len(data.y), found[0][1].shape[1] if found else 1))
    counts = np.zeros((len(data.y), 1))
    for test, outputs in found:
        np.add.at(sums, test, outputs)
        np.add.at(counts, test, 1)
    sums /= np.where(counts > 0, counts, np.nan)
    return sums[:, 0] if sums.shape[1] == 1 else sums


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


def require_a_success(trials: list[Trial], candidates: dict[Candidate, dict[str, Any]]) -> None:
    """Raises the first error if every candidate met one."""
    failed = [trial for trial in trials if trial.error is not None]
    if {trial.candidate for trial in failed} == candidates.keys():
        error = failed[0].error
        assert error is not None
        error.add_note(f"Every candidate failed on some fold. This is the error of {_where(failed[0], candidates)}.")
        raise error


def _where(trial: Trial, candidates: dict[Candidate, dict[str, Any]]) -> str:
    return f"{candidates[trial.candidate]} on fold {trial.fold}"


def report_failures(trials: list[Trial], candidates: dict[Candidate, dict[str, Any]], certificate: str) -> None:
    """Warns once for errors, and once for early stops."""
    if failed := [trial for trial in trials if trial.error is not None]:
        first = failed[0]
        where = _where(failed[0], candidates)
        message = f"{len(failed)} of {len(trials)} fits failed, and score NaN. The first was {where}: {first.error}"
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    if stopped := Counter(trial.status for trial in trials if trial.status not in ("converged", "failed")):
        reasons = ", ".join(f"{status}: {count}" for status, count in stopped.items())
        warnings.warn(
            f"{stopped.total()} of {len(trials)} fits ended before the optimum ({reasons}), and were scored as they "
            f"stood. cv_results_[{certificate!r}] shows which. Scale the features, leave out the largest C, or "
            "raise the limit.",
            ConvergenceWarning,
            stacklevel=3,
        )
