"""Rules that pick the next move of a greedy search, or none to stop it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..model.objective import Criterion
from .moves import Moves, Step, first_least
from .robust import RobustTests

NOTABLE_ADJ_R2 = 0.001  # the least fall in adjusted R² that saves a borderline feature
NO_CHANGE = 1e-13  # a relative gain in a criterion that is rounding; a tie favours staying


@dataclass(frozen=True)
class Rule:
    """Decides by `criterion` if there is one, and else by p-values.

    The defaults accept every move, which gives a whole path from empty to full or back.
    """

    alpha_enter: float = np.inf
    alpha_remove: float = -np.inf
    borderline: float | None = None
    criterion: Criterion | None = None
    min_gain: float = 0.0
    robust: RobustTests | None = None

    @property
    def accepts_all(self) -> bool:
        return self.criterion is None and self.alpha_enter == np.inf

    def addition(self, moves: Moves) -> Step | None:
        if self.robust and len(moves) and not moves.given:
            return self.robust.decide(self.addition, moves)
        if self.min_gain:
            moves = moves.where(moves.change >= self.min_gain * moves.model.objective.null_loss)
        if not len(moves):
            return None
        if self.criterion:
            return self._improvement(self.criterion, moves)
        step = moves.step(moves.strongest())
        return step if step.test.p_value < self.alpha_enter else None

    def removal(self, moves: Moves) -> Step | None:
        """A `drop` or `aliased` step, a `retain` step that ends the search, or nothing."""
        if not len(moves):
            return None
        if self.robust and not moves.given:
            return self.robust.decide(self.removal, moves)
        criterion = self.criterion
        step = self._improvement(criterion, moves) if criterion else self._insignificant(moves)
        if step is None or step.action == "retain":
            least, null_loss = first_least(moves.change), moves.model.objective.null_loss
            if not moves.df[least] or moves.change[least] < self.min_gain * null_loss:
                return moves.step(least)
        return step

    def _insignificant(self, moves: Moves) -> Step | None:
        step, model = moves.step(moves.weakest()), moves.model
        p_value = step.test.p_value
        if p_value <= self.alpha_remove:
            return None
        if self.borderline and p_value <= self.borderline * self.alpha_remove:
            rss, rank = np.array([model.loss, step.loss]), np.array([model.rank, step.rank])
            before, after = model.objective.measures(rss, rank)["adj_r2"]
            if before - after >= NOTABLE_ADJ_R2:
                stays = {"n_terms": model.n_terms, "loss": model.loss, "rank": model.rank}
                return step._replace(action="retain", **stays)  # type: ignore[arg-type]
        return step

    @staticmethod
    def _improvement(criterion: Criterion, moves: Moves) -> Step | None:
        """Where a move's loss is in doubt, it is refitted for as long as it might be the best."""
        model, ranks = moves.model, moves.model.rank + moves.sign * moves.df
        now = criterion(model.loss, model.rank)
        doubt = model.objective.error_factors(moves.terms, moves.change)
        if moves.sign > 0:
            losses = model.loss - moves.change * doubt
        else:
            losses = moves.loss_after(moves.change / doubt)
        losses = np.where(doubt > 1, losses, moves.loss_after(moves.change))
        while True:
            gains = now - criterion(losses, ranks)
            if gains[best := first_least(-gains)] <= NO_CHANGE * now:
                return None
            if doubt[best] == 1:
                return moves.step(best)._replace(loss=float(losses[best]))
            losses[best], doubt[best] = moves.refitted_loss(best), 1
