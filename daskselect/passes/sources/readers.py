"""Rows in files and streams: run a reader's partitions as tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa
from dask.task_spec import Task

from ...io.base import TRAITS, Partition, Reader, Request
from ...io.sizes import efficient_bytes
from ...io.tables.columns import ArrowColumns
from ...io.tables.kinds import Kind, kind_of_arrow, time_zone_of
from ...io.tables.table import Table
from ..running.tasks import Tasks, new_keys
from ..running.version_check import VersionChecked
from .source import Source, Work

MIN_CHUNK_BYTES = 16 * 2**20  # tables smaller than this are joined before they are summarised


class ReaderSource(Source):
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.kinds = dict(zip(reader.schema.names, map(kind_of_arrow, reader.schema.types)))
        vars(self).update({name: getattr(reader, name) for name in TRAITS})

    def time_zone(self, name: str) -> str | None:
        return time_zone_of(self.reader.schema.field(name).type)

    def tasks(self, work: Work, request: Request) -> Tasks:
        partitions = self.partitions(request)
        read, keys = (
            VersionChecked(partial(_work_on, work, partitions)),
            new_keys("scan", len(partitions)),
        )
        return Tasks({k: Task(k, read, k[1]) for k in keys}, keys, self.is_local)

    def partitions(self, request: Request) -> list[Callable[[], Iterator[Table]]]:
        """Each task's share of the rows, in order."""
        columns = request.columns
        ordered = {name for name in columns if self.kinds[name] is Kind.CATEGORY}
        ordered.difference_update(self.folder_columns)
        read = partial(_read_partition, frozenset(columns) - ordered, request.width)
        return [partial(read, partition) for partition in self.reader.partitions(request)]


def _work_on(work: Work, partitions: Sequence[Callable[[], Iterator[Table]]], number: int) -> Any:
    return work(len(partitions), number, partitions[number]())


def _read_partition(text: frozenset[str], width: int, partition: Partition) -> Iterator[Table]:
    def as_table(table: pa.Table) -> Table:
        return Table(len(table), [ArrowColumns(table)], text)

    return map(as_table, _joined(partition(), width))  # `map` keeps no table alive


def _joined(tables: Iterable[pa.Table], width: int) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    n_rows = 0
    for table in tables:
        if waiting and not table.schema.equals(waiting[0].schema, check_metadata=True):
            yield pa.concat_tables(waiting)
            waiting, n_rows = [], 0
        waiting.append(table)
        n_rows += len(table)
        if 8 * width * n_rows >= max(MIN_CHUNK_BYTES, efficient_bytes(width)):
            yield pa.concat_tables(waiting)
            waiting, n_rows = [], 0
        del table  # or it would stay in memory while the next one is read
    if waiting:
        yield pa.concat_tables(waiting)
