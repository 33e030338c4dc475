"""Newton's method, in as few passes as each question allows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..linalg import lapack
from ..linalg.lapack import Floats
from .deviance import DRIFT, SEPARATED, Deviance, GlmData
from .models import Models
from .objective import Objective

# A fit must be right to 1e-4 of a standard error. A Newton step leaves far less than its length,
# and one of Fisher scoring some share of it. Rows in memory are cheap enough to go on.
EXACT, EXACT_BY_SCORING, EXACT_IN_MEMORY = 1e-3, 5e-5, 1e-6
FAR_OFF = 0.5  # in a row's linear predictor; a separated row moves by 1 or more in each step
MAX_ITERATIONS = 100
FEW_COLUMNS = 16  # cost little beside a pass's fixed work
FRACTIONS = np.r_[4.0 ** np.arange(-24, -1), 2.0 ** np.arange(-3, 6)]  # of a step, to try at once
CACHE_BYTES, RECENT = 2**27, 6


class Newton:
    """Fits any of the models of one set of rows, each from the nearest that it has fitted."""

    def __init__(self, data: GlmData, design: Objective) -> None:
        self.data, self.design, self.coding = data, design, design.coding
        self._fits: dict[frozenset[int], Deviance] = {}
        self._sample_fits: dict[frozenset[int], Models] = {}
        self._widest: Deviance | None = None  # the last fit at which every term was measured

    def fit(
        self, terms: Iterable[int], among: Iterable[int], change: float | None = None
    ) -> Deviance:
        """Exactly, or else nearly enough to judge a move of this `change` in the deviance."""
        terms = frozenset(map(int, terms))
        among = terms.union(among)
        fit = self._fits.get(terms)
        if fit is None and (fit := self._borrow(terms)):
            self._fits[terms] = fit
        if fit is None or not self._has_converged(fit, change):
            fit = self._iterate(terms, among, change)
        if not among <= fit.among:
            fit = Deviance.at(self, self.data, fit.solution, terms, among)
        self._fits.pop(terms, None)
        self._fits[terms] = fit
        self._widest = fit if len(fit.among) == self.design.n_terms else self._widest
        if len(self._fits) > max(RECENT, CACHE_BYTES // (32 * len(fit.stored.shift) ** 2)):
            del self._fits[next(iter(self._fits))]
        return fit

    def rough_fits(self, terms: frozenset[int]) -> list[Deviance]:
        """Of every term, without a pass. The last such fit misses the link's curvature since, and
        the sample misses rare rows."""
        if (sample := self._drawn) is None or self._widest is None:
            return []
        point = self._fit_sample(sample, terms, self._start(terms))
        return [self._widest, Deviance.at(self, sample, point, terms, self._widest.among)]

    def start(self) -> Deviance:
        """An objective to hand to a search. Nothing is measured until the search confirms it."""
        design, point = self.design, self._null_point()
        known = design.coding, design.scatter, design.noise, False, design.stored
        return Deviance(*known, self, point, design.stored, np.nan, frozenset(), frozenset())

    @property
    def tolerance(self) -> float:
        """The length of a step, in standard errors, after which a fit is final."""
        if self.data.sample is None:
            return EXACT_IN_MEMORY
        return EXACT if self.data.family.is_canonical else EXACT_BY_SCORING

    @cached_property
    def null_deviance(self) -> float:
        if self.design.has_constant and self.data.null_model:
            return self.data.null_model[1]
        null = self.fit(self.design.own_intercept, ())
        return null.deviance - null.gain

    @cached_property
    def full_scale(self) -> float:
        if not self.data.family.has_dispersion:
            return 1.0
        if self.design.df_resid(self.design.width) < 1:
            return np.nan
        return self.fit(range(self.design.n_terms), ()).dispersion

    @cached_property
    def saturated(self) -> float:
        """What turns a deviance into a likelihood. With a dispersion, criteria do without it."""
        return 0.0 if self.data.family.has_dispersion else self.data.saturated(1.0)

    @cached_property
    def thinnest_shares(self) -> Floats:
        """For each term, the least share of the rows that one of its 0/1 columns sets apart."""
        mean, shares = self.design.scatter.x_mean, np.ones(self.design.n_terms)
        np.minimum.at(shares, self.coding.term_of, np.where(self._is_binary, mean * (1 - mean), 1))
        return shares

    @cached_property
    def _variances(self) -> Floats:
        return self.design.scatter.x_spreads**2 / self.design.scatter.weight

    @cached_property
    def _is_binary(self) -> np.ndarray:
        mean = self.design.scatter.x_mean
        return np.isclose(self._variances, mean * (1 - mean), 1e-6, 0) & (self._variances > 0)

    @cached_property
    def _reach(self) -> Floats:
        """How far a row can lie from the mean of each column."""
        shares = self.data.row_shares[self.coding.term_of] * self.design.scatter.n_rows
        return np.where(self._is_binary, 1.0, np.sqrt(self._variances * shares))

    @property
    def _drawn(self) -> GlmData | None:
        """The sample, unless it has none of these rows or all."""
        return None if self.data.sample is self.data else self.data.sample

    def _null_point(self) -> Models:
        intercept = self.data.null_intercept * self.coding.intercept
        return Models(self.coding, np.array([intercept]), np.zeros((self.design.width, 1)))

    def _borrow(self, terms: frozenset[int]) -> Deviance | None:
        """On many rows, the fits of two training sets are so close that one pass serves both."""
        if (measurement := self.data.borrow(terms)) is None:
            return None
        measured = map(self.coding.names.index, measurement.point.coding.names)
        fit = Deviance.of_measurement(self, measurement, terms, terms.union(measured))
        return replace(fit, is_borrowed=True) if np.isfinite(fit.deviance) else None

    def _nearest(self, terms: frozenset[int]) -> Deviance | None:
        recent = [fit for fit in list(self._fits.values())[-RECENT:] if terms <= fit.among]
        recent += [self._fits[terms]] if terms in self._fits else []
        return min(recent, key=lambda fit: len(fit.terms ^ terms), default=None)

    def _start(self, terms: frozenset[int]) -> Models:
        nearest = self._nearest(terms)
        point, sample = self._null_point(), self.data.sample
        if nearest is not None and terms:
            guess = nearest.solve(terms)
            distance = nearest.distance_to(guess) / nearest.scatter.weight
            if not nearest.is_separated and distance < 1:
                return guess if distance < DRIFT else self._with_curvature(nearest, terms, guess)
            # So far off, the quadratic says little, and its guess may be worse than none.
            deviances = (sample or self.data).deviances(Models.joined([guess, point]))
            if deviances[0] <= deviances[1]:
                return guess
        return point if sample is None or not terms else self._fit_sample(sample, terms, point)

    def _with_curvature(self, last: Deviance, terms: frozenset[int], guess: Models) -> Models:
        """The sample's two fits have much the same error, so the move between them is sound."""
        sample, start = self._drawn, last.solution
        if sample is None or not last.is_well_sampled[sorted(terms | last.terms)].all():
            return guess
        before = self._fit_sample(sample, last.terms, start)
        after = self._fit_sample(sample, terms, guess)
        is_in = np.isin(self.coding.term_of, list(terms))[:, None]
        error = before.coef - start.coef
        at_mean = last.scatter.x_mean @ (error * ~is_in) * self.coding.intercept
        intercepts = after.intercepts - (before.intercepts - start.intercepts) - at_mean
        return Models(self.coding, intercepts, after.coef - error * is_in)

    def _fit_sample(self, sample: GlmData, terms: frozenset[int], start: Models) -> Models:
        if terms not in self._sample_fits:
            self._sample_fits[terms] = self._iterate_on_sample(sample, terms, start)
        return self._sample_fits[terms]

    def _iterate_on_sample(self, sample: GlmData, terms: frozenset[int], point: Models) -> Models:
        """A slight ridge keeps a level that is separated only in the sample from running off."""
        columns = self.coding.columns_of(sorted(terms))
        roots = np.sqrt(np.where(self._is_binary, 1.0, self._variances))[columns]
        ridge = np.c_[np.diag(np.where(roots > 0, roots, 1.0)), np.zeros(len(columns))]
        best, least = point, np.inf
        for _ in range(MAX_ITERATIONS // 5):
            fit = Deviance.at(self, sample, point, terms, terms)
            # The sample's own error is a unit for each column, times the rows that one stands for.
            if not fit.deviance < least - len(columns) * self.design.n / fit.scatter.n_rows:
                return fit.point if fit.deviance < least else best
            best, least = point, fit.deviance
            strength = np.sqrt(fit.scatter.weight / fit.scatter.n_rows)  # as of one row
            own = np.vstack([fit.factor[:, fit.and_target(columns)], strength * ridge])
            triangle, target = np.hsplit(lapack.triangle(own)[: len(columns)], [len(columns)])
            coef = np.zeros_like(point.coef)
            coef[columns] = lapack.solve(triangle, target)
            point = Models(self.coding, fit.intercepts(coef), coef)
            if fit.distance_to(point) > fit.scatter.weight:
                point = _search_line(sample, best, point, FRACTIONS[FRACTIONS <= 1])
        return best

    def _iterate(
        self, terms: frozenset[int], among: frozenset[int], change: float | None
    ) -> Deviance:
        data, point = self.data, self._start(terms)
        best: Deviance | None = None
        was_searched = False
        # Until the last step, measure only the model's own columns if that is much less work.
        n_own, n_all = (len(self.coding.columns_of(each)) for each in (terms, among))
        is_narrow = terms and n_all > 2 * n_own + FEW_COLUMNS
        for _ in range(MAX_ITERATIONS):
            is_last = is_narrow and self._should_end_at(point, best or self._nearest(terms), change)
            measured = terms if is_narrow and not is_last else among
            fit = Deviance.at(self, data, point, terms, measured)
            if best is None and not np.isfinite(fit.deviance):
                fit = Deviance.at(self, data, self._null_point(), terms, measured)
            is_better = best is None or fit.deviance <= best.deviance * (1 + 1e-13)
            if is_better and self._has_converged(fit, change):
                return fit
            is_quick = best is None or (is_better and fit.gain < best.gain / 4)
            if was_searched and best and not fit.deviance < best.deviance * (1 - 1e-14):
                break  # no point on the line was better, so rounding has the last word
            best = fit if is_better or best is None else best
            was_searched = not is_quick
            point = best.solution
            if was_searched:
                point = _search_line(data, best.point, self._step_from(best))
        if best is not None and best.step_length <= max(self.tolerance, SEPARATED):
            return best
        raise ValueError(
            f"The {data.family.name} model of {len(terms)} features did not converge. Check that "
            "the family and its link suit the target, and look for extreme values among the "
            "features and any offset."
        )

    def _has_converged(self, fit: Deviance, change: float | None) -> bool:
        if fit.is_separated or fit.movement < 1e-10:
            return True
        if change is None or self.data.sample is None:
            return fit.step_length <= self.tolerance and fit.movement <= 0.1
        # The gap between training sets is noise in every direction, whose square matters less.
        is_shared = fit.is_borrowed and not fit.has_drifted(fit.gain)
        is_near = is_shared or fit.is_near(fit.gain, change)
        # However little they weigh, no rows may be far off: they could be separated.
        moved = np.abs(fit.solution.coef - fit.point.coef)[:, 0] * self._reach
        return bool(is_near and np.all(moved < np.where(self._is_binary, DRIFT, FAR_OFF)))

    def _step_from(self, fit: Deviance) -> Models:
        """Scoring crawls where an outlier has far less information than is expected of it."""
        if self.data.family.is_canonical or self.data.family.is_binomial or not fit.terms:
            return fit.solution
        own = fit.point.in_columns(self.coding.columns_of(sorted(fit.terms)))
        measurement = self.data.observed(own)._replace(point=fit.point)
        return Deviance.of_measurement(self, measurement, fit.terms, fit.terms).solution

    def _should_end_at(self, point: Models, last: Deviance | None, change: float | None) -> bool:
        """Whether a fit is likely to converge at a point that the last quadratic proposed."""
        if last is None or last.is_separated or not self.data.family.is_canonical:
            return False
        gain = last.distance_to(point) ** 2 / last.scatter.weight / 10  # as is usual, and no bound
        return gain <= self.tolerance**2 if change is None else last.is_near(gain, change)


class FrozenNewton(Newton):
    """What a fitted selector keeps: its last quadratics, and no rows. Any other model is judged
    on the nearest of them, and so only roughly."""

    def __init__(self, final: Deviance) -> None:
        newton, shares = final.newton, np.zeros(final.n_terms)
        assert isinstance(newton, Newton)
        no_rows: Any = SimpleNamespace(family=newton.data.family, sample=..., row_shares=shares)
        super().__init__(no_rows, newton.design)
        for name in ("null_deviance", "full_scale", "saturated"):
            setattr(self, name, getattr(newton, name))
        # Those without one term are the tests of separated terms.
        tests = newton._fits.values() if final.is_separated else ()
        near = [fit for fit in tests if len(fit.terms ^ final.terms) == 1]
        self._fits = {f.terms: replace(f, newton=self) for f in (*near, final)}
        self.final = self._fits[final.terms]
        self._widest = replace(newton._widest or final, newton=self)

    def fit(
        self, terms: Iterable[int], among: Iterable[int], change: float | None = None
    ) -> Deviance:
        fit = self._fits.get(terms := frozenset(terms), self.final)
        return fit if terms.union(among) <= fit.among or self._widest is None else self._widest


def _search_line(
    data: GlmData, start: Models, end: Models, fractions: Floats = FRACTIONS
) -> Models:
    """The nearest of the best points on a line, all of which one pass tries."""
    line = start.towards(end, fractions)
    deviances = np.nan_to_num(data.deviances(line), nan=np.inf)
    return line.pick([int(np.argmax(deviances <= deviances.min() * (1 + 1e-15) + 1e-11))])
