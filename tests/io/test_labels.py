import datetime as dt
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_allclose

from daskselect import OLS, scan
from daskselect.io.base import Request
from daskselect.io.files.listing import find_files
from daskselect.io.tables.containers import to_arrow
from daskselect.io.tables.labels import distinct_labels, labels_of, may_differ_from_version_1
from daskselect.io.text import CsvReader, ExcelReader, ReadOptions

NOON = dt.datetime(2024, 1, 5, 12, 0, 0, 250000)
DAY = pd.Timestamp("2024-01-05")
ID = uuid.UUID(int=7)


def labels(values):
    values = values if isinstance(values, pa.Array) else to_arrow(pd.Series(values), "g")
    distinct, codes = distinct_labels(pa.chunked_array([values]))
    assert len(set(distinct.to_pylist())) == len(distinct)
    assert labels_of(distinct).equals(distinct)
    return distinct.take(codes).to_pylist()


def typed(value, *kinds):
    return [pa.array([value]).cast(kind) for kind in kinds]


FLOATS = pa.float16(), pa.float32(), pa.float64()
STAMPS = [pa.timestamp(unit) for unit in ("ms", "us", "ns")]
SPELLINGS = {
    "7": [[7], *typed(7.0, *FLOATS), [Decimal("7.00")], ["7.0"], [" 7 "], [b"7"]],
    "0": [[0], [-0.0], ["-0.0"], [Decimal("-0.00")]],
    "0.2": [*typed(0.2, *FLOATS), [Decimal("0.20")], [float(np.float32(0.2))]],
    "1e-05": [[1e-5], [Decimal("0.000010")], np.float32([1e-5]), ["9.999999747378752e-06"]],
    "1234567.125": [[1234567.125], [Decimal("1234567.1250")]],
    "True": [[True], ["TRUE"], ["true"], pd.Categorical([True])],
    "Köln Süd": [["Ko\u0308ln\xa0Süd "], ["Köln Süd".encode()], pd.Categorical(["\tKöln Süd"])],
    "2024-01-05": [
        *typed(DAY, pa.date32(), pa.date64(), pa.timestamp("s", "UTC"), *STAMPS),
        *([text] for text in ["2024-01-05 00:00:00", "2024-01-05T00:00Z", "20240105T000000"]),
        pd.Categorical([DAY]),
        pd.Categorical([DAY.date()]),
        [DAY.to_period("D")],
    ],
    "2024-01-05 12:00:00.250000": [*typed(NOON, *STAMPS), ["2024-01-05T12:00:00.25"]],
    "2024-01-04 23:00:00+00:00": [
        [DAY.tz_localize("Europe/Berlin")],
        [DAY.tz_localize("Europe/Berlin").tz_convert("Asia/Tokyo")],
        pd.Categorical([DAY.tz_localize("Europe/Berlin")]),
        *([f"2024-01-05 00:00:00{zone}"] for zone in ["+01:00", "+01", " +0100"]),
        ["2024-01-04 23:00:00 UTC"],
    ],
    "18:30:00": typed(dt.time(18, 30), pa.time32("s"), pa.time32("ms"), pa.time64("ns")),
    "1 days 00:00:00": typed(dt.timedelta(1), pa.duration("s"), pa.duration("ns")),
    str(ID): [pa.array([ID.bytes], pa.uuid()), [str(ID)]],
    None: [[np.nan], [None], [pd.NaT], pa.array([np.nan]), pa.array([None], pa.float16())],
}


@pytest.mark.parametrize("label", SPELLINGS)
def test_a_value_has_one_label_in_every_type(label):
    assert [labels(values) for values in SPELLINGS[label]] == [[label]] * len(SPELLINGS[label])


def test_a_label_does_not_depend_on_its_neighbours():
    mixed = [7.0, Decimal("0.20"), np.float32(0.2), True, DAY, "a", None]
    assert labels(mixed) == ["7", "0.2", "0.2", "True", "2024-01-05", "a", None]
    assert labels([2.0**60, 0.5])[0] == labels([2.0**60])[0] == str(2**60)


@pytest.mark.parametrize(
    "values",
    [
        ["02134", "2134", "1", "01", "01.0", "1.1", "1.10", "1.00", "1e0", "a", "A", "", None],
        ["1.100000", "1.1000000", "2024-02-30 00:00:00", "2024-03-01", "2024-02-30", "NA"],
        [2**53, 2**53 + 1],
        [2**70, 2**70 + 1, None],
        [f"{2**53}.0", f"{2**53 + 1}.0"],
        [Decimal(10**30), Decimal(10**30 + 1), Decimal(10**30) + Decimal("1e10")],
        [Decimal("0.1"), Decimal("0.10000000000000000000000000000001")],
        [0.3, 0.1 + 0.2, 1234567.125, 1234567.1, np.inf, -np.inf],
        [b"\n\xff", b"\t\xff", b"\xff"],
        pd.date_range("2024-10-27", periods=5, freq="h", tz="Europe/Berlin"),
        pd.date_range("2024-01-05", periods=3, freq="ns"),
        [DAY.date(), NOON],
    ],
)
def test_distinct_values_stay_apart(values):
    assert len(set(labels(values))) == len(values)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.floats(allow_nan=False), min_size=1)
    | st.lists(st.floats(allow_nan=False, width=32), min_size=1).map(np.float32)
    | st.lists(st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2200, 1, 1)), min_size=1)
    | st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1)
    | st.lists(st.booleans(), min_size=1)
)
def test_a_column_has_the_same_labels_after_a_trip_through_csv(tmp_path_factory, values):
    path = tmp_path_factory.mktemp("labels") / "a.csv"
    frame = pd.DataFrame({"g": values, "y": 0.5})
    frame.to_csv(path, index=False)
    (partition,) = CsvReader(find_files(path), ReadOptions(skip_rows=0)).partitions(
        Request(["g"], ["g"])
    )
    read, held = labels(next(partition())["g"].combine_chunks()), labels(frame["g"])
    # Text does not say that 1.2345679e+08 was the float32 123456792.
    is_short = frame["g"].abs() < 2**24 if frame["g"].dtype == np.float32 else frame["y"] > 0
    assert np.array(read)[is_short].tolist() == np.array(held)[is_short].tolist()


@settings(max_examples=200, derandomize=True)
@given(st.lists(st.text("0127.-:TZe +\xa0\u0301", max_size=24) | st.text(max_size=4)))
def test_a_label_is_its_own_label(texts):
    once = labels_of(pa.array(texts, pa.string()))
    assert labels_of(once).equals(once)


def test_which_labels_version_1_may_have_spelled_otherwise():
    same = [[1, None], [7.0, np.nan], ["a", "Köln", "02134", "A-1.5", None], [Decimal(7)], [None]]
    other = [[0.2], [True], [DAY], [Decimal("7.0")], [1e23], [b"\n\xff"]]
    other += [[text] for text in ["a ", "7.0", "0.2", "NA", "true", "True", "2024-01-05"]]
    for values in same + other:
        column = pa.chunked_array([values])
        assert may_differ_from_version_1(column) == any(values is each for each in other), values
    assert not may_differ_from_version_1(pa.chunked_array([["a", "b"]]).dictionary_encode())


def test_days_are_held_out_alike_from_every_format(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["x", "y"])
    frame["day"] = pd.date_range("2024-01-01", periods=100)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    expected = scan(frame, "y", groups="day", holdout=0.3).mean
    for path in tmp_path.iterdir():
        assert_allclose(scan(path, "y", groups="day", holdout=0.3).mean, expected)


def test_files_of_float32_and_float64_share_their_levels(tmp_path):
    frame = pd.DataFrame({"dose": [0.1, 0.2, 0.3] * 4, "y": np.arange(12.0) ** 2})
    frame[:6].astype({"dose": "float32"}).to_parquet(tmp_path / "a.parquet")
    frame[6:].to_parquet(tmp_path / "b.parquet")
    fit = OLS().fit(scan(tmp_path, "y", categorical=["dose"]))
    assert_allclose(fit.predict(frame), frame.groupby("dose")["y"].transform("mean"))


@pytest.mark.parametrize("role", ["categorical", "absorb"])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_decimals_among_words_are_labels_as_written(tmp_path, role, suffix):
    def written(frame, name):
        path = tmp_path / f"{name}.{suffix}"
        (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=False)
        return path

    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 2)), columns=["x", "y"])
    frame["version"] = ["1.1", "1.10", "1.2", "1.20", "beta"] * 10
    expected = OLS().fit(scan(frame, "y", **{role: ["version"]})).predict(frame)
    model = OLS().fit(scan(written(frame, "a"), "y", **{role: ["version"]}))
    assert_allclose(model.predict(frame), expected)
    assert_allclose(model.predict(written(frame[:4], "no words")).compute(), expected[:4])


@pytest.mark.parametrize(("name", "reader"), [("a.csv", CsvReader), ("a.xlsx", ExcelReader)])
def test_na_is_a_label_only_among_words(tmp_path, name, reader):
    frame = pd.DataFrame({"land": ["EU", "NA", "", "N/A"], "zip": [1, "NA", 2, 3], "y": 1})
    (frame.to_csv if reader is CsvReader else frame.to_excel)(tmp_path / name, index=False)

    def read(**options):
        opened = reader(find_files(tmp_path / name), ReadOptions(**options))
        return next(opened.partitions(Request(["land", "zip"], ["zip"]))[0]()).to_pydict()

    assert read() == {"land": ["EU", "NA", None, None], "zip": ["1", None, "2", "3"]}
    assert read(na_values=["NA"])["land"] == ["EU", None, None, None]
