"""What a search needs to know: the loss, the test of a move and the criteria."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from ..linalg.basis import Basis, are_independent
from ..linalg.lapack import Floats, Ints
from ..linalg.scatter import ALIAS_TOLERANCE, Scatter, select_columns
from ..messages import Option, refusal
from .coding import Coding
from .models import Models
from .significance import Test, f_test

PENALISED = ("aic", "bic", "adj_r2", "cp")


@dataclass(frozen=True, eq=False)
class Criterion:
    """A criterion in the form `scale[rank] * loss + offset[rank]`, which ranks models alike."""

    scale: np.ndarray
    offset: np.ndarray

    def __call__(self, loss: Any, rank: Any) -> Any:
        return self.scale[rank] * loss + self.offset[rank]


@dataclass(frozen=True, eq=False)
class Objective:
    """Least squares on summarised rows, in the columns of a coding and then the target.

    It is exact for every model. A subclass is a quadratic that holds only near one, and measures
    the rows again in `confirm`. A `rank` never counts a fitted intercept.
    """

    coding: Coding
    scatter: Scatter
    noise: Floats  # the rounding level of each column
    weights_are_counts: bool
    stored: Scatter  # the same rows, with a column for each cell

    is_least_squares: ClassVar[bool] = True
    excess: ClassVar[float] = 0.0  # of a model's loss over its residual sum of squares
    initial_drift: ClassVar[float] = 0.0  # in RSS: how far the fit is from where it was measured
    statistic_name: ClassVar[str] = "f_value"

    @classmethod
    def of(cls, coding: Coding, stored: Scatter, weights_are_counts: bool, **more: Any) -> Self:
        magnitudes = stored.norms()
        if coding.is_identity:
            noise = ALIAS_TOLERANCE * magnitudes
            return cls(coding, stored, noise, weights_are_counts, stored, **more)
        # A level's column is inferred from the others, and so has the rounding of their sum.
        is_level = [term.is_categorical for term in coding.terms for _ in term.cells]
        magnitudes[:-1][is_level] = np.sqrt(stored.weight)
        cells, matrix = coding.cell_map(coding.terms)
        entries = matrix[np.where(stored.x_counts > 0, cells, 0)].tocoo()
        sources = np.append(entries.row, len(cells))
        columns = np.append(entries.col, matrix.shape[1])
        has_one_cell_each = np.array_equal(np.sort(columns), np.arange(matrix.shape[1] + 1))
        if has_one_cell_each and all(entries.data == 1):
            picked = sources[np.argsort(columns)]
            scatter, magnitudes = stored.select(picked), magnitudes[picked]
        else:
            sums = csr_array((np.append(entries.data, 1.0), (sources, columns)))
            scatter, magnitudes = stored.times(sums), magnitudes @ abs(sums)
        return cls(
            coding, scatter, ALIAS_TOLERANCE * magnitudes, weights_are_counts, stored, **more
        )

    def recoded(self, coding: Coding) -> Objective:
        """The same rows in other model columns."""
        return Objective.of(coding, self.stored, self.weights_are_counts)

    # What a quadratic that is only local must replace.

    def confirm(
        self,
        terms: Sequence[int],
        among: Sequence[int] | None = None,
        exact: bool = True,
        change: float = 0.0,
    ) -> Objective:
        """The objective at the fit of these terms, able to test any of `among` (all by default).

        Unless `exact`, it need only be near enough to propose the next move, which will
        `change` the loss by about so much.
        """
        return self

    def rough_views(self, terms: Sequence[int]) -> list[Objective]:
        """Quadratics that judge every term beside these without a pass, each with its own flaws."""
        return []

    @property
    def is_well_sampled(self) -> np.ndarray:
        """Whether those can judge each term. A few rows can decide the test of any other."""
        return np.ones(self.n_terms, bool)

    def fitted_loss(self, terms: Sequence[int]) -> float:
        return self.basis(self.coding.columns_of(terms)).rss

    def has_drifted(self, moved: Any, change: float = np.inf) -> Any:
        """Whether a model that has moved so far in RSS must be confirmed, before a move that
        changes it by so much."""
        return moved < -np.inf  # never, in the shape of `moved`

    def has_leverage(self, term: int, change: float) -> bool:
        """Whether moving this term may take a few rows far, however little the model has moved."""
        return False

    def drop_changes(self, holds: np.ndarray, terms: Ints, change: Floats) -> Floats:
        """What dropping each term costs the model that `holds` marks, given the rise in RSS."""
        return change

    def error_factors(self, terms: Ints, change: Floats) -> Floats:
        """The factor by which each move's change in the loss may differ from that in RSS."""
        return np.ones(len(terms))

    def test(self, change: Any, df: Any, rss: Any, rank: Any) -> Test:
        """Of a change between two models. `rss` and `rank` are the larger one's."""
        return f_test(change, df, rss, self.df_resid(rank))

    def scale(self, rss: float, rank: int) -> float:
        """The estimated error variance."""
        return rss / self.df_resid(rank) if self.df_resid(rank) > 0 else np.nan

    @cached_property
    def null_loss(self) -> float:
        return self.total_squares(self.has_constant)

    def measures(self, loss: Any, rank: Any, centred: bool | None = None) -> dict[str, Any]:
        """R², adjusted R², the log-likelihood, AIC and BIC, as statsmodels defines them."""
        centred = self.has_constant if centred is None else centred
        n, df_resid = self.n, self.df_resid(rank)
        log_weight = 0.0 if self.weights_are_counts else self.scatter.log_weight
        with np.errstate(divide="ignore", invalid="ignore"):
            unexplained = np.divide(loss, self.total_squares(centred))
            df_total = n - centred - self.scatter.n_absorbed
            adjustment = np.divide(df_total, np.where(df_resid > 0, df_resid, np.nan))
            llf = (log_weight - n * (np.log(2 * np.pi * np.divide(loss, n)) + 1)) / 2
        return {
            "r2": 1 - unexplained,
            "adj_r2": 1 - unexplained * adjustment,
            "llf": llf,
            "aic": 2 * (n - df_resid) - 2 * llf,
            "bic": np.log(n) * (n - df_resid) - 2 * llf,
        }

    def criterion(self, name: str) -> Criterion:
        ranks = np.arange(self.width + 1, dtype=float)
        if name == "cp":
            return Criterion(np.ones(len(ranks)), 2 * self.require_full_scale(name) * ranks)
        if name == "adj_r2":
            return Criterion(1 / np.maximum(self.df_resid(ranks), 1e-9), 0.0 * ranks)
        return Criterion(np.exp(self.penalty(name) * np.minimum(ranks / self.n, 1.0)), 0.0 * ranks)

    # What holds for every objective.

    def penalty(self, criterion: str) -> float:
        """For each coefficient."""
        return {"aic": 2.0, "bic": float(np.log(self.n))}[criterion]

    @cached_property
    def full_scale(self) -> float:
        """The full model's error variance, or NaN if that leaves no degree of freedom."""
        if self.is_far_too_wide:
            return np.nan
        full = self.confirm(range(self.n_terms))
        basis = full.basis(np.arange(self.width))
        return full.scale(max(basis.rss, basis.rss_floor), len(basis.columns))

    def require_full_scale(self, criterion: str) -> float:
        if np.isnan(self.full_scale):
            problem = " needs the error variance of the full model, which has as many coefficients"
            advice = " as rows. Use ", Option("criterion", "cv"), "."
            raise refusal(Option("criterion", criterion), problem, *advice)
        return self.full_scale

    @cached_property
    def factor(self) -> Floats:
        """What is left of the columns and the target once any intercept is fitted."""
        return self.scatter.centred if self.coding.intercept else self.scatter.uncentred()

    @property
    def X(self) -> Floats:
        return self.factor[:, :-1]

    @property
    def y(self) -> Floats:
        return self.factor[:, -1]

    @property
    def x_noise(self) -> Floats:
        return self.noise[:-1]

    @property
    def y_noise(self) -> float:
        return self.noise[-1]

    def and_target(self, columns: Ints) -> Ints:
        """Where some model columns, and then the target, stand in `factor` and `noise`."""
        return np.concatenate([columns, [self.width]])

    @property
    def n_terms(self) -> int:
        return len(self.coding.terms)

    @property
    def width(self) -> int:
        """The number of model columns."""
        return len(self.coding.term_of)

    @property
    def n(self) -> float:
        return self.scatter.weight if self.weights_are_counts else self.scatter.n_rows

    @property
    def max_rank(self) -> int:
        """No more columns than this can be independent."""
        return self.scatter.n_rows - self.coding.intercept - self.scatter.n_absorbed

    def df_resid(self, rank: Any) -> Any:
        return self.n - self.coding.intercept - self.scatter.n_absorbed - rank

    @property
    def is_far_too_wide(self) -> bool:
        """So many more columns than rows that counting the independent ones is not worth it."""
        return self.width > max(2 * self.n, 1000)

    @property
    def may_have_aliases(self) -> bool:
        """If not, every term adds something to any others."""
        is_independent = are_independent(self.factor, self.noise, self.max_rank)
        return not (is_independent and self.coding.widths.all())

    @cached_property
    def is_constant(self) -> np.ndarray:
        """Of each model column."""
        return self.scatter.x_spreads <= self.x_noise

    @cached_property
    def own_intercept(self) -> list[int]:
        """The user's column of ones, where it stands in for the intercept."""
        if self.coding.intercept:
            return []
        ones = np.flatnonzero(self.is_constant & (self.scatter.x_mean != 0))
        return self.coding.term_of[ones[:1]].tolist()

    @cached_property
    def has_constant(self) -> bool:
        return self.coding.intercept or bool(self.own_intercept)

    @property
    def about_constant(self) -> Objective:
        """The same objective, with any column of ones that stands in for it made the intercept."""
        if not self.own_intercept:
            return self
        return replace(self, coding=replace(self.coding, intercept=True))

    def total_squares(self, centred: bool) -> float:
        about_zero = 0.0 if centred else self.scatter.weight * self.scatter.y_mean**2
        return float(self.scatter.y_spread**2 + about_zero)

    def basis(self, columns: Ints) -> Basis:
        """Fit these model columns, in this order."""
        with_target = self.and_target(columns)
        factor = select_columns(self.factor, with_target)
        return Basis.of(factor, self.noise[with_target], self.max_rank)

    def intercepts(self, coef: Floats) -> Floats:
        """The best intercept for each column of coefficients."""
        return (self.scatter.y_mean - self.scatter.x_mean @ coef) * self.coding.intercept

    def solve(self, terms: Iterable[int]) -> Models:
        """The least-squares fit of some terms."""
        offered = self.coding.columns_of(sorted(terms))
        basis, coef = self.basis(offered), np.zeros((self.width, 1))
        coef[offered[basis.columns], 0] = basis.coef
        return Models(self.coding, self.intercepts(coef), coef)

    def forced(self, keep: Iterable[int]) -> list[int]:
        """The terms that no search may leave out."""
        return self.coding.with_parents([*keep, *self.own_intercept])

    @property
    def design(self) -> Objective:
        """The columns under the rows' own weights alone, which sets their scale."""
        return self

    def contributions(self, coef: Floats) -> Floats:
        """The centred norm of each term's share of the fitted values."""
        squares = (coef * self.design.scatter.x_spreads) ** 2
        norms = np.sqrt(np.bincount(self.coding.term_of, squares, self.n_terms))
        for term, factor in self.design._own_factors.items():
            norms[term] = np.linalg.norm(factor @ coef[self.coding.columns[term]])
        return norms

    @cached_property
    def _own_factors(self) -> dict[int, Floats]:
        groups = np.flatnonzero(self.coding.widths > 1).tolist()
        return {t: select_columns(self.scatter.centred, self.coding.columns[t]) for t in groups}
