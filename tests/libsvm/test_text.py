"""The native reader and writer of LIBSVM's text, against Python's own conversions and a grammar written out here."""

import math
import random
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from widemargin._libsvm.rows import Pairs
from widemargin._libsvm.text import format_rows
from widemargin._native import _widemargin

NUMBER = r"[+-]?(?:0x(?:[\da-f]+\.?[\da-f]*|\.[\da-f]+)(?:p[+-]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|nan)"
PIECES = [
    *"0123456789",
    *" \t::..+-e#x,\0é",
    "",
    "qid:",
    "0x",
    "p",
    "inf",
    "nan",
    "1e-999",
    "1e999",
    "9" * 25,
    "2147483646",
]
LINES = ["+1 1:0.5 3:-2e-3 17:4", "-1.5 qid:7 0:1 2: .25 # 1:1", "3 -4 5:0x1.8p1 2147483646:1", "2:1 4:7", "0"]


def as_float(word):
    try:
        return float.fromhex(word) if "x" in word else float(word)
    except OverflowError:
        return -math.inf if word[0] == "-" else math.inf


def expected_row(line, needs_labels=True, needs_order=True):
    """The leading numbers, indices and values of a line, or None if it must be refused."""
    leading = "" if needs_labels else "?"
    pattern = rf"\s*((?:{NUMBER}\s+){leading})(?:qid:(-?\d+)\s+)?((?:\+?\d+:\s*{NUMBER}\s+)*)"
    match = re.fullmatch(pattern, line.partition("#")[0] + " ")
    if not match or abs(int(match[2] or 0)) >= 2**63:
        return None
    numbers, words = [as_float(word) for word in match[1].split()] or [math.nan], match[3].replace(":", " ").split()
    indices, values = [int(word) for word in words[::2]], [as_float(word) for word in words[1::2]]
    must_be_finite = values + numbers * needs_labels
    is_valid = (indices == sorted(set(indices)) or not needs_order) and max(indices, default=0) < 2**31 - 1
    return (numbers, indices, values) if is_valid and np.isfinite(must_be_finite).all() else None


@pytest.mark.parametrize("options", [{}, {"needs_labels": False}, {"needs_order": False}], ids=str)
def test_damaged_lines_are_read_or_refused_as_the_grammar_says(options):
    rng, outcomes = random.Random(str(options)), []
    for _ in range(6000):
        line = rng.choice(LINES)
        for _ in range(rng.randint(0, 3)):
            at = rng.randint(0, len(line))
            line = line[:at] + rng.choice(PIECES) + line[at + rng.choice([0, 0, 1, 2, 99]) :]
        if not line.partition("#")[0].strip():
            continue
        expected = expected_row(line, **options)
        outcomes.append(expected is None)
        try:
            leading, _, numbers, (_, indices, values) = _widemargin.Reader("file", **options).read(
                f"# one\n{line}".encode()
            )
        except ValueError as fault:
            assert expected is None and str(fault).startswith("file, line 2: "), line
        else:
            assert repr((leading.tolist(), indices.tolist(), values.tolist())) == repr(expected), line
            assert numbers.tolist() == [2]
    assert 0.05 < np.mean(outcomes) < 0.95


def test_any_bytes_give_a_fault_or_consistent_rows():
    rng, read = random.Random(0), 0
    for _ in range(3000):
        block = bytearray("\n".join(rng.choices(LINES[:2], k=4)).encode())
        at = rng.randrange(len(block))
        block[at : at + rng.choice([0, 1, 999])] = rng.randbytes(rng.choice([0, 1, 1, 8]))
        try:
            leading, queries, numbers, (starts, indices, values) = _widemargin.Reader("file").read(bytes(block))
        except ValueError as fault:
            assert "file, line " in str(getattr(fault, "object", fault))  # whose message may be no UTF-8
            continue
        assert len(leading) == len(queries) == len(numbers) == len(starts) - 1
        assert starts[-1] == len(indices) == len(values)
        read += 1
    assert read > 300


@pytest.mark.parametrize("digits", [6, 17])
def test_numbers_are_written_as_printf_does_and_read_back(digits):
    rng = np.random.default_rng(0)
    edges = [0, 1, -999999, 1e6, 999999.5, 1e-4, 9.999995e-5, 0.1234565, 5e-324, -2.2250738585072014e-308, 1e17, 2**53]
    values = np.r_[edges, rng.integers(2**64, size=3000, dtype=np.uint64).view(float), rng.normal(size=3000)]
    near_ties = (np.r_[99999, 999999, rng.integers(10**5, 10**6, 200)] + 0.5) / 10.0 ** np.arange(6, 11)[:, None]
    fractions = np.r_[near_ties.ravel(), 10.0 ** -np.arange(6), 10 ** rng.uniform(-5, 0, 1000)]
    values = np.r_[values[np.isfinite(values)], fractions, -np.nextafter(fractions, 0), np.nextafter(fractions, 1)]
    indices = (2**31 - 2 - np.arange(len(values))[::-1]).astype(np.int32)
    written = format_rows([[1 / 3]], digits, Pairs(np.array([0, len(values)]), indices, values), np.array([1 - 2**63]))
    words = [f"{value:.{digits}g}" for value in values]
    pairs = "".join(f"{index}:{word} " for index, word in zip(indices, words, strict=True))
    assert written.decode() == f"{1 / 3:.17g} qid:{1 - 2**63} {pairs}\n"
    assert_array_equal(_widemargin.Reader("file").read(written)[3][2], [float(word) for word in words])
