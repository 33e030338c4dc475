"""The tables of a model and of a search's path."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import pandas as pd

from .summary import TextTable

if TYPE_CHECKING:
    from .results import Results

PATH_ROWS = 60  # of a longer path, only the two ends are printed


def figure(value: float, digits: int = 5) -> str:
    """A number to so many significant digits, with all of them if it is a large whole part."""
    if math.isnan(value):
        return ""
    return f"{value:.1f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"


def share(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.4f}".replace("-0.0000", "0.0000")


def p_text(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:.3f}" if value >= 1e-3 else f"{value:.1e}" if value > 1e-300 else "<1e-300"


def model_tables(results: Results, title: str | None = None) -> list[TextTable]:
    kind = "" if results.fit.has_constant else " (uncentered)"
    facts = [
        ("Dep. Variable:", results.target_name, f"R-squared{kind}:", share(results.rsquared)),
        (
            "No. Observations:",
            f"{results.nobs:,.0f}",
            "Adj. R-squared:",
            share(results.rsquared_adj),
        ),
        ("Df Residuals:", f"{results.df_resid:,.0f}", "F-statistic:", figure(results.fvalue)),
        ("Df Model:", f"{results.df_model:,.0f}", "Prob (F-statistic):", p_text(results.f_pvalue)),
        ("Covariance Type:", results.cov_type, "AIC:", f"{results.aic:.1f}"),
        ("Log-Likelihood:", figure(results.llf), "BIC:", f"{results.bic:.1f}"),
    ]
    test = "t" if results.use_t else "z"
    rows = [
        (name, figure(coef), figure(error), figure(t, 4), p_text(p), figure(low), figure(high))
        for name, coef, error, t, p, low, high in results.to_frame().itertuples()
    ]
    header = "", "coef", "std err", test, f"P>|{test}|", "[0.025", "0.975]"
    title = title or f"{'WLS' if results.is_weighted else 'OLS'} Regression Results"
    return [TextTable(title, None, facts, "lrlr"), TextTable("", header, rows, "lrrrrrr")]


def path_table(path: pd.DataFrame, title: str) -> TextTable:
    rows: list[tuple[str, ...]] = [
        (
            *(step.action, step.feature if step.action != "start" else "", f"{step.n_features:,}"),
            *(figure(step.f_value, 4), p_text(step.p_value), share(step.r2), share(step.adj_r2)),
            *(f"{step.aic:.1f}", f"{step.bic:.1f}"),
        )
        for step in path.itertuples()
    ]
    if (hidden := len(rows) - PATH_ROWS) > 1:
        gap = ("...", f"{hidden:,} more steps", *[""] * 7)
        rows = [*rows[: PATH_ROWS // 2], gap, *rows[-PATH_ROWS // 2 :]]
    header = "step", "feature", "features", "F", "p", "R2", "adj. R2", "AIC", "BIC"
    return TextTable(title, header, rows, "llrrrrrrr")
