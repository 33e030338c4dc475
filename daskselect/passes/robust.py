"""The pass that robust standard errors need."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.sparse import csc_array

from ..linalg.lapack import Floats
from ..linalg.scatter import Keys
from ..model.coding import Coding
from ..model.fit import Fit
from ..model.products import Part
from ..model.robust import LEVERAGE_POWERS, Covariance
from .chunk import Chunk
from .hashing import MISSING_KEY, level_keys
from .reduction import Reduction
from .summarize import Summarize

FULL_LEVERAGE = 1 - 1e-10  # such a row is fitted exactly, and its residual is rounding


@dataclass(frozen=True, eq=False)
class ClusterSums:
    keys: Keys
    sums: Floats  # a row per cluster

    def __add__(self, other: ClusterSums) -> ClusterSums:
        keys, places = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        sums = np.zeros((len(keys), self.sums.shape[1]))
        sums[places[: len(self.keys)]] = self.sums
        sums[places[len(self.keys) :]] += other.sums
        return ClusterSums(keys, sums)


@dataclass(frozen=True, eq=False)
class _Nesting:
    """The least and the greatest key of the clusters that each absorbed level occurs in."""

    least: Keys
    greatest: Keys

    def __add__(self, other: _Nesting) -> _Nesting:
        return _Nesting(
            np.minimum(self.least, other.least), np.maximum(self.greatest, other.greatest)
        )


@dataclass(frozen=True, eq=False)
class SandwichScores(Reduction[dict[Any, Any], dict[Any, Any]]):
    """The Gram matrix of the rows' scores, or their sums by cluster.

    `recipe` maps a one, and the model columns and the target less `centre`, to some columns and
    the residual. A score is their product.
    """

    source: Summarize  # which says what the rows' target and weights are
    coding: Coding
    centre: Floats
    recipe: Floats
    parts: Collection[Part]
    cov_type: str
    n_fitted: int  # the first so many columns are the model's, and so give a row its leverage
    weights_are_counts: bool = False
    effects: Sequence[tuple[Keys, Floats]] = field(default=())  # absorbed, on what `recipe` gives

    @property
    def inputs(self) -> Collection[str]:
        return {*self.source.inputs, *self.coding.inputs}

    def chunk(self, chunk: Chunk) -> dict[Any, Any] | None:
        if chunk.part not in self.parts:
            return None
        schema, total = self.source.schema, {}
        levels = [level_keys(chunk.table.column(name)) for name in schema.absorb]
        places = [
            known.searchsorted(keys)[codes]
            for (known, _), (keys, codes) in zip(self.effects, levels)
        ]
        if self.cov_type != "cluster":
            return {"meat": sum(self._meat(chunk, *tile) for tile in self._tiles(chunk, places))}
        keys, codes = level_keys(chunk.table.column(str(schema.clusters)))
        if MISSING_KEY in keys:
            raise ValueError(
                "Some rows have no cluster. Give each row one, or filter those rows out."
            )
        sums = np.zeros((len(keys), self.recipe.shape[1] - 1))
        for rows, columns, residuals in self._tiles(chunk, places):
            present, own = np.unique(codes[rows], return_inverse=True)
            sums[present] += csc_array((residuals, own, np.arange(len(own) + 1))) @ columns
        for number, ((known, _), own) in enumerate(zip(self.effects, places)):
            total[number] = _Nesting(~np.zeros_like(known), np.zeros_like(known))
            np.minimum.at(total[number].least, own, keys[codes])
            np.maximum.at(total[number].greatest, own, keys[codes])
        return {"clusters": ClusterSums(keys, sums), **total}

    def _tiles(self, chunk: Chunk, places: Sequence[Any]) -> Iterator[tuple[slice, Floats, Floats]]:
        """Some rows at a time: their weighted columns and residuals."""
        terms, pieces = chunk.encode(self.coding.terms)
        _, target, weights, _ = self.source.outcome(chunk, terms, pieces)
        block, cells = chunk.block(pieces + target, weights), self.coding.cell_map(terms)
        shift = block.shift[block.order]
        gap = np.append(cells.values(shift[:-1]), shift[-1]) - self.centre
        stored = np.empty((1 + len(shift), self.recipe.shape[1]))
        stored[0] = self.recipe[0] + gap @ self.recipe[1:]
        stored[1 + block.order] = np.vstack([cells.coef(self.recipe[1:-1]), self.recipe[-1]])
        start = 0
        for tile in block.blas_tiles(max(stored.shape)):
            combined, rows = tile.times(stored), slice(start, start := start + len(tile.dense))
            for (_, effects), own in zip(self.effects, places):
                combined -= tile.dense[:, :1] * effects[own[rows]]
            yield rows, combined[:, :-1], combined[:, -1]

    def _meat(self, chunk: Chunk, rows: slice, columns: Floats, residuals: Floats) -> Floats:
        repeats = (
            chunk.weights[rows] if self.weights_are_counts and chunk.weights is not None else 1.0
        )
        if power := LEVERAGE_POWERS[self.cov_type]:
            leverage = np.einsum("ij,ij->i", *[columns[:, : self.n_fitted]] * 2) / repeats
            residuals /= np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.inf) ** power
        columns *= (residuals / np.sqrt(repeats))[:, None]
        return columns.T @ columns


def covariance_of(total: dict[Any, Any], cov_type: str, fit: Fit) -> Covariance:
    """With the usual corrections for small samples. Effects that lie within clusters cost no
    degree of freedom, as in fixest."""
    nested = (each for each in total.values() if isinstance(each, _Nesting))
    n_free = sum(
        len(each.least) - 1 for each in nested if np.array_equal(each.least, each.greatest)
    )
    df_resid = min(fit.df_resid + n_free, fit.n - len(fit.params))
    adjustment = fit.n / df_resid if df_resid > 0 else np.nan
    if cov_type != "cluster":
        return Covariance(cov_type, total["meat"] * (adjustment if cov_type == "HC1" else 1.0))
    if (count := len(sums := total["clusters"].sums)) < 2:
        return Covariance(cov_type, sums.T @ sums, count, np.ones(len(fit.params), bool))
    return Covariance(
        cov_type, sums.T @ sums * count / (count - 1) * adjustment * (fit.n - 1) / fit.n, count
    )
