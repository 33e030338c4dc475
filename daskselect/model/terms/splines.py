"""The curved part of a natural cubic spline. Its parent is the straight part."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...linalg.columns import DenseColumns, Indicators
from ...linalg.lapack import Floats
from ...messages import Option, refusal
from .base import (
    MISSING_LABEL,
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
    sort_cells,
)
from .numbers import Number


@dataclass(frozen=True)
class Spline(Term):
    """A column for each knot but the last two. In a hole they are 0, and one more cell is 1."""

    parent: Number
    knots: tuple[float, ...]  # in the input's units, the outer two included

    def __post_init__(self) -> None:
        if len(self.knots) < 3 or not np.all(
            np.diff(self.parent.transform(np.array(self.knots))) > 0
        ):
            raise ValueError(f"The knots of {self.name} must be three or more, in rising order.")

    @property
    def name(self) -> str:
        return f"spline({self.parent.name})"

    @property
    def parents(self) -> tuple[str, ...]:
        return (self.parent.name,)

    @property
    def curve_knots(self) -> tuple[float, ...]:
        return self.knots

    def column_name(self, cell: Cell) -> str:
        return f"spline({self.parent.column_name()})[{cell[0] or MISSING_LABEL}]"

    def curve(self, values: Floats) -> Floats:
        """Differences of truncated cubes, at values of the parent, with the knots' range as unit.

        Beyond the last knot each goes on as a line, which is written out so that no cubes cancel.
        """
        knots = self.parent.transform(np.array(self.knots, float))
        x, starts = (
            (each - knots[0]) / (knots[-1] - knots[0]) for each in (values, knots[:-1, None])
        )
        inside = np.maximum(np.minimum(x, 1.0) - starts, 0.0)
        cubes = inside * inside * inside / (1 - starts) + 3 * (1 - starts) * np.maximum(x - 1, 0.0)
        return (cubes[:-1] - cubes[-1]).T

    def encode(self, rows: Rows) -> tuple[Self, list[Piece]]:
        values, is_hole = self.parent.split(rows)
        cells, columns = self._curved_cells, self.curve(values)
        if len(cells) > 9:  # as text, "10" sorts before "2"
            columns = columns[:, [int(cell[0] or 0) - 1 for cell in cells]]
        if is_hole is None:
            return replace(self, cells=cells), [DenseColumns(columns)]
        columns[is_hole] = 0.0
        pieces: list[Piece] = [Indicators.marking(is_hole), DenseColumns(columns)]
        return replace(self, cells=((None,), *cells)), pieces

    def contrast(self, training: Training, by_name: bool) -> Contrast:
        """`training` is the parent's. A hole lies on the curve, at the parent's mean."""
        labels = [str(number + 1) for number in range(len(self.knots) - 2)]
        at_mean = self.curve(np.array([self.parent.observed_mean(training)]))[0]
        hole = {} if by_name and training.n_holes else dict(enumerate(at_mean.tolist()))
        rows = {label: {column: 1.0} for column, label in enumerate(labels)}
        return Contrast([*labels], {**rows, ...: hole})  # type: ignore[dict-item]

    def to_sql(self, sql: Sql, levels: Sequence[Sequence[Level]], effect: CoefOf) -> Expression:
        knots = self.parent.transform(np.array(self.knots, float)).tolist()
        span = knots[-1] - knots[0]
        x = sql("((_0 - _1) / _2)", self.parent.value_in(sql), knots[0], span)
        coef = [float(effect(str(number + 1))) for number in range(len(knots) - 2)]
        cube = (
            "(_2 * CASE WHEN _0 <= _1 THEN 0 WHEN _0 <= 1 THEN POWER(_0 - _1, 3) / (1 - _1) "
            "ELSE (1 - _1) * (3 * _0 - 2 - _1) END)"
        )
        cubes = (sql(cube, x, (k - knots[0]) / span, c) for k, c in zip(knots, [*coef, -sum(coef)]))
        return sql.unless_hole(self.column, sql.total(cubes), effect(None))

    def union(self, other: Self) -> Self:
        if self.knots != other.knots:
            raise refusal(
                f"These summaries cannot be added: {self.name} has other knots in each. Scan "
                "the second with the knots of the first: ",
                Option("splines", {self.parent.name: list(self.knots)}),
                ".",
            )
        return super().union(other)

    @property
    def _curved_cells(self) -> tuple[Cell, ...]:
        return sort_cells((str(number + 1),) for number in range(len(self.knots) - 2))
