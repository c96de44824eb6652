"""The patch in other processes."""

import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import Parallel, delayed
from reference import blobs, has_our_solver
from sklearn import svm
from sklearn.model_selection import cross_validate

import widemargin as wm
from widemargin._interop import workers

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def ask(parallel):
    return set(parallel(delayed(has_our_solver)() for _ in range(6)))


def ask_nested():
    return ask(Parallel(2))


@pytest.mark.parametrize("backend", ["loky", "multiprocessing", "threading"])
@pytest.mark.parametrize("born_patched", [False, True])
def test_running_workers_follow_their_caller(backend, born_patched):
    with (wm.patch_sklearn if born_patched else wm.unpatch_sklearn)(), Parallel(2, backend=backend) as parallel:
        assert ask(parallel) == {born_patched}
        with wm.patch_sklearn():
            assert ask(parallel) == {True}
            assert parallel([delayed(ask_nested)()]) == [{True}]
        with wm.unpatch_sklearn():
            assert ask(parallel) == {False}


def test_scikit_learns_jobs_give_our_models_in_stock_pickles():
    def models(n_jobs):
        return cross_validate(svm.SVC(), *blobs(), cv=2, n_jobs=n_jobs, return_estimator=True)["estimator"]

    with wm.patch_sklearn():
        there, here = models(2), models(1)
        assert b"widemargin" not in pickle.dumps(there)
    assert there[0].dual_coef_.tolist() == here[0].dual_coef_.tolist() != models(2)[0].dual_coef_.tolist()


def test_a_task_that_fails_leaves_the_worker_unpatched():
    with pytest.raises(ZeroDivisionError):
        workers._run_task((0, 0), True, divmod, 1, 0)
    assert not has_our_solver()


def test_the_patch_outlasts_the_first_of_two_overlapping_tasks():
    begun, first_ended = threading.Event(), threading.Event()

    def second():
        begun.set()
        return first_ended.wait(10) and has_our_solver()

    def first():
        answer = pool.submit(workers._run_task, (0, 0), True, second)
        begun.wait(10)
        return answer

    with ThreadPoolExecutor(1) as pool:
        answer = workers._run_task((0, 0), True, first)
        first_ended.set()
        assert answer.result()
    assert not has_our_solver()


def test_tasks_keep_their_arguments_and_their_count():
    parallel, plain = Parallel(2, backend="threading"), Parallel(2, backend="threading")
    plain([delayed(dict)()])
    with wm.patch_sklearn():
        assert parallel([delayed(dict)(function=1, patched=2)]) == [{"function": 1, "patched": 2}]
    assert getattr(parallel, "n_tasks", None) == getattr(plain, "n_tasks", None)  # which joblib 1.4 lacks


class Recorded:
    """An input that is no generator, and says how far it has been read."""

    def __init__(self):
        self.drawn = 0

    def __iter__(self):
        for self.drawn in range(1, 101):
            yield delayed(int)(self.drawn)


class RecordedWithLength(Recorded):
    def __len__(self):
        return 100


@pytest.mark.parametrize("kind", [Recorded, RecordedWithLength])
def test_the_input_stays_lazy(kind):
    tasks = kind()
    with wm.patch_sklearn():
        results = Parallel(1, return_as="generator")(tasks)
        assert (next(results), tasks.drawn) == (1, 1)
        assert list(results) == list(range(2, 101))
        assert Parallel(2, backend="threading")(kind()) == list(range(1, 101))


SCRIPT = """
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from sklearn.svm import _base, _libsvm

AT_IMPORT = _base.libsvm is not _libsvm

def ask(*methods):
    if not methods:
        return AT_IMPORT and _base.libsvm is not _libsvm
    with ProcessPoolExecutor(1, multiprocessing.get_context(methods[0])) as pool:
        return pool.submit(ask, *methods[1:]).result()

if __name__ == "__main__":
    print(ask(*(method for method in multiprocessing.get_all_start_methods() if "loky" not in method)))
"""


def test_run_reaches_a_chain_of_children_of_every_start_method(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "-m", "widemargin", "run", script], capture_output=True, text=True)
    assert done.stdout == "True\n", done.stderr
