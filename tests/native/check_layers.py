"""Fails if a folder of csrc/ includes one that is not below it. `make lint` runs this."""

import re
import sys
from pathlib import Path

CSRC = Path(__file__).parents[2] / "csrc"
LAYERS = [["common"], ["parallel"], ["simd"], ["kernel"], ["qp"], ["linear", "solver", "predict"]]
LAYERS += [["cluster"], ["train"]]
BELOW = {name: {low for row in LAYERS[:level] for low in row} for level, names in enumerate(LAYERS) for name in names}
BELOW["text"] = {"common", "parallel"}

faults = [
    f"{path} includes {folder}/, which is not below it"
    for path in sorted(CSRC.glob("*/*"))
    for folder in re.findall(r'^#include "(\w+)/', path.read_text(encoding="utf-8"), re.MULTILINE)
    if folder not in {path.parent.name, *BELOW[path.parent.name]}
]
sys.exit("\n".join(faults) or 0)
