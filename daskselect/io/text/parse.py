"""Parse a block of CSV rows with Arrow, and explain one that does not parse."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ...messages import Option, shown
from .blocks import CsvBlock
from .columns import MISSING_NUMBER, CellError, Column, Converter, trimmed
from .compression import NAME_ENCODING
from .layout import opened_as
from .margins import explain_totals, is_blank, totals_label
from .rows import ALIGNED, LONGEST_ROW, count_lines, find_open_quote, single_spaced, split_rows

ARROW_BLOCK_BYTES = 2 * LONGEST_ROW  # Arrow needs room for a row, and is fastest within the cache
LABELS = pa.dictionary(pa.int32(), pa.string())


class BlockParser:
    """Parses one block. Clean rows go straight to numbers; others take a detour through text."""

    def __init__(
        self,
        block: CsvBlock,
        columns: Sequence[Column],
        converter: Converter,
        keeps_blank_rows: bool,
    ) -> None:
        self.block, self.layout = block, block.layout
        self.columns, self.converter = columns, converter
        self.keeps_blank_rows = keeps_blank_rows
        self.positions = [self.layout.positions[column.name] for column in columns]
        self.unnamed = sorted(set(range(self.layout.width)) - set(self.layout.positions.values()))
        self.delimiter = self.layout.delimiter[0]
        self.data = single_spaced(block.data) if self.layout.delimiter == ALIGNED else block.data
        if (encoding := opened_as(self.layout.encoding)) != "utf-8":
            self.data = self._decode(encoding).encode()

    def parse(self) -> pa.Table:
        if self.block.is_last:
            self._refuse_totals()
        for_numbers = for_labels = self.converter  # labels must be the same in every block
        try:
            if (cells := self._read_clean()) is None:
                cells = self._read_text()
                numbers = [text for text, column in zip(cells, self.columns) if column.is_numeric]
                if numbers and not self.converter.notation.decimal:
                    notation = self.converter.notation.learn(trimmed(pa.concat_arrays(numbers)))
                    for_numbers = replace(self.converter, notation=notation)
            converters = (for_numbers if each.is_numeric else for_labels for each in self.columns)
            arrays = list(map(Converter.convert, converters, self.columns, cells))
        except CellError as error:
            row, *problem = error.args
            raise self.block.error(next(islice(self._rows(), row, None))[0], *problem) from None
        return pa.table(arrays, [column.name for column in self.columns])

    def _read_clean(self) -> list[pa.Array] | None:
        """Let Arrow convert the numbers. Return None if any row needs a closer look."""
        notation = self.converter.notation
        if not (notation.decimal or notation.point_is_usual) and b"." in self.data:
            return None
        kinds = (pa.float64() if column.is_numeric else LABELS for column in self.columns)
        types = dict.fromkeys(self.unnamed, pa.null()) | dict(zip(self.positions, kinds))
        try:
            table = self._read(types, [*MISSING_NUMBER, *self.converter.codes])
        except pa.ArrowInvalid:
            return None
        cells = [table[str(position)].combine_chunks() for position in self.positions]
        return cells if self.keeps_blank_rows or _empty_rows(cells) is None else None

    def _read_text(self) -> list[pa.Array]:
        """Read the cells as they are written, without the empty rows."""
        self._decode("utf-8")  # Arrow cannot hand a row with a bad byte to its handler
        try:
            table = self._read(dict.fromkeys([*self.positions, *self.unnamed], pa.string()))
            if not self.keeps_blank_rows and _empty_rows(table.columns) is not None:
                whole = self._read(dict.fromkeys(range(self.layout.width), pa.string()))
                if (empty := _empty_rows(whole.columns)) is not None:
                    table = table.filter(pc.invert(empty))
        except pa.ArrowInvalid as error:
            raise self._explain(error) from None
        for position in self.unnamed:
            values = pc.utf8_trim_whitespace(table[str(position)])
            if (row := pc.index(pc.not_equal(values, ""), True).as_py()) >= 0:
                found = f"field {position + 1} holds {shown(values[row].as_py())}, but its column "
                raise CellError(row, found, "has no name. Name the column, or remove the value.")
        return [table[str(position)].combine_chunks() for position in self.positions]

    def _read(self, types: Mapping[int, pa.DataType], missing: Sequence[str] = ()) -> pa.Table:
        def skip_if_blank(row: csv.InvalidRow) -> str:
            values = row.text.replace(self.delimiter, "").replace('"', "")
            return "error" if values.strip() else "skip"

        has_quotes, names = b'"' in self.data, list(map(str, range(self.layout.width)))
        table = csv.read_csv(
            pa.BufferReader(self.data or b"\n"),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=ARROW_BLOCK_BYTES),
            csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char='"' if has_quotes else False,
                newlines_in_values=has_quotes,
                ignore_empty_lines=not (self.keeps_blank_rows and self.layout.width == 1),
                invalid_row_handler=None if missing else skip_if_blank,
            ),
            csv.ConvertOptions(
                column_types={str(position): kind for position, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=missing,
                decimal_point=self.converter.notation.decimal or ".",
            ),
        )
        if has_quotes:
            self._check_quotes(table.num_rows)
        return table

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        for above, row in split_rows(self.data, self.delimiter):
            row = row or [""]
            if not is_blank(row) or (self.keeps_blank_rows and len(row) == self.layout.width):
                yield above, row

    def _refuse_totals(self) -> None:
        tail = self.data[-LONGEST_ROW:].rstrip(b" \r\n" + self.delimiter.encode())
        line = tail[max(tail.rfind(b"\n"), tail.rfind(b"\r")) + 1 :]
        if line and line.count(b'"') % 2 == 0:  # not the end of a value that began above
            label = totals_label(next(split_rows(line, self.delimiter))[1])
            ends = re.escape(self.delimiter) + r"\r\n"
            as_field = rf'(?<![^{ends}])[" ]*{label}[" ]*(?![^{ends}])'
            if label and len(re.findall(as_field.encode(), self.data)) == 1:
                above = self.data[: self.data.rindex(line)]
                raise self.block.error(count_lines(above), explain_totals(label))

    def _check_quotes(self, n_rows: int | None = None) -> None:
        """Refuse a quote left open, which swallows rows or shows that the block was cut badly."""
        data, start = self.data, 0
        if data.endswith(b"\n") and n_rows == count_lines(data):  # then only the last can be open
            start = data.rfind(b"\n", 0, -1) + 1
        if (position := find_open_quote(data, self.delimiter, start)) is not None:
            raise self.block.error(
                count_lines(data[:position]),
                "a quote opens a value that is not closed. If the file is cut off, copy it again. "
                'Otherwise close the quote, write a quote inside a value as "", and keep each '
                f"row under {LONGEST_ROW:,} bytes.",
            )

    def _explain(self, error: pa.ArrowInvalid) -> ValueError:
        self._check_quotes()
        width = self.layout.width
        for lines_above, row in (found for found in self._rows() if len(found[1]) != width):
            problem = f"the row has {len(row)} field{'s' * (len(row) > 1)} instead of {width}"
            if len(row) > width:
                problem += f"; field {width + 1} is {shown(row[width])}. Remove the stray field, "
                problem += f"or put quotes around a value that holds {self.delimiter!r}."
            else:
                problem += f", and starts with {shown(row[0])}. Complete or remove it; if the file "
                problem += "is cut off, copy it again."
            problem += " If the table was misread, set "
            options = Option("delimiter", ...), " or ", Option("skip_rows", ...), "."
            return self.block.error(lines_above, problem, *options)
        return self.block.error(0, f"the rows from here on cannot be read ({error}).")

    def _decode(self, encoding: str) -> str:
        try:
            return self.data.decode(encoding)
        except UnicodeDecodeError as error:
            problem = f"byte 0x{self.data[error.start]:02x} is not {encoding} text."
            line = count_lines(self.data[: error.start])
            raise self.block.error(line, problem, NAME_ENCODING) from None


def _empty_rows(columns: Sequence[pa.Array]) -> pa.Array | None:
    """Mark the rows that have no value in any of these columns, if there are such rows."""
    empty = None
    for values in sorted(columns, key=lambda values: values.type != pa.float64()):
        if values.type == pa.float64():
            mask = values.is_null()
        elif values.type == LABELS:
            mask = pc.equal(pc.utf8_trim_whitespace(values.dictionary), "").take(values.indices)
        else:
            mask = pc.equal(pc.utf8_trim_whitespace(values), "")
        empty = mask if empty is None else pc.and_(empty, mask)
        if not pc.any(empty).as_py():
            return None
    return empty
