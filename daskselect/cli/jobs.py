"""What each subcommand does, from start to end."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from contextvars import copy_context
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from .. import CrossProducts, Dataset, Files, save
from ..messages import SPELLING, Message, Option, without_credentials
from . import many, printing
from .checks import NEEDS_ROWS, Given, check_many, check_method, refuse
from .cluster import connected
from .methods import METHODS
from .names import split_names
from .options import FULL, TUNING, among
from .reading import Input, open_files, options_for, read
from .terminal import Notes, tell
from .wording import with_flags


def select(sources: Sequence[str], given: Given) -> None:
    from .. import Each  # it imports scikit-learn, which `scan` and `predict` do without

    files, notes = open_files(sources, given), Notes()
    others = [given[keyword] for keyword in ("report", "save_model") if keyword in given]
    files.check_outputs(others, table=given.get("output"))
    reading = read(files, given)
    if reading.is_yes_no and "family" not in given:
        given = _as_binomial(given, reading)
    if reading.is_many:
        check_many(given)
    elif files.are_summaries:
        refuse(given, ["output"], NEEDS_ROWS)
    selector = _make_selector(given, split_names(given.get("keep", ()), reading.data.feature_names))
    selector = Each(selector) if reading.is_many else selector

    with connected(given.get("scheduler"), notes), notes.of_warnings():
        own = _review(files, reading, given, notes, given.get("family", "gaussian"))
        selector.fit(reading.data)
        own += _about_event(selector, given)
        notes.add(*own)
        summary = selector.summary(**among(given, [FULL]))
        if "as_json" not in given:
            click.echo(f"\n{printing.as_text(selector, summary, reading)}\n")
        written = _write_results(selector, files, reading, given, own)
    notes.add(*summary.notes)
    if "as_json" in given:
        click.echo(printing.as_json(selector, given, reading, notes.told))
    for keyword, what in written.items():
        _tell_written(given[keyword], what)


def scan(sources: Sequence[str], given: Given) -> None:
    files, notes = open_files(sources, given), Notes()
    files.check_outputs([given["output"]])
    reading = read(files, given)
    if reading.is_yes_no:
        raise click.UsageError(
            "A summary serves only least squares. For a target of two labels, give the rows to "
            "'daskselect select'."
        )
    with connected(given.get("scheduler"), notes), notes.of_warnings():
        _review(files, reading, given, notes)
        products = reading.data.scan() if isinstance(reading.data, Dataset) else reading.data
        save(products, given["output"], storage_options=options_for("output", given))
    _tell_written(given["output"], "a summary for 'daskselect select'")


def predict(sources: Sequence[str], given: Given) -> None:
    files, notes = open_files(sources, given), Notes()
    carry = partial(split_names, given.get("carry", ()))
    options = {key: given.get(key) for key in ("progress", "offset", "exposure", "date_format")}
    with connected(given.get("scheduler"), notes), notes.of_warnings():
        what = files.predict(given["model"], given["output"], carry, **options)
    _tell_written(given["output"], f"with {what}")


def demo(given: Given) -> None:
    from sklearn.datasets import load_diabetes

    table = load_diabetes(as_frame=True, scaled=False).frame
    tell(
        "Demo",
        "Which of ten measurements of 442 patients predict how far their diabetes has progressed "
        "a year later? s1 to s6 are blood tests. The data comes with scikit-learn.",
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "diabetes.csv")
        table.rename(columns={"target": "progression"}).to_csv(path, index=False)
        select([str(path)], {**given, "target": ["progression"]})
    tell("Next", "daskselect select YOUR_FILE --target NAME --report report.html")


def _make_selector(given: Given, keep: Sequence[str]) -> Any:
    name, keywords = METHODS[given["method"]].selector, among(given, TUNING)
    if "cv" in given:
        name, keywords["cv"] = "RFECV" if name == "RFE" else name, given["cv"]
    if "clusters" in given or given.get("cov_type", "nonrobust") != "nonrobust":
        keywords["cov_type"] = given.get("cov_type", "cluster")
    if given.get("family", "gaussian") != "gaussian":
        keywords["family"] = given["family"]
    selector = getattr(import_module("daskselect"), name)
    return selector(keep=keep, fit_intercept="no_intercept" not in given, **keywords)


def _as_binomial(given: Given, reading: Input) -> Given:
    given = {**given, "family": "binomial"}
    try:
        check_method(given["method"], given)
        if reading.is_many:
            check_many(given)
    except click.UsageError as error:
        why = "A target of two labels means --family binomial."
        raise click.UsageError(f"{why} {error.message}") from None
    return given


def _review(
    files: Files, reading: Input, given: Given, notes: Notes, family: str | None = None
) -> list[str]:
    """Say what was read as soon as that is known, since the search may be long.

    The list then gets the notes that only the command has, for the report.
    """
    data, own = reading.data, list[str]()

    def review(products: CrossProducts) -> None:
        needs_most_rows = not (files.are_summaries or "missing" in given)
        found = files.describe(products, reading.left_out, family, needs_most_rows)
        click.echo(printing.paragraph(found.headline), err="as_json" in given)
        own.extend(found.column_notes)
        notes.add(*getattr(data, "notes", ()), *own, *found.row_notes)

    if isinstance(data, Dataset):
        data.review = review
    else:
        review(data)
    return own


def _about_event(selector: Any, given: Given) -> list[str]:
    if given.get("family") != "binomial" or "event" in given:
        return []
    if (event := selector.results_.event) in (None, "1"):
        return []
    target, other = selector.products_.target_name, selector.classes_.tolist()[0]
    found = f"The model is binomial: it gives the probability that {target!r} is {event!r}. "
    option = Option("event", str(other).removesuffix(".0" if isinstance(other, float) else ""))
    return [Message(found, "For the other label, add ", option, ".")]


def _write_results(
    selector: Any, files: Files, reading: Input, given: Given, notes: Sequence[str]
) -> dict[str, str]:
    """Returns what each output holds, by its flag's keyword."""
    written = {}
    if "output" in given:
        if reading.is_many:
            content = many.as_frame(selector)
        else:
            content = [*selector.get_feature_names_out(), *reading.outputs]
        written["output"] = f"with {files.write(content, given['output'], reading.labels)}"
    if "save_model" in given:
        save(selector, given["save_model"], storage_options=options_for("save_model", given))
        written["save_model"] = "a model for 'daskselect predict'"
    if "report" in given:
        options = {"notes": notes, "storage_options": options_for("report", given)}
        options |= {} if files.are_summaries or reading.is_many else {"rows": reading.data}
        context = copy_context()
        context.run(SPELLING.set, with_flags)
        context.run(selector.report, given["report"], **options)
        written["report"] = "to open in a browser"
    return written


def _tell_written(path: str, what: str) -> None:
    tell("Wrote", f"{without_credentials(path)}, {what}.")
