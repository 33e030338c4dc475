"""The second pass that robust standard errors need."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..stats.fit import Fit
from ..stats.lapack import Floats
from ..stats.problem import Problem
from ..stats.products import Part
from .rows import Rows
from .tables.layout import Layout
from .tables.levels import Levels
from .tables.table import Table

LEVERAGE_POWERS = {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0}
FULL_LEVERAGE = 1 - 1e-10  # such a row is fitted exactly, and its residual is rounding


@dataclass(frozen=True, eq=False)
class _ClusterScores:
    sums: pd.DataFrame  # a row per cluster

    def __add__(self, other: _ClusterScores) -> _ClusterScores:
        return _ClusterScores(pd.concat([self.sums, other.sums]).groupby(level=0, sort=False).sum())


def robust_scatter(
    rows: Rows, problem: Problem, fit: Fit, cov_type: str, clusters: str | None
) -> tuple[Floats, int | None]:
    """The filling of the sandwich, between two `fit.covariance_root`s, and any cluster count.

    Scores are taken on the orthonormalised columns, so bad scaling costs no digits.
    """
    origin = problem.origin[np.append(fit.columns, -1)]
    n_ones = int(problem.coding.intercept)
    # From the ones, the centred columns and the target to orthonormal columns and the residual.
    recipe = np.zeros((1 + len(origin), len(fit.params) + 1))
    recipe[1:-1, :-1] = fit.covariance_root[n_ones:]
    recipe[0, :n_ones] = problem.rows.weight**-0.5
    recipe[1:, -1] = np.append(-fit.coef, 1.0)
    layout = Layout.of(problem.coding, fit.columns)
    scores = partial(_scores, layout, rows.plan.target, origin, recipe)
    adjustment = fit.n / fit.df_resid if fit.df_resid > 0 else np.nan
    if clusters is None:
        scatter, _ = rows.reduce(partial(_scatter, scores, LEVERAGE_POWERS[cov_type]))
        return scatter * (adjustment if cov_type == "HC1" else 1.0), None
    sums = rows.reduce(partial(_cluster_scores, scores, clusters))[0].sums.to_numpy()
    if (count := len(sums)) < 2:
        raise ValueError("Cluster-robust errors need at least 2 clusters. Use cov_type='HC3'.")
    return sums.T @ sums * count / (count - 1) * adjustment * (fit.n - 1) / fit.n, count


def _scores(
    layout: Layout,
    target: str,
    origin: Floats,
    recipe: Floats,
    table: Table,
    weights: Floats | None,
) -> Iterator[tuple[Floats, Floats]]:
    """A tile at a time: the weighted rows on the orthonormalised columns, and their residuals."""
    block = layout.block(table, target, weights=weights)
    shift, stored = np.empty_like(origin), np.empty_like(recipe)
    shift[block.order], stored[np.append(0, 1 + block.order)] = origin, recipe
    stored[0] -= shift[block.n_dense :] @ stored[1 + block.n_dense :]  # tiles shift only the dense
    for tile in block.tiles(shift, len(recipe)):
        combined = tile.times(stored)
        yield combined[:, :-1], combined[:, -1]


def _scatter(
    scores: partial, power: float, part: Part, table: Table, weights: Floats | None
) -> Floats:
    scatter = 0.0
    for coordinates, residuals in scores(table, weights):
        if power:
            leverage = np.einsum("ij,ij->i", coordinates, coordinates)
            residuals /= np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.inf) ** power
        coordinates *= residuals[:, None]
        scatter += coordinates.T @ coordinates
    return np.asarray(scatter)


def _cluster_scores(
    scores: partial, name: str, part: Part, table: Table, weights: Floats | None
) -> _ClusterScores:
    levels = Levels.of(table, name, limited=False)
    if None in levels.labels:
        raise ValueError("Some rows have no cluster. Give each row one, or filter those rows out.")
    sums, start = None, 0
    for coordinates, residuals in scores(table, weights):
        present, codes = np.unique(
            levels.codes[start : start + len(residuals)], return_inverse=True
        )
        sums = np.zeros((len(levels.labels), coordinates.shape[1])) if sums is None else sums
        sums[present] += csr_array((residuals, codes, np.arange(len(codes) + 1))).T @ coordinates
        start += len(codes)
    return _ClusterScores(pd.DataFrame(sums, index=levels.labels))
