"""Parquet, read by Arrow inside the tasks. As a rule the client opens one footer."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from .containers import require_unique
from .files import File, Piece
from .filters import Condition, Filters
from .kinds import Kind, kind_of_arrow
from .source import MAX_TASK_BYTES, efficient_bytes, task_bytes

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
STREAM_BUFFER_BYTES = 2**18  # per column; pages are decoded while they are still in the cache
# Arrow keeps the decoders of a read to its end, at 3 times the data's size. Small reads reuse that
# memory while it is in the cache. But a server is asked once for each read.
LOCAL_READ_BYTES, REMOTE_READ_BYTES = 2**20, 32 * 2**20
OPENING_BYTES = 2**18  # opening a file costs about as much as reading this, however small it is
LEEWAY = 0.25  # how far under or over its bytes a task may be, as files come whole
TYPE_SAMPLES = 8  # footers; a column may be empty in all of a million files
_STRINGS = pa.string(), pa.large_string(), pa.string_view()


@dataclass(frozen=True)
class _Share:
    """The row groups that start in one of `n_shares` equal stretches of a file's rows."""

    file: File
    keys: dict[str, Any]  # the values in its `key=value` folders
    number: int = 0
    n_shares: int = 1


@dataclass(frozen=True)
class _Request:
    schema: pa.Schema  # of the wanted columns
    known: frozenset[str] | None  # if given, any other column in a file is an error
    labels: frozenset[str]  # these may be numbers in one file and text in another
    filters: Filters | None

    @cached_property
    def text(self) -> list[str]:
        return [field.name for field in self.schema if field.type in _STRINGS]


class ParquetReader:
    def __init__(
        self, files: Sequence[File], filters: Filters | None, excluded: Collection[str] | None
    ) -> None:
        """`excluded` is None when the user has listed the columns, so that others do not matter."""
        for file in files:  # up to the first with rows: an empty one may lack columns or types
            with _opened(file) as source:
                metadata = pq.read_metadata(source)
                stored = metadata.schema.to_arrow_schema()
                self.index_columns = _index_columns(stored)
                require_unique(stored.names)
            if metadata.num_rows:
                break
        keys = _hive_keys(files)
        self._keys = keys.select([name for name in keys.column_names if name not in stored.names])
        folders = [(f.name, pa.dictionary(pa.int32(), f.type)) for f in self._keys.schema]
        self.schema = pa.schema([*stored, *folders])
        self.folder_columns = self._keys.column_names
        self._files, self._filters = files, filters
        self.schema = self._with_types_for_nulls(self.schema)
        self._known = None if excluded is None else frozenset([*self.schema.names, *excluded])

    def pieces(self, columns: Sequence[str], as_labels: Collection[str]) -> list[Piece]:
        schema = pa.schema(map(self.schema.field, columns))
        request = _Request(schema, self._known, frozenset(as_labels), self._filters)
        costs = {n: max(self._files[n].size, OPENING_BYTES) for n in self._wanted_files()}
        limit = task_bytes(sum(costs.values()), len(columns))
        folders = self._keys.to_pydict()
        batches: list[list[_Share]] = [[]]
        filled = 0
        for number, cost in costs.items():
            file = self._files[number]
            keys = {name: values[number] for name, values in folders.items()}
            n_shares = max(1, round(cost / limit))
            for share in range(n_shares):
                is_full = filled >= (1 - LEEWAY) * limit and filled + cost > (1 + LEEWAY) * limit
                if batches[-1] and (n_shares > 1 or is_full):
                    batches.append([])
                    filled = 0
                batches[-1].append(_Share(file, keys, share, n_shares))
                filled += cost
        return [partial(_read_shares, request, batch) for batch in batches]

    def _with_types_for_nulls(self, schema: pa.Schema) -> pa.Schema:
        """A column with no value in the first file may have no type there. Ask a few others."""
        numbers = self._wanted_files()
        for number in numbers[:: -(len(numbers) // TYPE_SAMPLES + 1)]:
            if pa.null() not in schema.types:
                break
            with _opened(self._files[number]) as source:
                other = {field.name: field for field in pq.read_schema(source)}
            schema = pa.schema(other.get(f.name, f) if f.type == pa.null() else f for f in schema)
        return schema

    def _wanted_files(self) -> Sequence[int]:
        on_folders = self._filters and self._filters.loosened(
            lambda condition: condition[0] in self._keys.column_names
        )
        return on_folders.matching(self._keys).tolist() if on_folders else range(len(self._files))


@contextmanager
def _opened(file: File) -> Iterator[pa.NativeFile]:
    with file.open() as source:
        try:
            yield source
        except (pa.ArrowException, OSError, UnicodeError, json.JSONDecodeError) as error:
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise  # not the content's fault
            raise ValueError(
                f"{file.name} cannot be read as Parquet: it is truncated, corrupt or of another "
                f"format ({error}). Write it again, or leave it out. A text file is read as CSV if "
                "its name ends in .csv."
            ) from None


def _read_shares(request: _Request, shares: Sequence[_Share]) -> Iterator[pa.Table]:
    for share in shares:
        with _opened(share.file) as source:
            yield from _read_share(request, share, source)


def _read_share(request: _Request, share: _Share, source: pa.NativeFile) -> Iterator[pa.Table]:
    is_local = isinstance(share.file.fs, LocalFileSystem)
    reader = _reader_of(source, is_streamed=is_local)
    metadata = reader.metadata
    sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
    _require_rows(sum(sizes), metadata.num_rows)
    if not metadata.num_rows:
        return
    groups = _row_groups(sizes, share, request.filters, source)
    if not groups:
        return
    stored, names = metadata.schema.to_arrow_schema(), request.schema.names
    columns = [name for name in names if name not in share.keys]
    text = _check_columns(request, stored, columns, share.file)
    chunk_bytes = max(MAX_TASK_BYTES, efficient_bytes(len(names)))
    is_huge = max(metadata.row_group(group).total_byte_size for group in groups) > 2 * chunk_bytes
    if text or (is_huge and not is_local):
        reader = _reader_of(source, is_huge or is_local, metadata=metadata, read_dictionary=text)
    expected, n_read = sum(sizes[group] for group in groups), 0
    if expected > (max_rows := chunk_bytes // (8 * len(names))):
        tables = map(pa.table, reader.iter_batches(max_rows, groups, columns, use_threads=False))
    else:
        step = (LOCAL_READ_BYTES if is_local else REMOTE_READ_BYTES) // (8 * expected) or 1
        tables = map(partial(_read_whole, reader, groups, columns), [step])
    for table in tables:
        for name in share.keys.keys() & names:
            type_ = request.schema.field(name).type.value_type
            table = table.append_column(name, _repeated(share.keys[name], type_, len(table)))
        n_read += len(table)
        yield table.select(names) if share.keys else table
        del table  # or it would stay in memory while the next one is read
    _require_rows(n_read, expected)


def _reader_of(source: pa.NativeFile, is_streamed: bool, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        buffer_size=STREAM_BUFFER_BYTES if is_streamed else 0,
        pre_buffer=not is_streamed,
        page_checksum_verification=True,
        **options,
    )


def _read_whole(
    reader: pq.ParquetFile, groups: list[int], columns: list[str], step: int
) -> pa.Table:
    read = partial(reader.read_row_groups, groups, use_threads=False)
    if len(columns) <= step:
        return read(columns)
    parts = [read(columns[start : start + step]) for start in range(0, len(columns), step)]
    schema = pa.schema(field for part in parts for field in part.schema)
    return pa.table([array for part in parts for array in part.columns], schema=schema)


def _require_rows(found: int, expected: int) -> None:
    if found != expected:
        raise pa.ArrowInvalid(f"found {found:,} rows where its footer promises {expected:,}")


def _repeated(value: Any, type_: pa.DataType, n_rows: int) -> pa.DictionaryArray:
    if value is None:  # Arrow cannot join dictionaries that hold a null
        return pa.nulls(n_rows, pa.dictionary(pa.int32(), type_))
    return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int32), pa.array([value], type_))


def _check_columns(
    request: _Request, stored: pa.Schema, wanted: list[str], file: File
) -> list[str]:
    """Refuse a file that disagrees with the first one, and list its text columns."""
    if stored.equals(request.schema):  # the usual case, which matters when files are tiny
        return request.text
    types = dict(zip(stored.names, stored.types))
    if len(types) < len(stored):
        raise ValueError(f"{file.name} has two columns of one name. Write it with distinct ones.")
    advice = "Leave that column out with exclude=[...], or scan the files that agree."
    if absent := [name for name in wanted if name not in types]:
        raise ValueError(
            f"{file.name} has no column {absent[0]!r}, unlike the first file. {advice}"
        )
    extra = [] if request.known is None else [name for name in types if name not in request.known]
    index = _index_columns(stored) if extra else []
    if extra := [name for name in extra if name not in index]:
        raise ValueError(
            f"{file.name} has a column {extra[0]!r} that the first file lacks. List the features "
            "with columns=[...], or scan the files that agree."
        )
    text = []
    for name, expected in zip(request.schema.names, request.schema.types):
        found = types.get(name, expected)
        if found != expected and name not in request.labels and _conflict(found, expected):
            raise ValueError(
                f"Column {name!r} is {found} in {file.name} but {expected} in the first file. "
                "Write it with one type, or leave it out with exclude=[...]."
            )
        if found in _STRINGS and name in types:
            text.append(name)
    return text


def _conflict(found: pa.DataType, expected: pa.DataType) -> bool:
    """Whether one holds numbers, say, and the other text. A column of nulls goes with any."""
    plain = (
        each.value_type if pa.types.is_dictionary(each) else each for each in (found, expected)
    )
    return len(set(map(kind_of_arrow, plain)) - {Kind.UNKNOWN}) > 1


def _row_groups(sizes: list[int], share: _Share, filters: Filters | None, source: Any) -> list[int]:
    starts, total = accumulate(sizes[:-1], initial=0), sum(sizes)
    groups = [
        n for n, start in enumerate(starts) if start * share.n_shares // total == share.number
    ]
    usable = filters and filters.loosened(
        lambda condition: condition[0] not in share.keys and _suits_statistics(condition)
    )
    if not usable or len(sizes) < 2:
        return groups
    import pyarrow.dataset

    try:
        fragment = pyarrow.dataset.ParquetFileFormat().make_fragment(source)
        possible = {group.id for group in fragment.subset(usable.expression()).row_groups}
    except pa.ArrowException:  # filtering the rows themselves says what is wrong
        return groups
    return [group for group in groups if group in possible]


def _suits_statistics(condition: Condition) -> bool:
    """A row group's range of values leaves out NaN and nulls, which these conditions can keep."""
    _, operator, wanted = condition
    if operator == "in" and isinstance(wanted, Collection):
        return not any(value is None or value != value for value in wanted)
    return operator not in ("!=", "not in")


def _hive_keys(files: Sequence[File]) -> pa.Table:
    """A row per file, with the values of its `key=value` folders."""
    folders = [file.path.removeprefix(file.root).split("/")[:-1] for file in files]
    pairs = [[folder.split("=", 1) for folder in each if "=" in folder] for each in folders]
    rows = [{unquote(key): unquote(value) for key, value in each} for each in pairs]
    columns = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        labels = [None if row.get(name) == HIVE_NULL else row.get(name) for row in rows]
        text = pa.array(labels, pa.string())
        is_whole = all(_is_plain_integer(label) for label in labels if label is not None)
        columns[name] = text.cast(pa.int64()) if is_whole else text
    return pa.table(columns)


def _is_plain_integer(label: str) -> bool:
    return label.removeprefix("-").isdecimal() and label.isascii() and len(label) < 19


def _index_columns(schema: pa.Schema) -> list[str]:
    """The columns in which pandas saved a frame's index."""
    described = json.loads((schema.metadata or {}).get(b"pandas", "{}"))
    return [name for name in described.get("index_columns", ()) if isinstance(name, str)]
