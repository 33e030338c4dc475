"""What every reader of files or streams offers, and the check that its files agree."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa

from ..messages import Option, or_exclude, refusal
from ..model.conventions import Conventions
from .tables.kinds import STRINGS, Kind, kind_of_arrow, value_type

Partition = Callable[[], Iterator[pa.Table]]
"""One task's share of the rows. It pickles, and yields tables of bounded size."""


class Request(NamedTuple):
    """What is wanted of any source of rows."""

    columns: Sequence[str]
    labels: Collection[str] = ()  # those whose numbers name things, and must not be rounded
    vectors: Mapping[str, Any] = {}  # more columns, which were passed beside X
    cut_for: int | None = None  # for folds by position: cut the rows as for this many columns
    has_levels: bool = False  # a result has a row for each level or group, so merges are slow
    carried: Collection[str] = ()  # labels that are only copied, and so stay as they are written
    keeps_blank_rows: bool = False  # as predictions must, to stay in line with their rows

    @property
    def width(self) -> int:
        """The number of columns that tables are sized for."""
        return self.cut_for or max(len(self.columns), 1)


class Traits:
    """What is known of any source of rows before it is read."""

    index_columns: Collection[str] = ()  # readable by name, but no features by default
    folder_columns: Collection[str] = ()  # categories that have no order
    notes: Sequence[str] = ()
    conventions = Conventions()
    is_local = False  # the rows are in this process, so a cluster would only slow us
    is_ordered = True  # every read gives the same rows in the same places
    is_text = False  # a text file, whose dates and `NA` are still to be interpreted
    reads_once = False

    def names_by_file(self) -> Mapping[str, Collection[str]]:
        """The columns of each file that has rows."""
        return {}


TRAITS = [name for name in vars(Traits) if not name.startswith("_")]


class Reader(Traits, ABC):
    """Opens a source on the client and plans how tasks will read it."""

    schema: pa.Schema

    @abstractmethod
    def partitions(self, request: Request) -> list[Partition]:
        """Share out the rows, in order, whatever the number of workers."""

    def tables(self, request: Request) -> Iterator[pa.Table]:
        """Read the rows here, one table after another."""
        for partition in self.partitions(request) if request.columns else ():
            yield from partition()

    @property
    def filled_columns(self) -> set[str]:
        """Columns that are known to hold a value, without reading a row."""
        return set()


@dataclass(frozen=True)
class ExpectedColumns:
    """What the first file holds, and so every other one must."""

    schema: pa.Schema  # of the requested columns
    allowed: frozenset[str] | None  # if given, any other column is an error
    labels: frozenset[str]  # these may be numbers in one file and text in another

    @classmethod
    def of(
        cls, first: pa.Schema, request: Request, excluded: Collection[str] | None
    ) -> ExpectedColumns:
        """`excluded` is None when the user has listed the columns, so that others do not matter."""
        allowed = None if excluded is None else frozenset([*first.names, *excluded])
        return cls(pa.schema(map(first.field, request.columns)), allowed, frozenset(request.labels))

    @cached_property
    def _text(self) -> list[str]:
        return [field.name for field in self.schema if field.type in STRINGS]

    def check(self, file: str, stored: pa.Schema, folder_keys: Collection[str] = ()) -> list[str]:
        """Refuse a file that disagrees, and list the requested columns that it holds as text."""
        if stored.equals(self.schema):  # the usual case, which matters when files are tiny
            return self._text
        types = dict(zip(stored.names, stored.types))
        if len(types) < len(stored):
            raise ValueError(f"{file} has two columns of one name. Write it with distinct ones.")
        agree = "Read only the files that agree"
        if absent := [n for n in self.schema.names if n not in types and n not in folder_keys]:
            problem = f"{file} has no column {absent[0]!r}, unlike the first file. "
            raise refusal(problem, agree, or_exclude(absent[0]))
        extra = [] if self.allowed is None else [n for n in types if n not in self.allowed]
        index = index_columns_of(stored) if extra else []
        if extra := [name for name in extra if name not in index]:
            problem = f"{file} has a column {extra[0]!r} that the first file lacks. "
            listing = ", or list the features with ", Option("columns", ...), "."
            raise refusal(problem, agree, *listing)
        for name, expected in zip(self.schema.names, self.schema.types):
            found = types.get(name, expected)
            if found != expected and name not in self.labels and _conflict(found, expected):
                problem = f"Column {name!r} is {found} in {file} but {expected} in the first file. "
                raise refusal(problem, "Write it with one type", or_exclude(name))
        return [name for name in self.schema.names if name in types and types[name] in STRINGS]


def _conflict(*types: pa.DataType) -> bool:
    """Whether one holds numbers, say, and the other text. A column of nulls goes with any."""
    return len({kind_of_arrow(value_type(each)) for each in types} - {Kind.UNKNOWN}) > 1


def index_columns_of(schema: pa.Schema) -> list[str]:
    """The columns in which pandas saved a frame's index."""
    described = schema.pandas_metadata or {}
    return [name for name in described.get("index_columns", ()) if isinstance(name, str)]
