"""Dask arrays and frames, paired with their vectors so that each partition is read once."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from typing import Any

import dask
import dask.array as da
import numpy as np
import pandas as pd
import scipy.sparse
from dask.array.dispatch import concatenate_lookup
from dask.core import flatten

from ...compat import dask_meta, share_source, shuffles_in
from ...io.base import Request
from ...io.tables.containers import is_frame, is_lazy, name_of, to_table
from ...io.tables.table import Table
from ..running.tasks import Tasks
from ..running.version_check import VersionChecked
from .direct import direct_tasks
from .memory import require_same_length, shuffled_error, with_vectors
from .source import ContainerSource, Work


class LazySource(ContainerSource):
    def __init__(self, X: Any) -> None:
        super().__init__(X)
        self.n_rows = None if is_frame(X) or np.isnan(X.shape[0]) else int(X.shape[0])

    def tasks(self, work: Work, request: Request) -> Tasks:
        if direct := direct_tasks(self.X, work, request):
            return direct
        # Dask fuses files when it reads fewer columns, which would move rows to other folds.
        X = project(self.X, request.columns) if is_frame(self.X) and not request.cut_for else self.X
        tasks = _tasks(X, work, request, is_sorted=False)
        if not (n_shuffles := shuffles_in(tasks.graph)):
            return tasks
        for name, vector in request.vectors.items():
            if not (is_lazy(vector) and _shuffles_of(vector) == _shuffles_of(X) == n_shuffles):
                raise shuffled_error(name)
        return _tasks(X, work, request, is_sorted=True) if request.cut_for else tasks


def _shuffles_of(data: Any) -> int:
    return shuffles_in((data if isinstance(data, da.Array) else data.optimize()).__dask_graph__())


def _tasks(X: Any, work: Work, request: Request, is_sorted: bool) -> Tasks:
    count, vectors = X.npartitions if is_frame(X) else X.numblocks[0], [*request.vectors.values()]
    are_lazy = {name: is_lazy(vector) for name, vector in request.vectors.items()}
    read = partial(_read_partition, request.columns, are_lazy, is_sorted)
    if is_frame(X) and all(_is_series(each) and _same_partitions(X, each) for each in vectors):
        scan = VersionChecked(partial(_on_partition, work=partial(work, count), read=read))
        with suppress(TypeError):  # Dask cannot optimise Parquet columns beside their own index
            results = map_frames(scan, X, *vectors, meta=(None, object), token="scan").optimize()
            return Tasks(dict(results.__dask_graph__()), results.__dask_keys__())
    rows, *vectors = _as_aligned_arrays(X, request.vectors)
    numbers = da.arange(rows.numblocks[0], chunks=1)
    pairs = [part for each in (numbers, *vectors) for part in (each, "i")]
    results = da.blockwise(
        VersionChecked(partial(_on_block, partial(work, count), read)),
        "i",
        *(rows, "ij"[: rows.ndim], *pairs),
        align_arrays=False,
        meta=np.empty(0, object),
        token="scan",
    )
    keys = list(flatten(results.__dask_keys__()))
    return Tasks(dict(results.__dask_optimize__(results.dask, keys)), keys)


def map_frames(function: Any, *frames: Any, meta: Any, **options: Any) -> Any:
    """Map over partitions as one expression, which the optimiser cannot pair wrongly."""
    import dask.dataframe as dd

    return dd.map_partitions(
        function, *frames, meta=meta, enforce_metadata=False, transform_divisions=False, **options
    )


def map_rows(
    function: Any, array: da.Array, width: int | None = None, meta: Any = None
) -> da.Array:
    """Map over whole rows, to one number each or to `width` columns."""
    shape = {} if width is None else {"k": width}
    meta = dask_meta(array) if meta is None else meta
    on_blocks = partial(_on_joined_blocks, function)
    return da.blockwise(on_blocks, ["i", *shape], array, "ij", new_axes=shape, meta=meta)


def project(frame: Any, names: Collection[str]) -> Any:
    """The named columns of a Dask frame, in its order."""
    wanted = set(names)
    return take_columns(frame, [i for i, c in enumerate(frame.columns) if name_of(c) in wanted])


def take_columns(X: Any, positions: list[int]) -> Any:
    """Select lazily, so that a reader of columnar files can skip the rest."""
    if positions == list(range(len(X.columns) if is_frame(X) else X.shape[1])):
        return X
    if not is_frame(X):
        return map_rows(itemgetter((slice(None), positions)), X, width=len(positions))
    labels = X.columns[positions].tolist()
    try:
        projected = X[labels]
        projected.optimize(fuse=False)
    except (ValueError, KeyError):  # Dask cannot push a projection through dask-ml's scalers
        return map_frames(_take_columns, X, meta=dask_meta(X)[labels], labels=labels)
    return projected


def _join_blocks(blocks: list[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(scipy.sparse.issparse, blocks)):
        return scipy.sparse.hstack(blocks, format="csr")
    return concatenate_lookup.dispatch(type(blocks[0]))(blocks, axis=1)  # it keeps masks


def _on_joined_blocks(function: Any, blocks: list[Any]) -> Any:
    return function(_join_blocks(blocks))


def _take_columns(partition: pd.DataFrame, labels: list[Any]) -> pd.DataFrame:
    return partition[labels]


def _on_partition(*parts: Any, work: Any, read: Any, partition_info: dict[str, Any]) -> Any:
    return work(number := partition_info["number"], [read(number, *parts)])


def _on_block(work: Any, read: Any, rows: Any, numbers: np.ndarray, *vectors: Any) -> Any:
    rows = _join_blocks(rows) if isinstance(rows, list) else rows
    return work(number := int(numbers[0]), [read(number, rows, *vectors)])


def _read_partition(
    columns: Sequence[str],
    are_lazy: Mapping[str, bool],
    is_sorted: bool,
    number: int,
    rows: Any,
    *vectors: Any,
) -> Table:
    for (name, was_lazy), vector in zip(are_lazy.items(), vectors):
        require_same_length(rows, vector, name, f" in partition {number}")
        is_indexed = is_frame(rows) and isinstance(vector, pd.Series)
        if is_indexed and not _match(rows.index, vector.index, was_lazy):
            raise ValueError(
                f"X and {name} have different indexes in partition {number}, so their rows may "
                f"not match. Make {name} a column of X and pass its name, or take both from one "
                "frame, after any split, sort or shuffle (from_pandas sorts)."
            )
    table = with_vectors(to_table(rows, columns), dict(zip(are_lazy, vectors)))
    if is_sorted:  # by a hash of each row, so that a shuffle's order does not decide its fold
        hashes = (
            pd.util.hash_pandas_object(pd.DataFrame(each), False, categorize=False)
            for each in (*vectors, rows)
        )
        table = table.take(np.lexsort([each.to_numpy() for each in hashes]))
    return table


def _match(own: pd.Index, other: pd.Index, was_lazy: bool) -> bool:
    """Whether they are equal, or X's rows are merely counted from 0 in each file or block.

    A lazy vector must then be counted too. If it has gaps, `from_pandas` may have sorted it.
    """
    if own.dtype.kind == "O" and own.dtype != other.dtype:  # Dask turns text into Arrow strings
        own, other = own.astype(object), other.astype(object)
    if own.equals(other):
        return True
    if own.dtype.kind != "i" or not other.is_monotonic_increasing:
        return False
    if was_lazy and not (other.dtype.kind == "i" and np.all(np.diff(other) == 1)):
        return False
    labels = own.to_numpy()
    return bool(np.all((labels == 0) | (np.diff(labels, prepend=-1) == 1)))


def _is_series(vector: Any) -> bool:
    return is_lazy(vector) and not isinstance(vector, da.Array)


def _same_partitions(frame: Any, series: Any) -> bool:
    """Whether they share a source, or else are cut alike even after Dask has fused their files."""
    if share_source(frame, series):
        return True
    both = frame, series, frame.optimize(), series.optimize()
    return len({each.npartitions for each in both}) == 1 and frame.divisions == series.divisions


def _as_aligned_arrays(X: Any, vectors: Mapping[str, Any]) -> list[da.Array]:
    """X and the vectors in matching chunks of rows. Frames stay frames inside their chunks."""
    rows = _as_array(X)
    aligned = {}
    for name, vector in vectors.items():
        is_indexed = is_frame(X) and (_is_series(vector) or isinstance(vector, pd.Series))
        vector = _as_array(vector) if is_lazy(vector) else vector
        unknown = np.isnan(rows.shape[0]) or np.isnan(vector.shape[0])
        if unknown and is_lazy(vector) and vector.numblocks[0] == rows.numblocks[0]:
            aligned[name] = vector  # each task checks the lengths
            continue
        if unknown:
            warnings.warn(
                f"X and {name} are partitioned differently, so their rows are counted first, "
                "which is one more read. Take both from one Dask frame to avoid it.",
                stacklevel=2,
            )
            rows, vector = _with_lengths(rows), _with_lengths(vector)
        require_same_length(rows, vector, name)
        aligned[name] = _cut_like(rows, vector, np.asanyarray)
        if is_indexed:  # the index goes along, for each task to check
            index = _cut_like(rows, vector, _labels)
            aligned[name] = da.map_blocks(pd.Series, aligned[name], index, meta=np.empty(0, object))
    return [rows, *aligned.values()]


def _cut_like(rows: da.Array, vector: Any, take: Any) -> da.Array:
    """What `take` gives of the vector, in the chunks of the rows."""
    if not is_lazy(vector):
        return da.from_array(take(vector), rows.chunks[:1], name=False)
    return vector.map_blocks(take, meta=dask_meta(vector)).rechunk(rows.chunks[:1])


def _labels(series: pd.Series) -> np.ndarray:
    return series.index.to_numpy()


def _as_array(data: Any) -> da.Array:
    if isinstance(data, da.Array):
        return data
    data = data.optimize()
    chunks = ((np.nan,) * data.npartitions,)
    return da.Array(
        dict(data.__dask_graph__()), data.__dask_keys__()[0][0], chunks, meta=np.empty(0, object)
    )


def _with_lengths(array: Any) -> Any:
    if not np.isnan(array.shape[0]):
        return array
    blocks = array.to_delayed().reshape(array.numblocks[0], -1)[:, 0]
    lengths = dask.compute(*(block.shape[0] for block in blocks))
    return da.Array(array.dask, array.name, (lengths, *array.chunks[1:]), meta=dask_meta(array))
