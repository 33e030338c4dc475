"""The one pass, with a summary for each group."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..linalg.columns import Indicators
from ..linalg.lapack import Floats, Ints
from ..linalg.stacked import Stack
from ..messages import Message, Option
from ..model.schema import Schema
from ..model.terms import Piece
from .by import by_group, groups_in
from .chunk import Chunk
from .running.capacity import require_memory
from .summarize import ABSORBED_VALUES, Summarize, Summarized, require_few_levels

LARGE_GROUP = 4_000_000  # rows × columns² beyond which a call of the usual kernel pays
COPIES = 6  # of the summary: partial results that wait, their merge, and the work on a chunk


@dataclass(frozen=True, eq=False)
class SummarizeBy(Summarize):
    """Each part's rows become a `Stack`."""

    def chunk(self, chunk: Chunk) -> dict[Any, Any] | None:
        assert self.schema.by is not None
        terms, pieces = chunk.encode(self.schema.terms)
        require_few_levels(terms)
        targets, target_pieces, weights, _ = self.outcome(chunk, terms, pieces)
        schema, pieces = replace(self.schema, terms=terms, targets=targets), pieces + target_pieces
        labels, codes = groups_in(chunk.table, self.schema.by)
        self._require_room(len(labels), schema.width)
        members, sizes = by_group(codes)
        is_small = sizes * schema.width**2 < LARGE_GROUP
        ends, stacks = np.cumsum(sizes), []
        if is_small.any() and chunk.n_rows * schema.width > ABSORBED_VALUES:
            halves = np.array_split(members, 2)  # by group, so that they have little to merge
            return self.combine(*(self.chunk(chunk.take(half)) or {} for half in halves))

        for group in np.flatnonzero(~is_small):
            own = members[ends[group] - sizes[group] : ends[group]]
            found = self._ungrouped.chunk(chunk.take(own) if len(sizes) > 1 else chunk) or {}
            (scatter,) = self.parts_in(schema, found).values()
            stacks.append(Stack.single(labels[group], scatter))
        if is_small.any():
            block, counts = chunk.block(pieces), _counts(pieces, codes, sizes)[is_small]
            matrix = block.matrix()
            if not np.array_equal(block.order, np.arange(schema.width)):
                matrix = matrix.take(block.order, axis=1)
            members = members[np.repeat(is_small, sizes)]
            small = Stack.of(labels[is_small], members, sizes[is_small], matrix, weights, counts)
            stacks.append(small)
        return {(chunk.part, ()): Summarized(schema, (), Stack.joined(stacks))}

    @property
    def _ungrouped(self) -> Summarize:
        return Summarize(self.schema, self.capacity, self.most_absorbed)

    def _schema_of(self, results: Collection[Any]) -> Schema:
        """Groups that arrive apart can outgrow the memory together."""
        schema = super()._schema_of(results)
        labels = set().union(*(each.scatter.labels for each in results))
        n_held = sum(len(each.scatter) for each in results) // 2  # a holdout may be in many blocks
        self._require_room(len(labels), schema.width, n_held)
        return schema

    def _require_room(self, n_groups: int, width: int, n_held: int = 0) -> None:
        n_parts = self.capacity.n_parts
        sets = f" in {n_parts} sets of rows" if n_parts > 1 else ""
        work = (
            f"{self.schema.by!r} has at least {n_groups:,} groups. Summarising {width:,} columns"
            f"{sets} for each"
        )
        fewer = "Use fewer groups, columns, levels or folds, or take some groups at a time with "
        advice = Message(fewer, Option("filters"), ".")
        needed = 8 * max(n_groups * n_parts, n_held) * width * (width + 3) * COPIES
        require_memory(needed, work, advice, self.capacity.limit)


def _counts(pieces: Sequence[Sequence[Piece]], codes: Ints, sizes: Ints) -> Floats:
    """Each group's rows that have an entry in each column."""
    columns = []
    for piece in (piece for own in pieces for piece in own):
        width = 1 if isinstance(piece, tuple) else piece.width
        if isinstance(piece, Indicators):
            cells = codes[piece.rows] * width + piece.codes[piece.rows]
            columns.append(np.bincount(cells, minlength=len(sizes) * width).reshape(-1, width))
        else:
            columns += [sizes[:, None]] * width
    return np.hstack(columns, dtype=float)
