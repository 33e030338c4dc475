"""Whether a summary will fit in memory, worked out before any row is read."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from dask.system import CPU_COUNT
from dask.utils import format_bytes

from ...messages import Either, Message
from .cluster import task_memory

NEGLIGIBLE_BYTES = 2**28  # below this, asking the machine costs more than it could save
WORK_MATRICES = 4  # the Gram matrix, its factor and their copies
MATRICES_PER_PART = 3  # two partial results and their merge


@dataclass(frozen=True)
class Capacity:
    """Memory for the factors of a pass. `limit` is None for that of the local machine."""

    n_parts: int
    n_rows: int | None
    limit: int | None

    @classmethod
    def of(cls, n_parts: int, source: Any, width: int, has_groups: bool) -> Capacity:
        capacity = cls(n_parts, source.n_rows, None)
        if not source.is_local and (has_groups or capacity.task_bytes(width) > NEGLIGIBLE_BYTES):
            capacity = cls(n_parts, source.n_rows, task_memory())
        capacity.require(width)
        return capacity

    def task_bytes(self, width: int) -> int:
        height = width if self.n_rows is None else min(width, self.n_rows + 1)
        return 8 * height * width * (WORK_MATRICES + MATRICES_PER_PART * self.n_parts)

    def require(self, width: int) -> None:
        sets = f" in {self.n_parts} sets of rows" if self.n_parts > 1 else ""
        advice = Message(
            "Use fewer columns, levels or folds, ",
            Either("screen the columns first with UnivariateSelection, ", ""),
            "or give each thread more memory.",
        )
        require_memory(
            self.task_bytes(width), f"Summarising {width:,} columns{sets}", advice, self.limit
        )

    def max_threads(self, width: int) -> int | None:
        """The number of local threads that fit, if that is fewer than the cores."""
        needed = self.task_bytes(width)
        if needed <= NEGLIGIBLE_BYTES or needed * CPU_COUNT <= _machine_bytes():
            return None
        return max(1, _machine_bytes() // needed)


def require_memory(needed: int, work: str, advice: str, limit: int | None = None) -> None:
    if needed > NEGLIGIBLE_BYTES and needed > (limit := limit or _machine_bytes()):
        sizes = (
            f" needs about {format_bytes(needed)} per task, and a task has {format_bytes(limit)}. "
        )
        raise MemoryError(Message(work, sizes, advice))


def _machine_bytes() -> int:
    from distributed.system import MEMORY_LIMIT  # knows about containers, but is slow to import

    with suppress(ImportError):  # Windows has no such limit
        import resource

        if (address_space := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
            return min(MEMORY_LIMIT, address_space)
    return MEMORY_LIMIT
