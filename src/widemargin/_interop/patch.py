"""Switching scikit-learn's own estimators to our solver, and back."""

from dataclasses import dataclass

from .stand_ins import set_patched
from .workers import reach_joblib_workers


@dataclass(frozen=True)
class Restorer:
    """At the end of a `with` block, puts the backend back as it was before the call that returned this."""

    was_patched: bool

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        set_patched(self.was_patched)


def patch_sklearn() -> Restorer:
    """Make `sklearn.svm`'s estimators fit with widemargin, and those with a kernel predict with it too.

    This holds for the whole process until `unpatch_sklearn()`, or in `with patch_sklearn():` until the block ends.
    It also holds for the tasks that joblib sends to other processes meanwhile, and so under any `n_jobs`.
    The models stay stock objects, which also load and predict where widemargin is not installed.

    Raises
    ------
    RuntimeError
        If this scikit-learn calls LIBSVM in a way that widemargin does not know. Nothing is changed then.
    """
    restorer = Restorer(set_patched(True))
    reach_joblib_workers()
    return restorer


def unpatch_sklearn() -> Restorer:
    """Give `sklearn.svm` its own solver back: for good, or in `with unpatch_sklearn():` until the block ends."""
    return Restorer(set_patched(False))
