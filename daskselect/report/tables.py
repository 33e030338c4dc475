"""The tables of a model and of a search's path."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from ..messages import counted
from ..model.terms import VALUE, Term
from .summary import TextTable
from .words import level_name

PATH_ROWS = 10  # of a longer path, only the two ends are printed
MANY_COLUMNS = 5  # a term with more is one line
MANY_LINES = 25  # and so is every term of a table that would have more


def figure(value: float, digits: int = 5) -> str:
    """A number to so many significant digits, with all of them if it is a large whole part."""
    if math.isnan(value):
        return ""
    return f"{value:.1f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def share(value: float) -> str:
    return "" if math.isnan(value) else f"{value:z.4f}"


def p_text(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.3f}" if value >= 1e-3 else f"{value:.1e}" if value > 1e-300 else "<1e-300"


def model_tables(
    results: Any, holdout: Any = None, full: bool = False, thin: Mapping[str, float] = {}
) -> list[TextTable]:
    """A model's figures and coefficients. Unless `full`, a term of many columns is one line, and
    the refit on the `holdout` stands beside it. `thin` has the rows of each level that has few."""
    if holdout is None or not full:
        return [_facts(results), _coefficients(results, holdout, full, thin)]
    facts = _facts(holdout)._replace(title="The same model refitted on the holdout")
    return [*model_tables(results, None, full, thin), facts, _coefficients(holdout, None, full, {})]


def path_table(path: pd.DataFrame, title: str, full: bool = False) -> TextTable:
    formats: dict[str, tuple[str, Any]] = {
        "action": ("step", str),
        "feature": ("feature", str),
        "n_features": ("features", "{:,}".format),
        "f_value": ("F", partial(figure, digits=4)),
        "chi2": ("chi2", partial(figure, digits=4)),
        "p_value": ("p", p_text),
        "r2": ("explained" if "chi2" in path else "R2", share),
        **({} if "chi2" in path else {"adj_r2": ("adj. R2", share)}),
        "aic": ("AIC", _tenths),
        "bic": ("BIC", _tenths),
    }
    path = path.fillna({"feature": ""})
    columns = {head: map(text, path[key]) for key, (head, text) in formats.items() if key in path}
    rows = list(zip(*columns.values()))
    if not full and (hidden := len(rows) - PATH_ROWS) > 2:
        gap = ("...", f"{hidden:,} more steps", *[""] * (len(columns) - 2))
        rows = [*rows[: PATH_ROWS // 2], gap, *rows[-PATH_ROWS // 2 :]]
    return TextTable(title, list(columns), rows, "ll".ljust(len(columns), "r"))


def _tenths(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.1f}"


def _facts(results: Any) -> TextTable:
    left = {"Dep. Variable:": results.target_name}
    if family := results.family:
        kind = "GLM"
        left |= {"Event:": results.event} if results.event is not None else {}
        left["Model Family:"] = f"{family.name} ({family.link_name})"
        right = {
            "Deviance explained:": share(results.rsquared),
            "Deviance:": figure(results.deviance, 6),
            "Pearson chi2:": figure(results.pearson_chi2, 6),
            "Scale:": figure(results.scale) * family.has_dispersion,
        }
    else:
        kind = "WLS" if results.is_weighted else "OLS"
        about = " (within)" * results.has_effects + " (uncentered)" * (not results.fit.has_constant)
        left["Df Model:"] = f"{results.df_model:,.0f}"
        right = {
            f"R-squared{about}:": share(results.rsquared),
            "Adj. R-squared:": share(results.rsquared_adj),
            "F-statistic:": figure(results.fvalue),
            "Prob (F-statistic):": p_text(results.f_pvalue),
        }
    facts = {
        **left,
        "No. Observations:": f"{results.nobs:,.0f}",
        "Df Residuals:": f"{results.df_resid:,.0f}",
        "Covariance Type:": results.cov_type,
        "No. Clusters:": f"{results.n_clusters:,}" if results.n_clusters else "",
        "Log-Likelihood:": figure(results.llf),
        **right,
        "AIC:": _tenths(results.aic),
        "BIC:": _tenths(results.bic),
    }
    cells = [each for each in facts.items() if each[1]]
    half = (len(cells) + 1) // 2
    rows = [(*a, *b) for a, b in zip(cells[:half], [*cells[half:], ("", "")])]
    return TextTable(f"{kind} Regression Results", None, rows, "lrlr")


def _coefficients(results: Any, holdout: Any, full: bool, thin: Mapping[str, float]) -> TextTable:
    coding, bases, slopes = results.fit.models.coding, results.bases, results.spline_slopes
    # Coefficients cannot be compared where the holdout has another base.
    rebased = {n for n, base in bases.items() if holdout and holdout.bases.get(n, "") != base}
    rebased |= {n for t in coding.terms if rebased & {*t.parents} for n in (t.name, *t.parents)}
    refits = {row["name"]: row for row in _formatted(holdout)} if holdout else {}
    length = sum(1 if width > MANY_COLUMNS else width for width in coding.widths)
    is_long = length + len(bases) > MANY_LINES
    lines = _formatted(results)
    n_intercepts = len(lines) - len(coding.term_of)
    rows = lines[:n_intercepts]
    for term, columns in zip(coding.terms, coding.columns):
        own = [lines[n_intercepts + column] for column in columns]
        for row in own:
            if term.name not in rebased and (refit := refits.get(row["name"])):
                row |= {"holdout coef": refit["coef"], "holdout p": refit["p"]}
        most = 1 if is_long or term.curve_knots or term.name in rebased else MANY_COLUMNS
        if not full and len(own) > most:
            joint = results.joint_test(term.name, thin)
            own = [own[0] if term.is_number else {}]  # a number's slope still shows
            own[0]["name"] = _folded_name(results, term, len(columns))
            own[0] |= {"test": _statistic(joint), "p": p_text(joint.p_value)}
            if holdout:
                own[0]["holdout p"] = p_text(holdout.joint_test(term.name, thin).p_value)
        elif term.name in bases and is_long and not full:
            own[0]["name"] += f" (base {level_name(bases[term.name])})"
        elif term.name in bases:
            rows.append({"name": term.column_name((bases[term.name],)), "coef": "base"})
        if term.is_number and (slope := slopes.get(term.column_name((VALUE,)))):
            own[0]["name"] += f" ({slope})"
        rows += own
    for row in (row for row in rows if row["name"] in thin):
        row["name"] += f" ({counted(thin[row['name']], 'row')})"

    test, ratio = "t" if results.use_t else "z", results.ratio_name
    keys = ["name", "coef", *["ratio"] * bool(ratio), "std err", "test", "p"]
    keys += ["holdout coef", "holdout p"] if holdout else ["[0.025", "0.975]"]
    titles = {"name": "", "ratio": ratio, "test": test, "p": f"P>|{test}|"}
    cells = [[row.get(key, "") for key in keys] for row in rows]
    return TextTable("", [titles.get(key, key) for key in keys], cells, "l".ljust(len(keys), "r"))


def _formatted(results: Any) -> list[dict[str, str]]:
    """The cells of each coefficient's line."""
    frame = results.to_frame()
    frame["ratio"] = results.ratios()["coef"] if results.ratio_name else math.nan
    return [
        {"name": name, "coef": figure(coef), "ratio": figure(ratio, 4), "std err": figure(error)}
        | {"test": figure(t, 4), "p": p_text(p), "[0.025": figure(low), "0.975]": figure(high)}
        for name, coef, error, t, p, low, high, ratio in frame.itertuples()
    ]


def _folded_name(results: Any, term: Term, width: int) -> str:
    if term.name in results.bases:
        levels = counted(len(results.fit.models.coding.levels[term.name]), "level")
        return f"{term.name} ({levels}, base {level_name(results.bases[term.name])})"
    if term.is_number:
        return f"{term.column_name((VALUE,))} (and <missing>)"
    return f"{term.name} ({counted(width, 'column')})"


def _statistic(test: Any) -> str:
    if math.isnan(test.f):
        return ""
    name, value = ("chi2", test.f * test.df) if math.isinf(test.df_resid) else ("F", test.f)
    return f"{name}({test.df}) {figure(value, 4)}"
