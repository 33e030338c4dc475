"""`Each`: a selector for every target and every group of one summary."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from ..io.files.output import atomic_output
from ..io.grouped import group_label
from ..linalg.blas import blas_for
from ..linalg.lapack import Floats
from ..messages import Message, Option, message_of, refusal
from ..model.fit import Fit
from ..model.predictor import Member, Predictor, Predictors
from ..model.products import CrossProducts
from ..passes.dataset import Dataset
from ..passes.running.cluster import active_client
from ..passes.running.schedule import task_map
from ..report import many, notes
from ..report.summary import Summary
from .holdout import holdout_scores
from .inference import final_results, predictor_of
from .problem import Problem, Selection
from .routing import FittedModels
from .selector import Selector

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_TASKS = 64
THREADED_WIDTH = 150  # a narrower search is mostly Python, and threads would only take turns


class Each(FittedModels, BaseEstimator):
    """Run a selector for every target and every group, from one read of the rows.

    Each model is the one that a separate fit on the same rows, folds and terms gives. It is for
    least squares, and for searches that need no second look at the rows.

    A model's key is its group's label; its target's name if there are no groups; and
    `(target, label)` if there are groups and several targets. Labels are text.

    Parameters
    ----------
    selector : selector
        It is not changed.

    Attributes
    ----------
    models_ : mapping
        The fitted selector of each key. It finds a group by a value of any type.
    selected_ : pandas.DataFrame
        Of booleans, with a row for each model and a column for each feature.
    frequency_ : pandas.Series
        The share of the models that chose each feature, highest first.
    coef_ : pandas.DataFrame
        A row for each model, with NaN in the columns that it lacks. A level is compared with the
        base of its own model.
    intercept_ : pandas.Series
    fits_ : pandas.DataFrame
        Each model's `n_samples`, `n_features`, `r2` and `adj_r2`; with a holdout, `holdout_r2`.
    failed_ : dict
        The reason for each model that could not be fitted, such as too few rows.
    products_ : CrossProducts
        The summary of the rows.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from daskselect import BackwardElimination, scan
    >>> patients = load_diabetes(as_frame=True, scaled=False).frame
    >>> products = scan(patients, "target", columns=["age", "bmi", "bp", "s5"], by="sex")
    >>> each = Each(BackwardElimination(alpha=0.001)).fit(products)
    >>> each.selected_  # doctest: +NORMALIZE_WHITESPACE
           age   bmi     bp    s5
    sex
    1    False  True  False  True
    2    False  True   True  True
    >>> each.models_[2].selected_
    ['bmi', 'bp', 's5']
    >>> each.predict(patients).shape
    (442,)
    """

    def __init__(self, selector: Selector) -> None:
        self.selector = selector

    def fit(self, X: CrossProducts | Dataset) -> Self:
        """Select for each target and group.

        Parameters
        ----------
        X : CrossProducts or Dataset
            A `Dataset` is read once.

        Returns
        -------
        self
        """
        for name in [name for name in vars(self) if name != "selector"]:
            delattr(self, name)
        selector = self._checked(X)
        data = selector._open(X, None, selector._folds())
        selector._check_names(data.feature_names)
        if isinstance(data, Dataset) and selector._rereads(data):
            what = "a search that reads the rows again, as its scoring or estimator does"
            raise _unsupported(what)
        products = data.scan() if isinstance(data, Dataset) else data
        jobs = Jobs(selector, products)
        outcomes = dict(zip(jobs.keys, jobs.run()))
        failed = {key: each for key, each in outcomes.items() if isinstance(each, str)}
        chosen = {key: each for key, each in outcomes.items() if not isinstance(each, str)}
        if not chosen:
            key, reason = next(iter(failed.items()))
            problem = f"No model could be fitted. For {many.name_of(key)}: "
            raise refusal(problem, reason)

        self.products_, self.failed_, self.unseen = products, failed, selector.unseen
        self._tabulate(chosen)
        cautions = many.about_warnings({key: each.warnings for key, each in chosen.items()})
        aliased = many.count_models(name for each in chosen.values() for name in each.aliased)
        self._notes = [*getattr(data, "notes", ()), *notes.about_data(products, aliased), *cautions]
        self.models_ = FittedSelectors(jobs, {key: each.selection for key, each in chosen.items()})
        for warning in [*many.about_failures(failed), *cautions]:
            warnings.warn(warning, stacklevel=2)
        return self

    def summary(self) -> Summary:
        """How often each feature was chosen, and notes. Print it, or show it in a notebook."""
        return self._overview().summary()

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw how often each feature was chosen.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure.

        Returns
        -------
        matplotlib.axes.Axes
        """
        return self._overview().plot(ax)

    def report(
        self,
        path: str | PathLike[str],
        *,
        notes: Sequence[str] = (),
        storage_options: dict[str, Any] | None = None,
    ) -> None:
        """Write one self-contained HTML page about all the models. It reads no rows.

        Parameters
        ----------
        path : str or path
            A file or a URL.
        notes : list of str
            More sentences about the data.
        storage_options : dict, optional
            Settings for the file system of a URL.
        """
        html = self._overview().html([notes] if isinstance(notes, str) else notes)
        with atomic_output(path, storage_options) as file:
            file.write(html.encode())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "models_")

    def _checked(self, X: Any) -> Selector:
        """A copy of the selector, unless it or X cannot serve."""
        if not isinstance(self.selector, Selector):
            raise TypeError(f"Each takes a selector, such as RFE(5); got {self.selector!r}.")
        if not isinstance(X, CrossProducts | Dataset):
            raise TypeError(
                "Each is fitted on a summary or a Dataset, such as scan(X, y, by='store') or "
                "scan(X, ['sales', 'margin'])."
            )
        selector = clone(self.selector)
        selector._start_fit()
        if family := selector._family:
            raise _unsupported(Message(Option("family", family.name)))
        if selector._cov_type != "nonrobust":
            raise _unsupported(Message(Option("cov_type", selector._cov_type)))
        return selector

    def _tabulate(self, chosen: Mapping[Any, Selected]) -> None:
        products, keys, choices = self.products_, list(chosen), chosen.values()
        if isinstance(keys[0], tuple):
            index = pd.MultiIndex.from_tuples(keys, names=["target", products.schema.by])
        else:
            index = pd.Index(keys, name=products.schema.by or "target")
        place = {name: number for number, name in enumerate(products.feature_names)}
        owners = {name: place[term] for c in choices for name, term in zip(c.columns, c.owners)}
        column = {name: i for i, name in enumerate(sorted(owners, key=owners.__getitem__))}
        selected = np.zeros((len(keys), len(place)), bool)
        coef = np.full((len(keys), len(column)), np.nan)
        for row, choice in enumerate(choices):
            selected[row, [place[name] for name in choice.selected]] = True
            coef[row, [column[name] for name in choice.columns]] = choice.coef
        self.selected_ = pd.DataFrame(selected, index, list(place))
        self.coef_ = pd.DataFrame(coef, index, list(column))
        self.intercept_ = pd.Series([each.intercept for each in choices], index, name="intercept")
        self.fits_ = pd.DataFrame([each.figures for each in choices], index)
        shares = self.selected_.mean().rename("frequency").rename_axis("feature")
        self.frequency_ = shares.sort_values(ascending=False, kind="stable")

    def _overview(self) -> many.Overview:
        check_is_fitted(self)
        frames = self.selected_, self.coef_, self.fits_
        n_targets = len(self.products_.target_names)
        return many.Overview(self.selector._title, *frames, self.failed_, self._notes, n_targets)

    @cached_property
    def _predictor(self) -> Predictors:  # type: ignore[override]
        check_is_fitted(self)
        products = self.products_
        return Predictors.of(self.models_.predictors(), products.target_names, products.schema.by)


class Selected(NamedTuple):
    """What is kept of one search. The rest of a fitted selector follows from `selection`."""

    selection: Selection
    selected: list[str]
    columns: list[str]  # that have a coefficient
    owners: list[str]  # the term of each
    coef: Floats
    intercept: float
    figures: dict[str, float]
    aliased: list[str]  # the features left out as constant, or determined by others
    warnings: list[str]

    @classmethod
    def of(cls, problem: Problem, found: Selection, fit: Fit, warned: list[str]) -> Selected:
        products, terms = problem.products, sorted(found.terms)
        figures = {"n_samples": products.n_samples, "n_features": len(terms)}
        figures |= {name: fit.measures[name] for name in ("r2", "adj_r2")}  # type: ignore[misc]
        if products.parts_of("holdout"):
            figures["holdout_r2"] = holdout_scores(problem, fit, None)["holdout_r2_"]
        elif products.settings.holdout:
            warned.append("The holdout got no rows.")
        if fit.df_resid < 1 or fit.is_perfect:
            warned.append(notes.NO_RESIDUAL if fit.df_resid < 1 else notes.PERFECT_FIT)
        warned += found.warnings
        if not terms:
            warned.append(notes.nothing_chosen(products, problem.intercept))
        coding, columns = fit.coding, fit.columns.tolist()
        aliased = {*terms, *(step.term or 0 for step in found.steps if step.action == "aliased")}
        aliased.difference_update(owners := coding.term_of[columns].tolist())
        return cls(
            found,
            [coding.names[term] for term in terms],
            [coding.column_names[column] for column in columns],
            [coding.names[term] for term in owners],
            fit.coef,
            fit.intercept,
            figures,  # type: ignore[arg-type]
            [*dict.fromkeys([*(coding.names[term] for term in sorted(aliased)), *found.aliased])],
            warned,
        )


class Jobs:
    """The searches to make on one summary."""

    def __init__(self, selector: Selector, products: CrossProducts) -> None:
        self.selector, self.products = selector, products

    @cached_property
    def keys(self) -> dict[Any, Member]:
        targets, labels = self.products.target_names, self.products.group_labels
        if not labels:
            return {target: (target, "") for target in targets}
        pairs = ((target, label) for target in targets for label in labels)
        return {pair if len(targets) > 1 else pair[1]: pair for pair in pairs}

    def run(self) -> list[Selected | str]:
        """The outcome for each key: a choice, or why there is none."""
        pairs, width = list(self.keys.values()), self.products.width
        step = -(-len(pairs) // MAX_TASKS)
        batches = (pairs[start : start + step] for start in range(0, len(pairs), step))
        if len(pairs) == 1 or (width < THREADED_WIDTH and not active_client()):
            with blas_for(width):
                return [each for batch in batches for each in self._choose_all(batch)]
        return [each for batch in task_map(self._choose_all, batches) for each in batch]

    def problem(self, pair: Member, warned: list[str]) -> Problem:
        (target, label), products = pair, self.products
        products = products.of_group(label) if products.schema.by else products  # type: ignore[attr-defined]
        products = products.for_target(target) if len(products.schema.targets) > 1 else products
        problem = self.selector._with_keep(self.selector._problem(products))
        return replace(problem, warn=warned.append)

    def _choose_all(self, pairs: Sequence[Member]) -> list[Selected | str]:
        """One stage at a time, so that its code stays in the processor's cache."""
        warned: list[list[str]] = [[] for _ in pairs]
        problems = _attempt(self.problem, pairs, warned)
        found = _attempt(self.selector._search, problems)
        fits = _attempt(_fit, problems, found)
        return _attempt(Selected.of, problems, found, fits, warned)


class FittedSelectors(Mapping[Any, Selector]):
    """The fitted selectors. Few are ever looked at, so each gets its tables when it is."""

    def __init__(self, jobs: Jobs, selections: Mapping[Any, Selection]) -> None:
        self.jobs, self._selections = jobs, selections
        self._fitted: dict[Any, Selector] = {}

    def __getitem__(self, key: Any) -> Selector:
        if (key := self._stored(key)) not in self._fitted:
            selection, selector = self._selections[key], copy(self.jobs.selector)
            selector._is_quiet = True  # `Each.fit` has given its warnings
            with blas_for(self.jobs.products.width):
                selector._adopt_selection(self.jobs.problem(self.jobs.keys[key], []), selection)
            del selector._is_quiet
            self._fitted[key] = selector
        return self._fitted[key]

    def __contains__(self, key: object) -> bool:
        return self._stored(key) in self._selections

    def __iter__(self) -> Iterator[Any]:
        return iter(self._selections)

    def __len__(self) -> int:
        return len(self._selections)

    def __repr__(self) -> str:
        return f"<{len(self):,} fitted {type(self.jobs.selector).__name__}>"

    def predictors(self) -> dict[Member, Predictor]:
        """Of every model, without the cost of its tables."""
        found, jobs = {}, self.jobs
        with blas_for(jobs.products.width):
            for key, selection in self._selections.items():
                problem, terms = jobs.problem(jobs.keys[key], []), sorted(selection.terms)
                fit, features = _fit(problem, selection), problem.products.schema.inputs
                found[jobs.keys[key]] = predictor_of(problem, fit, terms, features)
        return found

    def _stored(self, key: Any) -> Any:
        if key in self.jobs.keys or not self.jobs.products.schema.by:
            return key
        return (*key[:-1], group_label(key[-1])) if isinstance(key, tuple) else group_label(key)


def _fit(problem: Problem, found: Selection) -> Fit:
    return final_results(problem, sorted(found.terms), objective=problem.objective).fit


def _attempt(stage: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    """Map a stage over some models. Where it or an earlier one failed, the result is the reason."""
    results = []
    for own in zip(*arguments):
        reasons = [each for each in own if isinstance(each, str)]
        try:
            results.append(reasons[0] if reasons else stage(*own))
        except ValueError as error:
            results.append(message_of(error))
    return results


def _unsupported(what: str) -> ValueError:
    why = " is not supported: their models come from one least-squares summary. "
    advice = "Fit one at a time, with ", Option("filters"), " for a group."
    return refusal("With several targets or groups, ", what, why, *advice)
