"""Backward, forward and stepwise selection."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import field, replace
from functools import partial
from itertools import pairwise
from typing import Self

from ..messages import Message, Option, listed, refusal
from ..model.objective import PENALISED, Objective
from ..model.robust import COV_TYPES
from ..parameters import COUNT, NONE, PROBABILITY, either, number, one_of
from ..report import reasons
from ..report.frames import curve_frame
from ..report.notes import CYCLE, about_borderline
from ..report.pictures import Picture
from ..search.backward import backward
from ..search.forward import forward
from ..search.moves import Step, terms_after
from ..search.robust import RobustTests
from ..search.rules import Rule
from ..search.stepwise import stepwise
from ..search.validation import best_candidate, cut_at, models_by_size
from .docstrings import estimator
from .inference import robust_covariance
from .problem import Problem, Selection, aliased_with
from .scoring import fold_scores
from .selector import FoldSelector

UNSUPPORTED = "These columns rest on one row or one cluster, so they left their feature's test: {}."


@estimator
class GreedySelector(FoldSelector):
    """A search that takes one step at a time, and is stopped by a criterion."""

    criterion: str = field(default="pvalue", metadata=one_of("pvalue", *PENALISED, "cv"))
    min_gain: float = field(
        default=0, metadata=number("0 or more and below 1", lambda v: 0 <= v < 1)
    )
    cov_type: str = field(default="nonrobust", metadata=one_of(*COV_TYPES))

    def _steps(
        self, objective: Objective, keep: Sequence[int], robust: RobustTests | None = None
    ) -> Iterator[Step]:
        criterion = objective.criterion(self.criterion) if self.criterion in PENALISED else None
        rule = Rule(criterion=criterion, min_gain=self.min_gain, robust=robust)
        return self._run(objective, keep, rule)

    def _run(self, objective: Objective, keep: Sequence[int], rule: Rule) -> Iterator[Step]:
        """The search, once it has given the rule its limits on p-values."""
        raise NotImplementedError

    def _needs_folds(self) -> bool:
        return self.criterion == "cv"

    def _search(self, problem: Problem) -> Selection:
        objective, keep = problem.objective, problem.keep
        robust, attributes = None, {}
        if self.cov_type != "nonrobust":
            problem = problem.holding_few_rows()
            covariance = partial(robust_covariance, problem, self.cov_type)
            robust = RobustTests(covariance, problem.is_held)
        steps = list(self._steps(objective, keep, robust))
        notes = [CYCLE] if any(step.action == "cycle" for step in steps) else []
        if robust and robust.unsupported:
            notes.append(UNSUPPORTED.format(listed(list(robust.unsupported))))
        steps = [step for step in steps if step.action != "cycle"]
        from_full = steps[0].n_terms == objective.n_terms
        start = range(objective.n_terms) if from_full else keep
        if self.criterion == "cv":
            sizes = self._candidate_sizes(objective, steps)
            search = partial(models_by_size, self._without_rows()._steps, keep, sizes)
            scores = fold_scores(problem, problem.in_each_fold(search), None)
            attributes["curve_"] = curve_frame(sizes, scores)
            taken = cut_at(steps, sizes[best_candidate(scores)])
            if len(taken) < len(steps) and not from_full:  # the cut lost the aliased terms
                taken += aliased_with(objective, terms_after(start, taken), taken[-1])
            steps = taken
        return Selection(terms_after(start, steps), steps, attributes, notes)

    def _candidate_sizes(self, objective: Objective, steps: list[Step]) -> list[int]:
        """The sizes on the path, once it has shed the features that are aliased or too weak."""
        first = 0
        for before, step in pairwise(steps):
            gain = step.loss - before.loss
            is_weak = step.action == "aliased" or gain < self.min_gain * objective.null_loss
            if step.n_terms >= before.n_terms or not is_weak:
                break
            first += 1
        return sorted({step.n_terms for step in steps[first:]})

    def _without_rows(self) -> Self:
        """An unfitted copy to send to workers. A splitter may be large, or a generator."""
        return replace(self, cv=None)

    def _check_parameters(self) -> None:
        self._require_least_squares("criterion", "adj_r2", "cp")
        if self.cov_type != "nonrobust" and self.criterion != "pvalue":
            needs = " changes only p-values, so it needs ", Option("criterion", "pvalue"), "."
            raise refusal(Option("cov_type", self.cov_type), *needs)

    def _greedy_explanation(
        self, from_full: bool, enter: float | None, remove: float | None
    ) -> reasons.Explanation:
        count = len(self.selected_)
        is_full = count == getattr(self, "max_features", None)
        return reasons.Greedy(
            self.criterion, from_full, enter, remove, self.min_gain, count, is_full
        ).explanation()

    def _pictures(self) -> Iterator[Picture]:
        yield from super()._pictures()
        if hasattr(self, "curve_"):
            yield self._curve(self.curve_)


@estimator
class BackwardElimination(GreedySelector):
    """Start from every feature, and drop the weakest until the rest earn their place.

    Parameters
    ----------
    alpha : float
        Drop the feature with the largest p-value while that exceeds `alpha`.
    borderline : float or None
        A p-value up to `borderline * alpha` is too close to call: the feature stays, and the
        search stops, if dropping it would lower adjusted R² by 0.001 or more.

    Attributes
    ----------
    curve_ : pandas.DataFrame
        With `criterion="cv"`, the score of each number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> BackwardElimination().fit(X, y).selected_
    ['sex', 'bmi', 'bp', 's1', 's2', 's5']
    """

    _title = "Backward elimination"

    alpha: float = field(default=0.05, kw_only=False, metadata=PROBABILITY)
    borderline: float | None = field(
        default=1.5, metadata=either(NONE, number("1 or more", lambda v: v >= 1))
    )

    def _run(self, objective: Objective, keep: Sequence[int], rule: Rule) -> Iterator[Step]:
        if self.criterion == "pvalue":
            rule = replace(rule, alpha_remove=self.alpha, borderline=self._borderline)
        return backward(objective, keep, rule)

    @property
    def _borderline(self) -> float | None:
        """Adjusted R² can settle a close call only for plain least squares."""
        is_plain = self._family is None and self._cov_type == "nonrobust"
        return self.borderline if is_plain and self.criterion == "pvalue" else None

    def _explanation(self) -> reasons.Explanation:
        return self._greedy_explanation(True, None, self.alpha)

    def _adopt_selection(
        self, problem: Problem, found: Selection, features: list[str] | None = None
    ) -> None:
        if self._borderline:
            calls = about_borderline(problem.objective, found.steps, self.alpha, self._borderline)
            found = replace(found, notes=[*calls, *found.notes])
        super()._adopt_selection(problem, found, features)


@estimator
class ForwardSelection(GreedySelector):
    """Start from no features, and add the strongest while it earns its place.

    It needs no more rows than features.

    Parameters
    ----------
    alpha : float
        Add the feature with the smallest p-value while that is below `alpha`.
    max_features : int, optional
        Stop at this many, kept ones included.

    Attributes
    ----------
    curve_ : pandas.DataFrame
        With `criterion="cv"`, the score of each number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> ForwardSelection(max_features=3).fit(X, y).selected_
    ['bmi', 'bp', 's5']
    """

    _title = "Forward selection"

    alpha: float = field(default=0.05, kw_only=False, metadata=PROBABILITY)
    max_features: int | None = field(default=None, metadata=either(NONE, COUNT))

    def _explanation(self) -> reasons.Explanation:
        return self._greedy_explanation(False, self.alpha, None)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.max_features is not None:
            self._require_room("max_features", self.max_features)

    def _run(self, objective: Objective, keep: Sequence[int], rule: Rule) -> Iterator[Step]:
        # For "cv" the path runs on while anything is gained, so it stops at a perfect fit.
        alpha = self.alpha if self.criterion == "pvalue" else 1.0
        return forward(objective, keep, replace(rule, alpha_enter=alpha), self.max_features)


@estimator
class StepwiseSelection(GreedySelector):
    """Add and drop features until no move helps.

    Parameters
    ----------
    alpha_enter, alpha_remove : float
        The p-values below which a feature enters, and above which one leaves.
    start : {"empty", "full"}
        The first model.

    Attributes
    ----------
    curve_ : pandas.DataFrame
        With `criterion="cv"`, the score of each number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> StepwiseSelection(criterion="bic").fit(X, y).selected_
    ['sex', 'bmi', 'bp', 's1', 's2', 's5']
    """

    _title = "Stepwise selection"

    alpha_enter: float = field(default=0.05, kw_only=False, metadata=PROBABILITY)
    alpha_remove: float = field(default=0.10, kw_only=False, metadata=PROBABILITY)
    start: str = field(default="empty", metadata=one_of("empty", "full"))

    def _explanation(self) -> reasons.Explanation:
        return self._greedy_explanation(self.start == "full", self.alpha_enter, self.alpha_remove)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.criterion not in PENALISED and self.alpha_enter > self.alpha_remove:
            first = Message(Option("alpha_enter"), f" ({self.alpha_enter}) must not exceed ")
            why = f" ({self.alpha_remove}), or a feature could leave as soon as it entered."
            raise refusal(first, Option("alpha_remove"), why)

    def _run(self, objective: Objective, keep: Sequence[int], rule: Rule) -> Iterator[Step]:
        rule = replace(rule, alpha_enter=self.alpha_enter, alpha_remove=self.alpha_remove)
        return stepwise(objective, keep, rule, from_full=self.start == "full")
