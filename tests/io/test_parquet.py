import decimal
import os

import dask
import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from servers import assert_summarises, sample, write_parts

from daskselect import scan
from daskselect.io.base import Request
from daskselect.io.files import parquet, row_groups
from daskselect.io.files.listing import find_files
from daskselect.io.tables.filters import Filters


def read(path, filters=None, columns=("x0", "y")):
    """The tables that each task reads."""
    reader = parquet.ParquetReader(find_files(path), Filters.parse(filters), [])
    return [list(partition()) for partition in reader.partitions(Request(columns))]


def n_rows(tasks):
    return [sum(map(len, tables)) for tables in tasks]


@pytest.mark.parametrize("codec", ["snappy", "zstd", "gzip", "lz4", "brotli", None])
def test_codecs(tmp_path, codec):
    frame = sample()
    assert_summarises(scan(write_parts(frame, tmp_path, 2, compression=codec), "y"), frame)


@pytest.mark.parametrize("group_rows", [9_000, 250_000, 400_000])
def test_a_large_file_is_shared_out_by_row_group(tmp_path, group_rows):
    frame, path = sample(400_000), tmp_path / "a.parquet"
    frame.to_parquet(path, row_group_size=group_rows, use_dictionary=False)
    counts = n_rows(read(path))
    assert np.count_nonzero(counts) == min(3, -(-400_000 // group_rows))
    assert_summarises(scan(path, "y"), frame)


def test_a_huge_row_group_is_read_in_bounded_memory(tmp_path, monkeypatch):
    frame, path = sample(600_000), tmp_path / "a.parquet"
    frame.to_parquet(path, row_group_size=len(frame), use_dictionary=False)
    monkeypatch.setattr(row_groups, "MAX_TASK_BYTES", 2**19)
    partitions = parquet.ParquetReader(find_files(path), None, []).partitions(Request(list(frame)))
    before = pa.total_allocated_bytes()
    held = [pa.total_allocated_bytes() - before for partition in partitions for _ in partition()]
    assert max(held) < path.stat().st_size / 2
    assert_summarises(scan(path, "y"), frame)


def test_a_task_of_several_large_row_groups_keeps_no_decoders(tmp_path, monkeypatch):
    frame, path = sample(100_000, 19), tmp_path / "a.parquet"
    frame.to_parquet(path, row_group_size=50_000)
    monkeypatch.setattr(row_groups, "MAX_TASK_BYTES", 10**7)
    monkeypatch.setattr(parquet, "task_bytes", lambda *_: 10**9)
    (partition,) = parquet.ParquetReader(find_files(path), None, []).partitions(
        Request(list(frame))
    )
    before = pa.total_allocated_bytes()
    table = next(tables := partition())
    assert pa.total_allocated_bytes() - before < 2 * table.nbytes  # decoders take 3 times as much
    assert [len(table), *map(len, tables)] == [50_000, 50_000]


def test_thousands_of_tiny_files_are_batched_and_one_footer_is_read(tmp_path, monkeypatch):
    frame = sample(4000, 1)
    table = pa.Table.from_pandas(frame).replace_schema_metadata()
    for number in range(2000):
        pq.write_table(table.slice(2 * number, 2), tmp_path / f"{number}.parquet")
    footers, read_metadata = [], pq.read_metadata
    monkeypatch.setattr(pq, "read_metadata", lambda f: footers.append(f) or read_metadata(f))
    partitions = parquet.ParquetReader(find_files(tmp_path), None, []).partitions(
        Request(["x0", "y"])
    )
    assert len(footers) == 1
    assert 8 <= len(partitions) <= 16
    assert_summarises(scan(tmp_path, "y"), frame)


@pytest.fixture(scope="module")
def hive(tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("hive"), sample(600)
    random = np.random.default_rng(1)
    frame["month"] = random.choice([2, 9, 10], 600)
    frame["town"] = random.choice(np.array(["São Paulo", "a/b=c", "Ayr", None]), 600)
    pq.write_to_dataset(pa.Table.from_pandas(frame), folder, ["month", "town"])
    (folder / "_SUCCESS").touch()
    return folder, frame


def as_levels(frame):
    towns = frame.town.fillna("<missing>")
    order = [town for town in ("Ayr", "São Paulo", "a/b=c", "<missing>") if town in set(towns)]
    return frame.assign(month=pd.Categorical(frame.month), town=pd.Categorical(towns, order))


def test_hive_folders_are_categories_in_sorted_order(hive):
    folder, frame = hive
    assert_summarises(scan(folder, "y"), as_levels(frame))
    assert_summarises(scan(folder / "*" / "*" / "*.parquet", "y"), as_levels(frame))
    assert_summarises(scan(folder, "y", exclude=["month", "town"]), frame.iloc[:, :4])


@pytest.mark.parametrize(
    ("filters", "query"),
    [
        ([("month", ">", 2)], "month > 2"),
        ([("town", "=", "a/b=c")], "town == 'a/b=c'"),
        ([("town", "!=", "Ayr")], "town != 'Ayr' and town.notna()"),
        ([("town", "in", ["Ayr", None])], "town == 'Ayr' or town.isna()"),
        ([("town", "not in", ["Ayr"])], "town != 'Ayr'"),
        ([("month", "in", [2, 10]), ("x0", "<", 0.5)], "month != 9 and x0 < 0.5"),
        ([[("month", "=", 2)], [("x0", ">", 0)]], "month == 2 or x0 > 0"),
    ],
)
def test_filters_on_hive_folders(hive, filters, query):
    folder, frame = hive
    assert_summarises(scan(folder, "y", filters=filters), as_levels(frame.query(query)))


def test_folders_that_filters_rule_out_are_not_opened(tmp_path):
    frame = sample()
    write_parts(frame, tmp_path / "year=2024", 1)
    (write_parts(frame, tmp_path / "year=2025", 1) / "0000.parquet").write_bytes(b"junk")
    assert_summarises(scan(tmp_path, "y", exclude="year", filters=[("year", "=", 2024)]), frame)
    with pytest.raises(ValueError, match="filters keep none"):
        scan(tmp_path, "y", filters=[("year", "=", 1999)])
    with pytest.raises(ValueError, match="filters cannot compare"):
        scan(tmp_path, "y", filters=[("year", "=", "2024")])


def test_row_groups_that_filters_rule_out_are_not_read(tmp_path):
    frame, path = sample(1000).assign(day=np.arange(1000)), tmp_path / "a.parquet"
    frame.to_parquet(path, row_group_size=100)
    filters = [("day", ">=", 250), ("day", "<", 420)]
    assert n_rows(read(path, filters)) == [300]
    assert_summarises(scan(path, "y", filters=filters), frame[250:420])


def test_files_may_differ_in_column_order_and_number_type(tmp_path):
    frame = sample(500).mul(20).round().abs()
    types = ["int8", "float32", "uint64", "Int32", "float16"]
    for number, dtype in enumerate(types):
        part = frame[100 * number : 100 * number + 100].astype({"x0": dtype, "x1": types[-number]})
        part[np.roll(frame.columns, number)].to_parquet(tmp_path / f"{number}.parquet")
    assert_summarises(scan(tmp_path, "y"), frame)


@pytest.mark.parametrize("large", ["int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("other", ["float32", "int8"])
def test_large_integers_keep_their_digits_beside_narrow_columns(tmp_path, large, other):
    frame = sample().mul(10).round()
    expected = frame.iloc[:, :3].corr()
    frame["x0"] += min(np.iinfo(large).max - 1000, 2**40)
    frame.astype({"x0": large, "x1": other, "x2": other, "y": other}).to_parquet(
        tmp_path / "a.parquet"
    )
    assert scan(tmp_path, "y").corr() == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    "type_", [pa.decimal128(9, 2), pa.decimal128(38, 18), pa.decimal256(50, 2)]
)
def test_decimals_and_booleans(tmp_path, type_):
    frame = sample().round(2).assign(x1=lambda f: f.x1 > 0)
    amounts = pa.array([decimal.Decimal(f"{value:.2f}") for value in frame.x0], type_)
    pq.write_table(pa.Table.from_pandas(frame).set_column(0, "x0", amounts), tmp_path / "a.parquet")
    assert_summarises(scan(tmp_path, "y"), frame)


@pytest.mark.parametrize("type_", ["string", "large_string", "string_view", "binary"])
def test_text_whose_levels_differ_by_row_group_and_file(tmp_path, type_):
    frame = sample(300).assign(town=np.repeat(list("dcabba"), 50))
    table = pa.Table.from_pandas(frame.iloc[:, :-1])
    table = table.append_column("town", pa.array(list(frame.town)).cast(type_))
    pq.write_table(table[:200], tmp_path / "a.parquet", row_group_size=30)
    pq.write_table(table[200:], tmp_path / "b.parquet", use_dictionary=False)
    assert_summarises(scan(tmp_path, "y"), frame)
    kept = frame[frame.town > "a"]
    assert_summarises(scan(tmp_path, "y", filters=[("town", ">", "a")]), kept)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_pandas_category_keeps_its_base_level(tmp_path, ordered):
    grades = pd.Categorical(np.repeat(["high", "mid", "low"], 80), ["low", "mid", "high"], ordered)
    frame = sample(240).assign(grade=grades)
    assert_summarises(scan(write_parts(frame, tmp_path, 3, row_group_size=25), "y"), frame)


def test_a_column_of_nulls_goes_with_any_type(tmp_path):
    frame = sample().assign(town=["a", "b"] * 100)
    frame[:50].assign(town=None, x0=None).to_parquet(tmp_path / "a.parquet")
    frame[50:].to_parquet(tmp_path / "b.parquet")
    products = scan(tmp_path, "y", missing="drop")
    assert products.n_dropped == 50
    assert_summarises(products, frame[50:])
    frame[:50].assign(town=None).to_parquet(tmp_path / "a.parquet")
    frame["town"] = pd.Categorical(["<missing>"] * 50 + ["a", "b"] * 75, ["a", "b", "<missing>"])
    assert_summarises(scan(tmp_path, "y"), frame)


def test_a_saved_index_is_no_feature_unless_it_is_named(tmp_path):
    frame = sample()
    frame[:100].to_parquet(tmp_path / "a.parquet")
    frame[100:].sample(frac=1, random_state=0).to_parquet(tmp_path / "b.parquet")
    assert_summarises(scan(tmp_path, "y"), frame)
    frame.set_index(["x0", "x1"]).to_parquet(path := tmp_path / "c.parquet")
    assert_summarises(scan(path, "y"), frame[["x2", "y"]])
    assert_summarises(scan(path, "y", columns=["x0", "x2"]), frame[["x0", "x2", "y"]])


def test_empty_files_count_for_nothing_wherever_they_sort(tmp_path):
    frame = sample()
    pd.DataFrame().to_parquet(tmp_path / "0.parquet")
    frame[:0].astype(str).to_parquet(tmp_path / "z.parquet")
    with pytest.raises(ValueError, match="no rows"):
        frame[:0].to_parquet(tmp_path / "a.parquet")
        scan(tmp_path / "a.parquet", "y")
    frame.to_parquet(tmp_path / "m.parquet")
    assert_summarises(scan(tmp_path, "y"), frame)


def test_dotted_names_beside_nested_columns(tmp_path):
    frame = sample().set_axis(["a.b", "a.b.c", " größe [m²] ", "y"], axis=1)
    frame["a.t"] = ["u", "v"] * 100
    nested = frame.assign(a=[{"b": 1.0, "t": "w"}] * 200, tags=[["p", "q"]] * 200)
    nested[["a", "tags", *frame]].to_parquet(tmp_path / "a.parquet", row_group_size=70)
    with pytest.raises(ValueError, match=r"Column 'a' .*exclude"):
        scan(tmp_path, "y")
    assert_summarises(scan(tmp_path, "y", exclude=["a", "tags"]), frame)
    products = scan(tmp_path, "y", exclude=["a", "tags"], filters=[("a.b", "<", 0)])
    assert_summarises(products, frame[frame["a.b"] < 0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f.drop(columns="x1"), r"b\.parquet has no column 'x1'"),
        (lambda f: f.assign(new=1), r"b\.parquet has a column 'new'"),
        (lambda f: f.assign(x1="a"), r"'x1' is .*string in .*b\.parquet but double"),
        (lambda f: f.assign(x1=pd.Timestamp(0)), r"'x1' is timestamp.* in .*b\.parquet"),
    ],
)
def test_a_file_that_disagrees_is_named(tmp_path, change, message):
    frame = sample()
    frame[:100].to_parquet(tmp_path / "a.parquet")
    change(frame[100:]).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(ValueError, match=message):
        scan(tmp_path, "y")
    assert_summarises(scan(tmp_path, "y", columns=["x0"]), frame[["x0", "y"]])


def test_declared_labels_may_be_numbers_in_one_file_and_text_in_another(tmp_path):
    frame = sample().assign(zone=[7, 8] * 100)
    frame[:100].to_parquet(tmp_path / "a.parquet")
    frame[100:].astype({"zone": str}).to_parquet(tmp_path / "b.parquet")
    assert_summarises(scan(tmp_path, "y", categorical=["zone"]), frame.astype({"zone": str}))


@pytest.mark.parametrize("name", ["0000.parquet", "0002.parquet"])
@pytest.mark.parametrize("kept", [0, 3, 500, -1])
def test_a_truncated_file_is_named(tmp_path, name, kept):
    path = write_parts(sample(), tmp_path, 3) / name
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=f"{name} cannot be read as Parquet"):
        scan(tmp_path, "y")


def test_damage_to_a_file_with_checksums_is_named_or_harmless(tmp_path):
    frame, path = sample(20, 1), tmp_path / "a.parquet"
    frame.to_parquet(path, write_page_checksum=True, row_group_size=10)
    content, expected = path.read_bytes(), scan(path, "y").xty
    for position in range(0, len(content), 5):
        path.write_bytes(bytes(b ^ 0x11 * (i == position) for i, b in enumerate(content)))
        try:
            with dask.config.set(scheduler="sync"):
                products = scan(path, "y")
        except ValueError as error:
            assert "a.parquet" in str(error) or "no column named" in str(error), position
        else:
            assert products.n_samples == 20, position
            assert products.xty == pytest.approx(expected), position


@pytest.mark.parametrize("pattern", ["absent", "absent/*.parquet", "*.parquet", ""])
def test_nothing_matches(tmp_path, pattern):
    with pytest.raises(FileNotFoundError, match=f"No file matches '{tmp_path}"):
        scan(tmp_path / pattern, "y")


def test_brackets_in_a_name_and_linked_folders(tmp_path):
    frame = sample()
    folder = write_parts(frame[:100], tmp_path / "run[1]", 2)
    (folder / "more").symlink_to(write_parts(frame[100:], tmp_path / "elsewhere", 2))
    (folder / "latest").symlink_to(folder / "more")
    assert_summarises(scan(folder, "y"), frame)


def test_an_unreadable_folder_is_not_passed_over(tmp_path, monkeypatch):
    write_parts(sample(), tmp_path, 1)
    locked, scandir = write_parts(sample(), tmp_path / "locked", 1), os.scandir

    def refusing(path):  # file modes would not stop a test that runs as root
        if str(path) == str(locked):
            raise PermissionError(13, "Permission denied", str(path))
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    for source in (tmp_path, tmp_path / "*" / "*.parquet", tmp_path / "**" / "*.parquet"):
        with pytest.raises(PermissionError, match=r"No permission to read .*locked"):
            scan(source, "y")


def test_a_broken_link_is_named(tmp_path):
    (write_parts(sample(), tmp_path, 1) / "b.parquet").symlink_to(tmp_path / "gone")
    with pytest.raises(FileNotFoundError, match=r"b\.parquet does not exist"):
        scan(tmp_path, "y")


def test_a_file_that_changes_after_the_listing_is_refused(tmp_path):
    (file,) = find_files(write_parts(sample(), tmp_path, 1))
    write_parts(sample(300), tmp_path, 1)
    with pytest.raises(ValueError, match=r"0000\.parquet had .* when it was listed"):
        file.open()


@pytest.mark.parametrize("encoding", ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"])
@pytest.mark.parametrize("chunk_bytes", [2**14, 2**27])
def test_delta_encoded_text(tmp_path, monkeypatch, encoding, chunk_bytes):
    monkeypatch.setattr(row_groups, "MAX_TASK_BYTES", chunk_bytes)
    frame = sample(3000).assign(town=np.repeat(list("cab"), 1000), kind=["u", "v"] * 1500)
    options = {"use_dictionary": ["kind"], "column_encoding": {"town": encoding}}
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1300, **options)
    assert_summarises(scan(tmp_path, "y"), frame)
    (tables,) = read(tmp_path, columns=["town"])
    assert pa.concat_tables(tables)["town"].to_pylist() == frame.town.tolist()


def test_what_duckdb_writes_as_version_2(tmp_path):
    frame = sample(300).assign(town=[f"t{n % 40}" for n in range(300)])
    options = "PARQUET_VERSION V2, DICTIONARY_SIZE_LIMIT 2"
    with duckdb.connect() as database:
        database.execute(f"COPY (FROM frame) TO '{tmp_path}/a.parquet' ({options})")
    encodings = pq.read_metadata(tmp_path / "a.parquet").row_group(0).column(4).encodings
    assert "DELTA_LENGTH_BYTE_ARRAY" in encodings
    assert_summarises(scan(tmp_path, "y"), frame)


@pytest.mark.parametrize("levels", [[30, 10, 20], [0.5, 2.5], [True, False]])
@pytest.mark.parametrize("writer", ["arrow", "with only pandas' notes"])
def test_a_category_of_numbers_stays_one(tmp_path, levels, writer):
    frame = sample(120).assign(g=pd.Categorical(np.resize(levels, 120)))
    table = pa.Table.from_pandas(frame)
    with pq.ParquetWriter(
        tmp_path / "a.parquet", table.schema, store_schema=writer == "arrow"
    ) as w:
        w.write_table(table, 50)
        w.add_key_value_metadata(table.schema.metadata)
    assert_summarises(scan(tmp_path, "y"), frame)


@pytest.mark.parametrize("keys", [["02134", "10001"], ["001", "01", "1"], ["-0", "0"]])
def test_folder_keys_stay_as_written(tmp_path, keys):
    frame = sample(120).assign(k=np.resize(keys, 120))
    frame.to_parquet(tmp_path, partition_cols=["k"])
    assert_summarises(scan(tmp_path, "y"), frame)
    kept = frame[frame.k == keys[0]].drop(columns="k")
    assert_summarises(scan(tmp_path, "y", exclude="k", filters=[("k", "=", keys[0])]), kept)


def test_more_columns_than_one_read_takes(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((400, 300))).add_prefix("c")
    frame.to_parquet(tmp_path / "wide.parquet", row_group_size=150)
    X, y = frame.drop(columns="c200").to_numpy(), frame["c200"].to_numpy()
    np.testing.assert_allclose(scan(tmp_path / "wide.parquet", "c200").xty, X.T @ y, rtol=1e-12)
