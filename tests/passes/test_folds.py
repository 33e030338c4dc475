"""Folds and the holdout: who goes where, and the scores that follow."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import feature_selection
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    PredefinedSplit,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from tabular import (
    Partitions,
    assert_agrees,
    cut,
    dummies,
    numbers,
    partitioned,
    reference,
    sales,
)

from daskselect import OLS, RFECV, BackwardElimination, ElbowSweep, scan

cuts = st.lists(st.integers(0, 60), max_size=5)


def assignment(table, cuts=None, **options):
    """The rows of each part, found by giving every row an indicator column."""
    marked = pd.concat([table, pd.DataFrame(np.eye(len(table))).add_prefix("row")], axis=1)
    data = marked if cuts is None else partitioned(marked, cuts)
    products = scan(data, "y", columns=list(marked.filter(like="row")), **options)
    return {
        part: np.flatnonzero(rows.mean[:-1] > 1e-9).tolist()
        for part, rows in sorted(products.parts.items())
    }


def splits_of(parts):
    tests = [rows for (kind, _), rows in parts.items() if kind == "fold"]
    return [(np.setdiff1d(np.concatenate(tests), rows), np.array(rows)) for rows in tests]


@settings(max_examples=12)
@given(cuts=cuts, holdout=st.sampled_from([None, 0.25]))
def test_every_row_is_in_one_part_and_parts_are_balanced(cuts, holdout):
    parts = assignment(sales(60), cuts, cv=3, holdout=holdout)
    assert sorted(np.concatenate(list(parts.values()))) == list(range(60))
    for (kind, _), rows in parts.items():
        expected = 15 if holdout else 20
        assert abs(len(rows) - expected) <= (len(cuts) + 1) * (1 + bool(holdout)), kind


def test_the_seed_fixes_the_folds():
    table = sales(60)
    assert assignment(table, cv=3) == assignment(table, cv=3)
    assert assignment(table, cv=3) != assignment(table, cv=3, random_state=1)
    drawn = [assignment(table, cv=3, random_state=np.random.RandomState(1)) for _ in range(2)]
    assert drawn[0] == drawn[1]


@pytest.mark.parametrize(("size", "is_sorted"), [(3, False), (24, False), (24, True)])
def test_batches_of_one_size_are_not_dealt_alike(size, is_sorted):
    targets = np.random.default_rng(0).normal(size=(400, size))
    targets = np.sort(targets) if is_sorted else targets
    total = sum(scan(np.eye(size), y, cv=2, holdout=0.2) for y in targets)
    for part, share in {("holdout", 0): 0.2, ("fold", 0): 0.4, ("fold", 1): 0.4}.items():
        by_position = total.parts[part].mean[:-1] * total.parts[part].n_rows / len(targets)
        assert_allclose(by_position, share, atol=4 * np.sqrt(share * (1 - share) / len(targets)))


def test_new_units_of_the_target_and_other_features_keep_the_folds():
    table = sales(60)
    parts = assignment(table, cv=3, holdout=0.2)
    for changed in (table.assign(y=1e9 + 3 * table["y"]), np.exp(table[["y"]])):
        assert assignment(changed, cv=3, holdout=0.2) == parts


def test_sorted_periodic_and_one_row_partitions_reach_every_fold():
    for rows in assignment(sales(60), range(1, 60), cv=3).values():
        assert {row % 3 for row in rows} == {row // 20 for row in rows} == {0, 1, 2}


@settings(max_examples=12)
@given(cuts=cuts, dtype=st.sampled_from([int, "int8", float, str, "category", "Int64"]))
def test_a_group_has_one_part_whatever_its_type_and_partition(cuts, dtype):
    table, options = sales(60).assign(shop=np.arange(60) % 20 - 5), {"cv": 3, "holdout": 0.3}
    parts = assignment(table.astype({"shop": dtype}), cuts, groups="shop", **options)
    assert parts == assignment(table, groups=table["shop"].to_numpy(), **options)
    assert sum(table["shop"][rows].nunique() for rows in parts.values()) == 20
    assert {part if part.kind == "fold" else "holdout" for part in parts} == {
        "holdout",
        *(("fold", n) for n in range(3)),
    }


def test_rows_without_a_group_stay_together():
    table = sales(60).assign(shop=[None, *"abcdefghijk"] * 5)
    parts = assignment(table, [1, 30], cv=3, groups="shop").values()
    assert sorted(table["shop"][rows].isna().sum() for rows in parts) == [0, 0, 5]


SPLITTERS = [
    KFold(4),
    KFold(3, shuffle=True, random_state=0),
    GroupKFold(3),
    TimeSeriesSplit(3, gap=2),
    ShuffleSplit(4, test_size=0.3, random_state=0),
    RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    PredefinedSplit([-1] * 40 + [0] * 20),
    list(KFold(3).split(range(60))),
]


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error", "neg_max_error"])
@pytest.mark.parametrize("lazy", [False, True])
def test_splitters_give_scikit_learns_scores(cv, scoring, lazy):
    (X, y), groups = map(np.asarray, numbers()), np.arange(60) % 7
    theirs = feature_selection.RFECV(LinearRegression(), cv=cv, scoring=scoring)
    theirs.fit(X, y, groups=groups)
    data = [da.from_array(each, 17) if lazy else each for each in (X, y, groups)]
    ours = RFECV(importance="coef", cv=cv, scoring=scoring).fit(*data[:2], groups=data[2])
    assert_array_equal(ours.ranking_, theirs.ranking_)
    for name in (name for name in theirs.cv_results_ if name.endswith("test_score")):
        assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], rtol=1e-9)
    assert_agrees(ours, reference(X[:, ours.support_], y))


@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)], ids=repr)
def test_a_splitter_counts_positions_before_rows_are_dropped(cv):
    table = sales(60).assign(w=np.arange(60) % 7)
    marked = assignment(table, cv=cv, sample_weight="w", filters=[("a", "<", 1)])
    used = table.query("w > 0 and a < 1").index
    for number, (_, test) in enumerate(cv.split(table)):
        rows = marked.get(("test", number)) or marked["fold", number]
        assert rows == used.intersection(test).tolist()


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error", "neg_median_absolute_error"])
def test_later_passes_see_the_same_rows_in_the_same_folds(scoring):
    table, names = sales(60).drop(columns="agent"), ["town", "a", "c", "b", "d"]
    splits = splits_of(assignment(table, [9, 40], cv=3))
    table.loc[[4, 44], "d"] = np.nan
    splits = [[np.setdiff1d(rows, [4, 44]) for rows in split] for split in splits]
    sweep = ElbowSweep(ranking=names, cv=3, scoring=scoring, missing="drop")
    sweep.fit(partitioned(table, [9, 40]), "y")
    for count, ours in enumerate(sweep.curve_["cv_score"], 1):
        X = dummies(table[names[:count]])
        theirs = cross_val_score(LinearRegression(), X, table["y"], cv=splits, scoring=scoring)
        assert ours == pytest.approx(theirs.mean(), rel=1e-9)


def test_the_holdout_is_no_part_of_the_fit():
    table = sales(60)
    held = assignment(table, [25], holdout=0.3)["holdout", 0]
    products = scan(partitioned(table, [25]), "y", holdout=0.3)
    assert (products.n_samples, products.n_holdout) == (60 - len(held), len(held))
    selector, train, test = BackwardElimination().fit(products), table.drop(held), table.loc[held]
    assert_agrees(selector, reference(train[selector.selected_], train["y"]))
    assert selector.holdout_r2_ == pytest.approx(r2_score(test["y"], selector.predict(test)))
    refit = reference(test[selector.selected_], test["y"])
    assert_allclose(selector.holdout_results_.pvalues, refit.pvalues, rtol=1e-9)
    model = OLS().fit(products)
    assert model.holdout_r2_ == pytest.approx(r2_score(test["y"], model.predict(test)))
    assert f"Test R² on the {len(held)} rows held out" in model.summary()
    assert OLS().fit(products).results_.nobs == len(train)


def test_a_summarys_own_folds_win_and_their_absence_is_explained():
    assert "split3_test_score" not in RFECV(cv=5).fit(scan(sales(), "y", cv=3)).cv_results_
    with pytest.raises(ValueError, match="Scan again with cv=5"):
        RFECV().fit(scan(sales(), "y"))


def test_too_few_groups_are_reported():
    table = sales()
    with pytest.warns(UserWarning, match="of the 10 folds got any rows"):
        RFECV(cv=10).fit(table.assign(shop=np.arange(120) % 6), "y", groups="shop")
    with pytest.raises(ValueError, match="more groups"):
        RFECV().fit(table.assign(shop=1), "y", groups="shop")


@pytest.mark.parametrize(
    "estimator", [KNeighborsRegressor(3), make_pipeline(StandardScaler(), Ridge(5))], ids=repr
)
@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)], ids=repr)
def test_a_sweep_scores_and_refits_any_regressor(estimator, cv):
    table, names = sales().drop(columns="agent"), ["town", "a", "c", "b", "d"]
    table["town"] = np.resize(["Ash", "Elm", "Ash", "Oak", "Ash", "Elm"], 120)  # Ash is the base
    X, y = table.drop(columns="y"), table["y"]
    scoring = "neg_mean_absolute_error"
    sweep = ElbowSweep(ranking=names, estimator=estimator, cv=cv, scoring=scoring, rule="best")
    sweep.fit(X, y)
    expected = [
        cross_val_score(estimator, dummies(X[names[:k]]), y, cv=cv, scoring=scoring).mean()
        for k in range(1, 6)
    ]
    assert_allclose(sweep.curve_["cv_score"], expected, rtol=1e-9)
    assert sweep.n_features_ == 1 + np.argmax(expected)
    assert not hasattr(estimator, "n_features_in_")
    chosen = dummies(sweep.transform(X))
    predictions = clone(estimator).fit(chosen, y).predict(chosen)
    assert_allclose(sweep.predict(X), predictions, rtol=1e-9)
    assert_allclose(sweep.predict(partitioned(X, [0, 50])).compute(), predictions, rtol=1e-9)
    assert sweep.score(X, y) == pytest.approx(r2_score(y, predictions))


def test_a_sweep_of_least_squares_is_the_sweep_without_an_estimator():
    table = sales().assign(w=np.arange(120) % 4)
    table.loc[5, "b"] = np.nan
    source, options = Partitions(cut(table, [0, 1, 70])), {"cv": 4, "missing": "drop"}
    ours = ElbowSweep(estimator=LinearRegression(), **options).fit(source.frame, "y", "w")
    assert source.passes == 2
    plain = ElbowSweep(**options).fit(source.frame, "y", "w")
    pd.testing.assert_frame_equal(ours.curve_, plain.curve_, rtol=1e-9)
    table.loc[7, "a"] = np.nan
    assert_allclose(ours.predict(table), plain.predict(table), rtol=1e-9)


def test_a_sweep_that_chooses_nothing_predicts_the_mean():
    X, y = numbers()
    trees = DecisionTreeRegressor(random_state=0)
    with pytest.warns(UserWarning, match="intercept"):
        sweep = ElbowSweep(estimator=trees, cv=3).fit(X[["b", "d"]], y)
    assert_allclose(sweep.predict(X), y.mean())


def test_a_column_of_a_csv_can_be_both_the_groups_and_a_feature(tmp_path):
    frame = pd.DataFrame({"year": np.arange(60) % 12, "y": np.random.default_rng(0).random(60)})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    options = {"columns": ["year"], "groups": "year", "cv": 2, "holdout": 0.3}
    from_file, in_memory = scan(tmp_path / "rows.csv", "y", **options), scan(frame, "y", **options)
    assert from_file.column_names == ["year"]
    assert from_file.n_holdout == in_memory.n_holdout > 0
    np.testing.assert_allclose(from_file.xty, in_memory.xty)


@pytest.mark.parametrize("form", ["frame", "X and y", "one file", "many files"])
def test_a_scan_of_fewer_columns_holds_out_the_same_rows(tmp_path, monkeypatch, form):
    for name in ("passes.sources.memory.LARGE_SLICE_BYTES", "io.files.row_groups.MAX_TASK_BYTES"):
        monkeypatch.setattr(f"daskselect.{name}", 2**21)
    monkeypatch.setattr("daskselect.passes.sources.readers.MIN_CHUNK_BYTES", 2**20)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 20))).add_prefix("c")
    for number, part in enumerate(np.split(frame.index, 1 if form == "one file" else 30)):
        frame.loc[part].to_parquet(tmp_path / f"{number}.parquet")
    data = {"frame": (frame, "c0"), "X and y": (frame.iloc[:, 1:], frame["c0"])}
    X, y = data.get(form, (tmp_path, "c0"))
    whole = scan(*((frame, "c0") if form in data else (X, y)), cv=3, holdout=0.25)
    assert_allclose(scan(X, y, columns=["c1"], holdout=0.25).mean, whole.mean[:1], rtol=1e-9)


def test_batches_with_rare_events_are_not_dealt_alike_and_units_do_not_matter():
    rows, means = np.arange(1_000.0)[:, None], set()
    for event in range(1, 11):
        y = np.eye(1, len(rows), event)[0]
        mean, in_new_units = (scan(rows, each, holdout=0.25).mean[0] for each in (y, 1.8 * y + 32))
        assert mean == pytest.approx(in_new_units)
        means.add(round(mean, 6))
    assert len(means) == 10
