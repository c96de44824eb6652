"""What the pictures hold, read back from matplotlib's artists."""

import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from matplotlib import pyplot
from matplotlib.collections import PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from reference import blobs, rbf
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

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


def marked(ax, *labels):
    return sorted(point for c in ax.collections if c.get_label() in labels for point in c.get_offsets().tolist())


def ringed(ax):
    return marked(ax, "free vector", "bounded vector")


def slacks(ax):
    """Where each line starts, and where it ends."""
    return np.swapaxes(artist(ax, "slacks").get_segments(), 0, 1)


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
    assert legend(ax) == ["0", "1", "boundary", "margins", "slack", "misclassified"]


@pytest.mark.parametrize("weights", [None, np.linspace(0.5, 2, len(X))])
def test_free_bounded_and_misclassified_rows_are_told_apart(weights, ax):
    model = SVC(C=2, class_weight={0: 3}).fit(X, LABELS, sample_weight=weights)
    plot.boundary(model, X, LABELS, sample_weight=weights, resolution=20, ax=ax)
    bounds = np.where(LABELS, 2, 6) * (1 if weights is None else weights)
    is_bounded = np.isclose(np.abs(model.dual_coef_[0]), bounds[model.support_])
    assert marked(ax, "bounded vector") == sorted(model.support_vectors_[is_bounded].tolist()) != []
    assert marked(ax, "free vector") == sorted(model.support_vectors_[~is_bounded].tolist()) != []
    assert marked(ax, "misclassified") == sorted(X[model.predict(X) != LABELS].tolist()) != []


def test_among_many_classes_a_vector_is_bounded_if_it_is_so_in_any_pair(ax):
    data, y = blobs(90, classes=3)
    model = SVC().fit(data, y)
    plot.boundary(model, data, y, resolution=20, ax=ax)
    is_bounded = np.abs(model.dual_coef_).max(axis=0) == 1
    assert marked(ax, "bounded vector") == sorted(model.support_vectors_[is_bounded].tolist())
    assert marked(ax, "misclassified") == sorted(data[model.predict(data) != y].tolist()) != []


def test_a_linear_models_slack_lines_have_the_length_of_slack_over_w(ax):
    model = SVC(kernel="linear").fit(X, LABELS)
    plot.boundary(model, X, LABELS, ax=ax)
    slack = 1 - (2 * LABELS - 1) * model.decision_function(X)
    starts, ends = slacks(ax)
    np.testing.assert_array_equal(starts, X[rows := slack > model.tol_])
    np.testing.assert_allclose(model.decision_function(ends), 2 * LABELS[rows] - 1, atol=1e-9)
    np.testing.assert_allclose(np.hypot(*(ends - starts).T), slack[rows] / np.linalg.norm(model.coef_), atol=0.02)


def test_no_slack_line_goes_to_a_margin_that_is_out_of_sight(ax):
    plot.boundary(SVC(kernel="linear", C=1e-5).fit(X, LABELS), X, LABELS, resolution=20, ax=ax)
    assert "slack" not in legend(ax)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_matrix, pd.DataFrame])
def test_two_features_of_a_wider_model_are_drawn_with_the_rest_at_their_medians(form, ax):
    wide = np.c_[X[1:, 1], X[:-1, 0] + 5, np.arange(79) % 5 == 0, X[1:, 0]]
    model = SVC().fit(form(wide), LABELS[1:])
    plot.boundary(model, form(wide), LABELS[1:], features=(-1, 0), resolution=100, ax=ax)
    rows = np.tile(np.median(wide, axis=0), (len(contours(ax)[0]), 1))
    rows[:, [3, 0]] = contours(ax)[0]
    np.testing.assert_allclose(model.decision_function(rows), 0, atol=0.01)
    assert ringed(ax) == sorted(wide[model.support_][:, [3, 0]].tolist()) and "slack" not in legend(ax)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_features_of_a_mixed_table_go_by_name(library, ax):
    library = pytest.importorskip(library)
    table = library.DataFrame({"kind": ["a", "b", "b", "b"] * 20, "u": np.r_[np.nan, X[1:, 0]], "v": X[:, 1]})
    columns = FunctionTransformer(lambda rows: np.c_[rows["kind"] == "a", rows["u"], rows["v"]])
    model = make_pipeline(columns, SimpleImputer(), SVC()).fit(table, LABELS)
    plot.boundary(model, table, LABELS, features=("v", "u"), resolution=60, ax=ax)
    v, u = contours(ax)[0].T
    rows = library.DataFrame({"kind": ["b"] * len(u), "u": u, "v": v})
    np.testing.assert_allclose(model.decision_function(rows), 0, atol=0.02)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("v", "u")
    with pytest.raises(ValueError, match="must be numbers"):
        plot.boundary(model, table, LABELS, features=("kind", "u"))


@pytest.mark.parametrize("colours", [{"colors": ["blue", "red"]}, {"cmap": "bwr"}])
def test_the_style_reaches_the_rows(colours, ax):
    options = {"s": np.arange(80), "alpha": 0.5, "ec": "k", "lw": 2, "legend": False, "slacks": False}
    plot.boundary(SVC().fit(X, LABELS), X, LABELS, resolution=20, ax=ax, **colours, **options)
    dots = artist(ax, "1")
    assert (dots.get_facecolor().tolist(), dots.get_edgecolor().tolist()) == ([[1, 0, 0, 0.5]], [[0, 0, 0, 0.5]])
    assert dots.get_sizes().tolist() == np.flatnonzero(LABELS).tolist() and list(dots.get_linewidth()) == [2]
    assert ax.get_legend() is None and "slacks" not in [c.get_label() for c in ax.collections]


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_a_legend_covers_no_axes_and_stays_in_the_figure(layout):
    figure = Figure((11, 4), layout=layout)
    left, right = figure.subplots(1, 2)
    plot.boundary(SVC().fit(X, LABELS), X, LABELS, resolution=20, ax=left)
    plot.convergence(SVC(), X, LABELS, points=2, ax=right)
    figure.draw_without_rendering()
    for box in (left.get_legend().get_window_extent(), right.get_legend().get_window_extent()):
        assert not box.overlaps(left.bbox) and not box.overlaps(right.bbox) and box.x1 <= figure.bbox.x1


def test_thousands_of_rows_leave_most_of_the_picture_clear(ax):
    data, y = blobs(3000)
    plot.boundary(SVC().fit(data, y), data, y, resolution=20, ax=ax)
    dots_and_marks = (c for c in ax.collections if isinstance(c, PathCollection))
    area = sum(len(c.get_offsets()) * c.get_sizes()[0] for c in dots_and_marks) * (ax.figure.dpi / 72) ** 2
    assert area < 0.5 * ax.bbox.width * ax.bbox.height


@pytest.mark.parametrize("model", [SVR(epsilon=0.3), NuSVR(nu=0.3)], ids=repr)
def test_the_tube_holds_every_row_that_is_not_ringed(model, ax):
    plot.tube(model.fit(LINE, TARGETS), LINE, TARGETS, ax=ax)
    u, f = artist(ax, "prediction").get_data()
    np.testing.assert_allclose(f, model.predict(u[:, None]))
    points, report = np.c_[LINE, TARGETS], margins(model, LINE, TARGETS)
    inside = ax.collections[0].get_paths()[0].contains_points(points)
    assert inside[report.role == "inside tube"].all() and not inside[report.role == "outside tube"].any()
    assert ringed(ax) == sorted(points[model.support_].tolist())


@pytest.mark.parametrize("x", [LINE[:, 0], LINE[:, 0].tolist(), pd.Series(LINE[:, 0], name="x")], ids=type)
def test_a_transformed_targets_tube_and_slacks_are_in_the_units_of_y(x, ax):
    y, column = np.exp(TARGETS), x.to_frame() if isinstance(x, pd.Series) else LINE
    inner = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), SVR(epsilon=0.2)), func=np.log, inverse_func=np.exp
    )
    model = make_pipeline(StandardScaler(), inner).fit(column, y)
    plot.tube(model, x, y, color="green", ax=ax)
    u, f = artist(ax, "prediction").get_data()
    np.testing.assert_allclose(np.interp(LINE[:, 0], u, f), model.predict(column), rtol=1e-3)
    residuals, svr = TARGETS - np.log(model.predict(column)), inner.regressor_[-1]
    starts, ends = slacks(ax)
    np.testing.assert_array_equal(starts, np.c_[LINE, y][rows := np.abs(residuals) > 0.2 + svr.tol_])
    np.testing.assert_allclose(ends[:, 1], (model.predict(column) * np.exp(0.2 * np.sign(residuals)))[rows])
    assert marked(ax, "bounded vector") == sorted(np.c_[LINE, y][svr.support_[np.abs(svr.dual_coef_[0]) == 1]].tolist())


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


def test_the_heat_maps_labels_do_not_overlap(ax):
    plot.heat_map(SVCCV(Cs=[1, 10], gammas=0.000214 * 4.0 ** np.arange(6), cv=2).fit(X, LABELS), ax=ax)
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert all(boxes[i].x1 + 2 < boxes[i + 1].x0 for i in range(5))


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
        (lambda: plot.boundary(SVC(), np.c_[X, X], LABELS), ValueError, "X has 4. Choose them"),
        (lambda: plot.boundary(SVC(), X, LABELS, features=(0, 2)), ValueError, "no feature 2"),
        (lambda: plot.boundary(SVC(), X, LABELS, features=(0, -2)), ValueError, "different columns"),
        (lambda: plot.boundary(SVC(), X, LABELS, features="uv"), ValueError, "two columns"),
        (lambda: plot.boundary(SVC().fit(X, LABELS), X, LABELS, colors=["red"]), ValueError, "2 classes"),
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
