"""The lasso of a family, by proximal Newton steps: each is the lasso of a fresh quadratic."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from ..linalg.lapack import Floats, column_norms
from ..model.deviance import DRIFT, Deviance
from ..model.models import Models
from ..model.newton import MAX_ITERATIONS
from ..model.objective import Objective
from .lasso import lasso_path

PENALTY_RATIO = 0.9  # between neighbours on the grid of penalties
LEAST_PENALTY = 1e-4  # of the one at which the first feature enters
SATURATED_SHARE = 0.999  # of the deviance; a path that explains this is about to separate
HALVINGS = np.geomspace(1, 2.0**-23, 24)


class PenalisedFits:
    """Minimises `deviance / (2 * total weight) + alpha * scale @ |coef|`, for falling `alpha`.

    `scale` is each column's standard deviation, and 0 for the kept terms.
    """

    def __init__(self, objective: Objective, keep: Sequence[int]) -> None:
        assert isinstance(objective, Deviance)
        self._keep, self._fit, design = keep, objective.confirm(keep), objective.design
        self._weight = design.scatter.weight
        self._scale = column_norms(design.about_constant.X) / np.sqrt(self._weight)
        self._costs = np.where(np.isin(design.coding.term_of, keep), 0.0, self._scale)

    def penalties(self) -> Floats:
        """A grid, from the least penalty that keeps every feature out."""
        path = lasso_path(self._keep, self._fit, alpha=np.inf, scale=self._scale)
        n_steps = int(np.log(LEAST_PENALTY) / np.log(PENALTY_RATIO))
        first = path.alphas[0] * self._fit.scatter.weight / self._weight
        return first * PENALTY_RATIO ** np.arange(n_steps)

    def path(self, alphas: Floats) -> Iterator[tuple[Models, float]]:
        """Each penalty's model and deviance. One quadratic serves until it has drifted."""
        for alpha in alphas:
            model = self.solve(alpha, exact=False)
            deviance = self._fit.deviance_near(model)
            yield model, deviance
            if deviance < (1 - SATURATED_SHARE) * self._fit.null_loss:
                return

    def solve(self, alpha: float, exact: bool = True) -> Models:
        newton, everything = self._fit.newton, frozenset(range(self._fit.n_terms))
        for _ in range(MAX_ITERATIONS):
            fit = self._fit
            own = alpha * self._weight / fit.scatter.weight
            coef = lasso_path(self._keep, fit, alpha=own, scale=self._scale).at(np.array([own]))
            model = Models(fit.coding, fit.intercepts(coef), coef)
            unit = fit.scale(fit.pearson, 0) if exact else fit.scatter.weight
            near = (newton.tolerance if exact else DRIFT) ** 2 * unit
            if (distance := fit.distance_to(model)) <= near:
                return model
            if distance > fit.scatter.weight / 4:  # so long a step may overshoot
                line = fit.point.towards(model, HALVINGS)
                penalties = alpha * self._costs @ np.abs(line.coef)
                losses = newton.data.deviances(line) / (2 * self._weight) + penalties
                model = line.pick([int(np.nanargmin(losses))])
            self._fit = Deviance.at(newton, newton.data, model, everything, everything)
        raise ValueError(f"The lasso did not converge at a penalty of {alpha:g}. Use a larger one.")
