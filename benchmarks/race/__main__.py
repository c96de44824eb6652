"""Race widemargin against scikit-learn and oneDAL, and audit every model in float64.

Each contestant runs in a process of its own, on all cores, with the same parameters. A lead is over the fastest peer
in either precision. The exit status is 1 if a contestant fails, or widemargin fails its audit.
"""

import argparse
import json
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

import widemargin

from .cases import CASES, SUFFIXES, SUITES, PublicSet
from .measure import MODULES, TOL, Result, run

PEERS = [who for who in MODULES if who != "widemargin"]
SCORE_ERROR = 1e-6


def parse_arguments() -> argparse.Namespace:
    listing = "\n".join(f"  {suite}: {' '.join(cases)}" for suite, cases in SUITES.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks.race",
        description=__doc__,
        epilog=f"suites and their cases:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    installed = [who for who in PEERS if find_spec(MODULES[who].partition(".")[0])]
    parser.add_argument("names", nargs="*", help="suites or cases (default: generated, or all that --data holds)")
    parser.add_argument("--data", type=Path, help="a folder of public sets; see benchmarks/README.md")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=installed, help="onedal32 is given float32 input")
    parser.add_argument("--limit", type=float, default=300, help="seconds that a fit may take (default: %(default)s)")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    args = parser.parse_args()

    if absent := set(args.peers) - set(installed):
        parser.error(f"{' and '.join(sorted(absent))} needs `pip install scikit-learn-intelex` (x86-64 only)")
    public = {name: case.data for name, case in CASES.items() if isinstance(case.data, PublicSet)}
    found = [name for name, data in public.items() if args.data and data.find(args.data)]
    words = args.names or ([name for name in found if name not in SUITES["large"]] if args.data else ["generated"])
    if not words:
        parser.error(f"{args.data} holds none of {', '.join(sorted({data.name for data in public.values()}))}")
    args.names = list(dict.fromkeys(name for word in words for name in SUITES.get(word, [word])))
    for name in args.names:
        if name not in CASES:
            parser.error(f"there is no suite or case named {name!r}; --help lists them")
        if name in public and name not in found:
            parser.error(f"{name} needs --data with one of {', '.join(public[name].name + s for s in SUFFIXES)}")
    return args


def describe(result: Result | None) -> str:
    if result is None:
        return "failed"
    if result.predict is None:
        return f"stopped after {result.fit:g} s"
    memory = "" if result.megabytes is None else f"+{result.megabytes:5.0f} MB  "
    audited = f"violation {result.violation:.2e}  score error {result.score_error:.0e}"
    return f"fit {result.fit:8.3f} s  predict {result.predict:7.3f} s  {memory}{audited}"


def passes_audit(result: Result) -> bool:
    return result.converged and result.violation <= TOL * 1.001 and result.score_error <= SCORE_ERROR


def leads(results: dict[str, Result]) -> dict[str, float]:
    """A peer that was stopped counts as having taken the limit, which understates the lead."""
    peers = [result for who, result in results.items() if who != "widemargin"]
    times = {what: [t for peer in peers if (t := getattr(peer, what))] for what in ("fit", "predict")}
    return {what: min(theirs) / getattr(results["widemargin"], what) for what, theirs in times.items() if theirs}


def describe_leads(ratios: dict[str, float]) -> str:
    return ", ".join(f"{what} {ratio:.1f}x" for what, ratio in ratios.items()) or "none"


def main() -> int:
    args = parse_arguments()
    widemargin.show_config()
    record, failed = {}, []
    all_leads: dict[str, list[float]] = {}
    for name in args.names:
        print()
        # oneDAL has no one-class model.
        peers = [who for who in args.peers if who == "sklearn" or CASES[name].estimator != "OneClassSVM"]
        results = {}
        for who in ["widemargin", *peers]:
            results[who] = run(name, args.data, who, args.limit)
            print(f"{name:18} {who:11} {describe(results[who])}", flush=True)
        record[name] = {who: result and asdict(result) for who, result in results.items()}
        if args.json:
            args.json.write_text(json.dumps(record, indent=1))
        if not all(results.values()) or not passes_audit(results["widemargin"]):
            failed.append(name)
            continue
        ratios = leads(results)
        print(f"{name:18} {'lead':11} {describe_leads(ratios)}")
        for what, ratio in ratios.items():
            all_leads.setdefault(what, []).append(ratio)
    means = {what: geometric_mean(ratios) for what, ratios in all_leads.items()}
    print(f"\ngeometric mean of the leads: {describe_leads(means)}; failed: {', '.join(failed) or 'none'}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
