"""The lasso path of an objective's standardised columns, and the choice of a penalty on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..linalg import lapack
from ..linalg.lapack import Floats, Ints, column_norms
from ..model.objective import Objective
from .homotopy import Knot, knots

RESOLUTION = 1e-10  # a smaller standardised coefficient is the solver's rounding of a zero
KNOTS_PER_CHECK = 32  # how often to ask whether a later knot could win
FALL_COUNT, FALL_SHARE = 100, 0.25  # the non-zeros that a path may still lose, on balance
MODELS_PER_BLOCK = 1024  # scored at once in each fold, which bounds their memory


@dataclass(frozen=True, eq=False)
class LassoPath:
    """The solution is linear between the penalties in `alphas`, which descend."""

    alphas: Floats  # on scikit-learn's scale, for columns of unit variance
    coef: Floats  # (model columns, alphas), in the columns' own units
    rounding: Floats  # each column's coefficient is zero up to this size
    bends: np.ndarray  # whether the fit changes course; other knots depend on the columns' order

    def at(self, alphas: Floats) -> Floats:
        before, after, share = self.locate(alphas)
        coef = self.coef[:, before] * (1 - share) + self.coef[:, after] * share
        return np.where(np.abs(coef) > self.rounding[:, None], coef, 0.0)

    def locate(self, alphas: Floats) -> tuple[Ints, Ints, Floats]:
        """The knots on either side of each penalty, and its share of the way between them."""
        places = np.interp(-alphas, -self.alphas, np.arange(len(self.alphas)))
        before = places.astype(int)
        return before, np.minimum(before + 1, len(self.alphas) - 1), places - before

    def entry_order(self) -> Ints:
        """The model columns by when they first enter."""
        return np.argsort((self.coef != 0).argmax(axis=1), kind="stable")


def lasso_path(
    keep: Sequence[int],
    objective: Objective,
    *,
    alpha: float = 0.0,
    scale: Floats | None = None,
    is_enough: Callable[[int, float], bool] | None = None,
) -> LassoPath:
    """The path of `rss / (2 * total weight) + alpha * scale @ |coef|`, down to `alpha` at least.

    `scale` has an entry for each model column, by default its standard deviation. Kept terms
    bear no penalty: they are projected out, and solved for afterwards. Every so often,
    `is_enough` gets a knot's count of coefficients and its RSS, and may end the path there.
    """
    X, y, weight = objective.X, objective.y, objective.scatter.weight
    offered = objective.coding.columns_of(keep)
    kept = offered[objective.basis(offered).columns]
    directions, triangle = np.linalg.qr(X[:, kept])
    x_along, y_along = directions.T @ X, directions.T @ y
    left, target = X - directions @ x_along if len(kept) else X, y - directions @ y_along
    centred = objective.about_constant
    norms = column_norms(centred.X)
    scale = norms / np.sqrt(weight) if scale is None else scale
    free = np.flatnonzero(column_norms(left) > objective.x_noise)
    columns = left[:, free] if len(free) < len(scale) else left

    found: list[Knot] = []
    for knot in knots(columns, target, scale[free] * weight):
        found.append(knot)
        if knot.penalty <= alpha:
            break
        if is_enough and len(found) % KNOTS_PER_CHECK == 0:
            residual = target - columns[:, knot.columns] @ knot.coef
            if is_enough(len(kept) + len(knot.columns), float(residual @ residual)):
                break

    coef = np.zeros((len(scale), len(found)), order="F")
    for number, knot in enumerate(found):
        coef[free[knot.columns], number] = knot.coef
    rounding = np.zeros(len(coef))
    noise = (np.abs(coef[:, -1]) * objective.x_noise).max(initial=objective.y_noise)
    rounding[free] = max(noise, RESOLUTION * np.linalg.norm(centred.y)) / norms[free]
    coef[np.abs(coef) <= rounding[:, None]] = 0.0
    coef[kept] = lapack.solve(triangle, y_along[:, None] - x_along @ coef)
    alphas, bends = np.array([k.penalty for k in found]), np.array([k.bends for k in found])
    return LassoPath(alphas, coef, rounding, bends)


def information(
    objective: Objective, rss: Floats, df: Ints, criterion: str, variance: float
) -> Floats:
    """AIC or BIC of models with `df` non-zero coefficients, as `LassoLarsIC` defines them."""
    n = objective.n
    penalty = df * (2.0 if criterion == "aic" else np.log(n))
    if not np.isnan(variance):
        return n * np.log(2 * np.pi * variance) + rss / variance + penalty
    # With no full model to give the variance each knot estimates its own, which fails near
    # saturation; so only models with up to half as many coefficients as rows compete.
    own = n * np.log(2 * np.pi * np.maximum(rss, objective.y_noise**2) / n) + n + penalty
    return np.where(df <= n / 2, own, np.inf)


def by_information(
    keep: Sequence[int], objective: Objective, criterion: str, scale: Floats | None = None
) -> tuple[LassoPath, float]:
    """The path as far as a knot could have the least AIC or BIC, and the penalty that has."""
    variance, best = objective.full_scale, np.inf
    # The full model's RSS, or less where its columns are dependent.
    least_rss = np.nan_to_num(variance) * max(objective.df_resid(objective.width), 0)

    def is_enough(df: int, rss: float) -> bool:
        nonlocal best
        fewest = df - max(FALL_COUNT, int(FALL_SHARE * df))
        models = np.array([rss, least_rss]), np.array([df, fewest])
        here, bound = information(objective, *models, criterion, variance)
        best = min(best, here)
        return fewest > 0 and bound >= best

    path = lasso_path(keep, objective, scale=scale, is_enough=is_enough)
    coef, used = path.coef[:, path.bends], np.flatnonzero(path.coef.any(axis=1))
    rss = column_norms(objective.X[:, used] @ coef[used] - objective.y[:, None]) ** 2
    values = information(objective, rss, np.count_nonzero(coef, axis=0), criterion, variance)
    return path, float(path.alphas[path.bends][np.argmin(values)])


def scores_at_knots(
    paths: Sequence[LassoPath], score: Callable[[list[Floats]], Floats]
) -> tuple[Floats, Floats]:
    """The penalties at which any path bends, descending, and each path's score at all of them.

    `score` gives a row of squared errors, or their negatives, for each path's coefficients.
    Those are quadratic between knots, so a path is scored only at its own knots and halfway.
    """
    alphas = np.unique(np.concatenate([path.alphas[path.bends] for path in paths]))[::-1]
    places = np.arange(2 * max(len(path.alphas) for path in paths) - 1) / 2
    own = [np.interp(places, np.arange(len(path.alphas)), path.alphas) for path in paths]
    blocks = (slice(s, s + MODELS_PER_BLOCK) for s in range(0, len(places), MODELS_PER_BLOCK))
    measured = np.hstack([score([p.at(a[block]) for p, a in zip(paths, own)]) for block in blocks])
    scores = []
    for path, row in zip(paths, measured):
        before, after, share = path.locate(alphas)
        start, middle, end = row[2 * before], row[before + after], row[2 * after]
        sag = middle - (start + end) / 2
        scores.append(start * (1 - share) + end * share + 4 * share * (1 - share) * sag)
    return alphas, np.array(scores)
