"""Passes over the used rows of a source. Every reader of rows goes through `Rows.reduce`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
from dask.sizeof import sizeof

from ..stats.blas import one_blas_thread
from ..stats.block import NARROW
from ..stats.kernel import UnusableValueError
from ..stats.lapack import Floats
from ..stats.products import CrossProducts, Part
from .in_memory import slice_tasks
from .plan import Plan
from .running.cluster import release_spare_memory
from .running.schedule import run, run_here, tree_sum
from .running.tasks import Tasks
from .source import LARGE_SLICE_BYTES, Source
from .tables.gaps import Gaps, describe_counts, find_gaps, find_nulls, out_of_range
from .tables.roles import TARGET, WEIGHT, shown_name
from .tables.table import Table

WIDE = 500  # columns; beyond this, partial results are merged in pairs so that few wait in memory
FAN_IN = 8
FEW_PARTITIONS = 4  # fewer would leave cores idle, so each shares its rows out among threads
BULK_VALUES = 2**24  # in the whole pass; with fewer it is over before compiled code could load


class Summable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Result = TypeVar("Result", bound=Summable)
Measure = Callable[[Part, Table, Floats | None], Result]
"""Reduces the rows of one part of one chunk, given their weights. It raises
`UnusableValueError` on a missing number, so that clean data needs no search for them."""


@dataclass(frozen=True)
class Tally(Generic[Result]):
    """A task's result. Findings travel with it, as a warning on a worker reaches no one."""

    result: Result | None = None
    gaps: Gaps = field(default_factory=Gaps)

    def __add__(self, other: Tally[Result]) -> Tally[Result]:
        if self.result is None or other.result is None:
            result = other.result if self.result is None else self.result
        else:
            result = self.result + other.result
        return Tally(result, self.gaps + other.gaps)

    def __sizeof__(self) -> int:
        """A cluster goes by this to merge results where they are, and to spill them in time."""
        if isinstance(self.result, CrossProducts):
            return sum(factor.centred.nbytes for factor in self.result.parts.values())
        return sizeof(getattr(self.result, "__dict__", self.result))


@dataclass(frozen=True, eq=False)
class Rows:
    """A source, and the plan for reading it. Every pass sees the same rows in the same folds."""

    source: Source
    plan: Plan
    declared: Collection[str]  # the columns that the user has called categorical
    labels: Collection[str]  # other columns to read as labels: groups and clusters
    progress: bool | None

    def again(self, n_dropped: int) -> Rows:
        """For a later pass, which must drop the rows that the first one did."""
        return replace(self, plan=replace(self.plan, has_gaps=n_dropped > 0))

    def tasks(self, measure: Measure[Result]) -> Tasks:
        """A task per partition, each giving a `Tally`."""
        plan, kinds = self.plan, self.source.kinds
        numbers = {plan.target, plan.weight, *(t.name for t in plan.features if not t.categorical)}
        labels = {*self.labels, *self.declared} - numbers  # a column of groups may be a feature too
        needed = {plan.target, plan.weight, *self.labels, *(term.name for term in plan.features)}
        needed.update(plan.filters.columns if plan.filters else ())
        columns = [name for name in kinds if name in needed]
        # A scan of fewer columns must hold out the same rows, so it must make the same cuts.
        cut_for = len(kinds) + (plan.target not in kinds) if plan.dealer.is_by_position else None
        work = partial(_tally_partition, plan, measure, cut_for or len(plan.terms) + 1)
        return self.source.tasks(work, columns, labels.intersection(columns), cut_for)

    def merged(self, tasks: Tasks) -> Tasks:
        return tree_sum(tasks, 2 if len(self.plan.terms) > WIDE else FAN_IN)

    def reduce(
        self, measure: Measure[Result], max_threads: int | None = None
    ) -> tuple[Result, Gaps]:
        """Read the rows once, and add up the measures of all chunks."""
        tasks = self.tasks(measure)
        options: Any = {"progress": self.progress, "max_threads": max_threads}
        (tally,) = run(self.merged(tasks), partitions=tasks.keys, **options)
        gaps = tally.gaps.renamed({TARGET: self.plan.settings.target, WEIGHT: shown_name(WEIGHT)})
        if gaps.n_rows and self.plan.settings.missing == "raise":
            raise gaps.error()
        if tally.result is None:
            raise no_rows_error(self.plan, gaps)
        return tally.result, gaps


class NoRowsError(ValueError):
    """A pass found no row to use. `gaps` counts those that it dropped."""

    def __init__(self, message: str, gaps: Gaps | None = None) -> None:
        super().__init__(message)
        self.gaps = gaps or Gaps()


def no_rows_error(plan: Plan, gaps: Gaps) -> NoRowsError:
    if gaps.n_rows:
        counts = describe_counts(gaps.by_column)
        return NoRowsError(
            f"Every row lacks a number: {counts}. Exclude the emptiest columns.", gaps
        )
    causes = [("filters keep none", plan.filters), ("all weights are zero", plan.weight)]
    why = "".join(f", or {cause}" for cause, applies in causes if applies)
    return NoRowsError(f"Found 0 sample(s): the data has no rows{why}. Pass at least one row.")


def _tally_partition(
    plan: Plan,
    measure: Measure[Result],
    width: int,
    count: int,
    number: int,
    tables: Iterable[Table],
) -> Tally[Result]:
    """`width` is the number of columns that the rows are cut for."""
    tally, n_terms, n_rows = Tally[Result](), len(plan.terms), 0
    is_lonely = count < FEW_PARTITIONS and width <= WIDE
    tally_of = partial(_tally_on_threads, width=width) if is_lonely else _tally_table
    with one_blas_thread():
        for position, table in enumerate(tables):
            n_rows += table.n_rows
            if n_terms < NARROW and count * n_rows * n_terms >= BULK_VALUES:
                table = replace(table, is_bulk=True)
            table = plan.filters.apply(table) if plan.filters and table.n_rows else table
            if table.n_rows:
                tally += tally_of(plan, measure, table, (number, position))
            del table  # or it would stay in memory while the next one is read
    release_spare_memory()
    return tally


def _tally_on_threads(
    plan: Plan, measure: Measure[Result], table: Table, position: tuple[int, ...], width: int
) -> Tally[Result]:
    def tally_slice(count: int, number: int, tables: Iterable[Table]) -> Tally[Result]:
        (rows,) = tables
        return _tally_table(plan, measure, rows, (*position, number) if count > 1 else position)

    tasks = slice_tasks(tally_slice, table, width, LARGE_SLICE_BYTES)
    return run_here(tree_sum(tasks, FAN_IN))[0]


def _tally_table(
    plan: Plan, measure: Measure[Result], table: Table, position: tuple[int, ...]
) -> Tally[Result]:
    drawn = plan.dealer.draw(table, plan.target, position)

    def measure_parts(is_used: np.ndarray | None) -> Tally[Result]:
        tally = Tally[Result]()
        for part, rows in plan.dealer.deal(table, drawn, is_used):
            if rows.n_rows:
                tally += Tally(
                    measure(part, rows, rows.floats(plan.weight) if plan.weight else None)
                )
        return tally

    is_dropping = plan.settings.missing == "drop"
    counts = None if plan.weight is None else _checked_weights(plan, table) != 0
    if not plan.has_gaps:
        with suppress(UnusableValueError):  # rows that prove to have a NaN are searched below
            if not is_dropping:
                return measure_parts(counts)
            is_complete, gaps = find_nulls(table, plan.numbers_in(table), counts)
            return measure_parts(is_complete) + Tally(None, gaps)
    is_complete, gaps = find_gaps(table, plan.numbers_in(table), counts)
    if gaps.n_rows and not is_dropping:
        return Tally(None, gaps)
    try:
        return measure_parts(is_complete) + Tally(None, gaps)
    except UnusableValueError:
        raise out_of_range(table, plan.numbers_in(table)) from None


def _checked_weights(plan: Plan, table: Table) -> Floats:
    assert plan.weight is not None
    weights, name = table.floats(plan.weight), shown_name(plan.weight)
    if np.any(weights < 0):
        raise ValueError(f"Weights must not be negative, but {name!r} has {np.nanmin(weights):g}.")
    if plan.settings.weight_kind == "frequency" and np.any(weights[np.isfinite(weights)] % 1):
        raise ValueError(
            f"Frequency weights count rows, but {name!r} has fractions. Round them, or use "
            "weight_kind='precision'."
        )
    return weights
