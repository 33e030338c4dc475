"""How many rows a task takes. The number of workers plays no part, so results ignore it."""

from collections.abc import Iterable
from itertools import pairwise
from math import inf
from typing import TypeVar

Item = TypeVar("Item")

MIN_TASK_BYTES = 4 * 2**20  # less than this does not repay a task's overhead
LARGE_SLICE_BYTES = 32 * 2**20  # or less than this, if it is to be dealt into folds
MAX_TASK_BYTES = 128 * 2**20
MIN_TASKS = 16  # so that middling data still keeps a laptop's cores busy
ROWS_PER_COLUMN = 24  # then factoring and merging a chunk cost a twentieth of its products
MAX_WIDE_BYTES = 256 * 2**20  # unless a chunk would then have few more rows than columns
MAX_CHUNK_BYTES = 2**30


def efficient_bytes(width: int) -> int:
    """The size of chunk below which the fixed O(width³) cost of each one starts to tell."""
    matrix = 8 * width**2
    return min(ROWS_PER_COLUMN * matrix, max(MAX_WIDE_BYTES, 2 * matrix), MAX_CHUNK_BYTES)


def table_rows(width: int) -> int:
    """How many rows to take at a time from a source that has no cuts of its own."""
    return max(LARGE_SLICE_BYTES, efficient_bytes(width)) // (8 * max(width, 1))


def share_out(items: Iterable[tuple[Item, float]], least: float, most: float) -> list[list[Item]]:
    """Batch items, each with its size. A task that has `least` takes no more than `most`.

    An item of infinite size gets a task to itself.
    """
    tasks: list[list[Item]] = [[]]
    filled = 0.0
    for item, size in items:
        if filled and (filled >= least or size == inf) and filled + size > most:
            tasks.append([])
            filled = 0
        tasks[-1].append(item)
        filled += size
    return tasks


def even_cuts(start: int, stop: int, count: int) -> list[tuple[int, int]]:
    """The start and stop of each of so many equal stretches."""
    return list(pairwise(start + (stop - start) * n // count for n in range(count + 1)))


def task_bytes(total: int, width: int) -> int:
    """How much data a task takes. It ignores the number of workers, and so do the results."""
    usual = min(max(total // MIN_TASKS, MIN_TASK_BYTES), MAX_TASK_BYTES)
    return max(usual, min(efficient_bytes(width), max(total // 4, 16 * width**2)))
