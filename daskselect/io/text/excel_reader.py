"""Read Excel workbooks as one table. A workbook cannot be split, so the client reads it whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...messages import Option, refusal
from ...model.conventions import Conventions
from ..base import Partition, Request
from ..files.file import File
from .columns import CellError, Column, Converter, sample_of, trimmed
from .margins import Grid, explain_totals, skipped, totals_label
from .notation import Notation, without_units
from .options import ReadOptions
from .reader import Preview, TextReader
from .workbook import NumericCell, read_sheet

EXCEL_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARTITION_CELLS = 2**22  # 32 MB of numbers, to send to a worker


class ExcelReader(TextReader):
    """A `Reader` of workbooks, one sheet from each."""

    def __init__(
        self, files: Sequence[File], options: ReadOptions, trained: Conventions | None = None
    ) -> None:
        sheets = [Sheet(file, options, len(files), has_target=trained is None) for file in files]
        trained = trained or Conventions()
        if not any(sheet.row_numbers for sheet in sheets):
            raise ValueError(f"{sheets[0].name} has no rows of data. Check how it was saved.")
        super().__init__([sheet.preview for sheet in sheets], trained)
        usual = Notation.of(options, expects_comma=trained.decimal_comma)
        for sheet in sheets:
            notation = usual.learn(typed := sheet.numbers_typed_as_text(self.schema))
            # Only numbers that were typed as text can be in doubt.
            if not notation.ambiguous(without_units(typed)).true_count:
                notation = replace(notation, point_is_usual=True)
            self._converters[sheet] = Converter(notation, options.missing_codes, trained.na_values)

    def partitions(self, request: Request) -> list[Partition]:
        wanted, sheets = self._columns(request), self._converters.items()
        table = pa.concat_tables(s.convert(wanted, c, request.keeps_blank_rows) for s, c in sheets)
        step = max(PARTITION_CELLS // request.width, 1)
        # A slice would pickle the whole table, so take copies.
        shares = np.split(np.arange(len(table)), range(step, len(table), step))
        return [partial(iter, [table.take(rows)]) for rows in shares]


class Sheet:
    """The table on one sheet."""

    def __init__(self, file: File, options: ReadOptions, n_files: int, has_target: bool) -> None:
        self.name, found = read_sheet(file, options.sheet, has_target)
        if not (found := {n: row for n, row in found.items() if n > (options.skip_rows or 0)}):
            advice = Option("sheet", ...), " and ", Option("skip_rows", ...), "."
            raise refusal(f"{self.name} is empty. Check ", *advice)
        # An empty row stands for each gap, which may set footnotes apart.
        rows = {n: found.get(n, []) for n in sorted({*found, *(n - 1 for n in found)})}
        grid = Grid(self.name, "row", rows, options, is_whole=True)
        self.row_numbers, positions = grid.numbers, grid.name_columns()
        self._first_number = grid.header_number + (not options.no_header)
        label = grid.body and totals_label(grid.body[-1])
        if label and sum(totals_label(row) == label for row in grid.body) == 1:
            raise ValueError(f"{grid.place(grid.numbers[-1])}: {explain_totals(label)}")
        grid.check_subtotals()
        columns = {name: [row[at] for row in grid.body] for name, at in positions.items()}
        notes = grid.notes + skipped(grid.footer.values(), "below", self.name)
        self.preview = Preview(self.name, sample_of(columns, options.missing_codes, n_files), notes)
        self.text = {name: pa.array(cells, pa.string()) for name, cells in columns.items()}
        self.is_number = {
            name: pa.array([type(c) is NumericCell for c in cells], pa.bool_())
            for name, cells in columns.items()
        }

    def numbers_typed_as_text(self, schema: pa.Schema) -> pa.Array:
        numeric = [name for name in self.text if schema.field(name).type == pa.float64()]
        typed = [self.text[name].filter(pc.invert(self.is_number[name])) for name in numeric]
        return trimmed(pa.chunked_array(typed, pa.string()).combine_chunks())

    def convert(
        self, columns: Sequence[Column], converter: Converter, keeps_blank_rows: bool
    ) -> pa.Table:
        arrays = {}
        for column in columns:
            text = self.text[column.name]
            if column.kind == pa.float64() and converter.notation.decimal == ",":
                with_comma = pc.replace_substring(text, ".", ",")  # like those typed as text
                text = pc.if_else(self.is_number[column.name], with_comma, text)
            try:
                arrays[column.name] = converter.convert(column, text)
            except CellError as error:
                place = f"{self.name}, row {self.row_numbers[error.args[0]]}: "
                raise refusal(place, *error.args[1:]) from None
        if not (keeps_blank_rows and self.row_numbers):
            return pa.table(arrays)
        every = pa.array(range(self._first_number, self.row_numbers[-1] + 1))
        return pa.table(arrays).take(pc.index_in(every, pa.array(self.row_numbers)))
