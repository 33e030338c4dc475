"""A summary is a value: it adds up, narrows down and grows."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from tabular import assert_agrees, cut, dummies, numbers, partitioned, reference, sales

from daskselect import OLS, RFECV, BackwardElimination, scan

TABLE = sales().sort_values("town", ascending=False)
X, y = TABLE.drop(columns="y"), TABLE["y"]
cuts = st.sets(st.integers(1, 119), max_size=4)
pytestmark = pytest.mark.filterwarnings("ignore:.*(perfect|residual|no more rows)")


def test_matrices_are_those_of_the_rows():
    weights, design = 0.5 + X["b"].abs().to_numpy(), dummies(X).to_numpy()
    products = scan(X, y, sample_weight=weights, cv=3)
    assert_allclose(products.xtx, design.T * weights @ design, rtol=1e-12, atol=1e-12)
    assert_allclose(products.xty, design.T * weights @ y, rtol=1e-12)
    assert_allclose(products.mean, np.average(design, 0, weights), rtol=1e-12)
    assert_allclose(scan(X, y).corr(), np.corrcoef(design.T), rtol=1e-9)


@settings(max_examples=12)
@given(cuts=cuts, seed=st.integers(0, 9))
def test_a_sum_in_any_order_is_one_scan(cuts, seed):
    first, *others = cut(TABLE, cuts)
    shuffled = [piece.sample(frac=1, axis=1, random_state=seed) for piece in others[::-1]]
    total = sum(scan(piece, "y", cv=3) for piece in [first, *shuffled])
    assert_agrees(OLS().fit(total), reference(X, y))


def test_a_sum_keeps_groups_in_their_folds():
    table = TABLE.assign(shop=np.arange(120) % 30)
    whole, *halves = (scan(each, "y", cv=3, groups="shop") for each in (table, *cut(table, [50])))
    pd.testing.assert_frame_equal(*(RFECV().fit(p).curve_ for p in (whole, sum(halves))), rtol=1e-9)


def test_a_sum_adds_up_the_dropped_rows():
    products = scan(TABLE.assign(b=[np.nan, *range(119)]), "y", missing="drop")
    total = products + products
    assert (total.n_samples, total.n_dropped, total.missing_counts) == (238, 2, {"b": 2})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cv": 3}, "n_folds is 0 in one and 3"),
        ({"holdout": 0.2}, "holdout"),
        ({"missing": "drop"}, "missing"),
        ({"sample_weight": np.ones(120)}, "weight_kind"),
        ({"exclude": ["b"]}, r"only one has the features \['b'\]"),
        ({"categorical": ["b"]}, "'b' holds numbers in one part"),
    ],
)
def test_summaries_with_other_settings_do_not_add(options, message):
    with pytest.raises(ValueError, match=message):
        scan(TABLE, "y") + scan(TABLE, "y", **options)


@settings(max_examples=12)
@given(names=st.lists(st.sampled_from(list(X)), min_size=1, unique=True))
def test_select_and_drop_are_scans_of_fewer_columns(names):
    products = scan(TABLE, "y", cv=3)
    assert_agrees(OLS().fit(products.select(names)), reference(X[names], y))
    rest = products.drop([name for name in X if name not in names])
    assert_agrees(OLS().fit(rest), reference(X[[name for name in X if name in names]], y))


def test_a_narrowed_summary_of_an_array_applies_to_the_whole_array():
    X, y = map(np.asarray, numbers())
    model = OLS().fit(scan(X, y).select(["x2", "x0"]))
    assert_allclose(model.predict(X), reference(X[:, [2, 0]], y).fittedvalues, rtol=1e-9)


def test_interactions_leave_with_their_inputs():
    products = scan(TABLE, "y", columns=["a", "b", "town"], interactions="pairwise")
    assert products.drop("b").feature_names == ["a", "town", "a:town"]
    with pytest.raises(ValueError, match="needs 'b'"):
        products.select(["a", "a:b"])


def test_a_leak_is_named_and_can_be_dropped_without_a_read():
    products = scan(TABLE.assign(copy=y), "y")
    with pytest.raises(ValueError, match=r"'copy' is the target itself.*drop"):
        BackwardElimination().fit(products)
    assert_agrees(OLS().fit(products.drop(["copy"])), reference(X, y))


def test_no_use_changes_a_summary():
    products = scan(TABLE, "y", cv=3, holdout=0.2)
    before = pickle.loads(pickle.dumps(products))
    RFECV().fit(products + products)
    BackwardElimination().fit(products).coef_[:] = 0
    for array in (products.mean, products.xtx, products.xty, products.corr()):
        array[:] = 0
    for part, rows in products.parts.items():
        assert_array_equal(rows.centred, before.parts[part].centred)
    assert_array_equal(products.xtx, before.xtx)
    assert_array_equal(replace(products).xtx, before.xtx)


def test_names_stay_text_in_a_notebook():
    page = scan(TABLE.rename(columns={"a": "<b>", "y": "<i>"}), "<i>")._repr_html_()
    assert "<b>" not in page and "<i>" not in page


@settings(max_examples=12)
@given(cuts=cuts, form=st.sampled_from(["frame", "name", "lazy", "summary", "reordered"]))
def test_partial_fit_is_one_fit(cuts, form):
    model = OLS()
    for number, piece in enumerate(cut(TABLE, cuts)):
        batch = {
            "frame": (piece[list(X)], piece["y"]),
            "name": (piece, "y"),
            "lazy": (partitioned(piece, [1]), "y"),
            "summary": (scan(piece, "y"),),
            "reordered": (piece.iloc[:, ::-1] if number else piece, "y"),
        }
        model.partial_fit(*batch[form])
    assert_agrees(model, reference(X, y))


def test_partial_fit_takes_batches_as_they_come():
    """Unnamed, incomplete, weighted or not, or by chance equal to the target."""
    X, y = numbers()
    X.iloc[30:33, 1], X.iloc[40:42, 0] = np.nan, y[40:42]
    weights = np.where(np.arange(60) < 42, 1.0, 2.0)
    model = OLS(missing="drop").partial_fit(X[:20], y[:20])
    with pytest.warns(UserWarning, match="feature names"):
        model.partial_fit(X[20:30].to_numpy(), y[20:30].to_numpy())
    for rows in (slice(30, 40), slice(40, 42)):
        model.partial_fit(X[rows], y[rows].to_numpy())
    model.partial_fit(X[42:], y[42:], weights[42:])
    used = X.dropna().index
    assert_agrees(model, reference(X.loc[used], y[used], weights[used]))
    assert model.n_dropped_ == 3


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_stream_goes_on_after_batches_without_a_usable_row(place):
    batches = cut(TABLE, [70])
    batches[place:place] = TABLE[:0], TABLE[:3].assign(a=np.nan), TABLE[:2].assign(y=np.nan)
    model = OLS(missing="drop")
    for batch in batches:
        model.partial_fit(batch, "y")
    assert_agrees(model, reference(X, y))
    assert (model.n_dropped_, model.products_.missing_counts) == (5, {"a": 3, "y": 2})


def test_partial_fit_goes_on_as_the_summary_began():
    table = TABLE.assign(b=np.arange(120) % 3, n=np.arange(120) % 4)
    options = {"categorical": ["b"], "exclude": ["d"], "interactions": [("a", "c")]}
    options |= {"sample_weight": "n", "weight_kind": "frequency"}
    model = OLS().fit(scan(table[:70], "y", **options)).partial_fit(table[70:], "y", "n")
    whole = OLS().fit(scan(table, "y", **options))
    assert_allclose(model.results_.to_frame(), whole.results_.to_frame(), rtol=1e-9)


def test_a_refused_batch_leaves_the_model_as_it_was():
    model = OLS().partial_fit(X, y)
    for batch in (X.drop(columns="b"), X.assign(b=np.nan), X.assign(b="text")):
        with pytest.raises(ValueError, match="'b'"):
            model.partial_fit(batch, y)
    assert_agrees(model, reference(X, y))
    assert model.fit(X[:70], y[:70]).results_.nobs == 70


@pytest.mark.parametrize("by", [None, "half"])
def test_a_files_lone_na_adds_to_a_frames_missing_level(by, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(200, 2)), columns=["x", "y"])
    table = table.assign(town=random.choice(["a", "z", None], 200), half=np.arange(200) % 2)
    table[:120].to_csv(tmp_path / "first.csv", index=False, na_rep="NA")
    options = {"columns": ["x", "town"], "interactions": [("x", "town")], "by": by}
    total = scan(tmp_path / "first.csv", "y", **options) + scan(table[120:], "y", **options)
    levels = pd.get_dummies(table["town"].fillna("none"), dtype=float)
    expected = sm.OLS(table["y"], np.c_[levels, levels.mul(table["x"], axis=0)]).fit()
    assert OLS().fit(total.pooled()).results_.ssr == pytest.approx(expected.ssr)
