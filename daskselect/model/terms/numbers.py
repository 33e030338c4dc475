"""A number, or its logarithm, with an indicator for any holes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from ...linalg.columns import DenseColumns, Indicators
from ...linalg.lapack import Floats, Ints
from .base import (
    MISSING_LABEL,
    VALUE,
    Cell,
    CoefOf,
    Contrast,
    Expression,
    Level,
    Piece,
    Rows,
    Sql,
    Term,
    Training,
)
from .categories import Category

PLAIN: tuple[Cell, ...] = ((VALUE,),)


@dataclass(frozen=True)
class Number(Term):
    """Its cells are the value, which is 0 in a hole, and the indicator of holes if it has any."""

    log: bool = False

    is_column: ClassVar[bool] = True

    def column_name(self, cell: Cell = (VALUE,)) -> str:
        name = f"log({self.name})" if self.log else self.name
        return name if cell[0] == VALUE else f"{name}[{MISSING_LABEL}]"

    def transform(self, values: Floats) -> Floats:
        """A value that has no logarithm gives NaN."""
        return np.log(np.where(values > 0, values, np.nan)) if self.log else values

    def with_text(self, columns: Collection[str]) -> Term:
        return Category(self.column) if self.is_column and self.column in columns else self

    def is_stored(self, rows: Rows) -> bool:
        return not self.log and self.column not in rows.holes

    def encode(self, rows: Rows) -> tuple[Self, list[Piece]]:
        if self.is_stored(rows):
            return self if self.cells == PLAIN else replace(self, cells=PLAIN), [(self.column,)]
        values, is_hole = self.split(rows)
        if is_hole is None:
            return replace(self, cells=PLAIN), [DenseColumns(values[:, None])]
        pieces: list[Piece] = [Indicators.marking(is_hole), DenseColumns(values[:, None])]
        return replace(self, cells=((None,), *PLAIN)), pieces

    def entries(self, rows: Rows) -> tuple[list[Level], Ints | None, Floats | None]:
        values, is_hole = self.split(rows)
        if is_hole is None:
            return [VALUE], None, values
        return [None, VALUE], (~is_hole).astype(np.intp), np.where(is_hole, 1.0, values)

    def split(self, rows: Rows) -> tuple[Floats, np.ndarray | None]:
        """The values, with 0 in each hole, and where the holes are if there are any."""
        values = rows.floats(self.column)
        if self.column in rows.holes and (is_hole := np.isnan(values)).any():
            return rows.zeroed(self.transform(values), is_hole), is_hole
        return self.transform(values), None

    def to_sql(self, sql: Sql, levels: Sequence[Sequence[Level]], effect: CoefOf) -> Expression:
        value = sql("(_0 * _1)", effect(VALUE), self.value_in(sql))
        return sql.unless_hole(self.column, value, effect(None))

    def value_in(self, sql: Sql) -> str:
        value = sql.floats(self.column)
        return sql("LN(CASE WHEN _0 > 0 THEN _0 END)", value) if self.log else value

    def observed_mean(self, training: Training) -> float:
        *of_holes, mean = training.means
        return mean / (1 - sum(of_holes)) if training.counts[-1] > training.n_holes else 0.0

    def contrast(self, training: Training, by_name: bool) -> Contrast:
        """A hole takes the mean, so that moving the origin changes nothing. By name it takes 0,
        which is the same model wherever every coefficient can be estimated."""
        mean = self.observed_mean(training)
        if not training.n_holes:
            return Contrast([VALUE], {VALUE: {0: 1.0}, ...: {0: mean}})
        hole = {1: 1.0} if by_name else {0: mean, 1: 1.0}
        return Contrast([VALUE, None], {VALUE: {0: 1.0}, None: hole, ...: hole})
