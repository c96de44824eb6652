"""Racing (Maron and Moore, 1994; Birattari et al., 2002): a candidate is dropped once it has clearly lost.

A fold's test rows are cut into blocks, whose scores are the observations of a paired t-test against the leader.
"""

import math
from collections.abc import Callable, Iterable

import numpy as np
from scipy.special import stdtrit

from .._util.arrays import Floats
from .grid import Candidate
from .splits import SAMPLE

# The one-sided confidence that a candidate has lost, on the folds and on the sample. More is slower, and safer.
_CONFIDENCE = 0.95
_SAMPLE_CONFIDENCE = 0.99
# A gain of less than this share of the standard error of the leader's score is not worth further fits.
_NEGLIGIBLE = 0.25
# Scores are often discrete, so fewer blocks than this may agree by chance, and show no variance.
_LEAST_BLOCKS = 5


class Race:
    """Says which candidates are to be scored on which folds. That follows from their scores alone."""

    def __init__(self, folds: int, has_sample: bool, neighbours: Callable[[Candidate], Iterable[Candidate]]) -> None:
        self._folds = folds
        self._has_sample = has_sample
        self._neighbours = neighbours
        self._order: list[Candidate] = []  # of all the candidates, in which the first of equals wins
        self._running: set[Candidate] = set()
        self._on_sample: dict[Candidate, Floats] = {}
        self._on_folds: dict[Candidate, list[Floats]] = {}

    def enter(self, candidates: list[Candidate]) -> None:
        """Takes all the candidates so far, of which some may be new."""
        self._order = candidates
        for candidate in candidates:
            if candidate not in self._on_folds:
                self._on_folds[candidate] = []
                self._running.add(candidate)

    def next_round(self) -> dict[Candidate, range]:
        """The folds that each candidate is to be scored on now. Empty once the race is over."""
        running = [each for each in self._order if each in self._running]
        if self._has_sample and (new := [each for each in running if each not in self._on_sample]):
            return dict.fromkeys(new, range(SAMPLE, SAMPLE + 1))
        wanted = {}
        for candidate in running:
            done = len(self._on_folds[candidate])
            # With very many folds, one more would add little evidence.
            step = self._folds if len(running) == 1 else max(1, done // 3)
            if done < self._folds:
                wanted[candidate] = range(done, min(done + step, self._folds))
        return wanted

    def record(self, scores: Iterable[tuple[Candidate, int, Floats]]) -> None:
        """Takes a round's candidates and folds, with the scores of the blocks. Those are NaN if a fit has failed."""
        screened = []
        for candidate, fold, blocks in sorted(scores, key=lambda each: each[1]):
            if fold == SAMPLE:
                self._on_sample[candidate] = blocks
                screened.append(candidate)
                continue
            # Others may have been dropped for a candidate that now fails.
            if _mean(self._on_folds[candidate]) > _mean([blocks]) == -math.inf:
                self._running = set(self._order)
            self._on_folds[candidate].append(blocks)
        if screened:
            self._running -= {each for each in screened if self._has_lost_on_sample(each)}
        elif leader := self._leader():
            self._running -= {each for each in self._running - {leader} if self._has_lost(each, leader)}
            # The optimum moves as the rows grow, so the sample alone rules out no neighbour of the leader.
            self._running |= {each for each in self._neighbours(leader) if not self._on_folds[each]}

    def deficit(self, candidate: Candidate) -> float:
        """How far it is behind the best on the folds that it has had, or on the sample if it has had none."""
        count = len(self._on_folds[candidate])
        if count:
            means = {each: _mean(folds[:count]) for each, folds in self._on_folds.items() if len(folds) >= count}
        else:
            means = {each: _mean([blocks]) for each, blocks in self._on_sample.items()}
        return max(means.values()) - means[candidate] if means[candidate] > -math.inf else math.nan

    def standard_error(self, candidate: Candidate) -> float:
        """Of its mean score, once that covers all the folds."""
        folds = self._on_folds[candidate]
        blocks = np.concatenate(folds)
        return float(np.sqrt(blocks.var() / len(blocks) * len(folds) / self._folds))

    def _has_lost_on_sample(self, candidate: Candidate) -> bool:
        """Only to one with the same setting, since fewer rows may favour another kernel or preprocessor."""
        rivals = [each for each in self._order if each.setting == candidate.setting and each in self._on_sample]
        best = max(rivals, key=lambda each: _mean([self._on_sample[each]]))
        return _greatest_gain([self._on_sample[candidate]], [self._on_sample[best]], _SAMPLE_CONFIDENCE, 1.0) < 0

    def _leader(self) -> Candidate | None:
        """The best of those that have come furthest."""
        sound = [each for each in self._order if each in self._running and _mean(self._on_folds[each]) > -math.inf]
        return max(sound, key=lambda each: (len(self._on_folds[each]), _mean(self._on_folds[each])), default=None)

    def _has_lost(self, candidate: Candidate, leader: Candidate) -> bool:
        own = self._on_folds[candidate]
        leaders = self._on_folds[leader]
        if not 0 < len(own) <= len(leaders):
            return False
        seen = len(own) / self._folds
        negligible = _NEGLIGIBLE * self.standard_error(leader)
        return _greatest_gain(own, leaders[: len(own)], _CONFIDENCE, 1 - seen) < negligible


def _mean(folds: list[Floats]) -> float:
    """Of the folds' scores. It is -inf if there is none, or one is unknown."""
    mean = float(np.mean([blocks.mean() for blocks in folds])) if folds else math.nan
    return mean if math.isfinite(mean) else -math.inf


def _greatest_gain(own: list[Floats], rivals: list[Floats], confidence: float, unseen: float) -> float:
    """An upper confidence bound on how far one mean score will end above the other. NaN if the evidence is too thin.

    Only the share `unseen` of the folds can still change that, which is the finite population correction.
    """
    if -math.inf in (_mean(own), _mean(rivals)):
        return math.nan
    differences = np.concatenate(own) - np.concatenate(rivals)
    count = len(differences)
    if count < _LEAST_BLOCKS:
        return math.nan
    error = np.sqrt(differences.var(ddof=1) / count * unseen)
    return float(_mean(own) - _mean(rivals) + stdtrit(count - 1, confidence) * error)
