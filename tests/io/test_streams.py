"""Arrow datasets and streams, and the queries of Polars and DuckDB."""

import pickle
import subprocess
import sys

import deltalake
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from servers import sample

from daskselect.io import streams
from daskselect.io.base import Request
from daskselect.io.files.listing import find_files
from daskselect.io.streams import open_stream

ODD = '^a "b".*$'  # a pattern to Polars, and a broken name to SQL
FRAME = sample(300).assign(**{"k": np.arange(300) % 3, "town": ["u", "v"] * 150, ODD: 1.5})


@pytest.fixture(autouse=True)
def small_tables(monkeypatch):
    monkeypatch.setattr(streams, "table_rows", lambda width: 70)


@pytest.fixture
def path(tmp_path):
    FRAME.to_parquet(tmp_path / "a.parquet", row_group_size=100)
    return str(tmp_path / "a.parquet")


@pytest.fixture
def database():
    with duckdb.connect() as connection:
        yield connection


class Foreign:
    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.to_reader(33).__arrow_c_stream__(requested_schema)


def tables_of(reader, columns):
    partitions = reader.partitions(Request(columns))
    partitions = partitions if reader.is_local else pickle.loads(pickle.dumps(partitions))
    return [table for partition in partitions for table in partition()]


def rows_of(reader, columns):
    return pa.concat_tables(tables_of(reader, columns)).to_pydict()


SOURCES = {  # each with reads_once and is_local
    "polars": (lambda path, _: pl.scan_parquet(path), False, True),
    "duckdb": (lambda path, database: database.read_parquet(path), False, True),
    "dataset": (lambda path, _: ds.dataset(path), False, False),
    "in memory": (lambda *_: ds.dataset(pa.table(FRAME)), False, True),
    "union": (lambda path, _: ds.dataset([ds.dataset(path)]), False, True),
    "reader": (lambda *_: pa.table(FRAME).to_reader(200), True, True),
    "foreign": (lambda *_: Foreign(pa.table(FRAME)), True, True),
}


@pytest.mark.parametrize("source", SOURCES)
def test_the_wanted_columns_come_in_order_and_in_bounded_tables(path, database, source):
    make, reads_once, is_local = SOURCES[source]
    reader, columns = open_stream(make(path, database)), ["y", ODD, "town"]
    assert (reader.reads_once, reader.is_local, reader.is_ordered) == (reads_once, is_local, True)
    assert reader.schema.names == list(FRAME)
    tables = tables_of(reader, columns)
    assert list(map(len, tables)) == ([70, 70, 70, 70, 20] if is_local else [70, 30] * 3)
    assert pa.concat_tables(tables).schema.types == [reader.schema.field(c).type for c in columns]
    assert pa.concat_tables(tables).to_pydict() == FRAME[columns].to_dict("list")
    if reads_once:
        with pytest.raises(ValueError, match="only once"):
            tables_of(reader, columns)
    else:
        assert rows_of(reader, ["x0"]) == {"x0": FRAME.x0.tolist()}


def test_a_stream_is_read_no_further_than_needed_and_not_twice():
    made, table = [], pa.table(FRAME)
    batches = (made.append(1) or batch for batch in table.to_batches(10))
    stream = pa.RecordBatchReader.from_batches(table.schema, batches)
    (partition,) = open_stream(stream).partitions(Request(["y"]))
    assert not made
    assert [len(made) for _ in partition()] == [7, 14, 21, 28, 30]
    with pytest.raises(ValueError, match="read already"):
        tables_of(open_stream(stream), ["y"])


def test_what_is_in_memory_is_no_stream():
    table = pa.table(FRAME)
    frames = FRAME, FRAME.y, table, table["y"], table.to_batches()[0], pl.from_arrow(table)
    assert [open_stream(X) for X in (*frames, np.ones((2, 2)), "a.csv", None)] == [None] * 9


def test_no_package_is_imported_for_the_user():
    code = (
        "import sys; from daskselect.io.streams import open_stream; open_stream([]); "
        "assert not {'polars', 'duckdb', 'deltalake'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_polars_that_hides_failures_is_refused(path, monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.36.1")
    with pytest.raises(ImportError, match=r"Upgrade it to 1\.37"):
        open_stream(pl.scan_parquet(path))


def test_other_columns_are_not_computed(path, database):
    lazy = pl.scan_parquet(path).with_columns(bad=pl.col("town").cast(pl.Int64))
    relation = database.read_parquet(path).project("y, town::INT AS bad")
    for X in (lazy, relation):
        assert rows_of(open_stream(X), ["y"]) == {"y": FRAME.y.tolist()}
        with pytest.raises(Exception, match=r"(?i)conver"):
            rows_of(open_stream(X), ["bad"])


@pytest.mark.parametrize(
    ("step", "is_ordered"),
    [
        (lambda f: f.filter(pl.col("y") > 0).with_columns(z=pl.col("x0").exp()).drop("k"), True),
        (lambda f: f.collect().lazy().head(9), True),
        (lambda f: f.join(f, on="k"), False),
        (lambda f: f.group_by("k").len(), False),
        (lambda f: f.unique(), False),
        (lambda f: f.sort("k"), False),
        (lambda f: f.select(pl.col("k").unique()), False),
    ],
)
def test_which_polars_queries_keep_their_order(path, step, is_ordered):
    assert open_stream(step(pl.scan_parquet(path).select("x0", "k", "y"))).is_ordered is is_ordered


@pytest.mark.parametrize(
    ("query", "is_ordered"),
    [
        ("SELECT y + 1 FROM t WHERE x0 > x1", True),
        ("FROM t JOIN t AS u USING (k)", False),
        ("FROM grouped", False),
        ("FROM t ORDER BY k", False),
        ("FROM t USING SAMPLE 10%", False),
    ],
)
def test_which_duckdb_queries_keep_their_order(path, database, query, is_ordered):
    database.read_parquet(path).create("t")
    database.execute("CREATE VIEW grouped AS SELECT k, sum(y) FROM t GROUP BY k")
    assert open_stream(database.sql(query).project("1 AS one")).is_ordered is is_ordered
    database.execute("SET preserve_insertion_order = false")
    assert not open_stream(database.table("t")).is_ordered


def test_only_an_enum_has_an_order_of_its_levels():
    types = {"a": pl.Categorical, "b": pl.Enum(["v", "u"])}
    reader = open_stream(pl.LazyFrame({"a": ["v", "u"], "b": ["u", "v"]}, types))
    assert list(reader.folder_columns) == ["a"]
    assert all(map(pa.types.is_dictionary, reader.schema.types))
    assert rows_of(reader, ["a", "b"]) == {"a": ["v", "u"], "b": ["u", "v"]}


@pytest.mark.parametrize("form", ["parquet", "ipc", "csv"])
@pytest.mark.parametrize("most", [1, 256])
def test_a_dataset_keeps_its_filter_and_its_partitions(tmp_path, monkeypatch, form, most):
    monkeypatch.setattr(streams, "MOST_PARTITIONS", most)
    options = {"format": form, "partitioning": ["k"], "partitioning_flavor": "hive"}
    ds.write_dataset(pa.table(FRAME), tmp_path, **options)
    dataset = ds.dataset(tmp_path, format=form, partitioning="hive")
    reader = open_stream(dataset.filter(ds.field("k") > 0).filter(ds.field("x0") > 0))
    assert len(reader.partitions(Request(["y"]))) == min(most, 2)
    expected = FRAME.query("k > 0 and x0 > 0").sort_values("k", kind="stable")
    assert rows_of(reader, ["y", "k"]) == expected[["y", "k"]].to_dict("list")
    assert tables_of(open_stream(dataset.filter(ds.field("k") > 5)), ["y"]) == []


def test_a_delta_table_after_a_delete(tmp_path):
    frame = FRAME[["x0", "y", "k"]]
    deltalake.write_deltalake(tmp_path, pa.table(frame), partition_by=["k"])
    deltalake.DeltaTable(tmp_path).delete("x0 < 0 OR k = 1")
    reader = open_stream(deltalake.DeltaTable(tmp_path).to_pyarrow_dataset())
    found = pd.DataFrame(rows_of(reader, ["y", "k"])).sort_values("y")
    expected = frame.query("x0 >= 0 and k != 1").sort_values("y")
    assert found.to_dict("list") == expected[["y", "k"]].to_dict("list")
    assert len(reader.partitions(Request(["y"]))) == 2
    with pytest.raises(ValueError, match=r"is a Delta table.*to_pyarrow_dataset"):
        find_files(tmp_path / "k=0")
