"""Absorbed effects against dummies, and selection by robust or clustered tests."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from by_hand import SELECTORS, ByHand, is_held_out
from glm_oracles import FEATURES, GLMRefits, assert_exact, policies
from hypothesis import example, given, settings, strategies as st
from numpy.testing import assert_allclose
from scipy import linalg, stats
from tabular import Partitions, cut, partitioned

import daskselect as ds

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
COLUMNS = ["a", "b", "c", "size"]
NAMES = ["a", "b", "c", "size[mid]", "size[small]"]


def panel(n_rows=400, seed=0):
    """Unbalanced, with features that go with the effects. Firms are nested in `sector`, and
    `firm` and `port` fall into three groups that share no row."""
    rng = np.random.default_rng(seed)
    firm = (40 * rng.random(n_rows) ** 1.5).astype(int)
    day, clerk = rng.integers(12, size=n_rows), rng.integers(5, size=n_rows)
    effects = rng.normal(size=40)[firm] + rng.normal(size=12)[day] + 0.3 * clerk
    table = pd.DataFrame(rng.normal(size=(n_rows, 3)) + effects[:, None], columns=list("abc"))
    table["size"] = rng.choice(["big", "mid", "small"], n_rows)
    table = table.assign(firm=firm, day=[f"d{each}" for each in day], clerk=clerk)
    table = table.assign(sector=firm // 8, port=firm % 3 * 4 + rng.integers(4, size=n_rows))
    y = table.a - 0.5 * table.c + (table["size"] == "mid") + 2 * effects + rng.normal(size=n_rows)
    return table.assign(w=rng.uniform(0.3, 3, n_rows), y=y)


TABLE = panel()


def dummies(table, effects):
    """A column for each level of the effects, but for those that others determine."""
    columns = pd.get_dummies(table[effects].astype(str), dtype=float).to_numpy()
    triangle, order = linalg.qr(columns, mode="r", pivoting=True)
    return columns[:, order[np.abs(np.diag(triangle)) > 1e-8]]


def within(table, effects, columns=COLUMNS, weights=None):
    """The fit with a dummy for every level, and its R² beyond the dummies alone."""
    w, fixed = table[weights] if weights else 1.0, dummies(table, effects)
    design = np.hstack([ByHand(table, columns).design(table)[:, 1:], fixed])
    fit, alone = (sm.WLS(table.y.to_numpy(), X, weights=w).fit() for X in (design, fixed))
    return fit, 1 - fit.ssr / alone.ssr


def assert_within(results, table, effects, weights=None):
    expected, r2 = within(table, effects, weights=weights)
    assert results.df_resid == expected.df_resid
    assert_allclose(results.params[NAMES], expected.params[:5], rtol=1e-8)
    assert_allclose(results.bse[NAMES], expected.bse[:5], rtol=1e-8)
    assert_allclose([results.ssr, results.rsquared], [expected.ssr, r2], rtol=1e-8)


EFFECTS = {
    "one": ["firm"],
    "two": ["firm", "day"],
    "two, the smaller first": ["day", "firm"],
    "nested": ["firm", "sector"],
    "disconnected": ["firm", "port"],
    "three": ["firm", "day", "clerk"],
}


@pytest.mark.parametrize("effects", EFFECTS.values(), ids=EFFECTS)
@settings(max_examples=4)
@given(
    seed=st.integers(0, 99),
    cuts=st.lists(st.integers(0, 400), max_size=4),
    weights=st.sampled_from([None, "w"]),
)
@example(seed=0, cuts=[0, 1, 200, 200], weights="w")
def test_absorbed_effects_are_dummies_in_any_partitioning(effects, seed, cuts, weights):
    table = panel(seed=seed).sort_values("firm" if seed % 2 else "w")
    source = Partitions(cut(table, cuts))
    products = ds.scan(source.frame, "y", columns=COLUMNS, absorb=effects, sample_weight=weights)
    model = ds.OLS().fit(products)
    assert source.passes == 1 and products.feature_names == COLUMNS
    assert_within(model.results_, table, effects, weights)
    fitted = within(table, effects, weights=weights)[0].fittedvalues
    assert_allclose(model.predict(table), fitted, atol=1e-7)


def test_degrees_of_freedom_beyond_two_effects_are_conservative():
    effects = ["firm", "port", "sector", "day"]
    results = ds.OLS().fit(ds.scan(TABLE, "y", columns=COLUMNS, absorb=effects)).results_
    expected, _ = within(TABLE, effects)
    assert expected.df_resid - 8 <= results.df_resid <= expected.df_resid
    assert_allclose(results.params[NAMES], expected.params[:5], rtol=1e-8)


def test_effects_that_are_joined_by_a_long_thin_chain_are_still_exact():
    step = np.arange(400) // 2
    table = TABLE.assign(firm=step // 2, day=(step + 1) // 2)
    products = ds.scan(partitioned(table, [150]), "y", columns=COLUMNS, absorb=["firm", "day"])
    assert_within(ds.OLS().fit(products).results_, table, ["firm", "day"])


def test_a_feature_that_the_effects_determine_is_aliased():
    extras = {"founded": 1900 + 1.1 * TABLE.firm, "both": TABLE.firm**0.5 + TABLE.clerk}
    extras["trade"] = TABLE.sector.astype(str)
    columns, effects = [*extras, *COLUMNS], ["firm", "clerk"]
    model = ds.OLS().fit(ds.scan(TABLE.assign(**extras), "y", columns=columns, absorb=effects))
    assert sorted(model.aliased_) == sorted(extras)
    assert_within(model.results_, TABLE, effects)


def test_a_column_refused_for_its_levels_points_to_absorb_which_takes_it():
    rng, firm = np.random.default_rng(0), np.arange(18_000) // 3
    table = pd.DataFrame({"x": rng.normal(size=18_000) + firm % 5, "firm": firm.astype(str)})
    table["y"] = table.x + firm % 5 + rng.normal(size=18_000)
    with pytest.raises(ValueError, match="absorb"):
        ds.scan(table, "y")
    centred = table[["x", "y"]] - table.groupby("firm").transform("mean")
    results = ds.OLS().fit(ds.scan(table, "y", absorb=["firm"])).results_
    assert_allclose(results.params["x"], centred.x @ centred.y / (centred.x @ centred.x), rtol=1e-8)
    assert results.df_resid == 18_000 - 6000 - 1


@pytest.mark.parametrize("effects", [["firm"], ["firm", "day"]], ids=str)
def test_a_new_level_gets_the_mean_effect_here_and_in_a_saved_model(effects, tmp_path):
    model = ds.OLS().fit(ds.scan(TABLE, "y", columns=COLUMNS, absorb=effects, sample_weight="w"))
    rows = TABLE.assign(firm=TABLE.firm.mask(TABLE.index < 9, 777))
    expected = ByHand(TABLE, COLUMNS + effects, categorical=effects, sample_weight="w")
    ds.save(model, tmp_path / "model.json")
    for each in model, ds.load(tmp_path / "model.json"):
        assert_allclose(each.predict(rows), expected.predict(rows), atol=1e-7)


@pytest.mark.parametrize("effects", [["firm"], ["firm", "day"]], ids=str)
def test_summaries_with_effects_add_and_survive_a_file(effects, tmp_path):
    for name, rows in zip("ab", cut(TABLE.sort_values("day"), [150])):
        ds.save(ds.scan(rows, "y", columns=COLUMNS, absorb=effects, cv=3), tmp_path / name)
    total = ds.load(tmp_path / "a") + ds.load(tmp_path / "b")
    assert_within(ds.OLS().fit(total).results_, TABLE, effects)


def swept(table, effects):
    """The features and the target, less their fit on the effects."""
    values = np.column_stack([ByHand(table, COLUMNS).design(table)[:, 1:], table.y])
    fixed = dummies(table, effects)
    values = values - fixed @ np.linalg.lstsq(fixed, values, rcond=1e-10)[0]
    return values[:, :-1], values[:, -1]


@pytest.mark.parametrize("effects", [["firm"], ["firm", "day"]], ids=str)
def test_the_first_effect_is_held_out_whole_and_test_rows_are_centred_on_their_own(effects):
    model = ds.OLS().fit(ds.scan(TABLE, "y", columns=COLUMNS, absorb=effects, holdout=0.3))
    is_held = is_held_out(TABLE, "firm", 0.3)
    assert_within(model.results_, TABLE[~is_held], effects)
    X, y = swept(TABLE[is_held], effects)
    errors = y - X @ model.results_.params[NAMES]
    assert_allclose(model.holdout_r2_, 1 - errors @ errors / (y @ y), rtol=1e-8)


@pytest.mark.parametrize("name", SELECTORS)
def test_every_selector_keeps_the_effects_in_its_model(name):
    effects = ["firm", "day", "clerk"]
    selector = SELECTORS[name]().fit(ds.Dataset(TABLE, "y", columns=COLUMNS, absorb=effects))
    expected, r2 = within(TABLE, effects, selector.selected_)
    assert {"a", "c"} <= set(selector.selected_) <= set(COLUMNS)
    assert_allclose([selector.results_.ssr, selector.results_.rsquared], [expected.ssr, r2], 1e-8)


def test_steps_are_tested_on_the_degrees_of_freedom_that_the_effects_leave():
    effects = ["firm", "day", "clerk"]
    products = ds.scan(TABLE, "y", columns=COLUMNS, absorb=effects)
    step = ds.BackwardElimination(1e-4).fit(products).path_.iloc[1]
    full, less = (within(TABLE, effects, columns)[0] for columns in (COLUMNS, ["a", "c", "size"]))
    assert step.feature == "b"
    assert_allclose([step.f_value, step.p_value], full.compare_f_test(less)[:2], rtol=1e-7)


def clustered_errors(table, effects, clusters):
    """By fixest's rule: an effect that is nested in the clusters is not counted."""
    X, y = swept(table, effects)
    options = {"groups": table[clusters].factorize()[0], "use_correction": False}
    errors = sm.OLS(y, X).fit(cov_type="cluster", cov_kwds=options).bse
    counted = [e for e in effects if table.groupby(e)[clusters].nunique().max() > 1]
    k = X.shape[1] + 1 + sum(table[effect].nunique() - 1 for effect in counted)
    n, n_clusters = len(table), table[clusters].nunique()
    return errors * np.sqrt(n_clusters / (n_clusters - 1) * (n - 1) / (n - k))


CLUSTERINGS = [
    (["firm"], "firm"),
    (["firm"], "sector"),
    (["firm"], "day"),
    (["firm", "day"], "firm"),
    (["firm", "day"], "port"),
    (["firm", "day", "clerk"], "day"),
]


@pytest.mark.parametrize("effects, clusters", CLUSTERINGS, ids=str)
def test_clustered_errors_do_not_count_effects_nested_in_the_clusters(effects, clusters):
    data = ds.Dataset(partitioned(TABLE, [1, 170]), "y", columns=COLUMNS, absorb=effects)
    results = ds.OLS(cov_type="cluster").fit(data, clusters=clusters).results_
    assert_allclose(results.bse[NAMES], clustered_errors(TABLE, effects, clusters), rtol=1e-7)


def test_robust_errors_with_effects_are_those_with_dummies():
    data = ds.Dataset(TABLE, "y", columns=COLUMNS, absorb=["firm", "day"], sample_weight="w")
    expected, _ = within(TABLE, ["firm", "day"], weights="w")
    found = ds.OLS(cov_type="HC1").fit(data).results_.bse[NAMES]
    assert_allclose(found, expected.HC1_se[:5], rtol=1e-7)


def robust_tests(refits, terms, cov_type, clusters):
    """Each term's Wald test. With G clusters, its q columns are tested on F(q, G - q)."""
    groups = {"groups": clusters} if cov_type == "cluster" else {}
    if refits.given == "gaussian":
        fit = sm.OLS(refits.y, refits.design(terms)).fit(cov_type=cov_type, cov_kwds=groups)
    else:
        fit = refits.refit(terms, cov_type=cov_type, cov_kwds=groups)
    pvalues, n_clusters = {}, clusters.nunique()
    for name in terms:
        step, q = refits.wald(terms, name, fit), refits.blocks[name].shape[1]
        f_value = step.chi2 * (n_clusters - q) / (q * (n_clusters - 1))
        pvalues[name] = stats.f.sf(f_value, q, n_clusters - q) if groups else step.p_value
    return fit, pvalues


def uneven(family, n_rows):
    """`d` and `agent` are noise that goes with the errors of a firm."""
    table = policies("poisson", n_rows)
    rng = np.random.default_rng(1)
    shock, noise = rng.normal(size=(2, 40))[:, table.firm]
    table = table.assign(d=noise, agent=np.where(table.firm % 2, "Kim", "Lee"))
    extra = rng.poisson(np.exp(0.5 * shock))
    table["y"] = 1 * (table.y + extra > 1) if family == "binomial" else table.y + extra
    return table, GLMRefits(table[FEATURES], table.y, family)


@pytest.mark.parametrize("n_rows", [600, 6000])
@pytest.mark.parametrize(
    "family, cov_type",
    [("gaussian", "cluster"), ("gaussian", "HC1"), ("binomial", "cluster"), ("poisson", "HC0")],
)
def test_robust_elimination_is_the_loop_that_refits(family, cov_type, n_rows, monkeypatch):
    monkeypatch.setattr("daskselect.passes.sample.SAMPLE_ROWS", 2000)
    (table, refits), terms, steps = uneven(family, n_rows), list(FEATURES), []
    while True:
        fit, pvalues = robust_tests(refits, terms, cov_type, table.firm)
        if pvalues[weakest := max(pvalues, key=pvalues.get)] <= 0.05:
            break
        terms.remove(weakest)
        steps.append((weakest, pvalues[weakest]))
    source = Partitions(cut(table, [1, 200]))
    selector = ds.BackwardElimination(family=family, cov_type=cov_type)
    clusters = {"clusters": "firm"} if cov_type == "cluster" else {}
    selector.fit(ds.Dataset(source.frame, "y", columns=FEATURES), **clusters)
    assert selector.selected_ == terms and source.passes <= 8
    assert_allclose(selector.results_.bse, fit.bse, rtol=1e-3)
    if family != "gaussian":
        assert_exact(selector.results_, fit)
    if n_rows < 2000:
        path = selector.path_[1:]
        assert path.feature.tolist() == [name for name, _ in steps]
        assert_allclose(path.p_value, [p for _, p in steps], rtol=1e-3 if clusters else 1e-2)


@pytest.mark.parametrize("name", ["ForwardSelection", "StepwiseSelection"])
def test_features_enter_by_clustered_tests_too(name):
    table, refits = uneven("gaussian", 6000)
    data = ds.Dataset(table, "y", columns=FEATURES)
    selector = getattr(ds, name)(cov_type="cluster").fit(data, clusters="firm")
    assert {"d", "agent"} & set(getattr(ds, name)().fit(data).selected_)
    assert {"a", "c", "town"} <= set(selector.selected_) <= {"a", "b", "c", "town"}
    fit, _ = robust_tests(refits, selector.selected_, "cluster", table.firm)
    assert_allclose(selector.results_.bse, fit.bse, rtol=1e-6)


def daily_noise(seed):
    rng, day = np.random.default_rng(seed), np.repeat(np.arange(365), 40)
    table = pd.DataFrame(rng.normal(size=(365, 20))[day]).add_prefix("noise")
    return table.assign(day=day, y=3 * rng.normal(size=365)[day] + rng.normal(size=len(day)))


def test_clustered_elimination_keeps_about_one_of_twenty_daily_noises():
    tables = [daily_noise(seed) for seed in range(4)]
    plain = [ds.BackwardElimination().fit(t.drop(columns="day"), "y") for t in tables]
    robust = [
        ds.BackwardElimination(cov_type="cluster").fit(t, "y", clusters="day") for t in tables
    ]
    assert np.mean([len(each.selected_) for each in plain]) >= 13
    assert np.mean([len(each.selected_) for each in robust]) <= 2.5


def coded_noise(seed):
    rng, firm = np.random.default_rng(seed), np.arange(1000) % 50
    code = rng.integers(30, size=1000).astype(str)
    y = rng.normal(size=50)[firm] + rng.normal(size=1000)
    return pd.DataFrame({"code": code, "firm": firm, "y": y})


def test_a_noise_categorical_passes_one_time_in_twenty_with_fifty_clusters():
    selector = ds.BackwardElimination(cov_type="cluster")
    fits = (selector.fit(coded_noise(seed), "y", clusters="firm") for seed in range(100))
    assert 1 <= sum(len(fit.selected_) for fit in fits) <= 12


def test_a_clustered_table_has_the_p_value_that_the_search_used():
    data = ds.Dataset(TABLE, "y", columns=["a", "w"], clusters="sector")
    step = ds.BackwardElimination(1e-9, cov_type="cluster", keep=["a"]).fit(data).path_.iloc[1]
    assert_allclose(ds.OLS(cov_type="cluster").fit(data).results_.pvalues["w"], step.p_value)


def test_no_cluster_is_on_both_sides_of_a_holdout_or_of_a_fold():
    options = {"columns": COLUMNS, "holdout": 0.3, "cv": 3}
    found = ds.OLS(cov_type="cluster").fit(ds.Dataset(TABLE, "y", clusters="firm", **options))
    grouped = ds.scan(TABLE, "y", groups="firm", **options)
    assert_allclose(found.holdout_r2_, ds.OLS().fit(grouped).holdout_r2_)
    sizes = [{k: p.n_rows for k, p in each.parts.items()} for each in (found.products_, grouped)]
    assert sizes[0] == sizes[1]
    assert found.holdout_results_.cov_type == "cluster"
    assert np.isfinite(found.holdout_results_.pvalues).all()


@pytest.mark.parametrize(
    "family, cov_type, roles",
    [
        ("gaussian", "HC3", {}),
        ("poisson", "HC1", {}),
        ("gaussian", "cluster", {"clusters": "firm", "absorb": ["day"]}),
        ("poisson", "cluster", {"clusters": "firm", "groups": "day"}),
    ],
)
def test_a_robust_models_holdout_has_the_errors_of_its_rows_alone(family, cov_type, roles):
    table, model = TABLE.assign(y=TABLE.y.abs().round()), ds.GLM(family, cov_type)
    data = ds.Dataset(table, "y", columns=COLUMNS, holdout=[("clerk", "<", 2)], **roles)
    found = model.fit(data).holdout_results_
    expected = model.fit(ds.Dataset(table[table.clerk < 2], "y", columns=COLUMNS, **roles))
    assert_allclose(found.pvalues, expected.results_.pvalues, rtol=1e-3)


def test_a_summary_counts_the_effects_and_the_clusters():
    data = ds.Dataset(TABLE, "y", columns=["w"], absorb=["day", "clerk"], clusters="sector")
    text = " ".join(ds.BackwardElimination(1e-9, cov_type="cluster").fit(data).summary().split())
    assert "day (12 levels), clerk (5 levels)" in text and "No. Clusters: 5" in text
    assert "the model is the absorbed effects alone" in text


def test_a_random_holdout_has_p_values_only_if_it_keeps_clusters_whole():
    options = {"columns": COLUMNS, "absorb": ["day"], "clusters": "firm", "holdout": 0.4}
    by_effect = ds.OLS(cov_type="cluster").fit(ds.Dataset(TABLE, "y", **options))
    assert by_effect.holdout_results_.pvalues.isna().all()
    assert "groups='firm'" in by_effect.summary()
    whole = ds.OLS(cov_type="cluster").fit(ds.Dataset(TABLE, "y", groups="firm", **options))
    assert whole.holdout_results_.pvalues.notna().all()


def test_a_holdout_of_one_cluster_has_no_p_values():
    options = {"clusters": "sector", "groups": "day", "holdout": [("sector", "==", 0)]}
    model = ds.OLS(cov_type="cluster").fit(ds.Dataset(TABLE, "y", columns=COLUMNS, **options))
    assert model.holdout_results_.pvalues.isna().all() and "no p-values" in model.summary()


@pytest.mark.parametrize("cov_type", ["HC1", "cluster"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_a_thin_level_without_events_does_not_bring_its_feature_in(family, cov_type):
    rng, row = np.random.default_rng(0), np.arange(3000)
    table = pd.DataFrame({"rare": 1.0 * (row < 30), "town": np.where(row < 2970, row % 2, 2)})
    table["y"] = (rng.random(3000) < 0.02) * (row >= 30) * (row < 2970) * 1
    table["shield"] = 1.0 * (table.y == 0) * (rng.random(3000) < 0.3)  # spares many, and is real
    data = ds.Dataset(table, "y", categorical=["town"])
    clusters = row % 60 if cov_type == "cluster" else None
    selector = ds.ForwardSelection(family=family, cov_type=cov_type).fit(data, clusters=clusters)
    assert selector.selected_ == ["shield"]


def test_a_level_that_rests_on_one_cluster_leaves_the_test_and_is_named():
    table = coded_noise(0).assign(code=lambda rows: (rows.index // 50 % 3).astype(str))
    table.loc[0, ["code", "y"]] = "lone", 50
    selector = ds.BackwardElimination(cov_type="cluster").fit(table, "y", clusters="firm")
    assert selector.selected_ == [] and "lone" in str(selector.summary())


def test_a_term_with_more_columns_than_clusters_is_refused_unless_it_is_kept():
    table = coded_noise(0).assign(firm=lambda rows: rows.firm % 20)
    with pytest.raises(ValueError, match=r"(?s)keep.*absorb|absorb.*keep"):
        ds.BackwardElimination(cov_type="cluster").fit(table, "y", clusters="firm")
    kept = ds.BackwardElimination(cov_type="cluster", keep=["code"])
    assert kept.fit(table, "y", clusters="firm").selected_ == ["code"]


@pytest.mark.parametrize(
    "word, options, rows",
    [
        ("criterion", {"cov_type": "HC1", "criterion": "aic"}, lambda: (TABLE, "y")),
        ("clusters", {"cov_type": "cluster"}, lambda: (TABLE, "y")),
        ("rows|Dataset", {"cov_type": "HC1"}, lambda: (ds.scan(TABLE, "y"),)),
    ],
)
def test_robust_selection_says_what_it_needs(word, options, rows):
    with pytest.raises(ValueError, match=word):
        ds.BackwardElimination(**options).fit(*rows())


def test_a_summary_in_the_first_format_gives_the_same_model_once_saved_again(tmp_path):
    first = ds.load(Path(__file__).parents[1] / "summary_v1.zip")
    ds.save(first, tmp_path / "summary")
    again = ds.load(tmp_path / "summary")
    for name in ("n_samples", "n_holdout", "n_folds", "n_dropped", "column_names"):
        assert getattr(again, name) == getattr(first, name)
    assert_allclose(ds.OLS().fit(first + again).coef_, ds.OLS().fit(first).coef_, rtol=1e-9)
