"""What a search did with each feature, and what the feature is worth to the final model."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..linalg.lapack import Floats
from ..model.objective import Objective
from ..model.schema import join
from ..search.growing import Growing
from ..search.shrinking import Shrinking

NOTABLE = 0.005  # of the variation; a feature that explains less alone has no overlap worth telling


class Contribution(NamedTuple):
    """The difference that one feature makes to a model."""

    r2: float = nan
    p_value: float = nan


class Overlap(NamedTuple):
    """The chosen feature that best stands in for one left out, with least-squares shares."""

    substitute: str
    alone: float
    beside: float  # what it adds to that feature


UNTESTED = Contribution()


@dataclass(frozen=True)
class FeatureStats:
    name: str
    is_chosen: bool = False
    action: str = ""  # of its last step on the path, if it has one
    step: int = 0
    at_step: Contribution = UNTESTED
    final: Contribution = UNTESTED  # in the final model, or if it were added to that
    is_rough: bool = False  # whether the shares are estimates from tests, as with a family
    is_forced: bool = False
    is_constant: bool = False
    scope: str = "used"  # the rows in which it is constant
    is_aliased: bool = False
    needed_by: str = ""  # a chosen interaction or spline that it is part of
    lacks: str = ""  # a part of this term that was not chosen
    overlap: Overlap | None = None
    in_single_rows: float = 0.0  # what it explains beside `final.r2`, by levels of one row


def feature_stats(
    objective: Objective,
    path: pd.DataFrame,
    chosen: Sequence[int],
    forced: Sequence[int],
    aliased: Sequence[str],
) -> list[FeatureStats]:
    """Of each term, in column order."""
    coding, names = objective.coding, objective.coding.names
    changes = path["r2"].diff().abs()
    last_steps = {
        step.feature: (step.action, number, Contribution(change, step.p_value))
        for number, (step, change) in enumerate(zip(path.itertuples(), changes))
        if number
    }
    is_in, redundant = set(chosen), set(aliased)
    links = [(child, parent) for child, parents in coding.parents.items() for parent in parents]
    needed_by = {parent: names[child] for child, parent in links if child in is_in}
    lacks = {child: names[parent] for child, parent in links if parent not in is_in}
    varies = np.bincount(coding.term_of, ~objective.design.is_constant, objective.n_terms)
    final, single = _contributions(objective, chosen), {}
    for term in is_in.intersection(coding.term_of[is_single_row(objective)].tolist()):
        worth = min(unique_share(objective, chosen, [term]), final[term].r2)
        single[term], final[term] = final[term].r2 - worth, final[term]._replace(r2=worth)
    overlaps = _overlaps(objective.design, chosen)
    return [
        FeatureStats(
            name,
            term in is_in,
            *last_steps.get(name, ("", 0, UNTESTED)),
            final=final.get(term, UNTESTED),
            is_rough=not objective.is_least_squares,
            is_forced=term in forced,
            is_constant=not varies[term],
            scope=_scope(objective.design, term),
            is_aliased=name in redundant,
            needed_by=needed_by.get(term, ""),
            lacks=lacks.get(term, ""),
            overlap=overlaps.get(term),
            in_single_rows=float(single.get(term, 0.0)),
        )
        for term, name in enumerate(names)
    ]


def is_single_row(objective: Objective) -> np.ndarray:
    """Whether each model column sets one row apart, which it then fits whatever its value."""
    scatter = objective.design.scatter
    is_repeated = objective.design.weights_are_counts & (scatter.x_mean * scatter.weight > 1.5)
    return (scatter.x_counts == 1) & ~is_repeated


def unique_share(objective: Objective, model: Sequence[int], terms: Collection[int]) -> float:
    """The share of the loss that some of a model's terms explain, beyond their one-row levels."""
    columns = objective.coding.columns_of(model)
    stays = ~np.isin(objective.coding.term_of, list(terms)) | is_single_row(objective)
    without, whole = (objective.basis(each).rss for each in (columns[stays[columns]], columns))
    return max(without - whole, 0.0) / objective.null_loss


def _scope(design: Objective, term: int) -> str:
    if design.scatter.n_absorbed:
        return "of an absorbed level"
    own = design.coding.terms[term]
    is_pooled = own.is_categorical and len(own.cells) > 1
    return "used, once rare levels are pooled" if is_pooled else "used"


def _contributions(objective: Objective, chosen: Sequence[int]) -> dict[int, Contribution]:
    """The test of dropping each chosen term, and of adding each other one that could enter."""
    final = Shrinking(objective, chosen)
    found: dict[int, Contribution] = {}
    for moves in final.moves(final.holds), Growing(objective, chosen).moves():
        figures = zip(moves.change / objective.null_loss, moves.tests().p_value)
        found |= {int(term): Contribution(*each) for term, each in zip(moves.terms, figures)}
    return found


def _overlaps(design: Objective, chosen: Sequence[int]) -> dict[int, Overlap]:
    """For each feature left out, a chosen one that takes half or more of what it explains."""
    coding, target = design.coding, design.y
    substitutes = [term for term in chosen if term not in coding.parents]
    others = sorted({*range(design.n_terms)} - {*chosen, *coding.parents})
    if not substitutes:
        return {}

    def span(*terms: int) -> Floats:
        """Orthonormal columns."""
        columns = coding.columns_of(terms)
        basis = design.basis(columns)
        return design.X[:, columns[basis.columns]] @ basis.inverse

    def share(columns: Floats) -> float:
        return float(np.sum((target @ columns) ** 2) / design.null_loss)

    spans, found = list(map(span, substitutes)), {}
    every = np.hstack(spans)
    owners = join([number] * each.shape[1] for number, each in enumerate(spans))
    for term in others:
        if (alone := share(own := span(term))) >= NOTABLE:
            best = np.bincount(owners, ((own @ (target @ own)) @ every) ** 2, len(spans)).argmax()
            beside = max(share(span(substitutes[best], term)) - share(spans[best]), 0.0)
            if beside <= alone / 2:
                found[term] = Overlap(coding.names[substitutes[best]], alone, beside)
    return found
