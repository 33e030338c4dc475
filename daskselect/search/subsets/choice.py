"""What a best-subset search chooses among, in the form that the compiled tree takes."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ...linalg.basis import Basis
from ...linalg.lapack import triangle
from .tree import ColumnInfo, fit, triangulate

# One step of the tree cannot be interrupted, and its cost grows with the cube of the width.
MAX_COLUMNS = 600
# Rotations leave about this much of a unit column that is an exact sum of others.
ROTATION_NOISE = 64 * np.finfo(float).eps
Terms = tuple[int, ...]


class Subset(NamedTuple):
    """A model: its terms in ascending order, its independent columns and its RSS."""

    terms: Terms
    rank: int
    rss: float


class Choice:
    """The choice that is left once the kept terms are projected out, on unit columns.

    Its own terms are numbered by their place in `free`.
    """

    def __init__(
        self,
        factor: np.ndarray,
        terms: Sequence[np.ndarray],
        noise: np.ndarray,
        max_rank: int,
        keep: Collection[int],
        parents: Sequence[Collection[int]] | None,
    ) -> None:
        needs = _ancestors(parents or (), len(terms))
        kept = needs[list(keep)].sum(axis=0) > 0
        kept[list(keep)] = True
        self.kept = np.flatnonzero(kept).tolist()
        others = np.flatnonzero(~kept).tolist()
        order = _joined(terms, self.kept + others)
        n_kept = len(_joined(terms, self.kept))
        if len(order) - n_kept > MAX_COLUMNS:
            raise ValueError(
                f"Best-subset search can choose among at most {MAX_COLUMNS} columns, but there "
                f"are {len(order) - n_kept}. Use forward selection or the lasso, either in its "
                "place or to narrow the features down first."
            )

        norms = np.linalg.norm(factor, axis=0)
        self.target_norm = float(norms[-1])
        self.floor = max(float(noise[-1]) ** 2, sys.float_info.min)
        norms[norms == 0] = norms[-1] = 1.0
        unit = np.ascontiguousarray(factor / norms)
        noise = _shared_noise(unit, order, np.maximum(noise / norms, ROTATION_NOISE))
        # Whether a column that is not kept is aliased depends on the subset, so leave it whole.
        kept_noise = np.where(np.isin(np.arange(len(noise)), order[:n_kept]), noise, 0.0)
        square = triangulate(unit, order, kept_noise)
        self.kept_rank = int(np.count_nonzero(square.diagonal()[:n_kept]))
        self.max_rank = min(max_rank - self.kept_rank, len(order) - n_kept)

        left = np.zeros((len(square) - n_kept, len(norms)))
        left[:, [*order[n_kept:], -1]] = square[n_kept:, n_kept:]
        varies = np.linalg.norm(left, axis=0) > noise
        idle = [term for term in others if not varies[_joined(terms, [term])].any()]
        self.free = [term for term in others if term not in idle and not needs[term, idle].any()]
        self._numbers = {term: number for number, term in enumerate(self.free)}

        order = _joined(terms, self.free)
        width = np.array([len(terms[term]) for term in self.free], np.intp)
        needs = needs[np.ix_(self.free, self.free)]
        nested = np.logical_or(needs.any(axis=0), needs.any(axis=1))
        self.factor = triangulate(left, order, kept_noise)
        self.columns = ColumnInfo(
            np.repeat(np.arange(len(width)), width), noise[order], width, needs, nested
        )

    def own_terms(self, terms: Collection[int]) -> Terms:
        return tuple(sorted({self._numbers[term] for term in terms if term in self._numbers}))

    def with_kept(self, subset: Subset) -> Subset:
        terms = sorted(self.kept + [self.free[term] for term in subset.terms])
        return Subset(tuple(terms), self.kept_rank + subset.rank, subset.rss)

    def mask(self, terms: Terms) -> np.ndarray:
        mask = np.zeros(len(self.free), bool)
        mask[list(terms)] = True
        return mask

    def columns_of(self, terms: Terms) -> np.ndarray:
        return self.mask(terms)[self.columns.term].nonzero()[0]

    def fit(self, terms: Terms) -> Subset | None:
        """Fit a subset, unless it breaks the hierarchy or one of its terms adds no rank."""
        rank, rss = fit(self.factor, self.columns, self.mask(terms))
        return Subset(terms, rank, max(rss, self.floor)) if 0 <= rank <= self.max_rank else None


def _joined(terms: Sequence[np.ndarray], chosen: Iterable[int]) -> np.ndarray:
    return np.array([column for term in chosen for column in terms[term]], np.intp)


def _shared_noise(unit: np.ndarray, order: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Raise the noise of dependent columns, so that whichever comes last is seen to be aliased.

    If ``total = large + small``, the residual of `small` on the others is the rounding of `large`.
    """
    shared, own = noise.copy(), np.append(order, -1)
    basis = Basis.of(triangle(unit[:, own]), noise[own], len(order))
    columns, (weights, inherited) = order[basis.columns], basis.dependencies
    levels = inherited / np.where(weights, np.abs(weights), np.inf)
    shared[order[basis.aliased]] = inherited
    shared[columns] = np.maximum(noise[columns], levels.max(axis=1, initial=0))
    return shared


def _ancestors(parents: Sequence[Collection[int]], n_terms: int) -> np.ndarray:
    """Return a matrix whose [a, b] says that term a needs term b, directly or not."""
    needs = np.zeros((n_terms, n_terms), bool)
    for term, its_parents in enumerate(parents):
        needs[term, list(its_parents)] = True
    for between in np.flatnonzero(needs.any(axis=0) & needs.any(axis=1)):
        needs[needs[:, between]] |= needs[between]
    return needs
