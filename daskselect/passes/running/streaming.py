"""Run partitions of work in parallel, and hand on their results in order, a few at a time."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import chain, islice
from typing import Any

from ...linalg.blas import one_blas_thread
from .cluster import active_client, release_spare_memory
from .progress import progress_bar
from .schedule import n_threads
from .version_check import VersionChecked

AHEAD = 2  # partitions under way for each thread, so that none waits while results are taken
WAITING_BYTES = 32 * 2**20  # of a local partition's results; the rest is made as it is taken

Producer = Callable[[int], Iterator[Any]]
"""Yields the results of the partition of this number. Each has `nbytes`."""


def stream(
    work: Producer, n_partitions: int, is_local: bool, progress: bool | None, title: str
) -> Generator[Any]:
    """A graph would keep every result until the last was done."""
    client, n_done = None if is_local else active_client(), 0
    waiting: deque[Any] = deque()
    with ExitStack() as stack:
        if client is None:
            stack.enter_context(one_blas_thread())
            width = n_threads()
            pool = ThreadPoolExecutor(width)
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            submit: Any = pool.submit
            task: tuple[Any, Any] = _started, work
        else:
            width = max(sum(client.nthreads().values()), 1)
            # As the result of a task, the function goes to each worker once.
            shared = client.submit(
                operator.getitem, [VersionChecked(partial(_whole, work))], 0, pure=False
            )
            stack.callback(lambda: client.cancel([shared, *waiting]))
            submit, task = partial(client.submit, pure=False), (operator.call, shared)
        stack.enter_context(progress_bar(progress, n_partitions, lambda: n_done, title))
        futures = (submit(*task, number) for number in range(n_partitions))
        waiting.extend(islice(futures, AHEAD * width))
        while waiting:
            yield from waiting.popleft().result()
            waiting.extend(islice(futures, 1))
            n_done += 1


def _started(work: Producer, number: int) -> Iterable[Any]:
    results, first, size = work(number), [], 0
    for result in results:
        first.append(result)
        if (size := size + result.nbytes) > WAITING_BYTES:
            break
    return chain(first, results)


def _whole(work: Producer, number: int) -> Iterable[Any]:
    results = list(work(number))
    release_spare_memory()
    return results
