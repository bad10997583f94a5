"""Threads by default, a Dask cluster on request. All work goes through `concurrent.futures.Executor`."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain, pairwise
from typing import Any

from spanbox.core.arrays import batches
from spanbox.core.errors import Setback, SpanboxError, optional_module, require
from spanbox.runtime.progress import Progress, tracked

_WORKER_SECONDS = 60  # how long a cluster may be without a worker


def cores() -> int:
    """The cores that this process may use; `SPANBOX_THREADS` overrides the count."""
    if (wanted := os.environ.get("SPANBOX_THREADS", "")).isdecimal() and int(wanted):
        return int(wanted)
    return os.process_cpu_count() or 1


@cache
def _kernel_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), "spanbox")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_kernel_threads.cache_clear)  # a child has none of its parent's threads


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """Run short jobs that release the GIL side by side, and return their results."""
    if len(jobs) <= 1 or cores() == 1:
        return [job() for job in jobs]
    futures = [_kernel_threads().submit(job) for job in jobs[1:]]
    try:
        # Whatever no thread has begun runs here, so a nested call cannot wait for itself.
        return [jobs[0]()] + [job() if f.cancel() else f.result() for job, f in zip(jobs[1:], futures, strict=True)]
    finally:
        wait([future for future in futures if not future.cancel()])


def in_shares[R](job: Callable[[int, int], R], total: int, least: int = 1) -> list[R]:
    """Run `job(start, end)` on each core's share of `range(total)`, in shares of at least `least`."""
    shares = max(min(cores(), total // max(least, 1)), 1)
    bounds = [total * share // shares for share in range(shares + 1)]
    return together(*(partial(job, start, end) for start, end in pairwise(bounds)))


@dataclass(frozen=True)
class Pool:
    """An executor, and how many jobs keep it busy."""

    executor: Executor
    width: int
    result_of: Callable[[Future[Any]], Any] = Future.result  # waits for a job

    def map[T, R](self, function: Callable[[T], R], jobs: Iterable[T]) -> Iterator[R]:
        """Results in order. Only a few jobs are in flight, so memory does not grow with their number."""
        pending: deque[Future[R]] = deque()
        try:
            for job in jobs:
                pending.append(self.executor.submit(function, job))
                if len(pending) > 4 * self.width:
                    yield self.result_of(pending.popleft())
            while pending:
                yield self.result_of(pending.popleft())
        finally:
            for future in pending:
                future.cancel()


@contextmanager
def pool(workers: int | None = None, cluster: str | None = None) -> Iterator[Pool]:
    """Threads on this machine, or the workers of the Dask scheduler at `cluster`."""
    require(workers is None or workers >= 1, "--workers must be at least 1")
    if cluster is None:
        with ThreadPoolExecutor(workers or cores()) as threads:
            yield Pool(threads, workers or cores())
        return
    distributed = optional_module("distributed", "cluster")
    try:
        client = distributed.Client(cluster, timeout=10, set_as_default=False)
        client.wait_for_workers(1, timeout=_WORKER_SECONDS)
    except (OSError, ValueError) as error:
        raise SpanboxError(f"no Dask scheduler with workers answers at {cluster}: {error}") from error
    with client:
        width = workers or sum(client.nthreads().values())
        try:
            yield Pool(client.get_executor(pure=False), width, partial(_cluster_result, client))
        except distributed.KilledWorker as error:
            raise Setback(f"the cluster's workers keep dying; run it again to resume ({error})") from error
        except Exception as error:  # a lost scheduler shows as any of several errors, wherever the client next needs it
            if client.status == "running" and not isinstance(error, CancelledError | distributed.comm.CommClosedError):
                raise
            raise Setback(f"the cluster at {cluster} has shut down; run it again to resume") from error


def _cluster_result[R](client: Any, job: Future[R]) -> R:
    """Dask itself would wait for ever on a cluster whose workers have all gone."""
    while not wait([job], timeout=1).done:
        if client.status != "running":
            raise CancelledError
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError as error:
            raise Setback("the cluster has no workers left; run it again to resume") from error
    return job.result()


def in_threads[T, R](
    function: Callable[[T], R], values: Sequence[T], stage: str, progress: Progress, batch: int = 1
) -> Iterator[R]:
    """Each value's result in order, with progress. A `batch` of quick ones is handed to a thread together."""
    with pool() as workers:
        results = workers.map(lambda some: list(map(function, some)), batches(values, batch))
        yield from tracked(chain.from_iterable(results), len(values), stage, progress)
