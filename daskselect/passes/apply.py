"""Apply a fitted model to new data: lazy in, lazy out, and the same kind of container."""

from __future__ import annotations

import uuid
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from ..compat import dask_meta
from ..io.base import Request
from ..io.tables.containers import (
    as_container,
    column_names,
    is_frame,
    is_lazy,
    name_of,
    to_table,
)
from ..io.tables.table import Table
from ..messages import counted
from ..model.predictor import Predictor
from .matching import is_in_memory
from .predictions import about_unmodelled, about_unseen, predict_table
from .sources.memory import require_same_length, with_vectors
from .sources.readers import ReaderSource

CALLER = 5  # for warnings: the frame that called an estimator's `predict`

OnTable = Callable[[Table], np.ndarray]


def predict_rows(
    predictor: Predictor, rows: Any, vectors: Mapping[str, Any], unseen: str, finish: Any
) -> Any:
    """What `finish` makes of the predictions: a NumPy array, or a lazy Dask collection."""
    warns = is_in_memory(rows)  # a worker's warning would reach no one
    function = partial(_on_table, predictor, unseen, finish, warns)
    columns = [name for name in predictor.columns if name not in vectors]
    if is_in_memory(rows):
        for name, vector in vectors.items():
            require_same_length(rows, vector, name)
        return function(with_vectors(to_table(rows, columns), vectors))
    if vectors:
        raise ValueError("For a path or Dask data, give the offset or exposure as a column's name.")
    import dask.dataframe as dd

    from .sources import lazy

    empty = finish(_squeezed(np.empty((0, len(predictor.targets)))))
    if isinstance(rows, ReaderSource):
        columns = columns or list(rows.kinds)[:1]  # the rows must still be counted
        read = partial(_on_partition, function, empty)
        partitions = rows.partitions(Request(columns, predictor.labels, keeps_blank_rows=True))
        return dd.from_map(
            read, list(map(_Opaque, partitions)), meta=_as_pandas(empty), enforce_metadata=False
        )
    if is_frame(rows):
        meta = _as_pandas(empty, dask_meta(rows).index)
        return lazy.map_frames(
            _on_frame, lazy.project(rows, columns), meta=meta, of=function, columns=columns
        )
    width = empty.shape[1] if empty.ndim == 2 else None
    return lazy.map_rows(partial(_on_array, function, columns), rows, width, empty)


def _on_table(predictor: Predictor, unseen: str, finish: Any, warns: bool, table: Table) -> Any:
    means, irregular = predict_table(predictor, unseen, table)
    if irregular.unseen and warns:
        warnings.warn(about_unseen(irregular.unseen), stacklevel=CALLER)
    if (groups := irregular.unmodelled) and warns:
        rows = counted(groups.total() if predictor.by else table.n_rows, "row")
        warnings.warn(f"{about_unmodelled(groups)}, so NaN is given for {rows}.", stacklevel=CALLER)
    return finish(_squeezed(means))


def _squeezed(means: np.ndarray) -> np.ndarray:
    return means if means.shape[1] > 1 else means[:, 0]


class _Opaque:
    """A partition of a source, which Dask need not look into for a name."""

    def __init__(self, read: Any) -> None:
        self.read, self._token = read, uuid.uuid4().hex

    def __dask_tokenize__(self) -> str:
        return self._token


def _on_partition(function: OnTable, empty: np.ndarray, partition: _Opaque) -> Any:
    return _as_pandas(np.concatenate([empty, *map(function, partition.read())]))


def _on_frame(partition: pd.DataFrame, of: OnTable, columns: Sequence[str]) -> Any:
    return _as_pandas(of(to_table(partition, columns)), partition.index)


def _on_array(function: OnTable, columns: Sequence[str], block: Any) -> np.ndarray:
    return function(to_table(block, columns))


def _as_pandas(values: np.ndarray, index: Any = None) -> Any:
    return (pd.Series if values.ndim == 1 else pd.DataFrame)(values, index=index)


def take_columns(X: Any, names: Sequence[str]) -> Any:
    position = {name: number for number, name in enumerate(column_names(X))}
    positions = [position[name] for name in names]
    if is_lazy(X):
        from .sources import lazy

        return lazy.take_columns(X, positions)
    if is_frame(X):
        return X.iloc[:, positions]
    if isinstance(X, np.ndarray) and X.flags.c_contiguous:
        return X.take(positions, axis=1)  # indexing would cross the rows once for each column
    return (X.tocsr() if getattr(X, "format", "csr") not in ("csr", "csc") else X)[:, positions]


def restore_columns(X: Any, taken: Sequence[str], names: Sequence[Any]) -> Any:
    """Undo `take_columns`, with zeros for the columns that were left out."""
    if is_lazy(X):
        from .sources import lazy

        restore = partial(restore_columns, taken=taken, names=names)
        if is_frame(X):
            return lazy.map_frames(restore, X, meta=restore(dask_meta(X)))
        return lazy.map_rows(restore, X, width=len(names))
    if is_frame(X):
        label_of = {name_of(label): label for label in names}
        by_name = set(column_names(X)) == set(taken)
        labels = [label_of[name] for name in (column_names(X) if by_name else taken)]
        return X.set_axis(labels, axis=1).reindex(columns=names, fill_value=0)
    position = {name_of(label): number for number, label in enumerate(names)}
    positions = np.array([position[name] for name in taken], np.intp)
    if hasattr(X, "to_scipy_sparse"):  # a chunk from the `sparse` package must stay one
        return type(X)(restore_columns(as_container(X), taken, names))
    if scipy.sparse.issparse(X):
        X = X.tocsr()
        return type(X)((X.data, positions[X.indices], X.indptr), (X.shape[0], len(names)))
    restored = np.zeros((len(X), len(names)), X.dtype)
    restored[:, positions] = X
    return restored
