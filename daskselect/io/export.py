"""Stream rows to one Parquet or CSV file, and check outputs ahead of time."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from fsspec.utils import glob_translate

from .base import Reader, Request
from .files.file import File, identity
from .files.output import atomic_output
from .files.storage import Path as AnyPath, is_local, locate, public_name
from .formats import OTHERS
from .tables.kinds import Kind, kind_of_arrow, value_type
from .text import CSV_SUFFIXES, EXCEL_SUFFIXES

DELIMITERS = {".csv": ",", ".tsv": "\t"}
DECODED_BYTES = 32 * 2**20  # a few long labels in many rows are small only while they are coded
# A spreadsheet runs text that starts so. A plain number with a sign is harmless.
_FORMULA, _SIGNED = r"^(?:[\t\r]|\s*[-+=@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}])", r"^[-+]\d*\.?\d+$"


class _AbandonedError(Exception):
    """Leaves `atomic_output` without touching the path."""


def check_outputs(
    paths: Sequence[str], inputs: Sequence[File], storage_options: Mapping[str, Any] | None
) -> None:
    """Refuse outputs that are inputs, or each other, or that cannot be written."""
    taken = {_place(file.fs, file.path): "an input" for file in inputs} if paths else {}
    for path in paths:
        fs, location = locate(path, storage_options)
        if (place := _place(fs, location)) in taken:
            raise ValueError(
                f"{public_name(fs, location)} is {taken[place]}, and would be overwritten. "
                "Write to another file."
            )
        taken[place] = "another output too"
        if not (is_local(fs) and Path(location).is_fifo()):
            with suppress(_AbandonedError), atomic_output(path, storage_options):
                raise _AbandonedError


def _place(fs: Any, path: str) -> object:
    """The same for all names of a file. A URL is compared without its storage options."""
    return identity(fs, path) if is_local(fs) else public_name(fs, path)


def check_apart(
    path: str, sources: Sequence[str], storage_options: Mapping[str, Any] | None
) -> None:
    """Refuse to put a copy of the rows where the next pass over the sources would count it too."""
    fs, location = locate(path, storage_options)
    for source in sources:
        source_fs, pattern = locate(source, storage_options)
        is_inside = re.match(glob_translate(f"{pattern.rstrip('/')}/**"), f"{location}/")
        if is_inside and source_fs.protocol == fs.protocol:
            raise ValueError(
                f"{public_name(fs, location)} would become part of {public_name(fs, pattern)}, "
                "whose rows would then count twice. Write to another folder."
            )


def delimiter_for(path: AnyPath) -> str | None:
    """The delimiter that an output's name implies, or None for Parquet, the default."""
    suffix = Path(str(path).partition("?")[0]).suffix.lower()
    others = " ".join(suffixes for suffixes, _, _ in OTHERS.values()).split()
    if suffix not in DELIMITERS and suffix in (*CSV_SUFFIXES, *EXCEL_SUFFIXES, *others):
        raise ValueError(
            f"Rows cannot be written as {suffix}. End the name in .parquet, .csv or .tsv."
        )
    return DELIMITERS.get(suffix)


def write_tables(
    tables: Iterable[pa.Table], path: AnyPath, storage_options: Mapping[str, Any] | None = None
) -> int:
    """Write the tables as one file, whole or not at all, holding one at a time. Count the rows.

    They have the same columns, whose types may differ. There must be one, though it may be empty.
    """
    delimiter, n_rows = delimiter_for(path), 0

    def counted() -> Iterator[pa.Table]:
        nonlocal n_rows
        names = None
        for table in tables:
            names = names or table.column_names
            n_rows += len(table)
            yield (table if table.column_names == names else table.select(names))
        if names is None:
            raise ValueError("There are no rows to write. Check that the input has some.")

    with atomic_output(path, storage_options) as file:
        if delimiter:
            _write_csv(counted(), file, delimiter)
        else:
            _write_parquet(counted(), file)
    return n_rows


def write_columns(
    reader: Reader, request: Request, path: str, storage_options: Mapping[str, Any] | None = None
) -> int:
    """Copy every row of these columns, and count them."""
    categories = [field.name for field in reader.schema if pa.types.is_dictionary(field.type)]

    def tables() -> Iterator[pa.Table]:
        for table in reader.tables(request):
            for position, name in enumerate(table.column_names):
                if name in categories:
                    table = table.set_column(position, name, table[name].dictionary_encode())
            yield from decoded(table, but=categories)  # other columns are coded only for speed

    return write_tables(tables(), path, storage_options)


def decoded(table: pa.Table, but: Collection[str] = ()) -> Iterator[pa.Table]:
    """The table without dictionaries, in slices of bounded size."""
    fields, row_bytes = [], 1
    for name, column in zip(table.column_names, table.columns):
        is_coded = pa.types.is_dictionary(column.type) and name not in but
        fields.append((name, column.type.value_type if is_coded else column.type))
        if is_coded and kind_of_arrow(column.type.value_type) is Kind.TEXT:
            labels = (chunk.dictionary.cast(pa.large_binary()) for chunk in column.chunks)
            row_bytes += max((pc.max(pc.binary_length(x)).as_py() or 0 for x in labels), default=0)
    step = max(DECODED_BYTES // row_bytes, 1)
    for start in range(0, max(len(table), 1), step):
        yield table.slice(start, step).cast(pa.schema(fields))


def _write_parquet(tables: Iterator[pa.Table], file: IO[bytes]) -> None:
    table = next(tables)
    # Drop pandas' metadata, which describes other columns, and let every column hold nulls.
    schema = pa.schema(zip(table.column_names, table.schema.types))
    tables = chain([table], tables)
    with ExitStack() as stack:
        while True:
            coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
            with pq.ParquetWriter(file, schema, use_dictionary=coded) as writer:
                for table in tables:
                    if (wider := _common_schema(schema, table.schema)) != schema:
                        break
                    writer.write_table(table.cast(schema))
                else:
                    return
            # The rows so far are written again, in the wider types that this table needs.
            earlier = stack.enter_context(tempfile.TemporaryFile())
            file.seek(0)
            shutil.copyfileobj(file, earlier)
            file.seek(0)
            file.truncate()
            written = pq.ParquetFile(earlier)
            groups = map(written.read_row_group, range(written.num_row_groups))
            tables, schema = chain(groups, [table], tables), wider


def _write_csv(tables: Iterator[pa.Table], file: IO[bytes], delimiter: str) -> None:
    for number, table in enumerate(chain.from_iterable(map(decoded, tables))):
        names = _as_text(pa.array(table.column_names)).to_pylist()
        columns = list(map(_cells, table.column_names, table.columns))
        if len(columns) == 1 and columns[0].null_count:  # readers pass over an empty line
            columns = [columns[0].cast(pa.string()).fill_null("")]
        options = pyarrow.csv.WriteOptions(include_header=number == 0, delimiter=delimiter)
        pyarrow.csv.write_csv(pa.table(columns, names=names), file, options)


def _cells(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        raise ValueError(f"CSV cannot hold the {column.type} in {name!r}. Write Parquet instead.")
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), None, column)
    is_text = kind_of_arrow(column.type) is Kind.TEXT or pa.types.is_large_binary(column.type)
    return _as_text(column.cast(pa.large_string())) if is_text else column


def _as_text(text: pa.Array) -> pa.Array:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    is_formula = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(is_formula).as_py():
        return text
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _SIGNED))
    return pc.if_else(is_formula, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def _common_schema(one: pa.Schema, other: pa.Schema) -> pa.Schema:
    return one if one.types == other.types else pa.schema(map(_common_field, one, other))


def _common_field(one: pa.Field, other: pa.Field) -> pa.Field:
    schemas = [pa.schema([one]), pa.schema([other])]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        types = [value_type(one.type), value_type(other.type)]
        if types != [one.type, other.type]:
            return _common_field(one.with_type(types[0]), other.with_type(types[1]))
        is_numeric = all(kind_of_arrow(type_) is Kind.NUMBER for type_ in types)
        return one.with_type(pa.float64() if is_numeric else pa.string())
