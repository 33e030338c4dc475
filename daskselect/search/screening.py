"""Spare a forward step the columns that have no chance to enter."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ..linalg.lapack import Floats
from ..model.objective import Objective
from .growing import Growing
from .rules import Rule

MARGIN = 4.0  # standard errors of a rough statistic
ALIKE = 0.15  # relative; a sample that is farther from all the rows has missed outliers
LEAD = 0.7  # of the best rough change, which leaves room for the exact one to be less


class Screening(Growing):
    """After a strong move, measures only the terms that some rough view puts near the lead."""

    def __init__(self, objective: Objective, terms: Iterable[int], rule: Rule) -> None:
        self._rule, self._is_screened = rule, False
        super().__init__(objective, terms)

    def move(self, term: int) -> None:
        if self._is_screened:
            self._move(term)  # which may bring on a term that was left out
            self.confirm(False, self._next_change())
        else:
            super().move(term)

    def confirm(self, exact: bool = True, change: float = 0.0) -> bool:
        is_strong = not (exact or self._rule.robust) and self.objective.has_drifted(change)
        views = self.objective.rough_views(self.terms) if is_strong else []
        self._is_screened, is_new = False, False
        if views:
            bounds, leads = zip(*map(self._bounds, views))
            most = np.max(bounds, axis=0)
            is_out = ~self.holds & self.objective.is_well_sampled & (most < LEAD * min(leads))
            is_new = self._measure(np.flatnonzero(~is_out).tolist(), exact, change)
            moves = self.moves()
            # No test or criterion charges a column more than BIC does.
            lead = max(moves.change - moves.df * self._charge, default=0.0)
            self._is_screened = lead > most[is_out].max(initial=0.0) and self._is_like(views[-1])
        return is_new if self._is_screened else super().confirm(exact, change) or is_new

    def _is_like(self, sample: Objective) -> bool:
        """Whether it has the weight and the residuals of all the rows. Outliers would show."""
        theirs = sample.scatter.weight, sample.fitted_loss(self.terms)
        return bool(np.allclose(theirs, (self.objective.scatter.weight, self.rss), ALIKE, 0))

    @property
    def _charge(self) -> float:
        return self.objective.penalty("bic") * self.objective.scale(self.rss, self.rank)

    def _bounds(self, view: Objective) -> tuple[Floats, float]:
        """The most by which each term might change the loss, and the best change in this view."""
        moves, bounds = Growing(view, self.terms).moves(), np.zeros(len(self.holds))
        if not len(moves):
            return bounds, 0.0
        # Neither is less than the change that an idle column shows.
        noise = min(moves.model.rss / view.n, 2 * np.median(moves.change / moves.df))
        change = (np.sqrt(moves.change) + MARGIN * np.sqrt(noise)) ** 2
        doubt = self.objective.error_factors(moves.terms, change) if self._rule.criterion else 1.0
        bounds[moves.terms] = change * doubt
        return bounds, float(moves.change.max())
