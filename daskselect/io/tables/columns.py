"""Columns that are stored together: in Arrow arrays, a dense matrix or a sparse one."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from ...linalg.columns import Arrays, Columns, View, is_by_row
from ...linalg.lapack import Ints
from .kinds import Kind, kind_of_arrow, value_type

DATES = {b"unit": b"days"}  # marks a field whose timestamps count as numbers
MICROSECONDS_A_DAY = 86_400e6
FEW_ROWS = 1_000  # below this, one call for all columns is quicker than one for each


@dataclass(frozen=True, eq=False)
class ArrowColumns(Columns):
    table: pa.Table
    is_stored = True

    @cached_property
    def names(self) -> list[str]:
        return self.table.schema.names

    @property
    def width(self) -> int:
        return self.table.num_columns

    def take(self, which: slice | Ints) -> ArrowColumns:
        if isinstance(which, slice):
            return ArrowColumns(self.table.slice(which.start, which.stop - which.start))
        if len(which) < max(FEW_ROWS, len(self.table) // 2) or np.any(which[1:] <= which[:-1]):
            return ArrowColumns(self.table.take(which))
        mask = np.zeros(len(self.table), bool)
        mask[which] = True
        kept = pa.array(mask)  # filtering one column copies runs of rows; a table goes row by row
        columns = [column.filter(kept) for column in self.table.columns]
        return ArrowColumns(pa.table(columns, schema=self.table.schema))

    def column(self, position: int) -> pa.ChunkedArray:
        return self.table.column(position)

    def numbers(self, positions: Sequence[int]) -> ArrowColumns:
        """These columns, in types that Arrow turns into one matrix without loss."""
        if len(positions) == 1:
            return self._as_numbers(positions)
        last, numbers = vars(self).get("_last_numbers", (None, None))
        if last != list(positions):  # every fold asks for the same ones
            vars(self)["_last_numbers"] = _, numbers = list(positions), self._as_numbers(positions)
        return numbers

    def _as_numbers(self, positions: Sequence[int]) -> ArrowColumns:
        table = self.table.select(positions)
        for position, type_ in enumerate(table.schema.types):
            if not (pa.types.is_integer(type_) or type_.id in _FLOATS):
                field, column = table.field(position), table.column(position)
                if field.metadata == DATES:
                    microseconds = column.cast(pa.int64()).cast(pa.float64(), safe=False)
                    column = pc.divide(microseconds, MICROSECONDS_A_DAY)
                table = table.set_column(position, field.name, as_numbers(column, field.name))
        return ArrowColumns(table)

    def read(self, start: int, stop: int) -> np.ndarray:
        batches, ends = self._batches
        pieces = []
        for number in range(bisect_right(ends, start), len(batches)):
            first = ends[number] - len(batches[number])
            pieces.append(batches[number].slice(max(start - first, 0), stop - max(start, first)))
            if number >= bisect_left(ends, stop):
                break
        batch = pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)
        if batch.num_columns == 1 and batch[0].type.id in _FLOATS:  # this copies runs, if at all
            column = batch[0].fill_null(np.nan) if batch[0].null_count else batch[0]
            return column.to_numpy()[:, None]
        return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))

    def view(self, start: int, stop: int, picks: Ints | None = None) -> View:
        if len(self._batches[0]) > 1:
            joined = self.table.slice(start, stop - start).combine_chunks()
            return ArrowColumns(joined).view(0, stop - start, picks)
        rows = slice(start, stop) if picks is None else start + picks
        if self.has_null[rows].any():
            copy = Arrays([self.read(start, stop)])
            return View(copy, slice(0, stop - start) if picks is None else picks)
        return View(self._arrays, rows)

    def names_with_nulls(self) -> list[str]:
        return [name for name, column in zip(self.names, self.table.columns) if column.null_count]

    @cached_property
    def has_null(self) -> np.ndarray:
        """Whether Arrow marks each row as lacking a value. It does not mark a NaN."""
        marks = [column.is_null() for column in self.table.columns if column.null_count]
        return np.asarray(reduce(pc.or_, marks)) if marks else np.zeros(len(self.table), bool)

    @cached_property
    def _arrays(self) -> Arrays:
        return Arrays([_memory_of(column)[:, None] for column in self._batches[0][0].columns])

    @cached_property
    def _batches(self) -> tuple[list[pa.RecordBatch], list[int]]:
        batches = [batch for batch in self.table.to_batches() if len(batch)]
        return batches, list(accumulate(map(len, batches)))


@dataclass(frozen=True, eq=False)
class MatrixColumns(Columns):
    """Some columns of a matrix. They are taken out tile by tile, which saves a copy."""

    names: Sequence[str]
    matrix: np.ndarray
    columns: Ints | None = None
    is_stored = True

    @property
    def width(self) -> int:
        return len(self.names)

    def take(self, which: slice | Ints) -> MatrixColumns:
        matrix = self.matrix
        if isinstance(which, slice) or is_by_row(matrix) or len(which) < FEW_ROWS:
            return replace(self, matrix=matrix[which])
        taken = np.empty((len(which), matrix.shape[1]), matrix.dtype, order="F")
        for column, into in zip(matrix.T, taken.T):
            column.take(which, out=into, mode="clip")  # "clip" writes without a buffer
        return replace(self, matrix=taken)

    def column(self, position: int) -> pa.ChunkedArray:
        return pa.chunked_array([arrow_numbers(self.matrix[:, position])])

    def numbers(self, positions: Sequence[int]) -> MatrixColumns:
        names = [self.names[position] for position in positions]
        if np.all(np.diff(positions) == 1):
            return MatrixColumns(names, self.matrix[:, positions[0] : positions[-1] + 1])
        return MatrixColumns(names, self.matrix, np.array(positions))

    def read(self, start: int, stop: int) -> np.ndarray:
        rows = self.matrix[start:stop]
        if self.columns is None:
            return rows
        return rows.take(self.columns, axis=1) if is_by_row(rows) else rows.T[self.columns].T

    def names_with_nulls(self) -> list[str]:
        return []

    def view(self, start: int, stop: int, picks: Ints | None = None) -> View:
        matrices = [self.matrix[start:stop]]
        if self.columns is not None:
            runs = np.split(self.columns, np.flatnonzero(np.diff(self.columns) != 1) + 1)
            matrices = [matrices[0][:, run[0] : run[-1] + 1] for run in runs]
        return View(Arrays(matrices), slice(0, stop - start) if picks is None else picks)


@dataclass(frozen=True, eq=False)
class SparseColumns(Columns):
    names: Sequence[str]
    matrix: csr_array

    @property
    def width(self) -> int:
        return self.matrix.shape[1]

    @property
    def n_entries(self) -> int:
        return self.matrix.nnz

    def take(self, which: slice | Ints) -> SparseColumns:
        return replace(self, matrix=self.matrix[which])

    def column(self, position: int) -> pa.ChunkedArray:
        return pa.chunked_array([self.matrix[:, [position]].toarray().ravel()])

    def numbers(self, positions: Sequence[int]) -> SparseColumns:
        matrix = self.matrix if len(positions) == self.width else self.matrix[:, positions]
        return SparseColumns([self.names[position] for position in positions], matrix)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.matrix[start:stop].toarray()

    def names_with_nulls(self) -> list[str]:
        return []


@dataclass(frozen=True, eq=False)
class PickedColumns(Columns):
    """Some rows of a group, such as a fold. They are gathered only as they are read."""

    whole: ArrowColumns | MatrixColumns
    picks: Ints
    is_stored = True

    @property
    def names(self) -> Sequence[str]:
        return self.whole.names

    @property
    def width(self) -> int:
        return self.whole.width

    def take(self, which: slice | Ints) -> PickedColumns:
        return replace(self, picks=self.picks[which])

    def column(self, position: int) -> pa.ChunkedArray:
        return self.whole.column(position).take(self.picks)

    def numbers(self, positions: Sequence[int]) -> PickedColumns:
        return replace(self, whole=self.whole.numbers(positions))

    def read(self, start: int, stop: int) -> np.ndarray:
        first, end, picks = self._span(start, stop)
        if isinstance(self.whole, ArrowColumns) and end - first < 2 * FEW_ROWS:
            return np.asfortranarray(self.whole.read(first, end)[picks])  # as larger reads are
        return self.whole.take(slice(first, end)).take(picks).read(0, len(picks))

    def view(self, start: int, stop: int) -> View:
        return self.whole.view(*self._span(start, stop))

    def names_with_nulls(self) -> list[str]:
        return self.whole.names_with_nulls()

    @property
    def has_null(self) -> np.ndarray:
        return self.whole.has_null[self.picks]  # type: ignore[union-attr]

    def _span(self, start: int, stop: int) -> tuple[int, int, Ints]:
        """The stretch of the whole that holds these rows, and their places in it."""
        picks = self.picks[start:stop]
        first = int(picks.min())
        return first, int(picks.max()) + 1, picks - first


NamedColumns = ArrowColumns | MatrixColumns | SparseColumns | PickedColumns
_FLOATS = pa.float32().id, pa.float64().id


def picked(group: NamedColumns, which: Ints) -> NamedColumns:
    """As `group.take`, but without a copy of dense columns."""
    if isinstance(group, ArrowColumns):
        is_whole = len(group._batches[0]) == 1
        return PickedColumns(
            group if is_whole else ArrowColumns(group.table.combine_chunks()), which
        )
    return PickedColumns(group, which) if isinstance(group, MatrixColumns) else group.take(which)


def _memory_of(column: pa.Array) -> np.ndarray:
    """The values without a copy. Those at nulls are arbitrary."""
    end = column.offset + len(column)
    return np.frombuffer(column.buffers()[1], column.type.to_pandas_dtype(), end)[column.offset :]


def arrow_numbers(values: np.ndarray) -> pa.Array:
    """Arrow has no long doubles and no foreign byte order."""
    is_plain = values.dtype.isnative and values.itemsize <= 8
    return pa.array(values if is_plain else values.astype(float))


def as_numbers(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """Convert booleans, decimals and the like to a plain number type."""
    type_ = value_type(column.type)
    if column.null_count == len(column):
        return pa.chunked_array([pa.nulls(len(column), pa.float64())])
    if kind_of_arrow(type_) is not Kind.NUMBER:
        raise ValueError(
            f"Column {name!r} should hold numbers, but has values of type {type_} "
            f"such as {column.drop_null()[0].as_py()!r}. Convert it to numbers in all the data."
        )
    plain = pa.int8() if pa.types.is_boolean(type_) else pa.float64()
    return column.cast(type_).cast(plain, safe=False)
