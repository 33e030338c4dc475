"""Paths and per-feature figures as pandas frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..linalg.lapack import Floats
from ..model.objective import Objective
from ..model.significance import Test
from ..search.moves import Step
from ..search.nested import Nested
from ..search.shrinking import Shrinking
from ..search.univariate import tests_of
from .features import is_single_row, unique_share


def path_frame(
    objective: Objective, steps: Sequence[Step], final_loss: float | None = None
) -> pd.DataFrame:
    """`final_loss` is that of the last model's exact fit, where the search knew it only roughly."""
    actions, terms, *numbers, tests = zip(*steps)
    (n_terms, loss, rank), test = map(np.array, numbers), Test(*np.array(tests, float).T)
    if final_loss is not None:
        loss[np.logical_and.accumulate(rank[::-1] == rank[-1])[::-1]] = final_loss
    fits, names = objective.measures(loss, rank), objective.coding.names
    columns = {
        "action": np.array(actions, object),
        "feature": np.array([None if term is None else names[term] for term in terms], object),
        "n_features": n_terms,
        objective.statistic_name: test.f * (test.df if objective.statistic_name == "chi2" else 1),
        "p_value": test.p_value,
    }
    columns |= {name: fits[name] for name in ("r2", "adj_r2", "aic", "bic")}
    return pd.DataFrame(columns, copy=False)


def curve_frame(counts: Any, fold_scores: Floats | None, **columns: Any) -> pd.DataFrame:
    if fold_scores is not None:
        columns |= {"cv_score": fold_scores.mean(axis=0), "cv_std": fold_scores.std(axis=0)}
    return pd.DataFrame({"n_features": counts, **columns})


def ranking_frame(
    objective: Objective, order: list[int], n_chosen: int, is_raw: bool
) -> pd.DataFrame:
    """Each term's coefficient in the last model that held it, from the best rank to the worst.

    An eliminated term counts only for the part that better ones lack. Otherwise a near-copy of
    another term would get a huge bar.
    """
    coding = objective.coding
    by_count = Nested(objective, order).models(np.arange(len(order) + 1)).coef
    last_held = np.maximum(np.argsort(order) + 1, n_chosen)
    coef = by_count[np.arange(len(by_count)), last_held[coding.term_of]]
    basis = objective.design.basis(offered := coding.columns_of(order))
    columns = offered[basis.columns]
    for term in order[n_chosen:]:
        own = coding.term_of[columns] == term
        if (values := basis.factor[:, own] @ coef[columns[own]]).any():
            coef[columns[own]] *= np.linalg.norm(values[own]) / np.linalg.norm(values)
    coef[is_single_row(objective)] = 0.0
    values = standardized(objective, coef)
    if is_raw:
        values = np.sign(values) * np.sqrt(np.bincount(coding.term_of, coef**2, len(order)))
    ranked = [*sorted(order[:n_chosen], key=lambda term: -abs(values[term])), *order[n_chosen:]]
    bars = {"value": values[ranked], "is_chosen": np.arange(len(order)) < n_chosen}
    return pd.DataFrame(bars, index=[coding.names[term] for term in ranked])


def feature_frame(objective: Objective) -> pd.DataFrame:
    """What each feature explains alone, and what it adds to all the others; best first."""
    terms, alone = range(objective.n_terms), tests_of(objective).r2
    if not objective.is_least_squares:  # then those tests are only estimates
        losses = [objective.fitted_loss(objective.forced([term])) for term in terms]
        alone = 1 - np.array(losses) / objective.null_loss
    index = pd.Index(objective.coding.names, name="feature")
    frame = pd.DataFrame({"r2": alone, **_in_full_model(objective)}, index=index)
    return frame.sort_values("r2", ascending=False, kind="stable")


def _in_full_model(objective: Objective) -> dict[str, Floats]:
    """Each term's figures in the model of all terms; NaN if the rows are too few to test it."""
    coding, design, n_terms = objective.coding, objective.design, objective.n_terms
    figures = {
        k: np.full(n_terms, np.nan) for k in ("r2_drop", "coef", "std_coef", "p_value", "vif")
    }
    model = None if objective.is_far_too_wide else Shrinking(objective, range(n_terms))
    if model is None or objective.df_resid(model.rank) < 1:
        return figures
    model.confirm()
    moves = model.moves(np.ones(n_terms, bool))
    figures["r2_drop"] = moves.change / objective.null_loss
    for move in np.flatnonzero(
        model.objective.error_factors(moves.terms, moves.change) > 1
    ).tolist():
        figures["r2_drop"][move] = (moves.refitted_loss(move) - model.loss) / objective.null_loss
    unweighted = model if objective.is_least_squares else Shrinking(design, model.terms)
    figures["vif"] = unweighted.inflation()
    # The rest is of the model that OLS fits, which leaves out the later aliased column.
    model.drop_together(np.setdiff1d(model.terms, model.terms_with_coefficients()).tolist())
    moves, coef = model.moves(model.holds), model.coef()
    figures["p_value"][moves.terms] = moves.tests().p_value
    single = np.flatnonzero(model.holds & (coding.widths == 1))
    figures["coef"][single] = coef[coding.columns_of(single)]
    figures["std_coef"][model.holds] = standardized(objective, coef)[model.holds]
    return figures


def shares_frame(objective: Objective) -> pd.DataFrame:
    """The shares of `feature_frame` for least squares, less what levels of one row explain."""
    frame, everything = feature_frame(objective)[["r2", "r2_drop"]].copy(), range(objective.n_terms)
    for term in np.unique(objective.coding.term_of[is_single_row(objective)]):
        name = objective.coding.names[term]
        shares = [unique_share(objective, model, [term]) for model in ([term], everything)]
        frame.loc[name] = np.minimum(frame.loc[name], shares)
    return frame.sort_values("r2", ascending=False, kind="stable")


def standardized(objective: Objective, coef: Floats) -> Floats:
    """Each term's contribution in standard deviations of the target or, with a family, in units
    of the linear predictor. It is signed for a term of one column."""
    signs = np.sign(np.bincount(objective.coding.term_of, coef, objective.n_terms))
    signs[objective.coding.widths > 1] = 1.0
    scatter = objective.design.scatter
    unit = scatter.y_spread if objective.is_least_squares else np.sqrt(scatter.weight)
    return signs * objective.contributions(coef) / unit
