"""Recursive feature elimination, to a given or a cross-validated number of features."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ..messages import Message, Option
from ..parameters import COUNT, NONE, SHARE, WHOLE, either, number, one_of
from ..passes.dataset import Dataset
from ..report import plots, reasons
from ..report.frames import curve_frame, ranking_frame
from ..report.pictures import BARS, Picture, ranking_bars
from ..search.moves import terms_after
from ..search.nested import order_of
from ..search.rfe import IMPORTANCES, eliminate, ranks, round_sizes
from ..search.validation import best_candidate, models_by_size
from .docstrings import estimator
from .problem import Problem, Selection
from .scoring import SCORING, fold_scores, reads_rows
from .selector import FamilySelector, FoldSelector


@estimator
class Eliminator(FamilySelector):
    """What `RFE` and `RFECV` share."""

    _title = "Recursive feature elimination"

    step: float = field(
        default=1, metadata=either(COUNT, number("a share below 1", lambda v: 0 < v < 1))
    )
    importance: str = field(default="t", metadata=one_of(*IMPORTANCES))

    def _explanation(self) -> reasons.Explanation:
        return reasons.recursive(self.importance, len(self.selected_), getattr(self, "rule", None))

    def _per_round(self, n_terms: int) -> int:
        return int(self.step) if self.step >= 1 else max(1, int(self.step * n_terms))

    def _eliminate_to(self, problem: Problem, n_terms: int, **attributes: Any) -> Selection:
        objective, per_round = problem.objective, self._per_round(problem.objective.n_terms)
        steps = list(eliminate(objective, problem.keep, self.importance, per_round, n_terms))
        terms = terms_after(range(objective.n_terms), steps)
        attributes["ranking_"] = ranks(steps, objective.n_terms, per_round)
        attributes["n_features_"] = len(terms)
        attributes["_order"] = order_of(steps, objective, problem.keep)
        return Selection(terms, steps, attributes)


@estimator
class RFE(Eliminator):
    """Drop the least important features until a given number is left.

    `plot` draws the final model's coefficients by size, and then in grey each eliminated feature's
    effect, counting only the part of it that those above it lack. The bars are standardised unless
    `importance="coef"`.

    Parameters
    ----------
    n_features_to_select : int, float or None
        A number, a share of the features, or half of them.

    Attributes
    ----------
    ranking_ : ndarray
        By feature: 1 if chosen, 2 if dropped in the last round, and so on.
    n_features_ : int
        The number chosen.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> RFE(3).fit(X, y).ranking_
    array([8, 3, 1, 1, 2, 4, 7, 5, 1, 6])
    """

    n_features_to_select: float | None = field(
        default=None, kw_only=False, metadata=either(NONE, COUNT, SHARE)
    )

    def _pictures(self) -> Iterator[Picture]:
        is_raw = self.importance == "coef"
        frame = ranking_frame(self._final_objective(), self._order, self.n_features_, is_raw)
        unit = "coefficient" if is_raw else "standardised coefficient"
        yield Picture(BARS, partial(plots.plot_ranking, frame, unit))

    def _check_names(self, features: list[str]) -> None:
        super()._check_names(features)
        if isinstance(self.n_features_to_select, Integral):
            self._require_room("n_features_to_select", int(self.n_features_to_select))

    def _search(self, problem: Problem) -> Selection:
        wanted, n_terms = self.n_features_to_select, problem.objective.n_terms
        count = int(wanted if isinstance(wanted, Integral) else (wanted or 0.5) * n_terms)
        found = self._eliminate_to(problem, max(count, 1))
        if count > n_terms:
            why = f" is more than the {n_terms} features, so all stay."
            return replace(found, warnings=[Message(Option("n_features_to_select", count), why)])
        return found


@estimator
class RFECV(Eliminator, FoldSelector):
    """Recursive feature elimination, with the number of features chosen by cross-validation.

    The folds come from the same pass, and the elimination is redone in each training set.

    Parameters
    ----------
    min_features_to_select : int
        The fewest to try.
    rule : {"best", "one_se"}
        The best mean score, or the fewest features within one standard error of it.

    Attributes
    ----------
    ranking_ : ndarray
        By feature: 1 if chosen, 2 if dropped in the last round, and so on.
    n_features_ : int
        The number chosen.
    cv_results_ : dict
        As in scikit-learn.
    curve_ : pandas.DataFrame
        The mean score of each number of features, and its spread over the folds.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> RFECV(rule="one_se").fit(X, y).selected_
    [...'bmi'...]
    """

    min_features_to_select: int = field(default=1, metadata=WHOLE)
    scoring: Any = field(default=None, metadata=SCORING)
    rule: str = field(default="best", metadata=one_of("best", "one_se"))

    def _pictures(self) -> Iterator[Picture]:
        yield self._curve(self.curve_, self.scoring)
        yield ranking_bars(self._final_objective(), self._order, self.n_features_)

    def _rereads(self, data: Dataset) -> bool:
        return reads_rows(self.scoring, data.has_log_target)

    def _search(self, problem: Problem) -> Selection:
        n_terms, per_round = problem.objective.n_terms, self._per_round(problem.objective.n_terms)
        least = min(max(self.min_features_to_select, len(problem.keep)), n_terms)
        sizes = round_sizes(n_terms, per_round, least)
        search = partial(eliminate, importance=self.importance, per_round=per_round, n_terms=least)
        models = problem.in_each_fold(partial(models_by_size, search, problem.keep, sizes))
        scores = fold_scores(problem, models, self.scoring)
        results = {
            "mean_test_score": scores.mean(axis=0),
            "std_test_score": scores.std(axis=0),
            **{f"split{fold}_test_score": each for fold, each in enumerate(scores)},
            "n_features": np.array(sizes),
        }
        size = sizes[best_candidate(scores, one_se=self.rule == "one_se")]
        curve = curve_frame(sizes, scores)
        return self._eliminate_to(problem, size, cv_results_=results, curve_=curve)
