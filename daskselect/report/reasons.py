"""How each kind of search works, and why it took or left a feature, in plain words."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from ..messages import counted, listed
from .features import Contribution, FeatureStats
from .words import amount, p_is, percent

CRITERIA = {"aic": "AIC", "bic": "BIC", "adj_r2": "adjusted R²", "cp": "Mallows' Cp"}
A_CRITERION = "a score that weighs a model's fit against its size"
CROSS_VALIDATION = "cross-validation, which tests each model on rows that it was not fitted on"
IMPORTANCES = {
    "t": "the strength of the evidence for its effect",
    "standardized": "the size of its standardised coefficient",
    "coef": "the size of its coefficient",
}
RULES = {
    "plateau": "the fewest that reach {fraction} of {best}",
    "knee": "where the curve bends most",
    "adj_r2": f"the number with the best adjusted R², {A_CRITERION}",
    "bic": f"the number with the best BIC, {A_CRITERION}",
    "best": "the number with the best score",
    "one_se": "the smallest that came within one standard error of the best score",
}
RANKINGS = {
    "rfe": "by dropping the least important again and again",
    "forward": "by adding the strongest again and again",
    "univariate": "by the strength of each alone",
    "given": "in a given order",
}

Reason = Callable[[FeatureStats], str]


def _saying(text: str) -> Reason:
    """What the feature adds, and then this."""
    return lambda feature: _adds(feature) + text.format(step=feature.step)


def _why_in(feature: FeatureStats) -> str:
    how = f"Added at step {feature.step}." if feature.action == "add" else "The search kept it."
    return _adds(feature) + how


def _why_out(feature: FeatureStats) -> str:
    how = f"Dropped at step {feature.step}." if feature.action == "drop" else "It was not chosen."
    return _adds(feature) + how


@dataclass(frozen=True)
class Explanation:
    """A search's account of itself. By default it tells only what the path records."""

    description: str = "The features were chosen by a search that gives no account of its own."
    why_in: Reason = _why_in
    why_out: Reason = _why_out
    ranks: Mapping[str, int] | None = None  # of a search that cuts a ranking at its elbow
    tested: Collection[str] = ()  # every feature tried, if some may not be in the summary

    def place(self, feature: FeatureStats) -> float:
        """Orders the features: by rank, or else from the most that one explains to the least."""
        if self.ranks:
            return self.ranks[feature.name]
        return math.inf if math.isnan(feature.final.r2) else -feature.final.r2

    def reason(self, feature: FeatureStats) -> str:
        if feature.is_forced:
            return "It was required to stay, whatever its merit."
        if feature.needed_by:
            return f"It is part of {feature.needed_by}, which needs it in the model."
        if feature.is_aliased or (feature.is_constant and not feature.is_chosen):
            if feature.is_constant:
                return f"It has the same value in every row {feature.scope}, so it tells nothing."
            return "It can be worked out exactly from other features, so it only repeats them."
        if not feature.is_chosen:
            if feature.lacks and feature.action != "drop":
                return f"It needs {feature.lacks}, which is not in the model."
            return f"{_overlap(feature)}{self.why_out(feature)}"
        lone = f" Another {_share(feature, feature.in_single_rows)} comes from levels of one row."
        return self.why_in(feature) + lone * (feature.in_single_rows >= 0.001)


@dataclass(frozen=True)
class Greedy:
    """Backward, forward and stepwise selection. A limit is None where no such move is made."""

    criterion: str
    from_full: bool
    alpha_enter: float | None
    alpha_remove: float | None
    min_gain: float
    n_chosen: int
    is_full: bool  # it reached the most features allowed

    def explanation(self) -> Explanation:
        return Explanation(self._description(), self._why_in, self._why_out)

    def _description(self) -> str:
        moves = [
            *["added the strongest candidate"] * (self.alpha_enter is not None),
            *["dropped the weakest feature"] * (self.alpha_remove is not None),
        ]
        start = "every feature" if self.from_full else "an empty model"
        text = f"The search began with {start} and, step by step, {' or '.join(moves)}. "
        if self.criterion in CRITERIA:
            text += f"It went on while that improved {CRITERIA[self.criterion]}, {A_CRITERION}."
        elif self.criterion == "cv":
            text += f"The number of features was settled by {CROSS_VALIDATION}."
        else:
            limits = ("below", self.alpha_enter, "enter"), ("above", self.alpha_remove, "leave")
            rules = [f"{side} {p:g} to {move}" for side, p, move in limits if p is not None]
            text += f"A feature's p-value had to be {', and '.join(rules)}."
            text += " Among many features, a few useless ones will pass such a test by luck."
        if self.min_gain:
            text += f" Each also had to explain at least {self._least} of the variation."
        return text

    def _why_in(self, feature: FeatureStats) -> str:
        if feature.action == "add":
            added = f"Added at step {feature.step}"
            gain = f", for a gain of {_share(feature, feature.at_step.r2)}" * (
                feature.in_single_rows < 0.001
            )
            if self.criterion in CRITERIA:
                return f"{added}{gain}: that improved {CRITERIA[self.criterion]} most."
            return f"{added} as the strongest candidate{_test(feature.at_step.p_value)}{gain}."
        if self.criterion in CRITERIA:
            return f"{_adds(feature)}Dropping it would not improve {CRITERIA[self.criterion]}."
        if self.criterion == "cv":
            return f"{_adds(feature)}It was still in the model at {self._best_size}."
        if self.alpha_remove is not None and not feature.final.p_value > self.alpha_remove:
            return f"{_adds(feature)}Its p is at most {self.alpha_remove:g}."
        return "The search stopped before its turn came."

    def _why_out(self, feature: FeatureStats) -> str:
        if feature.action == "drop":
            return f"Dropped at step {feature.step}: {self._why_dropped(feature.at_step)}."
        if self.criterion == "cv":
            return f"It had not entered at {self._best_size}."
        if self.is_full:
            return f"The model had reached its limit of {counted(self.n_chosen, 'feature')}."
        if math.isnan(feature.final.r2):
            return "Too few rows were left to test it."
        if feature.final.r2 < self.min_gain:
            return f"It would explain less than the required {self._least} of the variation."
        if self.criterion in CRITERIA:
            return f"{_adds(feature)}Adding it would not improve {CRITERIA[self.criterion]}."
        if not feature.final.p_value < (self.alpha_enter or 0):
            return f"What it would add could be chance: p is not below {self.alpha_enter:g}."
        return "The search stopped rather than return to a model that it had already tried."

    def _why_dropped(self, step: Contribution) -> str:
        if step.r2 < self.min_gain:
            return f"it explained less than the required {self._least} of the variation"
        if self.alpha_remove is None:
            return "the fit was perfect without it"
        if self.criterion in CRITERIA:
            return f"{CRITERIA[self.criterion]} was better without it"
        if self.criterion == "cv":
            return f"it was the weakest{_test(step.p_value)} on the way to {self._best_size}"
        return f"it was the weakest, and what it added could be chance{_test(step.p_value)}"

    @property
    def _least(self) -> str:
        return f"{100 * self.min_gain:g}%"

    @property
    def _best_size(self) -> str:
        return f"the size that cross-validated best, {counted(self.n_chosen, 'feature')}"


def recursive(importance: str, n_chosen: int, rule: str | None) -> Explanation:
    """`rule` is that by which cross-validation chose the number, if it did."""
    size = "scored best" if rule == "best" else f"is {RULES['one_se']}"
    fixed = "The number to keep was set beforehand, not by the data."
    return Explanation(
        "The search began with every feature and dropped the least important, again and again, "
        f"down to {n_chosen:,}. It judged each by {IMPORTANCES[importance]}. "
        + (f"That number {size} in {CROSS_VALIDATION}." if rule else fixed),
        _saying("It outlasted the elimination."),
        _saying("Dropped at step {step} as one of the least important."),
    )


def elbow(
    ranking: str, ranks: Mapping[str, int], rule: str, fraction: float, has_folds: bool, count: int
) -> Explanation:
    def why_in(feature: FeatureStats) -> str:
        if not feature.at_step.r2 >= 0 or feature.in_single_rows >= 0.001:
            return _adds(feature).strip()
        share = _share(feature, feature.at_step.r2)
        above = sorted((n for n in ranks if ranks[n] < ranks[feature.name]), key=ranks.__getitem__)
        if not above:
            return f"It explains {share} by itself."
        return f"It adds {share} once {listed(above, 2)} {'are' if above[1:] else 'is'} in."

    best = "the best score" if has_folds else f"the R² of the best model by BIC ({A_CRITERION})"
    cut = RULES[rule].format(fraction=f"{100 * fraction:g}%", best=best)
    description = (
        f"The features were ranked {RANKINGS[ranking]}. Models of more and more of the top ones "
        f"were scored{f' by {CROSS_VALIDATION}' * has_folds}. "
        f"The cut, or elbow, is at {count:,}: {cut}."
    )
    return Explanation(description, why_in, _saying("It ranks past the elbow."), ranks)


def subset(criterion: str, size: int | None, is_optimal: bool) -> Explanation:
    goal = f"set of features with the best {CRITERIA[criterion]}, {A_CRITERION}"
    goal = f"set of {counted(size, 'feature')} that fits best" if size else goal
    best = "best set" if is_optimal else "best set found in time"
    late = "" if is_optimal else " It ran out of time, so a better set may exist."
    return Explanation(
        f"The search looked for the {goal}. It judged whole sets, not single features.{late}",
        _saying(f"It is in the {best}."),
        _saying(f"The {best} does without it."),
    )


def lasso(penalty: float, criterion: str | None) -> Explanation:
    """`criterion` is what chose the penalty, unless that was given."""
    judges = {name: f"{title}, {A_CRITERION}" for name, title in CRITERIA.items()}
    source = (
        f"chosen by {judges.get(criterion, CROSS_VALIDATION)}" if criterion else "set beforehand"
    )
    return Explanation(
        "The lasso puts a penalty on the size of each coefficient, which shrinks the weak ones to "
        f"zero. The penalty, {amount(penalty)}, was {source}. The final model was fitted again "
        "without it.",
        _saying("Its effect outlasted the penalty."),
        _saying("The penalty shrank its effect to zero."),
    )


def univariate(p_values: Mapping[str, float], fdr: float | None, n_chosen: int) -> Explanation:
    cut = f"The model takes the strongest, up to {counted(n_chosen, 'feature')}."
    if fdr is not None:
        cut = f"The cut was set so that at most {100 * fdr:g}% of those that pass are expected to "
        cut += "pass by chance."
    return Explanation(
        f"Each feature was tested alone, with no regard to the others. {cut}",
        lambda feature: f"Tested alone{_test(p_values[feature.name])}, it made the cut.",
        lambda feature: f"Tested alone{_test(p_values[feature.name])}, it missed the cut.",
        tested=p_values,
    )


def inflation(threshold: float, factors: Mapping[str, float]) -> Explanation:
    return Explanation(
        "The search dropped the feature that overlaps most with the others, again and again, while "
        f"its variance inflation factor (VIF) was above {threshold:g}. A VIF of 1 means no "
        "overlap. How well a feature predicts played no part.",
        lambda feature: f"Its VIF, {amount(factors[feature.name])}, is within the limit.",
        lambda feature: f"Dropped at step {feature.step}: it overlapped too much with the others.",
    )


def _share(feature: FeatureStats, share: float) -> str:
    text = percent(share).replace("<", "under ")
    return f"about {text}" if feature.is_rough and text[:1].isdigit() else text


def _adds(feature: FeatureStats) -> str:
    """A sentence to go before another, unless the overlap has told as much."""
    if feature.overlap or not feature.final.r2 >= 0:
        return ""
    share = _share(feature, feature.final.r2)
    return f"It adds {share} to the others. " if feature.is_chosen else f"It would add {share}. "


def _overlap(feature: FeatureStats) -> str:
    if feature.overlap is None:
        return ""
    substitute, alone, beside = feature.overlap
    if feature.is_rough:
        return f"Much of what it tells, {substitute} tells too. "
    rest = _share(feature, beside)
    return f"It explains {percent(alone)} alone, but adds {rest} once {substitute} is in. "


def _test(p_value: float) -> str:
    return f" ({p_is(p_value)})" if p_value >= 0 else ""
