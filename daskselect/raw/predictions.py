"""Write a saved model's predictions for the rows of files."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from ..estimators.batch import FileScorer
from ..estimators.fitted import LoadedModel, about_unseen
from ..estimators.routing import LoadedModels
from ..io.export import decoded, write_tables
from ..messages import Message, Option, as_known, counted, listed, message_of, refusal
from ..passes.scored import Scored
from ..passes.sources.readers import ReaderSource

FITTING_OPTIONS = "categorical", "columns", "exclude"  # a reader may advise these


def write_predictions(
    loaded: LoadedModel | LoadedModels,
    source: ReaderSource,
    carried: Sequence[str],
    path: str,
    storage_options: Mapping[str, Any] | None,
    **options: Any,
) -> str:
    n_blank, unseen = 0, Counter[str]()

    def tables(results: Iterator[Scored]) -> Iterator[pa.Table]:
        nonlocal n_blank
        for result in results:
            n_blank += result.n_blank
            unseen.update(result.new)
            yield from decoded(result.table)

    model = FileScorer(loaded, partial(as_known, known=source.kinds))
    with closing(model.tables(source, carried, **options)) as results:
        n_rows = write_tables(tables(results), path, storage_options)
    notes = [*source.notes, *([about_unseen(unseen)] if unseen else [])]
    for note in [*notes, _about_blanks(model, n_blank, n_rows)] if n_blank else notes:
        warnings.warn(note, stacklevel=3)
    what = f"predictions of {listed(list(map(repr, model.targets)))}"
    if (outcome := model.outcome).classes:
        what = f"the probability that {outcome.column!r} is {outcome.classes[outcome.event]!r}"
    return f"{what} for {counted(n_rows - n_blank, 'row')}"


def _about_blanks(model: FileScorer, n_blank: int, n_rows: int) -> str:
    found = f"No prediction for {n_blank:,} of {counted(n_rows, 'row')}, left blank in the output: "
    causes = f"{found}each {', or '.join(model.causes_of_blanks) or 'has an unusable value'}."
    if not model.needs_numbers:
        return causes
    advice = " A model that is chosen with ", Option("missing", "indicator")
    return Message(causes, *advice, " predicts rows with holes.")


@contextmanager
def without_fitting_advice() -> Iterator[None]:
    """The model has settled the columns, so drop each clause that would choose others."""
    try:
        yield
    except ValueError as error:
        parts: list = []
        for part in message_of(error).parts:
            if isinstance(part, Option) and part.name in FITTING_OPTIONS:
                parts[-1:] = [re.sub(r", [^,.]*$", "", text) for text in parts[-1:]]
            else:
                parts.append(part)
        raise refusal(*parts) from None
