"""Score each fold's models: from the summary, as the rows stream by, or on gathered rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from ..linalg.lapack import Floats
from ..messages import Message, Option, refusal
from ..model.families import FAMILIES
from ..model.models import Models
from ..model.predictor import Outcome
from ..model.products import Part
from ..parameters import NONE, check, either
from ..passes.chunk import Chunk
from ..passes.likelihood import total_deviances
from ..passes.scores import Metric, MetricSums, areas_under_curve, class_histograms, with_gathered
from ..search.validation import SUMMARY_SCORES, summary_scores
from .problem import Problem

SCORER = check("a scorer's name", lambda v: isinstance(v, str) and v in metrics.get_scorer_names())
SCORING = either(NONE, SCORER, check("a callable", callable))


def _absolute(y: Floats, mean: Floats) -> Floats:
    return np.abs(np.subtract(mean, y, out=mean), out=mean)


def _squared_log(y: Floats, mean: Floats) -> Floats:
    return (np.log1p(y) - np.log1p(mean)) ** 2


def _squared(y: Floats, mean: Floats) -> Floats:
    return (y - mean) ** 2


# Each row's loss, given its target and its predictions.
ROW_LOSSES = {
    "neg_mean_absolute_error": _absolute,
    "neg_mean_absolute_percentage_error": lambda y, mean: (
        _absolute(y, mean) / np.maximum(abs(y), np.finfo(float).eps)
    ),
    "neg_mean_squared_error": _squared,
    "neg_root_mean_squared_error": _squared,
    "neg_mean_squared_log_error": _squared_log,
    "neg_mean_poisson_deviance": lambda y, mean: FAMILIES["poisson"].deviances(y, np.log(mean)),
    "neg_mean_gamma_deviance": lambda y, mean: FAMILIES["gamma"].deviances(y, np.log(mean)),
    "neg_brier_score": _squared,
    "accuracy": lambda y, mean: np.where(mean > 0.5, -y, y - 1),
}
CLASS_SCORES = "neg_brier_score", "accuracy", "neg_log_loss", "roc_auc"


def score_name(scoring: Any, has_family: bool) -> str:
    if scoring is None and has_family:
        return "negated mean deviance"
    return "R²" if scoring in (None, "r2") else scoring if isinstance(scoring, str) else "score"


def reads_rows(scoring: Any, has_log_target: bool) -> bool:
    """Whether least squares needs more than the summary to score so."""
    return scoring is not None and (has_log_target or scoring not in SUMMARY_SCORES)


def fold_scores(problem: Problem, models: Sequence[Models], scoring: Any) -> Floats:
    """A row per fold and a column per model. Higher is better."""
    products, outcome, glm = problem.products, problem.outcome, problem.glm
    if not glm and not reads_rows(scoring, outcome.log):
        return summary_scores(models, products, scoring or "r2", problem.map)
    named = Option("scoring", scoring)
    if products.schema.absorb:
        only = ", folds are scored by R² or squared error, not "
        raise refusal("With ", Option("absorb"), only, named, ".")
    if scoring in CLASS_SCORES and not outcome.classes:
        raise refusal(named, " needs ", Option("family", "binomial"), ".")
    passes, by_part = problem.require_rows(Message(named)), dict(zip(products.test_parts, models))
    if metric := _streamed_metric(scoring, outcome, problem.is_held):
        sums = problem.reduce(MetricSums(by_part, outcome, metric))
        scores = [_from_sums(scoring, sums[part], products.parts[part].weight) for part in by_part]
    else:
        jobs = [partial(_score_part, scoring, outcome, *each) for each in by_part.items()]
        if glm and glm.is_held:
            scores = [job(glm.chunks) for job in jobs]
        else:
            scores = with_gathered(passes, jobs, _results, products.schema.inputs, move=False)
    return require_finite(np.array(scores))


def require_finite(scores: Floats) -> Floats:
    if not np.isfinite(scores).all():
        raise ValueError(
            "The scorer gave NaN or infinity on a fold. Use fewer folds or another scorer."
        )
    return scores


def target_of(outcome: Outcome, chunks: Sequence[Chunk]) -> tuple[Any, dict[str, Floats]]:
    """The target as scikit-learn takes it, and the keyword of any weights."""
    y = np.concatenate([outcome.observed(chunk) for chunk in chunks])
    if outcome.event_label is not None:
        y = np.array(outcome.classes)[np.where(y > 0, outcome.event, 1 - outcome.event)]
    weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
    return y, {"sample_weight": np.concatenate(weights)} if weights else {}


class LinearPredictions(BaseEstimator):
    """A fitted model of some columns, as a scorer expects one."""

    def __init__(self, coef: Floats, intercept: float, outcome: Outcome, known: Any = 0.0) -> None:
        self.coef_, self.intercept_, self.n_features_in_ = coef, intercept, len(coef)
        self._outcome, self._known = outcome, known
        if outcome.classes:
            self.classes_ = np.array(outcome.classes)

    def predict(self, X: Floats) -> Any:
        return self._outcome.labels(self._mean(X)) if self._outcome.classes else self._mean(X)

    def predict_proba(self, X: Floats) -> Floats:
        return self._outcome.probabilities(self._mean(X))

    def score(self, X: Floats, y: Any, sample_weight: Any = None) -> float:
        metric = metrics.accuracy_score if self._outcome.classes else metrics.r2_score
        return metric(y, self.predict(X), sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if self._outcome.classes else "regressor"
        return tags

    def _mean(self, X: Floats) -> Floats:
        return self._outcome.mean(X @ self.coef_ + self.intercept_ + self._known)


def _streamed_metric(scoring: Any, outcome: Outcome, is_held: bool) -> Metric | None:
    """For a score that adds up over rows, and so needs bounded memory."""
    if scoring in (None, "neg_log_loss"):
        return total_deviances
    if scoring == "roc_auc":
        return None if is_held else class_histograms
    is_sum = isinstance(scoring, str) and scoring in ROW_LOSSES
    return partial(_total_loss, scoring) if is_sum else None


def _from_sums(scoring: str | None, sums: Floats, weight: float) -> Any:
    if scoring == "roc_auc":
        return areas_under_curve(sums)
    mean = sums / weight / (2 if scoring == "neg_log_loss" else 1)  # which is half the deviance
    return -(np.sqrt(mean) if scoring == "neg_root_mean_squared_error" else mean)


def _total_loss(
    scoring: str, outcome: Outcome, y: Floats, eta: Floats, weights: Floats | None
) -> Floats:
    with np.errstate(all="ignore"):
        losses = ROW_LOSSES[scoring](y[:, None], outcome.mean(eta))
        return (np.ones(len(y)) if weights is None else weights) @ losses


def _score_part(
    scoring: Any, outcome: Outcome, part: Part, models: Models, chunks: Sequence[Chunk]
) -> list[float]:
    chunks = [chunk for chunk in chunks if chunk.part == part]
    if outcome.classes and isinstance(scoring, str):  # such a scorer takes 1 for the event
        outcome = replace(outcome, classes=(0, 1), event=1)
    y, weighting = target_of(outcome, chunks)
    known = np.concatenate([np.broadcast_to(outcome.known(c), (c.n_rows, 1)) for c in chunks])[:, 0]
    scorer, scores = metrics.get_scorer(scoring), []
    if isinstance(scoring, str):  # it needs only predictions, which one product gives for all
        model = LinearPredictions(np.ones(1), 0.0, outcome, known)
        etas = np.vstack([chunk.predict(models) for chunk in chunks])
        return [scorer(model, eta[:, None], y, **weighting) for eta in etas.T]
    X = np.vstack([chunk.matrix(models.coding) for chunk in chunks])
    for coef, intercept in zip(models.coef.T, models.intercepts):
        chosen = np.flatnonzero(coef)
        model = LinearPredictions(coef[chosen], intercept, outcome, known)
        scores.append(scorer(model, X[:, chosen], y, **weighting))
    return scores


def _results(results: list[Any], chunks: Sequence[Chunk]) -> list[Any]:
    return results
