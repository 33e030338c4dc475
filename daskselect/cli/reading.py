"""From the files and flags to a `Dataset`, with sensible choices for a raw table."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from click import UsageError

from .. import CrossProducts, Dataset, Files
from ..messages import as_known, find_names, listed
from .checks import SCAN_AGAIN, Given, check_scan, check_summary, refuse
from .names import split_codes, split_names, split_pairs, split_splines, split_test
from .options import DATASET, FLAGS, READING, among
from .terminal import tell

DEFAULT_FOLDS = 5
NUMERIC_ROLES = "sample_weight", "offset", "exposure", "trials"
ROLES = *NUMERIC_ROLES, "groups", "clusters", "by"
DATE_PARTS = "trend", "month", "weekday", "hour"
NAME_LISTS = "target", "columns", "exclude", "categorical", "log", "calendar", "absorb", "keep"
ASKING = "keep", "log", "calendar", "splines"  # a column named in these becomes a feature


@dataclass(frozen=True)
class Input:
    data: Dataset | CrossProducts
    outputs: Sequence[str]  # what --output copies beside the chosen columns
    is_many: bool  # whether there is a model for each of several targets or groups
    left_out: Mapping[str, str] = field(default_factory=dict)  # what each such column holds
    labels: Sequence[str] = ()  # the columns whose numbers name things
    is_yes_no: bool = False  # whether the target is text with two labels


def open_files(sources: Sequence[str], given: Given) -> Files:
    options = given.get("storage_options")
    others = (given.get(keyword, "") for keyword in ("model", "output", "report", "save_model"))
    if not any(map(_is_url, [*sources, *others])):
        refuse(given, ["storage_options"], "applies only to URLs, such as s3://bucket/folder.")
    strays = (each for each in sources if "=" in each and not _is_url(each))
    if options and not all(Path(each).exists() for each in strays):
        refuse(given, ["storage_options"], "takes one KEY=VALUE. Repeat the flag for each.")
    reading = among(given, READING)
    if "na_values" in reading:
        reading["na_values"] = codes = split_codes(reading["na_values"])
        for code in (code for code in codes if "," in code):
            tell("Note", f"--na-values takes {code!r} as one code. For several, repeat the flag.")
    return Files(sources, storage_options=options, **reading)


def _is_url(path: str) -> bool:
    return "://" in path


def options_for(output: str, given: Given) -> Any:
    return given.get("storage_options") if _is_url(given[output]) else None


def read(files: Files, given: Given) -> Input:
    if files.are_summaries:
        return _read_summaries(files, given)
    needs_folds = given.get("criterion") == "cv" or given.get("rule") == "one_se"
    return _read_table(files, {"cv": DEFAULT_FOLDS, **given} if needs_folds else given)


def _read_summaries(files: Files, given: Given) -> Input:
    check_summary(given)
    names = _with_names({**given, "target": ()}, list(files.columns))
    keep = files.columns.keys() & names.get("keep", ())
    products = files.summary(
        [*names.get("columns", files.columns), *keep], names.get("exclude", ())
    )
    targets, n_folds = products.target_names, products.n_folds
    # Its target and folds may be named again, but not changed.
    if set(split_names(given.get("target", ()), targets)) != set(targets):
        own = ", ".join(map(repr, targets))
        refuse(given, ["target"], f"differs from the saved summary's, {own}. {SCAN_AGAIN}")
    if given.get("cv") != n_folds:
        refuse(given, ["cv"], f"differs from the saved summary's {n_folds} folds. {SCAN_AGAIN}")
    _require_features(products.feature_names, {})
    return Input(products, targets, len(targets) > 1 or bool(products.group_labels))


def _read_table(files: Files, given: Given) -> Input:
    """This looks only at the start of the table."""
    check_scan(given)
    known = list(files.columns)
    if "target" not in given:
        names = listed(list(map(repr, known)))
        raise UsageError(f"Name the column to explain with --target. The columns are {names}.")
    given = _with_names(given, known)
    _require_one_use(given)
    targets = given["target"]
    features, left_out = _choose_features(files, given)
    labels = _named(given, "categorical", "absorb", "groups", "clusters", "by")
    has_text = any(files.columns[name] in ("text", "categories") for name in features)
    if not (has_text or _named(given, "categorical", "calendar")):
        refuse(given, ["min_frequency"], "applies only to categorical features, and there is none.")

    options = {"missing": "drop", **among(given, *DATASET)}
    for keyword in "filters", "holdout":
        if isinstance(typed := given.get(keyword), tuple):
            options[keyword] = [split_test(text, known, keyword) for text in typed]
    del options["target"]
    y = targets if len(targets) > 1 else targets[0]
    options |= {"columns": features, "progress": given.get("progress")}
    data = files.dataset(y, same_columns="columns" not in given, **options)
    outputs, is_many = _named(given, "absorb", "target"), len(targets) > 1 or "by" in given
    return Input(data, outputs, is_many, left_out, labels, any(map(files.is_yes_no, targets)))


def _with_names(given: Given, known: Sequence[str]) -> dict[str, Any]:
    """The flags, with the columns that each one names as the table spells them."""
    dates = split_names(given.get("calendar", ()), known)
    with_parts = [*known, *(f"{name}.{part}" for name in dates for part in DATE_PARTS)]
    names: dict[str, Any] = {role: as_known(given[role], known) for role in ROLES if role in given}
    names |= {key: split_names(given[key], with_parts) for key in NAME_LISTS if key in given}
    for keyword in names:
        if keyword != "keep":  # which may name an interaction, and is the selector's to check
            find_names(names[keyword], with_parts if keyword == "exclude" else known, keyword)
    if "splines" in given:
        names["splines"] = split_splines(given["splines"], known)
    if "interactions" in given:
        names["interactions"] = split_pairs(given["interactions"], with_parts)
    _refuse_overlap(names, ASKING, ["exclude"])
    return {**given, **names}


def _require_one_use(given: Given) -> None:
    roles = [*NUMERIC_ROLES, "absorb", "by"]
    _refuse_overlap(given, ["target"], [*roles, "categorical", "keep", "calendar", "splines"])
    _refuse_overlap(given, roles, ASKING)
    _refuse_overlap(given, [*NUMERIC_ROLES, "calendar"], ["categorical"])


def _refuse_overlap(given: Given, these: Iterable[str], those: Iterable[str]) -> None:
    for one, other in product(these, those):
        if both := set(_named(given, one)).intersection(_named(given, other)):
            flags = f"{FLAGS[one]} and {FLAGS[other]}"
            raise UsageError(f"{min(both)!r} is in both {flags}. Take it out of one.")


def _named(given: Given, *keywords: str) -> list[str]:
    """The columns that these flags name. A word such as `all` names none."""
    names: list[str] = []
    for keyword in keywords:
        if isinstance(value := given.get(keyword, ()), str):
            value = [value] if keyword in ROLES else []
        names += [n for pair in value for n in pair] if keyword == "interactions" else value
    return names


def _choose_features(files: Files, given: Given) -> tuple[list[str], dict[str, str]]:
    """The features in column order, and the columns left out unasked, with what they hold."""
    taken = set(_named(given, "target", *NUMERIC_ROLES, "absorb", "by"))
    asked = set(_named(given, "columns", "interactions", *ASKING))
    unnamed = set()
    if "columns" not in given:
        asked.update(given.get("categorical", ()))
        unnamed = files.columns.keys() - asked - set(_named(given, "groups", "clusters"))
    offered = (asked | unnamed) - taken - set(given.get("exclude", ()))
    features = [name for name in files.columns if name in offered]
    left_out = files.unusable([name for name in features if name in unnamed])
    features = [name for name in features if name not in left_out]
    _require_features(features, left_out)
    return features, left_out


def _require_features(features: Sequence[str], left_out: Mapping[str, str]) -> None:
    if not features:
        unfit = "".join(f", {name!r} ({reason})" for name, reason in left_out.items())
        raise ValueError(
            f"No column is left to be a feature, apart from the target{unfit}. Check the file and "
            "the columns that you have named."
        )
