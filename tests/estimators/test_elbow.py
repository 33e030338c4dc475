"""The elbow sweep and its rules, against refits and scikit-learn's cross-validation."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from oracles import ORDINARY, Refits, regression, summary_of, tables
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import daskselect as ds
from daskselect import RFE, ElbowSweep, find_elbow, scan

pytestmark = pytest.mark.filterwarnings("ignore:No feature was selected", "error::RuntimeWarning")

FOLDS = KFold(4, shuffle=True, random_state=0)
FADING = [3, 2, 1.5, 1, 0.5, 0.2, 0, 0]


def ranked(refits, ranking):
    if ranking == "rfe":
        return [move.feature for move in oracles.backward(refits, refits.names, alpha=-1)][::-1]
    if ranking == "forward":
        return [move.feature for move in oracles.forward(refits, alpha=2)]
    order = sorted(refits.names, key=lambda name: refits.move([], name).log_p)
    with_parents = [[*sorted(refits.parents.get(name, []), key=name.index), name] for name in order]
    return list(dict.fromkeys(np.concatenate(with_parents).tolist()))


@given(tables(ORDINARY), st.sampled_from(["rfe", "forward", "univariate"]))
def test_curve_and_rules_without_folds(refits, ranking):
    order, products = ranked(refits, ranking), summary_of(refits)
    models = [order[:count] for count in range(len(order) + 1)]
    r2, adj_r2 = (np.array(list(map(each, models))) for each in (refits.r2, refits.adj_r2))
    by_bic = np.argmin([refits.loss("bic", terms) for terms in models])
    above_chord = r2[1:] - np.linspace(r2[1], r2[-1], len(order))
    expected = {
        "plateau": np.argmax(r2 >= 0.9 * r2[by_bic]),
        "bic": by_bic,
        "adj_r2": adj_r2.argmax(),
        "knee": 1 + above_chord.argmax(),
        "best": len(order),
    }
    for rule, count in expected.items():
        sweep = ElbowSweep(ranking=ranking, rule=rule, fraction=0.9, fit_intercept=refits.intercept)
        assert sweep.fit(products).n_features_ == count, rule
        assert set(sweep.selected_) == set(order[:count])
    assert sweep.curve_.feature.tolist() == order
    assert sweep.curve_.n_features.tolist() == list(range(1, len(order) + 1))
    assert sweep.ranking_.tolist() == [1 + order.index(name) for name in refits.names]
    assert_allclose(sweep.curve_[["r2", "adj_r2"]].T, [r2[1:], adj_r2[1:]], rtol=0, atol=1e-10)


@settings(max_examples=15)
@given(tables(ORDINARY), st.sampled_from(["rfe", "forward", "univariate"]))
def test_the_ranking_is_redone_in_each_training_set(refits, ranking):
    counts, scores = range(len(refits.names) + 1), []
    for train, test in FOLDS.split(refits.X):
        order = ranked(refits.on(train), ranking)
        scores.append([refits.test_score(order[:count], train, test) for count in counts])
    means, products = np.mean(scores, axis=0), summary_of(refits, cv=FOLDS)
    expected = {
        "plateau": np.argmax(means >= 0.95 * means.max()) if means.max() > 0 else 0,
        "best": means.argmax(),
        "one_se": np.argmax(means >= means.max() - np.std(scores, 0, ddof=1)[means.argmax()] / 2),
    }
    for rule, count in expected.items():
        sweep = ElbowSweep(ranking=ranking, rule=rule, fit_intercept=refits.intercept)
        assert sweep.fit(products).n_features_ == count, rule
    assert_allclose(sweep.curve_.cv_score, means[1:], rtol=0, atol=1e-9)
    assert_allclose(sweep.curve_.cv_std, np.std(scores, axis=0)[1:], rtol=0, atol=1e-9)


@pytest.mark.parametrize("estimator", [None, Ridge(30)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "neg_median_absolute_error"])
def test_any_estimator_and_scorer(estimator, scoring):
    X, y = regression(coef=FADING)
    options = {"cv": FOLDS, "scoring": scoring}
    sweep = ElbowSweep(ranking="univariate", estimator=estimator, rule="best", **options).fit(X, y)
    pipelines = [
        make_pipeline(SelectKBest(f_regression, k=count), estimator or LinearRegression())
        for count in range(1, 9)
    ]
    scores = [cross_val_score(pipeline, X, y, **options).mean() for pipeline in pipelines]
    assert_allclose(sweep.curve_.cv_score, scores, rtol=1e-9)
    assert_allclose(sweep.predict(X), pipelines[np.argmax(scores)].fit(X, y).predict(X), rtol=1e-9)


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "explained_variance"])
@pytest.mark.parametrize("options", [{}, {"counts": [3, 4, 5, 6]}])
def test_the_plateau_is_measured_from_the_empty_model(scoring, options):
    X, y = regression(n=2000, coef=FADING, correlation=0)
    assert ElbowSweep(cv=5, scoring=scoring, **options).fit(X, y).n_features_ == 4


def test_counts_limit_the_candidates():
    X, y = regression(n=2000, coef=FADING, correlation=0)
    sweep = ElbowSweep(counts=[8, 2, 5]).fit(X, y)
    assert (sweep.curve_.n_features.tolist(), sweep.n_features_) == ([2, 5, 8], 5)
    with pytest.raises(ValueError, match="counts"):
        ElbowSweep(counts=[2, 9]).fit(X, y)


def test_a_ranking_may_be_names_or_an_rfe():
    X, y = regression(coef=FADING)
    X *= [100, 1, 10, 1, 1, 1, 0.01, 1]
    named = ElbowSweep(ranking=["x5", "x0"]).fit(X, y).curve_
    assert named.feature[:3].tolist() == ["x5", "x0", "x1"]
    assert_allclose(named.r2[1], Refits(X, y).r2(["x5", "x0"]), rtol=1e-10)
    rfe = RFE(1, importance="coef")
    assert (ElbowSweep(ranking=rfe).fit(X, y).ranking_ == rfe.fit(X, y).ranking_).all()


def test_pure_noise_mostly_gives_no_feature():
    counts = [ElbowSweep().fit(*regression(seed, 1000, [0] * 10)).n_features_ for seed in range(20)]
    assert counts.count(0) >= 17


def test_an_estimator_needs_the_rows():
    with pytest.raises(ValueError, match="needs the rows"):
        ElbowSweep(estimator=Ridge()).fit(scan(*regression(), cv=3))


def test_find_elbow():
    counts = np.arange(1, 57)
    scores = np.interp(counts, [0, 5, 10, 20, 56], [0, 0.57, 0.80, 0.82, 0.84])
    assert find_elbow(counts, scores) == find_elbow(counts[::-1], scores[::-1]) == 10
    assert find_elbow(counts, scores, rule="knee") == 10
    assert find_elbow(counts, scores, fraction=1) == find_elbow(counts, scores, "best") == 56
    assert find_elbow([1, 2, 3, 4], [-100, -20, -11, -10]) == 3
    assert find_elbow([1, 2, 3], [0.5, 0.5, 0.5]) == find_elbow([1], [0.2], "knee") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([], []), "not empty"),
        (([1, 2], [0.1]), "same length"),
        (([1, 2], [0.1, np.nan]), "at 2 features"),
        (([1], [0.1], "bend"), "rule"),
        (([1], [0.1], "plateau", 95), "fraction"),
    ],
)
def test_find_elbow_refuses_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        find_elbow(*arguments)


def bent_table():
    X = np.random.default_rng(0).normal(size=(600, 3))
    noise = np.random.default_rng(1).normal(0, 0.2, 600)
    y = np.exp(np.abs(X[:, 0]) + X[:, 1] / 3 + noise)
    return pd.DataFrame(X, columns=list("abc")).assign(y=y, day=range(600))


def test_an_estimators_default_folds_score_a_log_target_as_least_squares_does():
    data = ds.Dataset(bent_table(), "y", exclude=["day"], log=["y"], cv=4)
    own, other = ds.ElbowSweep().fit(data), ds.ElbowSweep(estimator=LinearRegression()).fit(data)
    assert_allclose(other.curve_["cv_score"], own.curve_["cv_score"])


def test_the_holdout_and_the_errors_are_of_the_estimator_that_predicts():
    table, tree = bent_table(), DecisionTreeRegressor(max_depth=4, random_state=0)
    data = ds.Dataset(table, "y", exclude=["day"], holdout=[("day", ">=", 300)])
    sweep, later = ds.ElbowSweep(estimator=tree).fit(data), table[300:]
    predicted = sweep.estimator_.predict(later[sweep.selected_].to_numpy())
    assert sweep.holdout_r2_ == pytest.approx(r2_score(later["y"], predicted))
    _, sums, _, squares = sweep._evaluation().errors(data).sums.sum(axis=1)
    assert_allclose([sums, squares], [predicted.sum(), np.sum((later["y"] - predicted) ** 2)])
