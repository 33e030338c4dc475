"""A model's errors, in bins of its predictions."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..linalg.kernel import require_finite
from ..linalg.lapack import Floats
from ..model.predictor import Predictor
from ..model.products import CrossProducts
from .chunk import Chunk
from .predictions import linear_predictor
from .reduction import Reduction
from .scores import N_BINS, areas_under_curve, bins_of

N_GROUPS = 200
ENOUGH_HELD_OUT = 200  # rows; fewer show only noise, so the fitted ones are shown instead


@dataclass(frozen=True, eq=False)
class Errors:
    """Sums over groups of rows of about equal weight, from the lowest predictions to the highest.

    For a log target, they are of logs. Rows with the same prediction share a group.
    """

    sums: Floats  # of the weights, and of the weighted predictions, errors and squared errors
    n_rows: int
    is_holdout: bool
    is_positive: bool  # whether every target is above 0
    auc: float  # for a yes/no target
    is_sample: bool = False

    def means(self, n_groups: int) -> Floats:
        """The weight, mean prediction, mean error and errors' spread, in at most so many groups."""
        weights, *sums = _regrouped(self.sums, n_groups)
        predicted, error, square = sums / weights
        return np.array([weights, predicted, error, np.sqrt(np.maximum(square - error**2, 0))])


@dataclass(frozen=True, eq=False)
class BinErrors(Reduction[Floats, Errors]):
    predictor: Predictor
    centre: float  # a usual value of the linear predictor, about which the bins are finest
    scale: float
    is_holdout: bool

    @classmethod
    def of(cls, predictor: Predictor, fitted: CrossProducts, has_holdout: bool) -> BinErrors:
        scatter, is_holdout = (
            fitted.used_scatter,
            has_holdout and fitted.n_holdout >= ENOUGH_HELD_OUT,
        )
        if predictor.outcome.family:
            return cls(predictor, predictor.outcome.typical, 1.0, is_holdout)
        spread = np.hypot(scatter.y_spread, scatter.y_swept)
        return cls(predictor, scatter.y_mean, spread / np.sqrt(scatter.weight), is_holdout)

    @property
    def inputs(self) -> Collection[str]:
        return self.predictor.inputs

    def chunk(self, chunk: Chunk) -> Floats | None:
        if chunk.part.kind != ("holdout" if self.is_holdout else "fold"):
            return None
        outcome = self.predictor.outcome
        with np.errstate(invalid="ignore", divide="ignore"):
            eta, y = linear_predictor(self.predictor, chunk)[0], outcome.observed(chunk)
            predicted = eta if outcome.log else outcome.mean(eta)
            error = (np.log(y) if outcome.log else y) - predicted
        require_finite(error)
        weights = np.ones(chunk.n_rows) if chunk.weights is None else chunk.weights
        bins = bins_of((eta - self.centre) / self.scale)
        each = weights, weights * predicted, weights * error, weights * error**2, y <= 0, None
        return np.array([np.bincount(bins, values, 2 * N_BINS) for values in each], float)

    def finalize(self, total: Floats) -> Errors:
        sums, (n_not_positive, n_rows) = total[:4, total[0] > 0], total[4:].sum(axis=1)
        events, auc = sums[1] + sums[2], np.nan
        if self.predictor.outcome.classes:
            (auc,) = areas_under_curve(np.array([[sums[0] - events, events]]))
        groups = _regrouped(sums, N_GROUPS)
        return Errors(groups, int(n_rows), self.is_holdout, not n_not_positive, float(auc))


def _regrouped(sums: Floats, n_groups: int) -> Floats:
    middles = (np.cumsum(sums[0]) - sums[0] / 2) / sums[0].sum()
    _, starts = np.unique((middles * n_groups).astype(int), return_index=True)
    return np.add.reduceat(sums, starts, axis=1)
