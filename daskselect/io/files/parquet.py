"""Share Parquet files out among tasks. As a rule the client opens one footer."""

from __future__ import annotations

import base64
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import inf

import pyarrow as pa
import pyarrow.parquet as pq

from ..base import ExpectedColumns, Partition, Reader, Request, index_columns_of
from ..formats import PROBING_THREADS
from ..sizes import share_out, task_bytes
from ..tables.containers import require_unique
from ..tables.filters import Filters
from ..tables.kinds import Kind, kind_of_arrow
from .file import File
from .row_groups import ScanOptions, Split, opened, read_splits

OPENING_BYTES = 2**18  # opening a file costs about as much as reading this, however small it is
LEEWAY = 0.25  # how far a task may miss its size, since small files are not split
TYPE_SAMPLES = 8  # footers; a column may be empty in all of a million files
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")  # one that is written back the same, unlike 007


class ParquetReader(Reader):
    def __init__(
        self, files: Sequence[File], filters: Filters | None, excluded: Collection[str] | None
    ) -> None:
        for file in files:  # up to the first with rows: an empty one may lack columns or types
            with opened(file) as source:
                metadata = pq.read_metadata(source)
                stored = _schema_of(metadata)
                self.index_columns = index_columns_of(stored)
                require_unique(stored.names)
            if metadata.num_rows:
                break
        self._files, self._filters, self._excluded = files, filters, excluded
        self._first, self._footer = file, metadata
        self._keys = _folder_keys(files, stored.names)
        self.folder_columns = self._keys.column_names
        folders = [(f.name, pa.dictionary(pa.int32(), f.type)) for f in self._keys.schema]
        self.schema = self._with_types_for_nulls(pa.schema([*stored, *folders]))

    def partitions(self, request: Request) -> list[Partition]:
        costs = {n: max(self._files[n].size, OPENING_BYTES) for n in self._wanted_files()}
        limit = task_bytes(sum(costs.values()), request.width)
        folders, splits = self._keys.to_pydict(), []
        for number, cost in costs.items():
            file = self._files[number]
            keys = {name: values[number] for name, values in folders.items()}
            n_groups = self._footer.num_row_groups if file == self._first else cost
            n = max(1, min(round(cost / limit), n_groups))
            splits += [(Split(file, keys, part, n), inf if n > 1 else cost) for part in range(n)]
        batches = share_out(splits, (1 - LEEWAY) * limit, (1 + LEEWAY) * limit)
        expected = ExpectedColumns.of(self.schema, request, self._excluded)
        scan = ScanOptions(expected, self._filters, request.width, is_only_task=len(batches) == 1)
        return [partial(read_splits, scan, batch) for batch in batches]

    def names_by_file(self) -> dict[str, Collection[str]]:
        def names_in(file: File) -> list[str] | None:
            with opened(file) as source:
                footer = self._footer if file == self._first else pq.read_metadata(source)
                stored = footer.schema.to_arrow_schema().names
            return [*stored, *self.folder_columns] if footer.num_rows else None

        with ThreadPoolExecutor(PROBING_THREADS) as pool:
            found = zip(self._files, pool.map(names_in, self._files))
            return {file.name: names for file, names in found if names is not None}

    @property
    def filled_columns(self) -> set[str]:
        if not self._footer.num_rows:
            return set()
        chunks = map(self._footer.row_group(0).column, range(self._footer.num_columns))
        return {c.path_in_schema for c in chunks if c.is_stats_set and c.statistics.has_min_max}

    def _with_types_for_nulls(self, schema: pa.Schema) -> pa.Schema:
        """A column with no value in the first file may have no type there. Ask a few others."""
        numbers = self._wanted_files()
        for number in numbers[:: -(len(numbers) // TYPE_SAMPLES + 1)]:
            if pa.null() not in schema.types:
                break
            with opened(self._files[number]) as source:
                other = {field.name: field for field in _schema_of(pq.read_metadata(source))}
            schema = pa.schema(other.get(f.name, f) if f.type == pa.null() else f for f in schema)
        return schema

    def _wanted_files(self) -> Sequence[int]:
        on_folders = self._filters and self._filters.on(self.folder_columns)
        return on_folders.matching(self._keys).tolist() if on_folders else range(len(self._files))


def _schema_of(metadata: pq.FileMetaData) -> pa.Schema:
    """Arrow restores only categories of text, though the file tells of the others too."""
    schema = metadata.schema.to_arrow_schema()
    if saved := (metadata.metadata or {}).get(b"ARROW:schema"):
        fields = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(saved)))
        coded = {field.name for field in fields if pa.types.is_dictionary(field.type)}
    else:
        described = (schema.pandas_metadata or {}).get("columns", ())
        coded = {each["name"] for each in described if each["pandas_type"] == "categorical"}
    for position, field in enumerate(schema if coded else ()):
        if field.name in coded and kind_of_arrow(field.type) in (Kind.NUMBER, Kind.TIME):
            schema = schema.set(position, field.with_type(pa.dictionary(pa.int32(), field.type)))
    return schema


def _folder_keys(files: Sequence[File], stored: Collection[str]) -> pa.Table:
    """A row per file. Arrow's own guess at the types would turn 02134 into 2134."""
    rows, columns = [file.keys for file in files], {}
    for name in dict.fromkeys(name for row in rows for name in row if name not in stored):
        text = pa.array([row.get(name) for row in rows], pa.string())
        is_whole = all(map(_INTEGER.fullmatch, text.drop_null().unique().to_pylist()))
        columns[name] = text.cast(pa.int64()) if is_whole else text
    return pa.table(columns)
