import datetime as dt
import io
import pickle

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm

from daskselect.io.base import Request
from daskselect.io.files.listing import find_files
from daskselect.io.text import ExcelReader, ReadOptions, excel_reader, workbook

ROWS = [["x", "town"], [0.1 + 0.7, "Köln"], [1.234, None], [None, "Bonn"], [1e-20, "Köln"]]
CLEAN = {"x": [0.1 + 0.7, 1.234, None, 1e-20], "town": ["Köln", None, "Bonn", "Köln"]}
NOTES = [["About this file"], ["Version", 3]]


def open_excel(path, **options):
    return ExcelReader(find_files(path), ReadOptions(**options))


def read(path, columns=None, as_labels=(), **options):
    reader = open_excel(path, **options)
    partitions = pickle.loads(
        pickle.dumps(reader.partitions(Request(columns or reader.schema.names, as_labels)))
    )
    return pa.concat_tables(table for partition in partitions for table in partition()).to_pydict()


@pytest.fixture
def save(tmp_path):
    def save(name="book.xlsx", **sheets):
        book = openpyxl.Workbook(write_only=True)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "rows",
    [
        ROWS,
        [["Houses"], [], *ROWS[:2], [], [" "], *ROWS[2:]],
        [[], *([None, *row] for row in ROWS)],
        [[" x ", "town "], ROWS[1], [1.234, "N/A"], ["?", " Bonn"], ["1e-20", "Köln"]],
    ],
    ids=["clean", "title and empty rows", "offset", "typed as text"],
)
def test_a_sheet_as_saved_equals_the_clean_one(save, rows):
    assert read(save(data=rows)) == CLEAN


def test_a_decimal_mark_applies_only_to_numbers_typed_as_text(save):
    path = save(data=[["x", "y"], [1.234, 1], ["2,5", 2], ["1.234", 3], [2.5, 4]])
    assert read(path)["x"] == [1.234, 2.5, 1234, 2.5]
    assert read(path, as_labels=["x"])["x"] == ["1.234", "2.5", "1234", "2.5"]


def test_types_labels_and_missing_codes(save):
    rows = [
        ["day", "clock", "flag", "zip", "x", "mixed"],
        [dt.date(2024, 1, 5), dt.time(18), True, 98178, -200, "a"],
        [dt.datetime(2024, 1, 6, 12), dt.time(9, 30), False, "98178.0", "-200.0", "b"],
        [None, None, None, -200, 1.5, 7],
    ]
    path, number = save(data=rows), pa.float64()
    expected = [pa.timestamp("s"), pa.time32("s"), pa.bool_(), number, number, pa.string()]
    assert open_excel(path).schema.types == expected
    assert read(path, ["day", "flag", "zip", "x", "mixed"], ["day", "zip"], na_values=-200) == {
        "day": ["2024-01-05", "2024-01-06 12:00:00", None],
        "flag": [True, False, None],
        "zip": ["98178", "98178", None],
        "x": [None, None, 1.5],
        "mixed": ["a", "b", "7"],
    }


def test_a_stray_word_is_named_with_its_sheet_and_row(save):
    path = save(data=[[], ["Title"], ["x", "y"], [1, 2], [], [3, 4], ["oops", 6]])
    with pytest.raises(ValueError, match=r"book\.xlsx, sheet 'data', row 7: column 'x' .*'oops'"):
        read(path)
    assert read(path, ["y"]) == {"y": [2, 4, 6]}


def test_a_row_of_totals_is_refused(save):
    with pytest.raises(ValueError, match="row 4: this row is labelled 'Total'"):
        read(save(data=[["t", "x"], ["a", 1], ["b", 2], ["Total", 3]]))


def test_a_title_and_footnotes_are_skipped_with_a_note(save):
    path = save(data=[["Houses"], *ROWS, [], ["Areas are estimates"], ["Source: registry"]])
    assert read(path) == CLEAN
    above, below = open_excel(path).notes
    assert "a line above" in above and "2 lines below" in below


def test_amounts_typed_as_text_and_no_header(save):
    path = save(data=[["$1,200.50", 0.1], ["(200)", "15%"], [3, ".."]])
    assert read(path, no_header=True) == {"x0": [1200.5, -200, 3], "x1": [0.1, 0.15, None]}


def test_a_duration_too_long_for_python_is_named(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [1, 2], [3, 1e12]]:
        book.active.append(row)
    book.active["B3"].number_format = "[h]:mm:ss"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match=r"a\.xlsx, sheet 'Sheet', row 3: .*duration"):
        read(tmp_path / "a.xlsx")


@pytest.mark.parametrize("far", ["T1048576", "XFD2", "XFD1048576"])
def test_a_far_cell_costs_no_memory(tmp_path, far):
    book = openpyxl.Workbook()
    for row in [[], *ROWS]:
        book.active.append(row)
    book.active[far], book.active["A900"], book.active["B900"] = " ", "oops", "Bonn"
    book.save(path := tmp_path / "a.xlsx")
    content, _ = workbook._without_gaps(path.read_bytes())  # first, or a failure ends the process
    sheet = openpyxl.load_workbook(io.BytesIO(content)).active
    assert sheet.max_row * sheet.max_column < 2000
    assert read(path, ["town"])["town"] == [*CLEAN["town"], "Bonn"]
    with pytest.raises(ValueError, match=r"row 900: column 'x' .*'oops'"):
        read(path)


def test_the_only_table_is_found_and_two_need_a_choice(save):
    table = [["a", "b"], [1, 2], [3, 4]]
    assert read(save(notes=NOTES, data=table, blank=[])) == {"a": [1, 3], "b": [2, 4]}
    path = save(first=table, second=ROWS)
    with pytest.raises(ValueError, match=r"\['first', 'second'\].*sheet='first'"):
        read(path)
    assert read(path, sheet="second") == read(path, sheet=2) == read(path, sheet="2") == CLEAN
    with pytest.raises(ValueError, match="has no sheet 'third'"):
        read(path, sheet="third")


def test_workbooks_are_matched_by_name_and_shared_out(save, tmp_path, monkeypatch):
    monkeypatch.setattr(excel_reader, "PARTITION_CELLS", 4)
    save("a.xlsx", data=ROWS[:2])
    save("b.xlsx", data=[row[::-1] for row in [ROWS[0], *ROWS[2:]]])
    assert len(open_excel(tmp_path).partitions(Request(["x", "town"]))) == 2
    assert read(tmp_path) == CLEAN


def test_skip_rows_counts_from_the_top_of_the_sheet(save):
    path = save(data=[[], ["a", "b"], [10, 30], [1, 2]])
    assert read(path, skip_rows=2) == {"10": [1], "30": [2]}


def test_damaged_and_empty_workbooks_are_named(save):
    path = save(data=ROWS)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"book\.xlsx is cut off"):
        read(path)
    with pytest.raises(ValueError, match="sheet 'data' is empty"):
        read(save(data=[]))
    with pytest.raises(ValueError, match="sheet 'data' has no rows"):
        read(save(data=ROWS[:1]))


def test_real_workbooks_give_their_reference_results(shared):
    startups = pd.read_csv(shared / "50_Startups.csv", dtype=str)
    startups = startups.astype({name: float for name in startups if name != "State"})
    assert read(shared / "as_saved/50_Startups.xlsx") == startups.to_dict("list")

    air = pd.DataFrame(read(shared / "as_saved/AirQualityUCI.xlsx", na_values=-200))
    assert air.shape == (9357, 15)
    assert air["NMHC(GT)"].isna().sum() == 8443
    air = air.drop(columns=["Date", "Time", "NMHC(GT)"]).dropna()
    fit = sm.OLS(air.pop("CO(GT)"), sm.add_constant(air)).fit()
    assert (fit.nobs, fit.rsquared) == (6941, pytest.approx(0.9103574, abs=5e-8))
