"""Find a fitted model's columns among those of new rows."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ..io.base import Request
from ..io.tables.containers import (
    as_vector,
    column_names,
    has_names,
    is_frame,
    is_lazy,
    name_of,
    to_table,
)
from ..io.tables.dates import date_format_of, to_timestamps
from ..io.tables.kinds import Kind
from ..io.tables.labels import distinct_values
from ..io.tables.table import Table
from ..messages import Option, refusal, shown
from ..model.conventions import Conventions
from ..model.predictor import Predictor
from .plan import without_codes
from .sources import open_source
from .sources.readers import ReaderSource
from .sources.source import Source


def open_rows(
    X: Any,
    trained: Conventions,
    /,
    storage_options: Mapping[str, Any] | None = None,
    **reading: Any,
) -> Any:
    """An array or a frame, or the source of a path or a stream."""
    source = open_source(X, storage_options, reading, trained=trained)
    return source if source.X is None else source.X


def is_in_memory(rows: Any) -> bool:
    return not (isinstance(rows, Source) or is_lazy(rows))


def match(
    predictor: Predictor,
    rows: Any,
    owner: str = "the model",
    offset: Any = None,
    exposure: Any = None,
    date_format: str | None = None,
    others: Sequence[str] = (),
) -> tuple[Predictor, dict[str, Any]]:
    """The predictor under the names of these rows, and any vector beside them.

    The rows must have the `others` too. Errors call the model `owner`.
    """
    if is_named := predictor.array_width is None:
        is_own = offset is None and exposure is None and predictor.has_offset_column
        named = [*(each for each in (offset, exposure) if isinstance(each, str)), *others]
        require_columns(rows, [*(predictor.columns if is_own else predictor.inputs), *named])
    renamed = predictor.renamed(names_in(rows, predictor, predictor.inputs, owner))
    renamed, vectors = with_offset(renamed, rows, owner, offset, exposure)
    if not is_named:  # only now are its columns' names known
        require_columns(rows, [*renamed.inputs, *others])
    return with_date_formats(renamed, rows, date_format), vectors


def names_in(X: Any, predictor: Predictor, needed: Sequence[str], owner: str) -> dict[str, str]:
    """What each needed column is called in X. Where both have names, position never counts."""
    own, is_named = columns_of(X)
    present, features, was_named = set(own), predictor.features, predictor.array_width is None
    has_same_names = present.issuperset(features) and (is_named or (was_named and is_frame(X)))
    is_role = not set(needed) <= set(features)  # such as an offset, which has no position
    if has_same_names or (was_named and (is_named or is_role)):
        if absent := [name for name in needed if name not in present]:
            raise ValueError(
                f"X lacks the columns {absent[:10]}, which {owner} needs. The feature names "
                "should match those that were passed during fit."
            )
        return {name: name for name in needed}
    if len(own) == predictor.array_width:
        features = list(map(name_of, range(len(own))))
    elif len(own) != len(features) or is_role:
        raise ValueError(
            f"X has {len(own)} features, but {owner} is expecting {len(features)} features as "
            "input. Pass the same columns as to fit."
        )
    elif was_named:
        warnings.warn(
            f"X does not have valid feature names, but {owner} was fitted with feature names. "
            "Its columns are taken in that order.",
            stacklevel=6,
        )
    renaming = dict(zip(features, own))
    return {name: renaming[name] for name in needed}


def with_offset(
    predictor: Predictor, X: Any, owner: str, offset: Any = None, exposure: Any = None
) -> tuple[Predictor, dict[str, Any]]:
    """With the name that its offset has in X, or among the vectors beside it."""
    outcome, vectors = predictor.outcome, {}
    for role, given in ("offset", offset), ("exposure", exposure):
        if (name := getattr(outcome, role)) is None:
            if given is not None:
                raise ValueError(f"The model was fitted without an {role}. Leave that out.")
            continue
        if given is None and not predictor.has_offset_column:
            problem = f"The model was fitted with an {role}. Pass one, with "
            raise refusal(problem, Option(role, ...), ".")
        if given is None or isinstance(given, str):
            (name,) = names_in(X, predictor, [given or name], owner).values()
        else:
            vectors[name] = as_vector(given, role)
        outcome = replace(outcome, **{role: name})
    return replace(predictor, outcome=outcome), vectors


def columns_of(rows: Any) -> tuple[list[str], bool]:
    """The names of the columns, and whether they are the data's own."""
    if isinstance(rows, Source):
        return list(rows.kinds), rows.has_names
    return column_names(rows), has_names(rows)


def require_columns(rows: Any, names: Sequence[str]) -> None:
    """Refuse any file that lacks one of the columns, before a row is read."""
    for file, present in rows.names_by_file().items() if isinstance(rows, Source) else ():
        if absent := [name for name in names if name not in present]:
            close = difflib.get_close_matches(absent[0].lower(), list(map(str.lower, present)), 1)
            hint = "".join(f" It has {name!r}." for name in present if name.lower() in close)
            raise ValueError(
                f"{file} lacks the column{'s' * (len(absent) > 1)} "
                f"{', '.join(map(shown, absent[:10]))}.{hint} Every file needs the columns that "
                "are used, under the names that the model knows."
            )


def with_date_formats(predictor: Predictor, rows: Any, given: str | None) -> Predictor:
    """Text dates are read as in training if they can be, and else in the form that they show.

    One form serves all the rows, or 1/2/2024 could be two different days.
    """
    names = [name for name in predictor.inputs if name in predictor.date_formats]
    formats = {name: given or predictor.date_formats[name] for name in names}
    can_peek = is_in_memory(rows) or (isinstance(rows, ReaderSource) and not rows.reads_once)
    for name in names if can_peek and not given else ():
        if is_in_memory(rows):
            tables: Iterable[Table] = [to_table(rows, [name])]
        elif rows.is_text or rows.kinds[name] is not Kind.TIME:
            tables = (
                table for partition in rows.partitions(Request([name])) for table in partition()
            )
        else:
            continue
        tables = map(partial(without_codes, names=[name], trained=predictor.conventions), tables)
        formats[name] = _date_format_in(tables, name, formats[name])
    return replace(predictor, date_formats=formats)


def _date_format_in(tables: Iterable[Table], name: str, known: str | None) -> str | None:
    """It reads on only while the form is in doubt."""
    doubt = None
    for column in (table.column(name) for table in tables):
        with suppress(ValueError):
            if not doubt and to_timestamps(column, name, known).null_count < len(column):
                return known
            if not doubt or column.null_count == len(column):
                continue
        try:
            return date_format_of(distinct_values(column)[0], name)
        except ValueError as error:
            doubt = doubt or error
    if doubt:
        raise doubt
    return known
