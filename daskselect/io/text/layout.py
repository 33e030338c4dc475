"""Learn from the two ends of a CSV file how it is laid out."""

from __future__ import annotations

import codecs
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from statistics import mode
from typing import Any

from ...messages import Option, refusal
from ..files.file import File
from . import rows
from .columns import sample_of
from .compression import NAME_ENCODING, compression_of, is_ascii_based, open_bytes
from .margins import COMPARED_ROWS, Grid, Row, find_footer, is_blank, is_number, skipped
from .options import ReadOptions
from .reader import Preview

SAMPLE_BYTES = 2**20  # shared among the files
FEWEST_BYTES = 2**14  # of each end of each file, however many there are
FEWEST_LINES = 50  # wide rows get a longer sample, so that it reaches below a title


@dataclass(frozen=True)
class CsvLayout:
    """Where a file's rows lie in the bytes that `open_bytes` gives, and how to parse them."""

    file: File = field(repr=False)  # a URL may hold a password
    encoding: str
    delimiter: str
    start: int
    stop: int | None  # unknown for a long file that can only be read from its start
    width: int  # fields in a row, with the empty ones that have no name
    positions: dict[str, int]

    @property
    def is_seekable(self) -> bool:
        return not compression_of(self.file) and is_ascii_based(self.encoding)


def sniff(
    file: File, options: ReadOptions, n_files: int, has_target: bool = True
) -> tuple[CsvLayout, Preview] | None:
    """Return None if the file has no rows."""
    head, is_whole = _read_head(file, "utf-8", options, n_files)
    if head.startswith(b"PAR1\x15"):
        raise ValueError(f"{file.name} is a Parquet file. End its name in .parquet.")
    encoding = codecs.lookup(options.encoding or _encoding_of(file, head)).name
    if not is_ascii_based(encoding):
        head, is_whole = _read_head(file, encoding, options, n_files)
    lines = head.removeprefix(codecs.BOM_UTF8).splitlines(keepends=True)
    n_skipped = options.skip_rows or 0
    data = b"".join(lines[n_skipped:])
    delimiter = options.delimiter or rows.find_delimiter(data)
    if delimiter == " ":
        delimiter = max(" ", rows.ALIGNED, key=lambda mark: len(rows.even_rows(data, mark)))
    found = list(rows.split_rows(data, delimiter, opened_as(encoding)))[: None if is_whole else -1]
    by_line = {n_skipped + above + 1: row for above, row in found}
    grid = Grid(file.name, "line", by_line, options, is_whole)
    if grid.is_empty:
        return None
    place = grid.place(grid.header_number)
    if grid.body and _has_row_names(grid, lines[grid.numbers[0] - 1], delimiter):
        grid.header = ["", *grid.header]
        grid.notes += [f"{place} has one name too few, so the first column is taken as row names."]
    grid.header = grid.header[: (width := _width(grid))]
    positions = grid.name_columns()
    if len(positions) == 1 and has_target and not options.delimiter:
        problem = f"{place} names only one column. Give the character between the fields with "
        above = ", or the lines above the names with ", Option("skip_rows", ...), "."
        raise refusal(problem, Option("delimiter", ...), *above)
    if is_whole and not grid.body:
        return None
    grid.check_subtotals()

    def offset(numbers: Iterable[int]) -> int:
        """Where the first of these lines starts, or else the end of the head."""
        return len(head) - sum(map(len, lines[min(numbers, default=len(lines) + 1) - 1 :]))

    start = offset(n for n in by_line if n >= grid.header_number + (not options.no_header))
    stop, footer = offset(grid.footer) if is_whole else None, list(grid.footer.values())
    layout = CsvLayout(file, encoding, delimiter, start, stop, width, positions)
    if not is_whole and layout.is_seekable:
        stop, footer = _read_tail(layout, max(FEWEST_BYTES, COMPARED_ROWS * len(lines[-1])))
    cells = list(zip(*(row for row in grid.body if len(row) == width))) or [()] * width
    columns = {name: cells[at] for name, at in positions.items()}
    sample = sample_of(columns, options.missing_codes, n_files)
    notes = grid.notes + skipped(footer, "below", file.name)
    return replace(layout, stop=stop), Preview(file.name, sample, notes)


def opened_as(encoding: str) -> str:
    """The encoding of the bytes that `open_bytes` gives."""
    return encoding if is_ascii_based(encoding) else "utf-8"


def _encoding_of(file: File, head: bytes) -> str:
    from charset_normalizer import from_bytes

    # A table is no prose, so only whether the bytes decode counts, and not how the text looks.
    unjudged: Any = {"steps": 1, "chunk_size": 1, "threshold": 10, "preemptive_behaviour": False}
    if match := from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], **unjudged).best():
        return match.encoding
    raise refusal(f"{file.name} is not text in UTF-8, UTF-16 or cp1252.", NAME_ENCODING)


def _read_head(file: File, encoding: str, options: ReadOptions, n_files: int) -> tuple[bytes, bool]:
    """Return the first lines, and whether they are the whole file."""
    n_lines, head = FEWEST_LINES + (options.skip_rows or 0), b""
    with open_bytes(file, encoding) as stream:
        while rows.count_lines(head) < n_lines and len(head) < n_lines * rows.LONGEST_ROW:
            if not (more := stream.read(max(FEWEST_BYTES, SAMPLE_BYTES // n_files))):
                break
            head += more
        if not stream.read(1):
            return head, True
    end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
    return head[: end - end % 2 or None], False  # even, for UTF-16


def _read_tail(layout: CsvLayout, size: int) -> tuple[int, list[Row]]:
    """Return where the table ends, and the rows below it."""
    with layout.file.open() as source:
        source.seek(max(layout.start, layout.file.size - size))
        tail = source.read()
    tail = tail[rows.find_row_start(tail, layout.delimiter, layout.width) or len(tail) :]
    found = list(rows.split_rows(tail, layout.delimiter, layout.encoding))
    footer = found[find_footer([row for _, row in found]) :]
    below = tail.splitlines(keepends=True)[footer[0][0] :] if footer else []
    return layout.file.size - sum(map(len, below)), [row for _, row in footer]


def _width(grid: Grid) -> int:
    """The fields in a row. The header or the rows, but not both, may end in a delimiter."""
    usual = mode(map(len, grid.body or [grid.header]))
    beyond = [cell for row in grid.body if len(row) == usual for cell in row[len(grid.header) :]]
    return usual if is_blank([*grid.header[usual:], *beyond]) else len(grid.header)


def _has_row_names(grid: Grid, line: bytes, delimiter: str) -> bool:
    """Whether R wrote it so. A stray field, or a space inside each row's value, looks alike."""
    header, body = grid.header, grid.body
    if mode(map(len, body)) != len(header) + 1 or len({row[0] for row in body}) < len(body):
        return False
    if is_blank([row[-1] for row in body]):
        return False
    has_no_split = any(
        all(is_number(a) or is_number(b) for a, b in pairwise(row[1:])) for row in body
    )
    return line.startswith(b'"') or delimiter == "\t" or (delimiter[0] == " " and has_no_split)
