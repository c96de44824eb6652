"""Limits, interruptions, forks, memory and progress: what may happen to a fit while it runs."""

import multiprocessing
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from duals import COSTLY, classification
from numpy.testing import assert_array_equal
from reference import audit, blobs, rbf
from sklearn.exceptions import ConvergenceWarning

import widemargin
from widemargin import SVC, SVR, NuSVC

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc and sets RLIMIT_AS")


@pytest.fixture(scope="module")
def endless():
    """Data on which one pass over the kernel outlasts the suite's timeout, so a fit that is not stopped fails."""
    return np.random.default_rng(0).random((2_000_000, 4), np.float32), np.arange(2_000_000)


@contextmanager
def ctrl_c_in_the_core():
    """Interrupts the body once it is inside a native call, which this thread can see only if the GIL is released."""
    main, finished = threading.main_thread().ident, threading.Event()

    def interrupt():
        while not finished.wait(0.02):
            if sys._current_frames()[main].f_code.co_qualname in ("Solver.fit", "Predictor.__call__"):
                return signal.raise_signal(signal.SIGINT)

    # A shell's background jobs start with the signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        finished.set()
        thread.join()
        signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def test_max_iter_is_reported(name, kernel):
    X, y = blobs(600, d=5, apart=1)
    with pytest.warns(ConvergenceWarning, match=r"max_iter=2\b.*violation reached.*Raise max_iter"):
        model = getattr(widemargin, name)(kernel=kernel, max_iter=2).fit(X, y)
    assert (model.fit_status_, np.max(model.n_iter_)) == (1, 2)
    assert model.kkt_violation_ > model.tol
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("classes", [2, 4])
def test_max_time_ends_a_fit_and_is_reported(endless, classes):
    X, y = endless
    with pytest.warns(ConvergenceWarning, match=r"max_time=0\.3\b.*KKT violation.*Raise max_time"):
        model = SVC(max_time=0.3).fit(X[:500_000], y[:500_000] % classes)
    assert model.fit_status_ == 1
    assert np.isfinite(model.decision_function(X[:10])).all()


def test_a_violation_that_there_was_no_time_to_measure_is_infinite():
    X = blobs(20_000)[0]
    with pytest.warns(ConvergenceWarning, match="could not be measured"):
        model = widemargin.OneClassSVM(max_time=1e-9).fit(X)
    assert model.kkt_violation_ == model.duality_gap_ == np.inf


@pytest.mark.parametrize("exact_gradient", [False, True])
@pytest.mark.parametrize("kernel", ["rbf", rbf], ids=["native", "callable"])
def test_max_time_holds_when_the_start_looks_optimal(kernel, exact_gradient):
    X = blobs(2500)[0]
    solution = widemargin.solve_dual(
        X, 0, 0, 1, total=2500, kernel=kernel, max_time=1e-9, exact_gradient=exact_gradient
    )
    assert (solution.status, solution.violation) == ("max_time", np.inf)


def test_the_gradient_is_exact_at_max_time_too():
    X, y = blobs(1500, apart=1)
    dual = classification(X, y, kernel="rbf", gamma=0.5)
    solution = dual.solve(start=dual.p / 2, max_time=1e-9)
    assert solution.status == "max_time"
    assert np.abs(dual.p - rbf(X, X) @ solution.coefficients - solution.gradient).max() < 1e-11


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("options", ["kernel=lambda a, b: a @ b.T", "kernel='rbf', verbose=True"])
def test_python_may_exit_while_a_daemon_thread_solves(options):
    script = f"""
import sys, threading, time, numpy as np, widemargin
X, y = np.random.default_rng(0).normal(size=(100_000, 4)), np.arange(100_000) % 2
solve = widemargin.solve_dual
threading.Thread(target=lambda: solve(X, 2.0 * y - 1, y - 1, y, {options}), daemon=True).start()
time.sleep(0.3)
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)  # so that the thread meets an interpreter that is shutting down
slow = Slow()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0


def test_a_stall_is_reported():
    with pytest.warns(ConvergenceWarning, match="stalled.*violation reached.*raise tol"):
        assert SVR(tol=1e-300).fit(*blobs()).fit_status_ == 1


def test_limits_that_are_not_reached_change_nothing():
    X, y = blobs(600, apart=1)
    assert_array_equal(SVC(max_iter=10**30, max_time=1e6).fit(X, y).dual_coef_, SVC().fit(X, y).dual_coef_)


@pytest.mark.parametrize("classes, n_jobs", [(2, 1), (2, 3), (3, 3)])
def test_ctrl_c_stops_a_refit_and_leaves_the_old_model_whole(endless, classes, n_jobs):
    X, y = blobs()
    model = SVC(n_jobs=n_jobs).fit(X, y)
    state, expected = dict(vars(model)), model.decision_function(X)
    with ctrl_c_in_the_core():
        model.fit(endless[0], endless[1] % classes)
    assert vars(model).keys() == state.keys()
    assert all(getattr(model, name) is value for name, value in state.items())
    assert_array_equal(model.decision_function(X), expected)
    assert_array_equal(model.fit(X, y).decision_function(X), expected)


def test_ctrl_c_stops_a_prediction(endless):
    X, y = endless
    model = SVR().fit(X[:50], y[:50])
    model.support_, model.support_vectors_ = y, X
    model.n_support_, model.dual_coef_ = np.array([len(y)]), np.ones((1, len(y)))
    with ctrl_c_in_the_core():
        model.predict(X)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError, ZeroDivisionError])
def test_a_kernels_exception_reaches_the_caller(error):
    X, y = blobs(1200, classes=3, apart=1)
    calls = []

    def kernel(A, B):
        calls.append(threading.get_ident())
        if len(calls) == 3:
            raise error("from the kernel")
        return rbf(A, B)

    with pytest.raises(error, match="from the kernel"):
        SVC(kernel=kernel, n_jobs=3).fit(X, y)
    assert calls == [threading.get_ident()] * 3


def test_an_error_in_one_pair_stops_the_threads_of_the_others(endless):
    """Only the two small classes together weigh too much. The pairs with the large one begin first, and never end."""
    X, rows = endless
    y = np.minimum(rows // 500, 2)
    weights = np.array([0.6e100, 0.6e100, 0.3e100])[y] / np.bincount(y)[y]
    with pytest.raises(ValueError, match="weights must add up to less than 1e100"):
        NuSVC(nu=0.5, n_jobs=3, cache_size=1e4).fit(X, y, weights)


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_forked_child_fits_and_predicts():
    X, y = blobs(3000, apart=1)
    model = SVC(n_jobs=2).fit(X, y)
    expected = model.decision_function(X)

    def in_child():
        assert_array_equal(model.decision_function(X), expected)
        assert_array_equal(model.fit(X, y).decision_function(X), expected)

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join()
    assert child.exitcode == 0


def test_fits_in_several_threads_share_no_state():
    X, y = blobs(1000, d=COSTLY, apart=0.2)
    fit = lambda C: SVC(C=C, n_jobs=2).fit(X, y).dual_coef_.tobytes()  # noqa: E731
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fit, [0.5, 1, 2] * 2)) == list(map(fit, [0.5, 1, 2])) * 2


MEMORY_PRELUDE = """
import re, resource
import numpy as np
from widemargin import kernels, solve_dual

def megabytes(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024

def allow(more):
    resource.setrlimit(resource.RLIMIT_AS, (int((megabytes("VmSize") + more) * 2**20), resource.RLIM_INFINITY))

def problem(n, d, apart, kernel="rbf"):
    p = np.resize([1.0, -1.0], n)
    X = np.random.default_rng(0).standard_normal((n, d))
    X[::2] += apart
    return lambda **options: solve_dual(X, p, np.minimum(p, 0), np.maximum(p, 0), kernel=kernel, **options)

problem(500, 2, 1)()
"""


def printed_by(code):
    return subprocess.check_output([sys.executable, "-c", MEMORY_PRELUDE + code], text=True).split()


@linux_only
@pytest.mark.no_sanitizer
def test_running_out_of_memory_is_a_memory_error():
    outcomes = printed_by("""
solve = problem(20_000, 8, 3)
for more in [*np.arange(0, 16, 0.5), *range(16, 64, 8), 1000]:
    allow(more)
    try:
        print(solve(n_jobs=2).status)
    except MemoryError as error:
        print("core" if "bad_alloc" in str(error) else "numpy")
""")
    assert {"core", "converged"} <= set(outcomes) <= {"core", "numpy", "converged"}
    assert outcomes[-1] == "converged"


@linux_only
@pytest.mark.no_sanitizer
def test_cache_size_is_a_ceiling_and_not_a_demand():
    code = f"solve = problem(20_000, {COSTLY}, 3); allow(500); print(solve(cache_size=1e6, n_jobs=1).status)"
    assert printed_by(code) == ["converged"]


@linux_only
@pytest.mark.no_sanitizer
def test_memory_stays_within_the_cache_one_copy_and_the_workspace():
    # Nearly every row is a support vector, so an unbounded cache would take 250 MB.
    code = f"solve = problem(8000, {COSTLY}, 0); start = megabytes('VmRSS'); solve(cache_size=20)\n"
    (grown,) = printed_by(code + "print(megabytes('VmHWM') - start)")
    assert 10 < float(grown) < 20 + 8000 * COSTLY * 8 / 2**20 + 64


MANY_BLOCKS = {
    "pairs": (f"rng.normal(size=(6000, {COSTLY})), np.arange(6000) % 5", "C=0.1"),
    "Newton steps of pairs": (
        "rng.normal(size=(750, 30)).repeat(4, 0) + 1e-3 * rng.normal(size=(3000, 30)), np.arange(3000) % 4",
        "C=1e9, gamma=0.3",
    ),
    "sets of folds": ("rng.uniform(0, 100, (20_000, 2)), np.arange(20_000) % 2", "C=10, gamma=10, probability=True"),
}


@linux_only
@pytest.mark.no_sanitizer
@pytest.mark.parametrize("n_jobs", [2, 8])
@pytest.mark.parametrize("case", MANY_BLOCKS)
def test_each_thread_beyond_two_adds_at_most_32_megabytes(case, n_jobs):
    data, options = MANY_BLOCKS[case]
    grown, data_size = printed_by(f"""
from widemargin import SVC
rng = np.random.default_rng(0)
X, y = {data}
model = SVC({options}, cache_size=1, n_jobs={n_jobs})
start = megabytes("VmRSS")
model.fit(X, y)
print(megabytes("VmHWM") - start, (X.nbytes + 600 * len(X)) / 2**20)
""")
    assert 1 < float(grown) < 1 + float(data_size) + 64 + 32 * (n_jobs - 2)


@linux_only
@pytest.mark.no_sanitizer
def test_the_factors_of_a_combination_share_one_copy():
    code = "kernel = sum(kernels.RBF(k / 4000) for k in range(1, 17)) + kernels.Cosine()\n"
    code += "solve = problem(4000, 400, 0.2, kernel); start = megabytes('VmRSS'); solve(cache_size=20)\n"
    (grown,) = printed_by(code + "print(megabytes('VmHWM') - start)")
    assert 10 < float(grown) < 20 + 4000 * 400 * 8 / 2**20 + 64


def test_an_enormous_cache_size_is_harmless():
    classification(*blobs(600), kernel="rbf", gamma=0.5).certified(cache_size=1e300)


@pytest.mark.parametrize("classes", [2, 3])
def test_verbose_shows_a_bar_and_changes_nothing(capfd, classes):
    X, y = blobs(900, classes, apart=1)
    silent = SVC().fit(X, y)
    assert capfd.readouterr() == ("", "")
    model = SVC(verbose=True).fit(X, y)
    out, err = capfd.readouterr()
    assert out == ""
    assert "100%" in err
    assert f"violation {model.kkt_violation_:.1e}, tol 0.001" in err
    assert_array_equal(model.dual_coef_, silent.dual_coef_)
    assert audit(model, X, y) <= 1e-3
