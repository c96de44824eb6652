"""The entry to a fit on a cluster."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from distributed import Client, get_client, get_worker, worker_client

from .._base.estimator import BaseSVM
from .._linear import BaseLinearSVM
from .._util.parameters import check_parameters
from ..kernels._forms import is_python_callable
from ._sharding import sharded

Estimator = TypeVar("Estimator", bound=BaseSVM | BaseLinearSVM)


def fit(
    estimator: Estimator, X: Any, y: Any = None, sample_weight: Any = None, client: Client | None = None
) -> Estimator:
    """Fit the estimator on a cluster, and return it. If this fails or is interrupted, the estimator stays as it was.

    The model is certified over all the rows. It does not depend on the workers, or on the chunks of X.

    Parameters
    ----------
    estimator : SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC or LinearSVR
        With any kernel but a precomputed or a callable one. A linear model must be one-vs-rest with the L2 penalty.
    X : Dask array or DataFrame, or anything that the estimator's `fit` takes
        The training rows. The blocks of a Dask array may be sparse.
    y, sample_weight : Dask array or Series, or array of shape (n_samples,)
        As for the estimator's `fit`. Those from Dask are computed together with X, and gathered on the client.
    client : distributed.Client, optional
        By default the current one.
    """
    _require_supported(estimator)
    client = client or _current_client()
    if client.asynchronous:
        raise ValueError("widemargin.dask.fit blocks, so it needs a Client that is not asynchronous.")
    # Dask looks up the current client to wait for tasks, and to choose how a DataFrame is shuffled.
    with (
        _secede_if_in_task(),
        client.as_current(),
        sharded(client, estimator, X, y, sample_weight) as (rows, y, sample_weight),
    ):
        estimator.fit(rows, y, sample_weight)
    return estimator


def _secede_if_in_task() -> AbstractContextManager[Any]:
    """A fit inside a task waits for other tasks, which may need the thread that it runs on."""
    try:
        get_worker()
    except ValueError:
        return nullcontext()
    return worker_client()


def _current_client() -> Client:
    try:
        return get_client()
    except ValueError:
        raise ValueError("There is no Dask client. Start one with dask.distributed.Client(), or pass it.") from None


def _require_supported(estimator: Any) -> None:
    name = type(estimator).__name__
    if isinstance(estimator, BaseLinearSVM):
        check_parameters(name, estimator.__dict__, estimator._rules)
        objective = estimator._objective()
        if objective.l1 or objective.crammer_singer:
            raise ValueError("On a cluster, LinearSVC needs penalty='l2' and multi_class='ovr'.")
    elif isinstance(estimator, BaseSVM):
        check_parameters(name, estimator.__dict__)
        if estimator.kernel == "precomputed" or is_python_callable(estimator.kernel):
            raise ValueError(
                "On a cluster the kernel must be a name such as 'rbf', or an object of widemargin.kernels. It cannot "
                "be precomputed, or a function."
            )
    else:
        raise TypeError(
            "widemargin.dask.fit takes widemargin's SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC or LinearSVR, but "
            f"got {type(estimator).__module__}.{name}."
        )
