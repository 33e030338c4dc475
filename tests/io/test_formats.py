"""Stata and SAS files, and the formats that are only named."""

import math
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from servers import assert_summarises, sample

from daskselect import scan
from daskselect.io import labelled
from daskselect.io.base import Request
from daskselect.io.files.listing import find_files
from daskselect.io.readers import open_reader


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(labelled, "table_rows", lambda width: 70)


def tables_of(path, columns):
    partitions = open_reader(find_files(path), {}).partitions(Request(columns))
    return [table for partition in partitions for table in partition()]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_files(tmp_path, version):
    grades = pd.Categorical(np.repeat(["high", "mid", "low", "mid"], 50), ["low", "mid", "high"])
    frame = sample().assign(grade=grades, town=["Ayr", "Köln"] * 100, n=np.arange(200, dtype="i2"))
    for name, part in ("a", frame[:120]), ("b", frame[120:].iloc[:, ::-1]):
        dated = part.assign(day=pd.Timestamp("2024-07-01"))
        dated.to_stata(tmp_path / f"{name}.dta", write_index=False, version=version)
    assert list(map(len, tables_of(tmp_path, ["y"]))) == [70, 50, 70, 10]
    filters = [("day", "=", "2024-07-01")]
    assert_summarises(scan(tmp_path, "y", exclude="day", filters=filters), frame)
    frame.to_stata(tmp_path / "b.dta", write_index=False)
    with pytest.raises(ValueError, match=r"b\.dta has no column 'day'"):
        tables_of(tmp_path, ["day"])


def test_stata_labels_that_are_partial_repeated_or_only_for_gaps(tmp_path):
    frame = pd.DataFrame({"a": [1, 2, 3, 7, None], "b": [1, 2, 3, 4, 5], "t": [*"uvwx", ""]})
    labels = {"a": {3: "no", 2: "no", 1: "yes"}, "b": {2_147_483_622: "refused"}}
    frame.to_stata(tmp_path / "a.dta", write_index=False, value_labels=labels)
    assert tables_of(tmp_path, ["a", "b", "t"])[0].to_pydict() == {
        "a": ["yes", "no (2)", "no (3)", "7", None],
        "b": [1, 2, 3, 4, 5],
        "t": [*"uvwx", None],
    }


def ibm(number):
    if number != number or number == 0:
        return (b"." if number else b"").ljust(8, b"\0")
    exponent = -(-math.frexp(number)[1] // 4)
    fraction = int(abs(number) / 16.0**exponent * 2**56)
    return bytes([128 * (number < 0) + 64 + exponent]) + fraction.to_bytes(7)


def transport(frame):
    """The frame in version 5 of SAS's transport format, with 8 bytes for each value."""

    def cards(content):
        return content + b" " * (-len(content) % 80)

    def header(name, digits="0" * 30):
        return cards(f"HEADER RECORD*******{name:8}HEADER RECORD!!!!!!!{digits}".encode())

    day = "01JAN24:00:00:00"
    dates = [f"{'SAS':8}{name:8}{kind:8}{'':40}{day}{day:80}".encode() for name, kind in NAMES]
    fields = b"".join(
        struct.pack(
            ">hhhh8s124x", 1 + (frame[name].dtype.kind != "f"), 0, 8, n + 1, name.ljust(8).encode()
        )
        for n, name in enumerate(frame)
    )
    values = frame.to_numpy(object).ravel()
    rows = b"".join(v.encode().ljust(8) if isinstance(v, str) else ibm(v) for v in values)
    member = header("MEMBER", "0" * 17 + "160" + "0" * 7 + "140") + header("DSCRPTR") + dates[1]
    names = header("NAMESTR", f"{frame.shape[1]:010}" + "0" * 20) + cards(fields)
    return header("LIBRARY") + dates[0] + member + names + header("OBS") + cards(rows)


NAMES = ("SAS", "SASLIB"), ("T", "SASDATA")


@pytest.mark.parametrize("n_rows", [1, 4, 5, 153])
def test_a_transport_file_keeps_its_zeros_and_its_last_rows(tmp_path, n_rows):
    frame = pd.DataFrame({"x": np.resize([0, -1.5, np.nan, 0.1], n_rows), "t": ""})
    frame.loc[0, "t"] = "é"
    (tmp_path / "a.xpt").write_bytes(transport(frame))
    assert pa.concat_tables(tables_of(tmp_path, ["x", "t"])).to_pydict() == {
        "x": [None if x != x else x for x in frame.x],
        "t": ["é"] + [None] * (n_rows - 1),
    }


def test_a_transport_file_of_one_table_only(tmp_path):
    (path := tmp_path / "a.XPT").write_bytes(content := transport(frame := sample()))
    assert_summarises(scan(path, "y"), frame)
    path.write_bytes(content + content[240:])
    with pytest.raises(ValueError, match="several tables"):
        scan(path, "y")


@pytest.mark.parametrize("suffix", ["dta", "xpt", "sas7bdat"])
@pytest.mark.filterwarnings("ignore:xport file")
@pytest.mark.parametrize("kept", [0, 50, 3000, 3280])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    sample(width=2).to_stata(path := tmp_path / f"a.{suffix}")
    path.write_bytes((transport(sample(width=2)) if suffix == "xpt" else path.read_bytes())[:kept])
    with pytest.raises(ValueError, match=f"a.{suffix} cannot be read as a (Stata|SAS)"):
        scan(path, "y")


def to_sqlite(frame, path):
    with closing(sqlite3.connect(path)) as database:
        frame.to_sql("t", database)


@pytest.mark.parametrize(
    ("write", "name", "kind"),
    [
        (pd.DataFrame.to_feather, "b.feather", "Feather"),
        (pd.DataFrame.to_feather, "b.parquet", "Feather"),
        (pd.DataFrame.to_orc, "b", "ORC"),
        (pd.DataFrame.to_json, "b", "JSON"),
        (pd.DataFrame.to_json, "b.jsonl.gz", "JSON"),
        (pd.DataFrame.to_pickle, "b.bin", "pickle"),
        (to_sqlite, "b.db", "SQLite"),
        (lambda _, path: path.write_bytes(b"$FL2@(#) IBM"), "b", "SPSS"),
        (lambda _, path: path.write_bytes(b"\x1f\x8b"), "b.RData", "R data"),
        (lambda _, path: path.write_bytes(b"\x89HDF\r\n"), "b", "HDF5"),
        (lambda _, path: path.write_bytes(b"Obj\x01"), "b", "Avro"),
        (pd.DataFrame.to_stata, "b.dta.gz", "compressed Stata"),
    ],
)
def test_another_format_is_named(tmp_path, write, name, kind):
    write(sample(), tmp_path / name)
    sample().to_parquet(tmp_path / "a.parquet")
    for source in (tmp_path / name, tmp_path):
        with pytest.raises(ValueError, match=f"{name} is an? {kind}"):
            scan(source, "y")
