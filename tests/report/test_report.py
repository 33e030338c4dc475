import base64
import os
import pickle
import re
import shutil
import subprocess
import warnings
from dataclasses import dataclass, replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import dask
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

from daskselect import (
    OLS,
    RFE,
    RFECV,
    BackwardElimination,
    BestSubset,
    Dataset,
    ElbowSweep,
    ForwardSelection,
    LassoSelection,
    StepwiseSelection,
    UnivariateSelection,
    VIFElimination,
    scan,
)
from daskselect.estimators.docstrings import estimator
from daskselect.estimators.problem import selection_of
from daskselect.estimators.selector import Selector
from daskselect.linalg.columns import DenseColumns
from daskselect.model.terms import VALUE, Contrast, Term
from daskselect.passes import planning
from daskselect.passes.diagnostics import BinErrors
from daskselect.report import page, words

AWKWARD = ["<b>", "$x$", "_x", "[red]", "価格\u3000円", "{{ 7*7 }}", '"><i>&amp;', "a\x1b[0m\nb"]
SHOWN = [*AWKWARD[:-1], r"a\x1b[0m\nb"]


class Document(HTMLParser):
    """A page's tags, its text by tag, and the cells of its tables by section."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.rows, self._open = [], {}, {}, []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        if tag not in ("meta", "img"):
            self._open.append(tag)
        if tag == "section":
            self._rows = self.rows[dict(attributes)["id"]] = []
        elif "tbody" in self._open and tag == "tr":
            self._rows.append([])
        elif "tbody" in self._open and tag in ("td", "th"):
            self._rows[-1].append("")

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, text):
        for tag in set(self._open):
            self.texts[tag] = self.texts.get(tag, "") + text
        if "tbody" in self._open and {"td", "th"} & set(self._open):
            self._rows[-1][-1] += text

    @property
    def text(self):
        return " ".join(self.texts["body"].split())

    @property
    def reasons(self):
        return {row[0]: row[1] for row in self.rows["why"]}

    @property
    def pictures(self):
        """The texts in each picture."""
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        trees = [ElementTree.fromstring(base64.b64decode(src.split(",")[1])) for src in sources]
        return [[text.text for text in tree.iterfind(".//{*}text")] for tree in trees]


@pytest.fixture
def report(tmp_path):
    def report(selector, **options):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            selector.report(tmp_path / "report.html", **options)
        return Document((tmp_path / "report.html").read_text("utf-8"))

    return report


@pytest.fixture
def undrawn(monkeypatch):
    """Skip the pictures, which take most of a report's time."""
    monkeypatch.setattr(page, "as_svg", lambda draw: (b"<svg/>", 1.0))


def made_up(n_rows=120, n_features=5):
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_features))).add_prefix("c")
    return X, (3 * X["c0"] - 2 * X["c1"] + 0.4 * X["c2"] + rng.normal(size=n_rows)).rename("y")


def awkward():
    X, y = made_up(n_features=len(AWKWARD))
    return X.set_axis(AWKWARD, axis=1), y.rename("</title><u>")


def ols(X, y):
    return sm.OLS(y, sm.add_constant(X)).fit()


def test_startups_page_tells_the_published_story(report, shared):
    document = report(BackwardElimination().fit(scan(shared / "50_Startups.csv", "Profit")))
    assert document.texts["h1"] == (
        "2 of 4 features explain 95.0% of the variation in Profit: R&D Spend and Marketing Spend."
    )
    assert "from 0.9483 to 0.9454" in document.reasons["Marketing Spend"]
    assert "step 2" in document.reasons["Administration"]
    assert "p = 0.602" in document.reasons["Administration"]
    assert [row[1] for row in document.rows["model"]] == ["46,976", "0.7966", "0.02991"]
    assert "It would keep 1 feature, leaving out Marketing Spend." in document.text
    titles = "Backward elimination", "Score by number of features", "Features in rank order"
    assert all(title in texts for title, texts in zip(titles, document.pictures, strict=True))


def test_figures_match_refits_on_the_rows(report, undrawn):
    X, y = made_up()
    document = report(RFE(2).fit(X, y))
    chosen, full = {"c0", "c1"}, ols(X, y)
    final = ols(X[sorted(chosen)], y)
    assert len(document.rows["why"]) == len(document.rows["features"]) == 5
    for name, _, worth, p_value in document.rows["why"]:
        other = ols(X[sorted(chosen ^ {name})], y)
        assert worth == words.percent(abs(other.rsquared - final.rsquared))
        assert p_value == words.chance((final if name in chosen else other).pvalues[name])
    for name, alone, unique in document.rows["features"]:
        name = name.removeprefix("✓")
        assert alone == words.percent(ols(X[[name]], y).rsquared)
        assert unique == words.percent(full.rsquared - ols(X.drop(columns=name), y).rsquared)
    intervals = [" to ".join(map(words.amount, ends)) for ends in final.conf_int().to_numpy()]
    assert [row[2] for row in document.rows["model"]] == intervals


@pytest.mark.parametrize(
    ("selector", "why_c0_stayed", "name", "why_it_left"),
    [
        (BackwardElimination(), "p is at most 0.05", "c4", "could be chance"),
        (BackwardElimination(criterion="bic"), "not improve BIC", "c4", "BIC was better without"),
        (BackwardElimination(criterion="cv"), "cross-validated best", "c4", "on the way to"),
        (BackwardElimination(min_gain=0.1), "p is at most", "c2", "less than the required 10%"),
        (BackwardElimination(keep="c0"), "required to stay", "c4", "Dropped at step"),
        (ForwardSelection(), "step 1 as the strongest", "c4", "p is not below 0.05"),
        (ForwardSelection(max_features=1), "Added at step 1", "c1", "limit of 1 feature."),
        (ForwardSelection(min_gain=0.1), "Added at step 1", "c2", "less than the required 10%"),
        (ForwardSelection(criterion="cv"), "Added at step 1", "c4", "had not entered"),
        (StepwiseSelection(criterion="bic"), "improved BIC most", "c4", "not improve BIC"),
        (StepwiseSelection(start="full"), "p is at most 0.1", "c4", "could be chance"),
        (RFE(1), "outlasted the elimination", "c1", "step 4 as one of the least important"),
        (RFECV(rule="one_se"), "to the others", "c4", "least important"),
        (ElbowSweep(), "by itself", "c2", "It would add"),
        (ElbowSweep(ranking=["c1", "c0"]), "once c1 is in", "c4", "past the elbow"),
        (BestSubset(), "in the best set.", "c4", "best set does without"),
        (LassoSelection(1.0), "outlasted the penalty", "c2", "shrank its effect to zero"),
        (UnivariateSelection(1), "(p < 0.001), it made", "c1", "(p < 0.001), it missed"),
    ],
    ids=str,
)
def test_reasons_suit_the_search(report, undrawn, selector, why_c0_stayed, name, why_it_left):
    reasons = report(selector.fit(*made_up())).reasons
    assert sorted(reasons) == ["c0", "c1", "c2", "c3", "c4"]
    assert why_c0_stayed in reasons["c0"]
    assert why_it_left in reasons[name]


def test_overlapping_and_redundant_features_are_explained(report, undrawn):
    X, y = made_up()
    X = X.assign(flat=7.0, twin=X["c0"], near=X["c3"] + 0.01 * X["c3"].to_numpy()[::-1])
    reasons = report(VIFElimination().fit(X, y)).reasons
    assert "same value in every row" in reasons["flat"]
    assert "worked out exactly" in reasons["twin"]
    assert sum("overlapped too much" in reasons[name] for name in ("c3", "near")) == 1
    assert "within the limit" in reasons["c0"]


@pytest.mark.parametrize(
    "selector",
    [
        BackwardElimination(criterion="cv"),
        BestSubset(all_sizes=True),
        ElbowSweep(),
        ForwardSelection(),
        LassoSelection(criterion="cv"),
        RFE(importance="coef"),
        RFECV(),
        StepwiseSelection(),
        UnivariateSelection(fdr=0.05),
        VIFElimination(),
    ],
    ids=str,
)
def test_every_selector_reports_on_every_kind_of_summary(report, selector):
    X, y = made_up(300)
    X["town"] = np.resize(["Ash", "Birch", None], len(X))
    y += 4 * X["c3"] * (X["town"] == "Birch") + 2 * (X["town"] == "Birch")
    X.loc[:2, "c4"] = np.nan
    options = {"interactions": [("c3", "town")], "cv": 3, "holdout": 0.25, "missing": "drop"}
    products = scan(X, y, sample_weight=np.resize([1.0, 2.0], len(X)), **options)
    figures = plt.get_fignums()
    document = report(selector.fit(products))
    assert plt.get_fignums() == figures
    assert sorted(document.reasons) == sorted(products.feature_names)
    assert len(document.rows["model"]) == 2 * len(selector.results_.params)
    assert f"the model explains {selector.holdout_r2_:.1%}." in document.text
    assert "Test R²" not in document.text
    assert "Dropped 3 rows" in document.text and "rows are weighted" in document.text
    if "c3:town" in selector.selected_:
        assert "part of c3:town" in document.reasons["c3"]
        assert "its feature's base: town Ash." in document.text
    assert "nan" not in document.text.lower().split()


@pytest.mark.filterwarnings("ignore:No feature")
@pytest.mark.parametrize(
    "selector",
    [
        BackwardElimination(1e-6, fit_intercept=False),
        ElbowSweep(cv=3),
        ForwardSelection(1e-6),
        LassoSelection(10.0),
        UnivariateSelection(fdr=1e-6),
    ],
    ids=str,
)
def test_no_feature_chosen(report, selector):
    X, _ = made_up()
    document = report(selector.fit(X, np.random.default_rng(5).normal(size=len(X))))
    assert document.texts["h1"] == "No feature was chosen to explain y, out of 5 tried."
    assert len(document.reasons) == 5


@pytest.mark.filterwarnings("ignore:There are no more rows", "ignore:The fit is perfect")
@pytest.mark.parametrize(
    "selector",
    [
        ForwardSelection(1.0),
        LassoSelection(),
        ElbowSweep(ranking="forward"),
        UnivariateSelection(20),
    ],
    ids=str,
)
def test_more_features_than_rows(report, selector):
    document = report(selector.fit(scan(*made_up(12, 30))))
    assert len(document.reasons) == len(document.rows["features"]) == 30
    assert "together explain" not in document.text  # 100%, and meaningless
    assert "second-opinion" not in document.rows
    assert "nan" not in document.text.lower().split()


def test_a_thousand_features_are_all_there_but_folded(report):
    document = report(BackwardElimination().fit(*made_up(1500, 1000)))
    assert len(document.reasons) == len(document.rows["features"]) == 1000
    assert len(document.texts["h1"]) < 140
    assert len(document.texts["details"]) > 0.8 * len(document.texts["body"])


def test_cautions_come_before_the_details(report, undrawn):
    X, y = made_up()
    with pytest.warns(UserWarning, match="perfect"):
        perfect = ForwardSelection().fit(X, X["c0"] + X["c1"])
    assert "The fit is perfect" in report(perfect).texts["header"]
    assert "from zero" in report(RFE(fit_intercept=False).fit(X, y)).texts["header"]
    assert "for a Ridge" in report(ElbowSweep(estimator=Ridge(), cv=2).fit(X, y)).texts["header"]


def test_names_and_notes_stay_text_and_nothing_is_fetched(report):
    document = report(ElbowSweep().fit(*awkward()), notes=["Read <i>.csv."])
    assert sorted(document.reasons) == sorted(SHOWN)
    assert set(SHOWN) <= set(document.pictures[-1])
    assert document.texts["title"] == "What explains </title><u>"
    assert "Read <i>.csv." in document.texts["li"]
    assert not {tag for tag, _ in document.tags} & {"b", "i", "u", "script", "link", "a"}
    assert all(tag.get("src", "data:").startswith("data:") for _, tag in document.tags)
    assert "url(" not in document.texts["style"] and "@import" not in document.texts["style"]


def test_names_stay_text_in_summaries():
    summary = ForwardSelection(1.0).fit(*awkward()).summary()
    document = Document(f'<section id="all">{summary.as_html()}</section>')
    assert set(SHOWN) <= {row[0] for row in document.rows["all"]}
    assert all(name in summary for name in SHOWN)
    assert "\x1b" not in summary


def test_report_reads_no_rows_and_survives_pickling(report, undrawn):
    X, y = made_up()
    selector = BackwardElimination(0.5, borderline=2).fit(dd.from_pandas(X.assign(y=y), 3), "y")
    expected = report(selector).reasons
    assert any("borderline" in reason for reason in expected.values())
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("The report ran a task.")):
        assert report(pickle.loads(pickle.dumps(selector))).reasons == expected


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch, undrawn):
    selector, path = RFE().fit(*made_up()), tmp_path / "report.html"
    path.write_text("old")
    with pytest.raises(NotFittedError):
        clone(selector).report(path)
    monkeypatch.setattr(page.Template, "render", lambda *_: "\ud800")  # cannot be encoded
    with pytest.raises(UnicodeError):
        selector.report(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def houses(n_rows=600):
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"area": rng.normal(1500, 450, n_rows).clip(300)})
    table["age"], table["pool"] = rng.uniform(0, 70, n_rows), 1.0 * (rng.random(n_rows) < 0.2)
    table["town"] = rng.choice(["Ash", "Birch", "Cedar", "Dale"], n_rows, p=[0.1, 0.2, 0.5, 0.2])
    eta = table.area / 1000 - table.age / 100 + table.pool / 2
    eta += table.town.map({"Ash": -0.6, "Birch": 0.1, "Cedar": 0.0, "Dale": 0.7})
    return table, eta, rng


TOWNS = "C(town, Treatment('Cedar'))"


def effects(document):
    return {name: cells for name, *cells in document.rows["effects"]}


def figures_in(text):
    return [float(n.replace("−", "-").replace(",", "")) for n in re.findall(r"−?\d[\d.,]*\b", text)]


@pytest.mark.parametrize(
    ("family", "log", "unit", "scaled"),
    [
        ("gaussian", [], "Change in y", lambda change: change),
        ("gaussian", ["y"], "Change in y", lambda change: 100 * np.expm1(change)),
        ("binomial", [], "Odds ratio", np.exp),
        ("poisson", [], "Rate ratio", np.exp),
    ],
)
def test_the_page_starts_with_effects_in_the_targets_units(
    report, undrawn, family, log, unit, scaled
):
    table, eta, rng = houses()
    draws = {
        "gaussian": np.exp(eta + rng.normal(0, 0.2, len(eta))),
        "binomial": 1 * (rng.logistic(size=len(eta)) < eta - 1.5),
        "poisson": rng.poisson(np.exp(eta)),
    }
    table["y"] = draws[family]
    document = report(ForwardSelection(1.0, family=family).fit(Dataset(table, "y", log=log)))
    formula = f"{'np.log(y)' if log else 'y'} ~ area + age + pool + {TOWNS}"
    fit = smf.glm(formula, table, family=getattr(sm.families, family.title())()).fit()
    found, towns = effects(document), fit.params.filter(like="town")
    assert next(iter(document.rows)) == "effects" and unit in document.texts["thead"]
    for name, change, step in (
        ("area", "500 more", 500),
        ("age", "20 more", 20),
        ("pool", "1, against 0", 1),
    ):
        assert found[name][0] == change and found[name][1][0] == "↓↑"[int(fit.params[name] > 0)]
        assert_allclose(figures_in(found[name][1]), [scaled(step * fit.params[name])], rtol=0.006)
    assert found["town"][0].endswith("against Cedar")
    assert_allclose(figures_in(found["town"][1]), scaled(towns.iloc[[0, 2]]), rtol=0.006)
    assert all(("≈" in cells[2]) == (family != "gaussian") for cells in found.values())
    assert ("of the deviance" in document.texts["h1"]) == (family != "gaussian")
    levels = {row[0]: row[1] for row in document.rows["model"] if "town" in row[0]}
    assert levels == dict(zip(["town[Ash]", "town[Birch]", "town[Dale]"], map(words.amount, towns)))


def test_another_base_gives_the_model_fitted_with_that_base():
    table, eta, rng = houses()
    table["y"] = eta + rng.normal(size=len(eta))
    found = OLS(cov_type="HC3").fit(table, "y").results_.rebased({"town": "Cedar"})
    fit = smf.ols(f"y ~ area + age + pool + {TOWNS}", table).fit(cov_type="HC3")
    order = [0, 4, 5, 6, 1, 2, 3]
    assert_allclose(found.params, fit.params.iloc[order], rtol=1e-9)
    assert_allclose(found.bse, fit.bse.iloc[order], rtol=1e-9)
    assert found.bases == {"town": "Cedar"}


def test_effects_of_curves_logs_holes_and_interactions_are_differences_of_predictions(report):
    table, eta, rng = houses()
    table["y"] = (
        eta + np.sin(table.age / 25) + table.pool * (table.town == "Ash") + rng.normal(0, 0.1, 600)
    )
    table.loc[:40, "age"] = np.nan
    terms = {"splines": ["age"], "log": ["area"], "interactions": [("pool", "town")]}
    selector = ForwardSelection(1.0).fit(Dataset(table, "y", missing="indicator", **terms))
    document = report(selector)
    found = effects(document)

    def change(name, old, new):
        before, after = (selector.predict(table.assign(**{name: each})) for each in (old, new))
        return np.mean(after - before)

    assert sorted(found) == ["age", "area", "pool", "town"]
    assert found["area"][0] == "50% more" and "depends on town" in found["pool"][1]
    expected = {
        "area": [change("area", 1000, 1500)],
        "pool": [change("pool", 0.0, 1.0)],
        "town": [change("town", "Cedar", "Ash"), change("town", "Cedar", "Dale")],
        "age": [
            change("age", *figures_in(found["age"][0])),
            change("age", table.age.mean(), np.nan),
        ],
    }
    for name, values in expected.items():
        assert_allclose(figures_in(found[name][1]), values, rtol=0.01)
    assert {"age", "Change in y"} <= set(document.pictures[0])


def test_levels_of_one_row_earn_no_rank_and_separated_ones_no_ratio(report, undrawn):
    table, eta, rng = houses()
    table["y"] = eta + rng.normal(size=600)
    table.loc[0, ["town", "y"]] = "Alone", 500.0
    document = report(BackwardElimination(1.0).fit(table, "y"))
    total, formula = table.y.var() * 599, "y ~ area + age + pool"
    gain = smf.ols(formula, table[1:]).fit().ssr - smf.ols(f"{formula} + town", table[1:]).fit().ssr
    assert effects(document)["town"][2] == words.percent(gain / total)
    assert "Alone" not in effects(document)["town"][1]
    assert "levels of one row" in document.reasons["town"]
    assert "town[Alone] 1 row" in [row[0] for row in document.rows["model"]]

    table["y"] = (rng.logistic(size=600) < eta - 1.5) & (table.town != "Birch")
    with pytest.warns(UserWarning, match="separation"):
        document = report(ForwardSelection(1.0, family="binomial").fit(table[1:], "y"))
    assert "Birch" not in effects(document)["town"][1]
    assert ["town[Birch]", "no finite estimate", "", "", ""] in document.rows["model"]


def test_why_names_the_feature_that_stands_in(report, undrawn):
    X, y = made_up()
    X["near"] = X["c0"] + 0.5 * np.random.default_rng(0).normal(size=len(X))
    alone, both, rival = (ols(X[c], y).rsquared for c in (["near"], ["near", "c0"], ["c0"]))
    expected = f"It explains {alone:.1%} alone, but adds {both - rival:.1%} once c0 is in."
    assert report(ElbowSweep().fit(X, y)).reasons["near"].startswith(expected)


def test_a_robust_search_is_reported_with_robust_tests(report, undrawn):
    X, y = made_up()
    y += 2 * X["c2"] * X["c3"]
    selector = BackwardElimination(0.5, cov_type="HC3").fit(X, y)
    fit = sm.OLS(y, sm.add_constant(X[selector.selected_])).fit(cov_type="HC3")
    shown = {row[0]: row[3] for row in report(selector).rows["why"]}
    assert shown == {name: words.chance(fit.pvalues.get(name, np.nan)) for name in X}


def test_absorbed_effects_are_named(report, undrawn):
    table, eta, rng = houses()
    table["y"], table["coast"] = eta + rng.normal(size=600), 1.0 * (table.town == "Ash")
    data = Dataset(table, "y", absorb=["town"])
    document = report(BackwardElimination().fit(data), rows=data)
    assert "variation in y within town" in document.texts["h1"]
    assert "of an absorbed level" in document.reasons["coast"]


@pytest.mark.parametrize("options", [{}, {"absorb": ["street"]}, {"calendar": ["sold"]}], ids=str)
def test_the_errors_are_plotted_for_the_rows_that_were_held_out(report, undrawn, options):
    table, eta, rng = houses(1500)
    table["y"], table["street"] = eta + rng.normal(size=1500), rng.integers(60, size=1500)
    table["noise"] = np.where(table.index % 7, rng.normal(size=1500), np.nan)
    if "calendar" in options:
        table["sold"] = pd.Series(pd.date_range("2020", periods=1500)).where(table.index % 9 > 0)
    data = Dataset(table, "y", missing="drop", holdout=0.4, **options)
    selector = ForwardSelection(1e-4).fit(data)
    held = selector.products_.n_holdout
    assert f"From the {held} rows set aside" in report(selector, rows=data).text


def test_rows_are_read_once_and_a_fan_of_errors_suggests_a_logarithm(report, undrawn):
    table, eta, rng = houses()
    table["y"], reads = np.exp(eta + rng.normal(0, 0.3, 600)), []

    def read(start):
        reads.append(start)
        return table[start : start + 200]

    data = Dataset(dd.from_map(read, [0, 200, 400], meta=table[:0]), "y")
    selector = RFE(4).fit(data)
    assert "checks" not in report(selector).rows
    reads.clear()
    document = report(selector, rows=data)
    assert sorted(reads) == [0, 200, 400]
    assert "log=['y']" in document.texts["header"] and "From the 600 rows" in document.text
    for data in Dataset(table, "y", log=["y"]), Dataset(table.assign(y=np.log(table.y) + 9), "y"):
        assert "log=" not in report(RFE(4).fit(data), rows=data).text
    with pytest.raises(ValueError, match="rows must be a Dataset"):
        report(selector, rows=table)


def test_binned_errors_match_the_rows():
    X, y = made_up(2000)
    y, weights = 1e6 + 1e3 * y, np.resize([1.0, 3.0], 2000)
    data = Dataset(X, y, sample_weight=weights)
    selector = RFE(2).fit(data)
    errors = data.open().reduce(BinErrors.of(selector._predictor, selector.products_, False))
    predicted = np.asarray(selector.predict(X))
    order, (totals, centres, means, spreads) = predicted.argsort(), errors.means(10)
    groups = np.cumsum(totals).searchsorted(np.cumsum(weights[order]) - 0.5)
    assert_allclose(totals, 400, rtol=0.05)
    for group in range(10):
        own = order[groups == group]
        error = (y.to_numpy() - predicted)[own]
        assert_allclose(centres[group], np.average(predicted[own], weights=weights[own]))
        assert_allclose(means[group], np.average(error, weights=weights[own]), atol=1e-6)
        assert_allclose(spreads[group] ** 2, np.cov(error, aweights=weights[own], ddof=0))


@pytest.mark.parametrize("n_rows", [1000, 60_000])
def test_yes_or_no_has_calibration_and_roc_without_a_read(report, n_rows):
    X, y = made_up(n_rows, 3)
    table = X.assign(y=np.where(y + 3 * X["c2"] > 2, "bad", "good"), day=np.arange(n_rows) % 4)
    data = Dataset(table, "y", columns=["c0", "c1"], event="bad", holdout=[("day", "=", 0)])
    selector, held = ForwardSelection(family="binomial").fit(data), table[table.day == 0]
    auc = roc_auc_score(held.y == "bad", selector.predict_proba(held)[:, 0])
    at_fit, read = report(selector), report(selector, rows=data)
    assert "probability that y is bad" in at_fit.text
    assert "predicted probability" in at_fit.pictures[0]
    assert ("From a sample" in at_fit.text) == (n_rows > 50_000)
    assert abs(selector._errors.auc - auc) < 0.005
    assert (
        f"AUC {auc:.3f}" in read.pictures[1] and f"the {len(held):,} rows set aside." in read.text
    )


def test_a_selector_written_from_scratch_gets_a_summary_a_plot_and_a_report(report):
    @estimator
    class FirstTwo(Selector):
        def _search(self, problem):
            return selection_of(problem, [0, 1])

    X, y = made_up()
    selector, fit = FirstTwo().fit(X, y), ols(X[["c0", "c1"]], y)
    assert f"{fit.rsquared:.4f}" in selector.summary()
    assert selector.plot(plt.Figure().subplots()).has_data()
    document = report(selector, rows=Dataset(X, y))
    assert list(effects(document)) == ["c0", "c1"] and len(document.pictures) == 4
    gain = ols(X[["c0", "c1", "c2"]], y).rsquared - fit.rsquared
    assert document.reasons["c2"] == f"It would add {gain:.1%}. It was not chosen."


@dataclass(frozen=True)
class Waves(Term):
    """A kind of term that the package does not know: a column of sines for each cell."""

    parent: str = ""

    @property
    def name(self):
        return f"waves({self.column})"

    @property
    def parents(self):
        return (self.parent,) if self.parent else ()

    def encode(self, rows):
        angles = np.outer(rows.floats(self.column), 1 + np.arange(len(self.cells)))
        return self, [DenseColumns(np.sin(angles))]

    def contrast(self, training, by_name):
        labels = [label for (label,) in self.cells]
        return Contrast(labels, {**{x: {n: 1.0} for n, x in enumerate(labels)}, ...: {}})


@pytest.mark.parametrize(("labels", "parent"), [([VALUE], ""), ("123456", ""), ("12", "x")])
def test_a_new_kind_of_term_gets_a_report(labels, parent, report, undrawn, monkeypatch):
    term, main_terms = Waves("x", parent, cells=tuple(zip(labels))), planning.main_terms
    monkeypatch.setattr(planning, "main_terms", lambda *given: [*main_terms(*given), term])
    rng = np.random.default_rng(0)
    x = rng.normal(0, 2, 500)
    table = pd.DataFrame({"x": x, "y": x + 3 * np.sin(x) + rng.normal(size=500)})
    selector = BackwardElimination().fit(table, "y")
    columns = np.c_[x, np.sin(np.outer(x, 1 + np.arange(len(labels))))]
    coef = sm.OLS(table.y, sm.add_constant(columns)).fit().params.to_numpy()[1:]
    assert_allclose(selector.coef_, coef)
    assert ("waves(x) (6 columns)" in selector.summary()) == (len(labels) == 6)

    change, size, _ = effects(report(selector, rows=Dataset(table, "y")))[parent or term.name]
    if labels == [VALUE]:
        assert change == "1 more" and figures_in(size) == pytest.approx([coef[1]], rel=0.01)
    else:
        own = slice(0 if parent else 1, None)
        assert change == "one standard deviation of its effect"
        assert figures_in(size) == pytest.approx([np.std(columns[:, own] @ coef[own])], rel=0.01)


class Hinge(Term):
    """A new kind of term of one column, whose contrast needs its parent's mean."""

    name, parents, curve_knots = "hinge(x)", ("x",), (1.0,)

    def curve(self, values):
        return np.maximum(values - 1, 0)[:, None]

    def encode(self, rows):
        values = self.curve(rows.floats("x"))
        if "x" not in rows.holes:
            return self, [DenseColumns(values)]
        pieces = [DenseColumns(np.isnan(values)), DenseColumns(np.nan_to_num(values))]
        return replace(self, cells=((None,), (VALUE,))), pieces

    def contrast(self, training, by_name):
        at_mean = self.curve(np.array(training.means[-1:])).item()
        return Contrast([VALUE], {VALUE: {0: 1.0}, ...: {0: at_mean}})


def test_a_new_term_with_one_parent_is_predicted_and_reported_with_it(report, undrawn, monkeypatch):
    main_terms = planning.main_terms
    monkeypatch.setattr(planning, "main_terms", lambda *given: [*main_terms(*given), Hinge("x")])
    x, noise = np.random.default_rng(0).normal(0, 2, (2, 500))
    table = pd.DataFrame({"x": x, "y": x + 3 * np.maximum(x - 1, 0) + noise})
    selector = BackwardElimination(missing="indicator").fit(table, "y")
    expected = sm.OLS(table.y, np.c_[np.ones(500), x, np.maximum(x - 1, 0)]).fit()
    assert x.mean() < 1
    assert_allclose(selector.predict(table[:1] * np.nan), expected.predict([1, x.mean(), 0]))
    document = report(selector)
    assert {row[0]: row[2] for row in document.rows["why"]}["x"] == f"{expected.rsquared:.1%}"
    assert figures_in(effects(document)["x"][1])[0] > 10


def test_rounding_never_claims_all_or_nothing():
    shares = [0, -1e-17, 1e-5, 0.5, 0.99999, 1, -0.25]
    expected = ["0.0%", "0.0%", "<0.1%", "50.0%", ">99.9%", "100.0%", "−25.0%"]
    assert list(map(words.percent, shares)) == expected


PHONE = """<!doctype html><iframe src="report.html" width="360" height="700"></iframe><p></p>
<script>
onload = () => {
  const page = frames[0].document, root = page.documentElement;
  document.querySelector("p").textContent = [
    page.querySelector("h1").innerText,
    [...page.images].filter((image) => image.naturalWidth > 0).length,
    root.scrollWidth - root.clientWidth,
    frames[0].performance.getEntriesByType("resource").length,
  ].join("|");
};
</script>"""


def test_page_loads_in_chromium_and_fits_a_phone(report, tmp_path):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    X, y = awkward()
    document = report(BackwardElimination().fit(X.rename(columns={"_x": "long" * 30}), y))
    (tmp_path / "phone.html").write_text(PHONE)
    command = [
        chromium,
        *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
        *("--disable-background-networking", "--disable-component-update"),
        *(["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []),
        "--allow-file-access-from-files",  # so that the outer page may measure the report
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "phone.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    answer, n_pictures, overflow, n_requests = Document(shown).texts["p"].split("|")
    assert answer == document.texts["h1"]
    assert (n_pictures, overflow, n_requests) == ("3", "0", "0")
