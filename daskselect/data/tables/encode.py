"""Lay a table out as the columns of some terms, with levels as sparse indicators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.sparse import csr_array

from ...stats.block import Block
from ...stats.lapack import Floats, Ints
from ...stats.panel import Panel
from ...stats.terms import Cell, Term, join, spans
from .kinds import Kind, kind_of_arrow
from .levels import Levels
from .panels import NamedPanel, SparsePanel
from .table import Table

DENSE_SHARE = 0.08  # fuller than this, BLAS on a densified tile beats sparse products
DENSE_WIDTH = 24  # as it does for this few columns


@dataclass(frozen=True, eq=False)
class _Products(Panel):
    """Products of pairs of numeric columns, formed one tile at a time."""

    factors: Sequence[NamedPanel]
    left: Ints
    right: Ints

    @classmethod
    def of(cls, table: Table, terms: Sequence[Term]) -> _Products:
        factors = table.numbers({name for term in terms for name in term.inputs})
        names = [name for panel in factors for name in panel.names]
        position = {name: number for number, name in enumerate(names)}
        left, right = np.array([[position[name] for name in term.inputs] for term in terms]).T
        return cls(factors, left, right)

    @property
    def width(self) -> int:
        return len(self.left)

    def read(self, start: int, stop: int) -> Floats:
        columns = np.vstack([panel.read(start, stop).T for panel in self.factors], dtype=float)
        return (columns[self.left] * columns[self.right]).T


def read_levels(table: Table, terms: Sequence[Term]) -> dict[str, Levels]:
    names = dict.fromkeys(name for term in terms for name in term.categorical)
    return {name: Levels.of(table, name) for name in names}


def settle_kinds(table: Table, terms: Sequence[Term], untyped: frozenset[str]) -> Sequence[Term]:
    """Mark as categorical the columns of no stated type that turn out to hold text."""
    kinds = {name: kind_of_arrow(table.column(name).type) for name in untyped}
    text = {name for name, kind in kinds.items() if kind in (Kind.TEXT, Kind.CATEGORY)}
    if not text:
        return terms
    return [
        replace(t, categorical=tuple(n for n in t.inputs if n in text or n in t.categorical))
        for t in terms
    ]


def with_observed_cells(term: Term, levels: Mapping[str, Levels]) -> Term:
    """The term with the cells that occur in this chunk."""
    if not term.categorical:
        return term
    declared = levels[term.name].declared if len(term.inputs) == 1 else None
    return replace(term, cells=tuple(_cells(term, levels)[0]), declared_levels=declared)


def encode(
    table: Table,
    terms: Sequence[Term],
    levels: Mapping[str, Levels],
    weights: Floats | None = None,
) -> Block:
    """A block with a column for each cell of each term. A row in no listed cell gets zeros."""
    numeric = [term for term in terms if not term.categorical]
    products = [term for term in numeric if len(term.inputs) > 1]
    named = table.numbers(term.inputs[0] for term in numeric if len(term.inputs) == 1)
    dense: list[Panel] = [panel for panel in named if not isinstance(panel, SparsePanel)]
    sparse = [panel.matrix for panel in named if isinstance(panel, SparsePanel)]
    stored: list[tuple[str, ...]] = [
        (name,) for panel in named if not isinstance(panel, SparsePanel) for name in panel.names
    ]
    if products:
        dense.append(_Products.of(table, products))
    stored += [term.inputs for term in products]
    stored += [(n,) for panel in named if isinstance(panel, SparsePanel) for n in panel.names]

    places: dict[tuple[str, ...], Ints | list[int]] = {k: [n] for n, k in enumerate(stored)}
    grouped = [term for term in terms if term.categorical]
    for term, span in zip(grouped, spans([len(term.cells) for term in grouped])):
        places[term.inputs] = len(stored) + span
        sparse.append(_indicators(table, term, levels))
    if grouped:
        order = join(places[term.inputs] for term in terms)
    else:
        order = np.array([places[term.inputs][0] for term in terms], np.intp)

    matrix = scipy.sparse.hstack(sparse, format="csr") if len(sparse) > 1 else (*sparse, None)[0]
    if matrix is not None:
        n_rows, width = matrix.shape
        if width <= DENSE_WIDTH or matrix.nnz > DENSE_SHARE * n_rows * width:
            dense, matrix = [*dense, SparsePanel((), matrix)] if width else dense, None
    return Block(table.n_rows, dense, matrix, order, weights, table.is_bulk)


def _indicators(table: Table, term: Term, levels: Mapping[str, Levels]) -> csr_array:
    """One entry a row at most: 1, or the numeric input's value, in the column of its cell."""
    cells, codes = _cells(term, levels)
    position = {cell: number for number, cell in enumerate(term.cells)}
    columns = np.array([position.get(cell, -1) for cell in cells], np.intp)[codes]
    numbers = [name for name in term.inputs if name not in term.categorical]
    values = table.floats(numbers[0]) if numbers else np.ones(table.n_rows)
    listed = columns >= 0
    starts = np.concatenate([[0], np.cumsum(listed)])
    return csr_array((values[listed], columns[listed], starts), (table.n_rows, len(term.cells)))


def _cells(term: Term, levels: Mapping[str, Levels]) -> tuple[list[Cell], Ints]:
    """The cells that occur, in stored order, and the one that each row is in."""
    first, *others = (levels[name] for name in term.categorical)
    if not others:
        return [(label,) for label in first.labels], first.codes
    (second,) = others
    pairs, codes = np.unique(first.codes * len(second.labels) + second.codes, return_inverse=True)
    found = zip(*np.divmod(pairs, len(second.labels)))
    return [(first.labels[i], second.labels[j]) for i, j in found], codes
