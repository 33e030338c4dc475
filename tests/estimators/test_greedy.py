"""Backward, forward and stepwise paths, against searches that refit every model."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose
from oracles import ORDINARY, Refits, assert_same_path, regression, summary_of, tables
from sklearn.model_selection import KFold

from daskselect import BackwardElimination, ForwardSelection, StepwiseSelection, scan

pytestmark = pytest.mark.filterwarnings("ignore:No feature was selected", "error::RuntimeWarning")

GREEDY = [BackwardElimination, ForwardSelection, StepwiseSelection]
CRITERIA = ["pvalue", "aic", "bic", "adj_r2", "cp"]
RULES = st.fixed_dictionaries(
    {
        "criterion": st.sampled_from(["pvalue", "pvalue", *CRITERIA]),
        "min_gain": st.sampled_from([0, 0, 0.02]),
        "keep": st.sampled_from([[], [], ["x2"], ["x0", "x1"]]),
    }
)


def fitted(selector, refits, **options):
    return selector(fit_intercept=refits.intercept, **options).fit(summary_of(refits))


def after_aliases(selector, refits):
    """The model once the opening `aliased` steps are taken, and the rest of the path."""
    terms, rows = frozenset(refits.names), selector.path_.iloc[1:]
    while len(rows) and rows.action.iloc[0] == "aliased":
        terms, rows = terms - {rows.feature.iloc[0]}, rows.iloc[1:]
    assert refits.fit(terms)[1] == refits.fit(refits.names)[1]
    assert all(move.df for move in refits.drops(terms, selector.keep))
    return terms, rows


def assert_same_search(selector, rows, moves, start, refits):
    """Any rows after the moves must name the terms that the final model spans."""
    final = moves[-1].after if moves else start
    assert_same_path(rows.iloc[: len(moves)], moves, refits)
    assert set(selector.selected_) == final
    assert_allclose(selector.results_.ssr, refits.fit(final)[0], rtol=1e-9)
    assert selector.results_.df_resid == refits.n - refits.fit(final)[1]
    for row in rows.iloc[len(moves) :].itertuples():
        assert row.action == refits.move(final, row.feature).action == "aliased"
        assert row.feature in selector.aliased_


@settings(max_examples=80)
@given(tables(), RULES, st.sampled_from([0.05, 0.2]), st.sampled_from([None, 1.5, 4]))
def test_backward_path(refits, rule, alpha, borderline):
    selector = fitted(BackwardElimination, refits, alpha=alpha, borderline=borderline, **rule)
    start, rows = after_aliases(selector, refits)
    moves = oracles.backward(refits, start, alpha=alpha, borderline=borderline, **rule)
    assert_same_search(selector, rows, moves, start, refits)


@settings(max_examples=80)
@given(tables(), RULES, st.sampled_from([0.05, 0.5]), st.sampled_from([None, None, 3]))
def test_forward_path(refits, rule, alpha, most):
    selector = fitted(ForwardSelection, refits, alpha=alpha, max_features=most, **rule)
    moves = oracles.forward(refits, alpha=alpha, **rule)
    moves = [move for move in moves if most is None or len(move.after) <= most]
    assert_same_search(selector, selector.path_.iloc[1:], moves, set(rule["keep"]), refits)


@settings(max_examples=80)
@given(tables(), RULES, st.sampled_from(["empty", "full"]), st.sampled_from([0.05, 0.3]))
def test_stepwise_path(refits, rule, start, alpha):
    rule = {**rule, "alpha_enter": alpha, "alpha_remove": alpha + 0.05}
    selector = fitted(StepwiseSelection, refits, start=start, **rule)
    terms, rows = set(rule["keep"]), selector.path_.iloc[1:]
    if start == "full":
        terms, rows = after_aliases(selector, refits)
    assert_same_search(selector, rows, oracles.stepwise(refits, terms, **rule), terms, refits)


def test_paths_longer_than_one_round_of_updates():
    refits = Refits(*regression(n=150, coef=np.linspace(0, 1, 56), correlation=0.99))
    dropping = fitted(BackwardElimination, refits, alpha=0).path_.iloc[1:]
    assert_same_path(dropping, oracles.backward(refits, refits.names, alpha=0), refits)
    adding = fitted(ForwardSelection, refits, alpha=1).path_.iloc[1:]
    assert_same_path(adding, oracles.forward(refits, alpha=1), refits)


def test_stepwise_takes_features_back_in_a_long_run_of_drops():
    refits = Refits(*regression(3, n=75, coef=[0] * 60, correlation=0.9))
    moves = oracles.stepwise(refits, refits.names, criterion="bic")
    assert "add" in [move.action for move in moves]
    path = fitted(StepwiseSelection, refits, criterion="bic", start="full").path_
    assert_same_path(path.iloc[1:], moves, refits)


@pytest.mark.parametrize("selector", GREEDY)
def test_with_no_intercept_a_later_category_can_have_every_level(selector):
    X = pd.DataFrame({"junk": list("ab") * 30, "shop": list("pqr") * 20})
    y = X.shop.map({"p": 5, "q": 7, "r": 9}) + np.repeat(np.linspace(-1, 1, 10), 6)
    alone = selector(fit_intercept=False).fit(X, y).results_.params
    assert alone.to_dict() == pytest.approx({"shop[p]": 5, "shop[q]": 7, "shop[r]": 9})
    both = selector(fit_intercept=False, keep="junk").fit(X, y)
    assert list(both.results_.params.index) == ["junk[a]", "junk[b]", "shop[q]", "shop[r]"]
    assert both.aliased_ == []


@given(tables(ORDINARY))
def test_path_criteria_are_on_statsmodels_scale(refits):
    path, terms = fitted(BackwardElimination, refits, alpha=0.01, borderline=None).path_, []
    for row in path[path.n_features > 0].itertuples():
        terms = [name for name in terms if name != row.feature] if terms else refits.names
        model = refits.model(terms)
        assert_allclose([row.aic, row.bic], [model.aic, model.bic], rtol=1e-9)


@settings(max_examples=15)
@given(tables(ORDINARY), st.sampled_from([[], ["x2"]]), st.sampled_from(GREEDY))
def test_cv_repeats_the_search_in_each_training_set(refits, keep, selector):
    def models_by_size(refits):
        start = refits.names if selector is BackwardElimination else keep
        if selector is BackwardElimination:
            moves = oracles.backward(refits, start, keep=keep, alpha=-1)
        elif selector is ForwardSelection:
            moves = oracles.forward(refits, keep, alpha=2)
        else:
            moves = oracles.stepwise(refits, keep, keep)
        return [set(start), *(move.after for move in moves)]

    def nearest(models, size):
        return min(reversed(models), key=lambda terms: abs(len(terms) - size))

    folds = KFold(3, shuffle=True, random_state=0)
    found = selector(criterion="cv", keep=keep, fit_intercept=refits.intercept)
    found.fit(summary_of(refits, cv=folds))
    models, scores = models_by_size(refits), []
    sizes = sorted({len(terms) for terms in models})
    for train, test in folds.split(refits.X):
        own = models_by_size(refits.on(train))
        scores.append([refits.test_score(nearest(own, size), train, test) for size in sizes])
    assert found.curve_.n_features.tolist() == sizes
    assert_allclose(found.curve_.cv_score, np.mean(scores, axis=0), rtol=0, atol=1e-9)
    assert set(found.selected_) == nearest(models, sizes[np.argmax(np.mean(scores, axis=0))])


@pytest.mark.parametrize("criterion", [*CRITERIA, "cv"])
@pytest.mark.parametrize("selector", GREEDY)
def test_min_gain_sheds_what_is_significant_but_slight(selector, criterion):
    products = scan(*regression(n=20_000, coef=[1, 0.1, -1, 0.08], correlation=0), cv=5)
    assert len(selector(criterion=criterion).fit(products).selected_) == 4
    assert selector(criterion=criterion, min_gain=0.01).fit(products).selected_ == ["x0", "x2"]


@pytest.mark.parametrize("selector", GREEDY)
def test_frequency_weights_repeat_rows(selector):
    X, y = regression(n=40, coef=[1, 0.3, 0.2, 0, 0])
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    weighted = selector().fit(scan(X, y, sample_weight=counts, weight_kind="frequency"))
    repeated = selector().fit(X.loc[X.index.repeat(counts)], y.repeat(counts))
    pd.testing.assert_frame_equal(weighted.path_, repeated.path_, rtol=1e-9)


def test_summary_explains_a_borderline_feature_that_leaves():
    X, y = regression(n=5000, coef=[1, 0], seed=1)
    p_value = Refits(X, y).move({"x0", "x1"}, "x1").p_value
    selector = BackwardElimination(alpha=p_value / 1.2).fit(X, y)
    assert selector.selected_ == ["x0"]
    assert f"x1 is borderline (p = {p_value:.3f}) and leaves" in selector.summary()


def test_stepwise_refuses_thresholds_that_cycle():
    with pytest.raises(ValueError, match="alpha_enter"):
        StepwiseSelection(alpha_enter=0.2, alpha_remove=0.1).fit(*regression())
