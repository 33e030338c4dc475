"""The used rows of one part of one table, and their columns as the kernel takes them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from scipy.sparse import csr_array

from ..io.tables.columns import NamedColumns, SparseColumns
from ..io.tables.labels import distinct_labels, labels_of
from ..io.tables.table import Table
from ..linalg.block import Block
from ..linalg.columns import Columns, Indicators, side_by_side
from ..linalg.lapack import Floats, Ints
from ..model.coding import Coding
from ..model.models import Models
from ..model.products import Part
from ..model.terms import Levels, Piece, Term

DENSE_SHARE = 0.08  # fuller than this, BLAS on a densified tile beats sparse products
DENSE_WIDTH = 24  # as it does for this few columns


@dataclass(frozen=True, eq=False)
class Chunk:
    table: Table
    part: Part = field(default_factory=Part)
    weights: Floats | None = None
    holes: frozenset[str] = frozenset()  # the columns whose missing numbers get an indicator
    text: frozenset[str] = frozenset()  # columns of no stated type that turn out to hold text
    _levels: dict[str, Levels] = field(default_factory=dict, init=False, repr=False)

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    def take(self, which: slice | Ints) -> Chunk:
        weights = None if self.weights is None else self.weights[which]
        return replace(self, table=self.table.take(which), weights=weights)

    def in_part(self, part: Part) -> Chunk:
        other = replace(self, part=part)
        object.__setattr__(other, "_levels", self._levels)
        return other

    def floats(self, name: str) -> Floats:
        return self.table.floats(name)

    def zeroed(self, values: Floats, is_hole: np.ndarray) -> Floats:
        copy = np.frombuffer(pa.allocate_buffer(values.nbytes))  # Arrow reuses pages; malloc faults
        copy[:] = values
        copy[is_hole] = 0.0
        return copy

    def levels(self, name: str) -> Levels:
        if name not in self._levels:
            column, declared = self.table.column(name), None
            distinct, codes = distinct_labels(column)
            order = pc.array_sort_indices(distinct, null_placement="at_start")  # as `sort_cells`
            if pa.types.is_dictionary(column.type) and name not in self.table.text:
                every = labels_of(column.combine_chunks().dictionary).drop_null().unique()
                declared = tuple(every.to_pylist())
            ranks = np.argsort(np.asarray(order))
            self._levels[name] = Levels(
                distinct.take(order).to_pylist(), ranks.take(codes), declared
            )
        return self._levels[name]

    def encode(self, terms: Sequence[Term]) -> tuple[tuple[Term, ...], list[list[Piece]]]:
        """The terms with the cells that occur here, and each one's columns."""
        found = [(term.with_text(self.text) if self.text else term).encode(self) for term in terms]
        return tuple(term for term, _ in found), [pieces for _, pieces in found]

    def block(self, pieces: Sequence[Sequence[Piece]], weights: Floats | None = None) -> Block:
        """Stored columns are read where they lie, and indicators stay sparse if that pays."""
        every = [piece for own in pieces for piece in own]
        names = [piece for piece in every if isinstance(piece, tuple)]
        stored = self.table.numbers({name[0] for name in names if len(name) == 1})
        groups: list[tuple[Columns, list[object]]] = [(g, [(n,) for n in g.names]) for g in stored]
        if pairs := list(dict.fromkeys(name for name in names if len(name) > 1)):
            groups.append((_Products.of(self.table, pairs), [*pairs]))
        groups += [(piece, [id(piece)]) for piece in every if not isinstance(piece, tuple)]

        thin = [group for group, _ in groups if isinstance(group, SparseColumns | Indicators)]
        width, n_entries = sum(g.width for g in thin), sum(g.n_entries for g in thin)
        if width <= DENSE_WIDTH or n_entries > DENSE_SHARE * self.n_rows * width:
            thin = []
        is_thin = set(map(id, thin))
        groups.sort(key=lambda group: id(group[0]) in is_thin)
        starts: dict[object, int] = {}
        start = 0
        for group, keys in groups:
            starts.update(zip(keys, range(start, start + group.width + 1)))
            start += group.width
        order: list[int] = []
        for piece in every:
            if isinstance(piece, tuple):
                order.append(starts[piece])
            else:
                order += range(starts[id(piece)], starts[id(piece)] + piece.width)
        dense = [group for group, _ in groups if id(group) not in is_thin and group.width]
        matrix = _side_by_side(thin) if thin else None
        return Block(
            self.n_rows, dense, matrix, np.array(order, np.intp), weights, self.table.is_bulk
        )

    def predict(self, models: Models) -> Floats:
        """A column for each model's linear predictor."""
        terms, pieces = self.encode(models.coding.terms)
        return self.block(pieces).times(models.coef_of(terms)) + models.intercepts

    def matrix(self, coding: Coding) -> Floats:
        """The rows in a coding's model columns."""
        terms, pieces = self.encode(coding.terms)
        block, (rows, matrix) = self.block(pieces), coding.cell_map(terms)
        return block.matrix() @ matrix[rows[np.argsort(block.order)]]


@dataclass(frozen=True, eq=False)
class _Products(Columns):
    """Products of pairs of numeric columns, formed one tile at a time."""

    factors: Sequence[NamedColumns]
    left: Ints
    right: Ints

    @classmethod
    def of(cls, table: Table, pairs: Sequence[tuple[str, ...]]) -> _Products:
        factors = table.numbers({name for pair in pairs for name in pair})
        names = [name for group in factors for name in group.names]
        position = {name: number for number, name in enumerate(names)}
        left, right = np.array([[position[name] for name in pair] for pair in pairs]).T
        return cls(factors, left, right)

    @property
    def width(self) -> int:
        return len(self.left)

    def read(self, start: int, stop: int) -> Floats:
        columns = np.vstack([group.read(start, stop).T for group in self.factors], dtype=float)
        return (columns[self.left] * columns[self.right]).T


def _side_by_side(groups: Sequence[SparseColumns | Indicators]) -> csr_array:
    """Stored columns come before any indicators."""
    matrices = [group.matrix for group in groups if isinstance(group, SparseColumns)]
    if indicators := [group for group in groups if isinstance(group, Indicators)]:
        matrices.append(side_by_side(indicators))
    return csr_array(matrices[0] if len(matrices) == 1 else sparse.hstack(matrices))
