"""Rows held in memory: all if they are few, and else a sample that keeps rare outcomes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ..io.tables.columns import ArrowColumns, NamedColumns, SparseColumns
from ..io.tables.kinds import value_type
from ..linalg.block import cuts
from ..linalg.lapack import Floats
from ..model.products import CrossProducts
from ..model.terms import Number
from .chunk import Chunk
from .reduction import Reduction

SAMPLE_ROWS = 50_000
COMMON = 0.01  # a level has more of the rows than this, and no row has more of a number's variance


@dataclass(frozen=True, eq=False)
class Gather(Reduction[list[Chunk], list[Chunk]]):
    """Every used row."""

    inputs: Collection[str] = ()

    def chunk(self, chunk: Chunk) -> list[Chunk]:
        return [replace(chunk, table=chunk.table.detached())]


@dataclass(frozen=True, eq=False)
class _Drawn:
    chunk: Chunk
    strata: np.ndarray  # each gets an equal share of a sample
    stands_for: Floats  # how many rows each one represents


@dataclass(frozen=True, eq=False)
class Sample:
    drawn: Sequence[_Drawn]
    n_rows: int  # that it is a sample of

    @classmethod
    def of(cls, chunk: Chunk, strata: np.ndarray) -> Sample:
        # One chunk of very many need give only a few rows.
        size = max(SAMPLE_ROWS // 16, chunk.n_rows // 10) if chunk.table.is_bulk else SAMPLE_ROWS
        whole = cls([_Drawn(chunk, strata, np.ones(chunk.n_rows))], chunk.n_rows)
        return whole._thinned(min(size, SAMPLE_ROWS))

    def __add__(self, other: Sample) -> Sample:
        both = Sample([*self.drawn, *other.drawn], self.n_rows + other.n_rows)
        return both._thinned(SAMPLE_ROWS) if both.size > 2 * SAMPLE_ROWS else both

    @property
    def size(self) -> int:
        return sum(each.chunk.n_rows for each in self.drawn)

    def chunks(self) -> list[Chunk]:
        """Weighted so as to stand for all the rows."""
        if self.size == self.n_rows <= SAMPLE_ROWS:
            return [each.chunk for each in self.drawn]
        alike: dict[Any, list[_Drawn]] = {}
        for each in self._thinned(SAMPLE_ROWS).drawn:
            layout = (each.chunk.part, each.chunk.text, *map(_layout, each.chunk.table.groups))
            alike.setdefault(layout, []).append(each)
        joined = map(_joined, alike.values())
        return [c.take(slice(*cut)) for c in joined for cut in cuts(c.n_rows, SAMPLE_ROWS // 4)]

    def _thinned(self, size: int) -> Sample:
        names, strata = np.unique(
            np.concatenate([d.strata for d in self.drawn]), return_inverse=True
        )
        stands_for = np.concatenate([each.stands_for for each in self.drawn])
        shares = stands_for / np.bincount(strata, stands_for)[strata] / len(names)
        chances = np.minimum(size * shares, 1.0) if len(strata) > size else np.ones(len(strata))
        is_kept = np.random.default_rng([self.n_rows, len(strata)]).random(len(strata)) < chances
        drawn, start = [], 0
        for each in self.drawn:
            own = slice(start, start := start + each.chunk.n_rows)
            if len(rows := np.flatnonzero(is_kept[own])):
                chunk = each.chunk if len(rows) == each.chunk.n_rows else each.chunk.take(rows)
                chunk = replace(chunk, table=chunk.table.detached())
                drawn.append(
                    _Drawn(chunk, each.strata[rows], (stands_for[own] / chances[own])[rows])
                )
        return Sample(drawn, self.n_rows)


def largest_row_shares(sample: Sequence[Chunk], products: CrossProducts) -> Floats:
    """For each term, about the most that one of all the rows holds of a column's variance. It is 1
    unless the sample shows the term well: a number with light tails, or levels that are common."""
    schema, scatter = products.schema, products.used_scatter
    weights = np.concatenate(
        [np.ones(c.n_rows) if c.weights is None else c.weights for c in sample]
    )
    shares = np.ones(len(schema.terms))
    is_sparse = any(isinstance(group, SparseColumns) for group in sample[0].table.groups)
    for number, (term, place) in enumerate(zip(schema.terms, schema.places)):
        if term.is_categorical and scatter.counts[place].min() > COMMON * scatter.n_rows:
            shares[number] = 1 / scatter.counts[place].min()
        elif isinstance(term, Number) and len(place) == 1 and not is_sparse:
            values = np.concatenate([term.split(chunk)[0] for chunk in sample])
            squares = (values - scatter.mean[place]) ** 2
            variance = np.sum(scatter.centred[:, place] ** 2) / scatter.weight
            is_alike = abs(np.average(squares, weights=weights) - variance) < variance / 10
            if is_alike and squares.max() < COMMON * squares.sum():
                shares[number] = min(squares.max() / variance / scatter.n_rows, 1.0)
    return shares


def _layout(group: Any) -> Any:
    return group.table.schema.remove_metadata() if isinstance(group, ArrowColumns) else group.width


def _joined(drawn: Sequence[_Drawn]) -> Chunk:
    """A sample is read many times, and a chunk has a fixed cost for each column."""
    chunks = [each.chunk for each in drawn]
    weights = np.concatenate(
        [d.stands_for * (1 if d.chunk.weights is None else d.chunk.weights) for d in drawn]
    )
    groups = [_stacked(each) for each in zip(*(chunk.table.groups for chunk in chunks))]
    table = replace(chunks[0].table, n_rows=len(weights), groups=groups)
    holes = frozenset().union(*(chunk.holes for chunk in chunks))
    return replace(chunks[0], table=table, weights=weights, holes=holes)


def _stacked(groups: Sequence[Any]) -> NamedColumns:
    if not isinstance(first := groups[0], ArrowColumns):
        stack = sparse.vstack if isinstance(first, SparseColumns) else np.vstack
        return replace(first, matrix=stack([group.matrix for group in groups]))
    # Each table has its own dictionaries, whose union could outgrow the type of their codes.
    plain = pa.schema(field.with_type(value_type(field.type)) for field in first.table.schema)
    return ArrowColumns(pa.concat_tables(g.table.cast(plain) for g in groups).combine_chunks())
