"""A categorical with many levels is absorbed during the pass, and no result may show it."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal

from daskselect import OLS, scan
from daskselect.linalg.blas import one_blas_thread
from daskselect.passes.running import capacity
from daskselect.passes.summarize import Summarized

N_ROWS, N_LEVELS = 3000, 260


@pytest.fixture(autouse=True)
def absorbed(monkeypatch):
    """The terms that were absorbed. Every test must have reached that code."""
    names, expanded = set(), Summarized.expanded

    def noting(rows, wider):
        names.update(rows.schema.names[number] for number in rows.absorbed)
        return expanded(rows, wider)

    monkeypatch.setattr(Summarized, "expanded", noting)
    with one_blas_thread():  # on a busy machine, threads make the reference fits crawl
        yield names
    assert names


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    shop = random.integers(N_LEVELS, size=N_ROWS)
    shop[[5, 1500, 2990]] = N_LEVELS + np.arange(3)  # levels with one row
    a, b, noise = random.normal(size=(3, N_ROWS))
    kind = random.choice(list("pqr"), N_ROWS)
    kind[-20:] = "o"  # a level that only the last partition has
    y = a - 2 * b + np.sin(shop) + (kind == "q") + noise
    shops = [f"s{number:03}" for number in shop]
    return pd.DataFrame({"a": a + shop / 50, "shop": shops, "kind": kind, "b": b, "y": y})


def in_parts(frame, *cuts):
    ends = zip((0, *cuts), (*cuts, None))
    return dd.from_map(lambda each: frame.iloc[slice(*each)], list(ends), meta=frame[:0])


def dummies(frame, drop_first=True):
    """The columns in the order of the frame, with levels named as in a summary."""
    columns = [
        values
        if pd.api.types.is_numeric_dtype(values)
        else pd.get_dummies(values, drop_first=drop_first).rename(columns=f"{name}[{{}}]".format)
        for name, values in frame.items()
    ]
    return pd.concat(columns, axis=1).astype(float)


def assert_fits(products, frame, weights=1.0):
    X = sm.add_constant(dummies(frame.drop(columns="y")))
    expected, got = sm.WLS(frame["y"], X, weights).fit(method="qr"), OLS().fit(products).results_
    assert sorted(got.params.index) == sorted(X.columns)
    assert_allclose(got.params[X.columns], expected.params, rtol=0, atol=1e-10)
    assert_allclose(got.bse[X.columns], expected.bse, rtol=1e-10)
    assert_allclose([got.nobs, got.ssr, got.llf], [len(X), expected.ssr, expected.llf], rtol=1e-11)


@pytest.mark.parametrize("cuts", [(), (1000, 2000), (40, 1400, 1450, 2900)])
@pytest.mark.parametrize(
    "order", ["shop a kind b y", "a shop kind b y", "a kind b shop y", "shop y"]
)
def test_fit_wherever_the_term_stands_and_however_the_rows_are_cut(frame, order, cuts):
    frame = frame[order.split()]
    assert_fits(scan(in_parts(frame, *cuts), "y"), frame)


def test_sorted_rows(frame):
    frame["shop"] += np.where(frame.index % 2, "x", "z")
    frame = frame.sort_values("shop", ignore_index=True)
    assert_fits(scan(in_parts(frame, 1400, 2800), "y"), frame)


def test_partitions_that_absorb_different_terms(frame, absorbed):
    random, is_early = np.random.default_rng(1), frame.index < 1500
    frame["town"] = np.where(is_early, "0", random.integers(220, size=N_ROWS).astype(str))
    frame["town"] = "t" + frame["town"]
    frame.loc[~is_early, "shop"] = frame["shop"][0]
    assert_fits(scan(in_parts(frame, 1500), "y"), frame)
    assert absorbed == {"shop", "town"}


def test_weights_and_dropped_rows(frame):
    weights = np.random.default_rng(1).lognormal(sigma=2, size=N_ROWS)
    weights[frame["shop"] == "s007"] = 0
    frame.loc[::17, "b"] = np.nan
    parts = in_parts(frame.assign(w=weights), 1000, 2000)
    products = scan(parts, "y", sample_weight="w", missing="drop")
    is_used = frame["b"].notna() & (weights > 0)
    assert_fits(products, frame[is_used], weights[is_used])


def test_interactions_of_other_terms(frame):
    products = scan(in_parts(frame, 1500), "y", interactions=[("a", "b"), ("b", "kind")])
    slopes = {f"b:kind[{kind}]": frame["b"] * (frame["kind"] == kind) for kind in "pqr"}
    assert_fits(products, frame.assign(**{"a:b": frame["a"] * frame["b"]}, **slopes))


def test_sparse_input(frame):
    numbers = scipy.sparse.random(N_ROWS, 40, density=0.03, random_state=0).toarray()
    codes = pd.factorize(frame["shop"])[0]
    X = scipy.sparse.csr_array(np.column_stack([numbers, codes]))
    dense = pd.DataFrame(numbers).add_prefix("x").assign(x40=codes.astype(str), y=frame["y"])
    assert_fits(scan(X, frame["y"], categorical=["x40"]), dense)


def test_each_fold_has_its_own_rows_and_exact_zeros_for_absent_levels(frame):
    folds = np.arange(N_ROWS) % 3
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
    products, columns = scan(frame, "y", cv=splits), dummies(frame, drop_first=False).to_numpy()
    for (_, fold), factor in products.parts.items():
        rows = columns[folds == fold]
        scatter = np.cov(rows.T, ddof=0) * len(rows)
        assert_allclose(factor.centred.T @ factor.centred, scatter, rtol=1e-12, atol=1e-10)
        assert_allclose(factor.mean, rows.mean(axis=0), rtol=0, atol=1e-13)
        assert not np.tril(factor.centred, -1).any()
        is_absent = ~rows.any(axis=0)
        assert is_absent.any()
        assert not np.vstack([factor.centred, factor.shift, factor.offset])[:, is_absent].any()


def test_holdout_and_folds_cover_the_rows_with_the_same_bits_on_any_scheduler(frame):
    results = []
    for scheduler in ("sync", "threads"):
        with dask.config.set(scheduler=scheduler):
            results.append(scan(in_parts(frame, 1400, 2900), "y", cv=2, holdout=0.3))
    first, second = results
    assert first.n_samples + first.n_holdout == N_ROWS
    for part, factor in first.parts.items():
        assert_array_equal(factor.centred, second.parts[part].centred)
    sums = sum(factor.mean * factor.weight for factor in first.parts.values())
    assert_allclose(sums, dummies(frame, drop_first=False).sum(), rtol=1e-12)


def test_large_offsets_keep_their_digits(frame):
    far = frame.assign(a=frame["a"] + 1e9, y=frame["y"] - 1e9)
    near = far.assign(a=far["a"] - 1e9, y=far["y"] + 1e9)
    expected = sm.OLS(near["y"], sm.add_constant(dummies(near.drop(columns="y")))).fit(method="qr")
    got = OLS().fit(scan(in_parts(far, 1000, 2000), "y")).results_
    assert_allclose(got.params[1:], expected.params[1:], rtol=0, atol=1e-10)
    assert got.ssr == pytest.approx(expected.ssr, rel=1e-11)


@pytest.mark.parametrize("offset", [0.0, 1e9])
@pytest.mark.parametrize("place", [0, 4])
def test_a_column_that_is_constant_within_levels_is_aliased(frame, place, offset):
    frame = pd.concat([frame, *[frame[frame["shop"] == "s003"]] * 2000], ignore_index=True)
    expected = OLS().fit(scan(frame, "y")).results_
    frame.insert(place, "area", offset + np.sqrt(frame["shop"].str[1:].astype(int) + 0.1))
    model = OLS().fit(scan(in_parts(frame, 1000, 2000), "y"))
    assert len(model.aliased_) == 1
    assert place == 0 or list(model.aliased_) == ["area"]
    assert model.results_.df_resid == expected.df_resid
    assert model.results_.ssr == pytest.approx(expected.ssr, rel=1e-11)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200, 1e-200])
def test_unusable_numbers_are_named(frame, value):
    scan(frame, "y")
    frame["b"] = np.where(frame["shop"] == "s003", value, 2 * value if value < 1 else 1.0)
    with pytest.raises(ValueError, match="'b'"):
        scan(frame, "y")


def test_the_memory_check_counts_the_absorbed_levels(frame, monkeypatch):
    scan(frame, "y")
    monkeypatch.setattr(capacity, "NEGLIGIBLE_BYTES", 0)
    monkeypatch.setattr(capacity, "_machine_bytes", lambda: 10**6)
    with pytest.raises(MemoryError, match="270 columns"):
        scan(frame, "y")


def two_large_categoricals(is_nested):
    random = np.random.default_rng(2)
    shop, a = random.integers(N_LEVELS, size=N_ROWS), random.normal(size=N_ROWS)
    town = shop % 210 if is_nested else random.integers(210, size=N_ROWS)
    y = a + np.sin(shop) + np.cos(town) + random.normal(size=N_ROWS)
    labels = ([f"{mark}{n:03}" for n in each] for mark, each in (("s", shop), ("t", town)))
    return pd.DataFrame({"shop": next(labels), "a": a, "town": next(labels), "y": y})


@pytest.mark.parametrize("cuts", [(), (1400,)])
def test_two_crossed_categoricals_are_absorbed_together(cuts, absorbed):
    frame = two_large_categoricals(is_nested=False)
    assert_fits(scan(in_parts(frame, *cuts), "y"), frame)
    assert absorbed == {"shop", "town"}


def test_a_categorical_that_another_determines_gets_columns():
    frame = two_large_categoricals(is_nested=True)
    expected = sm.OLS(frame["y"], dummies(frame[["shop", "a"]], drop_first=False)).fit(method="qr")
    model = OLS().fit(frame, "y")
    assert model.aliased_ == ["town"]
    assert_allclose(model.predict(frame), expected.fittedvalues, atol=1e-10)
