"""Seeded damage to each kind of file. A reader must raise a ValueError that names the file, or give a usable result."""

import json
import random
import re
import zipfile

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_equal
from test_libsvm_file import BINARY, CIRCLE
from test_model_file import EXPECTED, VERSION_1, npy, outputs, rewrite

import widemargin as wm
from widemargin._cli import main

pytestmark = pytest.mark.filterwarnings("ignore")
ROUNDS = 80
WORDS = [
    "",
    "0",
    "-1",
    "3",
    "0.5",
    "1e308",
    "nan",
    "2147483646",
    "2147483647",
    "9" * 30,
    "x",
    ":",
    "\n",
    "#",
    "é",
    "\0",
]
VALUES = [None, True, -1, 0, 2, 2**31, 10**30, 0.5, "", "precomputed", [], [[1]], {}, {"type": "float", "value": "nan"}]
ARRAY_CHANGES = [
    lambda a: a[1:],
    lambda a: a[..., :0],
    lambda a: a[::-1],
    lambda a: a[None],
    lambda a: a.T,
    lambda a: a.astype(str),
    lambda a: a.astype(np.float32),
    lambda a: a.astype(a.dtype.newbyteorder()),
    lambda a: np.full_like(a, 2**31 - 1),
    lambda a: np.full_like(a, -1, np.int64),
    lambda a: np.full(a.shape, np.inf),
]


def loaded(load, path):
    try:
        return load(path)
    except ValueError as error:
        assert path.name in str(error)
        return None


def use(model):
    width = getattr(model, "n_features_in_", 0)
    if width == 0 or (width > 1000 and getattr(model, "kernel_", None) == "precomputed"):
        return
    try:
        predicted = model.predict(np.ones((2, width)) if width <= 1000 else sp.csr_array((2, width)))
    except ValueError as error:
        assert "overflow" in str(error) or "break_ties" in str(error)  # which a valid model can meet
    else:
        assert len(predicted) == 2


def damage_text(text, rng):
    parts = re.split(r"([ :\n])", text)
    for _ in range(rng.randint(1, 2)):
        parts[rng.randrange(len(parts))] = rng.choice(rng.choice([WORDS, parts]))
    return "".join(parts).encode()


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


@pytest.mark.parametrize("name", ["svc_precomputed", "nu_svc_sparse", "subgradient_svc"])
def test_damaged_bytes_never_change_a_model(name, tmp_path):
    rng, path, whole = random.Random(name), tmp_path / "damaged", (VERSION_1 / f"{name}.wm").read_bytes()
    rows = EXPECTED[name]["rows"]
    expected = outputs(wm.load(VERSION_1 / f"{name}.wm"), rows)
    for _ in range(3 * ROUNDS):
        at, data = rng.randrange(len(whole)), bytearray(whole)
        data[at : at + rng.choice([1, 1, 1, 4])] = rng.randbytes(rng.choice([0, 1, 1, 1, 4]))
        path.write_bytes(data)
        if model := loaded(wm.load, path):
            assert_equal(outputs(model, rows), expected)


@pytest.mark.parametrize("name", EXPECTED)
def test_inconsistent_contents_with_valid_checksums(name, tmp_path):
    rng, path = random.Random(name), tmp_path / "damaged"
    with np.load(VERSION_1 / f"{name}.wm") as archive:
        arrays = {key: archive[key] for key in archive if key != "model.json"}

    def change(document, members):
        if rng.random() < 0.3:
            key = rng.choice(list(arrays))
            members[f"{key}.npy"] = npy(rng.choice(ARRAY_CHANGES)(arrays[key]))
            return
        (node, key), (other, other_key) = rng.choices(list(places(document)), k=2)
        node[key] = rng.choice([*VALUES, *[json.loads(json.dumps(other[other_key]))] * 4])
        if rng.random() < 0.2:
            del node[key]

    for _ in range(ROUNDS):
        path.write_bytes((VERSION_1 / f"{name}.wm").read_bytes())
        rewrite(path, change)
        use(loaded(wm.load, path))


@pytest.mark.parametrize(
    ("text", "packing"), [("[" * 10**5, zipfile.ZIP_STORED), (" " * 10**7, zipfile.ZIP_DEFLATED)], ids=["deep", "bomb"]
)
def test_a_document_that_would_grow_is_refused(text, packing, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "damaged", "w", packing) as archive:
        archive.writestr("model.json", text)
    assert loaded(wm.load, path) is None


@pytest.mark.parametrize(
    "text",
    [
        BINARY.replace("linear", "polynomial\ndegree 2\ngamma 0.5\ncoef0 1\nprobA -1\nprobB 0"),
        BINARY.replace("c_svc", "nu_svr").replace("linear", "precomputed").replace("1:1", "0:2").replace("2:1", "0:1"),
        CIRCLE,
    ],
    ids=["polynomial", "precomputed", "three classes"],
)
def test_damaged_libsvm_models(text, tmp_path):
    rng, path = random.Random(text), tmp_path / "damaged"
    for _ in range(4 * ROUNDS):
        path.write_bytes(damage_text(text, rng))
        use(loaded(wm.load_libsvm, path))


@pytest.mark.parametrize("command", ["train -t 4 damaged out", "predict damaged model out", "scale -r ranges damaged"])
def test_damaged_data_and_ranges(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rng, statuses = random.Random(command), set()
    (tmp_path / "model").write_text(CIRCLE)
    for _ in range(ROUNDS):
        texts = {
            "damaged": "1 0:1 1:2 2:0.5\n-1 qid:1 0:2 1:0.5 2:1\n",
            "ranges": "y\n0 1\n-1 1\nx\n-1 1\n1 0 2\n2 0 1\n",
        }
        chosen = rng.choice([name for name in texts if name in command])
        for name, text in texts.items():
            (tmp_path / name).write_bytes(damage_text(text, rng) if name == chosen else text.encode())
        (tmp_path / "out").unlink(missing_ok=True)
        statuses.add(status := main(command.split()))
        out, err = capsys.readouterr()
        assert status == 0 or (out == "" and err.startswith("widemargin") and not (tmp_path / "out").exists())
    assert statuses == {0, 1}
