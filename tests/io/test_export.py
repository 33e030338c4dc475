"""Rows written to Parquet and CSV."""

import csv
import os
import weakref

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from pandas.testing import assert_frame_equal
from pyarrow.fs import LocalFileSystem

from daskselect.io.base import Request
from daskselect.io.export import write_columns, write_tables
from daskselect.io.files.listing import find_files
from daskselect.io.readers import open_reader

READERS = {
    "a.parquet": pd.read_parquet,
    "a.csv": pd.read_csv,
    "a.TSV": lambda path: pd.read_csv(path, sep="\t"),
}
every_format = pytest.mark.parametrize("name", READERS)
ONE = pa.table({"a": [1.5]})


@every_format
def test_tables_of_widening_types_become_one_file(tmp_path, name):
    tables = [
        pa.table({"id": pa.array([1, 2], "int8"), "town": [None, None], "p": [-1 / 3, np.nan]}),
        pa.table({"id": [300], "town": pa.array(['é, "x"\n']).dictionary_encode(), "p": [1e-300]}),
        pa.table({"p": pa.array([None], "float32"), "id": [0.5], "town": ["b"]}),
    ]
    assert write_tables(iter(tables), tmp_path / name) == 4
    expected = {
        "id": [1, 2, 300, 0.5],
        "town": [None, None, 'é, "x"\n', "b"],
        "p": [-1 / 3, np.nan, 1e-300, np.nan],
    }
    assert_frame_equal(READERS[name](tmp_path / name), pd.DataFrame(expected), rtol=1e-15, atol=0)


@every_format
def test_a_lone_column_keeps_its_gaps_and_an_empty_table_its_names(tmp_path, name):
    write_tables([pa.table({"p": [1.5, None, np.nan]})], tmp_path / name)
    assert_frame_equal(READERS[name](tmp_path / name), pd.DataFrame({"p": [1.5, None, None]}))
    assert write_tables([ONE[:0]], tmp_path / name) == 0
    assert list(READERS[name](tmp_path / name)) == ["a"]


@every_format
def test_tables_are_let_go_and_a_failure_keeps_the_earlier_file(tmp_path, name):
    def tables():
        made = []
        for _ in range(6):
            made.append(weakref.ref(values := np.zeros(100)))
            yield pa.table({"a": values})
            assert sum(each() is not None for each in made) <= 3
        raise KeyError

    (tmp_path / name).write_text("earlier")
    with pytest.raises(KeyError):
        write_tables(tables(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_floats_are_not_dictionary_encoded(tmp_path):
    write_tables([pa.table({"p": [0.5], "town": ["a"]})], tmp_path / "a.parquet")
    group = pq.read_metadata(tmp_path / "a.parquet").row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(2)] == [False, True]


@pytest.mark.parametrize("type_", ["string", "string_view", "binary", "coded"])
def test_text_is_no_formula_in_a_spreadsheet(tmp_path, type_):
    formulas, plain = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t1", " =1"], ["a=b", "-5", "02134"]
    text = pa.array(formulas + plain)
    text = text.dictionary_encode() if type_ == "coded" else text.cast(type_)
    write_tables([pa.table({"=name": text, "n": [-1.5] * 9})], tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="") as file:
        cells, numbers = zip(*csv.reader(file))
    assert list(cells) == [f"'{each}" for each in ["=name", *formulas]] + plain
    assert set(numbers[1:]) == {"-1.5"}


@pytest.mark.parametrize("name", ["a.xlsx", "a.csv.gz", "a.json"])
def test_another_format_is_refused(tmp_path, name):
    with pytest.raises(ValueError, match="cannot be written as"):
        write_tables([ONE], tmp_path / name)


def test_a_copy_keeps_categories(tmp_path):
    frame = pd.DataFrame({"g": pd.Categorical([3, 1]), "h": pd.Categorical(["b", "a"], ["b", "a"])})
    frame.assign(t=["u", "v"]).to_parquet(tmp_path / "a.parquet")
    reader = open_reader(find_files(tmp_path), {})
    write_columns(reader, Request(["g", "h", "t"]), tmp_path / "b.parquet")
    types = open_reader(find_files(tmp_path / "b.parquet"), {}).schema.types
    assert list(map(pa.types.is_dictionary, types)) == [True, True, False]
    assert_frame_equal(*(pd.read_parquet(tmp_path / f"{name}.parquet") for name in "ab"))


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is full")
def test_a_failed_write_names_the_file():
    with pytest.raises(OSError, match=r"Cannot write /dev/full .*No space left"):
        write_tables([ONE], "/dev/full")


class Hadoop(ArrowFSWrapper):
    """Arrow's own file system behind fsspec, as HDFS is."""

    protocol = "hadoop"

    def __init__(self, **options):
        super().__init__(LocalFileSystem(), **options)


def test_a_file_system_without_transactions(tmp_path, monkeypatch):
    fsspec.register_implementation("hadoop", Hadoop, clobber=True)
    for n_rows in (1, 2):
        write_tables([ONE] * n_rows, f"hadoop://{tmp_path}/a.csv")
    monkeypatch.setattr("shutil.copyfileobj", lambda *_: 1 / 0)
    with pytest.raises(OSError, match=r"Cannot write hadoop.*a\.csv"):
        write_tables([ONE], f"hadoop://{tmp_path}/a.csv")
    assert [path.read_text() for path in tmp_path.iterdir()] == ['"a"\n1.5\n1.5\n']
