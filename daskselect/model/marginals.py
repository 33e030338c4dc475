"""Each column's products with itself and the target: a summary that is linear in the width."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..linalg.block import Block
from ..linalg.kernel import EPSILON, require_finite
from ..linalg.lapack import Floats, Ints
from ..linalg.scatter import ALIAS_TOLERANCE, Means, widened
from .schema import Schema
from .significance import Test, f_test


@dataclass(frozen=True, eq=False)
class SimpleTests:
    """The test of each term as the only one in the model. A constant has F = 0."""

    r2: Floats
    test: Test

    @property
    def p_values(self) -> Floats:
        return np.where(self.test.df > 0, self.test.p_value, 1.0)


@dataclass(frozen=True, eq=False)
class Marginals:
    """The diagonal and the target's column of a scatter."""

    schema: Schema
    means: Means
    products: Floats  # two rows: each column's with itself, and with the target

    @classmethod
    def of(cls, schema: Schema, block: Block) -> Marginals:
        size, target = 1 + len(block.order), 1 + block.order[-1]
        products, squares = np.zeros((size, 2)), np.zeros(size)
        picker = np.zeros((size, 2))
        picker[[0, target], [0, 1]] = 1.0
        with np.errstate(invalid="ignore", over="ignore"):
            for tile in block.blas_tiles():
                products += tile.transposed_times(tile.times(picker))
                squares[: 1 + block.n_dense] += np.einsum("ij,ij->j", tile.dense, tile.dense)
                if tile.sparse is not None:
                    squares[1 + block.n_dense :] += tile.sparse.power(2).sum(axis=0)
                require_finite(squares)
        weight, (sums, with_target) = squares[0], products[1 + block.order].T
        offset = sums / weight
        centred = squares[1 + block.order] - sums * offset, with_target - sums * offset[-1]
        means = Means.single(block.n_rows, weight, block.shift[block.order], offset)
        return cls(schema, means, np.array(centred))

    def __add__(self, other: Marginals) -> Marginals:
        schema = self.schema.union(other.schema)
        mine, theirs = self._widened(schema), other._widened(schema)
        means, (gap,) = mine.means.merge(theirs.means)
        between = [gap * gap, gap * gap[-1]]
        return Marginals(schema, means, mine.products + theirs.products + between)

    @property
    def n_rows(self) -> int:
        return int(self.means.n_rows[0])

    @property
    def mean(self) -> Floats:
        return self.means.shift + self.means.offsets[0]

    @property
    def is_constant(self) -> np.ndarray:
        return self.products[0] <= ALIAS_TOLERANCE**2 * self.means.weights[0] * self.mean**2

    @property
    def has_constant_target(self) -> bool:
        return bool(self.is_constant[-1])

    def first_constant(self) -> list[int]:
        """The first numeric term, if any, that could stand in for an intercept."""
        owners = self._owners()[(self.is_constant & (self.mean != 0))[:-1]].tolist()
        return [term for term in owners if not self.schema.terms[term].is_categorical][:1]

    def tests(self, intercept: bool, n: float) -> SimpleTests:
        terms, weight, mean = self.schema.terms, self.means.weights[0], self.mean
        squares, with_target = self.products
        about_zero = squares + weight * mean**2
        if not intercept:
            squares, with_target = about_zero, with_target + weight * mean * mean[-1]
        owner = self._owners()
        is_category = np.array([term.is_categorical for term in terms])
        # Levels are orthogonal about zero, so their shares add up to the one-way sum of squares.
        is_level = is_category[owner]
        divisor = np.where(is_level, about_zero[:-1], squares[:-1])
        is_real = divisor > ALIAS_TOLERANCE**2 * about_zero[:-1]
        shares = with_target[:-1] ** 2 / np.where(is_real, divisor, np.inf)
        df = np.bincount(owner[is_real], minlength=len(terms)) - (is_category & intercept)
        r2 = np.minimum(np.bincount(owner, shares) / squares[-1], 1.0)
        df_resid = np.where(n - intercept > df, n - intercept - df, np.nan)
        return SimpleTests(r2, f_test(r2, df, np.maximum(1 - r2, EPSILON), df_resid))

    def _owners(self) -> Ints:
        terms = self.schema.terms
        return np.repeat(np.arange(len(terms)), [len(term.cells) for term in terms])

    def _widened(self, schema: Schema) -> Marginals:
        widen = partial(widened, self.schema.places_in(schema), schema.width)
        return Marginals(schema, self.means.with_columns(widen), widen(self.products))
