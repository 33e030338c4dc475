"""The features that a date offers: a trend, and its month, weekday and hour."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...linalg.lapack import Floats
from .base import CoefOf, Expression, Level, Levels, Rows, Sql, level_key
from .categories import Category
from .numbers import Number

LABELS = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}
THURSDAY = 3  # the weekday of 1 January 1970


@dataclass(frozen=True)
class Trend(Number):
    """Days since 1 January 1970."""

    is_column, is_date = False, True

    @property
    def name(self) -> str:
        return f"{self.column}.trend"


@dataclass(frozen=True)
class CalendarPart(Category):
    part: str = "month"

    is_column, is_date = False, True

    def __post_init__(self) -> None:
        if self.part not in LABELS:
            raise ValueError(f"{self.part!r} is no part of a date")

    @property
    def name(self) -> str:
        return f"{self.column}.{self.part}"

    @property
    def numbers(self) -> tuple[str, ...]:
        return self.inputs

    @property
    def is_constant(self) -> bool:
        return sum(cell != (None,) for cell in self.cells) < 2

    def levels(self, rows: Rows) -> Levels:
        days = rows.floats(self.column)
        hours = np.rint(np.nan_to_num(days) * 86_400_000).astype(np.int64) // 3_600_000
        if self.part == "month":
            numbers = hours.astype("M8[h]").astype("M8[M]").astype(np.intp) % 12
        else:
            numbers = hours % 24 if self.part == "hour" else (hours // 24 + THURSDAY) % 7
        labels: list[Level] = [*LABELS[self.part], None]
        numbers[np.isnan(days)] = len(labels) - 1
        found = sorted(np.flatnonzero(np.bincount(numbers)), key=lambda n: level_key(labels[n]))
        codes = np.zeros(len(labels), np.intp)
        codes[found] = np.arange(len(found))
        return Levels([labels[number] for number in found], codes[numbers], LABELS[self.part])

    def values(self, rows: Rows) -> Floats | None:
        """A missing date is a hole like any other: without an indicator, it gives NaN."""
        if self.column in rows.holes or not (is_hole := np.isnan(rows.floats(self.column))).any():
            return None
        return np.where(is_hole, np.nan, 1.0)

    def to_sql(self, sql: Sql, levels: Sequence[Sequence[Level]], effect: CoefOf) -> Expression:
        if self.part == "weekday":  # which each database numbers in its own way
            day = sql("(FLOOR(_0) + _1)", sql.floats(self.column), THURSDAY)
            number = sql("(_0 - 7 * FLOOR(_0 / 7))", day)
        else:
            number = sql.date_part(self.column, self.part)
        labels = enumerate(LABELS[self.part], start=self.part == "month")
        value = sql.case(number, {str(int(key)): effect(label) for key, label in labels})
        return sql.unless_hole(self.column, value, effect(None))
