"""What every kind of term has: names, an encoding, a merge, a contrast and its SQL."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from types import EllipsisType
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from ...linalg.columns import Columns
from ...linalg.lapack import Floats, Ints
from ...messages import Option, refusal

Level = str | None
"""A category's label. `None` is the level of missing values."""

Cell = tuple[Level, ...]
"""Names one column of a summary, by a level of each part of its term."""

Piece = Columns | tuple[str, ...]
"""Some of a term's columns in a chunk; or the names of stored columns, whose product is one."""

VALUE = ""  # the level of a number that is there
MISSING_LABEL = "<missing>"


class Levels(NamedTuple):
    """The levels that occur in a chunk, in the order of `sort_cells`, and each row's."""

    labels: list[Level]
    codes: Ints
    declared: tuple[str, ...] | None = None  # the order of a categorical dtype


class Rows(Protocol):
    """A chunk of rows, as a term sees it. A date is a number of days since 1970."""

    @property
    def holes(self) -> Collection[str]:
        """The columns whose missing numbers are to get an indicator."""

    def floats(self, name: str) -> Floats: ...

    def levels(self, name: str) -> Levels: ...

    def zeroed(self, values: Floats, is_hole: Any) -> Floats:
        """A copy with 0 in each hole."""


Expression = str | float
"""A piece of SQL that needs no parentheses around it, or a number."""

CoefOf = Callable[..., Expression]
"""Gives the coefficient of a cell, from a level of each part. `...` is any other level."""


class Sql(Protocol):
    """A table in a database, as a term sees it."""

    def __call__(self, template: str, *values: Expression) -> str:
        """Translate DuckDB's SQL, and put the values in place of `_0`, `_1` and so on."""

    def total(self, values: Iterable[Expression]) -> str: ...

    def floats(self, name: str) -> str: ...

    def date_part(self, name: str, part: str) -> str:
        """The "month" or the "hour", as a number."""

    def unless_hole(self, name: str, value: Expression, hole: Expression) -> Expression:
        """`hole` where the column lacks a value, if the model fills holes."""

    def case(self, key: str, results: Mapping[str, Expression]) -> Expression: ...

    def by_label(
        self, name: str, results: Mapping[Level, Expression], other: Expression
    ) -> Expression: ...


class Training(NamedTuple):
    """What the rows of a fit hold in each of a term's cells."""

    counts: list[float]
    means: list[float]
    ties: list[tuple[float, ...]]  # orders levels of equal weight, whatever they are called
    min_frequency: int

    @property
    def n_holes(self) -> float:
        """Of a number, whose value is its last cell."""
        return sum(self.counts[:-1])


@dataclass(frozen=True)
class Contrast:
    """How the levels of one input become model columns.

    `rows` gives each level's value in each column. The key `...` stands for any level or hole that
    the fit did not see, and holds the training mean.
    """

    labels: list[Level]  # of the columns
    rows: dict[Level | EllipsisType, dict[int, float]]
    has_base: bool = False  # then an intercept takes the place of the first column


@dataclass(frozen=True)
class Term:
    """A feature. A summary has a column for each of its cells, and a fit codes those."""

    column: str
    cells: tuple[Cell, ...] = field(default=((VALUE,),), kw_only=True)

    is_categorical: ClassVar[bool] = False  # its cells are indicators that sum to 1
    is_column: ClassVar[bool] = False  # it is a whole column of numbers or labels, under its name
    is_date: ClassVar[bool] = False  # its input is read as dates
    log = False  # whether its value is the logarithm of its input
    kinds: ClassVar[dict[str, type[Term]]] = {}

    def __init_subclass__(cls) -> None:
        Term.kinds[cls.__name__] = cls

    @property
    def name(self) -> str:
        return self.column

    @property
    def parts(self) -> tuple[Term, ...]:
        """The terms that it is the product of."""
        return (self,)

    @property
    def parents(self) -> tuple[str, ...]:
        """The terms that must be in any model that holds it."""
        return ()

    @property
    def inputs(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return tuple(part.column for part in self.parts)

    @property
    def is_label_column(self) -> bool:
        return self.is_column and self.is_categorical

    @property
    def numbers(self) -> tuple[str, ...]:
        """The inputs in which a row needs a number."""
        return self.inputs

    @property
    def is_number(self) -> bool:
        """Whether it is one value, beside any indicator of holes, and so has a slope."""
        return not (self.is_categorical or self.parents) and self.cells[-1:] == ((VALUE,),)

    @property
    def is_constant(self) -> bool:
        """Whether its cells show that it does not vary, so that a fit leaves it out."""
        return False

    @property
    def missing_labels(self) -> tuple[Level, ...]:
        """Those of its levels that mean no value."""
        return (None,)

    @property
    def curve_knots(self) -> tuple[float, ...]:
        """Of a spline. The report gives its columns one line, as they mean nothing one by one."""
        return ()

    def curve(self, values: Floats) -> Floats | None:
        """Its columns at these values of its one parent, if they depend on nothing else."""
        return None

    def column_name(self, cell: Cell) -> str:
        return f"{self.name}[{MISSING_LABEL if cell[0] is None else cell[0]}]"

    def encode(self, rows: Rows) -> tuple[Self, list[Piece]]:
        """The term with the cells that occur in these rows, and a column for each.

        Cells come in the order of `sort_cells`. A missing number gets the cell `(None,)` if its
        column is in `rows.holes`, and else must give NaN.
        """
        raise NotImplementedError

    def is_stored(self, rows: Rows) -> bool:
        """Whether its one column is the input as it stands."""
        return False

    def entries(self, rows: Rows) -> tuple[list[Level], Ints | None, Floats | None]:
        """Its levels, each row's level and each row's value. Interactions and `predict` ask this of
        a term with no parent."""
        raise NotImplementedError

    def contrast(self, training: Training, by_name: bool) -> Contrast:
        """Its model columns. `training` is that of its first parent, if it has one.

        `by_name` asks for the final model's, which people read. A search's must not depend on what
        levels are called, or on where a number's zero lies.
        """
        raise NotImplementedError

    def to_sql(self, sql: Sql, levels: Sequence[Sequence[Level]], effect: CoefOf) -> Expression:
        """Its share of the linear predictor, or NULL where `encode` gives NaN. `levels` are those
        that the fit saw, of each part."""
        raise NotImplementedError

    def union(self, other: Self) -> Self:
        """The same term, with the cells of both."""
        if self == other:
            return self
        assert all(term.cells == sort_cells(term.cells) for term in (self, other))
        if [part.is_categorical for part in self.parts] != [p.is_categorical for p in other.parts]:
            raise refusal(
                f"Column {self.name!r} holds numbers in one part of the data and categories in "
                "another. Give it one type throughout, or name it in ",
                Option("categorical", [self.column]),
                ".",
            )
        if replace(other, cells=self.cells) != self:
            raise ValueError(
                f"These summaries cannot be added: {self.name!r} is made in different ways. Scan "
                "both with the same settings."
            )
        return replace(self, cells=sort_cells({*self.cells, *other.cells}))

    def with_text(self, columns: Collection[str]) -> Term:
        """The term to use where these columns, of no stated type, turn out to hold text."""
        return self

    def flipped(self) -> Term:
        """With its parts swapped. Its cells keep their order, which is then not the sorted one."""
        return self

    def relabelling_for(self, other: Term) -> Mapping[Level, Level]:
        """New labels for any levels that the same term in another summary knows by others."""
        return {}

    def renamed(self, names: Mapping[str, str]) -> Self:
        """For rows whose columns go by other names."""
        inner: dict[str, Any] = {
            k: v.renamed(names) for k, v in self._fields().items() if isinstance(v, Term)
        }
        return replace(self, column=names[self.column], **inner)

    def to_json(self) -> dict[str, Any]:
        own = {k: v.to_json() if isinstance(v, Term) else v for k, v in self._fields().items()}
        return {"kind": type(self).__name__, **own}

    @staticmethod
    def from_json(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(Term.from_json, value))
        if not isinstance(value, dict):
            return value
        own = {key: Term.from_json(each) for key, each in value.items()}
        return Term.kinds[own.pop("kind")](**own)

    def _fields(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


def sort_cells(cells: Iterable[Cell]) -> tuple[Cell, ...]:
    """In the one order that makes merges line up."""
    return tuple(sorted(cells, key=lambda cell: list(map(level_key, cell))))


def level_key(level: Level) -> tuple[bool, str]:
    return level is not None, level or ""
