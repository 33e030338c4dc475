"""Test a search's moves with robust or clustered errors, from a few passes over the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from ..linalg.lapack import Floats, Ints, column_norms, orthonormal_rows
from ..messages import Option, refusal
from ..model.fit import Fit
from ..model.objective import Objective
from ..model.robust import Covariance
from ..model.significance import Test
from .moves import Moves, Step

TOLERATED = 0.02  # the error in a statistic that may decide between two features
NO_SCORE = 1e-9  # of the usual variance: what rounding leaves of a column that one cluster fits
TOO_QUIET = 0.5  # of a family's variance: what shows that events are missing
DEPENDENT = 1e-9  # a singular value of unit columns that is rounding

Measure = Callable[[Fit, Fit], Covariance]
"""One pass: the covariance of the first fit's scores, with the residuals of the second."""


@dataclass(frozen=True, eq=False)
class _Sandwich:
    """The scores of the columns in play, at the fit of `terms`, on the orthonormalised columns."""

    objective: Objective
    terms: frozenset[int]
    among: frozenset[int]
    covariance: Covariance
    columns: Floats  # the coordinates of every model column
    target: Floats
    rss: float
    is_exact: bool

    @cached_property
    def meat(self) -> Floats:
        """Without the intercept's row, to which the centred columns are orthogonal."""
        first = len(self.covariance.meat) - len(self.target)
        return self.covariance.meat[first:, first:]

    @cached_property
    def is_unsupported(self) -> np.ndarray:
        """Whether each model column is in the model and rests on one row or cluster. The fit then
        leaves that no error, so that the column would seem certain."""
        scatter, columns, meat = self.objective.scatter, self.columns, self.covariance.meat
        if len(meat) > len(columns):
            along_ones = scatter.x_mean * np.sqrt(scatter.weight) * (not scatter.n_absorbed)
            columns = np.vstack([along_ones, columns])
        variances = np.einsum("ij,ij->j", columns, meat @ columns)
        is_flat = variances < NO_SCORE * column_norms(columns) ** 2 * self.rss / scatter.n_rows
        return is_flat & np.isin(self.objective.coding.term_of, list(self.terms))

    def tests(self, moves: Moves) -> Test:
        """Wald's test of each drop, or the score test of each addition."""
        coding, count = self.objective.coding, self.covariance.n_clusters
        tests = np.zeros((2, len(moves)))
        for move, directions in enumerate(self._directions(moves)):
            if count and moves.df[move] >= count:
                raise _too_few_clusters(coding.names[moves.terms[move]], moves.df[move], count)
            scores, variance = directions @ self.target, directions @ self.meat @ directions.T
            if moves.sign > 0:  # about their mean, as they are at the fit of the larger model
                variance -= np.outer(scores, scores) / ((count or self.objective.n) - 1)
                variance = self._filled(variance)
            solution, _, rank, _ = np.linalg.lstsq(variance, scores, rcond=1e-12)
            q = max(int(rank), 1)
            small_sample = (count - q) / (count - 1) if count else 1.0
            tests[:, move] = abs(scores @ solution) * small_sample / q, q
        return Test(tests[0], tests[1], count - tests[1] if count else np.full(len(moves), np.inf))

    def _filled(self, variance: Floats) -> Floats:
        """With the family's own variance wherever the scores show far less. A thin level that
        happens to have no events has hardly any residuals, and would seem certain."""
        if self.objective.is_least_squares:
            return variance
        usual, (sizes, axes) = min(1.0, self.rss / self.objective.n), np.linalg.eigh(variance)
        # Few clusters alone bring the least eigenvalue down so far, which the F test allows for.
        by_chance = (1 - np.sqrt(len(sizes) / (self.covariance.n_clusters or np.inf))) ** 2
        return axes * np.where(sizes < TOO_QUIET * by_chance * usual, usual, sizes) @ axes.T

    def _directions(self, moves: Moves) -> list[Floats]:
        """Orthonormal rows that span what each move's term has beside the model's other columns."""
        coding, held = self.objective.coding, self.objective.coding.columns_of(moves.model.terms)
        units = self.columns / np.maximum(column_norms(self.columns), np.finfo(float).tiny)
        basis = self.objective.basis(held)
        span, triangle = np.linalg.qr(units[:, held[basis.columns]])
        own = [coding.columns[term] for term in moves.terms]
        if moves.sign > 0:
            return [
                _leading(units[:, each] - span @ (span.T @ units[:, each]), df)
                for each, df in zip(own, moves.df)
            ]
        tested = [each[~self.is_unsupported[each]] for each in own]
        if not len(basis.aliased):
            inverse = np.linalg.solve(triangle, span.T)
            return [orthonormal_rows(inverse[held.searchsorted(each)]) for each in tested]
        others = (units[:, np.setdiff1d(held, each)].T @ span for each in tested)
        return [(span @ null_space(each, DEPENDENT)).T if len(each) else span.T for each in others]


class RobustTests:
    """Proposes moves on the scores of an earlier model, for as long as that cannot change them."""

    def __init__(self, measure: Measure, is_cheap: bool) -> None:
        self._measure, self._is_cheap = measure, is_cheap
        self._last: _Sandwich | None = None
        self._statistics: dict[int, float] = {}  # of the terms that have moved
        self.unsupported: dict[str, None] = {}  # the columns that left a test

    def decide(self, pick: Callable[[Moves], Step | None], moves: Moves) -> Step | None:
        """What `pick` makes of the moves under robust tests. Only exact ones end a search."""
        model, last = moves.model, self._last
        terms = frozenset(model.terms)
        among = terms if moves.sign < 0 else frozenset(range(len(model.holds)))
        if last is None or not among <= last.among or (self._is_cheap and terms != last.terms):
            last = self._measured(model.objective, terms, among, exact=False)
        step = pick(tested := replace(moves, given=last.tests(moves)))
        is_exact = terms == last.terms and last.is_exact
        if not is_exact and not (step and self._is_safe(step, tested, pick, last)):
            last = self._measured(model.objective, terms, among, exact=True)
            step = pick(replace(moves, given=last.tests(moves)))
        if step and step.term is not None:
            self._statistics[step.term] = np.nan_to_num(step.test.f * step.test.df)
        return step

    def _is_safe(
        self, step: Step, moves: Moves, pick: Callable[..., Step | None], last: _Sandwich
    ) -> bool:
        """Whether the step stands although the statistics may be off by what has moved since."""
        model = moves.model
        moved = sum(self._statistics.get(term, 0.0) for term in last.terms ^ {*model.terms})
        count = last.covariance.n_clusters or last.objective.scatter.n_rows / 4
        error = 2 * (moved + 2 * np.sqrt(moved)) / count + 2 * abs(model.rss / last.rss - 1)
        if model.objective.has_drifted(abs(model.rss - last.rss)):
            return False
        f_values, *df = moves.tests()
        worse = np.where(moves.terms == step.term, (1 + error) ** -moves.sign, 1.0)
        other = pick(replace(moves, given=Test(f_values * worse, *df)))
        return error <= TOLERATED or (other is not None and other.term == step.term)

    def _measured(
        self, objective: Objective, terms: frozenset[int], among: frozenset[int], exact: bool
    ) -> _Sandwich:
        objective = objective.confirm(sorted(terms), sorted(among), exact)
        coding, order = objective.coding, [*sorted(terms), *sorted(among - terms)]
        offered, fit = coding.columns_of(order), Fit.of(objective, sorted(terms))
        basis = objective.basis(offered)
        columns = np.zeros((len(basis.columns), objective.width))
        columns[:, offered[basis.columns]] = basis.factor
        columns[:, offered[basis.aliased]] = basis.aliased_coordinates
        covariance = self._measure(fit if among == terms else Fit.of(objective, order), fit)
        is_exact = exact or objective.is_least_squares
        self._last = last = _Sandwich(
            objective, terms, among, covariance, columns, basis.target, fit.rss, is_exact
        )
        names = np.array(coding.column_names)[last.is_unsupported]
        self.unsupported |= dict.fromkeys(names.tolist())
        return last


def _leading(vectors: Floats, count: Ints) -> Floats:
    return np.linalg.svd(vectors, full_matrices=False)[0][:, :count].T


def _too_few_clusters(name: str, n_columns: int, n_clusters: int) -> ValueError:
    problem = f"{name!r} has {n_columns:,} columns, which {n_clusters:,} clusters cannot test. "
    keep = "Force it in with ", Option("keep", [name])
    absorb = ", or take it as a fixed effect with ", Option("absorb", [name])
    return refusal(problem, *keep, *absorb, ".")
