"""Choose a workbook's sheet, and read the rows that hold anything, as text."""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from itertools import islice, pairwise, product
from string import ascii_uppercase
from typing import Any

from ...messages import Option, refusal, shown
from ..files.file import File
from .margins import SEARCHED_ROWS, is_blank, is_number

FAR_ROWS = 10_000  # a cell below so many empty rows is moved up
WIDEST_GAP = 26  # of empty rows or columns, once they are moved
_SHEET = re.compile(r"worksheets/[^/]+\.xml$")
_REFERENCE = re.compile(rb' r="([A-Z]*)(\d{1,9})"')


class NumericCell(str):
    """A cell that holds a number, to which no decimal mark applies."""


def read_sheet(
    file: File, wanted: str | int | None, has_target: bool
) -> tuple[str, dict[int, list[str]]]:
    """Return the sheet's description, and its rows by their numbers."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with file.open() as source:
        content, numbers = _without_gaps(source.read())
    try:
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            kind = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
            names = [each.name for each in book.sheets_metadata if (each.typ, each.visible) == kind]
            if wanted is not None:
                known = {str(n): name for n, name in enumerate(book.sheet_names, 1)}
                if not (name := wanted if wanted in book.sheet_names else known.get(str(wanted))):
                    problem = f"{file.name} has no sheet {wanted!r}. Name one of "
                    problem += f"{book.sheet_names} with "
                    raise refusal(problem, Option("sheet", ...), ".")
                names = [str(name)]
            opened = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheets = {
                each.name: _rows(each, f"{file.name}, sheet {shown(each.name)}", numbers)
                for each in opened
            }
    except CalamineError as error:
        problem = f"is cut off, damaged, locked by a password or not a workbook ({error})"
        raise ValueError(f"{file.name} {problem}. Save it again.") from None
    names = [name for name in names if _holds_table(sheets[name], has_target)] or names
    if len(names) != 1:
        problem = f"{file.name} has {len(names)} sheets that may hold the table: {names}. "
        option = Option("sheet", names[0] if names else ...)
        raise refusal(problem, "Choose one with ", option, ".")
    return f"{file.name}, sheet {shown(names[0])}", sheets[names[0]]


def _rows(sheet: Any, place: str, numbers: dict[int, int]) -> dict[int, list[str]]:
    rows, n = {}, 0
    margin = [""] * sheet.start[1] if sheet.start else []
    try:
        for n, cells in enumerate(sheet.iter_rows() if sheet.start else (), 1):
            if cells.count("") < len(cells):
                row = [
                    NumericCell(str(c).removesuffix(".0")) if type(c) in (int, float) else str(c)
                    for c in cells
                ]
                rows[numbers.get(n, n)] = margin + row
    except OverflowError:
        place += f", row {numbers.get(n + 1, n + 1)}"
        problem = "a cell has the format of a duration, but is too long for one"
        raise ValueError(f"{place}: {problem}. Format it as a number.") from None
    return {n: row for n, row in rows.items() if not is_blank(row)}


def _holds_table(rows: dict[int, list[str]], has_target: bool) -> bool:
    """Tell data from notes: it has several rows with a number beside another value. But a single
    number may be all that there is to score."""
    filled = (list(filter(None, row)) for row in islice(rows.values(), SEARCHED_ROWS))
    fewest = 2 if has_target else 1  # of values in a row, and of such rows
    return sum(len(row) >= fewest and any(map(is_number, row)) for row in filled) >= fewest


def _without_gaps(content: bytes) -> tuple[bytes, dict[int, int]]:
    """Move far cells of an .xlsx file closer, and return the former number of each moved row.

    Calamine holds every cell up to the farthest, so a stray space would cost gigabytes.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            sheets = {name: book.read(name) for name in filter(_SHEET.search, book.namelist())}
            if not any(map(_has_far_cell, sheets.values())):
                return content, {}
            parts = {name: book.read(name) for name in book.namelist() if name not in sheets}
    except (zipfile.BadZipFile, zlib.error, RuntimeError):
        return content, {}  # calamine reads it, or says what is wrong
    cells = [found for xml in sheets.values() for found in _REFERENCE.findall(xml)]
    letters = ["".join(x).encode() for n in range(4) for x in product(ascii_uppercase, repeat=n)]
    position = {name: n for n, name in enumerate(letters)}
    columns = _closer({position.get(name, 0) for name, _ in cells})
    rows = _closer({int(row) for _, row in cells})

    def moved(cell: re.Match[bytes]) -> bytes:
        return b' r="%s%d"' % (letters[columns[position.get(cell[1], 0)]], rows[int(cell[2])])

    parts |= {name: _REFERENCE.sub(moved, xml) for name, xml in sheets.items()}
    with zipfile.ZipFile(smaller := io.BytesIO(), "w") as book:
        for name, data in parts.items():
            book.writestr(name, data)
    return smaller.getvalue(), {new: old for old, new in rows.items()}


def _has_far_cell(xml: bytes) -> bool:
    last = _REFERENCE.match(xml, xml.rfind(b' r="', 0, xml.rfind(b"sheetData>")))
    is_low = last and int(last[2]) > xml.count(b"row ") + FAR_ROWS
    return bool(is_low or re.search(rb' r="[A-Z]{3}', xml))


def _closer(used: set[int]) -> dict[int, int]:
    moved = {0: 0}
    for before, each in pairwise(sorted({0, *used})):
        moved[each] = moved[before] + min(each - before, WIDEST_GAP)
    return moved
