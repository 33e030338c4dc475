"""A column of labels, with an indicator for each level."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import ClassVar, Self

from ...linalg.columns import Indicators
from ...linalg.lapack import Floats, Ints
from ...messages import Either, Option, refusal
from .base import (
    Cell,
    CoefOf,
    Contrast,
    Expression,
    Level,
    Levels,
    Piece,
    Rows,
    Sql,
    Term,
    Training,
)

MAX_LEVELS = 5_000  # each level is a column of the summary, which grows with their square
NUMERIC_LEVELS = 10  # text with this many distinct numbers...
NUMERIC_SHARE = 0.75  # ...that make up this much of its levels is a column of numbers
PADDED = re.compile(r"0\d")  # a code such as 02134, which sorts as text
RARE_LABEL = "<rare>"
NA = "NA"  # pandas reads this label as missing, and so do we unless a column has blanks too


@dataclass(frozen=True)
class Category(Term):
    cells: tuple[Cell, ...] = field(default=(), kw_only=True)
    declared_levels: tuple[str, ...] | None = None  # the order of a categorical dtype
    na_may_be_missing: bool = False  # as it is in a text file

    is_categorical: ClassVar[bool] = True
    is_column: ClassVar[bool] = True

    @property
    def numbers(self) -> tuple[str, ...]:
        return ()

    @property
    def has_lone_na(self) -> bool:
        return self.na_may_be_missing and (NA,) in self.cells and (None,) not in self.cells

    @property
    def missing_labels(self) -> tuple[Level, ...]:
        return (None, NA) if self.na_may_be_missing else (None,)

    def relabelling_for(self, other: Term) -> Mapping[Level, Level]:
        """A text file's lone `NA` is the missing level of rows that came by another route."""
        has_blanks = other.is_categorical and (None,) in other.cells and (NA,) not in other.cells
        return (
            {NA: None} if self.has_lone_na and has_blanks and NA not in other.missing_labels else {}
        )

    def levels(self, rows: Rows) -> Levels:
        return rows.levels(self.column)

    def encode(self, rows: Rows) -> tuple[Self, list[Piece]]:
        labels, codes, declared = self.levels(rows)
        found = replace(self, cells=tuple((label,) for label in labels), declared_levels=declared)
        return found, [Indicators(codes, len(labels), self.values(rows))]

    def entries(self, rows: Rows) -> tuple[list[Level], Ints | None, Floats | None]:
        labels, codes, _ = self.levels(rows)
        return labels, codes, self.values(rows)

    def values(self, rows: Rows) -> Floats | None:
        """Each row's entry in the column of its level, unless all are 1."""
        return None

    def union(self, other: Self) -> Self:
        if self == other or not other.is_categorical:
            return super().union(other)
        shared = {
            "declared_levels": _common_order([t.declared_levels for t in (self, other) if t.cells]),
            "na_may_be_missing": self.na_may_be_missing or other.na_may_be_missing,
        }
        return Term.union(replace(self, **shared), replace(other, **shared))  # type: ignore[arg-type]

    def contrast(self, training: Training, by_name: bool) -> Contrast:
        """The commonest level is the base, or by name the first. Thin levels share a column."""
        levels = [cell[0] for cell in self.cells]
        has_lone_na = self.has_lone_na
        labels = [None if has_lone_na and level == NA else level for level in levels]
        present = [number for number, count in enumerate(training.counts) if count]
        present.sort(key=lambda number: (-_rounded(training.means[number]), training.ties[number]))
        pool = [number for number in present if training.counts[number] < training.min_frequency]
        common = (n for n in present if training.counts[n] >= training.min_frequency)
        groups = {labels[number]: [number] for number in common}
        commonest = next(iter(groups), RARE_LABEL)
        if by_name:
            groups = {label: groups[label] for label in self.in_display_order(groups)}
        if pool:
            is_enough = sum(training.counts[number] for number in pool) >= training.min_frequency
            groups.setdefault(RARE_LABEL if is_enough else commonest, []).extend(pool)

        rows: dict[Level | EllipsisType, dict[int, float]] = {}
        shares = {}
        for column, members in enumerate(groups.values()):
            rows |= {levels[number]: {column: 1.0} for number in members}
            shares[column] = sum(training.means[number] for number in members)
        rows[...] = {len(groups) - 1: 1.0} if pool and RARE_LABEL in groups else shares
        if has_lone_na and NA in rows:
            rows[None] = rows[NA]
        elif None in rows and NA not in levels:
            rows[NA] = rows[None]
        for known, twin in (None, ""), ("", None):  # a file or a database may swap the two
            if known in rows and twin not in levels:
                rows.setdefault(twin, rows[known])
        return Contrast(list(groups), rows, has_base=True)

    def to_sql(self, sql: Sql, levels: Sequence[Sequence[Level]], effect: CoefOf) -> Expression:
        return sql.by_label(self.column, {level: effect(level) for level in levels[0]}, effect(...))

    def require_real_text(self) -> None:
        """Refuse a column of numbers that a stray word, or a careless read, has turned into text.

        Whole numbers with no word among them are left alone: they are codes, such as postcodes.
        """
        labels = [cell[0] for cell in self.cells if cell[0] is not None]
        words = [label for label in labels if not is_number(label)]
        if len(labels) - len(words) < max(NUMERIC_LEVELS, NUMERIC_SHARE * len(labels)):
            return
        if words or not all(float(label).is_integer() for label in labels):
            because = f" apart from {', '.join(map(repr, words[:5]))}" if words else ""
            raise refusal(
                f"Column {self.name!r} is text, but its values are numbers{because}. ",
                Either("Convert it with to_numeric(..., errors='coerce')", "Save it as numbers"),
                " or, if they are labels, name it in ",
                Option("categorical", [self.name]),
                ".",
            )

    def in_display_order(self, levels: Iterable[Level]) -> list[Level]:
        """Declared order, else sorted (by value if all are plain numbers), and missing last."""
        present = set(levels)
        labels = sorted(level for level in present if level is not None)
        if self.declared_levels is not None:
            labels = [label for label in self.declared_levels if label in present]
        elif all(is_number(label) and not PADDED.match(label) for label in labels):
            labels.sort(key=float)
        return [*labels, None] if None in present else [*labels]


def is_number(label: str) -> bool:
    try:
        return math.isfinite(float(label))
    except ValueError:
        return False


def _rounded(share: float) -> float:
    """Equal weights must tie, however their sums were rounded."""
    return round(math.log(max(share, 1e-300)), 8)


def _common_order(orders: list[tuple[str, ...] | None]) -> tuple[str, ...] | None:
    """The longest order, if the others only leave some of its levels out."""
    known = [order for order in orders if order is not None]
    if not known or len(known) < len(orders):
        return None
    longest = max(known, key=len)
    for order in known:
        remaining = iter(longest)
        if not all(level in remaining for level in order):
            return None
    return longest
