"""Filters keep the rows that pandas does, in memory and in any row groups."""

import datetime as dt
import operator
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from daskselect.io.base import Request
from daskselect.io.files.listing import find_files
from daskselect.io.readers import open_reader
from daskselect.io.tables.containers import to_table
from daskselect.io.tables.filters import Filters

SIGNS = {"=": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
DAY, BIG = pd.Timestamp("2024-07-01"), 2**53
TIMES = pd.Series(DAY + pd.to_timedelta([-30, -3, 0, 0, 3, 24, None], "h"))
DAYS = TIMES.dt.normalize()
MOMENTS = ["2024-07-01", "2024-07-01T00:00:00", DAY, DAY.date(), DAY.to_datetime64()]
FLOATS = [0.1, 0.1, 0.3, np.nan, np.nan, -0.0, 0.2]
GRADES = pd.Categorical(["low", "low", "high", None, "mid"], ["low", "mid", "high"], True)


def same(column, *values):
    return [(column, column, value, value) for value in values]


# The column as stored, as pandas compares it, the value as given, and as pandas compares it.
CASES = [
    *same(pd.Series(FLOATS, dtype="float32"), 0.1, 0.3, 0, 0.25),
    *same(pd.Series(FLOATS, dtype="float16"), 0.1),
    *same(pd.Series(FLOATS), 0.1, 0, np.inf),
    *same(pd.Series([-3, 1, 2, 2, 7], dtype="int8"), 2, 2.0, 2.5, 1000, np.int64(2)),
    *same(pd.Series([BIG, BIG + 1, None, BIG + 2], dtype="Int64"), BIG + 1),
    *same(pd.Series([0, 5, 2**64 - 1, 2**64 - 2], dtype="uint64"), -1, 2**64 - 1),
    *same(pd.Series([True, True, False, False]), True, 0),
    *same(pd.Series(["a", "b", None, "é", "2024-07-01x"]), "b", "c"),
    *same(pd.Series(GRADES), "mid"),
    *same(TIMES - DAY, pd.Timedelta("3h"), "3h"),
    *same(pd.Series([dt.time(8), dt.time(12), dt.time(18)]), dt.time(12)),
    *same(TIMES.dt.tz_localize("Asia/Tokyo"), "2024-07-01", DAY.tz_localize("UTC")),
    *same(TIMES.dt.as_unit("ms"), DAY + pd.Timedelta("1us")),
    *((TIMES, TIMES, value, DAY) for value in MOMENTS),
    *((DAYS.dt.date, DAYS, value, DAY) for value in MOMENTS),
    *((TIMES.dt.strftime("%Y-%m-%d %H:%M"), TIMES, value, DAY) for value in MOMENTS),
    (TIMES.dt.strftime("%d %b %Y %H:%M"), TIMES, "2024-07-01", DAY),
    (DAYS.dt.date, DAYS, "2024-07-01 12:00", DAY + pd.Timedelta("12h")),
    (pd.Series(["9", "010", None, "10.0", "100"]), pd.Series([9, 10, None, 10, 100]), 10, 10),
    (pd.Series(["9", "10", "11"], dtype="category"), pd.Series([9, 10, 11]), 10.0, 10),
    (pd.Series([9, 10, 11], dtype="category"), pd.Series([9, 10, 11]), 10, 10),
    (pd.Series(map(str, [BIG, BIG + 1])), pd.Series([BIG, BIG + 1]), BIG, BIG),
    (pd.Series(map(Decimal, ["0.10", "0.20", "0.30"])), pd.Series([0.1, 0.2, 0.3]), 0.2, 0.2),
]


def kept_in_file(path, filters):
    reader = open_reader(find_files(path), {}, filters)
    tables = [
        table for partition in reader.partitions(Request(["k", "row"])) for table in partition()
    ]
    return [
        row for table in tables for row in table["row"].take(filters.matching(table)).to_pylist()
    ]


@pytest.mark.parametrize(("stored", "column", "given", "value"), CASES)
def test_every_operator_on_every_type(tmp_path, stored, column, given, value):
    frame = pd.DataFrame({"k": stored, "row": range(len(stored))})
    frame.to_parquet(path := tmp_path / "a.parquet", row_group_size=2)
    answers = {sign: getattr(operator, name)(column, value) for sign, name in SIGNS.items()}
    answers = {sign: (each & column.notna()).to_numpy(bool) for sign, each in answers.items()}
    for sign, answer in (answers | {"in": answers["="], "not in": ~answers["="]}).items():
        filters = Filters.parse([("k", sign, [given] if "in" in sign else given)])
        assert filters.mask(to_table(frame)).tolist() == answer.tolist(), sign
        assert kept_in_file(path, filters) == np.flatnonzero(answer).tolist(), sign


@pytest.mark.parametrize("type_", [pa.float32(), pa.string(), pa.string_view(), pa.binary()])
@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
def test_a_list_may_name_missing_values(tmp_path, type_, gap):
    table = pa.table({"k": pa.array(["1", "2", None, None, "3"]).cast(type_), "row": range(5)})
    pq.write_table(table, path := tmp_path / "a.parquet", row_group_size=2)
    assert kept_in_file(path, Filters.parse([("k", "in", iter([3, gap]))])) == [2, 3, 4]
    assert kept_in_file(path, Filters.parse([("k", "not in", [3, gap])])) == [0, 1]
    assert kept_in_file(path, Filters.parse([("k", "in", [])])) == []


def test_a_word_equals_no_number():
    table = pa.table({"k": ["1", "3+", "2", "02"]})
    assert Filters.parse([("k", "!=", 2)]).matching(table).tolist() == [0, 1]
    assert Filters.parse([("k", "in", [2, "3+"])]).matching(table).tolist() == [1, 2, 3]
    assert Filters.parse([("k", "=", "2")]).matching(table).tolist() == [2]


@pytest.mark.parametrize(("form", "row"), [("%d/%m/%Y", 0), ("%m/%d/%Y", 1)])
def test_dates_in_a_stated_form(form, row):
    filters = Filters.parse([("k", "=", "2024-07-01")], date_format=form)
    assert filters.matching(pa.table({"k": ["01/07/2024", "07/01/2024", "n.a."]})).tolist() == [row]


def test_row_groups_are_skipped_by_a_date_given_as_text(tmp_path):
    pd.DataFrame({"k": TIMES[:6], "day": DAYS[:6].dt.date}).to_parquet(
        tmp_path / "a.parquet", row_group_size=2
    )
    for name in ("k", "day"):
        reader = open_reader(find_files(tmp_path), {}, Filters.parse([(name, "<", "2024-07-01")]))
        assert [
            len(table) for partition in reader.partitions(Request([name])) for table in partition()
        ] == [2]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (["1", "3+"], 2, "'3\\+', which is not a number"),
        (["07/01/2024"], "2024-07-01", "which number is the day"),
        (["2024-07-01", "soon"], "2024-07-01", "'soon', which is not a date"),
        (TIMES, "07/01/2024", "year first"),
        (TIMES, DAY.tz_localize("UTC"), "time zone"),
        (TIMES, 2024, "holds dates or times"),
        (GRADES, "top", "not one of its ordered categories"),
    ],
)
def test_what_has_no_order_is_refused(column, value, message):
    filters = Filters.parse([("k", ">=", value)], "holdout")
    with pytest.raises(ValueError, match=f"holdout cannot compare .*'k'.*{message}"):
        filters.mask(to_table(pd.DataFrame({"k": column})))
