"""Dask arrays and frames: any partitioning gives one fit, from one read."""

from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sparse
from hypothesis import example, given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tabular import Partitions, assert_agrees, cut, numbers, partitioned, reference, sales
from threadpoolctl import threadpool_info, threadpool_limits

from daskselect import (
    OLS,
    RFE,
    RFECV,
    BackwardElimination,
    BestSubset,
    ElbowSweep,
    ForwardSelection,
    LassoSelection,
    StepwiseSelection,
    UnivariateSelection,
    VIFElimination,
    feature_r2,
    scan,
)
from daskselect.linalg.blas import one_blas_thread

cuts = st.lists(st.integers(0, 60), max_size=6)


def chunks_of(cuts, length=60):
    return tuple(np.diff([0, *sorted(cuts), length]).tolist())


def unknown(array):
    return array[da.ones(len(array), dtype=bool, chunks=array.chunks[:1])]


@settings(max_examples=12)
@given(rows=cuts, y_rows=cuts, columns=st.lists(st.integers(0, 4), max_size=2))
@example(rows=[0, 0, 1, 2, 60], y_rows=[59], columns=[0, 1])
def test_arrays_chunked_in_any_way(rows, y_rows, columns):
    X, y = numbers()
    lazy = da.from_array(X.to_numpy(), (chunks_of(rows), chunks_of(columns, 4)))
    model = OLS().fit(lazy, da.from_array(y.to_numpy(), (chunks_of(y_rows),)))
    assert_agrees(model, reference(X, y))
    assert_allclose(model.predict(lazy).compute(), reference(X, y).fittedvalues, rtol=1e-9)


@settings(max_examples=12)
@given(rows=cuts, by_name=st.booleans(), order=st.sampled_from(["a", "town", "y"]))
@example(rows=[0, 0, 1, 2, 60], by_name=False, order="town")
def test_frames_partitioned_in_any_way(rows, by_name, order):
    table = sales(60).sort_values(order).assign(w=np.arange(60) % 4 / 2)
    lazy = partitioned(table, rows)
    if by_name:
        model = OLS().fit(lazy, "y", sample_weight="w")
    else:
        model = OLS().fit(lazy.drop(columns=["y", "w"]), lazy["y"], sample_weight=lazy["w"])
    used = table[table["w"] > 0]
    assert_agrees(model, reference(used.drop(columns=["y", "w"]), used["y"], used["w"]))


@pytest.mark.parametrize("chunk", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
@pytest.mark.parametrize("columns", [4, 3])
def test_sparse_chunks(chunk, columns):
    X, y = numbers()
    X = X.where(X.abs() > 0.5, 0.0)
    lazy = da.from_array(X.to_numpy(), (25, columns)).map_blocks(chunk, meta=chunk(np.eye(1)))
    selector = BackwardElimination().fit(lazy, y)
    assert_agrees(selector, reference(X[["a", "c"]], y))
    assert_allclose(selector.predict(lazy).compute(), selector.predict(X.to_numpy()), rtol=1e-12)
    chosen = selector.transform(lazy)
    assert_array_equal(chosen.compute().todense(), X[["a", "c"]])
    restored = selector.inverse_transform(chosen).compute()
    assert_array_equal(restored.todense(), X.assign(b=0.0, d=0.0))


@pytest.mark.parametrize("fill", [0.0, 1.0])
def test_chunks_of_the_sparse_package(fill):
    X, y = numbers()
    X = X.where(X.abs() > 0.5, fill)
    lazy = da.from_array(X.to_numpy(), (25, 4)).map_blocks(sparse.COO.from_numpy, fill_value=fill)
    selector = RFE(2).fit(lazy, y)
    assert_agrees(selector, reference(X[["a", "c"]], y))
    restored = selector.inverse_transform(selector.transform(lazy)).compute()
    assert_array_equal(restored.todense(), X.assign(b=0.0, d=0.0))


def test_masked_chunks_cut_along_columns():
    X, y = numbers()
    lazy = da.ma.masked_greater(da.from_array(X.to_numpy(), (25, 3)), 2)
    target = da.ma.masked_less(da.from_array(y.to_numpy(), 40), -3)
    used = (X <= 2).all(axis=1) & (y >= -3)
    assert_agrees(OLS(missing="drop").fit(lazy, target), reference(X[used], y[used]))


FORMS = {
    "frame": lambda lazy: lazy,
    "values": lambda lazy: lazy.values,
    "array": lambda lazy: lazy.to_dask_array(),
}


def test_unknown_lengths_cost_no_extra_read():
    X, y = numbers()
    source = Partitions(cut(X.assign(y=y), [0, 20, 21]))
    array = source.frame.to_dask_array()
    assert_agrees(OLS().fit(array[:, :-1], array[:, -1]), reference(X, y))
    assert source.passes == 1


@pytest.mark.parametrize(
    "wrap",
    [
        lambda y: y,
        pd.Series.to_numpy,
        lambda y: da.from_array(y.to_numpy(), 7),
        lambda y: unknown(da.from_array(y.to_numpy(), 7)),
        lambda y: dd.from_pandas(y, 5),
    ],
)
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_target_cut_differently_is_paired_after_a_warning(form, wrap):
    X, y = numbers()
    with pytest.warns(UserWarning, match="one more read"):
        model = OLS().fit(form(dd.from_pandas(X, 3)), wrap(y))
    assert_agrees(model, reference(X, y))


def test_a_lazy_target_beside_rows_in_memory():
    X, y = numbers()
    assert_agrees(OLS().fit(X, dd.from_pandas(y, 3)), reference(X, y))


def test_separately_made_frames_are_paired():
    X, y = numbers()
    assert_agrees(OLS().fit(dd.from_pandas(X, 3), dd.from_pandas(y, 3)), reference(X, y))


@pytest.mark.filterwarnings("ignore:.*one more read")
@pytest.mark.parametrize("wrap", [lambda y: y, lambda y: dd.from_pandas(y, 5, sort=False)])
def test_a_frame_that_dask_has_sorted_is_not_paired_with_a_shuffled_target(wrap):
    X, y = numbers()
    X = X.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match="different indexes"):
        OLS().fit(dd.from_pandas(X, 3), wrap(y[X.index]))


@pytest.mark.filterwarnings("ignore:.*one more read")
def test_a_frame_that_dask_has_reordered_is_not_paired_with_the_old_target():
    X, y = numbers()
    with pytest.raises(ValueError, match="cannot be paired"):
        OLS().fit(dd.from_pandas(X, 3).sort_values("b"), y)


@pytest.mark.filterwarnings("ignore:.*one more read")
def test_partitions_that_each_count_from_zero_are_paired_by_position():
    X, y = numbers()
    lazy = Partitions([piece.reset_index(drop=True) for piece in cut(X, [20, 45])]).frame
    assert_agrees(OLS().fit(lazy, y), reference(X, y))


@pytest.mark.filterwarnings("ignore:.*one more read")
@pytest.mark.parametrize(
    "index",
    [[f"r{row:02}" for row in range(60)], pd.date_range("2024", periods=60, tz="Asia/Tokyo")],
)
def test_equal_indexes_of_any_type_match(index):
    X, y = (each.set_axis(index) for each in numbers())
    for target in (y, dd.from_pandas(y, 5)):
        assert_agrees(OLS().fit(dd.from_pandas(X, 3), target), reference(X, y))


def test_rows_that_do_not_match_are_refused():
    X, y = numbers()
    lazy = dd.from_pandas(X.assign(y=y), 3)
    with pytest.raises(ValueError, match=r"rows in partition \d but y has"):
        OLS().fit(lazy[lazy["a"] > 0][list(X)], lazy["y"])
    with pytest.raises(ValueError, match="different indexes"):
        OLS().fit(lazy[list(X)], lazy["y"].map_partitions(lambda part: part[::-1]))


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    """Dask fuses such files differently for one column and for many."""
    X, y = numbers(240)
    table = pd.concat([X, X.add_prefix("not_") * 0 + 1, y], axis=1)
    folder = tmp_path_factory.mktemp("files")
    for number, piece in enumerate(cut(table, range(20, 240, 20))):
        piece.to_parquet(folder / f"{number:02}.parquet", index=False)
    return folder, X, y


@pytest.mark.filterwarnings("ignore:.*one more read")
@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
@pytest.mark.parametrize("as_X", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("as_y", FORMS.values(), ids=FORMS)
def test_fused_parquet_partitions_pair_the_right_rows(small_files, filesystem, as_X, as_y):
    folder, X, y = small_files
    lazy = dd.read_parquet(folder, filesystem=filesystem)
    assert_agrees(OLS().fit(as_X(lazy[list(X)]), as_y(lazy["y"])), reference(X, y))


@pytest.mark.filterwarnings("ignore:.*one more read")
def test_columns_from_two_reads_of_the_same_files(small_files):
    folder, X, y = small_files
    lazy = dd.read_parquet(folder, columns=list(X)), dd.read_parquet(folder, columns=["y"])["y"]
    assert_agrees(OLS().fit(*lazy), reference(X, y))


def test_partitions_may_disagree_with_the_metadata():
    table = sales().assign(b=lambda t: t["b"].round())
    first, second, third = cut(table, [40, 80])
    second = second.iloc[:, ::-1].astype({"b": "int8", "town": "category"})
    lazy = Partitions([first, second, third.astype({"b": "Float32", "town": object})]).frame
    model, expected = OLS().fit(lazy, "y"), reference(table.drop(columns="y"), table["y"])
    assert_agrees(model, expected)
    assert_allclose(model.predict(lazy).compute(), expected.fittedvalues, rtol=1e-9)


def test_a_partition_with_text_for_numbers_or_a_column_short_is_refused():
    first, second = cut(sales(), [60])
    with pytest.raises(ValueError, match=r"'b' should hold numbers.*'\?'"):
        scan(Partitions([first, second.assign(b="?")]).frame, "y")
    with pytest.raises(ValueError, match="no column 'b'"):
        scan(Partitions([first, second.drop(columns="b")]).frame, "y")


@pytest.mark.parametrize("missing", ["raise", "drop"])
def test_a_partition_of_untyped_text_that_is_all_missing_loses_no_row(missing):
    table = sales().astype({"town": object})
    table.loc[:19, "town"] = None
    with dask.config.set({"dataframe.convert-string": False}):
        lazy = partitioned(table, [20, 70])
        with pytest.raises(ValueError, match="'town'"):
            scan(lazy, "y", missing=missing)
        assert scan(lazy, "y", missing=missing, categorical=["town"]).n_samples == 120


def messy_source():
    table = sales().assign(w=np.arange(120) % 5, shop=np.arange(120) // 4)
    table.loc[[5, 77], "b"] = np.nan
    table.loc[[6, 90], "town"] = None
    return Partitions(cut(table, [0, 30, 31, 80]))


def test_everything_together_is_one_read():
    source = messy_source()
    options = {"sample_weight": "w", "groups": "shop", "holdout": 0.2, "missing": "drop"}
    products = scan(source.frame, "y", cv=5, filters=[("d", "<", 2)], **options)
    for selector in (RFECV(), ElbowSweep(), BackwardElimination()):
        selector.fit(products.drop(["d"])).summary()
    feature_r2(products)
    assert source.passes == 1


@pytest.mark.parametrize(
    ("estimator", "passes"),
    [
        (OLS(), 1),
        (BackwardElimination(criterion="cv"), 1),
        (ForwardSelection(), 1),
        (StepwiseSelection(), 1),
        (RFE(), 1),
        (RFECV(scoring="neg_mean_squared_error"), 1),
        (ElbowSweep(cv=5), 1),
        (BestSubset(), 1),
        (LassoSelection(criterion="cv"), 1),
        (VIFElimination(), 1),
        (OLS(cov_type="HC3"), 2),
        (RFECV(scoring="neg_mean_absolute_error"), 2),
        (RFECV(scoring="neg_median_absolute_error"), 2),
        (UnivariateSelection(3), 2),
    ],
    ids=repr,
)
def test_reads_of_each_estimator(estimator, passes):
    source = messy_source()
    X, y, weights = source.frame.drop(columns=["y", "w"]), source.frame["y"], source.frame["w"]
    estimator.set_params(missing="drop").fit(X, y, sample_weight=weights)
    assert source.passes == passes
    assert estimator.n_dropped_ == 1  # the other row with a gap has weight 0
    estimator.score(X, y)
    assert source.passes == passes + 1


def test_schedulers_and_reruns_give_the_same_bits():
    lazy = dd.from_pandas(sales(400), 20)
    with dask.config.set(scheduler="sync"):
        serial = scan(lazy, "y", cv=3)
    assert_array_equal(scan(lazy, "y", cv=3).xtx, serial.xtx)


def test_blas_threads_and_dask_settings_are_restored_even_after_an_error():
    lazy, settings = dd.from_pandas(sales(), 4), dict(dask.config.config)
    scan(lazy, "y")
    with threadpool_limits(2):
        before = threadpool_info()
        scan(lazy, "y")
        assert threadpool_info() == before
        with pytest.raises(ValueError, match="infinity"):  # one task, so none is left running
            scan(dd.from_pandas(sales().assign(a=np.inf), 1), "y")
        assert threadpool_info() == before
    assert dask.config.config == settings


def test_blas_threads_are_restored_by_a_task_that_outlasts_its_pass(request):
    """As happens when another task fails."""
    request.addfinalizer(threadpool_limits(2).restore_original_limits)
    before, task = threadpool_info(), one_blas_thread()
    with ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            pool.submit(task.__enter__).result()
        assert threadpool_info() != before
        pool.submit(task.__exit__, None, None, None).result()
        assert threadpool_info() == before


def test_king_county_in_partitions(shared):
    path = shared / "kc_house_data.csv"
    lazy = dd.read_csv(path, dtype={"floors": float}, blocksize=500_000)
    sweep = ElbowSweep().fit(lazy.drop(columns=["id", "date", "price"]), lazy["price"])
    model = OLS().fit(sweep.products_)
    assert model.results_.rsquared == pytest.approx(0.6997471890, abs=1e-10)
    assert model.aliased_ == ["sqft_basement"]
    assert set(sweep.selected_) == {"sqft_living", "grade", "yr_built", "lat", "waterfront"}
