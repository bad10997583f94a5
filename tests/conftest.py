import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from spanbox import cli

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests run side by side, a core each
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The real data sets, which are not part of the project."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{SHARED} is absent")
    return SHARED


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def command(capsys):
    """Run `spanbox ...` in this process, and insist on the exit status."""

    def run(*arguments, status=0):
        capsys.readouterr()
        ran = Ran(cli.run(list(map(str, arguments))), *capsys.readouterr())
        assert ran.status == status, ran.err
        return ran

    return run


@pytest.fixture
def cluster():
    """A real Dask scheduler on loopback, and its two worker processes."""
    from distributed import Client, LocalCluster

    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
    ) as local:
        start = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            local.scheduler_address,
            "--no-nanny",
            "--no-dashboard",
        ]
        workers = [subprocess.Popen([*start, "--host", "127.0.0.1", "--nthreads", "1"]) for _ in range(2)]
        try:
            with Client(local, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=90)
            yield local.scheduler_address, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
