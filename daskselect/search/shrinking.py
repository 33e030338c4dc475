"""A model that loses terms, at O(p²) a step."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy.linalg import null_space, orth

from ..linalg import lapack
from ..linalg.basis import Basis
from ..linalg.lapack import Floats, Ints, column_norms, orthonormal_rows
from ..linalg.scatter import select_columns
from ..model.objective import Objective
from .moves import Model, Moves
from .projection import Projection

DEPENDENCY_RANK = 1e-9  # relative size of a singular value that is rounding, not a dependency


class Shrinking(Model):
    """Knows what each term is worth to the model: what it alone adds to the others' span."""

    columns: Ints  # the model columns that `basis` numbers
    _df: Ints
    _projection: Projection
    _inflation: Floats | None

    def __init__(
        self, objective: Objective, terms: Iterable[int], keep: Iterable[int] = ()
    ) -> None:
        self._is_free = np.ones(objective.n_terms, bool)
        self._is_free[list(keep)] = False
        super().__init__(objective, terms)

    def _in_play(self) -> list[int]:
        return self.terms

    def _next_change(self) -> float:
        return float(min(self._projection.shares()[self.droppable()], default=0.0))

    def _start(self) -> None:
        self._factor, self.columns = self.objective.factor, np.arange(self.objective.width)
        self._refactor()

    def droppable(self) -> np.ndarray:
        """Whether each term is in the model, is not kept, and is part of no interaction in it."""
        allowed = self.holds & self._is_free
        if len(self._parents):
            allowed[self._parents[self.holds[self._children]]] = False
        return allowed

    def moves(self, allowed: np.ndarray | None = None) -> Moves:
        (terms,) = (self.droppable() if allowed is None else allowed).nonzero()
        change = self._projection.shares()[terms]
        if self.is_perfect:
            change = np.maximum(self._exact_rss + change - self.rss_floor, 0.0)
        change = self.objective.drop_changes(self.holds, terms, change)
        return Moves(self, -1, terms, self._df[terms], change)

    def _move(self, term: int) -> None:
        self.holds[term] = False
        self.n_terms -= 1
        lost = self._projection.remove(term)
        if self._projection.is_stale or self._is_entangled[term]:
            self._refactor()
        else:
            self._set_rss(self._exact_rss + lost)
            self.rank -= int(self._df[term])

    def drop_together(self, terms: list[int]) -> None:
        self.holds[terms] = False
        self.n_terms -= len(terms)
        self._refactor()

    def coef(self) -> Floats:
        """Of every model column; zero where it is aliased or out."""
        coef = np.zeros(self.objective.width)
        coef[self.columns[self.basis.columns]] = self.basis.inverse @ self._projection.residual
        return coef * self.holds[self.objective.coding.term_of]

    def terms_with_coefficients(self) -> Ints:
        return np.unique(self._owners)

    def inflation(self) -> Floats:
        """Each term's variance inflation factor; for several columns, Fox and Monette's
        generalised factor to the power 1 / df, which is on the same scale."""
        if self._is_entangled.any() and self.rank < len(self.basis.columns):
            self._refactor()  # the updates do not follow the levels that terms share
        if self._inflation is None:
            self._inflation = self._inflation_at_refactor()
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self._df > 0, self._inflation / self._projection.shrinkage(), np.inf)

    def _inflation_at_refactor(self) -> Floats:
        basis, inflation = self.basis, np.full(len(self.holds), np.inf)
        design = self.objective.about_constant.X[:, self.columns[basis.columns]]
        inflation[self._owners] = np.maximum(basis.variances * column_norms(design) ** 2, 1.0)
        for term in np.flatnonzero(np.bincount(self._owners) > 1):
            own = self._owners == term
            blocks = design[:, own], basis.inverse[own][::-1].T  # both nearly upper triangular
            logs = sum(np.log(np.abs(lapack.triangle(block).diagonal())) for block in blocks)
            inflation[term] = np.exp(2 * np.mean(logs))
        return inflation

    def _set_rss(self, rss: float) -> None:
        self._exact_rss, self.rss = float(rss), max(float(rss), self.rss_floor)

    def _refactor(self) -> None:
        objective, term_of = self.objective, self.objective.coding.term_of
        stays = self.holds[term_of[self.columns]]
        if self.n_terms < len(self.holds):
            self._factor = select_columns(self._factor, np.flatnonzero(np.append(stays, True)))
        self.columns = self.columns[stays]
        noise = objective.noise[objective.and_target(self.columns)]
        self.basis = basis = Basis.of(self._factor, noise, objective.max_rank)
        self.rank, self.rss_floor = len(basis.columns), basis.rss_floor
        self._set_rss(basis.rss)
        self._inflation = None
        self._owners = term_of[self.columns[basis.columns]]
        self._projection = Projection(self._directions(), self._df, basis.target)

    def _directions(self) -> Floats:
        """The directions of the model's span that would be lost with each term."""
        basis, owners = self.basis, self._owners
        spreads = np.sqrt(basis.variances)[:, None]
        vectors = basis.inverse / spreads
        counts = np.bincount(owners, minlength=len(self.holds))
        self._df, self._is_entangled = counts.copy(), np.zeros(len(self.holds), bool)
        if not len(basis.aliased) and len(owners) == np.count_nonzero(counts):
            return vectors
        needs = basis.dependencies[0] / spreads
        stand_ins = self.objective.coding.term_of[self.columns[basis.aliased]]
        self._is_entangled[owners[needs.any(axis=1)]] = True
        self._is_entangled[stand_ins[needs.any(axis=0)]] = True
        starts, is_used = np.cumsum(counts) - counts, np.ones(len(vectors), bool)
        for term in np.flatnonzero((counts > 1) | (self._is_entangled & (counts > 0))):
            rows = slice(starts[term], starts[term] + counts[term])
            # Aliased columns of other terms would step in for part of this one.
            covered = needs[rows][:, (stand_ins != term) & needs[rows].any(axis=0)]
            covered = covered / column_norms(covered)
            if 2 * counts[term] > len(vectors) + covered.shape[1]:
                # A term with most of the columns: its directions are all that the rest lack.
                weights = orth(covered, DEPENDENCY_RANK) * spreads[rows]
                rest = [np.delete(basis.factor, rows, axis=1), basis.factor[:, rows] @ weights]
                own = orthonormal_rows(np.hstack(rest).T, complement=True)
            elif covered.size:
                own = orthonormal_rows(null_space(covered.T, DEPENDENCY_RANK).T @ vectors[rows])
            else:
                own = orthonormal_rows(vectors[rows])
            self._df[term], vectors[rows][: len(own)] = len(own), own
            is_used[rows][len(own) :] = False
        return vectors if is_used.all() else vectors[is_used]
