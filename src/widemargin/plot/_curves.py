"""How training went: the exact solver's certificate, and the objective under subgradient descent."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from .._geometry.hyperplane import unwrap
from .._subgradient import SubgradientSVC
from .._util.parameters import FINITE, NONE, check_parameters, either, whole_from
from ._axes import INK, Axes, axes_or_new, legend_beside


def convergence(
    model: Any,
    X: Any,
    y: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    points: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """The KKT violation and the duality gap of a fit, against the solver's steps.

    Each point is what a fit from the start gives when `max_iter` stops it there; resuming one fit would change its
    path. That costs about as much as `points / 2` whole fits.

    Parameters
    ----------
    model : SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC or LinearSVR
        It need not be fitted, and is not changed. It may end a fitted pipeline, or be the best of a search.
    X, y, sample_weight
        As for `fit`.
    points : int
        How many fits to make.
    ax : Axes, optional
    """
    check_parameters("convergence", locals(), {"points": whole_from(2)})
    estimator, X = unwrap(model, X)
    if isinstance(estimator, SubgradientSVC):
        raise TypeError("Subgradient descent has no certificate to draw. Use loss_curve.")
    quiet = {name: False for name in ("verbose", "probability", "warm_start") if name in estimator.get_params()}
    trial = clone(estimator).set_params(**quiet)

    def measure() -> tuple[int, float, float]:
        trial.fit(X, y, sample_weight=sample_weight)
        return int(np.max(trial.n_iter_)), getattr(trial, "kkt_violation_", np.nan), trial.duality_gap_

    path = [measure()]
    # A linear model's duality gap is at most tol times its objective.
    tolerance = trial.tol_ if hasattr(trial, "tol_") else trial.tol * trial.objective_
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        budgets = np.unique(np.linspace(1, max(path[0][0], 1), points).astype(int)).tolist()
        for budget in reversed(budgets[:-1]):  # the last is the whole fit
            trial.set_params(max_iter=budget)
            path.append(measure())
    steps, violations, gaps = np.transpose(path[::-1])

    ax = axes_or_new(ax)
    ax.plot(steps, gaps, "s-", markersize=3.5, label="duality gap")
    if hasattr(trial, "kkt_violation_"):
        ax.plot(steps, violations, "o-", markersize=3.5, label="KKT violation")
    ax.axhline(tolerance, color=INK, linestyle="--", linewidth=0.9, label="tol")
    ax.set(yscale="log", xlabel="steps" if np.size(trial.n_iter_) == 1 else "steps of each pair, at most")
    ax.grid(alpha=0.25)
    legend_beside(ax, ax.get_legend_handles_labels()[0])
    return ax


def loss_curve(model: Any, *, optimum: float | None = None, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The objective of a fitted `SubgradientSVC` after each epoch.

    Parameters
    ----------
    model : SubgradientSVC
        It may end a pipeline, or be the best of a search.
    optimum : float, optional
        Drawn as a level line. The exact one is the `primal_objective` in the `margins` of a linear `SVC`.
    label : str, optional
        The curve's name in the legend, for drawing several on one `ax`.
    ax : Axes, optional
    """
    check_parameters("loss_curve", locals(), {"optimum": either(NONE, FINITE)})
    estimator, _ = unwrap(model, None)
    if not isinstance(estimator, SubgradientSVC):
        raise TypeError(f"{type(estimator).__name__} is solved exactly, and keeps no loss curve. Use convergence.")
    check_is_fitted(estimator)
    losses = estimator.loss_curve_

    ax = axes_or_new(ax)
    ax.plot(np.arange(1, len(losses) + 1), losses, ".-" if len(losses) <= 50 else "-", label=label)
    if optimum is not None:
        ax.axhline(optimum, color=INK, linestyle="--", linewidth=0.9, label="optimum")
    ax.set(xlabel="epoch", ylabel="objective")
    ax.locator_params(axis="x", integer=True)
    ax.grid(alpha=0.25)
    if label is not None or optimum is not None:
        legend_beside(ax, ax.get_legend_handles_labels()[0])
    return ax
