"""The mergeable summary of a set of rows: their means, and a factor of their scatter."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from . import extended, lapack
from .lapack import Floats, Ints

ALIAS_TOLERANCE = 256 * float(np.finfo(float).eps)
"""A residual this small beside a column's uncentred norm is rounding. It covers a sum that a
spreadsheet wrote with 15 digits, and is far below the 5e-8 of NIST's hardest real column."""

Keys = NDArray[np.uint64]
ALL_ROWS: Keys = np.zeros(1, np.uint64)  # the one level of rows that nothing divides


@dataclass(frozen=True, eq=False)
class Means:
    """The weighted means of the rows in each level.

    A mean is held as `shift + offset`, so that the gap between two keeps its digits however far
    both are from zero.
    """

    keys: Keys  # name the levels, in ascending order
    n_rows: Ints
    weights: Floats
    shift: Floats
    offsets: Floats  # (levels, columns)

    @classmethod
    def single(cls, n_rows: int, weight: float, shift: Floats, offset: Floats) -> Means:
        return cls(ALL_ROWS, np.array([n_rows]), np.array([weight], float), shift, offset[None])

    def merge(self, other: Means) -> tuple[Means, Floats]:
        """The means of both sets of rows, and a row for each level that both have.

        This is the merge law: the scatter of the whole is that of the two sets plus that of
        those rows.
        """
        moved = other.offsets + (other.shift - self.shift)
        if self.keys is other.keys or np.array_equal(self.keys, other.keys):
            offsets, gaps = _pooled(self.weights, self.offsets, other.weights, moved)
            n_rows, weights = self.n_rows + other.n_rows, self.weights + other.weights
            return Means(self.keys, n_rows, weights, self.shift, offsets), gaps
        keys, places = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        n_rows = np.bincount(places, np.concatenate([self.n_rows, other.n_rows])).astype(np.intp)
        weights = np.bincount(places, np.concatenate([self.weights, other.weights])).astype(float)
        mine, theirs = places[: len(self.keys)], places[len(self.keys) :]
        offsets = np.empty((len(keys), len(self.shift)))
        offsets[mine], offsets[theirs] = self.offsets, moved
        a, b = n_rows[mine] > self.n_rows, n_rows[theirs] > other.n_rows
        offsets[mine[a]], gaps = _pooled(
            self.weights[a], self.offsets[a], other.weights[b], moved[b]
        )
        return Means(keys, n_rows, weights, self.shift, offsets), gaps

    def with_columns(self, change: Callable[[Floats], Floats]) -> Means:
        return replace(self, shift=change(self.shift), offsets=change(self.offsets))


def _pooled(
    weights: Floats, means: Floats, others: Floats, theirs: Floats
) -> tuple[Floats, Floats]:
    total, gaps = weights + others, theirs - means
    share = (others / total)[:, None]
    pooled = means + gaps * share
    if (lighter := weights < others / 16).any():  # moving nearly all the way would cancel digits
        pooled[lighter] = theirs[lighter] - gaps[lighter] * (weights / total)[lighter, None]
    gaps *= np.sqrt(weights[:, None] * share)
    return pooled, gaps


@dataclass(frozen=True, eq=False)
class Scatter:
    """Rows reduced to `centred`, where `centred.T @ centred` is their scatter about `means[0]`.

    As a rule that is the one mean of all the rows. An absorbed categorical has no columns: it has
    a mean for each level instead, and `pairs` tells how the levels of several overlap.
    """

    means: tuple[Means, ...]
    centred: Floats  # upper triangular, or trapezoidal when rows are few
    log_weight: float  # the sum of the weights' logarithms, for the likelihood
    counts: Floats  # the rows that have an entry in each column, as in a level's indicator
    pairs: Mapping[tuple[int, int], csr_array] = field(default_factory=dict)  # their weights
    n_absorbed: int = 0  # the degrees of freedom of effects that are swept out, less the mean's
    swept: Floats | float = 0.0  # the norm of each column's share of those effects

    @cached_property
    def n_rows(self) -> int:
        return int(self.means[0].n_rows.sum())

    @cached_property
    def weight(self) -> float:
        return float(self.means[0].weights.sum())

    @property
    def shift(self) -> Floats:
        return self.means[0].shift

    @cached_property
    def offset(self) -> Floats:
        return (self.means[0].weights / self.weight) @ self.means[0].offsets

    @cached_property
    def mean(self) -> Floats:
        return self.shift + self.offset

    @cached_property
    def spreads(self) -> Floats:
        """The centred norm of each column."""
        return lapack.column_norms(self.centred)

    # Of a regression, whose one target follows its other columns.

    @property
    def x_centred(self) -> Floats:
        return self.centred[:, :-1]

    @property
    def y_centred(self) -> Floats:
        return self.centred[:, -1]

    @property
    def x_mean(self) -> Floats:
        return self.mean[:-1]

    @property
    def y_mean(self) -> float:
        return self.mean[-1]

    @property
    def x_spreads(self) -> Floats:
        return self.spreads[:-1]

    @property
    def y_spread(self) -> float:
        return self.spreads[-1]

    @property
    def y_swept(self) -> float:
        return np.ravel(self.swept)[-1]

    @property
    def x_counts(self) -> Floats:
        return self.counts[:-1]

    @property
    def y_variance(self) -> float:
        """0 if the target is constant but for rounding."""
        spread = float(np.linalg.norm(self.y_centred))
        return spread**2 / self.weight if spread > ALIAS_TOLERANCE * self.norms()[-1] else 0.0

    def with_target(self, scale: float, coef: Floats, intercept: float) -> Scatter:
        """With `scale * y + X @ coef + intercept` in place of the target."""
        (means,), centred = self.means, self.centred.copy(order="F")
        shift, offsets = means.shift.copy(), means.offsets.copy()
        centred[:, -1] = scale * self.y_centred + self.x_centred @ coef
        shift[-1] = scale * shift[-1] + (self.x_mean @ coef + intercept)
        offsets[:, -1] *= scale
        return replace(self, centred=centred, means=(replace(means, shift=shift, offsets=offsets),))

    def reweighted(self, factor: float) -> Scatter:
        """With every row's weight times this."""
        means = tuple(replace(each, weights=each.weights * factor) for each in self.means)
        return replace(self, centred=self.centred * factor**0.5, means=means)

    def merge(self, other: Scatter) -> Scatter:
        """Law: the scatter of two sets of rows is the merge of theirs, up to rounding."""
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        means, gaps = zip(*map(Means.merge, heavy.means, light.means))
        return Scatter(
            means,
            stack(heavy.centred, gaps[0], light.centred),
            heavy.log_weight + light.log_weight,
            heavy.counts + light.counts,
            {both: heavy._pair(both, means) + light._pair(both, means) for both in heavy.pairs},
        )

    __add__ = merge

    def rounded(self) -> Scatter:
        """In float64. Tiny chunks, and their merges, carry more digits until the pass ends."""
        centred = self.centred.astype(float, order="F", copy=False)
        return self.with_columns(lambda values: values.astype(float, copy=False), centred)

    def norms(self) -> Floats:
        """Of the columns about zero, which sets their rounding error."""
        means = self.means[0]
        between = lapack.column_norms(
            (means.shift + means.offsets) * np.sqrt(means.weights)[:, None]
        )
        return np.hypot(np.hypot(self.spreads, between), self.swept)

    def uncentred(self) -> Floats:
        """A factor of the cross-products about zero."""
        return stack(self.centred, self.mean[None] * np.sqrt(self.weight), self.centred[:0])

    def select(self, columns: Ints) -> Scatter:
        centred = select_columns(self.centred, columns)
        return self.with_columns(lambda values: values[..., columns], centred)

    def spread(self, columns: Ints, width: int) -> Scatter:
        """Move the columns to the given ascending places among `width`; the rest are zero."""
        if width == len(self.shift):
            return self
        widen = partial(widened, columns, width)
        return self.with_columns(widen, widen(self.centred, "F"))

    def times(self, matrix: csr_array) -> Scatter:
        """The scatter of sums of the columns."""
        centred = lapack.triangle(self.centred @ matrix)
        return self.with_columns(lambda values: values @ matrix, centred)

    def with_columns(self, change: Callable[[Floats], Floats], centred: Floats) -> Scatter:
        means = tuple(each.with_columns(change) for each in self.means)
        return replace(self, means=means, centred=centred, counts=change(self.counts))

    def __sizeof__(self) -> int:
        """A cluster goes by this to merge results where they are, and to spill them in time."""
        pairs = sum(2 * each.data.nbytes for each in self.pairs.values())
        return self.centred.nbytes + sum(each.offsets.nbytes for each in self.means) + pairs

    def _pair(self, both: tuple[int, int], wider: tuple[Means, ...]) -> csr_array:
        """The weights of the pairs of two categoricals' levels, among more levels."""
        own, shape = self.pairs[both], tuple(len(wider[each].keys) for each in both)
        if own.shape == shape:
            return own
        rows, columns = (wider[each].keys.searchsorted(self.means[each].keys) for each in both)
        starts = np.zeros(shape[0] + 1, np.intp)
        starts[rows + 1] = np.diff(own.indptr)
        return csr_array((own.data, columns[own.indices], starts.cumsum()), shape)


def merge_all(scatters: Iterable[Scatter]) -> Scatter:
    return reduce(Scatter.merge, scatters)


def widened(columns: Ints, width: int, values: Floats, order: Literal["C", "F"] = "C") -> Floats:
    """The values in these places of a last axis that is `width` long, and zeros in the rest."""
    wide = np.zeros((*values.shape[:-1], width), values.dtype, order)
    wide[..., columns] = values
    return wide


def square(factor: Floats) -> Floats:
    """A square copy of a trapezoidal factor."""
    padded = np.zeros((factor.shape[1],) * 2, order="F")
    padded[: len(factor)] = factor
    return padded


def stack(upper: Floats, rows: Floats, lower: Floats) -> Floats:
    """The factor of two factors and some more rows."""
    if upper.dtype == lower.dtype != float:
        return extended.triangle(np.vstack([upper, rows, lower]))
    if len(upper) + len(rows) + len(lower) < (width := rows.shape[1]):
        return lapack.triangle(np.vstack([upper, rows, lower]))
    merged, rest = square(upper), np.empty((len(rows) + len(lower), width), order="F")
    rest[: len(rows)], rest[len(rows) :] = rows, lower
    lapack.absorb(merged, rest, n_triangular=len(lower))
    return merged


def select_columns(factor: Floats, columns: Ints) -> Floats:
    """The factor of some of a factor's columns, in the order given."""
    n_rows, width = factor.shape
    if len(columns) == 0 or (columns[1:] < columns[:-1]).any() or 2 * n_rows < width:
        return lapack.triangle(factor[:, columns])
    if len(columns) == width:
        return factor
    # The rows of the chosen columns are still triangular: only the others need work.
    chosen = factor.T[columns]
    is_own = np.zeros(width, bool)
    is_own[columns] = True
    kept = square(chosen.compress(is_own[:n_rows], axis=1).T)
    lapack.absorb(kept, chosen.compress(~is_own[:n_rows], axis=1).T)
    return kept
