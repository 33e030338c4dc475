"""Best subset, the lasso, univariate tests and VIF, against brute force and their peers."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import DEPENDENT, Refits, awkward_table, partitioned, regression, summary_of, tables
from scipy import sparse
from sklearn.datasets import load_diabetes
from sklearn.feature_selection import SelectFdr, SelectKBest, f_regression
from sklearn.linear_model import Lasso, LassoLarsCV, LassoLarsIC
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler, scale
from statsmodels.stats.outliers_influence import variance_inflation_factor

from daskselect import BestSubset, LassoSelection, UnivariateSelection, VIFElimination, scan
from daskselect.search.subsets.choice import Choice

pytestmark = pytest.mark.filterwarnings("ignore:No feature was selected", "error::RuntimeWarning")

SEEDS = st.integers(0, 1000)
KEEP = st.sampled_from([[], [], ["x2"]])
SPARSE_TRUTH = [1, -1, 0.5, 0.3, 0.2, 0, 0, 0, 0, 0]


@settings(max_examples=25)
@given(tables(), KEEP, st.sampled_from(["aic", "bic", "adj_r2", "cp"]), st.booleans())
def test_best_subset_by_a_criterion(refits, keep, criterion, all_sizes):
    options = {"keep": keep, "all_sizes": all_sizes, "fit_intercept": refits.intercept}
    found = BestSubset(criterion=criterion, n_best=3, **options).fit(summary_of(refits))
    subsets = list(refits.subsets(keep))
    losses = sorted(refits.loss(criterion, terms) for terms in subsets)
    assert found.optimal_
    assert frozenset(found.selected_) in subsets
    assert_allclose(refits.loss(criterion, found.selected_), losses[0], rtol=0, atol=1e-9)
    listed = found.subsets_
    assert_allclose(listed.rss, [refits.fit(terms)[0] for terms in listed.features], rtol=1e-9)
    assert_allclose(listed.cp, [refits.loss("cp", terms) for terms in listed.features], 0, 1e-8)
    if all_sizes:
        for size in {len(terms) for terms in subsets} - {0}:
            rss = sorted(refits.fit(terms)[0] for terms in subsets if len(terms) == size)
            assert_allclose(listed.rss[listed.n_features == size], rss[:3], rtol=1e-9)
    else:
        own = sorted(refits.loss(criterion, terms) for terms in listed.features)
        assert_allclose(own, losses[:3], rtol=0, atol=1e-9)


@settings(max_examples=15)
@given(tables(), KEEP, st.integers(1, 4))
def test_best_subset_of_a_size(refits, keep, size):
    found = BestSubset(n_features_to_select=size, keep=keep, fit_intercept=refits.intercept)
    found.fit(summary_of(refits))
    least = min(refits.fit(terms)[0] for terms in refits.subsets(keep) if len(terms) == size)
    assert len(found.selected_) == size
    assert_allclose(found.results_.ssr, least, rtol=1e-9)


def test_searching_all_sizes_does_not_change_the_choice():
    X, y = regression(coef=[0.4], correlation=0)
    X["many"] = [f"level {row % 100}" for row in range(len(X))]  # fits best, by chance alone
    assert BestSubset(all_sizes=True).fit(X, y).selected_ == ["x0"]


@pytest.mark.filterwarnings("ignore:The fit is perfect")
def test_best_subset_does_not_visit_every_perfect_fit(monkeypatch):
    X, y = regression(n=7, coef=[1] * 20)
    fitted, fit = [], Choice.fit
    monkeypatch.setattr(Choice, "fit", lambda *given: fitted.append(1) or fit(*given))
    found = BestSubset().fit(pd.concat([X] * 4), np.tile(y, 4))  # any 6 columns fit exactly
    assert found.optimal_
    assert found.selected_ == list(X.columns[:6])
    assert len(fitted) < 1000  # of 38,760


def test_best_subset_out_of_time_says_so():
    with pytest.warns(UserWarning, match="max_time"):
        found = BestSubset(criterion="aic", max_time=0).fit(*regression(coef=[0.1] * 70))
    assert not found.optimal_
    assert found.selected_


def assert_same_lasso(found, peer, spreads):
    assert_allclose(found.lasso_coef_ * spreads, peer.coef_, rtol=0, atol=1e-8)
    assert_array_equal(found.support_, np.abs(peer.coef_) > 1e-12)


@given(SEEDS, st.sampled_from(["aic", "bic"]), st.sampled_from([0.3, 0.95]))
def test_lasso_by_an_information_criterion(seed, criterion, correlation):
    X, y = regression(seed, 60, SPARSE_TRUTH, noise=0.5, correlation=correlation)
    X *= np.logspace(-4, 5, 10)
    found, peer = LassoSelection(criterion=criterion).fit(X, y), LassoLarsIC(criterion)
    assert_same_lasso(found, peer.fit(scale(X), y), X.std(ddof=0))
    assert_allclose(found.alpha_, peer.alpha_, rtol=1e-8, atol=1e-12)


def test_lasso_has_exact_zeros_where_a_feature_leaves_the_path():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    peer = LassoLarsIC().fit(scale(X), y)
    for alpha in peer.alphas_[1:-1] * (1 + 1e-9):
        expected = Lasso(alpha, tol=1e-14, max_iter=10**6).fit(scale(X), y)
        assert_allclose(
            LassoSelection(alpha).fit(X, y).lasso_coef_ * X.std(ddof=0), expected.coef_, 0, 1e-8
        )


@given(SEEDS, st.sampled_from([0.02, 0.1, 0.5, 50]), st.sampled_from([10, 45, 200]), st.booleans())
def test_lasso_at_a_penalty(seed, alpha, width, is_weighted):
    X, y = regression(seed, 40, SPARSE_TRUTH + [0] * (width - 10), correlation=0.2)
    weights = np.random.default_rng(seed).uniform(0.5, 4, 40) if is_weighted else None
    scaler = StandardScaler().fit(X, sample_weight=weights)
    peer = Lasso(alpha, tol=1e-14, max_iter=10**6).fit(scaler.transform(X), y, weights)
    assert_same_lasso(LassoSelection(alpha).fit(X, y, weights), peer, scaler.scale_)


@given(tables([*DEPENDENT, "category"]), KEEP, st.sampled_from([0.003, 0.03, 0.2]))
# Once x2 is kept, a sum that holds it is a copy of its other part, with another penalty.
@example(awkward_table(0, {"copy", "nested", "overlapping", "sum"}), ["x2"], 0.003)
def test_lasso_is_optimal_with_kept_and_dependent_columns(refits, keep, alpha):
    found = LassoSelection(alpha, keep=keep).fit(summary_of(refits))
    every_level = pd.get_dummies(refits.X, prefix_sep="[", dtype=float)
    coef = found.lasso_coef_
    design = every_level[[name.removesuffix("]") for name in coef.index]].to_numpy()
    assert design.shape == every_level.shape
    residual = refits.y - design @ coef
    varies = design.std(axis=0) > 1e-9
    slopes = scale(design[:, varies]).T @ (residual - residual.mean()) / refits.n
    coef = coef[varies]
    penalties = np.where(coef.index.isin(keep), 0, alpha)
    assert (np.abs(slopes) <= penalties + 1e-8).all()
    assert_allclose(slopes[coef != 0], (penalties * np.sign(coef))[coef != 0], rtol=0, atol=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_lasso_by_cross_validation(seed):
    X, y = regression(seed, 240, SPARSE_TRUTH)
    # Equal spreads in every fold make scaling inside a training set the same as scaling once.
    X = X.groupby(X.index // 60).transform(scale)
    found, peer = LassoSelection(criterion="cv", cv=KFold(4)), LassoLarsCV(cv=KFold(4))
    assert_same_lasso(found.fit(X, y), peer.fit(X, y), 1)
    assert_allclose(found.alpha_, peer.alpha_, rtol=1e-8)


@given(SEEDS, st.booleans(), st.booleans(), st.sampled_from([0.001, 0.05, 0.5]))
def test_univariate_tests_are_scikit_learns(seed, intercept, summarise, rate):
    X, y = regression(seed, 100, SPARSE_TRUTH, correlation=0.05)
    y -= 5
    frame = partitioned(X.assign(y=y))
    data = [scan(frame, "y")] if summarise else [frame, "y"]
    f_values, p_values = f_regression(X, y, center=intercept)
    top = UnivariateSelection(3, fit_intercept=intercept).fit(*data)
    assert_allclose([top.scores_, top.pvalues_], [f_values, p_values], rtol=1e-8)
    peer = SelectKBest(lambda *_: (f_values, p_values), k=3).fit(X, y)
    assert_array_equal(top.support_, peer.get_support())
    discoveries = UnivariateSelection(fdr=rate, fit_intercept=intercept).fit(*data)
    peer = SelectFdr(lambda *_: (f_values, p_values), alpha=rate).fit(X, y)
    assert_array_equal(discoveries.support_, peer.get_support())


@given(tables([*DEPENDENT, "category", "weights"]), st.booleans())
def test_univariate_tests_of_categories_and_weighted_rows(refits, summarise):
    frame = partitioned(
        refits.X.assign(y=refits.y, w=refits.w).sort_values("x0", ignore_index=True)
    )
    data = [scan(frame, "y", sample_weight="w")] if summarise else [frame, "y", "w"]
    found = UnivariateSelection(2).fit(*data)
    alone = [refits.move([], name) for name in refits.names]
    assert_allclose(found.scores_, [move.f_value if move.df else 0 for move in alone], rtol=1e-8)
    assert_allclose(found.pvalues_, [move.p_value if move.df else 1 for move in alone], rtol=1e-8)
    chosen = sorted(found.pvalues_[found.support_])
    assert_allclose(chosen, sorted(move.p_value for move in alone if move.df)[:2], rtol=1e-8)
    assert_allclose(found.results_.ssr, refits.fit(found.selected_)[0], rtol=1e-9)


@pytest.mark.parametrize("container", [lambda X: da.from_array(X, (40, 30_000)), sparse.csr_array])
def test_univariate_selection_screens_100_000_columns(container):
    X = np.random.default_rng(0).standard_normal((80, 100_000), np.float32).clip(0).astype(float)
    y = X[:, 7] + X[:, 99_999] + X[:, 0] / 10
    found = UnivariateSelection(2).fit(container(X), y)
    assert found.selected_ == ["x7", "x99999"]
    assert_allclose(found.scores_, f_regression(X, y)[0], rtol=1e-7, atol=1e-12)
    assert_allclose(found.predict(X), sm.OLS(y, sm.add_constant(X[:, [7, -1]])).fit().predict())


@given(SEEDS, st.sampled_from([2, 5, 10]), KEEP)
def test_vif_elimination(seed, threshold, keep):
    X, y = regression(seed, coef=[1] * 8, correlation=0.92)
    X += 10
    terms, dropped = list(X), []
    while True:
        design = sm.add_constant(X[terms]).to_numpy()
        factors = [variance_inflation_factor(design, 1 + i) for i in range(len(terms))]
        free = pd.Series(factors, terms).drop(keep).round(9)[::-1]  # the later of a tie leaves
        if not (free > threshold).any():
            break
        dropped.append(free.idxmax())
        terms.remove(dropped[-1])
    found = VIFElimination(threshold, keep=keep).fit(X, y)
    assert found.path_.feature[1:].tolist() == dropped
    assert_allclose(found.vif_[terms], factors, rtol=1e-9)


def test_vif_of_a_category_is_the_generalised_factor_per_degree_of_freedom():
    X, y = regression(coef=[1] * 4, correlation=0.9)
    X["band"] = pd.qcut(X.x0, 4, list("abcd")).astype(str)
    found = VIFElimination(4, keep="band").fit(X, y)
    assert 1 < len(found.selected_) < 5
    correlations = np.corrcoef(Refits(X, y).design(found.selected_)[:, 1:].T)
    own, rest, whole = map(
        np.linalg.det, [correlations[-3:, -3:], correlations[:-3, :-3], correlations]
    )
    assert_allclose(found.vif_["band"], (own * rest / whole) ** (1 / 3), rtol=1e-9)


def test_vif_of_categories_that_share_a_level_falls_with_each_drop():
    X, y = regression(coef=[1, 1], correlation=0)
    X["kind"] = ["none", "a", "b", "b"] * 50
    X["grade"] = np.where(X.kind == "none", "none", np.where(X.x1 > 0, "good", "poor"))
    X["x1"] = (X.kind == "none") + 0.01 * X.x0 + 0.01 * y  # inflates only the shared level
    assert VIFElimination(5).fit(X, y).selected_ == ["x0", "kind", "grade"]


def test_vif_elimination_names_aliased_columns():
    X, y = regression(correlation=0)
    found = VIFElimination().fit(X.assign(copy=2 * X.x1, flat=3), y)
    assert (found.selected_, sorted(found.aliased_)) == (list(X), ["copy", "flat"])
