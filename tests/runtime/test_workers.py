from operator import methodcaller
from pathlib import Path

import pytest
from inputs import contents, pets

import spanbox
from spanbox.core.errors import Setback
from spanbox.runtime import workers
from spanbox.runtime.workers import pool


@pytest.fixture
def local():
    """A Dask cluster on loopback, in this process."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, dashboard_address=None, **loopback) as made:
        yield made


@pytest.mark.parametrize(
    ("mishap", "cause"), [(methodcaller("close"), "has shut down"), (methodcaller("scale", 0), "has no workers left")]
)
def test_a_cluster_that_goes_away_leaves_work_that_resumes(local, mishap, cause, monkeypatch):
    monkeypatch.setattr(workers, "_WORKER_SECONDS", 2)
    source = pets(count=120)

    def midway(stage, done, total):
        if stage == "Writing images" and done == 20:
            mishap(local)

    with pytest.raises(Setback, match=f"{cause}; run it again to resume"):
        spanbox.data.build(source, "there", recipe="rotate10", cluster=local.scheduler_address, progress=midway)
    kept = {path.name: path.stat().st_mtime_ns for path in Path("there.partial").rglob("*.jpg")}
    spanbox.data.build(source, "there", recipe="rotate10"), spanbox.data.build(source, "here", recipe="rotate10")
    reused = [path for path in Path("there").rglob("*.jpg") if kept.get(path.name) == path.stat().st_mtime_ns]
    assert len(reused) >= 20 and contents("there") == contents("here")


def test_a_jobs_own_error_is_not_blamed_on_the_cluster(local):
    with pytest.raises(ValueError, match="invalid literal"), pool(cluster=local.scheduler_address) as remote:
        list(remote.map(int, ["1", "one"]))
