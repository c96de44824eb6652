"""Classifies the pixels of indian_pines with Orfeo Toolbox, on widemargin's library and on LIBSVM's.

python -m benchmarks.orfeo --data FOLDER
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np

from .c_library import FOLDER
from .race.cases import CASES

WIDTH = 100  # of the image that the labelled pixels are laid out in


def write_image(name: str, pixels: np.ndarray) -> None:
    """In ENVI's format: raw float32, and a header."""
    pixels.astype("<f4").tofile(f"{name}.bip")
    sizes = f"samples = {WIDTH}\nlines = {len(pixels) // WIDTH}\nbands = {pixels.shape[1]}"
    Path(f"{name}.hdr").write_text(
        f"ENVI\n{sizes}\nheader offset = 0\ndata type = 4\ninterleave = bip\nbyte order = 0\n"
    )


def write_samples(X: np.ndarray, y: np.ndarray) -> list[str]:
    """A table with the types of its columns. Returns the names of the features."""
    names = [f"b{j}" for j in range(X.shape[1])]
    np.savetxt("samples.csv", np.c_[y, X], "%.9g", ",", header=",".join(["class", *names]), comments="")
    Path("samples.csvt").write_text(",".join(["Integer", *len(names) * ["Real"]]))
    return names


def seconds(command: str, library: str) -> float:
    start = time.perf_counter()
    subprocess.run(command.split(), env=os.environ | {"LD_LIBRARY_PATH": library}, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    X, y = (each[: 102 * WIDTH] for each in CASES["pines-16"].load(parser.parse_args().data))
    count = len(y) * 3 // 4
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_image("image", X)
        features = " ".join(write_samples(X[:count], y[:count]))
        train = f"otbcli_TrainVectorClassifier -io.vd samples.csv -io.out model -cfield class -feat {features}"
        train += " -classifier libsvm -classifier.libsvm.k rbf -classifier.libsvm.c 100 -classifier.libsvm.gamma 0.005"
        classify = "otbcli_ImageClassifier -in image.bip -model model -out classes.hdr uint8"
        print("| Library | Training, s | Classifying the image, s | Accuracy on the other pixels |\n|---|---|---|---|")
        for name, library in ("widemargin", FOLDER), ("LIBSVM", ""):
            times = seconds(train, library), seconds(classify, library)
            accuracy = np.mean(np.fromfile("classes", np.uint8)[count:] == y[count:])
            print(f"| {name} | {times[0]:.3g} | {times[1]:.3g} | {accuracy:.2%} |", flush=True)


if __name__ == "__main__":
    main()
