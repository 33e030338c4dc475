"""Exact best-subset selection."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..messages import Message, Option, refusal
from ..model.objective import PENALISED, Criterion, Objective
from ..parameters import BOOLEAN, COUNT, NONE, NOT_NEGATIVE, either, one_of
from ..passes.running.schedule import task_map
from ..report import reasons
from ..report.pictures import Picture
from ..search.backward import backward
from ..search.forward import forward
from ..search.moves import first_least, terms_after
from ..search.rules import Rule
from .docstrings import estimator
from .problem import Problem, Selection, selection_of
from .selector import Selector

if TYPE_CHECKING:
    from ..search.subsets.choice import Subset


@estimator
class BestSubset(Selector):
    """Find the best of all subsets, by branch and bound.

    Parameters
    ----------
    criterion : {"bic", "aic", "adj_r2", "cp"}
    n_features_to_select : int, optional
        Take the subset of this size with the least RSS instead.
    all_sizes : bool
        Also find the best of every size, which takes longer.
    n_best : int
        How many subsets to list in `subsets_`, for each size if sizes are searched apart.
    max_time : float or None
        Seconds after which to settle for the best so far, with `optimal_` False and a warning.

    Attributes
    ----------
    subsets_ : pandas.DataFrame
        The best subsets found, with their criteria.
    optimal_ : bool
        False if the time ran out.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BestSubset().fit(X, y).selected_
    ['sex', 'bmi', 'bp', 's3', 's5']
    """

    _title = "Best subset"

    criterion: str = field(default="bic", metadata=one_of(*PENALISED))
    n_features_to_select: int | None = field(default=None, metadata=either(NONE, COUNT))
    all_sizes: bool = field(default=False, metadata=BOOLEAN)
    n_best: int = field(default=1, metadata=COUNT)
    max_time: float | None = field(default=60, metadata=either(NONE, NOT_NEGATIVE))

    def _explanation(self) -> reasons.Explanation:
        return reasons.subset(self.criterion, self.n_features_to_select, self.optimal_)

    def _pictures(self) -> Iterator[Picture]:
        if self.all_sizes:
            return iter([self._curve(self.subsets_.drop_duplicates("n_features"))])
        return super()._pictures()

    def _check_names(self, features: list[str]) -> None:
        super()._check_names(features)
        if (wanted := self.n_features_to_select) is not None:
            self._require_room("n_features_to_select", wanted)
            if wanted > len(features):
                problem = f" exceeds the {len(features)} feature(s)."
                raise refusal(Option("n_features_to_select", wanted), problem)

    def _search(self, problem: Problem) -> Selection:
        from ..search.subsets.explore import best_subsets  # it loads Numba

        objective, wanted = problem.objective, self.n_features_to_select
        coding = objective.coding
        loss = objective.criterion(self.criterion)
        max_rank = int(min(objective.width, objective.max_rank, objective.df_resid(0) - 1))
        has_full_model = not np.isnan(objective.full_scale)
        if not has_full_model and wanted is None:  # near saturation, every criterion rewards noise
            max_rank = max(max_rank // 2, len(coding.columns_of(problem.keep)))
        y_noise = objective.y_noise
        if has_full_model:  # a perfect fit leaves the columns' rounding as well as the target's
            y_noise = objective.basis(np.arange(objective.width)).rss_floor ** 0.5
        goals: list[dict[str, Any]] = []
        if self.all_sizes or wanted:
            goals.append({"sizes": range(objective.n_terms + 1) if self.all_sizes else [wanted]})
        # Where terms differ in width, the best by a criterion need not be the best of its size.
        if not goals or (not wanted and (coding.widths > 1).any()):
            goals.append({"loss": (loss.scale[: max_rank + 1], loss.offset[: max_rank + 1])})
        search = partial(
            best_subsets,
            objective.factor,
            coding.columns,
            noise=np.append(objective.x_noise, y_noise),
            max_rank=max_rank,
            keep=problem.keep,
            parents=[coding.parents.get(term, ()) for term in range(objective.n_terms)],
            n_best=self.n_best,
            max_time=self.max_time and self.max_time / len(goals),
            starts=self._starts(problem, loss, has_full_model),
            map=task_map,
        )
        results = [search(**goal) for goal in goals]
        optimal = all(result.optimal for result in results)
        eligible = [each for each in results[-1].found if wanted in (None, len(each.terms))]
        if not eligible:
            raise ValueError(
                f"No subset of {wanted or len(problem.keep)} independent features leaves a "
                "residual degree of freedom. Ask for, or keep, fewer features."
            )
        losses = [each.rss if wanted else loss(each.rss, each.rank) for each in eligible]
        terms = eligible[first_least(np.array(losses))].terms
        listed = [each for each in results[0].found if each.terms or "loss" in goals[0]]
        found = selection_of(problem, terms, subsets_=_frame(objective, listed), optimal_=optimal)
        limit = Option("max_time", self.max_time)
        late = Message("The search reached ", limit, ", so a better subset may exist.")
        return found if optimal else replace(found, warnings=[late])

    def _starts(self, problem: Problem, loss: Criterion, has_full_model: bool) -> list[list[int]]:
        """What the greedy searches find, which bounds the exact one from the start."""
        from ..search.subsets.choice import MAX_COLUMNS

        objective, keep, wanted = problem.objective, problem.keep, self.n_features_to_select
        if objective.width > MAX_COLUMNS:
            return []
        rule = Rule() if wanted else Rule(criterion=loss)
        starts = [terms_after(keep, forward(objective, keep, rule, wanted))]
        if has_full_model:
            steps = islice(backward(objective, keep, rule), objective.n_terms - (wanted or 0) + 1)
            starts.append(terms_after(range(objective.n_terms), steps))
        return starts


def _frame(objective: Objective, subsets: list[Subset]) -> pd.DataFrame:
    rss, rank = np.array([each.rss for each in subsets]), np.array([each.rank for each in subsets])
    fits = objective.measures(rss, rank)
    return pd.DataFrame(
        {
            "n_features": [len(each.terms) for each in subsets],
            "features": [tuple(objective.coding.names[t] for t in each.terms) for each in subsets],
            "rss": rss,
            **{name: fits[name] for name in ("r2", "adj_r2", "aic", "bic")},
            "cp": rss / objective.full_scale + objective.n - 2 * objective.df_resid(rank),
        }
    )
