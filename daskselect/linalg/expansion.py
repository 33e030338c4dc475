"""Give absorbed categoricals their columns, in time that grows with the square of their levels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from . import lapack
from .absorbed import DETERMINED, LaterEffects
from .lapack import Floats, Ints
from .scatter import Means, Scatter, square

LEVELS_AT_ONCE = 32  # enough for BLAS to be quick, and its work grows with it
ACCURATE_SHARE = 1e-5  # of a column that later effects must leave, for it to keep 10 digits


class InaccurateError(ArithmeticError):
    """A column is so nearly determined by the later categoricals that they need columns."""


def expand(scatter: Scatter, places: Sequence[Ints], others: Ints, width: int) -> Scatter:
    """The ordinary scatter, with each level at its place and the columns at `others`.

    The categoricals come in the order of their places.
    """
    first, order = scatter.means[0], np.argsort(places[0])
    weights, means, rest = first.weights[order], first.offsets[order], square(scatter.centred)
    if scatter.pairs:
        later, later_order = LaterEffects(scatter), np.argsort(np.concatenate(places[1:]))
        shares = later.with_first[order][:, later_order].toarray() / weights[:, None]
        means, rest = (
            np.hstack([shares, means]),
            _factor_with_later(later, later_order, shares, weights),
        )
    n_first, size = len(order), len(order) + len(rest)
    factor = np.zeros((size, size))  # with all the levels first, it is triangular at once
    factor[:n_first], factor[n_first:, n_first:] = _between_levels(weights, means), rest
    start, n_levels, n_moved = 0, size - len(others), 0
    for place in places:
        count = int(others.searchsorted(place[0])) - n_moved
        _move_ahead(factor, start, start + n_levels, count)
        start, n_levels, n_moved = (
            start + count + len(place),
            n_levels - len(place),
            n_moved + count,
        )

    shift, offset, counts = np.zeros((3, width))
    shift[others], offset[others], counts[others] = scatter.shift, scatter.offset, scatter.counts
    for place, each in zip(places, scatter.means):
        offset[place], counts[place] = each.weights / scatter.weight, each.n_rows
    centred = np.zeros((size, width), order="F")
    centred[:, np.sort(np.concatenate([*places, others]))] = factor
    mean = Means.single(scatter.n_rows, scatter.weight, shift, offset)
    return Scatter((mean,), centred, scatter.log_weight, counts)


def _between_levels(weights: Floats, means: Floats) -> Floats:
    """The centred factor of the indicators and the means: each level against all later ones."""
    tails = np.cumsum(weights[::-1], dtype=np.longdouble)[::-1]
    later = np.append(tails[1:], np.inf)
    sums = np.cumsum((weights[:, None] * means)[:0:-1], axis=0, dtype=np.longdouble)[::-1]
    gaps = means - np.pad((sums / later[:-1, None]).astype(float), ((0, 1), (0, 0)))
    roots = np.append(np.sqrt(weights * later / tails)[:-1], 0).astype(float)
    indicators = np.triu(np.outer(-roots / later.astype(float), weights), 1)
    np.fill_diagonal(indicators, roots)
    return np.hstack([indicators, roots[:, None] * gaps])


def _factor_with_later(later: LaterEffects, order: Ints, shares: Floats, weights: Floats) -> Floats:
    """Of the later categoricals' indicators and the columns, within the first one's levels."""
    gram = later.among_later[order][:, order].toarray()
    scale, roots = np.sqrt(gram.diagonal()), shares * np.sqrt(weights)[:, None]
    gram = (gram - roots.T @ roots) / np.outer(scale, scale)
    strong = lapack.large_pivots(gram, DETERMINED) if gram.max() > DETERMINED else order[:0]
    root, least_eigenvalue = lapack.cholesky(gram[np.ix_(strong, strong)])

    def coordinates(products: Floats) -> Floats:
        return lapack.solve(root, products[strong], transposed=True)

    explained = coordinates(later.orthonormal_sums[0][order] / scale[:, None])
    left, least_share = later.unexplained(explained.T @ explained)
    # Each categorical has one redundant level. With more, their columns must show which.
    is_tangled = len(strong) != len(order) - (len(later.scatter.means) - 1)
    if is_tangled or min(least_share, 100 * least_eigenvalue) < ACCURATE_SHARE:
        raise InaccurateError
    levels = coordinates(gram) * scale
    stop = 0
    for each in later.scatter.means[1:]:  # indicators sum to 1, which must hold to the last digit
        own = np.arange(stop, stop := stop + len(each.keys))
        spare = np.setdiff1d(own, strong)
        levels[:, spare] -= levels[:, own].sum(axis=1, keepdims=True)
    top = np.hstack([levels, coordinates(later.sums[order] / scale[:, None])])
    return square(lapack.triangle(np.vstack([top, np.pad(left, ((0, 0), (len(order), 0)))])))


def _move_ahead(factor: Floats, first: int, end: int, count: int) -> None:
    """Put the `count` columns from `end` on before those from `first` on, keeping the triangle.

    The rows in between are taken a few at a time, from the last. Each batch hands what it holds of
    the moved columns on to the next.
    """
    if not count:
        return
    factor[:, first : end + count] = np.roll(factor[:, first : end + count], count, axis=1)
    carried, step = factor[end : end + count].copy(), max(LEVELS_AT_ONCE, count)
    for stop in range(end, first, -step):
        start = max(first, stop - step)
        columns = np.r_[first : first + count, start + count : len(factor)]
        batch = lapack.triangle(np.vstack([carried[:, columns], factor[start:stop, columns]]))
        carried[:, columns] = batch[:count]
        factor[start + count : stop + count, : start + count] = 0.0
        factor[start + count : stop + count, start + count :] = batch[count:, count:]
    factor[first : first + count] = carried
