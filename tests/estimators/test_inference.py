"""Standard errors, joint tests, the holdout and stability, against statsmodels and simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from oracles import ORDINARY, Refits, awkward_table, partitioned, regression, summary_of, tables
from scipy import stats
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold

from daskselect import (
    OLS,
    RFE,
    RFECV,
    BackwardElimination,
    BestSubset,
    Dataset,
    ElbowSweep,
    ForwardSelection,
    LassoSelection,
    UnivariateSelection,
    VIFElimination,
    feature_r2,
    scan,
    stability,
)

pytestmark = pytest.mark.filterwarnings("ignore:No feature was selected", "error::RuntimeWarning")

FIGURES = """params bse tvalues pvalues nobs df_model df_resid ssr ess scale rsquared rsquared_adj
    fvalue f_pvalue llf aic bic"""
ROBUST = ["HC0", "HC1", "HC2", "HC3", "cluster"]


def assert_same_results(found, expected):
    for name in FIGURES.split():
        assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-9, err_msg=name)
    assert_allclose(found.conf_int(0.1), expected.conf_int(0.1), rtol=1e-9)
    assert_allclose(found.cov_params(), expected.cov_params(), rtol=1e-9, atol=1e-13)


@given(tables(ORDINARY))
def test_results_are_statsmodels(refits):
    found = OLS(fit_intercept=refits.intercept).fit(summary_of(refits))
    assert_same_results(found.results_, refits.model(refits.names))


@given(tables())
def test_ols_leaves_out_the_later_aliased_column(refits):
    found = OLS(fit_intercept=refits.intercept).fit(summary_of(refits))
    design = refits.design(refits.names)
    ranks = [np.linalg.matrix_rank(design[:, : end + 1]) for end in range(design.shape[1])]
    independent = design[:, np.diff([0, *ranks]) > 0]
    expected = sm.WLS(refits.y, independent, refits.w).fit()
    assert_allclose(found.predict(refits.X), expected.fittedvalues, rtol=1e-9, atol=1e-12)
    assert found.results_.df_resid == expected.df_resid
    if not (refits.categories and found.aliased_):  # of levels, the rarest is left out
        assert_same_results(found.results_, expected)
    assert bool(found.aliased_) == (independent.shape != design.shape)


def robust_pair(refits, cov_type, clusters):
    frame = refits.X.assign(y=refits.y, w=refits.w)
    options = {"cov_kwds": {"groups": pd.factorize(clusters)[0]}} if cov_type == "cluster" else {}
    options |= {"use_t": True} if options else {}
    frame = frame.assign(firm=clusters) if options else frame
    model = OLS(cov_type=cov_type, fit_intercept=refits.intercept)
    roles = {"clusters": "firm", "exclude": "firm"} if options else {}
    model.fit(Dataset(partitioned(frame), "y", sample_weight="w", **roles))
    return model.results_, refits.model(refits.names, cov_type=cov_type, **options)


@pytest.mark.parametrize("cov_type", ROBUST)
@pytest.mark.parametrize("quirks", [[], ["weights", "category"], ["no intercept", "weights"]])
def test_robust_errors(cov_type, quirks):
    assert_same_results(*robust_pair(awkward_table(0, {*quirks}), cov_type, np.arange(70) % 23))


@pytest.mark.parametrize(
    "clusters",
    [
        np.arange(70) // 4,
        np.arange(70) // 4 / 2,
        np.array([f"firm {row // 4}" for row in range(70)]),
        pd.Categorical(np.arange(70) // 4, categories=range(-3, 30)),
        pd.date_range("2020", periods=35).repeat(2),
    ],
    ids=["integers", "floats", "text", "unused categories", "dates"],
)
def test_clusters_of_any_type_may_span_partitions(clusters):
    assert_same_results(*robust_pair(awkward_table(0, set()), "cluster", clusters))


@pytest.mark.filterwarnings("ignore:covariance of constraints")
def test_fewer_clusters_than_slopes_leave_no_joint_test():
    found, expected = robust_pair(awkward_table(0, set()), "cluster", np.arange(70) % 3)
    assert_allclose(found.bse, expected.bse, rtol=1e-9)
    assert np.isnan([found.fvalue, found.f_pvalue]).all()


@pytest.mark.parametrize("cov_type", ROBUST)
def test_robust_errors_ignore_units_offsets_aliases_and_unused_rows(cov_type):
    X, y = regression()
    X, weights = (X * 2**20).round() / 2**20, np.resize([1, 0, 2], len(X))
    X.loc[::11, "x4"] = np.nan
    used, firms = X.x4.notna() & (weights > 0), np.arange(len(X)) // 2
    options = {"cov_kwds": {"groups": firms[used]}} if cov_type == "cluster" else {}
    expected = Refits(X[used], y[used], weights[used]).model(X, cov_type=cov_type, **options)
    moved = X.assign(x0=X.x0 * 1e12, x1=X.x1 + 1e9, copy=X.x2)
    model = OLS(cov_type=cov_type, missing="drop")
    model.fit(moved, y, weights, clusters=firms if options else None)
    assert_allclose(model.results_.tvalues[1:], expected.tvalues[1:], rtol=1e-6)
    assert_allclose(model.results_.fvalue, expected.fvalue, rtol=1e-6)


def test_the_robust_f_test_spares_a_users_own_constant():
    X, y = regression()
    found = OLS(cov_type="HC3", fit_intercept=False).fit(sm.add_constant(X), y).results_
    assert_same_results(found, sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC3"))


@pytest.mark.parametrize("weights", [set(), {"weights"}])
def test_joint_tests_are_type_2_anova(weights):
    refits = awkward_table(3, {"category", *weights})
    frame, formula = refits.X.assign(y=refits.y), "y ~ " + " + ".join(refits.names)
    anova = sm.stats.anova_lm(smf.wls(formula, frame, weights=refits.w).fit(), typ=2)[:-1]
    table = feature_r2(summary_of(refits)).loc[anova.index]
    assert_allclose(table.p_value, anova["PR(>F)"], rtol=1e-9)
    assert_allclose(table.r2_drop * refits.tss, anova.sum_sq, rtol=1e-9)
    for name in "town", "shop":
        others = set(refits.names) - {name}
        for selector in BackwardElimination(0, keep=others), ForwardSelection(1, keep=others):
            step = selector.fit(summary_of(refits)).path_.iloc[1]
            assert_allclose([step.f_value, step.p_value], anova.loc[name][2:], rtol=1e-9)


@given(tables())
def test_feature_r2_alone_and_in_the_full_model(refits):
    table = feature_r2(summary_of(refits), fit_intercept=refits.intercept)
    assert table.r2.is_monotonic_decreasing
    drops = [refits.move(refits.names, name) for name in table.index]
    # Without its parents, an interaction with a category depends on the base: the commonest level.
    plain = [name for name in table.index if ":" not in name or not refits.categories]
    assert_allclose(table.r2[plain], [refits.r2([name]) for name in plain], rtol=0, atol=1e-10)
    assert_allclose(table.r2_drop, [move.gain for move in drops], rtol=0, atol=1e-10)
    assert np.isinf(table.vif[[not move.df for move in drops]]).all()


@given(st.integers(0, 1000))
def test_feature_r2_coefficients_and_inflation(seed):
    X, y = regression(seed)
    X *= [1, 10, 100, 0.1, 1, 1]
    table, model = feature_r2(X, y).loc[X.columns], sm.OLS(y, sm.add_constant(X)).fit()
    assert_allclose(table.coef, model.params[1:], rtol=1e-9)
    assert_allclose(table.std_coef, model.params[1:] * X.std() / y.std(), rtol=1e-9)
    assert_allclose(table.p_value, model.pvalues[1:], rtol=1e-9)
    assert_allclose(table.vif, np.linalg.inv(X.corr()).diagonal(), rtol=1e-9)


def test_feature_r2_with_too_few_rows_gives_only_r2():
    X, y = regression(n=6)
    table = feature_r2(X, y).loc[X.columns]
    assert_allclose(table.pop("r2"), X.corrwith(y) ** 2, rtol=1e-9)
    assert table.isna().all(axis=None)


def test_the_holdout_tests_the_model_that_the_other_rows_chose():
    X, y = regression()
    X["kind"] = np.resize(list("abc"), len(X))
    y += X.kind == "b"
    is_held = scan(np.eye(len(X)), y, holdout=0.3).mean == 0
    found = BackwardElimination().fit(scan(X, y, holdout=0.3))
    assert found.selected_ == BackwardElimination().fit(X[~is_held], y[~is_held]).selected_
    assert_same_results(found.results_, Refits(X, y).on(~is_held).model(found.selected_))
    assert_same_results(found.holdout_results_, Refits(X, y).on(is_held).model(found.selected_))
    assert_allclose(found.holdout_r2_, r2_score(y[is_held], found.predict(X[is_held])), rtol=1e-9)
    assert f"{found.holdout_r2_:.4f}" in found.summary()


def test_on_pure_noise_holdout_p_values_are_uniform_and_the_others_are_not():
    chosen_on, held_out = [], []
    for seed in range(500):
        noise = np.random.default_rng(seed).normal(size=(150, 31))
        found = RFE(4).fit(scan(noise[:, 1:], noise[:, 0], holdout=0.3))
        chosen_on += found.results_.pvalues[1:].tolist()
        held_out += found.holdout_results_.pvalues[1:].tolist()
    assert 0.035 < np.mean(np.less(held_out, 0.05)) < 0.065
    assert stats.kstest(held_out, "uniform").pvalue > 0.05
    assert np.mean(np.less(chosen_on, 0.05)) > 0.25


def test_summary_warns_that_selection_shrinks_p_values():
    assert "too small" in BackwardElimination().fit(*regression()).summary()
    assert "too small" not in OLS().fit(*regression()).summary()


def test_stability_is_the_share_of_half_samples_that_choose_a_feature():
    X, y = regression(coef=[2, 0.3, 0.25, 0], correlation=0)
    refits, folds = Refits(X, y), np.arange(len(X)) // 20
    halves = [half for half in np.ndindex((2,) * 10) if sum(half) == 5]
    samples = [refits.on(np.array(half, bool)[folds]) for half in halves]
    exact = [np.mean([each.move([], name).p_value < 0.05 for each in samples]) for name in X]
    for name, share in zip(X, exact):
        alone = scan(X[[name]], y, cv=KFold(10))
        found = stability(ForwardSelection(), alone, n_resamples=400)[name]
        assert abs(found - share) <= 3 * np.sqrt(share * (1 - share) / 400)
    assert any(0.1 < share < 0.9 for share in exact)


@pytest.mark.parametrize(
    "selector",
    [
        BackwardElimination(criterion="cv"),
        RFECV(rule="one_se"),
        ElbowSweep(),
        BestSubset(),
        LassoSelection(),
        UnivariateSelection(2),
    ],
    ids=repr,
)
def test_stability_of_any_selector(selector):
    products = scan(*regression(n=600, coef=[0, 2, 0, -2, 0], correlation=0), cv=10, holdout=0.1)
    shares = stability(selector, products, n_resamples=10)
    assert shares.head(2).to_dict() == {"x1": 1, "x3": 1}
    assert shares[2:].mean() < 0.5
    assert shares.equals(stability(selector, products, n_resamples=10))
    assert not hasattr(selector, "support_")


def test_stability_needs_ten_folds():
    with pytest.raises(ValueError, match="cv=10"):
        stability(VIFElimination(), scan(*regression(), cv=5))
