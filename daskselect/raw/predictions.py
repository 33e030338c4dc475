"""Write a saved model's predictions for the rows of files."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ..io.export import decoded, write_tables
from ..messages import (
    Message,
    Option,
    as_known,
    counted,
    describe_counts,
    listed,
    message_of,
    refusal,
)
from ..model.predictor import Predictor
from ..passes.matching import match
from ..passes.predictions import Irregular, about_unmodelled, about_unseen
from ..passes.scored import Scored, scored_tables
from ..passes.sources.readers import ReaderSource

FITTING_OPTIONS = "categorical", "columns", "exclude"  # a reader may advise these


def write_predictions(
    predictor: Predictor,
    unseen: str,
    source: ReaderSource,
    carried: Sequence[str],
    path: str,
    storage_options: Mapping[str, Any] | None,
    progress: bool | None = None,
    **roles: Any,
) -> str:
    n_blank, n_empty, irregular = 0, 0, Irregular()

    def tables(results: Iterator[Scored]) -> Iterator[pa.Table]:
        nonlocal n_blank, n_empty, irregular
        for result in results:
            n_blank += result.n_blank
            n_empty += result.n_empty
            irregular += result.irregular
            yield from decoded(result.table)

    predictor, _ = match(_in_any_case(predictor, source.kinds), source, others=carried, **roles)
    with closing(scored_tables(predictor, unseen, source, carried, progress)) as results:
        n_rows = write_tables(tables(results), path, storage_options)
    notes = [*source.notes, *([about_unseen(irregular.unseen)] if irregular.unseen else [])]
    notes += [_about_blanks(irregular, n_blank, n_rows, predictor.fills_holes)] if n_blank else []
    if n_empty and source.is_text:  # it may be a spacer, or a row that lacks every value
        notes.append(f"Kept {counted(n_empty, 'row')} in which every column read is empty.")
    for note in notes:
        warnings.warn(note, stacklevel=3)
    what = f"predictions of {listed(list(map(repr, predictor.targets)))}"
    if (outcome := predictor.outcome).classes:
        what = f"the probability that {outcome.column!r} is {outcome.classes[outcome.event]!r}"
    return f"{what} for {counted(n_rows - n_blank, 'row')}"


def _in_any_case(predictor: Predictor, known: Collection[str]) -> Predictor:
    """With its columns as the files spell them."""
    names = {name: as_known(name, known) for name in predictor.columns}
    if len(set(names.values())) < len(names):
        return predictor
    outcome, features = predictor.outcome, [names.get(name, name) for name in predictor.features]
    offset, exposure = (name and names.get(name) for name in (outcome.offset, outcome.exposure))
    outcome = replace(outcome, offset=offset, exposure=exposure)
    return replace(predictor.renamed(names), features=features, outcome=outcome)


def _about_blanks(irregular: Irregular, n_blank: int, n_rows: int, fills_holes: bool) -> str:
    note = f"No prediction for {n_blank:,} of {counted(n_rows, 'row')}, left blank in the output."
    note += f" {about_unmodelled(irregular.unmodelled)}." if irregular.unmodelled else ""
    if not irregular.unusable:
        return note
    note += f" Values are missing or out of range in {describe_counts(irregular.unusable)}."
    keep = " A model that is chosen with ", Option("missing", "indicator")
    return note if fills_holes else Message(note, *keep, " predicts rows with holes.")


@contextmanager
def without_fitting_advice() -> Iterator[None]:
    """The model has settled the columns. Drop each option for them, with the part before it."""
    try:
        yield
    except ValueError as error:
        parts: list = []
        for part in message_of(error).parts:
            if isinstance(part, Option) and part.name in FITTING_OPTIONS:
                del parts[-1:]
            else:
                parts.append(part)
        raise refusal(*parts) from None
