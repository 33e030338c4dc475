"""The report of a selection, from what its selector says of itself."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..model.fit import Fit
from ..model.objective import Objective
from ..model.predictor import Outcome
from ..model.products import CrossProducts
from ..passes.diagnostics import Errors
from ..search.elbow import PLATEAU, choose_count, rank_terms
from ..search.nested import Nested
from . import notes, plots
from .effects import Effect, Effects
from .features import Contribution, FeatureStats, feature_stats, unique_share
from .frames import curve_frame, shares_frame
from .pictures import CURVE, PATH, Picture, error_pictures, ranking_bars
from .reasons import Explanation
from .results import Results

UNCENTRED = "The model has no intercept, so variation is measured from zero, not from the average."


@dataclass(frozen=True, eq=False)
class SelectionReport:
    title: str
    explanation: Explanation
    pictures: Sequence[Picture]
    path: pd.DataFrame
    products: CrossProducts
    objective: Objective  # at the final model
    outcome: Outcome
    chosen: list[int]
    keep: list[int]
    aliased: Sequence[str]
    results: Results
    holdout_results: Results | None
    holdout_r2: float | None
    errors: Errors | None
    notes: Sequence[str]

    def html(self, extra: Sequence[str]) -> str:
        """`extra` are more notes on the data."""
        from .page import render  # which imports Jinja

        products, objective, explanation = self.products, self.objective, self.explanation
        outcome, errors, holdout = self.outcome, self.errors, self.holdout_results
        thin = notes.thin_levels(products, self.results.fit.models.coding)
        features = self._features(thin)
        effects = Effects(self.results, products)
        summarised = set(products.feature_names)
        screened = [name for name in explanation.tested if name not in summarised]
        features += [FeatureStats(name, is_constant=name in self.aliased) for name in screened]
        borderline = {n.feature: n for n in self.notes if isinstance(n, notes.BorderlineNote)}
        ordered = sorted(features, key=explanation.place)
        verdicts = [
            (each, borderline.get(each.name) or explanation.reason(each)) for each in ordered
        ]

        # With a family, models other than the final one are known only roughly.
        full_r2 = None if outcome.family or screened else _full_r2(objective)
        data_notes = list(dict.fromkeys([*extra, *notes.about_data(products, self.aliased)]))
        target, n_fitted = self.results.target_name, products.used_scatter.n_rows
        cautions = _cautions(self.notes, data_notes, objective)
        wants_opinion = full_r2 is not None and not explanation.ranks
        has_steps = len(self.path) > 1
        return render(
            "page.html.jinja",
            title=self.title,
            explanation=explanation.description,
            products=products,
            objective=objective.design,
            effects=_effects(effects, objective, self.chosen, features),
            unit=effects.unit,
            stayed=[each for each in verdicts if each[0].is_chosen],
            left=[each for each in verdicts if not each[0].is_chosen],
            results=self._rebased(self.results),
            holdout_results=holdout and self._rebased(holdout),
            holdout_r2=self.holdout_r2,
            thin=thin,
            full_r2=full_r2,
            features=None if outcome.family else shares_frame(objective),
            pictures=[each for each in self.pictures if has_steps or each.caption != PATH],
            checks=error_pictures(errors, outcome, target, n_fitted) if errors else [],
            second_opinion=_second_opinion(objective, self.keep) if wants_opinion else None,
            data_notes=data_notes,
            cautions=[*cautions, *(notes.about_errors(errors, outcome) if errors else ())],
        )

    def _features(self, thin: Collection[str]) -> list[FeatureStats]:
        objective, chosen = self.objective, self.chosen
        features = feature_stats(objective, self.path, chosen, self.keep, self.aliased)
        if self.results.covariance:  # robust tests exist only for the features in the model
            for term, feature in enumerate(features):
                p_value = self.results.joint_test(feature.name, thin).p_value
                features[term] = replace(feature, final=Contribution(feature.final.r2, p_value))
        for term in chosen:
            if len(parents := objective.coding.parents.get(term, ())) == 1:  # it would leave too
                (parent,) = parents
                both = Contribution(unique_share(objective, chosen, [parent, term]))
                features[parent] = replace(features[parent], final=both)
        return features

    def _rebased(self, results: Results) -> Results:
        """With each category's commonest level as its base."""
        coding = self.results.fit.models.coding
        counts = notes.level_rows(self.products, coding).items()
        return results.rebased({name: coding.levels[name][n.argmax()] for name, n in counts})


def _full_r2(objective: Objective) -> float | None:
    if objective.is_far_too_wide:
        return None
    fit = Fit.of(objective, range(objective.n_terms))
    return fit.measures["r2"] if fit.df_resid >= 1 else None


def _effects(
    effects: Effects, objective: Objective, chosen: list[int], features: Sequence[FeatureStats]
) -> list[Effect]:
    """Of each feature with its splines and interactions, from the most it explains to the least."""
    parents, found = objective.coding.parents, []
    for term in (term for term in chosen if term not in parents):
        children = [child for child in chosen if term in parents.get(child, ())]
        share = features[term].final.r2
        if children:
            share = unique_share(objective, chosen, [term, *children])
        found.append(effects.of(term, share))
    return sorted(found, key=lambda effect: -effect.share)


def _second_opinion(objective: Objective, keep: list[int]) -> dict[str, Any]:
    """What `ElbowSweep()` finds without folds."""
    nested = Nested(objective, rank_terms("rfe", "t", 1, keep, objective))
    counts = np.arange(len(keep), objective.n_terms + 1)
    count = choose_count(nested, counts, counts >= 0, len(keep), True, "plateau", PLATEAU, None)
    r2 = objective.measures(nested.loss, nested.rank)["r2"]
    curve = curve_frame(np.arange(1, objective.n_terms + 1), None, r2=r2[1:])
    elbow = Picture(CURVE, partial(plots.plot_curve, curve, count, "R²"))
    names = [objective.coding.names[term] for term in nested.order[:count]]
    return {"names": names, "pictures": [elbow, ranking_bars(objective, nested.order, count)]}


def _cautions(every: Sequence[str], data_notes: Sequence[str], objective: Objective) -> list[str]:
    """The summary's notes that no section of the page covers."""
    covered = {*data_notes, notes.AFTER_SELECTION, notes.RELATIVE_CRITERIA}
    own = notes.BorderlineNote, notes.HoldoutNote
    cautions = [note for note in every if note not in covered and not isinstance(note, own)]
    return cautions if objective.has_constant else [*cautions, UNCENTRED]
