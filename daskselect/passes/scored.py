"""Predictions for the rows of files, as tables to write, beside columns that are carried over."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..io.base import Request
from ..io.tables.table import Table
from ..linalg.lapack import Floats
from ..model.predictor import Predictor
from .predictions import Irregular, predict_table
from .running.streaming import stream
from .sources.readers import ReaderSource

# The first of these that holds every digit is the type of numbers that are carried over from text.
EXACT_TYPES = {
    pa.int64(): r"^(0|-?[1-9]\d{0,17})$",
    pa.float64(): r"^-?(0|[1-9]\d{0,14})(\.\d{1,20})?(e-\d+)?$",
}


class Scored(NamedTuple):
    table: pa.Table  # the carried columns, and then the predictions
    irregular: Irregular
    n_blank: int  # the rows that lack a prediction
    n_empty: int  # those with no value in any column that was read

    @property
    def nbytes(self) -> int:
        return self.table.nbytes


def scored_tables(
    predictor: Predictor,
    unseen: str,
    source: ReaderSource,
    carried: Sequence[str],
    progress: bool | None,
) -> Generator[Scored]:
    """The expected values, or the probabilities of the event, in the order of the rows."""
    word, targets = "probability" if predictor.outcome.classes else "prediction", predictor.targets
    names = [f"{target}_{word}" for target in targets] if targets[1:] else [word]
    while not set(names).isdisjoint(carried):
        names = [f"{name}_" for name in names]
    columns, schema = predictor.columns, source.reader.schema
    copied = [name for name in carried if name not in columns]
    read, labels = [*columns, *copied] or schema.names[:1], {*predictor.labels, *copied}
    digits = {c for c in carried if c in labels and schema.field(c).type == pa.float64()}
    partitions = source.partitions(Request(read, labels, carried=copied, keeps_blank_rows=True))
    predict = partial(predict_table, predictor, unseen, counts_unusable=True)
    score = partial(_score, predict, carried, digits, names)
    work = partial(_on_partition, score, partitions)
    return stream(work, len(partitions), source.is_local, progress, "Predicting")


def _on_partition(
    score: Callable[[Table], Scored],
    partitions: Sequence[Callable[[], Iterator[Table]]],
    number: int,
) -> Iterator[Scored]:
    return map(score, partitions[number]())


def _score(
    predict: Callable[[Table], tuple[Floats, Irregular]],
    carried: Sequence[str],
    digits: Collection[str],
    names: Sequence[str],
    table: Table,
) -> Scored:
    values, irregular = predict(table)
    columns = {each: table.column(each) for each in carried}
    columns |= {each: _as_numbers(columns[each]) for each in digits}
    columns |= {name: pa.array(each, from_pandas=True) for name, each in zip(names, values.T)}
    n_blank = int(np.isnan(values).any(axis=1).sum())
    return Scored(pa.table(columns), irregular, n_blank, _count_empty(table))


def _count_empty(table: Table) -> int:
    columns = [table.column(name) for group in table.groups for name in group.names]
    if not all(column.null_count for column in columns):
        return 0
    return pc.sum(reduce(pc.and_, map(pc.is_null, columns))).as_py()


def _as_numbers(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Codes such as 007 stay text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    for kind, pattern in EXACT_TYPES.items() if pa.types.is_string(column.type) else ():
        if pc.all(pc.match_substring_regex(column, pattern), min_count=0).as_py():
            return column.cast(kind)
    return column
