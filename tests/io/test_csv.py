import bz2
import csv
import gzip
import io
import lzma
import pickle
import zipfile

import fsspec
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings, strategies as st

from daskselect import OLS
from daskselect.io.base import Request
from daskselect.io.files.listing import File, find_files
from daskselect.io.text import CsvReader, ReadOptions, blocks, csv_reader, layout, rows

CLEAN = {
    "área": [1200.5, 850.0, 15300.25, None, -7.5, 640.0],
    "rooms": [3.0, 2.0, 12.0, 4.0, 1.0, 2.0],
    "town": ["Málaga", "New York", None, "Málaga", "Köln", "New York"],
}
TEXT = (
    "área,rooms,town\n1200.5,3,Málaga\n850,2,New York\n15300.25,12,\n"
    ",4,Málaga\n-7.5,1,Köln\n640,2,New York\n"
)
ALIGNED = """\
    área  rooms  town
  1200.5      3  Málaga
     850      2  "New York"
15300.25     12  ?
      NA      4  Málaga
    -7.5      1\tKöln
     640      2  "New York"
"""
GERMAN = TEXT.replace(",", ";").replace(".", ",")


def open_csv(path, **options):
    return CsvReader(find_files(path), ReadOptions(**options))


def read(path, columns=None, as_labels=(), **options):
    reader = open_csv(path, **options)
    partitions = pickle.loads(
        pickle.dumps(reader.partitions(Request(columns or reader.schema.names, as_labels)))
    )
    return pa.concat_tables(table for partition in partitions for table in partition()).to_pydict()


@pytest.fixture
def save(tmp_path):
    def save(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def tiny_blocks(monkeypatch):
    """Make a few kilobytes span many partitions and blocks, and outrun the sample."""
    monkeypatch.setattr(rows, "LONGEST_ROW", 200)
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 500)
    monkeypatch.setattr(csv_reader, "SMALLEST_PARTITION", 1100)
    monkeypatch.setattr(layout, "SAMPLE_BYTES", 1000)
    monkeypatch.setattr(layout, "FEWEST_BYTES", 1000)


def zipped(*contents):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/._0.csv", "resource fork")
        for i, content in enumerate(contents):
            archive.writestr(f"{i}.csv", content)
    return packed.getvalue()


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": zipped,
}
SAVED_AS = {
    "clean": TEXT,
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", "|"),
    "decimal comma": GERMAN,
    "quoted decimal comma": TEXT.replace("1200.5", '"1200,5"')
    .replace("15300.25", '"15300,25"')
    .replace("-7.5", '"-7,5"'),
    "thousands comma": TEXT.replace("1200.5", '"1,200.5"').replace("15300.25", '"15,300.25"'),
    "thousands point": GERMAN.replace("1200", "1.200").replace("15300", "15.300"),
    "thousands space": GERMAN.replace("1200", "1\u202f200").replace("15300", "15\xa0300"),
    "minus sign": TEXT.replace("-", "\u2212"),
    "dash for minus": TEXT.replace("-", "\u2013"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace(",", "\t").encode("utf-16"),
    "cp1252": GERMAN.encode("cp1252"),
    "decomposed accents": TEXT.replace("á", "a\u0301"),
    "title": "Houses, sold in 2024\n\n" + TEXT,
    "padded title": "Houses;;\nExported;2024-01-05;\n;;\n" + GERMAN,
    "title with commas": "Houses, flats, and more\n" + GERMAN,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": TEXT.replace("\n850", "\n\n  \n,,\n850") + ",,\n,\n\n",
    "empty columns": TEXT.replace("\n", ",,\n"),
    "delimiter after rows": TEXT.replace("\n", ",\n").replace("town,", "town"),
    "delimiter after names": TEXT.replace("town", "town,"),
    "amounts": TEXT.replace("1200.5", '"$1,200.50"').replace("-7.5", "($7.50)"),
    "euros": GERMAN.replace("1200,5", "1.200,50\xa0€").replace("-7,5", "-7,50 €"),
    "aligned": ALIGNED,
    "aligned with crlf": ALIGNED.replace("\n", " \r\n"),
    "source line": TEXT + "Source: Land registry, 2024\n",
    "footnotes": GERMAN + "\nPrices are provisional;;\n:;not available;\n* estimate",
    "words below numbers": TEXT + "Figures from the registry\n",
    "row count": TEXT + "(6 rows)\n",
    **{code: TEXT.replace("\n,", f"\n{code},") for code in ["..", ": ", "#DIV/0!", "NA"]},
    "padding": TEXT.replace(",", " , ").replace("Köln", '"Köln"'),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in TEXT.splitlines()),
    **{
        word: TEXT.replace("\n,", f"\n{word},").replace(",\n", f",{word}\n")
        for word in ["N/A", "?", "null", "#N/A", " N/A "]
    },
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_saved_equals_the_clean_one(save, form):
    assert read(save(SAVED_AS[form])) == CLEAN


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_are_read_and_damaged_ones_named(save, suffix):
    assert read(save(PACKERS[suffix](TEXT.encode()), f"a.csv.{suffix}")) == CLEAN
    packed = PACKERS[suffix](b"x,y\n" + b"".join(b"%d,1\n" % i for i in range(5000)))
    for damaged in (packed[:-20], TEXT):
        with pytest.raises(ValueError, match=rf"b\.csv\.{suffix} is cut off, damaged"):
            read(save(damaged, f"b.csv.{suffix}"))


def test_a_zip_of_several_files_is_refused(save):
    with pytest.raises(ValueError, match="holds 2 files"):
        read(save(zipped(TEXT, TEXT), "a.zip"))


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "shift_jis", "utf-32"])
def test_a_named_encoding(save, encoding):
    path = save("x,город\n1,Омск\n".encode(encoding))
    assert read(path, encoding=encoding) == {"x": [1], "город": ["Омск"]}


def test_a_column_of_symbols_is_still_text(save):
    assert read(save(("x,unit\n" + "1,°C\n" * 3000).encode("cp1252")))["unit"] == ["°C"] * 3000


def test_utf8_that_also_decodes_as_cp1252(shared, save):
    lines = (shared / "kc_house_data.csv").read_text().splitlines(keepends=True)[:150]
    assert read(save("".join(lines).replace("-", "\u2212")))["long"][0] == -122.257


def test_utf8_may_follow_an_ascii_sample(save, tiny_blocks):
    assert read(save("x,t\n" + "1,a\n" * 900 + "1,Köln\n"))["t"][-1] == "Köln"


def test_column_types(save):
    path = save(
        ",n,flag,us,compact,iso,clock,word,blank\n"
        "0,1,TRUE,10/13/2014,20141013T000000,2014-10-13 08:00:00+02:00,18.00.00,None,\n"
        "1,2,false,2/5/2015,20150205T000000,2015-02-05,9:30 PM,brick,\n"
    )
    number, day = pa.float64(), pa.timestamp("s")
    expected = [number, number, pa.bool_(), day, day, day, pa.time32("s"), pa.string(), number]
    assert open_csv(path).schema.types == expected
    assert read(path, ["word", "flag", "us", "Unnamed: 0"], as_labels=["us"]) == {
        "word": ["None", "brick"],
        "flag": [True, False],
        "us": ["10/13/2014", "2/5/2015"],
        "Unnamed: 0": [0, 1],
    }


def test_equal_numbers_are_one_label_and_none_is_rounded(save):
    cells = ["98178", "98178,0", "1,50", "1.5", "1e+05", "9007199254740993", "02134", "3+", "NA"]
    path = save("zip;y\n" + "".join(f"{cell};0,5\n" for cell in cells))
    labels = ["98178", "98178", "1.5", "1.5", "100000", "9007199254740993", "02134", "3+", None]
    assert read(path, as_labels=["zip"])["zip"] == labels


@pytest.mark.parametrize("code", [-200, -200.0, "-200", "-200,0"])
@pytest.mark.parametrize("as_labels", [[], ["x"]])
def test_missing_codes_match_as_numbers(save, code, as_labels):
    path = save("x;t\n-200;a\n-200,0;-200\n-2e2;b\nlost;lost\n1,5;c\n")
    assert read(path, as_labels=as_labels, na_values=[code, "lost"]) == {
        "x": [None] * 4 + ["1.5" if as_labels else 1.5],
        "t": ["a", None, "b", None, "c"],
    }


@pytest.mark.parametrize("text", ["x;y\n12;1\n1.234;2\n", 'x,y\n12,1\n"1,234",2\n'])
def test_an_ambiguous_number_needs_an_option(save, text):
    path, mark = save(text), "." if "." in text else ","
    with pytest.raises(ValueError, match=r"line 3: .*'1.234'.*decimal=','"):
        read(path)
    assert read(path, decimal=mark)["x"] == [12, 1.234]
    assert read(path, thousands=mark)["x"] == [12, 1234]


def test_a_stray_word_matters_only_where_numbers_are_asked_for(save):
    path = save('Title\n\nx,note,y\n1,"two\nlines",5\n\n,,\n2,b,6\n3+,c,7\n')
    assert open_csv(path).schema.field("x").type == pa.float64()
    with pytest.raises(
        ValueError, match=r"data.csv, line 9: column 'x' .*'3\+'.*categorical=\['x'"
    ):
        read(path)
    assert read(path, ["y"]) == {"y": [5, 6, 7]}
    assert read(path, ["x"], as_labels=["x"]) == {"x": ["1", "2", "3+"]}


def test_a_row_that_is_empty_only_in_the_requested_columns_stays(save):
    assert read(save("x,y\n1,2\n,3\n,\nNA,NA\n"), ["x"]) == {"x": [1, None, None]}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("land,2019,2020\na,1.5,2\nb,3,4\n", ["land", "2019", "2020"]),
        ("a,,c,d\n1,2,3,5\n4,5,6,9\n", ["a", "Unnamed: 1", "c", "d"]),
        ("Size,,Price,\na,b,c,d\n1,2,3,5\n4,5,6,9\n", ["a", "b", "c", "d"]),
        ('"a, m";"b\n(kg)"\n1,5;2\n3,5;4\n', ["a, m", "b\n(kg)"]),
        ("a\tb\tc\nx, y\t1,5\t3\np;q, r\t2,5\t4\n", ["a", "b", "c"]),
        ("Title\na,b\np;q,1\nr|s;t,2\n", ["a", "b"]),
        ("a, m\tb, m\nKöln\t106,57\nBonn\t-42,05\n", ["a, m", "b, m"]),
        ("2010\t2011\t2012\n2.5\t1\tRoom 1\n3.5\t7\tRoom 2\n", ["2010", "2011", "2012"]),
        ("a, m;b, kg\n1,5;2,5\n3,5;4,5\n", ["a, m", "b, kg"]),
    ],
)
def test_unusual_headers(save, text, names):
    table = read(save(text))
    assert list(table) == names
    assert len(table[names[0]]) == 2


def test_a_level_called_total_is_data(save):
    assert read(save("brand,x\nTotal,1\nEsso,2\nTotal,3\n"))["x"] == [1, 2, 3]


def test_a_label_called_total_may_end_a_block(save, tiny_blocks):
    for n in range(100, 150):
        path = save("t,x\n" + "abc,1\n" * n + "Total,2\n" + "abc,1\n" * (400 - n))
        assert sum(read(path)["x"]) == 402


def test_amounts_are_what_a_spreadsheet_holds(save):
    path = save('p,d,n\n15%,"$1,200",(200)\n12.3 %,-$5,"(1,000)"\n-1e1%,$ (7),3\n,$950,..\n')
    assert read(path) == {
        "p": [0.15, 0.123, -0.1, None],
        "d": [1200, -5, -7, 950],
        "n": [-200, -1000, 3, None],
    }
    assert read(path, ["p"], ["p"])["p"][0] == "15%"
    assert read(save("x,y\n€3,1\n"))["x"] == [3]  # so few bytes are cp1252 text too


@pytest.mark.parametrize(
    "text",
    [
        '"x" "t"\n"1" 1.5 "a  b"\n"2" NA "c"\n',
        '"x";"t"\n"1";1,5;"a  b"\n"2";NA;"c"\n',
        "x\tt\n1\t1.5\ta  b\n2\tNA\tc\n",
        '    x      t\n1 1.5 "a  b"\n2  NA      c\n',
    ],
)
def test_row_names_from_r_have_no_heading(save, text):
    assert read(save(text)) == {"Unnamed: 0": [1, 2], "x": [1.5, None], "t": ["a  b", "c"]}
    assert "row names" in open_csv(save(text)).notes[0]


@pytest.mark.parametrize(
    "text", [",3,a,\n4.5,1,b,\n", "\ufeff NA  3 a\n4.5  1 b", "?;3;a\n4,5;1;b"]
)
def test_no_header(save, text):
    expected = {"x0": [None, 4.5], "x1": [3, 1], "x2": ["a", "b"]}
    assert read(save(text), no_header=True) == expected
    assert read(save("Title\n" + text.lstrip("\ufeff")), no_header=True, skip_rows=1) == expected


@pytest.mark.parametrize("n_rows", [3, 5000])
@pytest.mark.parametrize("mark", [",", "   "])
def test_what_is_skipped_gets_a_note(save, tiny_blocks, n_rows, mark):
    body = "".join(f'"a b"{mark}{i}\n' for i in range(n_rows))
    path = save(f"Sales\nt{mark}x\n{body}\nSource: shops\nAll rights reserved\n")
    assert read(path)["x"] == list(range(n_rows))
    assert open_csv(path).notes == [
        f"{path}: skipped a line above the table, starting with 'Sales'.",
        f"{path}: skipped 2 lines below the table, starting with 'Source: shops'.",
    ]
    assert open_csv(save(TEXT)).notes == []


def test_a_last_row_without_numbers_is_no_footnote(save):
    assert read(save("t,x,y\nBonn,1,2\nNew York,,\n"))["t"] == ["Bonn", "New York"]
    assert read(save("t,x\nSource: web,1\nSource: mail,2\n"))["x"] == [1, 2]
    assert read(save("t,x\nRent,1\nFood,2\nTotal return,7\nTax,1\n"))["x"] == [1, 2, 7, 1]


def test_levels_that_only_sound_like_subtotals_are_data(save):
    path = save("claim,cars,y\nDent,1,5\nDent,1,7\nTotal loss,2,90\nDent,1,3\n")
    assert read(path)["y"] == [5, 7, 90, 3]
    path = save("sex,y\nf,1\nm,2\nTotal,3\nf,4\nm,5\nTotal,9\n")
    assert len(read(path)["y"]) == 6
    assert "line 4: rows labelled 'Total' add up others" in open_csv(path).notes[0]


def test_a_named_space_parts_empty_fields_unless_the_columns_are_aligned(save):
    expected = {"a": [1, 4], "b": [None, 5], "c": [3, 6]}
    assert (
        read(save("My own table of data\na b c\n1  3\n4 5 6\n"), delimiter=" ", skip_rows=1)
        == expected
    )
    assert read(save(ALIGNED), delimiter=" ") == CLEAN


def test_a_long_value_is_read_and_pythons_limit_left_alone(save):
    limit = csv.field_size_limit()
    assert read(save(f'x,t\n1,"{"a," * limit}"\n'))["t"] == ["a," * limit]
    assert csv.field_size_limit() == limit


def test_options_override_detection(save):
    path = save("made by\n\n10 30\n1 2\n")
    assert read(path, skip_rows=2, delimiter=" ") == {"10": [1], "30": [2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "has no rows of data"),
        ("x,y\n", "has no rows of data"),
        ("x:y\n1:2\n", "line 1 names only one column.*delimiter="),
        (
            "5.1,3.5,a\n4.9,3,b\n",
            "line 1 holds numbers where the column names.*no_header=True.*skip_rows=",
        ),
        ("t,x\na,1\nb,2\nTotal,3\n,\n", "line 4: this row is labelled 'Total'"),
        ("x,t,y\n1,a,2\n2,b,3\n3,Total,5\n", "line 4: this row is labelled 'Total'"),
        ("x,t\n1,a\n2,b\n3,Total", "line 4: this row is labelled 'Total'"),
        ("x,y\n1.5-,2\n3-,4\n", "line 2: .*'1.5-'"),
        ("t,x\na,1\nb,2\nTotal,3\nSource: us\n", "line 4: this row is labelled 'Total'"),
        ("t;x\na;1.000,5\nb;2\nSubtotal;1.002,5\nc;1\n", "line 4: .* labelled 'Subtotal'"),
        ("t,x\na,1\na,2\na Total,3\nb,1\n", "line 4: this row is labelled 'a Total'"),
        ("t,x,y\n,m,kg\na,1,2\nb,3,4\n", "line 1: .*'m'.*several header rows.*skip_rows"),
        ("a,a,b\nmin,max,min\n1,2,3\n", "line 1: .*several header rows"),
        ("t,x\n,kg\na,1\nb,3\n", "line 2: .*'kg'.*several header rows"),
        ("$5,$3\n$4,$7\n", "line 1 holds numbers where the column names"),
        ("t,x\nAl,1\nBo,2\nThe Lord of the Rings", "line 4: the row has 1 field.*cut off"),
        ("t,x,y\nAl,1,2\nBo,2,3\n\nNew York,3", "line 5: the row has 2 fields.*cut off"),
        ("x,t,y\n1,a,2\n2,b,3\nNA,New Yo", "line 4: the row has 2 fields.*cut off"),
        ("t,x\n\nAl,1\n\nBo,2\n\nNew York\n", "line 7: the row has 1 field.*cut off"),
        ("t,x\n#1 fan,1\n#2 fan,2\n#3 fa", "line 4: the row has 1 field.*cut off"),
        ("x y name\n1 2 John Smith\n3 4 Ann Lee\n", "line 2: the row has 4 fields"),
        ("x,x\n1,2\n", "line 1: columns 1 and 2 are both called 'x'"),
        ("x,y\n1,2\n3,4\n5", "line 4: the row has 1 field instead of 2.*cut off"),
        ("x,y\n1,2\n3,4,9\n5,6\n", "line 3: the row has 3 fields instead of 2; field 3 is '9'"),
        ("x,y,\n1,2\n3,45,6\n7,8\n", "line 3: the row has 3 fields instead of 2"),
        pytest.param(f"1,{'9' * 5000}\n3,4\n", "line 1 holds numbers", id="5,000 digits"),
        ("x,y\n1,2,3\n4,5,6\n", "line 2: the row has 3 fields"),
        ('x,t\n1,"a"\n2,"b\n', "line 3: a quote opens"),
        ('x,t\n1,"a\n2,"b"\n3,"c"\n', "line 2: a quote opens"),
        ("x,y\n$1.50,2\n€3,4\n", r"line 3: .*amounts in \$, but also '€3'"),
        ("x;y\n1,5;2,5\n3.25;4\n", r"line 3: .*'3.25'.*decimal='\.'"),
        ("x,y\n" + "lost,1\n" * 9 + "1.5,1\n2.5,1\n", r"line 2: .*na_values=\['lost'"),
        (bytes(range(256)) * 9, "is not text.*encoding="),
    ],
)
def test_a_broken_file_is_explained(save, content, message):
    with pytest.raises(ValueError, match=rf"data\.csv.*{message}"):
        read(save(content))


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        (b"oops,a,true,", "column 'x' is read as numbers"),
        (b"1,a,maybe,", "column 'f' is read as true or false"),
        (b"1,a,true,,", "the row has 5 fields"),
        (b"1,a,true,7", "field 4 holds '7'"),
        (b"1,\xe9,true,", "byte 0xe9 is not utf-8.*encoding='cp1252'"),
        (b"1,\xe9", "byte 0xe9 is not utf-8"),
        (b'1,"a,true,', "a quote opens"),
    ],
)
def test_an_error_in_a_later_piece_has_the_true_line(save, tiny_blocks, name, end, row, message):
    good = [b'1,"two' + end + b'lines",true,'] * 400
    content = end.join([b"Title", b"x,t,f,", *good, b"", row, *good, b""])
    with pytest.raises(ValueError, match=f"line 804: {message}"):
        read(save(gzip.compress(content) if name.endswith("gz") else content, name))


@pytest.mark.parametrize(("delimiter", "late"), [(",", "2.5"), (";", "2.5"), (";", "2,5")])
def test_integers_may_turn_decimal_after_the_sample(save, tiny_blocks, delimiter, late):
    path = save(("x|y\n" + "1|2\n" * 2000 + f"1|{late}\n").replace("|", delimiter))
    assert read(path)["y"] == [2] * 2000 + [2.5]


def test_numbers_after_a_sample_of_words_do_not_become_levels(save, tiny_blocks):
    path = save("x,y\n" + "lost,1\n" * 500 + "".join(f"{i}.5,1\n" for i in range(500)))
    with pytest.raises(ValueError, match="'x' starts with words, but goes on with numbers"):
        read(path)


@settings(max_examples=120)
@given(
    notes=st.lists(
        st.lists(st.sampled_from(["\n", "\r\n", '"', ",", "a", "\n7,b\n"]), max_size=6).map(
            "".join
        ),
        min_size=1,
        max_size=5,
    ),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "cp1252", "utf-16"]),
)
@example(notes=["\n,"], quoting=csv.QUOTE_MINIMAL, encoding="utf-8")
@example(notes=["\n"], quoting=csv.QUOTE_MINIMAL, encoding="utf-8")
@example(notes=["a\n7,b\n7,b\n"], quoting=csv.QUOTE_MINIMAL, encoding="utf-8")
def test_any_split_gives_the_rows_that_were_written(save, tiny_blocks, notes, quoting, encoding):
    cells = [notes[i % len(notes)] for i in range(500)]
    text = io.StringIO()
    csv.writer(text, quoting=quoting).writerows([("i", "é"), *enumerate(cells)])
    path = save(text.getvalue().encode(encoding))
    assert read(path, as_labels=["é"], encoding=encoding, delimiter=",", skip_rows=0) == {
        "i": list(range(500)),
        "é": [cell.strip() or None for cell in cells],
    }


def test_a_line_break_beside_sloppy_quotes_is_no_open_quote(save):
    path = save('x,t,u\n1,"a\nb" ,"c"d\n2,5" pipe,"e ""f""\r\n"\n')
    assert read(path) == {"x": [1, 2], "t": ["a\nb", '5" pipe'], "u": ["cd", 'e "f"']}


def test_inch_marks_are_not_quotes(save, tiny_blocks):
    body = "".join(f'{i},5" pipe\n{i},"a\nb"\n' for i in range(300))
    assert read(save("i,t\n" + body))["t"] == ['5" pipe', "a\nb"] * 300


def test_a_value_too_long_to_split_around_is_refused_not_misread(save, tiny_blocks):
    path = save("i,t\n" + "1,a\n" * 500 + '2,"' + "3,b\n" * 900 + '4,c"\n')
    with pytest.raises(ValueError, match="line 502: a quote opens"):
        read(path)


def test_large_files_are_split_and_small_ones_batched(save, tmp_path, tiny_blocks):
    assert len(open_csv(save("x,y\n" + "1,2\n" * 1100)).partitions(Request(["x"]))) == 4
    for i in range(40):
        save(f"x,y\n{i},1\n", f"{i:02}.tsv")
    assert len(open_csv(tmp_path / "*.tsv").partitions(Request(["x"]))) == 1
    assert read(tmp_path / "*.tsv")["x"] == list(range(40))


def test_files_are_matched_by_column_name(save, tmp_path):
    save("", "a.csv")
    save("x,t\n1.5,\n", "b.csv")
    save("Title\nt;extra;x\nKöln;1;2,5\nMálaga;1;3\n".encode("cp1252"), "c.csv")
    assert read(tmp_path, ["x", "t"]) == {"x": [1.5, 2.5, 3], "t": [None, "Köln", "Málaga"]}
    with pytest.raises(ValueError, match=r"b\.csv has no column 'extra'.*exclude=\['extra'"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", ["csv", *PACKERS])
def test_another_file_system(tiny_blocks, suffix):
    content = b"x,y\n" + b"".join(b"%d,1\n" % i for i in range(900))
    with fsspec.open(f"memory://text/a.{suffix}", "wb") as file:
        file.write(PACKERS.get(suffix, bytes)(content))
    assert read(f"memory://text/a.{suffix}")["x"] == list(range(900))


def test_a_url_is_named_without_its_secrets():
    class Served(fsspec.AbstractFileSystem):
        def open(self, *args, **kwargs):
            return io.BytesIO(b"x,y\n1,2\noops,3\n")

    file = File("https://me:hunter2@example.invalid/a.csv?key=hunter2", 15, "", Served())
    (partition,) = CsvReader([file], ReadOptions()).partitions(Request(["x"]))
    with pytest.raises(ValueError, match=r"^https://example\.invalid/a\.csv, line 3") as error:
        list(partition())
    assert "hunter2" not in f"{error.value} {partition}"


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": ";;"},
        {"decimal": ";"},
        {"thousands": ",", "decimal": ","},
        {"encoding": "klingon"},
        {"skip_rows": -1},
        {"na_values": [None]},
        {"sheet": 0},
    ],
)
def test_bad_options_are_refused_by_name(options):
    name = next(iter(options))
    with pytest.raises(ValueError, match=f"^{name} must be"):
        ReadOptions(**options)


@pytest.mark.parametrize(
    ("name", "target", "exclude", "n_rows", "r2"),
    [
        ("50_Startups.csv", "Profit", [], 50, 0.9507525),
        ("kc_house_data.csv", "price", ["id", "date"], 21613, 0.6997472),
        ("as_saved/50_Startups_semicolon_decimal_comma.csv", "Profit", [], 50, 0.9507525),
        ("as_saved/50_Startups_semicolon_blanks.csv", "Profit", [], 47, 0.9517311),
        ("as_saved/winequality-red.csv", "quality", [], 1599, 0.3605517),
        ("as_saved/winequality-white.csv", "quality", [], 4898, 0.2818704),
        ("as_saved/auto-mpg.csv", "mpg", ["car name"], 392, 0.8214781),
        ("as_saved/student-mat.csv", "G3", [], 395, 0.8457652),
        ("as_saved/student-por.csv", "G3", [], 649, 0.8600091),
        ("as_saved/AirQualityUCI.csv", "CO(GT)", ["Date", "Time", "NMHC(GT)"], 6941, 0.9103579),
        ("published/diabetes64.csv", "y", [], 442, 0.5924394),
    ],
)
@pytest.mark.filterwarnings("ignore:.*rank")
def test_real_files_give_their_reference_fit(shared, name, target, exclude, n_rows, r2):
    frame = pd.DataFrame(read(shared / name, na_values=-200)).drop(columns=exclude).dropna()
    X = pd.get_dummies(frame.drop(columns=target), drop_first=True, dtype=float)
    assert len(frame) == n_rows
    assert sm.OLS(frame[target], sm.add_constant(X)).fit().rsquared == pytest.approx(r2, abs=5e-8)


def test_real_files_equal_what_python_reads(shared):
    def value(cell):
        try:
            return float(cell)
        except ValueError:
            words = {"": None, "NA": None, "?": None, "TRUE": True, "FALSE": False}
            return words.get(cell, cell.strip())

    paths = [*shared.glob("published/*.csv"), shared / "as_saved/kc_house_data_flatiron.csv"]
    assert len(paths) == 12
    for path in paths:
        columns = zip(*csv.reader(path.read_text("utf-8").splitlines()))
        expected = {name: list(map(value, cells)) for name, *cells in columns}
        assert read(path, na_values="NA") == expected


def test_the_real_ragged_file_is_refused_at_its_first_stray_field(shared):
    with pytest.raises(ValueError, match="line 34: the row has 10 fields instead of 9"):
        read(shared / "as_saved/auto-mpg_ragged.csv")


def test_a_model_of_a_padded_file_predicts_on_what_pandas_reads_from_it(tmp_path):
    path, sexes = tmp_path / "padded.csv", ["Male", "Female", "Male", "Female", "Female"]
    path.write_text("y,sex\n" + "".join(f"{y}, {sex}\n" for y, sex in enumerate(sexes)))
    model, frame = OLS().fit(path, "y"), pd.read_csv(path)
    assert frame["sex"][0] == " Male"
    assert model.predict(frame) == pytest.approx(frame.groupby("sex")["y"].transform("mean"))
    with pytest.raises(ValueError, match="not fitted on: 'sex'"):
        model.set_params(unseen="raise").predict(frame.assign(sex=" Other"))
