"""Tell a table from what stands around it: a title, the names, totals and footnotes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse, islice, pairwise, zip_longest
from statistics import median_low

from ...messages import Message, Option, refusal, shown
from ..tables.labels import tidy_text
from .columns import MISSING_NUMBER, trimmed
from .options import ReadOptions

Row = Sequence[str]

SEARCHED_ROWS = 200  # a title or a footnote is far shorter than half of this
COMPARED_ROWS = 10  # enough to tell which columns hold numbers
CHECKED_SUBTOTALS = 3

_PAD = r"[^\S\r\n]*+"
_PLAIN = re.compile(rf"{_PAD}[-+]?[.,]?\d[\d.,]*+(?:[eE][-+]?\d+)?{_PAD}")
is_number = re.compile(rf"[-+( ]*+[$€£¥]?\(?{_PLAIN.pattern}[%$€£]?\)?{_PAD}").fullmatch
_WHOLE = re.compile(r"\d{1,99}")  # `int` refuses thousands of digits
_TOTALS = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt|totale|totaal):?")
_SOURCE = re.compile(r"(?i)((data )?source|(foot)?note|quelle|fuente|fonte|last updated?)s? ?:")
_REMARK = re.compile(r"[*#©†‡]|[(\[]?\w[)\]] |\(\d+ rows?\b|(?i:(foot)?notes$)|(\S+ ){3}.*\.$")
_TWO_WORDS = re.compile(r"[^\W\d]{2}\W? +\W?[^\W\d]{2}")
_SEVERAL = Message(
    "If the table has several header rows, keep one, or say how many rows lie above the last with ",
    Option("skip_rows", ...),
    ".",
)


class Grid:
    """Rows by their numbers in a file or sheet, divided into title, header, body and footer."""

    def __init__(
        self, name: str, unit: str, rows: Mapping[int, Row], options: ReadOptions, is_whole: bool
    ) -> None:
        self._name, self._unit, self._options = name, unit, options
        end = find_footer(list(rows.values())) if is_whole else len(rows)
        self.footer = {n: rows[n] for n in list(rows)[end:]}
        used = [n for n in list(rows)[:end] if not is_blank(rows[n])]
        self.is_empty = not used
        top = self._find_header(used[:SEARCHED_ROWS], rows) if used else 0
        self.header_number = used[top] if used else 0
        self.header = rows.get(self.header_number, [])
        self.numbers = used[top + (not options.no_header) :]
        self.body = [rows[n] for n in self.numbers]
        self.notes = skipped([rows[n] for n in used[:top]], "above", name)

    def place(self, number: int) -> str:
        return f"{self._name}, {self._unit} {number}"

    def _find_header(self, numbers: list[int], by_number: Mapping[int, Row]) -> int:
        """The index of the column names, or of the first row if there are none."""
        if self._options.skip_rows is not None or self._options.no_header:
            return 0
        rows = [by_number[n] for n in numbers]
        usual = median_low(map(_filled, rows[len(rows) // 2 :]))
        first = next(i for i, row in enumerate(rows) if _filled(row) >= usual)
        heads = _above_numbers(rows[first:], self._options)
        if not heads or not all(_PLAIN.fullmatch(h) or (is_number(h) and a) for h, a in heads):
            return first
        if first > 0 and 2 * _filled(rows[first - 1]) > usual:
            return first - 1  # a header with some names left out
        if counts_up(rows[first]):
            return first
        problem = f"{self.place(numbers[first])} holds numbers where the column names should be. "
        none = "If it has no names, say so with ", Option("no_header", True), ". "
        these = "If these are the names, say how many rows lie above them with "
        raise refusal(problem, *none, these, Option("skip_rows", ...), ".")

    def name_columns(self) -> dict[str, int]:
        """Map names to positions. A column with neither a name nor a value is no column."""
        place, no_header = self.place(self.header_number), self._options.no_header
        positions: dict[str, int] = {}
        names = [""] * len(self.header) if no_header else tidy_text(trimmed(self.header)).tolist()
        for at, name in enumerate(names):
            if name or any(row[at].strip() for row in self.body if at < len(row)):
                name = name or (f"x{at}" if no_header else f"Unnamed: {at}")
                if name in positions:
                    twice = f"{positions[name] + 1} and {at + 1} are both called {shown(name)}"
                    raise refusal(f"{place}: columns {twice}. Rename one. ", _SEVERAL)
                positions[name] = at
        words = [head for head, _ in _above_numbers(self.body, self._options)]
        if words[1:] and all(map(_has_letters, words)) and not any(map(is_number, self.body[0])):
            problem = f"words such as {shown(words[0])} stand between the names and numbers. "
            raise refusal(f"{place}: {problem}", _SEVERAL)
        return positions

    def check_subtotals(self) -> None:
        """Refuse rows that are called totals and add up those above them.

        A plain `Total` only gets a note, since it may be a level that the user filters on.
        """
        lines = map(str.lower, map(" ".join, self.body))
        called = (i for i, line in enumerate(lines) if "total" in line or "summe" in line)
        ends = list(islice(called, CHECKED_SUBTOTALS))
        groups = [self.body[a + 1 : b + 1] for a, b in pairwise([-1, *ends]) if b - a > 2]
        sums = [_adds_up(cells) for rows in groups for cells in zip(*rows) if is_number(cells[-1])]
        if 2 * sum(sums) > len(sums):
            place, row = self.place(self.numbers[ends[0]]), self.body[ends[0]]
            label = next(cell.strip() for cell in row if re.search("total|summe", cell.lower()))
            if not _TOTALS.fullmatch(label):
                raise ValueError(f"{place}: {explain_totals(label)}")
            note = f"rows labelled {shown(label)} add up others, but are read as data."
            self.notes.append(f"{place}: {note}")


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


def counts_up(row: Row) -> bool:
    """Whether its numbers are consecutive, as years are when they name columns."""
    numbers = [cell.strip() for cell in row if _PLAIN.fullmatch(cell)]
    is_whole = len(numbers) > 1 and all(map(_WHOLE.fullmatch, numbers))
    return is_whole and all(int(b) == int(a) + 1 for a, b in pairwise(numbers))


def find_footer(rows: Sequence[Row]) -> int:
    """Where the footnotes start, or the number of rows.

    A row that is cut off or nearly empty looks like a footnote, so that alone is not enough.
    """
    if rows and any(map(is_number, rows[-1])) and not _SOURCE.match(" ".join(rows[-1]).strip()):
        return len(rows)
    used = [i for i, row in enumerate(rows) if not is_blank(row)][-SEARCHED_ROWS:]
    text = {i: " ".join(map(str.strip, rows[i])).strip() for i in used}
    has_numbers = [i for i in used if any(map(is_number, rows[i]))]
    fullest = max((rows[i] for i in has_numbers or used), key=_filled, default=[])
    notes: list[int] = []
    while len(used) > 1:
        row = rows[used[-1]]
        is_sparse = len(row) != len(fullest) or _filled(row) < _filled(fullest)
        if _SOURCE.match(text[used[-1]]):  # in a sentence, a space follows the comma
            if not is_sparse and any(is_number(cell) for cell in row if cell[:1] != " "):
                break
        elif not (is_sparse and _has_letters(text[used[-1]])) or any(map(is_number, row)):
            break
        notes.insert(0, used.pop())
    table = [i for i in used if i >= min(has_numbers[:1] + used[-1:])]
    for i in notes:
        start = max(j for j in text if j < i) + 1  # with the gap above it
        if any(
            m.match(text[i]) and not any(m.match(text[j]) for j in table)
            for m in (_SOURCE, _REMARK)
        ):
            return start
        at, cell = next((at, cell) for at, cell in enumerate(rows[i]) if cell.strip())
        is_apart = is_blank(rows[i - 1]) and table[-1] - table[0] < len(table)
        is_misplaced = not any(_has_letters("".join(rows[j][at : at + 1])) for j in table)
        if _TWO_WORDS.search(cell) and (is_apart or is_misplaced):
            return start
    return len(rows)


def skipped(rows: Iterable[Row], side: str, place: str) -> list[str]:
    """A note on rows that were skipped, if there are any."""
    if not (used := [" ".join(filter(None, row)).strip() for row in rows if not is_blank(row)]):
        return []
    what = "a line" if len(used) == 1 else f"{len(used)} lines"
    return [f"{place}: skipped {what} {side} the table, starting with {shown(used[0])}."]


def totals_label(row: Row) -> str:
    """The row's first word, if it is one such as `Total`."""
    first = next((cell.strip() for cell in row if cell.strip()[:1].isalpha()), "")
    return first if _TOTALS.fullmatch(first) else ""


def explain_totals(label: str) -> str:
    return (
        f"this row is labelled {shown(label)}, so it seems to add up the rows above. Remove such "
        "rows or, if it is an ordinary one, move it up."
    )


def _adds_up(cells: Row) -> bool:
    plain = [re.sub(r"[.,](?=\d{3}[.,])|[^\d.,-]", "", cell) for cell in cells]
    for comma in ("", "."):
        with suppress(ValueError):
            *terms, total = (float(cell.replace(",", comma) or 0) for cell in plain)
            if sum(map(bool, terms)) > 1 and math.isclose(sum(terms), total):
                return True
    return False


def _filled(row: Row) -> int:
    """Count the values. The first cell always counts, since row labels often have no name."""
    return 1 + sum(map(bool, map(str.strip, row[1:])))


def _has_letters(cell: str) -> bool:
    is_value = cell.strip() in MISSING_NUMBER or is_number(cell)
    return not is_value and any(map(str.isalpha, cell))


def _above_numbers(rows: Sequence[Row], options: ReadOptions) -> list[tuple[str, bool]]:
    """The first row's values that stand above numbers, and whether any of those is an amount."""
    missing = {*MISSING_NUMBER, *filterfalse(is_number, options.missing_codes)}
    return [
        (head.strip(), not all(map(_PLAIN.fullmatch, numbers)))
        for head, *cells in zip_longest(*rows[: COMPARED_ROWS + 1], fillvalue="")
        if (numbers := list(filter(is_number, cells))) and head.strip() not in missing
    ]
