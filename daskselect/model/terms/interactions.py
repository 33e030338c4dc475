"""The product of two terms."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...linalg.columns import DenseColumns, Indicators
from ...linalg.lapack import Floats
from .base import VALUE, Cell, CoefOf, Expression, Level, Piece, Rows, Sql, Term


@dataclass(frozen=True)
class Interaction(Term):
    """It has a cell for each pair of its parts' levels that occurs."""

    left: Term
    right: Term

    @classmethod
    def of(cls, left: Term, right: Term) -> Interaction:
        return cls(left.column, left, right, cells=((VALUE, VALUE),))

    @property
    def name(self) -> str:
        return f"{self.left.name}:{self.right.name}"

    @property
    def parts(self) -> tuple[Term, ...]:
        return self.left, self.right

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(part.name for part in self.parts))

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.left.numbers + self.right.numbers

    def curve(self, values: Floats) -> Floats | None:
        return values[:, None] ** 2 if len(self.parents) == 1 else None

    def column_name(self, cell: Cell) -> str:
        return f"{self.left.column_name(cell[:1])}:{self.right.column_name(cell[1:])}"

    def encode(self, rows: Rows) -> tuple[Self, list[Piece]]:
        cells: tuple[Cell, ...] = ((VALUE, VALUE),)
        if self.left.is_stored(rows) and self.right.is_stored(rows):
            return self if self.cells == cells else replace(self, cells=cells), [self.inputs]
        (firsts, a, x), (seconds, b, y) = self.left.entries(rows), self.right.entries(rows)
        values = y if x is None else x if y is None else x * y
        if a is None and b is None:
            return replace(self, cells=cells), [DenseColumns(np.asarray(values)[:, None])]
        if a is None or b is None:
            pairs, codes = np.arange(len(firsts) * len(seconds)), np.asarray(b if a is None else a)
        else:
            pairs, codes = np.unique(a * len(seconds) + b, return_inverse=True)
        cells = tuple((firsts[i], seconds[j]) for i, j in zip(*np.divmod(pairs, len(seconds))))
        return replace(self, cells=cells), [Indicators(codes, len(cells), values)]

    def to_sql(self, sql: Sql, levels: Sequence[Sequence[Level]], effect: CoefOf) -> Expression:
        if self.left.is_categorical and not self.right.is_categorical:  # write the number once
            return self.flipped().to_sql(sql, levels[::-1], lambda a, b: effect(b, a))

        def by_left(effect: CoefOf) -> Expression:
            return self.left.to_sql(sql, levels[:1], effect)

        def by_right(effect: CoefOf) -> Expression:
            return self.right.to_sql(sql, levels[1:], effect)

        if self.numbers:
            return by_left(lambda a: by_right(lambda b: effect(a, b)))
        # New levels are set apart, so that the many pairs that no row had need not be listed.
        return sql(
            "CASE WHEN _0 = 1 THEN _1 ELSE _2 END",
            by_right(lambda b: float(b is not ...)),
            by_left(lambda a: by_right(lambda b: 0.0 if b is ... else effect(a, b))),
            by_left(lambda a: effect(a, ...)),
        )

    def union(self, other: Self) -> Self:
        parts = {"left": self.left.union(other.left), "right": self.right.union(other.right)}
        return Term.union(replace(self, **parts), replace(other, **parts))  # type: ignore[arg-type]

    def with_text(self, columns: Collection[str]) -> Term:
        return Interaction.of(self.left.with_text(columns), self.right.with_text(columns))

    def flipped(self) -> Interaction:
        cells = tuple(cell[::-1] for cell in self.cells)
        return Interaction(self.right.column, self.right, self.left, cells=cells)
