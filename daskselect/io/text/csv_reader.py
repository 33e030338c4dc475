"""Read CSV and TSV files as one table, in partitions that tasks can share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa

from ...messages import Option, refusal
from ...model.conventions import Conventions
from ..base import Partition, Request
from ..files.file import File
from ..sizes import even_cuts, share_out
from .blocks import read_range, read_stream
from .columns import Column, Converter, trimmed
from .compression import COMPRESSED_SUFFIXES, compression_of
from .layout import CsvLayout, sniff
from .notation import Notation
from .options import ReadOptions
from .parse import BlockParser
from .reader import TextReader

CSV_SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ".data", *COMPRESSED_SUFFIXES)

AIMED_PARTITIONS = 32  # enough to keep the cores of one machine busy
SMALLEST_PARTITION = 2**23  # bytes; below this a task's overhead shows
LARGEST_PARTITION = 2**27
PACKING_RATIO = 4  # roughly what compression saves on a table of numbers
OPENING_THREADS = 8  # opening a remote file is mostly waiting

Span = tuple[CsvLayout, int, int]  # a range of bytes; unused if the file is not seekable


class CsvReader(TextReader):
    """A `Reader` of delimited text. Opening it reads both ends of every file."""

    def __init__(
        self, files: Sequence[File], options: ReadOptions, trained: Conventions | None = None
    ) -> None:
        open_ = partial(sniff, options=options, n_files=len(files), has_target=trained is None)
        trained = trained or Conventions()
        with ThreadPoolExecutor(OPENING_THREADS) as pool:
            opened = list(filter(None, pool.map(open_, files)))
        if not opened:
            below = (" below ", Option("skip_rows", options.skip_rows)) if options.skip_rows else ()
            problem = f"{files[0].name} has no rows of data"
            raise refusal(problem, *below, ". Check how it was saved.")
        self._layouts, previews = zip(*opened)
        super().__init__(previews, trained)
        # The decimal mark goes with the delimiter, so files that share one share the other.
        numeric = {field.name for field in self.schema if field.type == pa.float64()}
        for mark in {layout.delimiter for layout in self._layouts}:
            samples = [preview.sample for layout, preview in opened if layout.delimiter == mark]
            cells = (c for each in samples for name in numeric & each.keys() for c in each[name])
            notation = Notation.of(options, mark, trained.decimal_comma).learn(trimmed(cells))
            self._converters[mark] = Converter(notation, options.missing_codes, trained.na_values)

    def partitions(self, request: Request) -> list[Partition]:
        read = partial(_read, self._columns(request), self._converters, request.keeps_blank_rows)
        return [partial(read, spans) for spans in _plan(self._layouts)]


def _plan(layouts: Sequence[CsvLayout]) -> list[list[Span]]:
    """Split large files and batch small ones into partitions of about one size."""
    ranges = [
        (each.start, each.stop or 0) if each.is_seekable else (0, each.file.size)
        for each in layouts
    ]
    ratios = [PACKING_RATIO if compression_of(each.file) else 1 for each in layouts]
    total = sum((stop - start) * ratio for (start, stop), ratio in zip(ranges, ratios))
    size = min(max(-(-total // AIMED_PARTITIONS), SMALLEST_PARTITION), LARGEST_PARTITION)
    spans = []
    for layout, (first, last), ratio in zip(layouts, ranges, ratios):
        count = max(-((first - last) // size), 1) if layout.is_seekable else 1
        spans += [((layout, a, b), (b - a) * ratio) for a, b in even_cuts(first, last, count)]
    return share_out(spans, 0, size)


def _read(
    columns: Sequence[Column],
    converters: Mapping[str, Converter],
    keeps_blank_rows: bool,
    spans: Sequence[Span],
) -> Iterator[pa.Table]:
    for layout, start, stop in spans:
        for block in read_range(layout, start, stop) if layout.is_seekable else read_stream(layout):
            if block.data:
                converter = converters[layout.delimiter]
                yield BlockParser(block, columns, converter, keeps_blank_rows).parse()
