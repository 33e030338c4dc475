"""One fitted model and its inference."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from ..linalg import extended, lapack
from ..linalg.basis import Basis
from ..linalg.lapack import Floats, Ints
from ..linalg.scatter import select_columns
from .coding import Coding
from .models import Models
from .objective import Objective
from .significance import f_test


@dataclass(frozen=True, eq=False)
class Fit:
    """The figures of a model. Vectors start with the intercept, where one is fitted."""

    coding: Coding
    columns: Ints  # the model columns that have a coefficient
    aliased: Ints  # the others, but for base levels
    params: Floats
    centre: Floats  # a point that the fit passes through: its columns in order, then the target
    covariance_root: Floats  # times its own transpose, the covariance for unit error variance
    ones: Floats  # the direction of a column of ones, on the orthonormalised columns
    n: float
    df_model: int
    df_resid: float
    rss: float
    loss: float
    null_loss: float
    scale: float  # the estimated error variance
    measures: dict[str, float]
    is_perfect: bool
    has_constant: bool

    @classmethod
    def of(cls, objective: Objective, terms: Sequence[int]) -> Fit:
        """Fit the terms, leaving out each column that depends on earlier ones."""
        offered = objective.coding.columns_of(terms)
        basis = objective.basis(offered)
        columns, rank = offered[basis.columns], len(basis.columns)
        params, root = basis.coef, basis.inverse
        scatter = objective.scatter
        ones = scatter.mean[columns] @ root
        if objective.coding.intercept:
            precise = np.add(scatter.shift, scatter.offset, dtype=np.longdouble)[
                objective.and_target(columns)
            ]
            intercept = extended.intercept(basis.factor, basis.target, params, precise)
            params, root = np.concatenate([[intercept], params]), np.zeros((rank + 1, rank + 1))
            root[0, 0], root[0, 1:], root[1:, 1:] = scatter.weight**-0.5, -ones, basis.inverse
            ones = np.eye(1, rank + 1)[0]
        if len(aliased := offered[basis.aliased]):
            aliased = np.setdiff1d(aliased, objective.coding.spare_bases(terms))
        has_constant = objective.coding.intercept or _spans_constant(objective, columns)
        measures = objective.measures(basis.rss + objective.excess, rank, has_constant)
        is_plain = has_constant == objective.has_constant
        return cls(
            objective.coding,
            columns,
            aliased,
            params,
            scatter.mean[objective.and_target(np.sort(columns))] * objective.coding.intercept,
            root,
            ones,
            n=objective.n,
            df_model=len(params) - has_constant,
            df_resid=objective.df_resid(rank),
            rss=basis.rss,
            loss=basis.rss + objective.excess,
            null_loss=objective.null_loss if is_plain else objective.total_squares(has_constant),
            scale=objective.scale(basis.rss, rank),
            measures={name: float(value) for name, value in measures.items()},
            is_perfect=basis.rss <= basis.rss_floor,
            has_constant=has_constant,
        )

    @property
    def coef(self) -> Floats:
        return self.params[len(self.params) - len(self.columns) :]

    @property
    def intercept(self) -> float:
        return float(self.params[0]) if len(self.params) > len(self.columns) else 0.0

    @cached_property
    def models(self) -> Models:
        """In its own columns alone."""
        order = np.argsort(self.columns)
        coding = self.coding.subset(self.columns[order])
        return Models(coding, np.array([self.intercept]), self.coef[order, None])

    @property
    def f_value(self) -> float:
        if not self.df_model or self.df_resid <= 0:
            return np.nan
        explained = np.maximum(self.null_loss - self.rss, 0.0)
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(f_test(explained, self.df_model, self.rss, self.df_resid).f)

    def wald_f(self, meat: Floats) -> float:
        """The F test of every slope, given the meat of a robust covariance."""
        if not self.df_model or not np.isfinite(meat).all():
            return np.nan
        root = self.covariance_root
        fitted = lapack.solve(root, self.params)
        tested = null_space(self.ones[None]) if self.has_constant else np.eye(len(root))
        fitted, meat = fitted @ tested, tested.T @ meat @ tested
        solution, _, rank, _ = np.linalg.lstsq(meat, fitted, rcond=1e-12)
        if rank < len(fitted):  # as with fewer clusters than slopes: they cannot all be tested
            return np.nan
        return float(fitted @ solution / rank)


def _spans_constant(objective: Objective, columns: Ints) -> bool:
    """Independent columns sum to a constant exactly when centring makes them dependent."""
    with_target = objective.and_target(columns)
    centred = select_columns(objective.scatter.centred, with_target)
    return len(Basis.of(centred, objective.noise[with_target], len(columns)).aliased) > 0
