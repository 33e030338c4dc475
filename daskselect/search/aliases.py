"""Start a search from the full model: choose which member of each dependent set leaves."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from ..linalg.lapack import column_norms
from ..messages import Either, refusal
from ..model.objective import Objective
from .moves import Step
from .shrinking import DEPENDENCY_RANK, Shrinking

CLOSE_CALL = 1e-8  # sums of coefficients this close are a tie, and the later column leaves


def full_model(objective: Objective, keep: Iterable[int]) -> Shrinking:
    if not objective.is_far_too_wide:
        model = Shrinking(objective, range(objective.n_terms), keep)
        if objective.df_resid(model.rank) >= 1:
            return model
    raise refusal(
        f"The full model has {objective.width + objective.coding.intercept:,} coefficients and "
        f"only {objective.n:,.0f} rows, which leaves nothing to test them with. Use ",
        Either("ForwardSelection or LassoSelection", "--method forward or lasso"),
        ", which start from no features, or leave out some columns.",
    )


def drop_aliased(model: Shrinking) -> Iterator[Step]:
    """Drop the terms that add nothing to the others. The fit stays the same."""
    has_empty_terms = not model.objective.coding.widths.all()
    if not len(model.basis.aliased) and not has_empty_terms:
        return
    while True:
        moves = model.moves()
        redundant = moves.terms[moves.df == 0].tolist()
        if not redundant:
            return
        leaving = _least_missed(model, redundant) or redundant[-1:]
        for count, term in enumerate(leaving, 1):
            yield Step("aliased", term, model.n_terms - count, model.loss, model.rank)
        model.drop_together(leaving)


def _least_missed(model: Shrinking, redundant: list[int]) -> list[int]:
    """Of each dependent set, the one-column term whose removal leaves the least sum of absolute
    standardised coefficients. Leaving out the last instead could lose the one dummy that matters.
    """
    basis, coding = model.basis, model.objective.coding
    owners = coding.term_of[model.columns]
    scale = column_norms(model.objective.design.about_constant.X)[model.columns]
    coef = model.coef()[model.columns]
    may_leave = np.isin(owners, redundant) & (coding.widths[owners] == 1) & model.holds[owners]
    # Adding a multiple of one of these rows to the coefficients leaves the fit unchanged.
    slack = np.zeros((len(basis.aliased), len(owners)))
    slack[:, basis.columns] = basis.dependencies[0].T
    slack[np.arange(len(slack)), basis.aliased] = -1.0
    leaving = []
    for number, direction in enumerate(slack):
        members = np.flatnonzero(direction)
        options = members[may_leave[members]]
        if not len(options):
            continue
        moved = coef[members] - np.outer(coef[options] / direction[options], direction[members])
        sums = np.abs(moved) @ scale[members]
        column = options[sums <= sums.min() * (1 + CLOSE_CALL)][-1]
        coef = coef - direction * (coef[column] / direction[column])
        for later in slack[number + 1 :]:
            if later[column]:
                change = direction * (later[column] / direction[column])
                later -= change
                later[np.abs(later) <= DEPENDENCY_RANK * np.abs(change)] = 0.0
        leaving.append(int(owners[column]))
    return leaving
