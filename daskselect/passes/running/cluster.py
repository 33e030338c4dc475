"""Run a graph on a `distributed` cluster."""

from __future__ import annotations

import operator
import sys
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.base
import pyarrow as pa
from dask.task_spec import DataNode, Task, TaskRef

from ...io.workers import is_inside_worker
from .progress import progress_bar
from .tasks import Tasks, new_keys
from .version_check import VersionChecked

MAX_REPEATED_BYTES = 4 * 2**20  # up to this, a copy in each task is quicker than a dependency
POLL_TIMEOUT = 5  # seconds; a silent scheduler must not keep the bar, and so Ctrl-C, waiting
TIGHT_MEMORY = 0.55  # of a worker's limit; Dask starts to spill at 0.6, and pauses at 0.8
_submitting = threading.Lock()  # Dask's configuration is process-wide


def release_spare_memory() -> None:
    """Arrow keeps freed memory for reuse. Dask counts it, and would pause the worker for good."""
    if is_inside_worker():
        worker = sys.modules["distributed"].get_worker()
        limit = worker.memory_manager.memory_limit
        if limit and worker.monitor.get_process_memory() > TIGHT_MEMORY * limit:
            pa.default_memory_pool().release_unused()


def active_client() -> Any:
    """The `distributed.Client` that would run a graph now, if any."""
    if "distributed" not in sys.modules or is_inside_worker():
        return None
    owner = getattr(dask.base.get_scheduler(), "__self__", None)
    return owner if isinstance(owner, getattr(sys.modules["distributed"], "Client", ())) else None


def task_memory() -> int | None:
    """The bytes that a task has on the cluster's smallest worker, if there is a limit."""
    client = active_client()
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
    limits = (w["memory_limit"] // w["nthreads"] for w in workers if w["memory_limit"])
    return min(limits, default=None)


def run_on(
    client: Any, tasks: Tasks, partitions: Sequence[Any], progress: bool | None, title: str
) -> list[Any]:
    from distributed import KilledWorker

    graph = _with_shared_functions(tasks.graph)
    # Dask would have large data scattered. But scattered data is lost with its worker, whereas
    # the scheduler can send what is in the graph again.
    no_warning = {"distributed.admin.large-graph-warning-threshold": sys.maxsize}
    with _submitting, dask.config.set(no_warning):
        futures = client.get(graph, tasks.keys, sync=False)
    try:
        with progress_bar(
            progress, len(partitions), partial(_count_done, client, partitions), title
        ):
            return list(client.gather(futures))
    except KilledWorker as error:
        error.add_note(
            "The usual cause is too little memory. Give each worker more, or fewer threads, or "
            "use smaller partitions."
        )
        raise
    finally:
        # This cancels what is left. A traceback, as after Ctrl-C, would keep the futures alive.
        for future in futures:
            future.release()


def _with_shared_functions(graph: dict[Any, Any]) -> dict[Any, Any]:
    """Make data of each large function that several tasks call, so that a worker gets it once."""
    callers = defaultdict(list)
    for key, task in graph.items():
        if isinstance(task, Task) and isinstance(task.func, VersionChecked):
            callers[task.func].append(key)
    graph = dict(graph)
    for function, keys in callers.items():
        if len(function.payload) * (len(keys) - 1) > MAX_REPEATED_BYTES:
            (shared,) = new_keys("shared", 1)
            graph[shared] = DataNode(shared, function)
            for key in keys:
                task = graph[key]
                graph[key] = Task(key, operator.call, TaskRef(shared), *task.args, **task.kwargs)
    return graph


def _count_done(client: Any, partitions: Sequence[Any]) -> int:
    """Ask the scheduler. A future for each partition would keep its result in memory."""

    def count(key, dask_scheduler):  # type: ignore[no-untyped-def]  # nested, so sent by value
        task = dask_scheduler.tasks.get(key)
        return task.group.states["memory"] + task.group.states["released"] if task else 0

    try:
        return client.run_on_scheduler(count, partitions[0], callback_timeout=POLL_TIMEOUT)
    except Exception:  # whatever ails the cluster, the pass itself reports it
        return 0
