"""Accuracy against mpmath, on data that is hard for X'X."""

import dask.array as da
import mpmath
import numpy as np
import pytest
import scipy.linalg
from hypothesis import example, given, strategies as st
from numpy.testing import assert_allclose

from daskselect import OLS, RFE, BackwardElimination, ForwardSelection, StepwiseSelection, scan
from daskselect.linalg import kernel
from daskselect.model.significance import log_p_value

N_ROWS, N_COLUMNS = 120, 6
QR_MULTIPLE = 10


@pytest.fixture(autouse=True, params=["householder", "blas", "loops"])
def route(request, monkeypatch):
    """Data this small would always take plain QR, so every test also forces the Gram routes."""
    if request.param != "householder":
        monkeypatch.setattr(kernel, "HOUSEHOLDER_WORK", 0)
    if request.param == "loops":
        monkeypatch.setattr("daskselect.passes.reduction.BULK_VALUES", 0)
    with mpmath.workdps(80):
        yield


def hard_data(seed, log_condition, offset, log_scale):
    random = np.random.default_rng(seed)
    left = np.linalg.qr(random.normal(size=(N_ROWS, N_COLUMNS)))[0] * np.sqrt(N_ROWS)
    right = np.linalg.qr(random.normal(size=(N_COLUMNS, N_COLUMNS)))[0]
    X = left * np.logspace(0, -log_condition, N_COLUMNS) @ right
    y = X @ random.normal(size=N_COLUMNS) + 0.1 * random.normal(size=N_ROWS)
    # An offset uses up digits as conditioning does, and the input only has 16.
    offset = min(offset, 10.0 ** (11 - log_condition))
    scales = 10 ** random.uniform(-log_scale, log_scale, N_COLUMNS)
    return (X + offset * random.uniform(-1, 1, N_COLUMNS)) * scales, y + offset


class Exact:
    """Least squares by the normal equations, with digits to spare."""

    def __init__(self, X, y):
        rows = mpmath.matrix(np.column_stack([np.ones(len(y)), X, y]).tolist())
        self.gram, self.n = rows.T * rows, len(y)

    def fit(self, features):
        columns, last = [0, *(1 + j for j in features)], self.gram.rows - 1
        inverse = mpmath.matrix([[self.gram[i, j] for j in columns] for i in columns]) ** -1
        products = mpmath.matrix([self.gram[i, last] for i in columns])
        params = inverse * products
        rss = self.gram[last, last] - (params.T * products)[0]
        variance = rss / (self.n - len(columns))
        errors = [mpmath.sqrt(variance * inverse[i, i]) for i in range(len(columns))]
        return np.array(list(params), float), np.array(errors, float), float(rss)


def householder(X, y):
    factor = np.linalg.qr(np.column_stack([np.ones(len(y)), X, y]), mode="r")
    inverse = scipy.linalg.solve_triangular(factor[:-1, :-1], np.eye(len(factor) - 1))
    errors = np.linalg.norm(inverse, axis=1) * abs(factor[-1, -1]) / np.sqrt(len(y) - len(inverse))
    return scipy.linalg.solve_triangular(factor[:-1, :-1], factor[:-1, -1]), errors


def worst_error(found, exact):
    """A coefficient near zero is judged against its standard error."""
    (params, errors), (true_params, true_errors, _) = found, exact
    of_params = np.abs(params - true_params) / np.maximum(np.abs(true_params), true_errors)
    return max(of_params.max(), np.abs(errors / true_errors - 1).max())


def partitioned(X, y, cuts):
    chunks = tuple(np.diff([0, *sorted(cuts), len(y)]).tolist())
    return scan(da.from_array(X, (chunks, -1)), da.from_array(y, (chunks,)))


hard = {
    "seed": st.integers(0, 1000),
    "log_condition": st.integers(0, 12),
    "offset": st.sampled_from([0.0, 1e3, 1e9]),
    "log_scale": st.sampled_from([0, 3, 10]),
    "cuts": st.lists(st.integers(0, N_ROWS), max_size=6),
}


@given(**hard)
@example(seed=0, log_condition=12, offset=0.0, log_scale=10, cuts=[0, 1, 60, 60])
@example(seed=0, log_condition=2, offset=1e9, log_scale=0, cuts=[])
def test_error_is_tiny_or_close_to_householder(seed, log_condition, offset, log_scale, cuts):
    X, y = hard_data(seed, log_condition, offset, log_scale)
    exact = Exact(X, y).fit(range(N_COLUMNS))
    results = OLS().fit(partitioned(X, y, cuts)).results_
    error = worst_error((results.params.to_numpy(), results.bse.to_numpy()), exact)
    # QR's error is a matter of luck within its bound, so take the worst of a few row orders.
    orders = [np.random.default_rng(each).permutation(N_ROWS) for each in range(4)]
    qr_error = max(worst_error(householder(X[order], y[order]), exact) for order in orders)
    assert error < max(1e-10, QR_MULTIPLE * qr_error)


@pytest.mark.filterwarnings("ignore:No feature")
@pytest.mark.parametrize(
    "selector",
    [
        BackwardElimination(alpha=0),
        RFE(1),
        ForwardSelection(alpha=1),
        StepwiseSelection(0.3, 0.3),
        StepwiseSelection(criterion="aic", start="full"),
    ],
    ids=repr,
)
@given(**hard)
def test_each_step_is_the_one_that_exact_refits_take(
    selector, seed, log_condition, offset, log_scale, cuts
):
    X, y = hard_data(seed, log_condition, offset, log_scale)
    exact, path = Exact(X, y), selector.fit(partitioned(X, y, cuts)).path_
    held = set(range(path["n_features"][0]))
    # Two moves tie when their RSS differ by no more than rounding the input would change it.
    tie = 1e-10 + 1e-15 * 10.0**log_condition * max(1, min(offset, 10.0 ** (11 - log_condition)))
    for step in path.iloc[1:].itertuples():
        options = held if step.action == "drop" else set(range(N_COLUMNS)) - held
        rss = {j: exact.fit(sorted(held ^ {j}))[2] for j in options}
        assert step.action in ("add", "drop")
        assert rss[int(step.feature[1:])] <= min(rss.values()) * (1 + tie)
        held ^= {int(step.feature[1:])}


def test_kahans_matrix_has_large_pivots_but_is_measured_again():
    size, cosine = 40, 0.4
    kahan = np.eye(size) - cosine * np.triu(np.ones((size, size)), 1)
    kahan *= (1 - cosine**2) ** (np.arange(size)[:, None] / 2)
    random = np.random.default_rng(0)
    noise = random.normal(size=(N_ROWS, size))
    X = np.linalg.qr(noise - noise.mean(axis=0))[0] @ kahan
    y = random.normal(size=N_ROWS)
    exact, results = Exact(X, y).fit(range(size)), OLS().fit(X, y).results_
    error = worst_error((results.params.to_numpy(), results.bse.to_numpy()), exact)
    assert np.linalg.cond(X) > 1e7
    assert error < QR_MULTIPLE * worst_error(householder(X, y), exact)


@pytest.mark.filterwarnings("ignore:The fit is perfect")
@pytest.mark.parametrize("noise", [1e-4, 1e-8, 1e-11])
def test_a_near_perfect_fit_keeps_its_rss(noise):
    random = np.random.default_rng(1)
    X = random.normal(size=(N_ROWS, 3))
    y = X @ [1.0, 2.0, 3.0] + noise * random.normal(size=N_ROWS)
    found = OLS().fit(partitioned(X, y, [50])).results_.ssr
    assert_allclose(found, Exact(X, y).fit(range(3))[2], rtol=1e-15 / noise)


@pytest.mark.parametrize("cuts", [[], [1, 40, 80]])
def test_aliasing_is_judged_against_the_size_of_every_column_involved(cuts):
    a, b, c, y = np.random.default_rng(2).normal(size=(4, N_ROWS))
    cases = {
        "sum with an offset": ([a, b, a + b + 1e9], ["x2"]),
        "small part of a large total": ([1e9 * a, 1e9 * a + b, b], ["x2"]),
        "real, though slight": ([a, b, a + b + 1e-9 * c], []),
    }
    for case, (columns, aliased) in cases.items():
        assert OLS().fit(partitioned(np.column_stack(columns), y, cuts)).aliased_ == aliased, case


@pytest.mark.parametrize("df", [1, 4, 499])
@pytest.mark.parametrize(
    ("f", "df_resid"), [(3, 50), (1e25, 30), (2e3, 1e4), (5e3, 1e9), (1e7, 1e6)]
)
def test_log_p_value(f, df, df_resid):
    a, b = mpmath.mpf(df_resid) / 2, mpmath.mpf(df) / 2
    x = a / (a + b * f)
    # Integrate the beta density down from x, in units of the distance over which it decays.
    width = x / abs(a - 1 - (b - 1) * x / (1 - x))
    log_density = lambda t: (a - 1) * mpmath.log(t) + (b - 1) * mpmath.log1p(-t)  # noqa: E731
    points = sorted({0, *(max(x - width * 4**k, 0) for k in range(6)), x})
    ratio = lambda u: mpmath.exp(log_density(u * x) - log_density(x))  # noqa: E731
    area = x * mpmath.quad(ratio, [point / x for point in points])
    expected = log_density(x) + mpmath.log(area) - mpmath.log(mpmath.beta(a, b))
    assert_allclose(log_p_value(np.array([f], float), df, df_resid), float(expected), rtol=1e-8)
