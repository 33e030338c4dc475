"""What a generalised linear model sums over the rows: a Newton step, deviances, a likelihood."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any

import numpy as np

from ..linalg.block import cuts
from ..linalg.columns import DenseColumns
from ..linalg.lapack import Floats
from ..model.models import Models
from ..model.predictor import Outcome
from ..model.products import Part
from ..model.schema import Schema
from ..model.terms import Number, Piece, Term
from .chunk import Chunk
from .reduction import Reduction
from .summarize import Summarize

RESIDUAL = (Number("working residual"),)
HOPELESS = 1e280  # deviances above it could overflow when added
VALUES_AT_ONCE = 2**14  # of linear predictors, so that they stay in the cache


@dataclass(frozen=True, eq=False, kw_only=True)
class NewtonStep(Summarize):
    """The scan that exists, with weights and a target made from the coefficients."""

    point: Models
    target: Outcome
    parts: Collection[Part]
    wider: Schema  # whose columns the result has
    are_kept_apart: bool = False
    is_observed: bool = False  # the information, in place of the expected that tests use

    def chunk(self, chunk: Chunk) -> dict[Any, Any] | None:
        if chunk.part not in self.parts:
            return None
        return super().chunk(chunk if self.are_kept_apart else chunk.in_part(Part()))

    def outcome(self, chunk: Chunk, terms: Sequence[Term], pieces: list[list[Piece]]) -> Any:
        family = self.target.family
        assert family is not None
        eta = chunk.block(pieces).times(self.point.coef_of(terms)) + self.point.intercepts
        y, eta = self.target.observed(chunk), (eta + self.target.known(chunk))[:, 0]
        weights, residuals = np.empty((2, chunk.n_rows))
        for rows in starmap(slice, cuts(chunk.n_rows, VALUES_AT_ONCE)):
            weights[rows], residuals[rows] = family.working(y[rows], eta[rows], self.target.typical)
        if self.is_observed:
            curvature = family.curvature(residuals, weights)
            weights, residuals = weights * curvature, residuals / curvature
        weights = weights if chunk.weights is None else weights * chunk.weights
        (deviance,) = total_deviances(self.target, y, eta[:, None], chunk.weights)
        sums = {"deviances": [(chunk.part, float(deviance))]}
        return RESIDUAL, [[DenseColumns(residuals[:, None])]], weights, sums

    def finalize(self, total: dict[Any, Any]) -> Any:
        deviances = total.pop("deviances")
        return self.parts_in(self.wider, total), deviances


@dataclass(frozen=True, eq=False)
class Deviances(Reduction[Floats, Floats]):
    models: Models
    target: Outcome
    parts: Collection[Part]

    @property
    def inputs(self) -> Collection[str]:
        return self.models.coding.inputs

    def chunk(self, chunk: Chunk) -> Floats | None:
        if chunk.part not in self.parts:
            return None
        eta = chunk.predict(self.models) + self.target.known(chunk)
        return total_deviances(self.target, self.target.observed(chunk), eta, chunk.weights)


@dataclass(frozen=True, eq=False)
class Saturated(Reduction[float, float]):
    target: Outcome
    trials: str | None
    scale: float
    weights_are_counts: bool
    parts: Collection[Part]

    inputs = ()

    def chunk(self, chunk: Chunk) -> float | None:
        if chunk.part not in self.parts:
            return None
        assert self.target.family is not None
        trials = chunk.floats(self.trials) if self.trials else 1.0
        weights = np.ones(chunk.n_rows) if chunk.weights is None else chunk.weights / trials
        repeats, precisions = (weights, 1.0) if self.weights_are_counts else (None, weights)
        each = self.target.family.saturated(
            self.target.observed(chunk), precisions, trials, self.scale
        )
        return float(_weighted_sum(each, repeats))


def total_deviances(outcome: Outcome, y: Floats, eta: Floats, weights: Floats | None) -> Floats:
    """For each column of linear predictors."""
    assert outcome.family is not None
    total = np.zeros(eta.shape[1])
    for start, stop in cuts(len(y), max(VALUES_AT_ONCE // eta.shape[1], 64)):
        each = outcome.family.deviances(y[start:stop, None], eta[start:stop])
        own = _weighted_sum(each, None if weights is None else weights[start:stop])
        total += np.where(own > HOPELESS, np.inf, own)
    return total


def _weighted_sum(values: Floats, weights: Floats | None) -> Any:
    with np.errstate(over="ignore", invalid="ignore"):
        return values.sum(axis=0) if weights is None else weights @ values
