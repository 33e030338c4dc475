"""The look at a raw table before the pass, and the filters that are typed as text."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import sample

from daskselect import scan
from daskselect.io import survey
from daskselect.io.base import Request
from daskselect.io.export import write_columns
from daskselect.io.files.listing import find_files
from daskselect.io.readers import open_reader

N = 5001
either_format = pytest.mark.parametrize("suffix", ["csv", "parquet"])


def saved(frame, path):
    getattr(frame, f"to_{path.suffix[1:]}")(path, index=False)
    return open_reader(find_files(path), {})


@either_format
@pytest.mark.parametrize(
    ("column", "holds"),
    [
        ([f"k{n}" for n in range(N)], "id-like text"),
        ([str(n) if n % 9 else f"A/{n}" for n in range(N)], "id-like text"),
        (None, "empty"),
        (np.nan, "empty"),
        (pd.array([None] * N, "string"), "empty"),
    ],
)
def test_columns_to_leave_out(tmp_path, suffix, column, holds):
    frame = sample(N).assign(c=column, count=range(N), town=np.resize(["a", "b"], N))
    reader = saved(frame, tmp_path / f"a.{suffix}")
    assert survey.unfit_columns(reader, list(frame)) == {"c": holds}


@either_format
def test_a_column_that_fills_late_stays(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 50)
    saved(sample().assign(late=np.nan), tmp_path / f"a.{suffix}")
    saved(sample().assign(late=1.5), tmp_path / f"b.{suffix}")
    assert survey.unfit_columns(open_reader(find_files(tmp_path), {}), ["x0", "late"]) == {}


def test_many_measurements_with_a_stray_word_are_no_ids(tmp_path):
    frame = pd.DataFrame({"a": ["oops", *map(str, np.arange(N) / 7)]})
    with pytest.raises(ValueError, match="numbers apart from 'oops'"):
        survey.unfit_columns(saved(frame, tmp_path / "a.parquet"), ["a"])


def test_long_labels_stay_coded(tmp_path):
    labels = pa.array([letter * 100_000 for letter in "abc"])
    column = pa.DictionaryArray.from_arrays(np.arange(4000, dtype="int32") % 3, labels)
    pq.write_table(pa.table({"g": column}), tmp_path / "a.parquet", store_schema=False)
    reader, usual = open_reader(find_files(tmp_path), {}), pa.default_memory_pool()
    pa.set_memory_pool(pool := POOL)
    try:
        assert survey.unfit_columns(reader, ["g"]) == {}
        assert survey.condition_on(reader, "g", "=", "a", False) == ("g", "=", "a")
        assert write_columns(reader, Request(["g"]), tmp_path / "b.parquet") == 4000
    finally:
        pa.set_memory_pool(usual)
    assert 0 < pool.max_memory() < 4000 * 100_000 / 2


POOL = pa.proxy_memory_pool(pa.default_memory_pool())  # it must outlive what it gave out


@either_format
@pytest.mark.parametrize(
    ("test", "query"),
    [
        ("year >= 2020", "year >= 2020"),
        ("year != 999", "year != 999"),
        ("day >= 2024-01-10", "day >= '2024-01-10'"),
        ("day <= 2024-01-10", "day <= '2024-01-10'"),
        ("day = 2024-01-10", "'2024-01-10' <= day <= '2024-01-10'"),
        ("zip = 02134", "zip == '02134'"),
        ("zip = 2134", "zip == '2134'"),
        ("zip < 10000", "zip != '10001'"),
        ("flag = true", "flag"),
    ],
)
def test_typed_filters(tmp_path, suffix, test, query):
    frame = sample(120).assign(
        year=np.resize([999, 2020, 2021], 120),
        day=pd.date_range("2024-01-01", periods=120, freq="6h"),
        zip=np.resize(["02134", "2134", "10001"], 120),
        flag=np.resize([True, False], 120),
    )
    reader, name = saved(frame, path := tmp_path / f"a.{suffix}"), test.split()[0]
    labels = [name] if name in ("year", "zip") else []
    filters = [survey.condition_on(reader, *test.split(), bool(labels))]
    products = scan(path, "y", columns=["x0", *labels], categorical=labels, filters=filters)
    assert products.n_samples == len(frame.query(query))
