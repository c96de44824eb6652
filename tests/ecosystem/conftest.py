import pytest


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two worker processes on loopback. A nanny replaces one that is killed."""
    distributed = pytest.importorskip("distributed")
    # Otherwise the cluster may close a nanny whose worker has been killed twice.
    patience = pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with (
        patience,
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            # The scheduler serves HTTP even with no dashboard, by default on a fixed port.
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=str(tmp_path_factory.mktemp("dask")),
        ) as cluster,
    ):
        yield cluster


@pytest.fixture(scope="module")
def client(cluster):
    with cluster.get_client() as client:
        yield client
