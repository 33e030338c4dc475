"""Run Dask graphs on whichever scheduler is active."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import dask.base
import dask.local
import dask.threaded
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef

from ...compat import callback_hooks
from ...io.workers import is_inside_worker
from ...linalg.blas import one_blas_thread
from .cluster import active_client, run_on
from .progress import is_wanted, progress_bar
from .tasks import Tasks, new_keys
from .version_check import VersionChecked

INLINE_FLOPS = 2e8  # a few milliseconds of work, which is what starting tasks costs
SERIAL_SCHEDULERS = "sync", "synchronous", "single-threaded"


def tree_reduce(combine: Callable[..., Any], tasks: Tasks, fan_in: int) -> Tasks:
    """Combine the results in a fixed tree, so that a rerun gives the same bits."""
    graph, keys, checked = dict(tasks.graph), tasks.keys, VersionChecked(combine)
    while len(keys) > 1:
        groups = [keys[start : start + fan_in] for start in range(0, len(keys), fan_in)]
        keys = new_keys("merge", len(groups))
        graph |= {k: Task(k, checked, *map(TaskRef, group)) for k, group in zip(keys, groups)}
    return Tasks(graph, keys, tasks.is_local)


def run(
    tasks: Tasks,
    *,
    partitions: list[Any] | None = None,
    progress: bool | None = False,
    max_threads: int | None = None,
    title: str = "Reading",
) -> list[Any]:
    """Compute the keys. `progress` counts the keys in `partitions` as they finish."""
    partitions = tasks.keys if partitions is None else partitions
    progress = False if is_inside_worker() else progress
    client = None if tasks.is_local else active_client()
    if client is not None:
        return run_on(client, tasks, partitions, progress, title)
    waiting = set(partitions)
    bar = progress_bar(progress, len(partitions), lambda: len(partitions) - len(waiting), title)
    with bar:
        if tasks.is_local and len(tasks.graph) == 1:
            return [tasks.graph[tasks.keys[0]]()]
        options = {}
        if is_wanted(progress):
            count = Callback(posttask=lambda key, *_: waiting.discard(key))
            options["callbacks"] = [*Callback.active, callback_hooks(count)]
        with one_blas_thread(), _local_scheduler(tasks.is_local, max_threads) as get:
            return list(get(tasks.graph, tasks.keys, **options))


def thread_map(function: Callable[..., Any], *items: Iterable[Any]) -> list[Any]:
    """Map on this machine's cores, from within a task that has them to itself."""
    if is_inside_worker() or _is_serial():
        return list(map(function, *items))
    with ThreadPoolExecutor(n_threads(None)) as pool:
        return list(pool.map(function, *items))


def task_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Map in parallel. Large data bound to `function` travels to each worker once."""
    getters = [VersionChecked(partial(identity, item)) for item in items]
    call, keys = VersionChecked(partial(_on_one_thread, function)), new_keys("search", len(getters))
    graph = {key: Task(key, call, getter) for key, getter in zip(keys, getters)}
    return run(Tasks(graph, keys)) if keys else []


def map_for(flops: float) -> Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]:
    """The `map` that suits items which each take about this much work."""
    return task_map if flops > INLINE_FLOPS else map


@contextmanager
def _local_scheduler(is_local: bool, max_threads: int | None) -> Iterator[Callable[..., Any]]:
    if is_inside_worker() or _is_serial():
        yield dask.local.get_sync
        return
    # Other processes would need a copy of local rows. And without a setting Dask would import
    # `distributed`, which is slow, to look for a client.
    is_set = dask.config.get("scheduler", None) and not is_local
    get = dask.base.get_scheduler() if is_set else dask.threaded.get
    if get is not dask.threaded.get or dask.config.get("pool", None):
        is_limited = max_threads and get in dask.base.named_schedulers.values()
        yield partial(get, num_workers=n_threads(max_threads)) if is_limited else get
        return
    pool = ThreadPoolExecutor(n_threads(max_threads))  # Dask's own would hang in a forked child
    try:
        yield partial(get, pool=pool)
    finally:
        pool.shutdown(wait=False)


def _is_serial() -> bool:
    return dask.config.get("scheduler", None) in (*SERIAL_SCHEDULERS, dask.local.get_sync)


def n_threads(limit: int | None = None) -> int:
    allowed = dask.config.get("num_workers", None) or CPU_COUNT
    return min(allowed, limit or allowed)


def identity(item: Any) -> Any:
    return item


def _on_one_thread(function: Callable[[Any], Any], get_item: Callable[[], Any]) -> Any:
    with one_blas_thread():
        return function(get_item())
