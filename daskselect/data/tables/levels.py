"""Read a column as labels, so that 7, 7.0 and "7" are one level in every partition."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...stats.lapack import Ints
from ...stats.terms import Level, Term, cell_key, is_number, require_few_levels
from .table import Table

NUMERIC_LEVELS = 10  # text with this many distinct numbers...
NUMERIC_SHARE = 0.75  # ...that make up this much of its levels is a column of numbers


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels that occur in a chunk, in stored order, and the one that each row has."""

    labels: list[Level]
    codes: Ints
    declared: tuple[str, ...] | None

    @classmethod
    def of(cls, table: Table, name: str, *, limited: bool = True) -> Levels:
        column = table.column(name)
        is_coded = pa.types.is_dictionary(column.type)
        if pa.types.is_null(column.type) or pa.types.is_string_view(column.type):
            column = column.cast(pa.string())
        coded = (column if is_coded else pc.dictionary_encode(column)).combine_chunks()
        n_values = len(coded.dictionary)
        indices = coded.indices.cast(pa.int64()).fill_null(n_values).to_numpy()
        used = np.flatnonzero(np.bincount(indices, minlength=n_values + 1))
        if limited:
            require_few_levels(name, len(used))
        values = coded.dictionary.take(pa.array(used, mask=used == n_values)).to_pylist()
        found = list(map(label_of, values))
        labels = sorted(set(found), key=lambda label: cell_key((label,)))
        number = {label: position for position, label in enumerate(labels)}
        renumbered = np.zeros(n_values + 1, np.intp)
        renumbered[used] = [number[label] for label in found]
        declared = None
        if is_coded and limited and name not in table.text:
            every = dict.fromkeys(map(label_of, coded.dictionary.to_pylist()))
            declared = tuple(label for label in every if label is not None)
        return cls(labels, renumbered[indices], declared)

    def spelled_as(self, known: Collection[Level]) -> Levels:
        """With each unknown label as our reader of CSV files gives it, if that one is known."""
        tidied = (label if label in known else label and tidy_label(label) for label in self.labels)
        labels = [new if new in known else old for old, new in zip(self.labels, tidied)]
        return replace(self, labels=labels)


def tidy_label(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip()).replace("\xa0", " ")


def label_of(value: object) -> Level:
    if value is None or value != value:
        return None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def require_real_text(term: Term) -> None:
    """Refuse a column of numbers that a stray word, or a careless read, has turned into text.

    Whole numbers with no word among them are left alone: they are codes, such as postcodes.
    """
    labels = [cell[0] for cell in term.cells if cell[0] is not None]
    words = [label for label in labels if not is_number(label)]
    n_numbers = len(labels) - len(words)
    if n_numbers < max(NUMERIC_LEVELS, NUMERIC_SHARE * len(labels)):
        return
    if words or not all(float(label).is_integer() for label in labels):
        because = f" apart from {', '.join(map(repr, words[:5]))}" if words else ""
        raise ValueError(
            f"Column {term.name!r} is text, but its values are numbers{because}. Convert it with "
            "to_numeric(..., errors='coerce'), or, if they are labels, give it the category dtype "
            f"or scan with categorical=[{term.name!r}]."
        )
