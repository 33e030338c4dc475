"""Selection by the lasso."""

from __future__ import annotations

from dataclasses import field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..linalg.lapack import Floats, Ints
from ..model.models import Models
from ..model.objective import Objective
from ..parameters import NONE, NOT_NEGATIVE, either, one_of
from ..report import reasons
from ..search.lasso import LassoPath, by_information, lasso_path, scores_at_knots
from ..search.penalised import PenalisedFits
from ..search.validation import best_candidate, summary_scores
from .docstrings import estimator
from .problem import Problem, Selection, selection_of
from .scoring import fold_scores
from .selector import FoldSelector


@estimator
class LassoSelection(FoldSelector):
    """Keep the features that the lasso, on standardised columns, gives a non-zero coefficient.

    Every level of a categorical bears the penalty, and it stays if any of them does. Kept features
    bear none. `coef_` and `results_` are of the chosen features refitted without a penalty; the
    shrunken coefficients are in `lasso_coef_`.

    Parameters
    ----------
    alpha : float, optional
        The penalty, on scikit-learn's scale. By default `criterion` chooses it.
    criterion : {"bic", "aic", "cv"}

    Attributes
    ----------
    alpha_ : float
        The penalty used.
    lasso_coef_ : pandas.Series
        The shrunken coefficients, with one for every level.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> LassoSelection(10).fit(X, y).selected_
    ['bmi', 'bp', 's3', 's5']
    """

    _title = "Lasso"

    alpha: float | None = field(default=None, kw_only=False, metadata=either(NONE, NOT_NEGATIVE))
    criterion: str = field(default="bic", metadata=one_of("bic", "aic", "cv"))

    def _needs_folds(self) -> bool:
        return self.alpha is None and self.criterion == "cv"

    def _explanation(self) -> reasons.Explanation:
        return reasons.lasso(self.alpha_, self.criterion if self.alpha is None else None)

    def _search(self, given: Problem) -> Selection:
        has_levels = any(term.is_categorical for term in given.products.terms)
        problem = replace(given, has_bases=False) if has_levels else given
        alpha, coef, entered = (self._of_family if problem.glm else self._of_least_squares)(problem)
        coding = problem.objective.coding
        shrunken = pd.Series(coef, index=coding.column_names)
        chosen = coding.term_of[entered[coef[entered] != 0]]
        return selection_of(given, chosen, alpha_=float(alpha), lasso_coef_=shrunken)

    def _of_least_squares(self, problem: Problem) -> tuple[float, Floats, Ints]:
        """The penalty, the coefficients, and the columns by when they enter."""
        if self.alpha is None and self.criterion != "cv":
            path, alpha = by_information(problem.keep, problem.objective, self.criterion)
        else:
            alpha = _cross_validated_alpha(problem) if self.alpha is None else self.alpha
            path = lasso_path(problem.keep, problem.objective, alpha=alpha)
        return alpha, path.at(np.array([alpha]))[:, 0], path.entry_order()

    def _of_family(self, problem: Problem) -> tuple[float, Floats, Ints]:
        objective, keep = problem.objective, problem.keep
        fits = PenalisedFits(objective, keep)
        alphas, alpha = fits.penalties(), self.alpha
        if alpha is None and self.criterion == "cv":
            paths = problem.in_each_fold(partial(_models_on_grid, keep, alphas))
            shared = [each.pick(slice(min(map(len, paths)))) for each in paths]
            alpha = alphas[best_candidate(fold_scores(problem, shared, None))]
        elif alpha is None:
            models, deviances = zip(*fits.path(alphas))
            counts = np.count_nonzero(Models.joined(models).coef, axis=0)
            values = objective.criterion(self.criterion)(np.array(deviances), counts)
            alpha = alphas[np.argmin(values)]
        coef = fits.solve(alpha).coef[:, 0]
        sizes = np.abs(coef) * objective.design.scatter.x_spreads
        return alpha, coef, np.argsort(-sizes, kind="stable")


def _models_on_grid(keep: list[int], alphas: Floats, objective: Objective) -> Models:
    return Models.joined([model for model, _ in PenalisedFits(objective, keep).path(alphas)])


def _cross_validated_alpha(problem: Problem) -> float:
    paths, codings, x_means, y_means = zip(
        *problem.in_each_fold(partial(_path_in_fold, problem.keep))
    )

    def score(coef: list[Floats]) -> Floats:
        own = zip(codings, x_means, y_means, coef)
        models = [Models(c, (y - x @ b) * c.intercept, b) for c, x, y, b in own]
        return summary_scores(models, problem.products, "neg_mean_squared_error", problem.map)

    alphas, scores = scores_at_knots(paths, score)
    return float(alphas[best_candidate(scores)])


def _path_in_fold(keep: list[int], objective: Objective) -> tuple[LassoPath, Any, Floats, float]:
    return (
        lasso_path(keep, objective),
        objective.coding,
        objective.scatter.x_mean,
        objective.scatter.y_mean,
    )
