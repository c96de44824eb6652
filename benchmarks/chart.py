"""Draws the fit times that `python -m benchmarks.race --json` wrote."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure

CONTESTANTS = {
    "widemargin": ("widemargin", "o", "#d1495b"),
    "onedal32": ("oneDAL, float32 input", "x", "#00798c"),
    "onedal": ("oneDAL", "s", "#00798c"),
    "sklearn": ("scikit-learn", "D", "#66717e"),
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path)
    args = parser.parse_args()
    record = json.loads(args.results.read_text())
    figure = Figure(figsize=(8, 1.2 + 0.26 * len(record)), layout="constrained")
    ax = figure.subplots()
    for who, (label, marker, colour) in CONTESTANTS.items():
        points = [(results[who]["fit"], row) for row, results in enumerate(record.values()) if results.get(who)]
        if points:
            ax.scatter(*zip(*points, strict=True), label=label, marker=marker, color=colour, s=24, zorder=2)
    ax.set(xscale="log", xlabel="seconds to fit, or until stopped", yticks=range(len(record)), yticklabels=list(record))
    ax.invert_yaxis()
    ax.grid(color="0.9")
    figure.legend(loc="outside upper center", ncols=len(CONTESTANTS), frameon=False)
    figure.savefig(args.image, dpi=100)


if __name__ == "__main__":
    main()
