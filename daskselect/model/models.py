"""Fitted coefficients, as they apply to other rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..linalg.lapack import Floats, Ints, column_norms
from ..linalg.scatter import Scatter
from .coding import Coding
from .terms import Term


@dataclass(frozen=True, eq=False)
class Models:
    """One or more linear predictors in the columns of one coding."""

    coding: Coding
    intercepts: Floats
    coef: Floats  # (model columns, models)

    def __len__(self) -> int:
        return len(self.intercepts)

    def pick(self, models: slice | Ints | list[int]) -> Models:
        return Models(self.coding, self.intercepts[models], self.coef[:, models])

    def towards(self, end: Models, fractions: Floats) -> Models:
        """Points on the line from this one model to another."""
        intercepts = self.intercepts + (end.intercepts - self.intercepts) * fractions
        return Models(self.coding, intercepts, self.coef + (end.coef - self.coef) * fractions)

    @staticmethod
    def joined(models: Sequence[Models]) -> Models:
        intercepts, coef = zip(*((each.intercepts, each.coef) for each in models))
        return Models(models[0].coding, np.concatenate(intercepts), np.hstack(coef))

    def in_columns(self, columns: Ints | None = None) -> Models:
        """With only these model columns; by default those that have any coefficient."""
        columns = np.flatnonzero(self.coef.any(axis=1)) if columns is None else columns
        return Models(self.coding.subset(columns), self.intercepts, self.coef[columns])

    def coef_of(self, terms: Sequence[Term]) -> Floats:
        """A row of coefficients for each cell of these terms."""
        if self.coding.is_identity and terms == self.coding.terms:
            return self.coef
        return self.coding.cell_map(terms).coef(self.coef)

    def squared_errors(
        self, terms: Sequence[Term], scatter: Scatter, centred: bool = False
    ) -> Floats:
        """Each model's error on a summary of these terms; if `centred`, about its own mean."""
        coef = self.coef_of(terms)
        within = column_norms(scatter.x_centred @ coef - scatter.y_centred[:, None]) ** 2
        bias = scatter.x_mean @ coef + self.intercepts - scatter.y_mean
        return within if centred else within + scatter.weight * bias**2
