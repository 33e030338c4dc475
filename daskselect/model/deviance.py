"""The objective of a generalised linear model: a quadratic that Newton's method keeps current."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ..linalg.lapack import Floats, Ints
from ..linalg.scatter import Scatter
from .coding import Coding
from .families import Family
from .models import Models
from .objective import Criterion, Objective
from .significance import Test

DRIFT = 0.05  # in the linear predictor; within it, statistics change by well under 2%
SEPARATED = 3e-4  # a step this short that still moves some rows by 1 has no finite end
STRONG = 25.0  # a chi-square that noise does not reach


class Measurement(NamedTuple):
    point: Models
    residuals: Scatter  # weighted, of the point's terms and the working residual
    deviance: float


class GlmData(Protocol):
    """The rows of one fit. Each call is a pass over them."""

    @property
    def family(self) -> Family: ...

    @property
    def sample(self) -> GlmData | None:
        """Some of the rows, held in memory; None if they all are."""

    @property
    def null_intercept(self) -> float:
        """Roughly that of the model with no features."""

    @property
    def null_model(self) -> tuple[float, float] | None:
        """That intercept exactly, and its deviance, if they are known without a pass."""

    @property
    def row_shares(self) -> Floats:
        """For each term, the most that a row holds of a column's variance; 1 if that is unknown."""

    def newton(self, point: Models, terms: frozenset[int]) -> Measurement:
        """Measure the point's columns, on the way to a fit of these terms."""

    def observed(self, point: Models) -> Measurement:
        """With the observed information, where `newton` has the expected."""

    def borrow(self, terms: frozenset[int]) -> Measurement | None:
        """The last measurement of these terms that another training set took. It needs no pass."""

    def deviances(self, models: Models) -> Floats: ...

    def saturated(self, scale: float) -> float:
        """The log-likelihood of a model that fits every row exactly."""


class Solver(Protocol):
    """Fits the models of one set of rows; see `Newton`."""

    data: GlmData
    design: Objective
    coding: Coding

    def fit(self, terms: Iterable[int], among: Iterable[int], change: float | None) -> Deviance: ...

    @property
    def tolerance(self) -> float: ...

    def rough_fits(self, terms: frozenset[int]) -> list[Deviance]: ...

    @property
    def null_deviance(self) -> float: ...

    @property
    def full_scale(self) -> float: ...

    @property
    def saturated(self) -> float: ...

    @property
    def thinnest_shares(self) -> Floats: ...


@dataclass(frozen=True, eq=False)
class Deviance(Objective):
    """The weighted least-squares problem of a Newton step from `point`.

    At a fit, dropping a term raises its RSS by the Wald statistic, and adding one lowers it by the
    score statistic.
    """

    newton: Solver
    point: Models
    residuals: Scatter  # as `stored`, but with the working residual for a target
    deviance: float  # at the point
    terms: frozenset[int]  # of the model that is being fitted
    among: frozenset[int]  # the terms that were measured; the others' columns are zeros
    is_borrowed: bool = False

    is_least_squares: ClassVar[bool] = False
    statistic_name: ClassVar[str] = "chi2"

    @classmethod
    def at(cls, newton: Solver, data: GlmData, point: Models, terms: Any, among: Any) -> Deviance:
        measurement = data.newton(point.in_columns(point.coding.columns_of(sorted(among))), terms)
        return cls.of_measurement(newton, measurement._replace(point=point), terms, among)

    @classmethod
    def of_measurement(
        cls, newton: Solver, measurement: Measurement, terms: Any, among: Any
    ) -> Deviance:
        coding, (point, residuals, deviance) = newton.coding, measurement
        coef = point.coef_of(coding.terms)[:, 0]
        stored = residuals.with_target(1.0, coef, point.intercepts[0])
        own = {"point": point, "residuals": residuals, "deviance": deviance}
        fit = cls.of(coding, stored, False, newton=newton, terms=terms, among=among, **own)
        if point.coding is coding:
            return fit
        # Another training set has other columns. In ours, its point is the solution less the step.
        end, step = fit.solution, Objective.of(coding, residuals, False).solve(terms)
        point = Models(coding, end.intercepts - step.intercepts, end.coef - step.coef)
        return replace(fit, point=point)

    def recoded(self, coding: Coding) -> Deviance:
        own = Objective.of(coding, self.stored, False)
        other = replace(self, coding=coding, scatter=own.scatter, noise=own.noise)
        # These compare the solution with the point, which stays in the columns that it has.
        vars(other).update(gain=self.gain, movement=self.movement, dispersion=self.dispersion)
        return other

    @property
    def design(self) -> Objective:
        return self.newton.design

    @property
    def n(self) -> float:
        return self.design.n

    @cached_property
    def pearson(self) -> float:
        """The sum of squared Pearson residuals at the point."""
        scatter = self.residuals
        return float(scatter.y_centred @ scatter.y_centred + scatter.weight * scatter.y_mean**2)

    @property
    def excess(self) -> float:  # type: ignore[override]
        return self.deviance - self.pearson

    @cached_property
    def solution(self) -> Models:
        return self.solve(self.terms)

    @cached_property
    def dispersion(self) -> float:
        """By Pearson's estimate, where the family has one."""
        if not self.newton.data.family.has_dispersion:
            return 1.0
        rank = np.count_nonzero(self.solution.coef)
        return max(self.pearson - self.gain, 1e-24 * self.scatter.weight) / max(
            self.df_resid(rank), 1
        )

    @cached_property
    def gain(self) -> float:
        """The fall in the deviance that the Newton step promises."""
        return self.distance_to(self.solution)

    def is_near(self, gain: float, change: float = 0.0) -> bool:
        """Whether a step of this gain leaves too small an error, which is about its square, to
        matter to a move of this change."""
        is_short = gain <= DRIFT * np.sqrt(self.scatter.weight * self.dispersion)
        is_slight = not self.has_drifted(4 * gain, change)  # half the way is left for moves
        return is_short or (is_slight and self.newton.data.family.is_canonical)

    @property
    def initial_drift(self) -> float:  # type: ignore[override]
        return 0.0 if self.is_borrowed or self.is_near(self.gain) else self.gain

    def distance_to(self, model: Models) -> float:
        """The weighted sum of squared gaps between its linear predictor and the point's."""
        return _squared_length(self.scatter, model, self.point)

    def deviance_near(self, model: Models) -> float:
        """Of a model near the point, by the quadratic."""
        return float(model.squared_errors(self.coding.terms, self.stored)[0]) + self.excess

    @property
    def step_length(self) -> float:
        """In standard errors."""
        return float(np.sqrt(self.gain / self.dispersion))

    @cached_property
    def movement(self) -> float:
        """The most by which the Newton step could move one row's linear predictor."""
        scatter = self.design.scatter
        return float(
            np.sqrt(
                _squared_length(scatter, self.solution, self.point)
                * scatter.n_rows
                / scatter.weight
            )
        )

    @property
    def is_separated(self) -> bool:
        return self.movement > 0.1 and self.step_length < SEPARATED

    @cached_property
    def separated(self) -> np.ndarray:
        """Whether each model column, and last the intercept, has no finite estimate."""
        if not self.is_separated:
            return np.zeros(self.width + 1, bool)
        step = Objective.of(self.coding, self.residuals, False).solve(self.terms)
        design = self.design.recoded(self.coding)
        reach = design.scatter.x_spreads * np.sqrt(design.scatter.n_rows / design.scatter.weight)
        moved = np.abs(np.append(step.coef[:, 0] * reach, step.intercepts))
        return moved > 1e-3 * min(self.movement, 1.0)

    def confirm(
        self,
        terms: Sequence[int],
        among: Sequence[int] | None = None,
        exact: bool = True,
        change: float = 0.0,
    ) -> Deviance:
        among = range(self.n_terms) if among is None else among
        return self.newton.fit(terms, among, None if exact else change)

    def rough_views(self, terms: Sequence[int]) -> list[Objective]:
        fits = [] if self.is_separated else self.newton.rough_fits(frozenset(terms))
        return [Objective.of(self.coding, fit.stored, False) for fit in fits]

    @property
    def is_well_sampled(self) -> np.ndarray:
        return self.newton.data.row_shares < 1

    def fitted_loss(self, terms: Sequence[int]) -> float:
        """After a Newton step from near the fit, the deviance is right to far more digits."""
        fit = self.confirm(terms, terms, exact=not self.newton.data.family.is_canonical)
        return fit.deviance - fit.gain

    def has_drifted(self, moved: Any, change: float = np.inf) -> Any:
        if self.newton.data.sample is None or self.is_separated:
            return moved > 0
        # What a strong move leaves unaccounted for can outweigh a weak one that follows it.
        swamps = (moved > 25 * change) & (moved**2 > 1e-3 * self.scatter.weight * change)
        most = DRIFT**2 * self.scatter.weight
        if self.newton.data.family.has_dispersion:  # which is estimated anew at each fit
            most = min(most, self.pearson / 100)
        return (moved > most) | swamps

    def has_leverage(self, term: int, change: float) -> bool:
        return change > STRONG * self.dispersion and not self.is_well_sampled[term]

    def drop_changes(self, holds: np.ndarray, terms: Ints, change: Floats) -> Floats:
        """Separation sends Wald's statistic to 0, so the lesser of the other two is taken."""
        if not self.is_separated:
            return change
        changes, held = change.copy(), np.flatnonzero(holds).tolist()
        is_separated = np.isin(terms, self.coding.term_of[self.separated[:-1]])
        for move in np.flatnonzero(is_separated):
            others = [term for term in held if term != terms[move]]
            without = self.confirm(others, held)
            rss = [without.basis(self.coding.columns_of(each)).rss for each in (others, held)]
            changes[move] = max(min(rss[0] - rss[1], without.deviance - self.deviance), 0.0)
        return changes

    def error_factors(self, terms: Ints, change: Floats) -> Floats:
        weights = self.scatter.weight * self.newton.thinnest_shares[terms]
        doubt = 1 + np.minimum(4 * np.sqrt(change / weights), 5)
        if self.is_separated or self.newton.data.sample is None:
            return np.maximum(doubt, 1.25)
        return np.where(doubt > 1.04, doubt, 1)

    def test(self, change: Any, df: Any, rss: Any, rank: Any) -> Test:
        return Test(change / self.dispersion / np.maximum(df, 1), df, np.inf)

    def scale(self, rss: float, rank: int) -> float:
        return super().scale(rss, rank) if self.newton.data.family.has_dispersion else 1.0

    @property
    def full_scale(self) -> float:
        return self.newton.full_scale

    @property
    def null_loss(self) -> float:
        return self.newton.null_deviance

    def measures(self, loss: Any, rank: Any, centred: bool | None = None) -> dict[str, Any]:
        """The share of the deviance explained, AIC and BIC."""
        misfit = loss / self.full_scale - 2 * self.newton.saturated
        n_params = rank + self.coding.intercept
        return {
            "r2": 1 - np.divide(loss, self.null_loss),
            "adj_r2": np.full(np.shape(loss), np.nan)[()],
            "llf": -misfit / 2,
            **{name: misfit + self.penalty(name) * n_params for name in ("aic", "bic")},
        }

    def criterion(self, name: str) -> Criterion:
        ranks = np.arange(self.width + 1)
        return Criterion(
            np.ones(len(ranks)), self.require_full_scale(name) * self.penalty(name) * ranks
        )


def _squared_length(scatter: Scatter, one: Models, other: Models) -> float:
    """The weighted sum of the squared differences between two linear predictors."""
    gap = (one.coef - other.coef)[:, 0]
    at_mean = scatter.x_mean @ gap + (one.intercepts - other.intercepts)[0]
    return float(np.sum((scatter.x_centred @ gap) ** 2) + scatter.weight * at_mean**2)
