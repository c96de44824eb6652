"""The rounds of a search: all its folds at once or a race, and then again for whatever its default grids gain."""

import math
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
from joblib.parallel import parallel_config

from .._util.arrays import Floats
from .folds import Data, Plan, Trial
from .grid import MAX_EXTENSIONS, Candidate, Setting, candidates_of, extend, neighbours_of
from .progress import SearchProgress
from .race import Race
from .results import deciding_scores, out_of_fold, require_a_success, tabulate
from .splits import SAMPLE
from .tasks import run_trials

# For the out-of-fold scores, trials keep their outputs if that takes at most this many numbers in a round. Failing
# that, the best is fitted on the folds again. A classifier's outputs cost a second prediction, which is less than that
# fit only for a few candidates.
_KEPT_NUMBERS = 2**22
_FEW_CANDIDATES = 6


class Rounds:
    """`certificate` names the column of the fits' certificates, and `refit` is the search's."""

    def __init__(
        self, data: Data, settings: list[Setting], plans: list[Plan], is_race: bool, certificate: str, refit: Any
    ) -> None:
        self.trials: list[Trial] = []  # on the folds
        self.candidates: dict[Candidate, dict[str, Any]] = {}  # with their parameters
        self._data = data
        self._settings = settings
        self._plans = plans
        self._certificate = certificate
        self._refit = refit
        self._race = None
        if is_race:
            self._race = Race(len(data.folds), data.sample is not None, lambda each: neighbours_of(each, settings))

    def run(self, n_jobs: int | None, verbose: bool) -> dict[str, Any]:
        """Returns `cv_results_`."""
        with closing(SearchProgress(verbose)) as progress:
            results = self._score_new_candidates(n_jobs, progress)
            for _ in range(MAX_EXTENSIONS):
                if not extend(self._settings, *self._best_and_rivals(results)):
                    break
                results = self._score_new_candidates(n_jobs, progress)
        return results

    def out_of_fold_scores(self, candidate: Candidate, threads: int) -> Floats:
        trials = [trial for trial in self.trials if trial.candidate == candidate]
        has_outputs = {trial.fold for trial in trials if trial.outputs is not None or trial.error is not None}
        if folds := [fold for fold in range(len(self._data.folds)) if fold not in has_outputs]:
            plans = [replace(plan, scoring=None, keeps_outputs=True) for plan in self._plans]
            # A cluster would be sent the data again.
            with parallel_config("threading"), closing(SearchProgress(False)) as progress:
                trials += run_trials(self._data, plans, {candidate: folds}, threads, progress)
        return out_of_fold(trials, self._data)

    def _best_and_rivals(self, results: dict[str, Any]) -> tuple[Candidate, list[Candidate]]:
        """Rivals have the best's score. In a race they come within a standard error of it (Breiman et al., 1984)."""
        candidates = [*self.candidates]
        scores = np.nan_to_num(deciding_scores(results, self._refit), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        best = candidates[scores.argmax()]
        least = scores.max()
        if self._race and math.isfinite(least):
            scores = results["estimated_score"]
            least -= self._race.standard_error(best)
        return best, [each for each, score in zip(candidates, scores, strict=True) if score >= least]

    def _score_new_candidates(self, n_jobs: int | None, progress: SearchProgress) -> dict[str, Any]:
        known = self.candidates
        self.candidates = {
            each: dict(sorted((self._settings[each.setting].chosen | each.parameters).items()))
            for each in candidates_of(self._settings)
        }
        folds = range(len(self._data.folds))
        race = self._race
        if race:
            race.enter([*self.candidates])
            while wanted := race.next_round():
                trials = self._run_round(wanted, n_jobs, progress)
                race.record((trial.candidate, trial.fold, _blocks_of(trial)) for trial in trials)
        else:
            self._run_round({each: folds for each in self.candidates if each not in known}, n_jobs, progress)
        require_a_success(self.trials, self.candidates)
        results = tabulate(self.trials, self.candidates, len(folds), self._certificate)
        if race:
            deficits = np.array([race.deficit(each) for each in self.candidates])
            means = deciding_scores(results, self._refit)
            best = np.fmax.reduce(means)
            results["estimated_score"] = np.where(results["n_folds"] < len(folds), best - deficits, means)
        return results

    def _run_round(self, wanted: dict[Candidate, range], n_jobs: int | None, progress: SearchProgress) -> list[Trial]:
        classes = self._data.classes
        by_pair = any(plan.parameters.get("decision_function_shape") == "ovo" for plan in self._plans)
        width = 1 if classes is None else math.comb(len(classes), 2) if by_pair else len(classes)
        has_room = sum(map(len, wanted.values())) * width * len(self._data.folds[0].test) <= _KEPT_NUMBERS
        is_of_use = not any(SAMPLE in folds for folds in wanted.values())
        keeps_outputs = is_of_use and has_room and (classes is None or len(wanted) <= _FEW_CANDIDATES)
        plans = [replace(plan, keeps_outputs=keeps_outputs) for plan in self._plans]
        trials = run_trials(self._data, plans, wanted, n_jobs, progress)
        self.trials += [trial for trial in trials if trial.fold != SAMPLE]
        return trials


def _blocks_of(trial: Trial) -> Floats:
    return np.full(1, np.nan) if trial.blocks is None else trial.blocks
