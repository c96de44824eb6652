"""The flags of each command. Those of train, grid, predict and scale are LIBSVM's."""

import argparse
import math
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from .._libsvm.flags import FINITE, FOLDS, SWITCH, TRAIN_FLAGS, Number, Parameters
from .._util.version import __version__


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(add_help=False, allow_abbrev=False, **options)  # -h is LIBSVM's flag for shrinking
        self.add_argument("--help", action="help", help="show this help")

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See '{self.prog} --help'.\n")


def _argument_type(convert: Callable[[str], Any]) -> Callable[[str], Any]:
    def checked(word: str) -> Any:
        try:
            return convert(word)
        except ValueError as error:  # whose message argparse would drop
            raise argparse.ArgumentTypeError(error) from None

    return checked


def _exponents(word: str) -> list[float] | None:
    if word == "null":
        return None
    with suppress(ValueError, ZeroDivisionError, OverflowError):
        begin, end, step = map(FINITE, word.split(","))
        count = math.floor((end - begin) / step + 1e-9) + 1
        if 1 <= count <= _MOST_EXPONENTS and max(abs(begin), abs(end)) < sys.float_info.max_exp:
            return sorted(round(begin + i * step, 12) for i in range(count))
    raise ValueError(f"must be null, or begin,end,step with a step that leads to the end, but is {word.strip()!r}")


_MOST_EXPONENTS = 10_000
_THREADS = _argument_type(Number("an integer from 1 up", lambda value: value >= 1, int))
_SHIFT = _argument_type(Number("-1, 0 or 1", range(-1, 2).__contains__, int))
_FINITE = _argument_type(FINITE)
_DATA = "rows of 'label index:value ...', which may be compressed (.gz, .bz2, .xz)"

# Each flag with its name, type, default and help.
_FLAGS: dict[str, list[tuple[str, str, Any, Any, str]]] = {
    "train": TRAIN_FLAGS,
    "grid": [
        ("-log2c", "log2c", _exponents, "-5,15,2", "begin,end,step for the exponents of C, or null to keep -c"),
        ("-log2g", "log2g", _exponents, "3,-15,-2", "begin,end,step for the exponents of gamma, or null to keep -g"),
        ("-log2p", "log2p", _exponents, "null", "begin,end,step for the exponents of epsilon, or null to keep -p"),
        (
            "-metric",
            "metric",
            str,
            None,
            "the rate: accuracy (default), balanced_accuracy, f1, auc; in regression mse (default), mae, correlation",
        ),
        ("-v", "nr_fold", FOLDS, 5, "the number of folds"),
        ("-out", "out", str, None, "the file for every rate, or null (default: the data's name and .out, here)"),
        ("-png", "png", str, None, "draw the rates as a heat map in this file, which needs matplotlib"),
        ("-gnuplot", "gnuplot", str, None, "ignored"),
        ("-svmtrain", "svmtrain", str, None, "ignored"),
        *(flag for flag in TRAIN_FLAGS if flag[0] != "-v"),
    ],
    "predict": [("-b", "probability", SWITCH, 0, "1 writes probabilities too, from a model trained with -b 1")],
    "scale": [
        ("-l", "lower", FINITE, -1, "what each feature's least value becomes"),
        ("-u", "upper", FINITE, 1, "what each feature's greatest value becomes"),
        ("-s", "save", str, None, "write the ranges to this file"),
        ("-r", "restore", str, None, "take the ranges and limits from this file, as for test data"),
    ],
    "run": [],
    "library": [],
}
_SUMMARIES = {
    "train": "train a model, or cross-validate, like svm-train",
    "grid": "cross-validate each C and gamma of a grid, like grid.py",
    "predict": "apply a model to a data file, like svm-predict",
    "scale": "scale each feature to a range and print the rows, like svm-scale",
    "run": "run a Python script with scikit-learn's SVMs on widemargin's solver",
    "library": "print the folder of libsvm.so.3 and libsvm.so.4, for LD_LIBRARY_PATH",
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
            command.add_argument(flag, dest=destination, type=_argument_type(kind), default=default, help=text)
    train, grid, predict, scale, run, _ = commands.choices.values()

    for command in train, grid:
        command.add_argument(
            "-w",
            dest="weights",
            nargs=2,
            type=_FINITE,
            action="append",
            default=[],
            metavar=("LABEL", "WEIGHT"),
            help="multiply a class's C by a weight, for -s 0, as in '-w1 5 -w-1 2' (default 1)",
        )
    for command in train, grid, predict:
        command.add_argument("-q", dest="quiet", action="store_true", help="print no summary and no progress bar")
        command.add_argument("--threads", type=_THREADS, help="the number of threads (default: every available core)")
    for command in predict, scale:
        text = "add this to every index in the data (default: refuse data whose indices seem to be off by one)"
        command.add_argument("--shift", type=_SHIFT, help=text)
    for command in train, grid, predict, scale:
        command.add_argument("data", help=_DATA)
    train.add_argument("model", nargs="?", help="the model to write (default: the data's name and .model, here)")
    predict.add_argument("model", help="a model in LIBSVM's format, or one from widemargin.save")
    predict.add_argument("output", help="the file to write, with one prediction a line")
    scale.add_argument("-y", nargs=2, type=_FINITE, metavar=("LOWER", "UPPER"), help="scale the targets too")
    run.add_argument("-m", dest="is_module", action="store_true", help="the script is a module, as for 'python -m'")
    run.add_argument("script", help="the script to run")
    run.add_argument("arguments", nargs="*", default=[], help="passed on to the script as they are")
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    parser = _parser()
    if words[:1] == ["run"]:
        # The words after the script's name are its own.
        end = next((i + 1 for i, word in enumerate(words) if i and not word.startswith("-")), len(words))
        arguments = parser.parse_args(words[:end])
        arguments.arguments = words[end:]
        if not arguments.is_module and not os.path.exists(arguments.script):
            parser.exit(1, f"widemargin run: {arguments.script}: No such file or directory\n")
        return arguments
    if words[:1] == ["grid"] and "-resume" in words:  # which argparse would take for -r
        parser.exit(2, "widemargin grid: there is no -resume. Give -log2c and -log2g the ranges that are left.\n")
    arguments = parser.parse_args(_for_argparse(words) or ["--help"])
    command = arguments.command
    if command in ("train", "grid"):
        try:
            arguments.parameters = Parameters.of(arguments, arguments.weights, arguments.threads)
            if command == "grid":
                _check_grid(arguments, words)
        except ValueError as error:
            parser.exit(2, f"widemargin {command}: {error}. See 'widemargin {command} --help'.\n")
    return arguments


def _for_argparse(words: list[str]) -> list[str]:
    split = []
    for word in words:
        if re.match(r"-w.", word):  # LIBSVM joins the label to the flag
            split += ["-w", word[2:]]
        else:
            split.append(word)
    # argparse takes -1e-3 for a flag, unless a space comes first.
    return [f" {word}" if re.match(r"-[\d.]", word) else word for word in split]


def _check_grid(arguments: argparse.Namespace, words: list[str]) -> None:
    if not (arguments.log2c or arguments.log2g or arguments.log2p):
        raise ValueError("-log2c and -log2g cannot both be null, unless there is -log2p")
    if arguments.log2p and not arguments.parameters.reads("-p"):
        raise ValueError("-log2p is for -s 3, the one model that has -p")
    for letter, exponents in ("c", arguments.log2c), ("g", arguments.log2g), ("p", arguments.log2p):
        if exponents and f"-{letter}" in words:
            raise ValueError(f"-{letter} would be ignored without -log2{letter} null")
