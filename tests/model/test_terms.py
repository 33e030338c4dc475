"""Holes, rare levels, logarithms, curves and dates, against columns made by hand."""

import re

import numpy as np
import pandas as pd
import pytest
from by_hand import (
    KNOTS,
    SELECTORS,
    TERMS,
    ByHand,
    fold_scores,
    listings,
    splits,
    three_folds,
)
from hypothesis import example, given, settings, strategies as st
from numpy.testing import assert_allclose
from sklearn.metrics import mean_absolute_error, r2_score
from tabular import Partitions, cut, partitioned

import daskselect as ds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
each_term = pytest.mark.parametrize("options", TERMS.values(), ids=TERMS)
INDICATOR = {"missing": "indicator"}
TABLE, LATER = listings(), listings(80, seed=1, is_later=True)


def fitted(rows=TABLE, **options):
    return ds.OLS().fit(ds.scan(rows, "y", **options))


def assert_same_model(model, expected):
    """In all that does not depend on how a term is coded. `x` is the first column."""
    for name in ("nobs", "df_resid", "ssr", "rsquared", "fvalue", "aic"):
        found = getattr(model.results_, name)
        assert_allclose(found, getattr(expected.fit, name), rtol=1e-9, err_msg=name)
    assert_allclose(model.results_.params["x"], expected.fit.params[1], rtol=1e-9)
    assert_allclose(model.results_.bse["x"], expected.fit.bse[1], rtol=1e-9)
    for rows in TABLE, LATER:
        assert_allclose(model.predict(rows), expected.predict(rows), rtol=1e-9)


@each_term
@settings(max_examples=3)
@given(cuts=st.lists(st.integers(0, len(TABLE)), max_size=4), weights=st.sampled_from([None, "w"]))
@example(cuts=[0, 1, 3, 3, 150], weights="w")
def test_a_term_is_its_columns_made_by_hand_in_any_partitioning(options, cuts, weights):
    options = {**options, "sample_weight": weights}
    source = Partitions(cut(TABLE, cuts))
    assert_same_model(fitted(source.frame, **options), ByHand(TABLE, **options))
    assert source.passes == 1


@each_term
def test_a_term_is_made_from_each_training_fold_alone(options):
    options = {**options, "sample_weight": "w"}
    selector = ds.RFECV().fit(ds.scan(TABLE, "y", cv=three_folds(TABLE), **options))
    expected = [ByHand(train, **options).r2(test) for train, test in splits(TABLE)]
    assert_allclose(fold_scores(selector)[:, -1], expected, rtol=1e-8)


@each_term
def test_a_scorer_sees_the_terms_and_the_targets_own_units(options):
    data = ds.Dataset(TABLE, "y", cv=three_folds(TABLE), **options)
    selector = ds.RFECV(scoring="neg_mean_absolute_error").fit(data)
    errors = [mean_absolute_error(b.y, ByHand(a, **options).predict(b)) for a, b in splits(TABLE)]
    assert_allclose(-fold_scores(selector)[:, -1], errors, rtol=1e-8)


@each_term
def test_a_filter_holds_out_the_later_rows(options):
    table = pd.concat([TABLE, LATER], ignore_index=True)
    model = fitted(partitioned(table, [100, 330]), holdout=[("year", ">=", 2024)], **options)
    expected = ByHand(TABLE, **options)
    assert model.products_.n_holdout == len(LATER)
    assert_same_model(model, expected)
    assert_allclose(model.holdout_r2_, expected.r2(LATER), rtol=1e-9)


@each_term
def test_summaries_of_terms_add_and_survive_a_file(options, tmp_path):
    is_first = TABLE.holes.notna() & (TABLE.index % 2 == 0)  # so only the second has holes
    for name, rows in ("a", TABLE[is_first]), ("b", TABLE[~is_first]):
        ds.save(ds.scan(rows, "y", **options), tmp_path / name)
    first, second = ds.load(tmp_path / "a"), ds.load(tmp_path / "b")
    for total in first + second, second + first:
        assert_same_model(ds.OLS().fit(total), ByHand(TABLE, **options))


@each_term
def test_robust_errors_see_the_same_terms(options):
    model = ds.OLS(cov_type="HC1").fit(ds.Dataset(partitioned(TABLE, [99]), "y", **options))
    assert_allclose(model.results_.bse["x"], ByHand(TABLE, **options).fit.HC1_se[1], rtol=1e-9)


@pytest.mark.parametrize("name", SELECTORS)
def test_every_selector_takes_every_term(name):
    options = {key: value for key, value in TERMS["all together"].items() if key != "interactions"}
    selector = SELECTORS[name]().fit(ds.Dataset(TABLE, "y", **options))
    hand, chosen = ByHand(TABLE, **options), set(selector.selected_)
    assert chosen and chosen <= set(hand.terms)
    assert "spline(age)" not in chosen or "age" in chosen
    left = set(hand.terms) - chosen
    assert_allclose(selector.predict(TABLE), np.exp(hand.without(*left).fittedvalues), rtol=1e-9)


def test_a_number_with_holes_is_one_feature_of_two_columns():
    table = TABLE[["x", "holes", "y"]].assign(y=TABLE.y.mask(TABLE.index < 4))
    model, expected = ds.OLS(missing="indicator"), ByHand(table[4:], ["x", "holes"], **INDICATOR)
    results = model.fit(table, "y").results_
    assert model.products_.feature_names == ["x", "holes"] and model.n_dropped_ == 4
    assert list(results.params.index) == ["const", "x", "holes", "holes[<missing>]"]
    assert_allclose(results.params, expected.fit.params, rtol=1e-9)
    assert_allclose(results.bse, expected.fit.bse, rtol=1e-9)
    joint = expected.fit.compare_f_test(expected.without("holes"))[1]
    assert_allclose(ds.feature_r2(model.products_).p_value["holes"], joint, rtol=1e-7)


def test_a_hole_where_training_had_none_is_the_training_mean_and_is_counted():
    model = fitted(columns=["x", "age"], sample_weight="w", **INDICATOR)
    rows = LATER.assign(age=LATER.age.mask(LATER.index < 13))
    with pytest.warns(UserWarning, match=r"(?s)age.*\b13\b|\b13\b.*age"):
        found = model.predict(rows)
    assert_allclose(found, model.predict(rows.fillna({"age": np.average(TABLE.age, 0, TABLE.w)})))


def test_dropping_rows_says_how_to_keep_them():
    model = ds.OLS(missing="drop").fit(TABLE[["x", "holes", "y"]], "y")
    assert "indicator" in str(model.summary())


SHIFTED = SELECTORS | {
    "a given penalty": lambda: ds.LassoSelection(0.3),
    "standardized coefficients": lambda: ds.RFE(3, importance="standardized"),
}


@pytest.mark.parametrize("name", SHIFTED)
def test_shifting_a_column_with_holes_changes_no_choice_or_prediction(name):
    def outcome(shift):
        table = TABLE.assign(holes=TABLE.holes + shift, weak=TABLE.w.mask(TABLE.x > 1) + shift)
        columns = ["x", "holes", "weak", "age", "kind"]
        # The other selectors weigh a product's own spread, which any shift changes.
        pairs = [("holes", "kind")] if name in ("backward", "stepwise", "rfecv") else None
        products = ds.scan(table, "y", columns=columns, interactions=pairs, cv=3, **INDICATOR)
        selector = SHIFTED[name]().fit(products)
        return selector.selected_, selector.predict(table), getattr(selector, "alpha_", 0)

    choice, predictions, alpha = outcome(0)
    for other_choice, other_predictions, other_alpha in outcome(-50), outcome(1e5):
        assert other_choice == choice
        assert_allclose(other_predictions, predictions, rtol=1e-7)
        assert_allclose(other_alpha, alpha, rtol=1e-6)


@pytest.mark.parametrize(
    "counts, levels",
    [
        ({"a": 30, "b": 50, "c": 10, "d": 9, "e": 1}, ["a", "b", "c", "<rare>"]),
        ({"a": 30, "b": 50, "c": 10, "d": 8, "e": 1}, ["a", "b", "c"]),
        ({"a": 30, "b": 50}, ["a", "b"]),
    ],
    ids=["a pool of ten", "a smaller pool", "nothing rare"],
)
def test_rare_levels_are_pooled_and_a_small_pool_joins_the_commonest(counts, levels):
    town = np.repeat(list(counts), list(counts.values()))
    table = TABLE[["x", "y"]][: len(town)].assign(town=town)
    model, expected = (
        fitted(table, min_frequency=10),
        ByHand(table, ["x", "town"], min_frequency=10),
    )
    names = model.results_.params.index[2:]
    assert len(names) == len(levels) - 1 and set(names) < {f"town[{each}]" for each in levels}
    rows = pd.concat([table, table[:1].assign(town="new")])
    assert_allclose(model.predict(rows), expected.predict(rows), rtol=1e-9)


def test_logarithms_are_named_in_results_and_undone_in_predictions():
    options = {"columns": ["x", "area"], "log": ["area", "y"]}
    model = ds.BackwardElimination().fit(ds.scan(TABLE, "y", **options))
    expected = ByHand(TABLE, **options)
    assert model.selected_ == ["x", "area"]
    assert list(model.results_.params.index) == ["const", "x", "log(area)"]
    assert_allclose(model.results_.params, expected.fit.params, rtol=1e-9)
    assert_allclose(model.path_.r2.iloc[-1], expected.fit.rsquared, rtol=1e-9)
    pd.testing.assert_frame_equal(model.transform(LATER), LATER[["x", "area"]])
    assert_allclose(model.score(LATER, "y"), r2_score(LATER.y, expected.predict(LATER)), rtol=1e-9)
    assert "gamma" in str(model.summary())
    with pytest.raises(ValueError, match="rows"):
        model.score(model.products_)


@pytest.mark.parametrize("name", ["area", "y"])
def test_a_logarithm_of_zero_or_less_is_an_error_that_counts_them(name):
    table = TABLE.copy()
    table.loc[:9, name], table.loc[200:206, name] = 0, -2
    with pytest.raises(ValueError, match=rf"(?s)'{name}'.*\b17\b|\b17\b.*'{name}'"):
        ds.scan(partitioned(table, [100]), "y", columns=["x", "area"], log=[name])


def test_the_curved_rest_of_a_spline_is_one_term_with_its_own_f_test():
    options = {"columns": ["x", "age"], "splines": {"age": KNOTS}}
    products, expected = ds.scan(TABLE, "y", **options), ByHand(TABLE, **options)
    assert products.feature_names == ["x", "age", "spline(age)"]
    step = ds.ForwardSelection(1, keep=["x", "age"]).fit(products).path_.iloc[-1]
    f_value, p_value, df = expected.fit.compare_f_test(expected.without("spline(age)"))
    assert (step.feature, df) == ("spline(age)", len(KNOTS) - 2)
    assert_allclose([step.f_value, step.p_value], [f_value, p_value], rtol=1e-7)


@pytest.mark.parametrize("name", ["backward", "best subset", "lasso", "rfecv"])
def test_a_curve_keeps_its_straight_parent_and_a_straight_line_has_no_curve(name):
    rng = np.random.default_rng(1)
    table = pd.DataFrame(rng.normal(size=(400, 2)), columns=["bowl", "line"])
    table["y"] = 2 * table.bowl**2 + table.line + rng.normal(size=400)
    selector = SELECTORS[name]().fit(ds.Dataset(table, "y", splines="all"))
    assert {"bowl", "spline(bowl)", "line"} <= set(selector.selected_)
    assert name in ("lasso", "rfecv") or "spline(line)" not in selector.selected_
    assert list(selector.transform(table)) == ["bowl", "line"]


@pytest.mark.parametrize("splines, df", [(["age"], 4), ({"age": 6}, 6), ("all", 4)], ids=str)
def test_knots_from_the_rows_do_not_depend_on_their_order_or_partitions(splines, df):
    table = TABLE[["age", "kind", "y"]]
    source = Partitions(cut(table.sort_values("age"), [7, 200]))
    expected, found = fitted(table, splines=splines), fitted(source.frame, splines=splines)
    assert found.results_.df_model == df + 2 and source.passes == 2
    assert_allclose(found.predict(LATER), expected.predict(LATER), rtol=1e-9)


def test_knots_from_a_sample_do_not_depend_on_the_order_of_rows():
    age = np.random.default_rng(0).gamma(2, size=130_000)
    table = pd.DataFrame({"age": age, "y": np.sin(age)})
    frames = table, partitioned(table.sort_values("age"), [1000, 110_000])
    first, second = (fitted(frame, splines=["age"]).predict(table[:50]) for frame in frames)
    assert_allclose(first, second, rtol=1e-9, atol=1e-10)


def test_unequal_knots_are_refused_with_the_knots_to_pass():
    def summary(rows, splines):
        return ds.scan(rows, "y", columns=["age"], splines=splines)

    first = summary(TABLE, ["age"])
    with pytest.raises(ValueError, match="age") as refusal:
        first + summary(LATER, ["age"])
    knots = re.search(r"\[([\d.e+-]+(?:, [\d.e+-]+){4})\]", str(refusal.value))[1]
    total = first + summary(LATER, {"age": [float(knot) for knot in knots.split(",")]})
    assert total.n_samples == len(TABLE) + len(LATER)


def test_a_date_offers_a_trend_and_its_parts_and_those_that_never_vary_are_left_out():
    options = {"columns": ["x", "date"], "calendar": ["date"]}
    parts = ["date.trend", "date.month", "date.weekday", "date.hour"]
    assert ds.scan(TABLE, "y", **options).feature_names == ["x", *parts]
    days = TABLE.assign(date=TABLE.date.dt.normalize())
    selector = ds.ForwardSelection(1).fit(ds.scan(days, "y", **options))
    assert selector.selected_ == ["x", *parts[:-1]]
    assert list(selector.transform(days)) == ["x", "date"]
    expected = ByHand(days, **options).fit
    assert_allclose(selector.results_.tvalues["date.trend"], expected.tvalues[2], rtol=1e-8)


@pytest.mark.parametrize("route", ["pandas", "csv", "parquet"])
def test_a_holdout_by_date_is_the_same_by_any_route_whatever_the_groups(route, tmp_path):
    options = {"columns": ["x", "date"], "calendar": ["date"]}
    source = TABLE if route == "pandas" else tmp_path / f"rows.{route}"
    if route != "pandas":
        getattr(TABLE, f"to_{route}")(source, index=False)
    model = fitted(source, holdout=[("date", ">=", "2023-04-11")], groups="town", **options)
    is_later = TABLE.date >= "2023-04-11"
    assert model.products_.n_holdout == is_later.sum()
    expected = ByHand(TABLE[~is_later], **options).r2(TABLE[is_later])
    assert_allclose(model.holdout_r2_, expected, rtol=1e-9)


def test_text_dates_that_could_be_read_either_way_ask_for_their_format(tmp_path):
    rng, options = np.random.default_rng(0), {"columns": ["x", "date"], "calendar": ["date"]}
    parts = {"year": 2023, "month": rng.integers(1, 5, 300), "day": rng.integers(1, 13, 300)}
    table = TABLE.assign(date=pd.to_datetime(pd.DataFrame(parts)))
    table.to_csv(tmp_path / "rows.csv", index=False, date_format="%d/%m/%Y")
    with pytest.raises(ValueError, match="date_format"):
        ds.scan(tmp_path / "rows.csv", "y", **options)
    model = fitted(tmp_path / "rows.csv", date_format="%d/%m/%Y", **options)
    assert_allclose(model.results_.ssr, ByHand(table, **options).fit.ssr, rtol=1e-9)
