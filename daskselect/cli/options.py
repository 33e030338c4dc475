"""The flags, in groups. Each is named after the keyword that it sets."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

import click

from .methods import METHODS

PROBABILITY = click.FloatRange(0, 1)
COUNT = click.IntRange(min=1)
CRITERIA = dict.fromkeys(name for method in METHODS.values() for name in method.criteria)


def _flag(names: str, metavar: str | None, text: str, **settings: Any) -> click.Option:
    """A flag that is None unless it is given, so that defaults stay with the library."""
    return click.Option(names.split(), metavar=metavar, help=text, default=None, **settings)


def _choice(name: str, choices: Iterable[str], text: str) -> click.Option:
    choices = list(choices)
    return _flag(name, "NAME", f"{text}: {', '.join(choices)}.", type=click.Choice(choices))


def _parse_storage_options(_: Any, __: Any, pairs: Iterable[str] | None) -> dict[str, Any] | None:
    """No message quotes what was typed, which may be a secret."""
    options = {}
    for key, sign, value in (pair.partition("=") for pair in pairs or ()):
        if not (sign and key.isidentifier()):
            raise click.BadParameter("write it as KEY=VALUE, such as anon=true.")
        is_flag = value.lower() in ("true", "false")
        try:
            is_json = is_flag or value.startswith("{")
            options[key] = json.loads(value.lower() if is_flag else value) if is_json else value
        except ValueError:
            raise click.BadParameter("a value that starts with { must be JSON.") from None
    return options or None


def _parse_borderline(_: Any, __: Any, text: str | None) -> float | None:
    """None would mean that the flag is absent, so "none" becomes 1, which has the same effect."""
    if text is None:
        return None
    return 1.0 if text.lower() == "none" else click.FLOAT(text)


def _parse_holdout(_: Any, __: Any, typed: tuple[str, ...] | None) -> Any:
    """A share, or else the tests of a filter."""
    try:
        (share,) = map(float, typed or ())
    except ValueError:
        return typed
    return click.FloatRange(0, 1, min_open=True, max_open=True)(share)


def _names(names: str, text: str) -> click.Option:
    return _flag(names, "NAME,...", text, multiple=True)


COLUMNS = [
    _names("--target -t", "The column to explain. Several get a model each."),
    _names("--columns", "Consider only these features."),
    _names("--exclude -x", "Leave these columns out."),
    _names("--categorical", "Take these columns' numbers as labels."),
    _names("--absorb", "Fixed effects: in every model, with any number of levels."),
    _flag("--by", "NAME", "Fit a model for each value of this column."),
    _flag("--offset", "NAME", "A known part of the linear predictor."),
]
TERMS = [
    _names("--log", "Take the logarithm of these features, or of the target."),
    _names("--splines", "Offer a curve for these numbers, or 'all'. NAME=6 sets its size (4)."),
    _names("--calendar", "Offer the trend, month, weekday and hour of these dates."),
    _flag("--date-format", "FORMAT", "Of dates that are text, such as %d/%m/%Y."),
    _flag("--min-frequency", "ROWS", "Pool levels with fewer rows as <rare>.", type=COUNT),
    _flag("--interactions", "A:B,...", "Offer these products too, or 'pairwise'.", multiple=True),
]
FAMILY = [
    _choice(
        "--family",
        ["gaussian", "binomial", "poisson", "quasipoisson", "gamma"],
        "The kind of target (binomial if it is text)",
    ),
    _flag("--event", "LABEL", "The label whose probability is modelled (the later of two)."),
    _flag("--trials", "NAME", "For a binomial share: the number that it is a share of."),
    _flag("--exposure", "NAME", "The time or size that counts are in proportion to."),
]
ERRORS = [
    _choice("--cov-type", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"], "The errors"),
    _flag("--clusters", "NAME", "Cluster the errors by this column."),
]
ROWS = [
    _flag("--filter filters", "TEST", "Use only rows that pass, as in 'age>=18'.", multiple=True),
    _flag(
        "--missing",
        "RULE",
        "For rows that lack a number: indicator keeps them, drop drops any number, raise refuses. "
        "By default up to half are dropped.",
        type=click.Choice(["indicator", "drop", "raise"]),
    ),
    _flag("--sample-weight --weights sample_weight", "NAME", "The column of weights."),
    _choice("--weight-kind", ["precision", "frequency"], "What weights are"),
]
SPLITS = [
    _flag(
        "--cv", "FOLDS", "Cross-validate, with folds from the same pass.", type=click.IntRange(2)
    ),
    _flag(
        "--holdout",
        "SHARE|TEST",
        "Test the chosen model on rows set aside: 0.2, or 'date >= 2024-07-01'.",
        multiple=True,
        callback=_parse_holdout,
    ),
    _flag("--groups", "NAME", "Keep rows that share this column's value in one fold."),
    _flag(
        "--random-state --seed random_state",
        "N",
        "Seed of the folds and the holdout (0).",
        type=click.IntRange(0),
    ),
]
READING = [
    _flag(
        "--na-values", "CODE,...", "More codes for a missing value, such as -200.", multiple=True
    ),
    _flag("--delimiter", "CHAR", "The character between fields, or 'tab'."),
    _flag("--decimal", "CHAR", "The decimal mark."),
    _flag("--thousands", "CHAR", "The mark between groups of digits."),
    _flag("--encoding", "NAME", "Needed unless it is UTF-8, UTF-16 or cp1252."),
    _flag("--skip-rows", "N", "The number of lines above the column names.", type=int),
    _flag("--no-header", None, "There are no column names: use x0, x1, ...", is_flag=True),
    _flag("--sheet", "NAME", "A workbook's sheet, or its position from 1."),
]
RUNNING = [
    _flag("--scheduler", "ADDRESS", "Run on this Dask cluster, not on local threads."),
    _flag(
        "--storage-option storage_options",
        "KEY=VALUE",
        "A setting for the file system of a URL, such as anon=true.",
        multiple=True,
        callback=_parse_storage_options,
    ),
    _flag(
        "--progress/--no-progress", None, "Show a bar. By default a long pass in a terminal does."
    ),
]
METHOD = [
    _choice("--method -m", METHODS, "How to search"),
    _names("--keep", "Force these features into the model."),
    _flag("--no-intercept", None, "Fit through the origin.", is_flag=True),
]
TUNING = [
    _choice("--criterion", CRITERIA, "What decides (pvalue where it applies, else bic)"),
    _flag(
        "--alpha",
        "X",
        "The p-value limit (0.05), or the lasso's penalty.",
        type=click.FloatRange(0),
    ),
    _flag(
        "--borderline",
        "X",
        "Adjusted R² decides p-values up to X times alpha (1.5); 'none' turns that off.",
        callback=_parse_borderline,
    ),
    _flag("--alpha-enter", "P", "The p-value to enter (0.05).", type=PROBABILITY),
    _flag("--alpha-remove", "P", "The p-value to leave (0.10).", type=PROBABILITY),
    _choice("--start", ["empty", "full"], "The first model"),
    _flag("--min-gain", "R2", "The least R² that a feature must add.", type=PROBABILITY),
    _flag("--max-features", "N", "Stop at this many features.", type=COUNT),
    _flag(
        "--n-features --n-features-to-select n_features_to_select",
        "N",
        "Choose exactly this many features.",
        type=COUNT,
    ),
    _flag("--step", "N", "The features to drop in each round (1).", type=COUNT),
    _choice("--importance", ["t", "standardized", "coef"], "What ranks features"),
    _choice("--ranking", ["rfe", "forward", "univariate"], "The order of features"),
    _choice("--rule", ["plateau", "knee", "adj_r2", "bic", "best", "one_se"], "Where to stop"),
    _flag("--fraction", "SHARE", "The share of the best score to reach (0.95).", type=PROBABILITY),
    _flag(
        "--max-time", "SECONDS", "Then settle for the best so far (60).", type=click.FloatRange(0)
    ),
]
FULL = _flag("--full", None, "Print every step, and a line for every level.", is_flag=True)
RESULTS = [
    _flag("--report", "FILE", "Write the result as one self-contained HTML page."),
    _flag(
        "--output -o",
        "FILE",
        "Write the chosen columns and the target (many models: a row each) as Parquet or CSV.",
    ),
    _flag("--save-model", "FILE", "Save the model as JSON, for 'daskselect predict'."),
    FULL,
    _flag("--json as_json", None, "Print one JSON object in place of the tables.", is_flag=True),
]
SUMMARY = [_flag("--output -o", "FILE", "Where to save the summary. Required.")]
PREDICTIONS = [
    _flag("--output -o", "FILE", "Where to write them, as Parquet or CSV. Required."),
    _flag("--carry", "NAME,...", "Copy these columns beside them, such as an id.", multiple=True),
    _flag("--offset", "NAME", "The column of offsets, if it has another name than in training."),
    _flag("--exposure", "NAME", "The same, for exposures."),
    _flag("--date-format", "FORMAT", "Of dates that are text, if not as in training."),
]

DATA_GROUPS = {
    "Columns": COLUMNS,
    "Terms": TERMS,
    "Rows": ROWS,
    "Folds and holdout": SPLITS,
    "CSV and Excel (detected if left out)": READING,
    "Running": RUNNING,
}
DATASET = COLUMNS, TERMS, ROWS, SPLITS, FAMILY[1:], ERRORS[1:]
"""The flags that set an option of `Dataset`."""
FLAGS = {
    str(option.name): option.opts[0]
    for group in (*DATA_GROUPS.values(), FAMILY, ERRORS, METHOD, TUNING, RESULTS, PREDICTIONS)
    for option in group
}
"""The flag of each keyword."""


def among(given: Mapping[str, Any], *groups: Iterable[click.Option]) -> dict[str, Any]:
    """The given flags that belong to these groups."""
    names = {option.name for group in groups for option in group}
    return {name: value for name, value in given.items() if name in names}
