"""Rows that another library produces: Arrow datasets and streams, Polars and DuckDB queries."""

from __future__ import annotations

import pickle
import re
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from .base import Partition, Reader, Request, index_columns_of
from .sizes import MIN_TASKS, table_rows
from .tables.containers import require_unique

MOST_PARTITIONS = 256  # more fragments than this share tasks
BATCH_ROWS = 2**16  # asked of the other library at once, which keeps a few batches ahead of us

# The steps of a query's plan that keep the order of the rows. Any other is taken to lose it.
_POLARS_STEP = re.compile(
    r"\s*(?:(?:Parquet|Csv|Ipc|NDJson) SCAN|DF |PROJECT|SELECT|WITH_COLUMNS|FILTER|FROM|SLICE"
    r"|ESTIMATED|ROW_INDEX|simple π|\[|$)"
)
_POLARS_REORDERING = re.compile(r"\.(?:unique|sample|shuffle|mode|value_counts|top_k|bottom_k)")
_DUCKDB_STEP = re.compile(
    r"Projection|Filter|(?:Seq|Parquet|Pandas) Scan|Read (?:Parquet|CSV).*", re.I
)

Batches = Callable[[list[str], int], Iterable[pa.RecordBatch | pa.Table]]
"""Gives some columns of some of the rows, in batches of about the size that is asked."""


@dataclass
class StreamReader(Reader):
    """Reads batches from another library. Each of `parts` is a task."""

    schema: pa.Schema
    parts: Sequence[Batches]
    reads_once: bool = False
    is_local: bool = True
    is_ordered: bool = True
    folder_columns: Collection[str] = ()

    def __post_init__(self) -> None:
        require_unique(self.schema.names)
        self.index_columns = index_columns_of(self.schema)

    def partitions(self, request: Request) -> list[Partition]:
        columns, n_rows = list(request.columns), table_rows(request.width)
        return [partial(_read, part, columns, n_rows) for part in self.parts]


def open_stream(X: Any) -> StreamReader | None:
    """A reader of X, without reading a row; None if X is in memory, or no stream at all."""
    if _is_instance(X, "polars", "LazyFrame"):
        return _of_polars(X)
    if _is_instance(X, "duckdb", "DuckDBPyRelation"):
        return _of_duckdb(X)
    if _is_instance(X, "pyarrow.dataset", "Dataset"):
        return _of_dataset(X)
    is_in_memory = isinstance(X, pa.Table | pa.RecordBatch | pa.ChunkedArray) or any(
        _is_instance(X, module, name)
        for module in ("pandas", "polars")
        for name in ("DataFrame", "Series")
    )
    if is_in_memory or not hasattr(type(X), "__arrow_c_stream__"):
        return None
    stream = X if isinstance(X, pa.RecordBatchReader) else pa.RecordBatchReader.from_stream(X)
    return StreamReader(stream.schema, [partial(_once, stream, threading.Lock())], reads_once=True)


def _is_instance(X: Any, module: str, name: str) -> bool:
    """`isinstance` without importing the package: if X comes from it, it is imported already."""
    return isinstance(X, getattr(sys.modules.get(module), name, ()))


def _read(part: Batches, columns: list[str], n_rows: int) -> Iterator[pa.Table]:
    """Tables of `n_rows`, so that the cuts depend on neither the batches nor the columns."""
    waiting: list[pa.Table] = []
    n_waiting = 0
    for batch in part(columns, min(n_rows, BATCH_ROWS)):
        waiting.append(pa.table(batch))
        n_waiting += len(batch)
        while n_waiting >= n_rows:
            joined = pa.concat_tables(waiting)
            waiting, n_waiting = [joined.slice(n_rows)], n_waiting - n_rows
            yield joined.slice(0, n_rows)
            del joined  # or it would stay in memory while the next one is read
    if n_waiting:
        yield pa.concat_tables(waiting)


def _once(
    stream: pa.RecordBatchReader, unread: threading.Lock, columns: list[str], n_rows: int
) -> Iterator[pa.RecordBatch]:
    advice = "Pass a new stream, or an Arrow dataset, a query or a file, which can be read again."
    if not unread.acquire(blocking=False):
        raise ValueError(f"The Arrow stream can be read only once, and it has been. {advice}")
    is_empty = True
    for batch in stream:
        is_empty = False
        yield batch.select(columns)
    if is_empty:
        raise ValueError(f"The Arrow stream has no rows, or has been read already. {advice}")


def _of_polars(frame: Any) -> StreamReader:
    polars, types = sys.modules["polars"], frame.collect_schema()
    if tuple(map(int, polars.__version__.split(".")[:2])) < (1, 37):
        raise ImportError(
            f"Polars {polars.__version__} ends a stream without a word when its query fails, so "
            "rows could be lost. Upgrade it to 1.37 or later, or pass the query's collect()."
        )

    def batches(columns: list[str], n_rows: int) -> Iterator[pa.Table]:
        chosen = frame.select(polars.nth([types.names().index(name) for name in columns]))
        return (batch.to_arrow() for batch in chosen.collect_batches(chunk_size=n_rows))

    plan = frame.explain(optimized=False)
    is_plain = all(map(_POLARS_STEP.match, plan.splitlines()))
    return StreamReader(
        polars.DataFrame(schema=types).to_arrow().schema,
        [batches],
        is_ordered=is_plain and not _POLARS_REORDERING.search(plan),
        folder_columns=[name for name, type_ in types.items() if type_ == polars.Categorical],
    )


def _of_duckdb(relation: Any) -> StreamReader:
    def batches(columns: list[str], n_rows: int) -> pa.RecordBatchReader:
        chosen = relation.project(", ".join('"' + c.replace('"', '""') + '"' for c in columns))
        return (getattr(chosen, "to_arrow_reader", None) or chosen.fetch_arrow_reader)(n_rows)

    empty = relation.limit(0)
    steps = re.findall(r"╭─ (.+?) [─┴]", plan := relation.explain())
    is_plain = bool(steps) and "Sample" not in plan and all(map(_DUCKDB_STEP.fullmatch, steps))
    setting = empty.aggregate("count(*), current_setting('preserve_insertion_order')")
    is_ordered = is_plain and setting.fetchall()[0][1]
    return StreamReader(pa.table(empty).schema, [batches], is_ordered=is_ordered)


def _of_dataset(dataset: Any) -> StreamReader:
    # Arrow shows a filtered dataset's fragments and filter only under private names. Without
    # them, and for any subclass, which may leave out rows in its own way, it scans for us.
    is_plain = type(dataset) is sys.modules["pyarrow.dataset"].FileSystemDataset
    if not (is_plain and hasattr(dataset, "_scan_options") and hasattr(dataset, "_get_fragments")):
        return StreamReader(dataset.schema, [partial(_scanned, dataset)])
    condition = dataset._scan_options.get("filter")
    fragments = list(dataset._get_fragments(condition))
    if len(fragments) < MIN_TASKS:
        fragments = [part for each in fragments for part in _split(each, dataset.schema, condition)]
    step = len(fragments) // MOST_PARTITIONS + 1
    shares = [fragments[start : start + step] for start in range(0, len(fragments) or 1, step)]
    has_keys = getattr(dataset.partitioning, "dictionaries", None)
    return StreamReader(
        dataset.schema,
        [partial(_fragment_batches, share, dataset.schema, condition) for share in shares],
        is_local=not _pickles(fragments[:1]),
        folder_columns=dataset.partitioning.schema.names if has_keys else (),
    )


def _scanned(source: Any, columns: list[str], n_rows: int, **options: Any) -> Any:
    ahead = {"batch_readahead": 1, "fragment_readahead": 1}
    return source.to_batches(columns=columns, batch_size=n_rows, **ahead, **options)


def _fragment_batches(
    fragments: list[Any], schema: pa.Schema, condition: Any, columns: list[str], n_rows: int
) -> Iterator[pa.RecordBatch]:
    for part in (part for each in fragments for part in _split(each, schema, condition)):
        yield from _scanned(part, columns, n_rows, schema=schema, filter=condition)


def _split(fragment: Any, schema: pa.Schema, condition: Any) -> list[Any]:
    """One fragment a row group, or Arrow would read all of a Parquet file ahead."""
    can_split = hasattr(fragment, "split_by_row_group")
    return fragment.split_by_row_group(condition, schema) if can_split else [fragment]


def _pickles(value: Any) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:  # a file system written in Python may fail in any way
        return False
    return True
