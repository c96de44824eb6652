"""The flags of each command. Those of train, predict and scale are LIBSVM's."""

import argparse
import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from .._libsvm.text import as_number
from .._util.version import __version__


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(add_help=False, allow_abbrev=False, **options)  # -h is LIBSVM's flag for shrinking
        self.add_argument("--help", action="help", help="show this help")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See '{self.prog} --help'.\n")


def _number(wanted: str, holds: Callable[[Any], bool], kind: type = float) -> Callable[[str], Any]:
    """Takes any of C's forms of a number. An integer may be written as 2.0."""

    def convert(word: str) -> Any:
        with suppress(ValueError, OverflowError):
            value = as_number(word)
            if (kind is float or value == int(value)) and holds(kind(value)):
                return kind(value)
        raise argparse.ArgumentTypeError(f"must be {wanted}, but is {word.strip()!r}")

    return convert


_ANY = _number("a number", lambda value: True)
_FINITE = _number("a finite number", math.isfinite)
_POSITIVE = _number("a finite number above 0", lambda value: 0 < value < math.inf)
_FROM_ZERO = _number("a finite number from 0 up", lambda value: 0 <= value < math.inf)
_FOLDS = _number("an integer from 2 up", lambda value: value >= 2, int)
_THREADS = _number("an integer from 1 up", lambda value: value >= 1, int)
_TYPE = _number("0, 1, 2, 3 or 4", range(5).__contains__, int)
_SWITCH = _number("0 or 1", range(2).__contains__, int)
_SHIFT = _number("-1, 0 or 1", range(-1, 2).__contains__, int)

# As in svm-train, these flags may have any value unless the model (-s) or the kernel (-t) is one that reads them.
_WHERE_READ = {
    "-d": ("kernel_type", (1,), _number("an integer from 0 up", lambda value: 0 <= value < 2**31, int)),
    "-g": ("kernel_type", (1, 2, 3), _FROM_ZERO),
    "-r": ("kernel_type", (1, 3), _FINITE),
    "-c": ("svm_type", (0, 3, 4), _number("a number above 0", lambda value: value > 0)),
    "-n": ("svm_type", (1, 2, 4), _number("above 0 and at most 1", lambda value: 0 < value <= 1)),
    "-p": ("svm_type", (3,), _FROM_ZERO),
}

_DATA = "rows of 'label index:value ...', which may be compressed (.gz, .bz2, .xz)"

# Each flag with its name, type, default and help.
_FLAGS: dict[str, list[tuple[str, str, Any, Any, str]]] = {
    "train": [
        ("-s", "svm_type", _TYPE, 0, "the model: 0 C-SVC, 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR"),
        (
            "-t",
            "kernel_type",
            _TYPE,
            2,
            "the kernel: 0 linear, x.z; 1 polynomial, (gamma x.z + coef0)^degree; 2 RBF, exp(-gamma |x-z|^2); "
            "3 sigmoid, tanh(gamma x.z + coef0); 4 precomputed, read from the data",
        ),
        ("-d", "degree", _ANY, 3, "the polynomial kernel's degree"),
        ("-g", "gamma", _ANY, 0, "the kernel's gamma, where 0 stands for 1 / (the largest feature index)"),
        ("-r", "coef0", _ANY, 0, "the constant in the polynomial and sigmoid kernels"),
        ("-c", "C", _ANY, 1, "the price of an error, for -s 0, 3 and 4; inf allows none"),
        ("-n", "nu", _ANY, 0.5, "the least share of rows that are support vectors, for -s 1, 2 and 4"),
        ("-p", "epsilon", _ANY, 0.1, "the size of error that is free, for -s 3"),
        ("-m", "cache_size", _POSITIVE, 100, "the memory for cached kernel values, in MB"),
        ("-e", "tol", _POSITIVE, 0.001, "the KKT violation at which training stops"),
        ("-h", "shrinking", _SWITCH, 1, "1 sets settled rows aside while training, and 0 does not"),
        ("-b", "probability", _SWITCH, 0, "1 also fits what 'predict -b 1' needs"),
        ("-v", "folds", _FOLDS, None, "cross-validate with this many folds, and write no model"),
    ],
    "predict": [("-b", "probability", _SWITCH, 0, "1 writes probabilities too, from a model trained with -b 1")],
    "scale": [
        ("-l", "lower", _FINITE, -1, "what each feature's least value becomes"),
        ("-u", "upper", _FINITE, 1, "what each feature's greatest value becomes"),
        ("-s", "save", str, None, "write the ranges to this file"),
        ("-r", "restore", str, None, "take the ranges and limits from this file, as for test data"),
    ],
    "run": [],
}
_SUMMARIES = {
    "train": "train a model, or cross-validate, like svm-train",
    "predict": "apply a model to a data file, like svm-predict",
    "scale": "scale each feature to a range and print the rows, like svm-scale",
    "run": "run a Python script with scikit-learn's SVMs on widemargin's solver",
}


def _parser() -> _Parser:
    parser = _Parser(prog="widemargin", description="Support vector machines, with LIBSVM's flags and files.")
    parser.add_argument("-h", action="help", help=argparse.SUPPRESS)
    parser.add_argument("--version", action="version", version=f"widemargin {__version__}", help="show the version")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in _SUMMARIES.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for flag, destination, kind, default, text in _FLAGS[name]:
            text += "" if default is None else f" (default {default})"
            command.add_argument(flag, dest=destination, type=kind, default=default, help=text)
    train, predict, scale, run = commands.choices.values()

    train.add_argument(
        "-w",
        dest="weights",
        nargs=2,
        type=_FINITE,
        action="append",
        default=[],
        metavar=("LABEL", "WEIGHT"),
        help="multiply a class's C by a weight, for -s 0, as in '-w1 5 -w-1 2' (default 1)",
    )
    for command in train, predict:
        command.add_argument("-q", dest="quiet", action="store_true", help="print no summary and no progress bar")
        command.add_argument("--threads", type=_THREADS, help="the number of threads (default: every available core)")
    for command in predict, scale:
        text = "add this to every index in the data (default: refuse data whose indices seem to be off by one)"
        command.add_argument("--shift", type=_SHIFT, help=text)
    for command in train, predict, scale:
        command.add_argument("data", help=_DATA)
    train.add_argument("model", nargs="?", help="the model to write (default: the data's name and .model, here)")
    predict.add_argument("model", help="a model in LIBSVM's format")
    predict.add_argument("output", help="the file to write, with one prediction a line")
    scale.add_argument("-y", nargs=2, type=_FINITE, metavar=("LOWER", "UPPER"), help="scale the targets too")
    run.add_argument("-m", dest="is_module", action="store_true", help="the script is a module, as for 'python -m'")
    run.add_argument("script", help="the script to run")
    run.add_argument("arguments", nargs="*", default=[], help="passed on to the script as they are")
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    if words[:1] == ["run"]:
        end = next((i + 1 for i, word in enumerate(words) if i and not word.startswith("-")), len(words))
        arguments = parser.parse_args(words[:end])
        arguments.arguments = words[end:]
        if not arguments.is_module and not os.path.exists(arguments.script):
            parser.exit(1, f"widemargin run: {arguments.script}: No such file or directory\n")
        return arguments
    split = [part for word in words for part in (["-w", word[2:]] if re.match(r"-w.", word) else [word])]
    # argparse takes -1e-3 for a flag, unless a space comes first.
    arguments = parser.parse_args([f" {word}" if re.match(r"-[\d.]", word) else word for word in split] or ["--help"])
    for flag, name, *_ in _FLAGS[arguments.command]:
        if flag in _WHERE_READ and arguments.command == "train":
            choice, readers, check = _WHERE_READ[flag]
            try:
                if getattr(arguments, choice) in readers:
                    setattr(arguments, name, check(str(getattr(arguments, name))))
            except argparse.ArgumentTypeError as error:
                parser.exit(2, f"widemargin train: argument {flag}: {error}. See 'widemargin train --help'.\n")
    return arguments
