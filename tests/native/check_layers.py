"""Fails if a folder of csrc/ includes one that is not below it. `make lint` runs this."""

import re
import sys
from pathlib import Path

CSRC = Path(__file__).parents[2] / "csrc"
LAYERS = [["common"], ["parallel"], ["simd", "text"], ["kernel"], ["qp"], ["linear", "solver", "model"]]
LAYERS += [["remote"], ["train"], ["libsvm"], ["capi"]]
BELOW = {name: {low for row in LAYERS[:level] for low in row} for level, names in enumerate(LAYERS) for name in names}

faults = [
    f"{path} includes {folder}/, which is not below it"
    for layer in sorted(CSRC.iterdir())
    for path in sorted(layer.rglob("*.*"))
    for folder in re.findall(r'^#include "(\w+)/', path.read_text(encoding="utf-8"), re.MULTILINE)
    if folder not in {layer.name, *BELOW[layer.name]}
]
sys.exit("\n".join(faults) or 0)
