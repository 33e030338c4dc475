"""Data in memory: every container and type gives the fit of its float64 values."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
import sparse
import statsmodels.api as sm
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tabular import assert_agrees, numbers, reference, sales

from daskselect import OLS, BackwardElimination, ForwardSelection, UnivariateSelection, scan

CONTAINERS = {
    "frame": lambda X: X,
    "row-major frame": lambda X: pd.DataFrame(X.to_numpy().copy("C"), copy=False),
    "row-major": lambda X: np.ascontiguousarray(X),
    "column-major": lambda X: np.asfortranarray(X),
    "strided": lambda X: np.repeat(np.repeat(X.to_numpy(), 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda X: X.to_numpy()[::-1, ::-1].copy()[::-1, ::-1],
    "big-endian": lambda X: X.to_numpy().astype(">f8"),
    "long double": lambda X: X.to_numpy().astype(np.longdouble),
    "objects": lambda X: X.to_numpy().astype(object),
    "lists": lambda X: X.to_numpy().tolist(),
    "records": lambda X: X.to_records(index=False),
    "masked": lambda X: np.ma.masked_invalid(X.to_numpy()),
    "arrow": pa.Table.from_pandas,
    "nullable": lambda X: X.astype("Float64"),
    "arrow-backed": lambda X: X.astype("float64[pyarrow]"),
    "pandas sparse": lambda X: X.astype(pd.SparseDtype(float, 0.0)),
    "pandas sparse of NaN": lambda X: X.astype(pd.SparseDtype(float)),
    "csr": scipy.sparse.csr_array,
    "csc matrix": scipy.sparse.csc_matrix,
    "coo": scipy.sparse.coo_array,
    "lil": lambda X: scipy.sparse.lil_array(X.to_numpy()),
    "pydata sparse": lambda X: sparse.COO.from_numpy(X.to_numpy()),
}
each_container = pytest.mark.parametrize("wrap", CONTAINERS.values(), ids=CONTAINERS)


@each_container
@settings(max_examples=6)
@given(n_rows=st.integers(12, 200), seed=st.integers(0, 99), weighted=st.booleans())
def test_every_figure_agrees_with_statsmodels(wrap, n_rows, seed, weighted):
    X, y = numbers(n_rows, seed)
    weights = np.random.default_rng(seed).uniform(0.5, 3, n_rows) if weighted else None
    model = OLS().fit(wrap(X), y, sample_weight=weights)
    expected = reference(X, y, weights if weighted else 1.0)
    assert_agrees(model, expected)
    assert_allclose(model.predict(wrap(X)), expected.fittedvalues, rtol=1e-9)


@each_container
def test_gaps_folds_filters_and_labels_work_in_every_container(wrap):
    X, y = numbers(90)
    X.iloc[[3, 40], 0], X["b"] = np.nan, np.arange(90.0) % 3
    a, b, c, d = scan(wrap(X), y, missing="drop").feature_names
    options = {"exclude": [c], "categorical": [b], "filters": [(d, ">", -1)], "cv": 3}
    products = scan(wrap(X), y, missing="drop", **options)
    used = X.dropna().query("d > -1").drop(columns="c").astype({"b": str})
    assert_agrees(OLS().fit(products), reference(used, y[used.index]))
    assert products.missing_counts == {a: (X["d"] > -1).sum() - len(used)}


@pytest.mark.parametrize(
    "dtype",
    [
        *("float16", "float32", "int8", "uint8", "int32", "int64", "uint64", "bool", "object"),
        *("Int8", "UInt64", "Float32", "boolean", "int16[pyarrow]", "bool[pyarrow]"),
        *(pd.SparseDtype(bool, False), pd.SparseDtype(np.int8, 0), pd.SparseDtype(int, 1)),
    ],
    ids=str,
)
@pytest.mark.parametrize("beside", ["float32", "int64", None])
def test_any_number_type_is_its_float64_value(dtype, beside):
    X, y = numbers()
    whole = (X.abs() * 30).astype(int)
    typed = (whole % 2 if "bool" in str(dtype) else whole).astype(dtype)
    if beside:
        typed["d"] = (whole["d"] * 1_003).astype(beside)
    assert_agrees(OLS().fit(typed, y), reference(typed.to_numpy(float), y))


def test_wide_integers_keep_their_digits_beside_float32():
    X, y = numbers()
    X = X.astype("float32").assign(d=(2**24 + 20 * X["d"]).astype("int32"))
    expected = reference(X.assign(d=X["d"] - 2**24), y)
    assert_allclose(OLS().fit(X, y).results_.tvalues[1:], expected.tvalues[1:], rtol=1e-9)


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.decimal128(9, 3))], ids=str)
def test_decimals_are_numbers(dtype):
    X, y = numbers()
    X = X.round(3)
    decimals = X.map(lambda value: Decimal(f"{value:.3f}")).astype(dtype)
    assert_agrees(OLS().fit(decimals, y), reference(X, y))


@pytest.mark.parametrize(
    "wrap",
    [
        list,
        tuple,
        lambda y: y.to_numpy(object),
        lambda y: y.astype("Float64"),
        lambda y: y.astype("float64[pyarrow]"),
        lambda y: y.astype(pd.SparseDtype(float, 0.0)),
        lambda y: y.array,
        lambda y: y.to_numpy()[::-1].copy()[::-1],
        pa.array,
        pd.Index,
    ],
)
def test_any_vector_serves_as_target_and_weights(wrap):
    X, y = numbers()
    weights = X["b"].abs()
    assert_agrees(OLS().fit(X, wrap(y), sample_weight=wrap(weights)), reference(X, y, weights))


def test_a_boolean_target_is_zeros_and_ones():
    X, y = numbers()
    assert_agrees(OLS().fit(X, y > 1), reference(X, y > 1))


def test_a_mask_marks_missing_values():
    X, y = map(np.asarray, numbers())
    model = OLS(missing="drop").fit(np.ma.masked_greater(X, 2), np.ma.masked_less(y, -3))
    used = (X <= 2).all(axis=1) & (y >= -3)
    assert_agrees(model, reference(X[used], y[used]))


@pytest.mark.parametrize("wrap", [pd.DataFrame.to_numpy, lambda X: X.to_numpy().tolist()])
def test_numbers_beside_text_in_one_array_stay_numbers(wrap):
    frame = sales()
    X, y = frame.drop(columns="y"), frame["y"]
    model = OLS().fit(wrap(X), y)
    assert_agrees(model, reference(X, y))
    assert_allclose(model.predict(wrap(X)), reference(X, y).fittedvalues, rtol=1e-9)


def test_without_an_intercept_r2_is_uncentred():
    X, y = numbers()
    assert_agrees(OLS(fit_intercept=False).fit(X, y), sm.OLS(y, X).fit())


def test_data_large_enough_for_several_tasks():
    X, y = numbers(300_000)
    y = y + np.random.default_rng(1).normal(scale=100, size=len(y))
    assert_agrees(OLS().fit(X, y), reference(X, y))


def test_the_input_is_left_alone():
    X, y = numbers()
    matrix, target, weights = X.to_numpy().copy(), y.to_numpy().copy(), np.full(60, 2.0)
    for array in (matrix, target, weights):
        array.flags.writeable = False
    BackwardElimination().fit(matrix, target, sample_weight=weights).score(matrix, target)
    assert_array_equal(matrix, X)


@pytest.mark.parametrize("labels", [[3, 1, 7, 0], [0.5, "b", ("c", 1), None], list("é:[ ")])
def test_any_column_labels(labels):
    X, y = numbers()
    labelled = X.set_axis(pd.Index(labels, dtype=object), axis=1)
    selector = BackwardElimination().fit(labelled, y)
    assert_array_equal(selector.transform(labelled.iloc[:, ::-1]), X[["a", "c"]])


def sparse_problem(n_rows, width, density):
    rng = np.random.default_rng(0)
    X = scipy.sparse.random_array((n_rows, width), density=density, format="csr", rng=rng)
    return X, 5 * X[:, [7]].toarray().ravel() + rng.normal(scale=0.1, size=n_rows)


@pytest.mark.parametrize("wrap", [lambda X: X, pd.DataFrame.sparse.from_spmatrix])
def test_truly_sparse_columns_agree_with_statsmodels(wrap):
    X, y = sparse_problem(1500, 40, 0.02)
    weights = np.random.default_rng(1).uniform(0.5, 2, 1500)
    y += np.random.default_rng(2).normal(size=1500)
    X = X if wrap(X) is X else X.astype(bool)  # pandas fills a float matrix with NaN
    model = OLS().fit(scan(wrap(X), y, sample_weight=weights, cv=3))
    assert_agrees(model, reference(X.toarray().astype(float), y, weights))


def test_a_full_column_far_from_zero_among_sparse_ones():
    X, y = sparse_problem(1500, 40, 0.02)
    year = np.random.default_rng(1).integers(0, 9, (1500, 1))
    model = OLS().fit(scipy.sparse.hstack([X, 1e6 + year]), y)
    expected = reference(np.hstack([X.toarray(), year]), y)
    assert_allclose(model.results_.bse[1:], expected.bse[1:], rtol=1e-9)


def test_sparse_input_is_never_made_dense():
    X, y = sparse_problem(100_000, 300, 0.002)
    tracemalloc.start()
    selector = ForwardSelection(criterion="bic").fit(X, y)
    chosen, _ = selector.transform(X), selector.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert selector.selected_ == ["x7"]
    assert scipy.sparse.issparse(chosen)
    assert peak < 8 * 100_000 * 300 / 5


def test_ten_thousand_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 10_000))
    y = 3 * X[:, 17] - 2 * X[:, 9_999] + rng.normal(scale=0.3, size=80)
    selector = ForwardSelection(max_features=2).fit(X, y)
    assert_agrees(selector, reference(X[:, [17, 9_999]], y))


def test_screening_takes_more_columns_than_a_summary_could():
    X, y = sparse_problem(2_000, 50_000, 0.0002)
    X = scipy.sparse.hstack([X, y[:, None] + np.random.default_rng(1).normal(0, 0.05, (2_000, 1))])
    assert UnivariateSelection(1).fit(X, y).selected_ == ["x50000"]


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_block_of_many_columns_among_others_is_read_by_name(order):
    values = np.array(np.random.default_rng(0).normal(size=(200, 30)), order=order)
    frame = pd.DataFrame(values, copy=False).add_prefix("c")
    frame.insert(7, "town", np.resize(["Ash", "Elm", "Oak"], len(frame)))
    features = frame.drop(columns=["c3", "c20"])
    model = OLS().fit(scan(frame, "c3", exclude=["c20"]))
    expected = reference(features, frame["c3"])
    assert_agrees(model, expected)
    assert_allclose(model.predict(frame), expected.fittedvalues, rtol=1e-9)
