"""Sweep a user's own regressor over counts and folds, one task for each pair."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.metrics import get_scorer
from sklearn.utils.validation import has_fit_parameter

from ..linalg.lapack import Floats, Ints
from ..model.coding import Coding
from ..model.objective import Objective
from ..model.predictor import EncodableRows, Outcome, Predictor
from ..model.products import Part
from ..passes.chunk import Chunk
from ..passes.dataset import Dataset
from ..passes.scores import with_gathered
from .problem import Problem
from .scoring import require_finite, target_of


@dataclass(frozen=True, eq=False)
class OtherPredictor(Predictor):
    """A user's fitted regressor, which predicts from the model's columns in its place."""

    estimator: Any = None

    is_linear: ClassVar[bool] = False

    def apply(self, rows: EncodableRows) -> Floats:
        matrix = rows.matrix(self.models.coding)
        predictions, is_complete = np.full(len(matrix), np.nan), np.isfinite(matrix).all(axis=1)
        if is_complete.any():
            predictions[is_complete] = np.ravel(self.estimator.predict(matrix[is_complete]))
        return np.log(predictions) if self.outcome.log else predictions


class Refitted(NamedTuple):
    estimator: Any
    coding: Coding  # of its columns, aliased or not
    holdout_r2: float


@dataclass(frozen=True, eq=False)
class _Refit:
    estimator: Any
    scoring: Any
    outcome: Outcome

    def fit(self, parts: Collection[Part], coding: Coding, chunks: Sequence[Chunk]) -> Any:
        X, y, weighting = self._data(parts, coding, chunks)
        model = clone(self.estimator) if X.shape[1] else DummyRegressor()
        if self.outcome.log:
            model = TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
        model.fit(X, y, **weighting)
        return model

    def score(
        self, train: Collection[Part], test: Part, coding: Coding, chunks: Sequence[Chunk]
    ) -> float:
        return self.test(self.fit(train, coding, chunks), [test], coding, chunks)

    def test(
        self, model: Any, parts: Collection[Part], coding: Coding, chunks: Sequence[Chunk]
    ) -> float:
        X, y, weighting = self._data(parts, coding, chunks)
        if self.outcome.log and self.scoring is None:  # as the linear model's folds are
            model, y = model.regressor_, np.log(y)
        # The default scorer calls `predict`, as the `score` of dask-ml's LinearRegression fails.
        return float(get_scorer(self.scoring or "r2")(model, X, y, **weighting))

    def _data(self, parts: Collection[Part], coding: Coding, chunks: Sequence[Chunk]) -> Any:
        chunks = [chunk for part in parts for chunk in chunks if chunk.part == part]
        X = np.vstack([chunk.matrix(coding) for chunk in chunks])
        return X, *target_of(self.outcome, chunks)


def require_refittable(estimator: Any, data: Dataset) -> None:
    clone(estimator)  # refuses a class in place of an instance
    if data.settings.weight_kind and not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(f"{type(estimator).__name__} takes no sample_weight. Fit without weights.")
    if data.options["absorb"] or data.options["offset"] is not None:
        raise ValueError("estimator takes neither absorbed effects nor an offset. Leave them out.")


def sweep_estimator(
    problem: Problem,
    estimator: Any,
    scoring: Any,
    rank: Callable[[Objective], list[int]],
    order: list[int],
    counts: Ints,
    choose: Callable[[Floats], int],
) -> tuple[Floats, Refitted]:
    """The scores by fold and count, and the estimator at the chosen count."""
    passes, products = problem.require_rows("estimator="), problem.products
    refit = _Refit(estimator, scoring, problem.outcome)
    rankings = problem.in_each_fold(partial(_ranked, rank))
    jobs = [
        partial(refit.score, products.training_parts(test), test, _top(coding, ranked, count))
        for test, (coding, ranked) in zip(products.test_parts, rankings)
        for count in counts
    ]
    top = partial(_top, problem.objective.coding, order)
    used, held = products.parts_of("fold"), products.parts_of("holdout")
    finish = partial(_choose_and_refit, refit, choose, len(counts), used, held, top)
    return with_gathered(passes, jobs, finish, products.schema.inputs)


def _ranked(
    rank: Callable[[Objective], list[int]], objective: Objective
) -> tuple[Coding, list[int]]:
    return objective.coding, rank(objective)


def _top(coding: Coding, order: list[int], count: int) -> Coding:
    return coding.subset(coding.columns_of(sorted(order[:count])))


def _choose_and_refit(
    refit: _Refit,
    choose: Callable[[Floats], int],
    n_counts: int,
    used: list[Part],
    held: list[Part],
    top: Callable[[int], Coding],
    results: list[float],
    chunks: Sequence[Chunk],
) -> tuple[Floats, Refitted]:
    scores = require_finite(np.reshape(results, (-1, n_counts)))
    coding = top(choose(scores))
    model, by_r2 = refit.fit(used, coding, chunks), replace(refit, scoring=None)
    holdout_r2 = by_r2.test(model, held, coding, chunks) if held else np.nan
    return scores, Refitted(model, coding, holdout_r2)
