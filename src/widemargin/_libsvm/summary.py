"""The lines that LIBSVM prints after training, cross-validation and prediction."""

from typing import Any

import numpy as np

from .._svm.formulations import C_SVC, EPSILON_SVR, NU_SVC, NU_SVR, ONE_CLASS
from .._svm.one_vs_one import by_coefficient, pair_classes, pair_sums
from .._svm.training import Fit
from .._util.arrays import Floats
from .flags import Parameters

_ROUNDING = 1e-9  # a nu-SVC's bound is known only from the sum of its coefficients


def _is_bounded(coefficients: Floats, bounds: Any) -> np.ndarray:
    return np.abs(coefficients) > bounds * (1 - _ROUNDING)


def summary(fit: Fit, given: Parameters, y: np.ndarray, class_weights: Floats) -> str:
    """A paragraph for each problem, and then the certificate. For classes, `y` has each row's place among them."""
    report = fit.report
    lines = [] if report.squared_norms is None else _paragraphs(fit, report.squared_norms, given, y, class_weights)
    lines.append(f"KKT violation = {report.violation:g}, duality gap = {report.gap:g}")
    return "\n".join([*lines, f"Total nSV = {len(fit.model.support)}"])


@np.errstate(invalid="ignore")  # a class may have no weight, and C may be infinite
def _paragraphs(fit: Fit, squared_norms: Floats, given: Parameters, y: np.ndarray, class_weights: Floats) -> list[str]:
    model = fit.model
    kind = given.svm_type
    sizes = model.class_sizes
    b = model.coefficients
    totals = pair_sums(sizes, np.abs(b))
    objectives = squared_norms / 2
    bounds: Any
    if kind in (C_SVC, NU_SVC):
        first, second = pair_classes(len(sizes))
        counts = np.bincount(y)
        rows = counts[first] + counts[second]
    if kind == C_SVC:
        C = given.C * class_weights
        objectives -= totals
        bounds = C.repeat(sizes)
        nus = np.where(C[first] == C[second], totals / (C[first] * rows), np.nan)
        equivalents = [f"nu = {nu:f}\n" if nu >= 0 else "" for nu in nus.tolist()]
    elif kind == NU_SVC:
        C = totals / (given.nu * rows)
        bounds = by_coefficient(sizes, C)
        equivalents = [f"C = {each:f}\n" for each in C.tolist()]
    elif kind == ONE_CLASS:
        bounds = 1.0
        equivalents = [""]
    else:
        bounds = given.C
        objectives = objectives + given.p * totals * (kind == EPSILON_SVR) - b @ y[model.support]
        nu = totals[0] / (given.C * len(y))
        equivalents = [f"epsilon = {fit.report.epsilon:zf}\n" if kind == NU_SVR else f"nu = {nu:f}\n"]
    rho = -model.in_pair_signs(model.intercepts)
    support_counts = pair_sums(sizes, b != 0)
    bounded_counts = pair_sums(sizes, _is_bounded(b, bounds))
    columns = (each.tolist() for each in (fit.report.steps, objectives, rho, support_counts, bounded_counts))
    text = "optimization finished, #iter = {1}\n{0}obj = {2:zf}, rho = {3:zf}\nnSV = {4}, nBSV = {5}"
    return list(map(text.format, equivalents, *columns))


def validation_lines(is_regression: bool, percent: float, error: float, correlation: float) -> str:
    if not is_regression:
        return f"Cross Validation Accuracy = {percent:g}%"
    return (
        f"Cross Validation Mean squared error = {error:g}\n"
        f"Cross Validation Squared correlation coefficient = {correlation:g}"
    )


def prediction_lines(is_regression: bool, percent: float, error: float, correlation: float, count: int) -> str:
    if not is_regression:
        return f"Accuracy = {percent:g}% ({percent * count / 100:.0f}/{count}) (classification)"
    return (
        f"Mean squared error = {error:g} (regression)\nSquared correlation coefficient = {correlation:g} (regression)"
    )
