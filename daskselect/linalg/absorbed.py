"""Categoricals with many levels, kept as means and sparse counts in place of columns.

The rows' scatter about the first one's means is as accurate as any other. What the later ones
explain of that is a difference of squares, so it resolves five digits of a column, not thirteen.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse
from scipy.sparse import csc_array, csr_array
from scipy.sparse.csgraph import connected_components

from .basis import Basis
from .block import Block
from .columns import DenseColumns
from .kernel import EPSILON, factorize, require_finite, require_usable
from .lapack import Floats, Ints, column_norms
from .scatter import ALIAS_TOLERANCE, Keys, Means, Scatter

DETERMINED = 1e-10  # a smaller share of a column's squares is the rounding of that difference
SOLVED = 1e-11  # the residual, beside the column, at which conjugate gradients stop
MAX_ITERATIONS = 50_000  # levels linked in one long chain need as many as there are links


def absorb(block: Block, categoricals: Sequence[tuple[Keys, Ints]]) -> Scatter:
    """Summarise rows by level. Each categorical gives its levels' keys and each row's level."""
    require_usable(block.shift)
    rows = block.matrix(block.shift)
    weights = np.ones(block.n_rows) if block.weights is None else block.weights
    means: list[Means] = []
    codes: list[Ints] = []
    with np.errstate(invalid="ignore", over="ignore"):
        for keys, levels in reversed(categoricals):
            order, ranks = np.argsort(keys), np.empty(len(keys), np.intp)
            ranks[order] = np.arange(len(keys))
            codes.insert(0, own := ranks[levels])
            totals = np.bincount(own, weights).astype(float)
            averaging = csc_array((weights / totals[own], own, np.arange(block.n_rows + 1)))
            means.insert(
                0, Means(keys[order], np.bincount(own), totals, block.shift, averaging @ rows)
            )
        require_finite(column_norms(means[0].offsets))
        rows -= means[0].offsets.take(own, axis=0)
        # A long sum rounds, which would leave a column that is constant within levels unequal to 0.
        if means[0].n_rows.max() > 64:
            rows -= (correction := averaging @ rows).take(own, axis=0)
            means[0] = replace(means[0], offsets=means[0].offsets + correction)
    deviations = factorize(replace(block, groups=[DenseColumns(rows)], sparse=None)).rounded()
    pairs = {
        (i, j): csr_array((weights, (codes[i], codes[j])))
        for i, j in combinations(range(len(codes)), 2)
    }
    if np.any(np.diff(block.order) < 0):
        means = [each.with_columns(lambda values: values.take(block.order, -1)) for each in means]
    return replace(deviations, means=tuple(means), pairs=pairs)


def within(scatter: Scatter) -> Scatter:
    """The scatter that is left once every absorbed effect is fitted."""
    centred, n_levels = scatter.centred, [len(each.keys) for each in scatter.means]
    if scatter.pairs:
        later = LaterEffects(scatter)
        sums, noise = later.orthonormal_sums
        effects = later.solve(sums, noise)
        # This form's error is the square of the solution's.
        centred, _ = later.unexplained(effects.T @ (2 * sums - later.times(effects)))
    # Each set of levels that is cut off from the rest makes one effect redundant. That is the whole
    # count for two categoricals, and a lower bound for more.
    redundant = (
        max(_count_components(scatter.pairs[i, j]) for i in range(j))
        for j in range(1, len(n_levels))
    )
    mean = Means.single(scatter.n_rows, scatter.weight, scatter.shift, scatter.offset)
    n_absorbed = sum(n_levels) - sum(redundant) - 1
    return Scatter(
        (mean,), centred, scatter.log_weight, scatter.counts, {}, n_absorbed, scatter.norms()
    )


def effects_of(scatter: Scatter, weights: csr_array | Floats) -> list[Floats]:
    """Each level's effect on some sums of the columns. A categorical's effects average 0."""
    first, effects = scatter.means[0].offsets @ weights, []
    if scatter.pairs:
        later = LaterEffects(scatter)
        scale = later.norms @ abs(weights) + np.finfo(float).tiny
        solution = scale * later.solve(later.sums @ weights / scale, np.zeros(len(scale)))
        first = first - later.with_first @ solution / scatter.means[0].weights[:, None]
        effects = np.split(solution, np.cumsum([len(each.keys) for each in scatter.means[1:-1]]))
    return [e - m.weights @ e / scatter.weight for e, m in zip([first, *effects], scatter.means)]


@dataclass(frozen=True, eq=False)
class LaterEffects:
    """The normal equations of the absorbed categoricals after the first, with that swept out."""

    scatter: Scatter

    @cached_property
    def with_first(self) -> csr_array:
        pairs = [self.scatter.pairs[0, j] for j in range(1, len(self.scatter.means))]
        return pairs[0] if len(pairs) == 1 else sparse.hstack(pairs, format="csr")

    @cached_property
    def among_later(self) -> csr_array:
        def block(i: int, j: int) -> csr_array:
            if i == j:
                return sparse.diags_array(self.scatter.means[i].weights)
            return self.scatter.pairs[i, j] if i < j else self.scatter.pairs[j, i].T

        later = range(1, len(self.scatter.means))
        return sparse.block_array([[block(i, j) for j in later] for i in later], format="csr")

    @cached_property
    def sums(self) -> Floats:
        """Of each later level's rows, as deviations from the first categorical's means."""
        first, *later = self.scatter.means
        own = np.vstack([each.weights[:, None] * each.offsets for each in later])
        return own - self.with_first.T @ first.offsets

    @cached_property
    def norms(self) -> Floats:
        """Of the shifted columns, which set the rounding of `sums`."""
        first = self.scatter.means[0]
        between = np.einsum("i,ij,ij->j", first.weights, first.offsets, first.offsets)
        return np.hypot(self.scatter.spreads, np.sqrt(between))

    @cached_property
    def basis(self) -> Basis:
        """The columns that are independent within the first categorical's levels."""
        scatter = self.scatter
        noise = ALIAS_TOLERANCE * scatter.norms()
        return Basis.of(np.pad(scatter.centred, ((0, 0), (0, 1))), np.append(noise, 0), len(noise))

    @cached_property
    def orthonormal_sums(self) -> tuple[Floats, Floats]:
        """`sums` of the orthonormalised columns, and their rounding level."""
        basis = self.basis
        noise = 64 * EPSILON * self.norms[basis.columns] @ np.abs(basis.inverse)
        return self.sums[:, basis.columns] @ basis.inverse, noise

    def times(self, effects: Floats) -> Floats:
        first = self.with_first @ effects / self.scatter.means[0].weights[:, None]
        return self.among_later @ effects - self.with_first.T @ first

    def solve(self, sums: Floats, noise: Floats) -> Floats:
        """By conjugate gradients, whose memory follows the pairs of levels that occur."""
        weights = self.among_later.diagonal()[:, None]
        effects, residual = np.zeros_like(sums), sums.copy()
        direction = residual / weights
        size = np.einsum("ij,ij->j", residual, direction)
        for _ in range(MAX_ITERATIONS):
            if not len(open_ := np.flatnonzero(size > (SOLVED + noise) ** 2)):
                return effects
            along = direction[:, open_]
            image = self.times(along)
            step = size[open_] / np.einsum("ij,ij->j", along, image)
            effects[:, open_] += step * along
            residual[:, open_] = left = residual[:, open_] - step * image
            before, size[open_] = size[open_], np.einsum("ij,ij->j", left, left / weights)
            direction[:, open_] = left / weights + size[open_] / before * along
        raise ValueError(
            "The levels of the absorbed columns overlap too little to tell their effects apart. "
            "Absorb fewer columns, or group their levels."
        )

    def unexplained(self, explained: Floats) -> tuple[Floats, float]:
        """The factor of what the effects leave, given the Gram matrix of what they explain of the
        orthonormalised columns; and the least share of a column that they leave."""
        basis, (_, noise) = self.basis, self.orthonormal_sums
        left = np.eye(len(explained)) - (explained + explained.T) / 2
        root, least = np.zeros_like(left), 1.0
        for j in range(len(left)):  # Cholesky, which leaves a row of zeros for a determined column
            row = left[j, j:] - root[:j, j] @ root[:j, j:]
            least = min(least, row[0])
            if row[0] > DETERMINED + noise[j]:
                root[j, j:] = row / np.sqrt(row[0])
        centred = np.zeros((len(self.norms),) * 2, order="F")
        centred[np.ix_(basis.columns, basis.columns)] = root @ basis.factor
        centred[np.ix_(basis.columns, basis.aliased)] = root @ basis.aliased_coordinates
        is_rounding = np.abs(centred) <= DETERMINED * self.scatter.spreads
        centred[is_rounding & (centred.diagonal() == 0)] = 0.0
        return np.asfortranarray(np.triu(centred)), least


def _count_components(pairs: csr_array) -> int:
    n_rows, size = pairs.shape[0], sum(pairs.shape)
    starts = np.pad(pairs.indptr, (0, pairs.shape[1]), "edge")
    graph = csr_array((pairs.data, pairs.indices + n_rows, starts), (size, size))
    return int(connected_components(graph, directed=False, return_labels=False))
