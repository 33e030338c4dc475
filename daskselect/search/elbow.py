"""Where a curve of scores stops repaying more features."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..linalg.lapack import Floats, Ints
from ..model.objective import Objective
from ..parameters import SHARE, one_of, require
from .forward import forward
from .moves import first_least
from .nested import Nested, order_of, parents_first
from .rfe import eliminate
from .rules import Rule
from .univariate import by_significance, tests_of
from .validation import best_candidate

PLATEAU = 0.95  # of the best score, by default
RULES = ("plateau", "knee", "adj_r2", "bic", "best", "one_se")


def find_elbow(
    counts: ArrayLike, scores: ArrayLike, rule: str = "plateau", fraction: float = 0.95
) -> int:
    """The number of features at the elbow of a curve.

    Parameters
    ----------
    counts, scores : array-like
        Numbers of features, and the score of each. Higher is better.
    rule : {"plateau", "knee", "best"}
        The fewest features that reach `fraction` of the best score; the point farthest above the
        chord; or the best score. Where no score is positive, as with negated errors, the
        fraction is that of the gain over the first score.
    fraction : float, default 0.95
        For "plateau": above 0 and at most 1.

    Examples
    --------
    >>> find_elbow([5, 10, 20, 56], [0.57, 0.80, 0.82, 0.84])
    10
    """
    counts, scores = np.asarray(counts), np.asarray(scores, dtype=float)
    if counts.ndim != 1 or counts.shape != scores.shape or not len(counts):
        raise ValueError("counts and scores must be lists of the same length, and not empty.")
    if not np.isfinite(scores).all():
        raise ValueError(f"The score at {counts[~np.isfinite(scores)][0]} features is not finite.")
    require("rule", rule, one_of("plateau", "knee", "best"))
    require("fraction", fraction, SHARE)
    order = np.argsort(counts, kind="stable")
    counts, scores = counts[order], scores[order]
    if rule == "plateau":
        floor = 0.0 if scores.max() > 0 else scores[0]
        return int(counts[_plateau(scores, scores.max(), floor, fraction)])
    if rule == "knee":
        scores = scores - np.interp(counts, counts[[0, -1]], scores[[0, -1]])
    return int(counts[first_least(-scores)])


def choose_count(
    nested: Nested,
    counts: Ints,
    allowed: np.ndarray,
    n_kept: int,
    is_r2: bool,
    rule: str,
    fraction: float,
    fold_scores: Floats | None,
) -> int:
    """Apply a rule to the allowed counts. `counts` include that of the kept model."""
    objective = nested.objective
    fits = objective.measures(nested.loss[counts], nested.rank[counts])
    scores = fits["r2"] if fold_scores is None else fold_scores.mean(axis=0)
    is_empty = n_kept == len(objective.own_intercept)
    floor = 0.0 if is_empty and (fold_scores is None or is_r2) else scores[counts == n_kept][0]
    counts, fold_scores = counts[allowed], None if fold_scores is None else fold_scores[:, allowed]
    scores, fits = scores[allowed], {name: values[allowed] for name, values in fits.items()}
    is_saturated = objective.df_resid(nested.rank[counts]) <= 0  # such a model proves nothing
    bic = np.where(is_saturated, np.inf, fits["bic"])
    if rule == "plateau":
        best = scores[np.argmin(bic)] if fold_scores is None else scores.max()
        if best <= floor:
            return int(counts[0])
        return int(counts[_plateau(scores, best, floor, fraction)])
    if rule == "one_se" and fold_scores is not None:
        return int(counts[best_candidate(fold_scores, one_se=True)])
    if rule in ("bic", "adj_r2"):
        return int(counts[np.argmin(bic) if rule == "bic" else np.nanargmax(fits["adj_r2"])])
    shown = counts > 0 if rule == "knee" and counts.any() else counts >= 0
    return find_elbow(counts[shown], scores[shown], rule)


def _plateau(scores: Floats, best: float, floor: float, fraction: float) -> int:
    return int(np.argmax(scores >= min(best, floor + fraction * (best - floor))))


def rank_terms(
    method: str | Sequence[int],
    importance: str,
    per_round: int,
    keep: Sequence[int],
    objective: Objective,
) -> list[int]:
    """Every term, the kept ones first. `method` is rfe, forward, univariate or an order."""
    if method == "rfe":
        order = order_of(eliminate(objective, keep, importance, per_round, 0), objective, keep)
    elif method == "forward":
        order = order_of(forward(objective, keep, Rule()), objective, keep)
    elif method == "univariate":
        order = by_significance(tests_of(objective)).tolist()
    else:
        order = list(method)  # type: ignore[arg-type]
    return parents_first(objective, [*keep, *order, *range(objective.n_terms)])
