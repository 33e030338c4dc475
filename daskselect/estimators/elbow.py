"""The elbow sweep: score every number of top-ranked features, and stop where it levels off."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from ..linalg.lapack import Ints
from ..messages import find_names, must_be
from ..model.models import Models
from ..model.objective import Objective
from ..model.predictor import Predictor
from ..parameters import FOLDS, LIST, NONE, SHARE, check, either, one_of, validate
from ..passes.dataset import Dataset
from ..passes.planning import as_names
from ..report import reasons
from ..report.frames import curve_frame
from ..report.pictures import Picture, ranking_bars
from ..report.summary import TextTable
from ..search.elbow import PLATEAU, RULES, choose_count, rank_terms
from ..search.nested import Nested
from .docstrings import estimator
from .problem import Problem, Selection
from .refits import OtherPredictor, require_refittable, sweep_estimator
from .rfe import RFE
from .scoring import SCORING, fold_scores, reads_rows
from .selector import FoldSelector

AN_RFE = check("an RFE", lambda value: isinstance(value, RFE))
RANKING = either(one_of("rfe", "forward", "univariate"), AN_RFE, LIST)
ESTIMATOR = check("an estimator", lambda value: hasattr(value, "fit") and hasattr(value, "predict"))
OTHER_ESTIMATOR = (
    "The number of features was chosen for a {}, which also makes the predictions. The curve, the "
    "errors and any test R² are of that model: every other figure here is of a linear one."
)


@estimator
class ElbowSweep(FoldSelector):
    """Rank the features, score the top k for every k, and keep those up to the elbow.

    Parameters
    ----------
    ranking : {"rfe", "forward", "univariate"}, RFE or list of names
        With folds, the ranking is redone in each training set.
    rule : {"plateau", "knee", "adj_r2", "bic", "best", "one_se"}
        "plateau" is the fewest features that reach `fraction` of the best score: the highest
        cross-validated one or, without folds, the R² of the model with the least BIC.
    fraction : float
        With `keep`, it is of the gain over the kept features.
    counts : list of int, optional
        The numbers of features to try. By default, all.
    cv : int or splitter, optional
        A summary's own folds are always used. `estimator`, `scoring` and `rule="one_se"` need
        folds, and take 5 by default.
    estimator : regressor, optional
        Score this model instead of least squares, as one task per count and fold. The rows must
        fit in one worker's memory. It is refitted on the chosen columns as `estimator_`.

    Attributes
    ----------
    ranking_ : ndarray
        Each feature's place, from 1.
    n_features_ : int
        The number chosen.
    curve_ : pandas.DataFrame
        The scores of each number of features.
    estimator_ : estimator
        `estimator` refitted on the chosen columns. `predict` and `score` use it.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ElbowSweep().fit(X, y).selected_
    ['bmi', 'bp', 's1', 's5']
    """

    _title = "Elbow sweep"

    ranking: Any = field(default="rfe", metadata=RANKING)
    rule: str = field(default="plateau", metadata=one_of(*RULES))
    fraction: float = field(default=PLATEAU, metadata=SHARE)
    counts: Any = field(default=None, metadata=either(NONE, LIST))
    cv: Any = field(default=None, metadata=FOLDS)
    estimator: Any = field(default=None, metadata=either(NONE, ESTIMATOR))
    scoring: Any = field(default=None, metadata=SCORING)

    def _check_parameters(self) -> None:
        self._require_least_squares("rule", "adj_r2")
        if self.estimator is not None and self._family:
            raise ValueError("estimator takes the place of the linear model, so leave out family.")

    def _rereads(self, data: Dataset) -> bool:
        if self.estimator is not None:
            require_refittable(self.estimator, data)
        return self.estimator is not None or reads_rows(self.scoring, data.has_log_target)

    def _explanation(self) -> reasons.Explanation:
        ranking = "rfe" if isinstance(self.ranking, RFE) else self.ranking
        ranking = ranking if isinstance(ranking, str) else "given"
        ranks = dict(zip(self.products_.feature_names, self.ranking_))
        has_folds = "cv_score" in self.curve_
        return reasons.elbow(ranking, ranks, self.rule, self.fraction, has_folds, self.n_features_)

    def _pictures(self) -> Iterator[Picture]:
        yield self._curve(self.curve_, self.scoring)
        order = np.argsort(self.ranking_).tolist()
        yield ranking_bars(self._final_objective(), order, self.n_features_)

    def _needs_folds(self) -> bool:
        asked = self.cv, self.estimator, self.scoring
        return self.rule == "one_se" or any(each is not None for each in asked)

    def _check_names(self, features: list[str]) -> None:
        super()._check_names(features)
        if isinstance(self.ranking, RFE):
            validate(self.ranking)
        elif not isinstance(self.ranking, str):
            find_names(as_names(self.ranking), features, "ranking")
        if self.counts is not None:
            sizes = range(len(features) + 1)
            is_valid = [isinstance(n, Integral) and int(n) in sizes for n in self.counts]
            if not is_valid or not all(is_valid):
                expected = f"whole numbers up to the {len(features)} feature(s)"
                raise must_be("counts", expected, self.counts)
            self._require_room("the largest of counts", max(self.counts))

    def _search(self, problem: Problem) -> Selection:
        objective, least = problem.objective, len(problem.keep)
        rank = self._ranker(problem)
        nested = Nested(objective, rank(objective))
        asked = np.arange(objective.n_terms + 1) if self.counts is None else np.asarray(self.counts)
        asked = asked if asked.max() >= least else np.append(asked, least)
        counts = np.union1d(asked, least)
        is_asked = np.isin(counts, asked)
        allowed = is_asked & (counts >= least)
        is_r2 = self.scoring == "r2" or not (self.scoring or self._family)
        choose = partial(
            choose_count, nested, counts, allowed, least, is_r2, self.rule, self.fraction
        )

        attributes: dict[str, Any] = {}
        scores = None
        if self.estimator is not None:
            scores, attributes["_refitted"] = sweep_estimator(
                problem, self.estimator, self.scoring, rank, nested.order, counts, choose
            )
        elif self._needs_folds() or problem.products.n_folds:
            models = problem.in_each_fold(partial(_models_by_count, rank, counts))
            scores = fold_scores(problem, models, self.scoring)
        count = choose(scores)

        fits = objective.measures(nested.loss[counts], nested.rank[counts])
        last = [objective.coding.names[nested.order[each - 1]] for each in counts]
        curve = curve_frame(counts, scores, feature=last, r2=fits["r2"], adj_r2=fits["adj_r2"])
        attributes["curve_"] = curve[is_asked & (counts > 0)].reset_index(drop=True)
        attributes |= {"ranking_": np.argsort(nested.order) + 1, "n_features_": count}
        steps = [*nested.steps(least, count), *nested.aliased_after(count)]
        return Selection(nested.order[:count], steps, attributes)

    def _ranker(self, problem: Problem) -> Callable[[Objective], list[int]]:
        method, names = self.ranking, problem.products.feature_names
        rfe = method if isinstance(method, RFE) else RFE()
        if not isinstance(method, str):
            method = "rfe" if method is rfe else find_names(as_names(method), names, "ranking")
        first = problem.objective.forced(find_names(as_names(rfe.keep), names, "keep"))
        keep = list(dict.fromkeys([*problem.objective.own_intercept, *problem.keep, *first]))
        return partial(rank_terms, method, rfe.importance, rfe._per_round(len(names)), keep)

    def _adopt_selection(
        self, problem: Problem, found: Selection, features: list[str] | None = None
    ) -> None:
        super()._adopt_selection(problem, found, features)
        if self.estimator is not None:
            other, coding, _ = self._refitted
            models = Models(coding, np.zeros(1), np.zeros((len(coding.term_of), 1)))
            own: dict[str, Any] = vars(self._predictor) | {"models": models, "estimator": other}
            self.estimator_, self._predictor = other, OtherPredictor(**own)
            self._notes.insert(0, OTHER_ESTIMATOR.format(type(other).__name__))

    def _holdout_scores(self, problem: Problem) -> dict[str, Any]:
        if self.estimator is None:
            return super()._holdout_scores(problem)
        return {"holdout_r2_": self._refitted.holdout_r2}

    def _exported(self, how: str) -> Predictor:
        if not self._fitted().is_linear:
            raise TypeError(
                f"Only a linear model can be {how}, but this ElbowSweep predicts with a "
                f"{type(self.estimator_).__name__}. Fit it without estimator, or pickle it."
            )
        return self._predictor

    def _tables(self, full: bool) -> list[TextTable]:
        path, model, *rest = super()._tables(full)
        if not self._predictor.is_linear:
            name = type(self.estimator_).__name__
            model = model._replace(title=f"Least squares, for comparison with the {name}")
        return [path, model, *rest]


def _models_by_count(
    rank: Callable[[Objective], list[int]], counts: Ints, objective: Objective
) -> Models:
    return Nested(objective, rank(objective)).models(counts)
