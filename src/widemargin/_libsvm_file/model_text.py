"""Reading and writing LIBSVM's model files."""

import math
from collections.abc import Collection, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from .._arrays import Floats, Indices
from .._atomic import PathLike
from .model import CLASSIFIERS, DENSITY_MARKS, KERNEL_TYPES, SVM_TYPES, LibsvmModel, is_label
from .text import Line, format_numbers, format_pairs, parse_rows, read_lines, write_lines

_KERNEL_FIELDS = {"poly": ("degree", "gamma", "coef0"), "rbf": ("gamma",), "sigmoid": ("gamma", "coef0")}
_FIELDS = {
    *("svm_type", "kernel_type", "degree", "gamma", "coef0", "nr_class", "total_sv", "rho", "label", "nr_sv"),
    *("probA", "probB", "prob_density_marks"),
}


def write_model(model: LibsvmModel, path: PathLike) -> None:
    write_lines(path, _lines(model))


def _lines(model: LibsvmModel) -> Iterator[str]:
    X, family = model.vectors, model.kernel["kernel"]
    yield f"svm_type {model.svm_type}"
    yield f"kernel_type {next(name for name, ours in KERNEL_TYPES.items() if ours == family)}"
    fields = {name: model.kernel[name] for name in _KERNEL_FIELDS.get(family, ())} | {
        "nr_class": max(len(model.class_sizes), 2),
        "total_sv": X.shape[0],
        "rho": model.rho,
        "label": model.labels,
        "probA": model.probA,
        "probB": model.probB,
        "prob_density_marks": model.density_marks,
        "nr_sv": None if model.labels is None else model.class_sizes,
    }
    yield from (" ".join([name, *format_numbers(values)]) for name, values in fields.items() if values is not None)
    yield "SV"
    for coefficients, start, end in zip(model.coefficients.T, X.indptr[:-1], X.indptr[1:], strict=True):
        # Adding zero turns -0 into 0. LIBSVM's own lines end in a space too.
        words = format_numbers(coefficients + 0.0) + format_pairs(X.indices[start:end], X.data[start:end], 17)
        yield " ".join([*words, ""])


class _Header:
    """The lines before "SV". A count in them is compared with what the file holds, and never sizes an array."""

    def __init__(self, path: PathLike, lines: Iterator[Line]) -> None:
        self._path = path
        self.lines: dict[str, Line] = {}
        for line in lines:
            if line.text == "SV":
                return
            name = line.text.split(maxsplit=1)[0]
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

    def numbers(self, name: str, count: int, least: float = -math.inf) -> Floats:
        words = self._words(name, count)
        values = self.lines[name].numbers(words)
        if (values < least).any():
            raise self.lines[name].error(f"{name} must be at least {least}")
        return values

    def integers(self, name: str, count: int, least: float = 0) -> Indices:
        values = self.numbers(name, count, least)
        if not is_label(values).all():
            raise self.lines[name].error(f"{name} must hold 32-bit integers")
        return values.astype(np.int64)


def read_model(path: PathLike) -> LibsvmModel:
    with closing(read_lines(path)) as lines:
        header = _Header(path, lines)
        svm_type = header.choice("svm_type", SVM_TYPES)
        kernel = _read_kernel(header)
        total = int(header.integers("total_sv", 1)[0])
        fields = _read_classes(header, total) if svm_type in CLASSIFIERS else _read_one_output(header, svm_type, total)
        width = max(len(fields["class_sizes"]) - 1, 1)
        coefficients: list[Floats] = []
        vectors = parse_rows(path, _take_coefficients(lines, width, coefficients)).X
    if len(coefficients) != total:
        cause = "truncated" if len(coefficients) < total else "inconsistent"
        raise ValueError(f"{path} is {cause}: total_sv is {total}, but it has {len(coefficients)} support vectors.")
    by_class = np.reshape(coefficients, (total, width)).T.copy()
    model = LibsvmModel(svm_type, kernel, vectors, coefficients=by_class, **fields)
    if model.is_precomputed and not (is_label(model.serial_numbers) & (model.serial_numbers >= 1)).all():
        raise ValueError(f"{path}: with a precomputed kernel, each support vector must be 0:n, for a row n from 1 up.")
    return model


def _read_kernel(header: _Header) -> dict[str, Any]:
    family = KERNEL_TYPES[header.choice("kernel_type", KERNEL_TYPES)]
    needed = _KERNEL_FIELDS.get(family, ())
    return {
        "kernel": family,
        "degree": int(header.integers("degree", 1)[0]) if "degree" in needed else 3,
        "gamma": float(header.numbers("gamma", 1, least=0)[0]) if "gamma" in needed else "auto",
        "coef0": float(header.numbers("coef0", 1)[0]) if "coef0" in needed else 0.0,
    }


def _read_classes(header: _Header, total: int) -> dict[str, Any]:
    count = int(header.integers("nr_class", 1, least=2)[0])
    pairs = math.comb(count, 2)
    labels, sizes = header.integers("label", count, least=-math.inf), header.integers("nr_sv", count)
    if len(np.unique(labels)) < count:
        raise header.lines["label"].error("a label is given twice")
    if sizes.sum() != total:
        raise header.lines["nr_sv"].error(f"nr_sv adds up to {sizes.sum()}, but total_sv is {total}")
    fields = {"labels": labels, "class_sizes": sizes, "rho": header.numbers("rho", pairs)}
    if header.lines.keys() & {"probA", "probB"}:
        return fields | {name: header.numbers(name, pairs) for name in ("probA", "probB")}
    return fields


def _read_one_output(header: _Header, svm_type: str, total: int) -> dict[str, Any]:
    header.choice("nr_class", ["2"])
    fields = {"class_sizes": np.array([total]), "rho": header.numbers("rho", 1)}
    if svm_type != "one_class" and "probA" in header.lines:
        fields["probA"] = header.numbers("probA", 1)
    if svm_type == "one_class" and "prob_density_marks" in header.lines:
        fields["density_marks"] = header.numbers("prob_density_marks", DENSITY_MARKS)
    return fields


def _take_coefficients(lines: Iterator[Line], width: int, coefficients: list[Floats]) -> Iterator[Line]:
    """Moves each line's coefficients to the list, but for the last, which then reads as the label of a row."""
    for line in lines:
        if not line.is_ended:
            raise line.error("the file ends within this line, so it looks truncated. If it is whole, add a line break")
        words = line.text.split(maxsplit=width)
        if len(words) < width or ":" in words[width - 1]:
            raise line.error(f"a support vector of this model must begin with {width} coefficients")
        coefficients.append(line.numbers(words[:width]))
        yield line._replace(text=" ".join(words[width - 1 :]))
