"""Reading and writing LIBSVM's model files."""

import math
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._svm.one_vs_one import by_coefficient
from .._svm.probability import CERTAIN
from .._util.arrays import Floats, is_finite
from .._util.atomic import PathLike
from .model import CLASSIFIERS, DENSITY_MARKS, KERNEL_TYPES, SVM_TYPES, LibsvmModel
from .precomputed import serial_numbers
from .rows import TextRows, is_label
from .text import BLOCK_SIZE, EXACT_DIGITS, Line, format_rows, open_text, write_text

ZIP_START = "PK\3\4"
_KERNEL_FIELDS = {"poly": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
_FIELDS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"),
    *("probA", "probB", "prob_density_marks"),
}


def write_model(model: LibsvmModel, path: PathLike) -> None:
    write_text(path, _blocks(model))


def _blocks(model: LibsvmModel) -> Iterator[bytes]:
    vectors = model.vectors
    family = model.kernel["kernel"]
    classes = 2 if model.labels is None else len(model.labels)
    yield f"svm_type {model.svm_type}\n".encode()
    kernel_type = next(name for name, ours in KERNEL_TYPES.items() if ours == family)
    yield f"kernel_type {kernel_type}\n".encode()
    fields = {name: model.kernel[name] for name in _KERNEL_FIELDS.get(family, ())} | {
        "nr_class": classes,
        "total_sv": len(vectors),
        "rho": model.rho[: math.comb(classes, 2)],
        "label": model.labels,
        "probA": model.probA,
        "probB": model.probB,
        "prob_density_marks": model.density_marks,
        "nr_sv": None if model.labels is None else model.class_sizes,
    }
    for name, values in fields.items():
        if values is not None:
            yield name.encode() + (b" " + format_rows([np.ravel(values)], EXACT_DIGITS) if np.size(values) else b"\n")
    yield b"SV\n"
    step = 1 + BLOCK_SIZE // (EXACT_DIGITS * (classes + int(vectors.counts.max(initial=0))))
    for i in range(0, len(vectors), step):
        yield format_rows(model.coefficients[:, i : i + step].T, EXACT_DIGITS, vectors[i : i + step])


class _Header:
    """The lines before "SV". A count in them is compared with what the file holds, and never sizes an array."""

    def __init__(self, path: PathLike, lines: Iterator[Line]) -> None:
        self._path = path
        self.lines: dict[str, Line] = {}
        for line in lines:
            if line.text == "SV":
                return
            name = line.text.split(maxsplit=1)[0]
            if name.startswith(ZIP_START):
                raise ValueError(f"{path} is not a LIBSVM model but a zip archive, such as widemargin.load reads.")
            if name not in _FIELDS:
                raise line.error("a LIBSVM model has no such field" if self.lines else "this is not a LIBSVM model")
            if name in self.lines:
                raise line.error(f"{name} is given twice")
            self.lines[name] = line
        raise ValueError(f"{path} is {'truncated: it has no SV line' if self.lines else 'empty'}.")

    def _words(self, name: str, count: int) -> list[str]:
        if name not in self.lines:
            raise ValueError(f"{self._path} has no {name} line.")
        words = self.lines[name].text.split()[1:]
        if len(words) != count:
            raise self.lines[name].error(f"{name} has {len(words)} values, and this model needs {count}")
        return words

    def choice(self, name: str, choices: Collection[str]) -> str:
        (word,) = self._words(name, 1)
        if word not in choices:
            raise self.lines[name].error(f"{name} must be one of {', '.join(choices)}")
        return word

    def numbers(self, name: str, count: int, least: float = -math.inf, *, finite: bool = True) -> list[float]:
        words = self._words(name, count)
        values = self.lines[name].numbers(words, finite=finite)
        if min(values, default=least) < least:
            raise self.lines[name].error(f"{name} must be at least {least}")
        return values

    def array(self, name: str, count: int, *, finite: bool = True) -> Floats:
        return np.array(self.numbers(name, count, finite=finite))

    def integers(self, name: str, count: int, least: float = 0) -> list[int]:
        values = self.numbers(name, count, least)
        if not all(map(is_label, values)):
            raise self.lines[name].error(f"{name} must hold 32-bit integers")
        return list(map(int, values))


def read_model(path: PathLike) -> LibsvmModel:
    with open_text(path, is_limited=True) as file:
        header = _Header(path, file.lines())
        svm_type = header.choice("svm_type", SVM_TYPES)
        kernel = _read_kernel(header)
        total = header.integers("total_sv", 1)[0]
        fields = _read_classes(header, total) if svm_type in CLASSIFIERS else _read_one_output(header, svm_type, total)
        rows = TextRows.joined(list(file.blocks(coefficients=max(len(fields["class_sizes"]) - 1, 1))))
    if len(rows.y) != total:
        cause = "truncated" if len(rows.y) < total else "inconsistent"
        raise ValueError(f"{path} is {cause}: total_sv is {total}, but it has {len(rows.y)} support vectors.")
    if kernel["kernel"] == "precomputed":
        serial_numbers(rows)  # which checks them
    model = _with_finite_rho(LibsvmModel(svm_type, kernel, rows.pairs, coefficients=rows.leading.T.copy(), **fields))
    if not is_finite(model.coefficients):
        raise rows.error(int(np.isfinite(model.coefficients).all(axis=0).argmin()), "a coefficient is NaN or infinite")
    return model


def _with_finite_rho(model: LibsvmModel) -> LibsvmModel:
    """Makes each output whose rho is not finite a constant, which gives the same label in every row as LIBSVM does.

    svm-train writes such a rho for a class of weight zero, and for a nu that is 1 or leaves no margin.
    """
    if is_finite(model.rho):
        return model
    is_constant = ~np.isfinite(model.rho)
    coefficients = np.where(by_coefficient(model.class_sizes, is_constant), 0.0, model.coefficients)
    rho = np.where(is_constant, np.where(model.rho < 0, -1.0, 1.0), model.rho)
    if model.probB is not None and model.probA is not None:
        probA = np.where(is_constant, 0.0, model.probA)
        probB = np.where(is_constant, CERTAIN * rho, model.probB)
        model = replace(model, probA=probA, probB=probB)
    return replace(model, coefficients=coefficients, rho=rho)


def _read_kernel(header: _Header) -> dict[str, Any]:
    family = KERNEL_TYPES[header.choice("kernel_type", KERNEL_TYPES)]
    needed = _KERNEL_FIELDS.get(family, ())
    return {
        "kernel": family,
        "degree": header.integers("degree", 1)[0] if "degree" in needed else 3,
        "gamma": header.numbers("gamma", 1, least=0)[0] if "gamma" in needed else "auto",
        "coef0": header.numbers("coef0", 1)[0] if "coef0" in needed else 0.0,
    }


def _read_classes(header: _Header, total: int) -> dict[str, Any]:
    count = header.integers("nr_class", 1, least=1)[0]
    pairs = math.comb(count, 2)
    labels = header.integers("label", count, least=-math.inf)
    sizes = header.integers("nr_sv", count)
    if len(set(labels)) < count:
        raise header.lines["label"].error("a label is given twice")
    if sum(sizes) != total:
        raise header.lines["nr_sv"].error(f"nr_sv adds up to {sum(sizes)}, but total_sv is {total}")
    rho = header.array("rho", pairs, finite=False)
    fields = {
        "labels": np.array(labels, np.int64),
        "class_sizes": np.array(sizes, np.int64),
        "rho": rho if pairs else np.ones(1),
    }
    if header.lines.keys() & {"probA", "probB"}:
        return fields | {name: header.array(name, pairs) for name in ("probA", "probB")}
    return fields


def _read_one_output(header: _Header, svm_type: str, total: int) -> dict[str, Any]:
    header.choice("nr_class", ["2"])
    fields = {"class_sizes": np.array([total]), "rho": header.array("rho", 1, finite=svm_type != "one_class")}
    if svm_type != "one_class" and "probA" in header.lines:
        fields["probA"] = header.array("probA", 1)
    if svm_type == "one_class" and "prob_density_marks" in header.lines:
        fields["density_marks"] = header.array("prob_density_marks", DENSITY_MARKS)
    return fields
