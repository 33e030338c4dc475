"""A scatter for each of many groups, in stacked arrays, so that no work costs a call per group."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from .kernel import require_finite, require_usable
from .lapack import Floats, Ints
from .scatter import ALL_ROWS, Means, Scatter, stack, widened

BATCH_VALUES = 2**17  # taken at a time, so that they stay in cache
PADDING = 1.25  # groups whose sizes are within this factor are padded to one height
WIDE = 96  # columns; with more, a merge that uses the triangles repays a call for each group


@dataclass(frozen=True, eq=False)
class Stack:
    """The first axis of every array is the group. Each group has its own shift, so it keeps its
    digits however far it lies from the others."""

    labels: np.ndarray  # of text, in ascending order
    sizes: Ints
    weights: Floats
    log_weights: Floats
    shifts: Floats
    offsets: Floats
    counts: Floats
    centred: Floats  # (groups, up to as many rows as columns, columns)

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        members: Ints,
        sizes: Ints,
        rows: Floats,
        weights: Floats | None,
        counts: Floats,
    ) -> Stack:
        """Summarise `rows`. `members` numbers them, group after group."""
        starts, width = np.cumsum(sizes) - sizes, rows.shape[1]
        own = np.ones(len(members)) if weights is None else weights[members]
        require_finite(own)
        # The shift is the heaviest row, which turns a constant into 0.
        heaviest = np.flatnonzero(own == np.repeat(np.maximum.reduceat(own, starts), sizes))
        shifts = rows[members[heaviest[heaviest.searchsorted(starts)]]]
        require_usable(shifts)

        factors = np.zeros((len(sizes), min(sizes.max() + 1, 1 + width), 1 + width))
        buckets, roots = (np.log(sizes) / np.log(PADDING)).astype(int), np.sqrt(own)
        with np.errstate(invalid="ignore", over="ignore"):
            for bucket in np.unique(buckets):
                alike = np.flatnonzero(buckets == bucket)
                lines = np.arange(sizes[alike].max())
                for batch in _batches(alike, len(lines) * width):
                    is_real = lines < sizes[batch, None]
                    places = starts[batch, None] + lines * is_real
                    padded = np.empty((*places.shape, 1 + width))
                    padded[..., 0] = 1.0
                    taken = rows.take(members[places], axis=0)
                    np.subtract(taken, shifts[batch, None], out=padded[..., 1:])
                    if weights is None:
                        padded[~is_real] = 0.0
                    else:
                        padded *= (roots[places] * is_real)[..., None]
                    found: Any = np.linalg.qr(padded, "r")
                    factors[batch, : found.shape[1]] = found
            require_finite(np.einsum("gij,gij->j", factors, factors))
        totals = (np.add.reduceat(each, starts) for each in (own, np.log(own)))
        offsets = factors[:, 0, 1:] / factors[:, 0, :1]
        return cls(labels, sizes, *totals, shifts, offsets, counts, factors[:, 1:, 1:])  # type: ignore[call-arg]

    @classmethod
    def single(cls, label: str, scatter: Scatter) -> Stack:
        own = (
            scatter.n_rows,
            scatter.weight,
            scatter.log_weight,
            scatter.shift,
            scatter.offset,
            scatter.counts,
        )
        return cls(
            np.array([label], object), *(np.array([each]) for each in (*own, scatter.centred))
        )

    @classmethod
    def joined(cls, stacks: Sequence[Stack]) -> Stack:
        """Of stacks that share no group."""
        if len(stacks := [each for each in stacks if len(each)]) == 1:
            return stacks[0]
        order = np.argsort(np.concatenate([each.labels for each in stacks]), kind="stable")
        places = np.split(np.argsort(order), np.cumsum([len(each) for each in stacks[:-1]]))
        width, height = stacks[0].width, max(each.centred.shape[1] for each in stacks)
        centred = np.zeros((len(order), height, width))
        for own, each in zip(places, stacks):
            centred[own, : each.centred.shape[1]] = each.centred
        *others, _ = zip(*(each._arrays for each in stacks))
        return cls(*(np.concatenate(each)[order] for each in others), centred)  # type: ignore[call-arg]

    def __len__(self) -> int:
        return len(self.labels)

    def __sizeof__(self) -> int:
        return sum(each.nbytes for each in self._arrays)

    @property
    def width(self) -> int:
        return self.shifts.shape[1]

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def places(self) -> dict[str, int]:
        return dict(zip(self.labels, range(len(self))))

    def scatter(self, number: int) -> Scatter:
        """Of one group."""
        own = slice(number, number + 1)
        means = Means(
            ALL_ROWS, self.sizes[own], self.weights[own], self.shifts[number], self.offsets[own]
        )
        centred = np.asfortranarray(self.centred[number])
        return Scatter((means,), centred, float(self.log_weights[number]), self.counts[number])

    def pooled(self) -> Scatter:
        """Of all the groups, merged in a tree."""
        rest, odd = self, []
        while (half := len(rest) // 2) > 0:
            odd += [rest.scatter(2 * half)] if len(rest) % 2 else []
            rest = rest._take(slice(half))._merge_in_pairs(rest._take(slice(half, 2 * half)))
        total = rest.scatter(0)
        for each in odd:
            total = total.merge(each)
        return total

    def merge(self, other: Stack) -> Stack:
        """Each group's scatter is the merge of those that it has in the two."""
        if np.array_equal(self.labels, other.labels):
            return self._merge_in_pairs(other)
        mine = np.array([label in other.places for label in self.labels], bool)
        theirs = np.array([label in self.places for label in other.labels], bool)
        if not mine.any():
            return Stack.joined([self, other])
        shared = self._take(mine)._merge_in_pairs(other._take(theirs))
        return Stack.joined([shared, self._take(~mine), other._take(~theirs)])

    __add__ = merge

    def rounded(self) -> Stack:
        return self

    def select(self, columns: Ints) -> Stack:
        return self._with_columns(lambda values: values[..., columns])._triangular()

    def spread(self, columns: Ints, width: int) -> Stack:
        """Move the columns to the given ascending places among `width`; the rest are zero."""
        return self if width == self.width else self._with_columns(partial(widened, columns, width))

    def times(self, matrix: csr_array) -> Stack:
        """The scatters of sums of the columns."""

        def summed(values: Floats) -> Floats:
            return (values.reshape(-1, self.width) @ matrix).reshape(*values.shape[:-1], -1)

        return self._with_columns(summed)._triangular()

    @property
    def _arrays(self) -> list[np.ndarray]:
        return [getattr(self, each.name) for each in fields(self)]

    def _take(self, groups: Any) -> Stack:
        return Stack(*(each[groups] for each in self._arrays))

    def _with_columns(self, change: Callable[[Floats], Floats]) -> Stack:
        names = "shifts", "offsets", "counts", "centred"
        changed: dict[str, Any] = {name: change(getattr(self, name)) for name in names}
        return replace(self, **changed)

    def _triangular(self) -> Stack:
        return replace(self, centred=_triangles(self.centred))

    def _merge_in_pairs(self, other: Stack) -> Stack:
        """Each group with the one in its place, about the shift of the heavier."""
        shifts = np.where((self.weights >= other.weights)[:, None], self.shifts, other.shifts)
        keys = np.arange(len(self), dtype=np.uint64)
        first, second = (
            Means(keys, each.sizes, each.weights, shifts, each.offsets + (each.shifts - shifts))
            for each in (self, other)
        )
        means, gaps = first.merge(second)
        if self.width > WIDE:
            centred = np.array([*map(stack, self.centred, gaps[:, None], other.centred)])
        else:
            centred = _triangles(self.centred, gaps[:, None], other.centred)
        log_weights, counts = self.log_weights + other.log_weights, self.counts + other.counts
        totals = means.n_rows, means.weights, log_weights
        return Stack(self.labels, *totals, shifts, means.offsets, counts, centred)


def _triangles(*blocks: Floats) -> Floats:
    """For each group, the factor of its rows in all the blocks."""
    (n_groups, _, width), height = blocks[0].shape, sum(each.shape[1] for each in blocks)
    factors = np.empty((n_groups, min(height, width), width))
    for batch in _batches(np.arange(n_groups), height * width):
        own = slice(batch[0], batch[-1] + 1)
        factors[own] = np.linalg.qr(np.concatenate([each[own] for each in blocks], axis=1), "r")
    return factors


def _batches(groups: Ints, values_each: int) -> list[Ints]:
    step = max(1, BATCH_VALUES // max(values_each, 1))
    return [groups[start : start + step] for start in range(0, len(groups), step)]
