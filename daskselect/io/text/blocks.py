"""Cut a CSV file into blocks of whole rows, and trace a place in one back to its line."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from ...messages import Option, refusal
from ..sizes import even_cuts
from . import rows
from .compression import open_bytes
from .layout import CsvLayout

BLOCK_BYTES = 2**24  # a digit and its delimiter become 8 bytes, so a table stays near 64 MB


class CsvBlock(NamedTuple):
    """Whole rows of a file, from `offset` on."""

    layout: CsvLayout
    offset: int
    data: bytes
    is_last: bool = False

    def error(self, lines_above: int, *problem: str | Option) -> ValueError:
        """Name the line in the file. That reads everything before it, so it is for errors only."""
        line, left, last = lines_above + 1, self.offset, b""
        with open_bytes(self.layout.file, self.layout.encoding) as stream:
            while left and (data := stream.read(min(left, BLOCK_BYTES))):
                line += rows.count_lines(data) - (last + data[:1] == b"\r\n")
                left, last = left - len(data), data[-1:]
        line -= last + self.data[:1] == b"\r\n"
        return refusal(f"{self.layout.file.name}, line {line}: ", *problem)


def read_range(layout: CsvLayout, start: int, stop: int) -> Iterator[CsvBlock]:
    """Read from the row start found at `start` to the one found at `stop`.

    Neighbouring ranges look at the same bytes, so they agree on the cut between them.
    """
    with layout.file.open() as source:

        def cut(offset: int) -> int:
            if offset in (layout.start, layout.stop):
                return offset
            source.seek(offset)
            window = source.read(min(rows.LONGEST_ROW, (layout.stop or 0) - offset))
            return offset + _row_start(layout, offset, window)

        begin = cut(start)
        for _, offset in even_cuts(start, stop, -((start - stop) // BLOCK_BYTES) or 1):
            end = cut(offset)
            source.seek(begin)
            if len(data := source.read(end - begin)) != end - begin:
                raise ValueError(f"{layout.file.name} shrank while it was read. Try again.")
            yield CsvBlock(layout, begin, data, end == layout.stop)
            begin = end


def read_stream(layout: CsvLayout) -> Iterator[CsvBlock]:
    """Read a file that can only be read from its start."""
    with open_bytes(layout.file, layout.encoding) as stream:
        stream.read(offset := layout.start)
        if layout.stop is not None:
            yield CsvBlock(layout, offset, stream.read(layout.stop - offset), True)
        carried = b""
        while layout.stop is None and (data := carried + stream.read(BLOCK_BYTES)):
            window = stream.read(rows.LONGEST_ROW)
            cut = _row_start(layout, offset + len(data), window)
            yield CsvBlock(layout, offset, data + window[:cut], len(window) < rows.LONGEST_ROW)
            offset, carried = offset + len(data) + cut, window[cut:]


def _row_start(layout: CsvLayout, offset: int, window: bytes) -> int:
    if len(window) < rows.LONGEST_ROW:
        return len(window)  # the end of the table
    if (start := rows.find_row_start(window, layout.delimiter, layout.width)) is None:
        problem = f"the row is longer than {rows.LONGEST_ROW:,} bytes. Save the table as Parquet."
        raise CsvBlock(layout, offset, window).error(0, problem)
    return start
