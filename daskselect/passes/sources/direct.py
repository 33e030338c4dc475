"""Read an untouched `dask.dataframe.read_parquet` frame through Arrow, and skip pandas."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from ...compat import parquet_files
from ...io.base import Request
from ...io.files.listing import File
from ...io.files.parquet import ParquetReader
from ...io.tables.containers import column_kinds
from ...io.tables.kinds import Kind
from ...io.tables.table import Table
from ..running.tasks import Tasks
from .readers import ReaderSource
from .source import Work


def direct_tasks(frame: Any, work: Work, request: Request) -> Tasks | None:
    """The tasks, if the frame and the vectors are just numeric columns of the same files."""
    found = [parquet_files(each) for each in (frame, *request.vectors.values())]
    if found[0] is None or any(each is None or each[1] != found[0][1] for each in found):
        return None
    fs, paths = found[0]
    files = [File(path, size, path, fs) for path, size in zip(paths, fs.sizes(paths))]
    source = ReaderSource(ParquetReader(files, filters=None, excluded=None))
    vectors = {name: vector.name for name, vector in request.vectors.items()}
    columns = list(dict.fromkeys([*request.columns, *vectors.values()]))
    # The two routes cut the rows differently, so with folds no choice of columns may switch route.
    deciding = [*columns, *(column_kinds(frame) if request.cut_for else ())]
    if any(source.kinds.get(name) is not Kind.NUMBER for name in deciding):
        return None
    return source.tasks(partial(_with_vectors, work, vectors), request._replace(columns=columns))


def _with_vectors(
    work: Work, vectors: Mapping[str, str], count: int, number: int, tables: Iterable[Table]
) -> Any:
    def with_vectors(table: Table) -> Table:
        return table.with_columns({name: table.column(own) for name, own in vectors.items()})

    return work(count, number, map(with_vectors, tables))
