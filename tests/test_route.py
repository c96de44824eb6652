"""`record_route` reports what fits did, under the names in docs/route.md, and changes nothing."""

import re
import threading
from pathlib import Path

import pytest
from reference import blobs
from routes import assert_same_model

from widemargin import SVC, record_route, solve_dual, svmutil

ROOT = Path(__file__).parents[1]


def test_the_counts_agree_with_the_model_which_is_unchanged():
    X, y = blobs(1500, classes=3, d=3, apart=1)
    with record_route() as route:
        model = SVC(C=1e4).fit(X, y)
    assert route.counts["pair_steps"] + route.counts["newton_steps"] == model.n_iter_.sum()
    assert route.counts["sampled_start"] == 0
    assert {"select", "pair_steps", "update", "certify"} <= route.seconds.keys()
    assert min(route.seconds.values()) >= 0
    assert re.search(rf"^rounds +{route.counts['rounds']}$", str(route), re.MULTILINE)
    assert re.search(r"^update +\d+\.\d+ s$", str(route), re.MULTILINE)
    assert_same_model(model, SVC(C=1e4).fit(X, y))


def test_it_sees_every_interface_and_thread_until_the_block_ends():
    X, y = blobs()
    with record_route() as route:
        assert (route.counts, route.seconds) == ({}, {})
        solve_dual(X, 2.0 * y - 1, y - 1, y, kernel="rbf")
        svmutil.svm_train(y, X, "-q")
        thread = threading.Thread(target=SVC().fit, args=(X, y))
        thread.start()
        thread.join()
    SVC().fit(X, y)
    assert route.counts["small_problem"] == 3


def test_an_inner_block_takes_over_until_it_ends_even_by_an_error():
    X, y = blobs()
    with record_route() as outer:
        with pytest.raises(ZeroDivisionError), record_route() as inner:
            SVC().fit(X, y)
            raise ZeroDivisionError
        SVC().fit(X, y).fit(X, y)
    assert (inner.counts["small_problem"], outer.counts["small_problem"]) == (1, 2)


@pytest.mark.parametrize(("heading", "call"), [("Count", r"\bnote\(.*"), ("Phase", r"PhaseTimer \w+\(.*")])
def test_the_page_has_just_the_names_that_the_core_records(heading, call):
    core = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "csrc").rglob("*.*"))
    recorded = set(re.findall(r'"(\w+)"', "\n".join(re.findall(call, core))))
    table = (ROOT / "docs" / "route.md").read_text(encoding="utf-8").split(f"\n| {heading} |")[1].split("\n\n")[0]
    first_cells = " ".join(line.split("|")[1] for line in table.splitlines()[1:])
    assert set(re.findall(r"`(\w+)`", first_cells)) == recorded
