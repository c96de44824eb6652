"""Sets problems that are drawn at random beside scikit-learn, and prints each on which widemargin loses.

It loses if it is slower, worse on unseen rows, warns or refuses where scikit-learn does not, or takes more memory than
scikit-learn and its own cache and workspace together. The exit status is 1 if it ever does.
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from statistics import geometric_mean

import numpy as np
from threadpoolctl import threadpool_limits

import widemargin

from .draw import Draw
from .measure import Outcome, outcome_within

OUR_LIMIT, LEAST_PEER_LIMIT = 12, 1  # in seconds. The peer always gets as long as widemargin took.
SLOWER, SLOWER_THAN_GIVING_UP = 1.1, 3
MORE_MEGABYTES = 200 + 64


def is_worse(ours: np.ndarray, theirs: np.ndarray) -> bool:
    excess = ours - theirs
    return excess.mean() > 0.02 + 0.1 * theirs.mean() + 3 * excess.std() / np.sqrt(len(excess))


def losses(ours: Outcome, theirs: Outcome) -> dict[str, str]:
    if theirs.error or theirs.is_stopped or "margin" in ours.error:  # a NuSVC with no margin is refused on purpose
        return {}
    if ours.error:
        return {"refused": ours.error[:100]}
    found = {}
    for method, seconds in ours.seconds.items():
        factor = SLOWER_THAN_GIVING_UP if method == "fit" and theirs.has_warned else SLOWER
        if seconds > factor * theirs.seconds[method] + 1e-4:
            found[f"slower {method}"] = f"{1e3 * seconds:.3g} ms against {1e3 * theirs.seconds[method]:.3g}"
    if ours.megabytes > theirs.megabytes + MORE_MEGABYTES:
        found["memory"] = f"{ours.megabytes:.0f} MB against {theirs.megabytes:.0f}"
    if ours.has_warned and not theirs.has_warned:
        found["warned"] = "scikit-learn does not"
    for kind, own in ours.losses.items():
        if not theirs.has_warned and is_worse(own, theirs.losses[kind]):
            found["worse"] = f"{kind} {own.mean():.3f} against {theirs.losses[kind].mean():.3f}"
    return found


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.never_lose", description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("end", type=int, nargs="?", help="the one after the last (default: 400 further)")
    parser.add_argument("--data", type=Path, help="a folder of public sets, to draw from beside the generated ones")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.end or arguments.first + 400)
    widemargin.patch_sklearn()  # which imports everything, so that no child has to
    widemargin.unpatch_sklearn()
    threadpool_limits(1)
    leads, kinds, lost = [], Counter(), 0
    for seed in seeds:
        problem = Draw(seed, arguments.data).problem()
        for _ in range(2):  # a loss must show twice
            ours = outcome_within(OUR_LIMIT, problem, True)
            theirs = outcome_within(max(LEAST_PEER_LIMIT, ours.seconds.get("fit", 0)), problem, False)
            if not (found := losses(ours, theirs)):
                break
        if not (ours.error or theirs.error):
            leads.append(theirs.seconds["fit"] / ours.seconds["fit"])
        if found:
            lost += 1
            kinds.update(list(found))
            reasons = "; ".join(f"{kind}: {why}" for kind, why in found.items())
            print(f"{seed}: {problem.description}\n    {reasons}", flush=True)
    print(
        f"{lost} of {len(seeds)} lose: {dict(kinds)}. The fits' mean lead is over {geometric_mean(leads or [1]):.1f}x."
    )
    return int(lost > 0)


if __name__ == "__main__":
    sys.exit(main())
