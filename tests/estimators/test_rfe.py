"""RFE and RFECV, against scikit-learn and against refits."""

import numpy as np
import oracles
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracles import ORDINARY, assert_same_path, regression, summary_of, tables
from sklearn import feature_selection
from sklearn.linear_model import LinearRegression
from sklearn.metrics import make_scorer, max_error
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.preprocessing import scale

from daskselect import RFE, RFECV, scan

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def in_mixed_units(seed=0):
    X, y = regression(seed, n=90, coef=[2, -1, 0.5, 0.3, 0.2, 0, 0, 0, 0])
    return X * np.random.default_rng(seed).uniform(0.1, 10, 9), y


@given(
    st.integers(0, 1000),
    st.sampled_from([None, 1, 2, 9, 0.3, 1.0]),
    st.sampled_from([1, 2, 4, 20, 0.05, 0.35]),
    st.booleans(),
)
def test_ranking_is_scikit_learns(seed, count, step, intercept):
    X, y = in_mixed_units(seed)
    options = {"n_features_to_select": count, "step": step}
    peer = feature_selection.RFE(LinearRegression(fit_intercept=intercept), **options)
    for importance, given_to_peer in ("coef", X), ("standardized", scale(X, with_mean=False)):
        found = RFE(importance=importance, fit_intercept=intercept, **options).fit(X, y)
        assert_array_equal(found.ranking_, peer.fit(given_to_peer, y).ranking_)
        assert found.n_features_ == peer.n_features_


def test_one_round_shares_a_rank():
    X, y = regression(n=5000, coef=np.arange(1, 8), correlation=0)
    assert RFE(2, step=2, importance="coef").fit(X, y).ranking_.tolist() == [4, 4, 3, 3, 2, 1, 1]


@given(tables(), st.sampled_from([[], ["x2"]]))
def test_default_importance_drops_the_least_significant_term(refits, keep):
    found = RFE(1, keep=keep, fit_intercept=refits.intercept).fit(summary_of(refits))
    path = found.path_[1:]
    start = set(refits.names) - set(path.feature[path.action == "aliased"])
    assert refits.fit(start)[1] == refits.fit(refits.names)[1]
    moves = oracles.backward(refits, start, keep=keep, alpha=-1)[: len(start) - 1]
    assert_same_path(path[path.action == "drop"], moves, refits)


@given(tables(["category", "weights"]))
def test_standardized_importance_is_the_spread_of_a_terms_contribution(refits):
    terms, dropped = list(refits.names), []
    while len(terms) > 1:
        coef, spreads = iter(refits.model(terms).params[1:]), {}
        for name in terms:
            contribution = sum(column * next(coef) for column in refits.blocks[name].T)
            spreads[name] = np.cov(contribution, aweights=refits.w)
        dropped.append(min(spreads, key=spreads.get))
        terms.remove(dropped[-1])
    found = RFE(1, importance="standardized").fit(summary_of(refits))
    assert found.path_.feature[1:].tolist() == dropped


def assert_same_as_scikit_learn(groups=None, **options):
    X, y = in_mixed_units()
    peer = feature_selection.RFECV(LinearRegression(), **options).fit(X, y, groups=groups)
    found = RFECV(importance="coef", **options).fit(X, y, groups=groups)
    assert_array_equal(found.ranking_, peer.ranking_)
    assert found.n_features_ == peer.n_features_
    for name, figures in peer.cv_results_.items():
        if not name.endswith(("_ranking", "_support")):
            assert_allclose(found.cv_results_[name], figures, rtol=1e-9, err_msg=name)
    assert_allclose(found.predict(X), peer.predict(X), rtol=1e-9)


@pytest.mark.parametrize("least", [1, 3])
@pytest.mark.parametrize("step", [1, 3, 0.25])
def test_rfecv_steps(step, least):
    assert_same_as_scikit_learn(cv=KFold(4), step=step, min_features_to_select=least)


@pytest.mark.parametrize("cv", [TimeSeriesSplit(3), ShuffleSplit(3, test_size=0.3, random_state=0)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_rfecv_splits_that_overlap(cv, scoring):
    assert_same_as_scikit_learn(cv=cv, scoring=scoring)


def test_rfecv_groups():
    assert_same_as_scikit_learn(cv=GroupKFold(3), groups=np.arange(90) % 7)


@pytest.mark.parametrize(
    "scoring",
    [
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "neg_mean_absolute_percentage_error",
        "neg_median_absolute_error",
        "explained_variance",
        make_scorer(max_error, greater_is_better=False),
        lambda model, X, y: model.score(X, y),
    ],
)
def test_rfecv_scorers(scoring):
    assert_same_as_scikit_learn(cv=KFold(3), scoring=scoring)


@settings(max_examples=15)
@given(tables(ORDINARY), st.sampled_from([[], ["x1", "x2"]]))
def test_rfecv_and_the_one_standard_error_rule(refits, keep):
    folds, scores = KFold(4, shuffle=True, random_state=0), []
    for train, test in folds.split(refits.X):
        moves = oracles.backward(refits.on(train), refits.names, keep=keep, alpha=-1)
        models = [refits.names, *(move.after for move in moves if move.after)]
        scores.append([refits.test_score(terms, train, test) for terms in reversed(models)])
    means, errors = np.mean(scores, axis=0), np.std(scores, axis=0, ddof=1) / 2
    products, options = summary_of(refits, cv=folds), {"fit_intercept": refits.intercept}
    for rule, slack in ("best", 0), ("one_se", errors[means.argmax()]):
        found = RFECV(rule=rule, keep=keep, **options).fit(products)
        assert_allclose(found.cv_results_["mean_test_score"], means, rtol=0, atol=1e-9)
        assert found.n_features_ == max(len(keep), 1) + np.argmax(means >= means.max() - slack)


def test_rfecv_gives_a_tie_to_the_fewest_features():
    X, y = regression(coef=[1, 1, 1])
    found = RFECV().fit(X.assign(copy=X.x1, total=X.x0 + X.x2), y)
    assert found.n_features_ <= 3


def test_rfecv_on_a_summary_says_what_it_lacks():
    X, y = regression()
    with pytest.raises(ValueError, match="cv=5"):
        RFECV().fit(scan(X, y))
    with pytest.raises(ValueError, match="needs the rows"):
        RFECV(scoring="neg_mean_absolute_error").fit(scan(X, y, cv=3))
    assert "split3_test_score" not in RFECV(cv=10).fit(scan(X, y, cv=3)).cv_results_
