"""The sentences under a summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..linalg.lapack import Floats
from ..messages import Message, Option, counted, describe_counts, listed
from ..model.coding import Coding
from ..model.objective import Objective
from ..model.predictor import Outcome
from ..model.products import CrossProducts
from ..model.significance import p_value
from ..model.terms import VALUE
from ..passes.diagnostics import Errors
from ..search.moves import Step
from ..search.rules import NOTABLE_ADJ_R2
from .words import amount

THIN_LEVEL = 10  # rows
OVERDISPERSED = 1.5  # times Poisson's variance; standard errors are then a fifth too small
FANNING_OUT = 2.0  # the ratio of the errors' spreads that suggests a logarithm
ENOUGH_TO_TELL = 100  # rows; with fewer, chance alone can double a spread
YES_OR_NO = Message(
    "The target is 0 or 1, and least squares can predict outside that range. For probabilities, "
    "use ",
    Option("family", "binomial"),
    ".",
)
PERFECT_FIT = "The fit is perfect, so its p-values and intervals mean nothing."
NO_RESIDUAL = "There are no more rows than coefficients, so nothing can be tested."
RELATIVE_CRITERIA = (
    "The steps' AIC and BIC hold the full model's dispersion fixed and leave out a constant. "
    "Compare them with each other, not with the final model's."
)
AFTER_SELECTION = Message(
    "These p-values are too small: the same rows chose the model. For valid ones, set rows aside "
    "with ",
    Option("holdout", 0.2),
    ".",
)
EMPTY_HOLDOUT = "The holdout got no rows. Widen its share or filter, or use more groups."
NO_HOLDOUT_TESTS = "It has no p-values: its errors could not be clustered by its groups."
CYCLE = "The search stopped rather than return to a model that it had already tried."
TRUST_HOLDOUT = (
    "Trust the holdout's p-values; those on the rows that chose the model are too small."
)


class HoldoutNote(Message):
    """The note on the test R², which the page shows in a section of its own."""


class BorderlineNote(str):
    """The note on a borderline feature, which a report shows beside that feature."""

    feature: str


def about_data(products: CrossProducts, aliased: Sequence[str]) -> list[str]:
    notes = [_about_dropped(products)] if products.n_dropped else []
    schema, roles = products.schema, list[str]()
    for name, role in schema.roles.items():
        if name not in schema.inputs and name != role:
            roles += [", ", Message(f"{name} (", Option(role), ")")]
    if roles:
        notes.append(Message("Named for a role, and so no feature: ", *roles[1:], "."))
    if (target := schema.targets[0]).log:
        typical = (
            f"The model is of log({target.name}), so a prediction is a typical value, not a "
            "mean. Where totals must be right, use "
        )
        notes.append(Message(typical, Option("family", "gamma"), " in place of the logarithm."))
    if aliased:
        notes.append(f"Aliased (constant, or determined by other columns): {listed(aliased)}.")
    return notes


def _about_dropped(products: CrossProducts) -> str:
    schema, findings, counts = products.schema, products.findings, products.missing_counts
    if is_indicated := products.settings.missing == "indicator":
        counts = {name: n for name, n in counts.items() if name not in schema.inputs}
    rows = counted(products.n_dropped, "row")
    note = f"Dropped {rows} for missing values in {describe_counts(counts)}."
    if is_indicated or not findings.dropped_weight or len(schema.targets) > 1:
        return note
    dropped, rest = findings.dropped_total / findings.dropped_weight, products.used_scatter.y_mean
    note += f" The mean of {schema.targets[0].column_name((VALUE,))} is {amount(dropped)} in those "
    note += f"rows and {amount(rest)} in the rest. To keep them, use "
    return Message(note, Option("missing", "indicator"), ".")


def level_rows(products: CrossProducts, coding: Coding) -> dict[str, Floats]:
    """For each category of a coding, the rows of each level, in the order of its labels."""
    counts, found = products.row_counts(products.used_scatter), {}
    places = dict(zip(products.feature_names, products.schema.places))
    for term, (contrast, *_) in zip(coding.terms, coding.contrasts):
        if term.is_categorical:
            totals = found[term.name] = np.zeros(len(contrast.labels))
            for (level,), count in zip(term.cells, counts[places[term.name]]):
                totals[list(contrast.rows.get(level, ()))] += count
    return found


def thin_levels(products: CrossProducts, coding: Coding) -> dict[str, float]:
    """The rows of each level that has few, by its column's name."""
    terms = dict(zip(coding.names, coding.terms))
    return {
        terms[name].column_name((label,)): count
        for name, counts in level_rows(products, coding).items()
        for label, count in zip(coding.levels[name], counts)
        if count < THIN_LEVEL
    }


def about_model(products: CrossProducts, results: Any) -> list[str]:
    """Levels with few rows, and a family that would suit the target better."""
    notes: list[str] = []
    if levels := thin_levels(products, results.fit.models.coding):
        thin = [f"{name} ({count:.0f})" for name, count in levels.items()]
        few = f"Levels of under {THIN_LEVEL} rows, with uncertain effects: {listed(thin, 4)}. "
        notes.append(Message(few, "Pool them with ", Option("min_frequency", THIN_LEVEL), "."))
    scatter, family = products.used_scatter, results.family
    if family is None:
        mean, variance = scatter.y_mean, scatter.y_spread**2 / scatter.weight
        if variance and np.isclose(variance, mean * (1 - mean), 1e-9, 0):  # as only for 0 and 1
            notes.append(YES_OR_NO)
    elif family.name == "poisson" and results.cov_type == "nonrobust" and results.df_resid >= 1:
        ratio = results.pearson_chi2 / results.df_resid
        if ratio > OVERDISPERSED and p_value(ratio, results.df_resid, np.inf) < 0.001:
            wide = (
                f"The counts vary {ratio:.1f} times as much as Poisson allows (overdispersion), so "
                "its p-values are too small and noise can pass for signal. Use "
            )
            notes.append(Message(wide, Option("family", "quasipoisson"), "."))
    return notes


def about_errors(errors: Errors, outcome: Outcome) -> list[str]:
    """Suggest a logarithm where a positive target's errors fan out."""
    if outcome.family or outcome.log or not errors.is_positive or errors.n_rows < ENOUGH_TO_TELL:
        return []
    spreads = errors.means(4)[3]
    if not spreads[-1] > FANNING_OUT * spreads[0] > 0:
        return []
    fan = (
        f"The errors are {spreads[-1] / spreads[0]:.1f} times as wide for the highest quarter of "
        f"the predictions as for the lowest. A model of the logarithm may suit {outcome.column} "
        "better: try "
    )
    return [Message(fan, Option("log", [outcome.column]), ".")]


def about_holdout(
    products: CrossProducts, scores: Mapping[str, float], has_family: bool, advice: str
) -> HoldoutNote:
    measure, auc = "Deviance explained" if has_family else "Test R²", scores.get("holdout_auc_", -1)
    note = f"{measure} on the {products.n_holdout:,} rows held out: {scores['holdout_r2_']:.4f}"
    note += f", with an AUC of {auc:.4f}." if auc >= 0 else "."
    return HoldoutNote(note, " " if advice else "", advice)


def about_effects(n_levels: Mapping[str, int]) -> str:
    each = [f"{name} ({counted(count, 'level')})" for name, count in n_levels.items()]
    return f"Absorbed effects: {', '.join(each)}."


def nothing_chosen(products: CrossProducts, has_intercept: bool) -> str:
    schema = products.schema
    own = ["the absorbed effects"] if schema.absorb else ["the intercept"] * has_intercept
    own += [f"the {role}" for role in ("offset", "exposure") if getattr(schema, role)]
    model = f"{' and '.join(own)} alone" if own else "empty"
    return f"No feature was selected, so the model is {model}."


def about_separation(names: Sequence[str]) -> str:
    return Message(
        f"No finite estimate exists for {listed(names)}: some rows are predicted perfectly "
        "(separation). Their values only put those predictions at the bound. If thin levels are "
        "the cause, pool them with ",
        Option("min_frequency", THIN_LEVEL),
        ".",
    )


def about_borderline(
    objective: Objective, steps: Sequence[Step], alpha: float, borderline: float
) -> list[str]:
    """Explain each step whose p-value was too close to call."""
    notes: list[str] = []
    p_values = p_value(*np.array([step.test for step in steps], float).T)
    for number in np.flatnonzero((p_values > alpha) & (p_values <= alpha * borderline)).tolist():
        model, step = steps[number - 1], steps[number]
        rss = model.loss * np.array([1, 1 + step.test.f * step.test.df / step.test.df_resid])
        before, after = objective.measures(rss, model.rank - np.array([0, step.test.df]))["adj_r2"]
        change = f"from {before:.4f} to {after:.4f}"
        if step.action == "retain":
            verdict = f"stays: without it, adjusted R² would fall {change}"
        elif after >= before:
            verdict = f"leaves: without it, adjusted R² rises {change}"
        elif before - after < NOTABLE_ADJ_R2:
            verdict = f"leaves: adjusted R² falls by less than {NOTABLE_ADJ_R2}, {change}"
        else:
            verdict = "leaves: it adds less R² than the least gain asked for"
        name = objective.coding.names[step.term or 0]
        note = BorderlineNote(f"{name} is borderline (p = {p_values[number]:.3f}) and {verdict}.")
        note.feature = name
        notes.append(note)
    return notes


def clusters_on_both_sides(clusters: str) -> Message:
    problem = "It has no p-values, as a cluster may be on both sides. Keep them whole with "
    return Message(problem, Option("groups", clusters), ".")
