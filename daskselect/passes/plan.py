"""Which rows of a table a pass uses, and in which parts. Every pass of a fit follows one plan."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..io.tables.dates import to_timestamps
from ..io.tables.filters import Filters
from ..io.tables.kinds import Kind, kind_of_arrow
from ..io.tables.labels import distinct_labels, label_of
from ..io.tables.table import Table
from ..linalg.lapack import Floats
from ..messages import Option, refusal
from ..model.conventions import Conventions
from ..model.products import Findings
from ..model.schema import Schema
from ..model.terms import Number
from .by import count_missing
from .chunk import Chunk
from .folds import Splitter
from .missing import Missing, find_missing, find_nulls


@dataclass(frozen=True, eq=False)
class Plan:
    schema: Schema  # the cells of its terms are found in the pass
    splitter: Splitter
    missing: str = "raise"
    weight_kind: str = "precision"
    filters: Filters | None = None
    date_formats: Mapping[str, str | None] = field(default_factory=dict)  # of each column of dates
    time_zones: Mapping[str, str] = field(default_factory=dict)  # that they are all read in
    untyped: frozenset[str] = frozenset()
    known_holes: frozenset[str] | None = None  # once a pass has found the columns that have any
    trained: Conventions | None = None  # of the model that is scored on these rows

    def prepare(self, table: Table) -> Table:
        """With its dates read, and only the rows that pass the filters."""
        if self.trained:
            names = *self.schema.inputs, *self.schema.roles, self.schema.targets[0].column
            table = without_codes(table, names, self.trained)
        table = with_dates(table, self.date_formats, self.time_zones)
        return self.filters.apply(table) if self.filters and table.n_rows else table

    def text_in(self, table: Table) -> frozenset[str]:
        kinds = {
            name: kind_of_arrow(table.column(name).type) for name in self.untyped if name in table
        }
        return frozenset(name for name, kind in kinds.items() if kind in (Kind.TEXT, Kind.CATEGORY))

    def numbers_in(self, table: Table, read: Collection[str]) -> list[str]:
        """The columns among those read that should hold a number in every row."""
        inputs = (name for term in self.schema.terms for name in term.numbers if name in read)
        text = self.text_in(table)
        return [n for n in dict.fromkeys([*inputs, *self.schema.role_numbers]) if n not in text]

    def usable_rows(
        self, table: Table, numbers: list[str], is_thorough: bool
    ) -> tuple[Missing, Findings]:
        """Unless `is_thorough`, only what Arrow marks is known to be missing. The kernel notices
        any other NaN at no cost, so clean data needs no search."""
        roles = self.schema.role_numbers
        if self.known_holes is not None:
            numbers, is_thorough = [name for name in numbers if name in self.known_holes], True
        weights = self._checked_weights(table)
        is_used = None if weights is None or weights.all() else weights != 0
        needed = [name for name in numbers if self.missing != "indicator" or name in roles]
        find = find_missing if is_thorough else find_nulls
        gone = find(table, needed, is_used)
        for target in self.schema.targets:
            may_lack = self.known_holes is None or target.column in self.known_holes
            if target.is_categorical and may_lack:
                labels, codes, _ = Chunk(table).levels(target.column)
                is_blank = np.array([label in target.missing_labels for label in labels])[codes]
                gone = gone.without(target.column, is_blank, is_used)
        holes = (
            find(table, [n for n in numbers if n not in roles], gone.is_used)
            if self.missing == "indicator"
            else Missing(None)
        )
        findings = Findings(gone.n_rows, gone.counts + holes.counts)
        if text := self.text_in(table):
            findings += Findings(conventions=Conventions(is_text=dict.fromkeys(text, True)))
        if by := self.schema.by:
            filled = count_missing(table, by, holes.counts, gone.is_used)
            counts = count_missing(table, by, gone.counts, is_used)
            counts.update({key: n for key, n in filled.items() if key[1] is not None})
            findings += Findings(missing_by_group=counts)
        if gone.n_rows and isinstance(target := self.schema.targets[0], Number):
            values, weights = (
                target.transform(table.floats(target.column)),
                np.ones(table.n_rows) if weights is None else weights,
            )
            has_target = ~gone.is_used & np.isfinite(values) & (weights > 0)
            weights = weights[has_target]
            findings += Findings(
                dropped_weight=weights.sum(), dropped_total=weights @ values[has_target]
            )
        return Missing(gone.is_used, gone.n_rows, holes.counts), findings

    def chunks(self, table: Table, rows: Missing, position: tuple[int, ...]) -> Iterator[Chunk]:
        holes, text = frozenset(rows.counts), self.text_in(table)
        names = [name for name in (self.schema.sample_weight, self.schema.trials) if name]
        for part, own in self.splitter.split(table, rows.is_used, position):
            if own.n_rows:
                yield Chunk(
                    own,
                    part,
                    reduce(np.multiply, map(own.floats, names)) if names else None,
                    holes,
                    text,
                )

    def count_without_logs(self, table: Table, is_used: np.ndarray | None) -> Counter[str]:
        """The values of 0 or less in each column whose logarithm is wanted."""
        terms = *self.schema.terms, *self.schema.targets
        names = [term.column for term in terms if term.log]
        names += [self.schema.exposure] if self.schema.exposure else []
        used = slice(None) if is_used is None else is_used
        return +Counter({n: int(np.sum(table.floats(n)[used] <= 0)) for n in names if n in table})

    def _checked_weights(self, table: Table) -> Floats | None:
        weights = None
        for name in filter(None, (self.schema.sample_weight, self.schema.trials)):
            own = table.floats(name)
            if np.any(own < 0):
                raise ValueError(
                    f"Weights must not be negative, but {name!r} has {np.nanmin(own):g}."
                )
            is_count = name == self.schema.sample_weight and self.weight_kind == "frequency"
            if is_count and np.any(own[np.isfinite(own)] % 1):
                problem = f"Frequency weights count rows, but {name!r} has fractions. "
                raise refusal(
                    problem, "Round them, or use ", Option("weight_kind", "precision"), "."
                )
            weights = own if weights is None else weights * own
        return weights


def without_codes(table: Table, names: Iterable[str], trained: Conventions) -> Table:
    """The training file's codes for a missing value are missing in any kind of table."""
    masked = {}
    for name in (name for name in names if name in table) if trained.na_values else ():
        column = table.column(name)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
            is_code = np.zeros(len(column), bool)
            for code in trained.na_numbers:  # one by one, in the column's own precision
                is_code |= column.to_numpy() == code
        else:
            labels, codes = distinct_labels(column)
            missing = pa.array(map(label_of, trained.na_values), labels.type)
            is_code = np.asarray(pc.is_in(labels, missing))[codes]
        if is_code.any():
            masked[name] = column.take(pa.array(np.arange(len(column)), mask=is_code))
    return table.with_columns(masked)


def with_dates(table: Table, formats: Mapping[str, str | None], zones: Mapping[str, str]) -> Table:
    present = (name for name in formats if name in table)
    dates = {n: to_timestamps(table.column(n), n, formats[n], zones.get(n)) for n in present}
    return table.with_columns(dates, are_dates=True)
