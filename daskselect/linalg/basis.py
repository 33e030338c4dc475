"""Find the aliased columns of a factor, and solve for the others."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from . import lapack
from .lapack import Floats, Ints
from .scatter import square

WINDOW = 512  # columns; up to this many more than the rows, a square factor costs little
FAR_FROM_ALIASED = 1e-6  # of noise over distance, which is 1 or more for an aliased column


@dataclass(frozen=True, eq=False)
class Basis:
    """Least squares on the columns that do not depend on earlier ones.

    Columns are numbered as in the factor given to `Basis.of`.
    """

    columns: Ints
    aliased: Ints
    factor: Floats  # square, of `columns`
    target: Floats  # its coordinates on the orthonormalised columns
    rss: float
    aliased_coordinates: Floats
    noise: Floats

    @classmethod
    def of(cls, factor: Floats, noise: Floats, max_rank: int) -> Basis:
        """Solve `factor`, target last. `noise` is the rounding level of each of its columns."""
        if factor.shape[1] > 2 * len(factor) + WINDOW + 1:
            return cls._of_wide(factor, noise, max_rank)
        width = factor.shape[1] - 1
        columns, aliased, reduced = np.arange(width), np.arange(0), factor[:width, :width]
        if not are_independent(factor, noise, max_rank):
            factor, is_free = _without_aliased(factor, noise, max_rank)
            columns, aliased = columns[is_free], columns[~is_free]
            reduced = factor.T[np.ix_(columns, columns)].T
        target, coordinates = factor[:, -1][columns], factor[columns[:, None], aliased]
        rss = float(factor[width, width] ** 2)
        return cls(columns, aliased, reduced, target, rss, coordinates, noise)

    @classmethod
    def _of_wide(cls, factor: Floats, noise: Floats, max_rank: int) -> Basis:
        """Look at a few columns at a time, so that memory follows the rows, not the columns."""
        width, columns, step = factor.shape[1] - 1, np.empty(0, np.intp), len(factor) + WINDOW
        for start in range(0, width, step):
            offered = np.r_[columns, start : min(start + step, width), width]
            own = cls.of(square(lapack.triangle(factor[:, offered])), noise[offered], max_rank)
            columns = offered[own.columns]
            if len(columns) >= min(max_rank, len(factor)):
                break
        aliased = np.setdiff1d(np.arange(width), columns)
        whole = lapack.triangle(factor[:, np.r_[columns, aliased]])[: len(columns)]
        signs = np.sign(whole.diagonal() * own.factor.diagonal())
        coordinates = signs[:, None] * whole[:, len(columns) :]
        return cls(columns, aliased, own.factor, own.target, own.rss, coordinates, noise)

    @cached_property
    def inverse(self) -> Floats:
        return lapack.invert(self.factor)

    @cached_property
    def coef(self) -> Floats:
        return lapack.solve(self.factor, self.target)

    @cached_property
    def variances(self) -> Floats:
        """Of the coefficients, for an error variance of 1."""
        return np.einsum("ij,ij->i", self.inverse, self.inverse)

    @cached_property
    def rss_floor(self) -> float:
        """The RSS that rounding alone would leave: a fit at or below it is perfect."""
        inherited = inherited_noise(self.coef[:, None], self.noise[self.columns])[0]
        return max(float(max(self.noise[-1], inherited)) ** 2, np.finfo(float).tiny)

    @cached_property
    def dependencies(self) -> tuple[Floats, Floats]:
        """Each aliased column as a sum of `columns`, with exact zeros for those it can spare; and
        the rounding level of that sum."""
        weights = lapack.solve(self.factor, self.aliased_coordinates)
        inherited = inherited_noise(weights, self.noise[self.columns])
        noise = np.maximum(self.noise[self.aliased], inherited)
        needed = np.abs(weights) / np.sqrt(self.variances)[:, None] > noise
        return np.where(needed, weights, 0.0), noise


def are_independent(factor: Floats, noise: Floats, max_rank: int) -> bool:
    """Whether every column before the target is far from the span of the others, beside its noise.

    It costs O(p²). False proves nothing: only the inverse, at O(p³), settles a close case.
    """
    width = factor.shape[1] - 1
    if width > min(max_rank, len(factor) - 1) or not factor.diagonal()[:width].all():
        return False
    probes = lapack.random_probes(width) * noise[:width, None]
    amplified = lapack.solve(factor[:width, :width], probes, transposed=True)
    return bool(np.abs(amplified).max(initial=0.0) < FAR_FROM_ALIASED)


def _without_aliased(factor: Floats, noise: Floats, max_rank: int) -> tuple[Floats, np.ndarray]:
    """A square factor in which aliased columns have empty rows, and whether each is not aliased."""
    work, is_free = square(factor), np.ones(factor.shape[1], bool)
    while True:
        _set_aside_small_pivots(work, noise, is_free[:-1], max_rank)
        own = np.flatnonzero(is_free)
        reduced = work.T[np.ix_(own, own)].T
        if are_independent(reduced, noise[own], max_rank):
            return work, is_free[:-1]
        # A column may also be the small difference of large ones, and carry their noise.
        amplified = ~(inherited_noise(lapack.invert(reduced[:-1, :-1]), noise[own[:-1]]) < 1)
        if not amplified.any():
            return work, is_free[:-1]
        culprit = own[amplified.argmax()]
        work[culprit, culprit] = 0.0


def inherited_noise(weights: Floats, noise: Floats) -> Floats:
    """The rounding level of each weighted sum of columns that have this `noise`."""
    products = weights * noise[:, None]
    return np.abs(products, out=products).max(axis=0, initial=0.0)


def _set_aside_small_pivots(work: Floats, noise: Floats, is_free: np.ndarray, limit: int) -> None:
    """Mark each aliased column, and pass what its row holds on to the later columns."""
    while True:
        small = is_free & (np.abs(work.diagonal()[:-1]) <= noise[:-1])
        if limit < len(is_free):
            small[np.flatnonzero(is_free)[max(limit, 0) :]] = True
        if not small.any():
            return
        column = int(small.argmax())
        is_free[column] = False
        row = work[column : column + 1, column + 1 :]
        if row.any():
            lapack.absorb(work[column + 1 :, column + 1 :], row.copy(order="F"))
            row[:] = 0.0
