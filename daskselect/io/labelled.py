"""Stata and SAS files, which pandas reads a chunk at a time. Each file is one task."""

from __future__ import annotations

import io
import struct
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..messages import Option, refusal
from .base import ExpectedColumns, Partition, Reader, Request
from .files.file import File
from .sizes import table_rows
from .tables.kinds import STRINGS
from .tables.labels import TEXT, labels_of

SUFFIXES = {".dta": "Stata", ".sas7bdat": "SAS", ".xpt": "SAS transport"}
CHUNK_BYTES = 32 * 2**20  # of the file; pandas parses every column of the rows that it takes
READ_AHEAD = 2**20
FIRST_ROWS = 100  # from which the types are taken
LARGEST_STATA_CODE = 2_147_483_620  # the rest label the missing values .a to .z
CARD = 80  # a transport file is padded to lines of this many bytes
IBM_ZERO = 16.0**-65  # what pandas makes of a transport file's 0
_METHODS = "readinto", "readable", "seek", "seekable", "tell"
_DAMAGE = ValueError, LookupError, OverflowError, EOFError, AssertionError, struct.error


@dataclass
class LabelledReader(Reader):
    files: Sequence[File]
    kind: str
    encoding: str | None
    excluded: Collection[str] | None

    def __post_init__(self) -> None:
        if (first := next(self._schemas(FIRST_ROWS), None)) is None:
            raise ValueError(f"{self.files[0].name} has no rows. Check how it was saved.")
        self.schema = first[1]

    def names_by_file(self) -> dict[str, Collection[str]]:
        return {name: schema.names for name, schema in self._schemas(1)}

    def partitions(self, request: Request) -> list[Partition]:
        expected = ExpectedColumns.of(self.schema, request, self.excluded)
        read = partial(_read, self.kind, self.encoding, table_rows(len(self.schema)), expected)
        return [partial(read, file) for file in self.files]

    def _schemas(self, n_rows: int) -> Iterator[tuple[str, pa.Schema]]:
        """The name and the schema of each file that has rows."""
        for file in self.files:
            with closing(_chunks(self.kind, self.encoding, file, n_rows)) as chunks:
                first = next(chunks, None)
            if first:
                yield file.name, _table(*first).schema


def _read(
    kind: str, encoding: str | None, n_rows: int, expected: ExpectedColumns, file: File
) -> Iterator[pa.Table]:
    with closing(_chunks(kind, encoding, file, n_rows)) as chunks:
        for number, (frame, labels) in enumerate(chunks):
            if number == 0:
                expected.check(file.name, _table(frame, labels).schema)
            yield _table(frame[expected.schema.names], labels)


def _chunks(kind: str, encoding: str | None, file: File, n_rows: int) -> Any:
    """Each chunk, with the value labels of the columns that have some."""
    with file.open() as source:
        try:
            stream = io.BufferedReader(_Raw(source), READ_AHEAD)
            if kind == "Stata":
                yield from _stata(stream, file.size, n_rows)
            else:
                yield from _sas(stream, file.size, n_rows, kind != "SAS", encoding)
        except UnicodeError as error:
            problem = f"{file.name} has text in another encoding ({error}). Name it with "
            raise refusal(problem, Option("encoding", "latin-1"), ".") from None
        except _DAMAGE as error:
            raise ValueError(
                f"{file.name} cannot be read as a {kind} file: it is truncated, corrupt or of a "
                f"version that pandas lacks ({error}). Save it again, or as CSV."
            ) from None


class _Raw(io.RawIOBase):
    """pandas takes an Arrow file for one of text, and asks for a few bytes at a time."""

    def __init__(self, source: pa.NativeFile) -> None:
        vars(self).update({name: getattr(source, name) for name in _METHODS})


def _stata(stream: Any, size: int, n_rows: int) -> Iterator[tuple[pd.DataFrame, dict]]:
    # pandas' own categories differ by chunk, and it refuses a label that two codes share.
    with pd.read_stata(stream, convert_categoricals=False, iterator=True) as reader:
        sets, names = reader.value_labels(), reader.variable_labels()
        labels = {name: sets.get(own, {}) for name, own in zip(names, reader._lbllist)}
        n_left = reader._nobs
        step = _step(n_rows, n_left, size)
        while n_left:
            frame = reader.read(step)
            n_left -= len(frame)
            yield frame, labels


def _sas(
    stream: Any, size: int, n_rows: int, is_transport: bool, encoding: str | None
) -> Iterator[tuple[pd.DataFrame, dict]]:
    form, usual = ("xport", "utf-8") if is_transport else ("sas7bdat", "infer")
    with pd.read_sas(stream, format=form, encoding=encoding or usual, iterator=True) as reader:
        if is_transport:
            reader.nobs = _transport_rows(stream, size, reader.record_start, reader.record_length)
        n_left = reader.nobs if is_transport else reader.row_count
        step = _step(n_rows, n_left, size)
        while n_left:
            frame = reader.read(min(step, n_left))
            if frame.empty:
                raise EOFError(f"{n_left:,} rows are absent")
            n_left -= len(frame)
            yield frame.replace(IBM_ZERO, 0.0) if is_transport else frame, {}


def _step(n_rows: int, total: int, size: int) -> int:
    return max(1, min(n_rows, CHUNK_BYTES * total // size))


def _transport_rows(stream: Any, size: int, start: int, length: int) -> int:
    """pandas takes blank text in the last rows for padding, and a second table for rows."""
    for block in iter(partial(stream.read, CARD * 2**14), b""):
        if b"HEADER RECORD*******MEMBER" in block:
            raise ValueError("it holds several tables")
    stream.seek(max(start, size - CARD + 1))
    tail = stream.read()
    n_rows = -(-(size - start - len(tail) + len(tail.rstrip(b" "))) // length)
    if size % CARD or start + n_rows * length > size:
        raise EOFError("it ends inside a row")
    stream.seek(start)
    return n_rows


def _table(frame: pd.DataFrame, labels: Mapping[str, Mapping[int, str]]) -> pa.Table:
    return pa.table({name: _column(frame[name], labels.get(name)) for name in frame})


def _column(values: pd.Series, labels: Mapping[int, str] | None) -> pa.Array:
    column = pa.array(values, from_pandas=True)
    if column.type in STRINGS:
        return pc.if_else(pc.equal(column, ""), None, column)  # how both mark missing text
    named = {int(c): text for c, text in sorted((labels or {}).items()) if c <= LARGEST_STATA_CODE}
    if not named or values.dtype.kind not in "fiu":
        return column
    others = np.setdiff1d(values.dropna(), list(named))
    uses = Counter(named.values())
    texts = [text if uses[text] == 1 else f"{text} ({code})" for code, text in named.items()]
    levels = pa.concat_arrays([pa.array(texts, TEXT), labels_of(pa.array(others))])
    codes = pd.Index([*named, *others], float).get_indexer(values)
    indices = pa.array(codes, pa.int32(), mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, levels, ordered=True)
