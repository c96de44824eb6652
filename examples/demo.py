"""Train on generated data beside scikit-learn, and print the time, accuracy and certificate of each fit."""

import time
from typing import Any

import numpy as np
from sklearn import svm
from sklearn.datasets import make_classification, make_friedman1
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

import widemargin

ROWS = 16_000


def kkt_violation(model: Any, X: np.ndarray, y: np.ndarray) -> float:
    """The best gain from raising one coefficient and lowering another, computed afresh by NumPy. Zero is optimal."""
    b = np.zeros(len(y))
    b[model.support_] = model.dual_coef_[0]
    blocks = np.array_split(X, 50)
    r = y - np.concatenate(
        [rbf_kernel(A, model.support_vectors_, gamma=model.gamma) @ model.dual_coef_[0] for A in blocks]
    )
    if hasattr(model, "classes_"):
        lower, upper, epsilon = np.minimum(0, y * model.C), np.maximum(0, y * model.C), 0.0
    else:
        lower, upper, epsilon = -model.C, model.C, model.epsilon
    up = (r + np.where(b < 0, epsilon, -epsilon))[b < upper]
    down = (r + np.where(b > 0, -epsilon, epsilon))[b > lower]
    return up.max() - down.min()


def compare(name: str, metric: str, X: np.ndarray, y: np.ndarray, **parameters: float) -> None:
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    print(f"\n{name} with an RBF kernel on {len(X):,} rows of {X.shape[1]} features, tol = 0.001")
    print(f"{'':14}{'fit':>9}{'predict':>10}{metric:>10}{'certificate':>13}{'rechecked':>11}")
    fit_times = []
    for label, library in (("widemargin", widemargin), ("scikit-learn", svm)):
        model = getattr(library, name)(**parameters)
        start = time.perf_counter()
        model.fit(X, y)
        fitted = time.perf_counter()
        score = model.score(X_test, y_test)
        fit_times.append(fitted - start)
        times = f"{fitted - start:7.3f} s{time.perf_counter() - fitted:8.3f} s"
        certificate = f"{model.kkt_violation_:.2e}" if library is widemargin else "none"
        print(f"{label:14}{times}{score:10.4f}{certificate:>13}{kkt_violation(model, X, y):11.2e}", flush=True)
    print(f"widemargin fitted {fit_times[1] / fit_times[0]:.1f} times as fast.")


def main() -> None:
    widemargin.show_config()
    X, y = make_classification(ROWS, n_informative=10, n_clusters_per_class=4, flip_y=0.05, random_state=0)
    compare("SVC", "accuracy", scale(X), 2.0 * y - 1, C=10, gamma=0.05)
    X, y = make_friedman1(ROWS, noise=1, random_state=0)
    compare("SVR", "R^2", scale(X), scale(y), C=1, gamma=0.1)
    print("\nThe certificate is the KKT violation that the fit reports; 'rechecked' is NumPy's own figure for it.")


if __name__ == "__main__":
    main()
