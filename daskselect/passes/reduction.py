"""What a pass computes, and the work of one of its tasks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from math import inf
from typing import Any, Generic, TypeVar

import dask
from dask.sizeof import sizeof

from ..io.sizes import LARGE_SLICE_BYTES
from ..io.tables.labels import may_differ_from_version_1
from ..io.tables.table import Table
from ..io.workers import is_inside_worker
from ..linalg.blas import blas_for, one_blas_thread
from ..linalg.block import NARROW
from ..linalg.kernel import UnusableValueError
from ..model.products import Findings
from ..model.schema import Schema
from .checksums import column_checksums, part_checksums
from .chunk import Chunk
from .missing import out_of_range
from .plan import Plan
from .running.cluster import release_spare_memory
from .running.schedule import thread_map
from .sources.memory import slices

WIDE = 500  # columns; beyond this, partial results are merged in pairs so that few wait in memory
FEW_PARTITIONS = 4  # fewer would leave cores idle, so each shares its rows out among threads
BULK_VALUES = 2**24  # in the whole pass; with fewer it is over before compiled code could load
CATEGORY_VALUES = 16  # numbers; compiled code saves at least as much on one label
THREADED_VALUES = 2**17  # of a chunk; with fewer, its work is mostly Python's

Partial = TypeVar("Partial")
Result = TypeVar("Result")


class Reduction(ABC, Generic[Partial, Result]):
    """Something to compute in one pass over the rows."""

    @property
    @abstractmethod
    def inputs(self) -> Collection[str]:
        """The columns that it reads, beside those with a role."""

    @abstractmethod
    def chunk(self, chunk: Chunk) -> Partial | None:
        """None passes the chunk over. In a first pass, a NaN must raise `UnusableValueError`."""

    def combine(self, first: Partial, second: Partial) -> Partial:
        return add_up(first, second)

    def finalize(self, total: Partial) -> Result:
        return total  # type: ignore[return-value]

    def on(self, chunks: Sequence[Chunk]) -> Result:
        """The result for rows that are held in memory."""
        n_values = sum(chunk.n_rows for chunk in chunks) * len(self.inputs)
        is_large = len(chunks) > 1 and n_values >= THREADED_VALUES * len(chunks)
        with one_blas_thread():
            results = (thread_map if is_large else map)(one_blas_thread()(self.chunk), chunks)
            return self.finalize(reduce(self.combine, (r for r in results if r is not None)))


def bulk_rows(schema: Schema, is_reread: bool) -> float:
    """A process that will make only one pass may ask for more values than the default."""
    least = dask.config.get("daskselect.compile-from", BULK_VALUES)
    per_row = sum(CATEGORY_VALUES if term.is_categorical else 1 for term in schema.terms)
    if len(schema.terms) >= NARROW or not per_row:
        return inf
    return (min(least, BULK_VALUES) if is_reread else least) / per_row


def add_up(first: Any, second: Any) -> Any:
    """Dicts add by key, and tuples by position. None is nothing."""
    if first is None or second is None:
        return second if first is None else first
    if type(first) is dict:
        return first | {key: add_up(first.get(key), each) for key, each in second.items()}
    return tuple(map(add_up, first, second)) if type(first) is tuple else first + second


@dataclass(frozen=True)
class Subtotal:
    """A reduction's result for the rows read so far, and what else they showed."""

    result: Any = None
    findings: Findings = field(default_factory=Findings)
    without_logs: Counter[str] = field(default_factory=Counter)
    checksums: dict[Any, int] = field(default_factory=dict)

    def __sizeof__(self) -> int:
        return sizeof(self.result)


@dataclass(frozen=True, eq=False)
class Job:
    """All that a task needs, beside its rows."""

    plan: Plan
    reduction: Reduction[Any, Any]
    columns: frozenset[str]
    width: int  # the number of columns that the rows are cut for
    is_checked: bool  # whether to take checksums
    bulk_rows: float  # in the whole pass, from which compiled code is used

    def reduce_partition(self, count: int, number: int, tables: Iterable[Table]) -> Subtotal:
        """Of one of `count` partitions."""
        total, n_rows, position = Subtotal(), 0, 0
        has_every_core = count == 1 and not is_inside_worker()
        with blas_for(self.width) if has_every_core else one_blas_thread():
            for table in tables:  # `enumerate` would keep the last one
                n_rows += table.n_rows
                if count * n_rows >= self.bulk_rows:
                    table = replace(table, is_bulk=True)
                table = self.plan.prepare(table)
                is_shared = count < FEW_PARTITIONS and self.width <= WIDE
                cuts = slices(table, self.width, LARGE_SLICE_BYTES) if is_shared else []
                if len(cuts) > 1:
                    places = [(number, position, each) for each in range(len(cuts))]
                    total = self.combine(
                        total, *thread_map(self.reduce_table, map(table.take, cuts), places)
                    )
                elif table.n_rows:
                    total = self.combine(total, self.reduce_table(table, (number, position)))
                position += 1
                del table  # or it would stay in memory while the next one is read
        release_spare_memory()
        return total

    def reduce_table(self, table: Table, position: tuple[int, ...]) -> Subtotal:
        plan, numbers = self.plan, self.plan.numbers_in(table, self.columns)
        for is_thorough in (False, True):
            rows, findings = plan.usable_rows(table, numbers, is_thorough)
            if plan.splitter.groups and may_differ_from_version_1(
                table.column(plan.splitter.groups)
            ):
                findings += Findings(group_labels=frozenset(["changed"]))
            total = Subtotal(None, findings, plan.count_without_logs(table, rows.is_used))
            if total.without_logs or (findings.n_dropped and plan.missing == "raise"):
                if is_thorough:
                    return total  # the pass goes on, so that its error can give the counts
                continue
            try:
                for chunk in plan.chunks(table, rows, position):
                    checksums = part_checksums(chunk, plan) if self.is_checked else {}
                    total = self.combine(
                        total, Subtotal(self.reduction.chunk(chunk), checksums=checksums)
                    )
            except UnusableValueError:
                continue
            if self.is_checked:
                total.checksums.update(column_checksums(table, numbers, self.columns - {*numbers}))
            return total
        raise out_of_range(table, numbers)

    def combine(self, first: Subtotal, *others: Subtotal) -> Subtotal:
        with one_blas_thread():
            for other in others:
                results = [each.result for each in (first, other) if each.result is not None]
                first = Subtotal(
                    reduce(self.reduction.combine, results) if results else None,
                    first.findings + other.findings,
                    first.without_logs + other.without_logs,
                    add_up(first.checksums, other.checksums),
                )
        return first
