"""Selection by each feature's own test."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np
import pandas as pd

from ..messages import find_names
from ..model.marginals import SimpleTests
from ..model.products import CrossProducts
from ..parameters import COUNT, NONE, SHARE, either, one_of
from ..passes.dataset import Dataset
from ..passes.planning import as_names
from ..passes.summarize import Screen, check_text, summarize
from ..report import reasons
from ..search.univariate import by_significance, count_discoveries, tests_of
from .docstrings import estimator
from .problem import Problem, Selection, constant_target_error, selection_of
from .selector import FamilySelector


@estimator
class UnivariateSelection(FamilySelector):
    """Keep the features that are most significant by themselves.

    On rows, its pass keeps only each column's products with itself and the target, so it can
    screen 100,000 columns ahead of another selector. A second pass summarises the chosen ones.

    Parameters
    ----------
    k : int or "all"
        How many features to keep, kept ones included.
    fdr : float, optional
        Instead of `k`, keep those that pass Benjamini and Hochberg's test at this false
        discovery rate.

    Attributes
    ----------
    scores_, pvalues_ : ndarray
        Each feature's own F and p-value. With a family the test is the score test, and F is its
        chi-squared over its degrees of freedom.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> UnivariateSelection(2).fit(X, y).selected_
    ['bmi', 's5']
    """

    _title = "Univariate selection"

    k: int | str = field(default=10, kw_only=False, metadata=either(COUNT, one_of("all")))
    fdr: float | None = field(default=None, metadata=either(NONE, SHARE))

    def _search(self, problem: Problem) -> Selection:
        tests, names = tests_of(problem.objective), problem.products.feature_names
        return self._selection(problem, self._choose(tests, problem.keep), tests, names)

    def _explanation(self) -> reasons.Explanation:
        p_values = dict(zip(self._tested, self.pvalues_))
        return reasons.univariate(p_values, self.fdr, len(self.selected_))

    def _fit_opened(self, data: Dataset | CrossProducts) -> None:
        if isinstance(data, CrossProducts) or self._family or not data.can_be_screened:
            return super()._fit_opened(data)
        passes = data.open(is_reread=True)
        schema, names = passes.plan.schema, data.feature_names
        marginals = passes.reduce(Screen(schema))
        check_text(passes, marginals.schema.terms)
        is_frequency = data.settings.weight_kind == "frequency"
        n = marginals.means.weights[0] if is_frequency else marginals.n_rows
        if marginals.has_constant_target:
            raise constant_target_error(schema.targets[0].name, n)
        ones = [] if self.fit_intercept else marginals.first_constant()
        tests = marginals.tests(self.fit_intercept or bool(ones), n)
        keep = sorted({*ones, *find_names(as_names(self.keep), names, "keep")})
        chosen = self._choose(tests, keep)
        place = {term: number for number, term in enumerate(sorted(chosen))}
        products, _ = summarize(passes, data.settings, terms=[schema.terms[term] for term in place])
        problem = self._with_keep(self._problem(products, passes))
        found = self._selection(problem, [place[term] for term in chosen], tests, names)
        return self._adopt_selection(problem, found, names)

    def _choose(self, tests: SimpleTests, keep: list[int]) -> list[int]:
        ranked = [term for term in by_significance(tests).tolist() if tests.test.df[term]]
        if self.fdr is not None:
            return list(dict.fromkeys([*keep, *ranked[: count_discoveries(tests, self.fdr)]]))
        count = len(tests.test.df) if isinstance(self.k, str) else max(self.k, len(keep))
        return list(dict.fromkeys([*keep, *ranked]))[:count]

    def _selection(
        self, problem: Problem, chosen: list[int], tests: SimpleTests, names: list[str]
    ) -> Selection:
        found = selection_of(
            problem, chosen, _tested=names, scores_=tests.test.f, pvalues_=tests.p_values
        )
        ones = [problem.objective.coding.names[term] for term in problem.objective.own_intercept]
        constant = [name for name, df in zip(names, tests.test.df) if not df and name not in ones]
        return replace(found, aliased=constant)

    def _adopt_selection(
        self, problem: Problem, found: Selection, features: list[str] | None = None
    ) -> None:
        super()._adopt_selection(problem, found, features)
        path: pd.DataFrame = self.path_
        on_path = set(path["feature"])
        if screened := [name for name in found.aliased if name not in on_path]:
            untested = dict.fromkeys(path.columns[3:5], np.nan)  # the statistic and its p-value
            rows = path.iloc[[-1] * len(screened)]
            rows = rows.assign(action="aliased", feature=screened, **untested)
            self.path_ = pd.concat([path, rows], ignore_index=True)
