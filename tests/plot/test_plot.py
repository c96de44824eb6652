"""What the pictures hold, read back from matplotlib's artists."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib import pyplot
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from reference import blobs, rbf
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from widemargin import SVC, SVCCV, SVR, SVRCV, NuSVR, OneClassSVM, SubgradientSVC, margins, plot
from widemargin.kernels import RBF, Linear

X, LABELS = blobs(80)
LINE = X[:, :1]
TARGETS = np.sin(LINE[:, 0]) + 0.2 * X[:, 1]


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


def artist(ax, label):
    (found,) = (child for child in ax.get_children() if child.get_label() == label)
    return found


def contours(ax):
    """The points of each level's line."""
    lines = (c for c in ax.collections if isinstance(c, ContourSet) and not c.filled)
    return {level: path.vertices for c in lines for level, path in zip(c.levels, c.get_paths(), strict=True)}


def ringed(ax):
    return sorted(artist(ax, "support vectors").get_offsets().tolist())


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("model", [SVC(), SVC(kernel=rbf), SVC(kernel="sigmoid", gamma=0.1), OneClassSVM()], ids=repr)
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_boundary_and_margins_are_level_sets(model, form, ax):
    assert plot.boundary(model.fit(form(X), LABELS), form(X), LABELS, resolution=150, ax=ax) is ax
    assert set(contours(ax)) == ({-1, 0, 1} if isinstance(model, SVC) else {0})
    for level, points in contours(ax).items():
        np.testing.assert_allclose(model.decision_function(points), level, atol=0.01)
    assert ringed(ax) == sorted(X[model.support_].tolist())


def test_a_kernel_for_histograms_is_drawn_where_it_is_defined(ax):
    X, y = blobs()
    X -= X.min(axis=0)
    plot.boundary(SVC(kernel="chi2").fit(X, y), X, y, ax=ax)
    assert ax.get_xlim()[0] == ax.get_ylim()[0] == 0


def test_a_pipeline_is_drawn_in_the_units_and_names_of_its_input(ax):
    frame = pd.DataFrame(X * [1000, 0.01], columns=["$^ to $", "rate"])
    names = np.array(["$_ or $", "_hidden"])[LABELS]
    model = make_pipeline(StandardScaler(), SVC()).fit(frame, names)
    plot.boundary(model, frame, names, ax=ax)
    np.testing.assert_allclose(model.decision_function(pd.DataFrame(contours(ax)[1], columns=frame.columns)), 1, 0.01)
    assert ringed(ax) == sorted(frame.to_numpy()[model[-1].support_].tolist())
    assert (ax.get_xlabel(), *legend(ax)[:2]) == (r"\$^ to \$", r"\$_ or \$", "_hidden")


def test_a_pair_shows_its_own_rows_and_margins(ax):
    data, y = blobs(90, classes=3)
    plot.boundary(SVC(gamma=0.5, tol=1e-8).fit(data, y), data, y, pair=(2, 1), ax=ax)
    binary = SVC(gamma=0.5, tol=1e-8).fit(data[y > 0], y[y > 0] == 1)
    np.testing.assert_allclose(binary.decision_function(contours(ax)[1]), 1, atol=0.01)
    assert ringed(ax) == sorted(binary.support_vectors_.tolist()) and legend(ax)[:3] == ["2", "1", "boundary"]


def test_without_a_pair_each_class_has_its_region(ax):
    data, y = blobs(90, classes=3, apart=6)
    model = SVC(kernel="linear").fit(data, y)
    plot.boundary(model, data, y, ax=ax)
    regions = [c.get_paths()[0] for c in ax.collections if isinstance(c, ContourSet) and c.filled]
    np.testing.assert_array_equal([region.contains_points(data) for region in regions], np.eye(3, dtype=bool)[:, y])
    assert ringed(ax) == sorted(model.support_vectors_.tolist())


@pytest.mark.parametrize(("model", "rows"), [(SVC(), X + 0.1), (SubgradientSVC(), X)])
def test_only_support_vectors_are_ringed(model, rows, ax):
    plot.boundary(model.fit(X, LABELS), rows, LABELS, ax=ax)
    assert legend(ax) == ["0", "1", "boundary", "margins"]


@pytest.mark.parametrize("model", [SVR(epsilon=0.3), NuSVR(nu=0.3)], ids=repr)
def test_the_tube_holds_every_row_that_is_not_ringed(model, ax):
    plot.tube(model.fit(LINE, TARGETS), LINE, TARGETS, ax=ax)
    u, f = artist(ax, "prediction").get_data()
    np.testing.assert_allclose(f, model.predict(u[:, None]))
    points, report = np.c_[LINE, TARGETS], margins(model, LINE, TARGETS)
    inside = ax.collections[0].get_paths()[0].contains_points(points)
    assert inside[report.role == "inside tube"].all() and not inside[report.role == "outside tube"].any()
    assert ringed(ax) == sorted(points[model.support_].tolist())


def test_each_point_of_the_convergence_curve_is_a_real_fit(ax):
    model = SVC(C=10)
    plot.convergence(model, X, LABELS, points=5, ax=ax)
    assert not hasattr(model, "support_")
    steps, violations = artist(ax, "KKT violation").get_data()
    with pytest.warns(ConvergenceWarning):
        stopped = SVC(C=10, max_iter=int(steps[2])).fit(X, LABELS)
    assert (violations[2], artist(ax, "duality gap").get_ydata()[2]) == (stopped.kkt_violation_, stopped.duality_gap_)
    assert (len(steps), steps[-1], violations[-1]) == (5, model.fit(X, LABELS).n_iter_[0], model.kkt_violation_)


def test_the_convergence_plot_shows_the_tolerance_that_the_fit_had_to_reach(ax):
    model = SVC(C=1e-3).fit(X, LABELS)
    plot.convergence(model, X, LABELS, points=2, ax=ax)
    assert artist(ax, "tol").get_ydata()[0] == model.tol_ < model.tol


def test_the_loss_curve(ax):
    model = make_pipeline(StandardScaler(), SubgradientSVC(max_epochs=4)).fit(X, LABELS)
    plot.loss_curve(model, optimum=3.0, label="run", ax=ax)
    np.testing.assert_array_equal(artist(ax, "run").get_data(), [[1, 2, 3, 4], model[-1].loss_curve_])
    assert artist(ax, "optimum").get_ydata()[0] == 3


def test_the_heat_map_sorts_its_axes_and_takes_the_best_of_the_rest(ax):
    search = SVRCV(Cs=[1000.0, 0.1], gammas=[1, 0.01, 30], epsilons=[0.1, 1], cv=2).fit(LINE, TARGETS)
    plot.heat_map(search, ax=ax)
    expected = pd.DataFrame(search.cv_results_).pivot_table("mean_test_score", "param_C", "param_gamma", "max")
    np.testing.assert_array_equal(ax.images[0].get_array(), expected)
    assert [t.get_text() for t in ax.get_yticklabels()] == ["0.1", "1000"] and ax.get_xlabel() == "gamma"
    j, i = np.rint(artist(ax, "best").get_xydata()[:4].mean(axis=0)).astype(int)
    assert (expected.index[i], expected.columns[j]) == (search.best_params_["C"], search.best_params_["gamma"])


def test_the_heat_map_of_one_parameter_and_several_metrics(ax):
    search = SVCCV(kernel="linear", Cs=[1e-3, 1], scoring=["accuracy", "roc_auc"], refit="roc_auc").fit(X, LABELS)
    plot.heat_map(search, ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array()[:, 0], search.cv_results_["mean_test_roc_auc"])


def test_the_heat_map_of_a_grid_search_over_kernels(ax):
    search = GridSearchCV(SVC(), {"C": [0.01, 1], "kernel": [RBF(9), Linear(), "poly"]}, cv=2).fit(X, LABELS)
    plot.heat_map(search, x="C", ax=ax)
    np.testing.assert_array_equal(ax.images[0].get_array().T.ravel(), search.cv_results_["mean_test_score"])
    for options in ({"x": "gamma"}, {"x": "C", "y": "C"}, {"metric": "f1"}):
        with pytest.raises(ValueError, match=repr(next(iter(options.values())))):
            plot.heat_map(search, **options)


def test_without_axes_a_new_figure_is_made():
    pyplot.switch_backend("agg")
    first, second = (plot.tube(SVR().fit(LINE, TARGETS), LINE, TARGETS) for _ in range(2))
    assert first.figure is not second.figure
    pyplot.close("all")


def test_a_missing_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"widemargin\[plot\]"):
        plot.tube(SVR().fit(LINE, TARGETS), LINE, TARGETS)


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda: plot.boundary(SVC().fit(LINE, LABELS), LINE, LABELS), ValueError, "2 features, but X has 1"),
        (lambda: plot.boundary(SVC().fit(X, LABELS), X), ValueError, "y is None"),
        (lambda: plot.boundary(SVC(kernel="precomputed"), X, LABELS), ValueError, "precomputed"),
        (lambda: plot.boundary(SVC(), X, LABELS), ValueError, "not fitted"),
        (lambda: plot.boundary(SVR().fit(X, TARGETS), X, TARGETS), TypeError, "use tube"),
        (lambda: plot.tube(SVR().fit(X, TARGETS), X, TARGETS), ValueError, "1 feature, but X has 2"),
        (lambda: plot.tube(SVC().fit(LINE, LABELS), LINE, LABELS), TypeError, "use boundary"),
        (lambda: plot.loss_curve(SVC()), TypeError, "Use convergence"),
        (lambda: plot.convergence(SubgradientSVC(), X, LABELS), TypeError, "Use loss_curve"),
        (lambda: plot.heat_map(SVCCV()), ValueError, "not fitted"),
    ],
)
def test_bad_input_is_named(draw, error, message):
    with pytest.raises(error, match=message):
        draw()
