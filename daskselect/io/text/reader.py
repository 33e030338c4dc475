"""What the readers of CSV files and of workbooks have in common."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ...messages import or_exclude, refusal, shown
from ...model.conventions import Conventions
from ..base import Reader, Request
from .columns import Column, Converter, SampledCells, infer_schema

MOST_NOTES = 6  # a folder may have a title in every file


class Preview(NamedTuple):
    """What the start of one file or sheet shows."""

    name: str
    sample: SampledCells
    notes: list[str]


class TextReader(Reader):
    """Reads cells that have no stated type."""

    is_text = True

    def __init__(self, previews: Sequence[Preview], trained: Conventions) -> None:
        self._converters: dict[Any, Converter] = {}
        self._names = {each.name: dict.fromkeys(each.sample) for each in previews}
        self.schema, self._mixed = infer_schema((each.sample for each in previews), trained.is_text)
        self.notes = [note for each in previews for note in each.notes]
        if (more := len(self.notes) - MOST_NOTES) > 1:
            self.notes[MOST_NOTES:] = [f"The other files have {more:,} such notes."]

    @property
    def conventions(self) -> Conventions:  # type: ignore[override]
        converters = self._converters.values()
        codes = {code for each in converters for code in (*each.codes, *each.numeric_codes)}
        has_comma = any(each.notation.decimal == "," for each in converters)
        is_text = {} if has_comma else dict.fromkeys(self._mixed, True)
        return Conventions(sorted(codes), has_comma, from_text=True, is_text=is_text)

    def names_by_file(self) -> dict[str, Collection[str]]:
        return dict(self._names)

    def _columns(self, request: Request) -> list[Column]:
        """Describe the requested columns, which every file must have."""
        names, labels, carried = request.columns, request.labels, request.carried
        for file, present in self._names.items():
            if absent := [name for name in names if name not in present]:
                problem = f"{file} has no column {shown(absent[0])}, which other files have. "
                raise refusal(problem, "Give it one name in every file", or_exclude(absent[0]))
        kinds = dict(zip(self.schema.names, self.schema.types))
        kinds |= {name: pa.string() for name in self.conventions.is_text if name in labels}
        return [Column(name, kinds[name], name in labels, name in carried) for name in names]
