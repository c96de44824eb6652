"""Files that were forged to take much memory, or to reach beyond the model. Each is refused, and cheaply."""

import bz2
import gzip
import io
import itertools
import json
import lzma
import tracemalloc
import zipfile
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_array_equal
from sklearn.ensemble import StackingClassifier
from sklearn.impute import SimpleImputer
from sklearn.metrics import get_scorer, make_scorer
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Bunch
from test_libsvm_file import BINARY
from test_model_file import X, npy, y

import widemargin as wm

MANY = 10**7
IDS = itertools.count(1)


def zipped(members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def file_with(value, *arrays):
    """A valid model, with the JSON value as one more attribute. It may refer to the arrays, which are .npy bytes."""
    fitted = {"n_features_in_": 1, "extra_": value}
    model = {"type": "object", "class": "sklearn.Normalizer", "fitted": fitted}
    document = json.dumps({"format": "widemargin", "version": 3, "model": model})
    return zipped({"model.json": document} | {f"{index}.npy": data for index, data in enumerate(arrays)})


def array(index):
    return {"type": "array", "name": str(index)}


def library(name, *arguments):
    return {"type": "library", "name": name, "arguments": list(arguments)}


def by_skops(index, *parts):
    return {"type": "skops", "name": "Thing", "sklearn": "1", "parts": list(parts), "data": array(index)}


def blob(data):
    return npy(np.frombuffer(data, np.uint8))


def file_of_object(value, **options):
    return file_with(by_skops(0), blob(skops.io.dumps(value, **options)))


def schema(root, **members):
    return blob(zipped({"schema.json": json.dumps(root | {"protocol": 2})} | members))


def file_of_node(root, **members):
    return file_with(by_skops(0), schema(root, **members))


def node(loader, name, content=None, **more):
    module, _, last = name.rpartition(".")
    return {"__loader__": f"{loader}Node", "__module__": module, "__class__": last, "__id__": next(IDS)} | {
        "content": content,
        **more,
    }


def literal(value):
    return node("Json", "builtins.str", json.dumps(value))


def sequence(*items):
    return node("Tuple", "builtins.tuple", list(items))


def long_range():
    return node("ConstructorFromReduce", "builtins.range", sequence(literal(MANY)))


def stored(name, kind="numpy.ndarray"):
    return node("NdArray", kind, type="numpy", file=name)


def object_array(*items):
    return node("NdArray", "numpy.ndarray", list(items), type="json", shape=sequence(literal(1), literal(1)))


def header(shape, descr="<f8"):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": descr, "fortran_order": False, "shape": shape})
    return file.getvalue()


def tree_with_too_few_categories():
    arguments = sequence(literal(MANY), stored("a"), literal(1), stored("a"))
    tree = node("Tree", "sklearn.tree._tree.Tree", literal(None)) | {"__reduce__": {"args": arguments}}
    return file_of_node(tree, a=npy(np.ones(1, int)))


def doubled_by_ids():
    inner = sequence()
    for _ in range(40):
        inner = sequence(inner, sequence() | {"__id__": inner["__id__"]})
    return file_of_node(inner)


def multiplied_by_parts():
    holes = [node("Slice", "builtins.slice", {"start": "widemargin part", "stop": 0, "step": None}) for _ in range(9)]
    value = 0
    for level in range(12):
        value = by_skops(level, value)
    return file_with({"type": "set", "items": [value]}, *[schema(sequence(*holes))] * 12)


def quoted_many_times():
    hole = node("Slice", "builtins.slice", {"start": "widemargin part", "stop": 0, "step": None})
    model = {"type": "object", "class": "SVC", "parameters": {"C": by_skops(0, "x" * 10**5)}}
    return file_with(model, schema(sequence(*[hole] * 500)))


def with_state(value, **attributes):
    vars(value).update(attributes)
    return value


def changed(value, old, new):
    with zipfile.ZipFile(io.BytesIO(skops.io.dumps(value))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old.encode() in members["schema.json"]
    members["schema.json"] = members["schema.json"].replace(old.encode(), new.encode())
    return file_with(by_skops(0), blob(zipped(members)))


def distribution(*arguments):
    return {"type": "distribution", "call": ["hypergeom", list(arguments), {"type": "dict", "keys": [], "values": []}]}


LIMIT = "would unpack to more than .* max_bytes"
GREEDY = {
    "deflated": (lambda: file_of_object(np.zeros(MANY), compression=zipfile.ZIP_DEFLATED), "compressed"),
    "deflated sparse": (lambda: file_of_object(sp.csr_array((MANY, 1))), LIMIT),
    "false shape": (lambda: file_of_node(stored("a"), a=header((MANY,))), "claims shape"),
    "false sparse shape": (
        lambda: file_of_node(
            node("SparseMatrix", "scipy.sparse._csr.csr_array", type="scipy", file="a"),
            a=zipped({"data.npy": header((MANY,))}),
        ),
        "claims shape",
    ),
    "archive as an array": (lambda: file_of_node(stored("a"), a=zipped({"b": "c"})), "header of a is damaged"),
    "one member many times": (
        lambda: file_of_node(sequence(*(stored("a") for _ in range(300))), a=npy(np.zeros(20_000))),
        LIMIT,
    ),
    "one array in every row": (
        lambda: file_of_node(object_array(*[stored("a")] * 200), a=npy(np.zeros(20_000, np.int8))),
        LIMIT,
    ),
    "bytes from a count": (lambda: file_of_node(stored("a", "numpy.bytes_"), a=npy(np.array(MANY))), "poses as"),
    "set of a range": (
        lambda: file_of_node(node("ConstructorFromReduce", "builtins.frozenset", sequence(long_range()))),
        LIMIT,
    ),
    "array of a range": (lambda: file_of_node(object_array(long_range())), LIMIT),
    "mask of a range": (
        lambda: file_of_node(node("MaskedArray", "numpy.ma.MaskedArray", {"data": long_range(), "mask": literal(0)})),
        LIMIT,
    ),
    "function as a list": (lambda: file_of_node(node("List", "numpy.asarray", [long_range()])), "not trusted"),
    "seed pool": (lambda: changed(np.random.default_rng(0), '"content": "4"', f'"content": "{MANY}"'), "pool"),
    "tree outputs": (
        lambda: changed(DecisionTreeClassifier().fit(X, y).tree_, '"content": "1"', f'"content": "{MANY}"'),
        "outputs",
    ),
    "tree features": (tree_with_too_few_categories, "features"),
    "spline state": (
        lambda: file_of_node(node("Object", "scipy.interpolate._bsplines.BSpline", sequence(sequence(literal(1))))),
        "false state",
    ),
    "shared ids": (doubled_by_ids, "same id"),
    "shared parts": (multiplied_by_parts, LIMIT),
    "shared text in a message": (quoted_many_times, LIMIT),
    "empty rows": (lambda: file_with(array(0), header((MANY, 0))), LIMIT),
    "empty rows of objects": (lambda: file_with({"type": "objects", "shape": [MANY, 0], "items": []}), LIMIT),
    "wide dtype": (lambda: file_with(array(0), header((0,), f"<U{MANY}")), LIMIT),
    "wide text": (
        lambda: file_with(library("pandas.array", array(0), array(1)), npy(np.ones(9000, "u1")), header((0,), "<U999")),
        "dtype",
    ),
    "sparse rows": (
        lambda: file_with(
            {"type": "csr", "shape": [MANY, 1], "arrays": [array(0), array(1), array(2)]},
            *map(npy, [np.zeros(0), np.zeros(0, int), np.zeros(1, int)]),
        ),
        "sparse matrix",
    ),
    "many distributions": (lambda: file_with([distribution(3, 2, 1)] * 300), LIMIT),
    "broadcast": (lambda: file_with(distribution([[9]] * 3000, [2] * 3000, 1)), LIMIT),
    "deep": (lambda: zipped({"model.json": "[" * 10**5}), "nested too deeply"),
    "deep inside": (lambda: file_with(by_skops(0), blob(zipped({"schema.json": "[" * 10**5}))), "nested too deeply"),
}


def peak_of(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def refusal(load, source, cause):
    with pytest.raises(ValueError, match=cause):
        load(source)


def test_the_forgeries_start_from_a_file_that_opens():
    assert wm.load(io.BytesIO(file_of_node(sequence(literal(1), long_range())))).extra_ == (1, range(MANY))


@pytest.mark.parametrize("name", GREEDY)
def test_a_small_file_that_asks_for_much(name):
    make, cause = GREEDY[name]
    data = make()
    assert len(data) < 300_000
    assert peak_of(lambda: refusal(wm.load, io.BytesIO(data), cause)) < max(100 * len(data), 2**22)


def test_a_trusted_file_may_be_allowed_more():
    """Version 0.2.0 deflated the sparse matrices in scikit-learn's objects."""
    data = file_of_object(sp.csr_array((2 * 10**6, 1)))
    refusal(wm.load, io.BytesIO(data), LIMIT)
    assert wm.load(io.BytesIO(data), max_bytes=10**7).extra_.shape == (2 * 10**6, 1)


def test_save_deflates_nothing():
    model = with_state(SimpleImputer().fit(X), extra_=sp.csr_array((2 * 10**6, 1)))
    wm.save(model, file := io.BytesIO())
    assert wm.load(io.BytesIO(file.getvalue())).extra_.shape == (2 * 10**6, 1)


@pytest.mark.parametrize(("suffix", "codec"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
@pytest.mark.parametrize(
    "text",
    [" " * 2 * MANY, BINARY + "#" * 2 * MANY, BINARY + f"1{' ' * 999}\n" * 20_000],
    ids=["header", "line", "rows"],
)
def test_a_compressed_libsvm_model_that_unpacks_to_much(text, suffix, codec, tmp_path):
    path = tmp_path / f"model{suffix}"
    path.write_bytes(codec.compress(text.encode(), **{"preset" if codec is lzma else "compresslevel": 1}))
    limit = max(100 * path.stat().st_size, 2**22)
    assert (
        peak_of(lambda: refusal(wm.load_libsvm, path, "would unpack to more than")) < 3 * limit
    )  # the text, a copy, and the codec


def test_counts_in_a_libsvm_model_size_nothing(tmp_path):
    (path := tmp_path / "model").write_text(BINARY.replace("2:1", "2000000000:1"))
    assert peak_of(lambda: wm.load_libsvm(path)) < 2**22
    for field in "nr_class", "total_sv":
        path.write_text(BINARY.replace(f"{field} 2", f"{field} 2000000000"))
        assert peak_of(lambda: refusal(wm.load_libsvm, path, "2000000000")) < 2**22


ADDRESS = {"__array_interface__": {"data": (0, False), "shape": (1,), "typestr": "<f8"}}
HARMFUL = {
    "partial of skops": partial(np.mean, axis=0),
    "maker of partials": FunctionTransformer(partial),
    "reader": FunctionTransformer(np.loadtxt),
    "evaluator": FunctionTransformer(eval),
    "map": FunctionTransformer(map),
    "parser": FunctionTransformer(np.matrix),
    "maker of scorers": FunctionTransformer(make_scorer),
    "maker of estimators": FunctionTransformer(StackingClassifier),
    "method": FunctionTransformer(SimpleImputer().fit),
    "method by name": with_state(StackingClassifier([]), estimators_=[np.ones(1)], stack_method_=["tofile"]),
    "method in an array": with_state(StackingClassifier([]), stack_method_=np.array(["predict"])),
    "replaced method": with_state(SimpleImputer(), transform=np.mean),
    "scorer's method": with_state(get_scorer("accuracy"), _response_method="dump"),
    "call while loading": with_state(SimpleImputer(), __deepcopy__=np.mean),
    "address": with_state(SimpleImputer(), **ADDRESS),
    "address in a bunch": Bunch(**ADDRESS),
}


@pytest.mark.parametrize("name", HARMFUL)
def test_what_could_do_harm(name):
    refusal(wm.load, io.BytesIO(file_of_object(HARMFUL[name])), "which is not trusted")


@pytest.mark.parametrize("function", [np.save, np.load, open, eval, getattr, get_scorer])
def test_a_partial_reaches_only_trusted_functions(function):
    value = library("partial", by_skops(0), {"type": "tuple", "items": []}, {"type": "dict", "keys": [], "values": []})
    refusal(wm.load, io.BytesIO(file_with(value, blob(skops.io.dumps(function)))), "which is not trusted")
    model = FunctionTransformer(partial(function, "file"))
    refusal(partial(wm.save, model), io.BytesIO(), f"cannot hold .*{function.__name__}")


def test_a_method_s_name_is_checked_in_a_part_too():
    hole = slice("widemargin part", 0)
    data = skops.io.dumps(with_state(StackingClassifier([]), stack_method_=hole))
    refusal(wm.load, io.BytesIO(file_with(by_skops(0, ["predict", "tofile"]), blob(data))), "calls the method 'tofile'")


@pytest.mark.parametrize(
    "value",
    [
        library("pandas.read_pickle", "file"),
        library("pandas.dtype", "datetime64[ns, dateutil//file]"),
        library("pandas.Timestamp", 0, "s", "dateutil//file"),
        library("tzinfo", "../file"),
        library("scipy.stats", "describe"),
        library("sklearn.Birch", {"type": "dict", "keys": ["__deepcopy__"], "values": [0]}, [], []),
    ],
    ids=lambda value: value["name"],
)
def test_a_library_value_names_no_function_and_no_path(value):
    refusal(wm.load, io.BytesIO(file_with(value)), "has no|not the name of a time zone|special attribute")


def test_a_series_comes_back_as_a_plain_array():
    wm.save(with_state(SimpleImputer().fit(X), extra_=pd.Series([1, 2])), file := io.BytesIO())
    assert_array_equal(wm.load(io.BytesIO(file.getvalue())).extra_, np.array([1, 2]), strict=True)
