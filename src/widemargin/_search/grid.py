"""A search's candidates, in the order of `GridSearchCV`, and how a default grid grows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from sklearn.model_selection import ParameterGrid

# The parameters that have grids of their own, with the factor by which a default grid is extended.
STEPS = {"C": 10.0, "gamma": 4.0, "epsilon": 3.0}
MAX_EXTENSIONS = 2
# The kernels whose default gammas never grow upwards.
_CAPPED = "poly", "sigmoid"


class Candidate(NamedTuple):
    """A parameter that its setting does not search is None."""

    setting: int
    C: float
    gamma: float | str | None = None
    epsilon: float | None = None

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in STEPS if getattr(self, name) is not None}


@dataclass(eq=False)
class Setting:
    """One choice of everything in `param_grid` but C, gamma and epsilon, and the grids of those that go with it."""

    part: int  # which dict of `param_grid`
    positions: dict[str, int]  # of each chosen value in its list
    chosen: dict[str, Any]
    grids: dict[str, Any]
    search: Any = None  # a copy of the search, with the chosen values set
    defaults: tuple[str, ...] = ()  # the grids that the user did not give


def settings_of(param_grid: Any) -> Iterator[Setting]:
    for part, grid in enumerate(ParameterGrid(param_grid or {}).param_grid):
        others = {name: range(len(values)) for name, values in grid.items() if name not in STEPS}
        for positions in ParameterGrid(others):
            chosen = {name: grid[name][position] for name, position in positions.items()}
            yield Setting(part, positions, chosen, {name: list(grid[name]) for name in STEPS if name in grid})


def candidates_of(settings: list[Setting]) -> list[Candidate]:
    ranks = {}
    for index, setting in enumerate(settings):
        for places in product(*(range(len(grid)) for grid in setting.grids.values())):
            positions = dict(zip(setting.grids, places, strict=True))
            values = {name: setting.grids[name][place] for name, place in positions.items()}
            all_positions = {"gamma": 0} | setting.positions | positions
            ranks[Candidate(index, **values)] = setting.part, sorted(all_positions.items())
    return sorted(ranks, key=ranks.__getitem__)


def neighbours_of(candidate: Candidate, settings: list[Setting]) -> Iterator[Candidate]:
    """Those with the next value, up or down, in one of its grids."""
    for name, grid in settings[candidate.setting].grids.items():
        ordered = sorted(grid, key=lambda value: (isinstance(value, str), value))
        place = ordered.index(getattr(candidate, name))
        for value in ordered[max(place - 1, 0) : place] + ordered[place + 1 : place + 2]:
            yield candidate._replace(**{name: value})


def extend(settings: list[Setting], best: Candidate, rivals: list[Candidate]) -> bool:
    """Adds a value beyond each end of a default grid that the best candidate has, and none of its rivals.

    The rivals are those that are as good. True if any grid grew.
    """
    own = settings[best.setting]
    grew = False
    for name in own.defaults:
        value = getattr(best, name)
        grid = own.grids[name]
        is_matched = any(each.setting == best.setting and getattr(each, name) != value for each in rivals)
        if value not in (grid[0], grid[-1]) or is_matched:
            continue
        rises = value == grid[-1]
        for setting in settings:
            if name in setting.defaults and not (rises and name == "gamma" and setting.search.kernel in _CAPPED):
                grid = setting.grids[name]
                setting.grids[name] = [*grid, grid[-1] * STEPS[name]] if rises else [grid[0] / STEPS[name], *grid]
                grew = True
    return grew
