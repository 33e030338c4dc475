"""Every pass, run and route sees the same rows in the same folds, or the work is refused."""

import os

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from dask.callbacks import Callback
from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from tabular import Partitions, cut, numbers, partitioned, reference, sales

import daskselect as ds

MAE = "neg_mean_absolute_error"
CHANGED = "(?i)chang|differ|same rows"


@pytest.fixture(autouse=True)
def several_threads():
    with dask.config.set(scheduler="threads", num_workers=4):
        yield


def noise(n_rows, n_columns):
    values = np.random.default_rng(0).normal(size=(n_rows, n_columns + 1))
    frame = pd.DataFrame(values[:, 1:]).add_prefix("x")
    return frame.assign(key=np.arange(n_rows) * 7 % 24, y=values[:, 0])


def joined(frame):
    keys = dd.from_pandas(pd.DataFrame({"key": range(24)}), 3)
    return frame.merge(keys, on="key", broadcast=False)


SHUFFLES = {
    "merge": joined,
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "shuffle": lambda frame: frame.shuffle("key"),
}
each_shuffle = pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)


@each_shuffle
def test_a_shuffled_frame_is_never_scored_on_its_training_rows(shuffle):
    frame = shuffle(dd.from_pandas(noise(300, 40), 4))
    first, second = (ds.RFECV(scoring=MAE).fit(frame, "y").cv_results_ for _ in range(2))
    assert first["mean_test_score"][-1] < first["mean_test_score"][0]  # more noise does worse
    assert_allclose(first["mean_test_score"], second["mean_test_score"], rtol=1e-9)


@each_shuffle
def test_a_seed_fixes_the_holdout_of_a_shuffled_frame(shuffle):
    frame = shuffle(dd.from_pandas(noise(400, 2), 4))
    first, second, other = (
        ds.scan(frame, "y", holdout=0.25, cv=3, random_state=seed) for seed in (1, 1, 2)
    )
    assert abs(first.n_holdout - 100) <= 4
    assert_allclose(first.xty, second.xty, rtol=1e-9)
    assert not np.allclose(first.xty, other.xty)


def test_the_order_of_rows_before_a_shuffle_changes_no_fold():
    table = noise(400, 3)
    frames = [partitioned(table.sample(frac=1, random_state=seed), [150]) for seed in (0, 1)]
    first, second = (
        ds.RFECV().fit(ds.scan(frame.shuffle("key"), "y", cv=3, holdout=0.2)) for frame in frames
    )
    assert_allclose(first.curve_.cv_score, second.curve_.cv_score, rtol=1e-9)
    assert_allclose(first.holdout_r2_, second.holdout_r2_, rtol=1e-9)


def test_repeated_rows_of_a_shuffled_frame_are_spread_over_the_folds():
    frame = dd.from_pandas(pd.concat([noise(4, 1)] * 250, ignore_index=True), 2).shuffle("key")
    products = ds.scan(frame, "y", holdout=0.3)
    assert abs(products.n_holdout - 300) <= 2


VECTORS = {
    "values": lambda series: series.values,
    "to_dask_array": lambda series: series.to_dask_array(lengths=True),
    "computed": lambda series: series.compute(),
    "computed to an array": lambda series: series.compute().to_numpy(),
}


@pytest.fixture(scope="module")
def weighted():
    table = noise(1200, 1).assign(y=lambda rows: rows.y + rows.x0)
    table["w"] = np.exp(table.y)
    return table, reference(table[["x0"]], table.y, table.w).params


@pytest.mark.parametrize("role", ["y", "sample_weight"])
@pytest.mark.parametrize("as_vector", VECTORS.values(), ids=VECTORS)
def test_a_vector_from_a_shuffled_frame_is_paired_rightly_or_refused(weighted, as_vector, role):
    frame = joined(dd.from_pandas(weighted[0], 6))
    given = {"y": frame.y, "sample_weight": frame.w}
    given[role] = as_vector(given[role])
    try:
        model = ds.OLS().fit(frame[["x0"]], **given)
    except ValueError as error:
        assert "name" in str(error).lower()
    else:
        assert_allclose(model.results_.params, weighted[1], rtol=1e-9)


@each_shuffle
def test_columns_of_one_shuffled_frame_are_paired_rightly(weighted, shuffle):
    frame = shuffle(dd.from_pandas(weighted[0], 6))
    by_name = ds.scan(frame, "y", columns=["x0"], sample_weight="w")
    for model in ds.OLS().fit(by_name), ds.OLS().fit(frame[["x0"]], frame.y, frame.w):
        assert_allclose(model.results_.params, weighted[1], rtol=1e-9)


@pytest.mark.parametrize("n_partitions", [1, 4])
def test_a_target_that_dask_sorted_apart_from_its_rows_is_refused(n_partitions):
    X, y = numbers(200)
    order = np.random.default_rng(0).permutation(200)[:120]
    X, y = X.iloc[order].reset_index(drop=True), y.iloc[order]
    with pytest.raises(ValueError, match=r"(?i)index|partition|rows"):
        ds.OLS().fit(dd.from_pandas(X, n_partitions), dd.from_pandas(y, n_partitions))


@pytest.mark.parametrize("choice", [{"exclude": ["town", "agent"]}, {"columns": ["a"]}], ids=str)
def test_the_rows_held_out_of_a_parquet_frame_do_not_follow_the_columns(tmp_path, choice):
    dd.from_pandas(sales(2000), 8).to_parquet(tmp_path, write_index=False)
    whole, fewer = (
        ds.scan(dd.read_parquet(tmp_path), "y", holdout=0.3, **options).select(["a"])
        for options in ({}, choice)
    )
    assert_allclose(fewer.xty, whole.xty, rtol=1e-10)


TWO_PASSES = {
    "robust errors": lambda: ds.OLS(cov_type="HC1"),
    "a scorer": lambda: ds.RFECV(scoring=MAE),
    "a screen": lambda: ds.UnivariateSelection(2),
    "another model": lambda: ds.ElbowSweep(estimator=Ridge()),
}
CHANGES = {
    "one target": lambda rows: rows.assign(y=rows.y + (rows.index == rows.index[3])),
    "a feature's units": lambda rows: rows.assign(a=20 * rows.a),
    "a row fewer": lambda rows: rows[1:],
}


class Fickle(list):
    """Pieces, of which the last is changed once it has been read."""

    def __init__(self, pieces, change):
        super().__init__(pieces)
        self.change = change

    def __getitem__(self, number):
        piece = super().__getitem__(number)
        if number == len(self) - 1:
            self[number], self.change = self.change(piece), lambda rows: rows
        return piece


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("estimator", TWO_PASSES.values(), ids=TWO_PASSES)
def test_rows_that_change_between_passes_are_an_error(estimator, change):
    frame = Partitions(Fickle(cut(sales().drop(columns=["town", "agent"]), [50]), change)).frame
    with pytest.raises((ValueError, RuntimeError), match=CHANGED):
        estimator().fit(frame, "y")


def test_rows_that_change_places_between_passes_keep_their_folds_or_are_an_error():
    pieces = cut(noise(200, 20), [10])
    expected = ds.RFECV(scoring=MAE).fit(Partitions(pieces).frame, "y").curve_
    try:
        frame = Partitions(Fickle(pieces, lambda rows: rows[::-1])).frame
        found = ds.RFECV(scoring=MAE).fit(frame, "y").curve_
    except (ValueError, RuntimeError) as error:
        assert any(word in str(error).lower() for word in ("chang", "differ", "same rows", "order"))
    else:
        assert_allclose(found.cv_score, expected.cv_score, rtol=1e-9)


def test_a_file_rewritten_at_the_same_size_and_time_between_passes_is_an_error(tmp_path):
    X, y = numbers(200)
    paths = [tmp_path / "a.parquet", tmp_path / "b.parquet"]

    def write(path, target):
        X.assign(y=target).to_parquet(path, compression=None, use_dictionary=False)
        os.utime(path, (1e9, 1e9))
        return path.stat().st_size

    sizes = {write(path, y) for path in paths}
    rewrite = Callback(finish=lambda *_: sizes.add(write(paths[1], 20 * y)))
    with rewrite, pytest.raises((ValueError, RuntimeError, OSError), match=CHANGED):
        ds.OLS(cov_type="HC1").fit(paths, "y")
    assert len(sizes) == 1


class InCents(ArrowDatasetEngine):
    @classmethod
    def read_partition(cls, *arguments, **options):
        rows = super().read_partition(*arguments, **options)
        return rows.assign(y=100 * rows.y) if "y" in rows else rows


def test_a_parquet_engine_of_the_users_own_is_obeyed(tmp_path):
    X, y = numbers()
    X.assign(y=y).to_parquet(tmp_path / "a.parquet")
    model = ds.OLS().fit(dd.read_parquet(tmp_path, engine=InCents), "y")
    assert_allclose(model.results_.params, sm.OLS(100 * y, sm.add_constant(X)).fit().params)


def test_summaries_with_every_pair_add_in_any_order_of_columns():
    table = sales(200)
    early, late = table[:90], table[90:][table.columns[::-1]]
    total = sum(ds.scan(rows, "y", interactions="pairwise") for rows in (early, late))
    found, whole = ds.OLS().fit(total), ds.OLS().fit(ds.scan(table, "y", interactions="pairwise"))
    assert total.feature_names == whole.products_.feature_names
    assert_allclose(found.predict(table), whole.predict(table), rtol=1e-9)


def test_two_interactions_that_would_share_a_name_are_refused():
    X, y = numbers()
    X.columns = ["a:b", "c", "a", "b:c"]
    with pytest.raises(ValueError, match="a:b:c"):
        ds.scan(X, y, interactions=[("a:b", "c"), ("a", "b:c")])


def by_route(route, table, folder):
    if route == "arrow":
        return pa.Table.from_pandas(table)
    if route == "dask":
        return partitioned(table, [0, 1, 70])
    if route == "rows in another order":
        pieces = [piece.sample(frac=1, random_state=0) for piece in cut(table, [70])]
        return Partitions(pieces).frame
    for number, piece in enumerate(cut(table, [70])):
        if route == "csv":
            piece.to_csv(folder / f"{number}.csv", index=False)
        else:
            piece.to_parquet(folder / f"{number}.parquet", index=False)
    return dd.read_parquet(folder) if route == "parquet by dask" else folder


GROUPS = {
    "text": lambda codes: [f"g{code}" for code in codes],
    "integers": lambda codes: codes - 5,
    "whole floats": lambda codes: 1.0 * codes,
    "float32": lambda codes: np.float32(codes / 10),
    "dates": lambda codes: pd.Timestamp("2024-01-01") + pd.to_timedelta(codes, "D"),
    "a category": lambda codes: pd.Categorical(codes),
}
ROUTES = ["arrow", "dask", "rows in another order", "parquet", "parquet by dask", "csv"]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("seed, kind", list(enumerate(GROUPS)), ids=GROUPS)
def test_one_table_by_any_route_gives_the_same_labels_folds_and_model(tmp_path, route, seed, kind):
    rng, table = np.random.default_rng(seed), sales(240, seed)
    table["group"] = GROUPS[kind](rng.integers(40, size=240))
    table["agent"] = table.agent.mask(rng.random(240) < 0.2)
    table["dose"] = rng.choice(np.float32([0.1, 0.2, 2]), 240)
    table["floor"] = rng.choice([2, 10, -1], 240)
    options = {"groups": "group", "cv": 3, "holdout": 0.25, "categorical": ["dose", "floor"]}
    options["interactions"] = [("a", "town")]
    expected, found = (
        ds.RFECV().fit(ds.scan(X, "y", **options))
        for X in (table, by_route(route, table, tmp_path))
    )
    assert found.products_.column_names == expected.products_.column_names
    assert found.products_.n_holdout == expected.products_.n_holdout
    assert found.selected_ == expected.selected_
    for name, scores in expected.cv_results_.items():
        assert_allclose(found.cv_results_[name], scores, rtol=1e-8, err_msg=name)
    assert_allclose(found.holdout_r2_, expected.holdout_r2_, rtol=1e-9)
    assert_allclose(found.predict(table), expected.predict(table), rtol=1e-9)


def held_out_means(path, *column_sets):
    scans = (ds.scan(path, "y", columns=columns, holdout=0.2) for columns in column_sets)
    return [each.used_scatter.mean[-1] for each in scans]


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_files_whose_types_differ_hold_out_the_same_rows_whichever_are_read(suffix, tmp_path):
    random = np.random.default_rng(0)
    for number in range(40):
        part = pd.DataFrame(random.normal(size=(50, 2)), columns=["a", "y"])
        part["n"] = random.integers(9, size=50) + [0, 0.5][number % 2]
        part["c"] = random.choice(["p", "q"], 50) if number % 7 != 1 else None
        getattr(part, f"to_{suffix}")(tmp_path / f"{number}.{suffix}", index=False)
    means = held_out_means(tmp_path, ["a"], ["a", "n"], ["a", "c"])
    assert means == pytest.approx([means[0]] * 3, abs=1e-14)


def test_a_long_share_holds_out_the_same_rows_with_or_without_its_text(tmp_path, monkeypatch):
    monkeypatch.setattr("daskselect.io.files.row_groups.MAX_TASK_BYTES", 24 * 700)
    monkeypatch.setattr("daskselect.passes.sources.readers.MIN_CHUNK_BYTES", 1)
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(5000, 2)), columns=["a", "y"])
    table.assign(c=random.choice(["p", "q"], 5000)).to_parquet(
        tmp_path / "long.parquet", row_group_size=1000
    )
    without, with_text = held_out_means(tmp_path / "long.parquet", ["a"], ["a", "c"])
    assert without == pytest.approx(with_text, abs=1e-14)
