"""Inspect the first rows of a table for the command: ids, dates, empty columns and types."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..messages import Option, refusal, shown
from ..model.terms.categories import MAX_LEVELS, NA, NUMERIC_SHARE, is_number
from .base import Reader, Request
from .files.file import File
from .summaries import DESCRIPTION
from .tables.filters import ISO_DATE, ORDER, Condition
from .tables.kinds import Kind, kind_of_arrow, value_type
from .tables.labels import distinct_labels

SAMPLE_ROWS = 4 * MAX_LEVELS  # so that a column with a usable number of levels repeats itself
FEWEST_IDS = 10  # fewer distinct values may be the levels of a rarely filled column
REPEATS_IN_START = 0.02  # of a long table's first rows: the rest will hold many more
DATES, REPEATED_IDS = "dates or times", "id-like text with repeats"
ZIP_NAME_OFFSET = 30  # bytes from the start of a zip archive to the name of its first member
_NAMELESS = re.compile(r"Unnamed: \d+(\.\d+)*")  # pandas adds the suffix when it saves one again


def is_summary(file: File) -> bool:
    """Whether `save` wrote the file, whatever it is called."""
    with file.open() as source:
        start = source.read(ZIP_NAME_OFFSET + len(DESCRIPTION))
    return start.startswith(b"PK") and start[ZIP_NAME_OFFSET:] == DESCRIPTION.encode()


def unfit_columns(reader: Reader, names: Sequence[str]) -> dict[str, str]:
    """Those of the columns that make no sense as features, each with what it holds."""
    kinds = {field.name: kind_of_arrow(field.type) for field in reader.schema}
    unfit = {name: kinds[name].value for name in names if kinds[name] in (Kind.TIME, Kind.OTHER)}
    for name in unfit:
        if pa.types.is_time(type_ := reader.schema.field(name).type) or pa.types.is_duration(type_):
            unfit[name] = "times without a date"
    unfit |= {name: "a row index" for name in names if name in reader.index_columns}
    names = [name for name in names if name not in unfit]
    text = {name for name in names if kinds[name] in (Kind.TEXT, Kind.CATEGORY)}
    nameless = set(filter(_NAMELESS.fullmatch, names))
    filled = reader.filled_columns - text - nameless
    names = [name for name in names if name not in filled]
    try:
        sample = _sample(reader, names, labels := text)
    except ValueError:  # words among the numbers of a text file: ids, or a fault for the pass
        sample = _sample(reader, names, labels := set(names))
    for name in sample.keys() & {*labels, *nameless}:
        if holds := _ids_in(name, sample[name], kinds[name]):
            unfit[name] = holds
    empty = [name for name, values in sample.items() if _is_empty(values)]
    unfit |= dict.fromkeys(_empty_throughout(reader, empty), "empty")
    return {name: unfit[name] for name in kinds if name in unfit}


def _ids_in(name: str, values: pa.ChunkedArray, kind: Kind) -> str | None:
    """What to call the column, if its values are mostly distinct or too many for levels."""
    labels = distinct_labels(values)[0].drop_null().to_pylist()
    if len(labels) < FEWEST_IDS:
        are_ids = len(labels) == len(values) > 2
    else:
        are_ids = 2 * len(labels) > len(values) - values.null_count or len(labels) > MAX_LEVELS
    if not are_ids:
        return None
    words = [label for label in labels if not is_number(label)]
    are_whole = all(float(label).is_integer() for label in set(labels).difference(words))
    are_codes = are_whole and len(words) >= FEWEST_IDS  # such as 347082 and "PC 17599"
    if kind is Kind.NUMBER and not are_codes:
        is_index = _NAMELESS.fullmatch(name) and all(map(str.isdecimal, labels))
        return "a row index" if is_index else None
    are_numbers = len(labels) - len(words) >= max(FEWEST_IDS, NUMERIC_SHARE * len(labels))
    if kind is Kind.TEXT and are_numbers and not are_codes and (words or not are_whole):
        strays = f" apart from {', '.join(map(shown, words[:5]))}" if words else ""
        problem = f"Column {name!r} is text, but its values are numbers{strays}. "
        remedy = "Save it as numbers or, if they are labels, add "
        raise refusal(problem, remedy, Option("categorical", [name]), ".")
    if all(map(ISO_DATE.fullmatch, labels)):
        return DATES
    repeats = 1 - len(labels) / (len(values) - values.null_count)
    enough = REPEATS_IN_START if len(values) == SAMPLE_ROWS else 0.5
    return REPEATED_IDS if repeats >= enough else "id-like text"


def is_yes_no(reader: Reader, name: str) -> bool:
    """Whether the column is text whose start has two labels at most."""
    if kind_of_arrow(reader.schema.field(name).type) not in (Kind.TEXT, Kind.CATEGORY):
        return False
    values = _sample(reader, [name], [name]).get(name)
    labels = [] if values is None else distinct_labels(values)[0].drop_null().to_pylist()
    return 0 < len(set(labels) - {NA}) <= 2


def _is_empty(values: pa.ChunkedArray) -> bool:
    return bool(pc.all(values.is_null(nan_is_null=True), min_count=0).as_py())


def _empty_throughout(reader: Reader, names: list[str]) -> list[str]:
    """A column that starts empty may fill later, so these are read until each shows a value."""
    for table in reader.tables(Request(names, names)):
        if not (names := [name for name in names if _is_empty(table[name])]):
            break
    return names


def condition_on(
    reader: Reader, name: str, sign: str, text: str, as_label: bool, option: str = "filters"
) -> Condition:
    """A filter whose value, given as text, is of the kind that its column is compared with."""
    stated = reader.schema.field(name).type
    values = _sample(reader, [name], [name] if as_label else []).get(name)
    type_ = value_type(stated if values is None else values.type)
    kind, number = kind_of_arrow(stated), _number(text)
    if kind_of_arrow(type_) is Kind.NUMBER or (kind is Kind.NUMBER and sign in ORDER):
        if number is not None:
            return name, sign, number
    elif kind_of_arrow(type_) is not Kind.TEXT:
        return name, sign, text
    elif sign not in ORDER:  # `month=1` means `01`, unless `1` is a label too
        labels = [] if values is None else distinct_labels(values)[0].to_pylist()
        is_plain = isinstance(number, int) and str(number) == text
        return name, sign, number if is_plain and text not in labels else text
    elif kind is not Kind.TIME:
        return name, sign, text if number is None or getattr(stated, "ordered", False) else number
    elif ISO_DATE.fullmatch(text):
        return name, sign, text
    problem = f" cannot compare {name!r}, which holds {kind.value}, with {shown(text)}. Give "
    wanted = "a date such as 2024-07-01." if kind is Kind.TIME else "a value of the same kind."
    raise refusal(Option(option), problem, wanted)


def _number(text: str) -> Any:
    with suppress(ValueError):
        return int(text)
    return float(text) if is_number(text) else {"true": True, "false": False}.get(text.lower())


def _sample(
    reader: Reader, names: Sequence[str], labels: Collection[str]
) -> dict[str, pa.ChunkedArray]:
    """The first rows of these columns, for as long as their types stay the same."""
    tables: list[pa.Table] = []
    n_rows = 0
    for table in reader.tables(Request(names, labels)):
        if tables and table.schema != tables[0].schema:
            break
        tables.append(table.slice(0, SAMPLE_ROWS - n_rows))
        if (n_rows := n_rows + len(table)) >= SAMPLE_ROWS:
            break
    return dict(zip(names, pa.concat_tables(tables).select(names).columns)) if n_rows else {}
