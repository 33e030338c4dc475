"""Decide from a sample what each column holds, and turn its cells into that."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ...messages import Option, or_exclude, shown
from ..tables.labels import decimal_label, tidy_text
from .notation import NUMBER, OTHER_MARK, Notation, matches, plain_characters, without_units

MISSING_WORD = ("", "?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "Null", "\\N")
MISSING = (*MISSING_WORD, "NA")  # among words it may be Namibia or North America
_FAILED_FORMULAS = ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!")
MISSING_NUMBER = (*MISSING, ".", "..", "...", ":", "na", "None", *_FAILED_FORMULAS)

SAMPLE_CELLS = 20_000  # over all columns: looking at them takes milliseconds
FEWEST_CELLS = 5  # of each column in each file, however many there are
MOST_DIGIT_LEVELS = 20  # text with more distinct numbers than this, and than words, is numbers

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](?:\d\d|\d{4})|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}}"
)
_CLOCK = r"(?:\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|\d\d\.\d\d\.\d\d)(?: ?[AaPp][Mm])?"
_ZONE = r"(?: ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))?"
_DATE = rf"(?:{_DAY})(?:(?:T|,? +){_CLOCK}{_ZONE})?|\d{{8}}T\d{{6}}{_ZONE}"

_KEY = r"\+\d{7,}|\d+[eE]\d+"  # a telephone or a part number

SampledCells = dict[str, list[str]]


class CellError(ValueError):
    """Holds the row and the parts of a message. The reader adds where in the file that row is."""


class Column(NamedTuple):
    """A requested column. `kind` is its type in the schema."""

    name: str
    kind: pa.DataType
    as_label: bool
    is_carried: bool

    @property
    def is_numeric(self) -> bool:
        return self.kind == pa.float64() and not self.as_label

    def refuse(self, wrong: pa.Array, cells: pa.Array, problem: str, *advice: str | Option) -> None:
        """Raise an error for the first wrong cell, if there is one."""
        if wrong.true_count:
            row = pc.index(wrong, True).as_py()
            found = f"column {shown(self.name)} {problem} {shown(cells[row].as_py())}. "
            labels = ", take the column as categories with ", Option("categorical", [self.name])
            raise CellError(row, found, *advice, *labels, or_exclude(self.name))


def trimmed(cells: Iterable[str] | pa.Array) -> pa.Array:
    """Remove the padding around values, and the quotes that padding hid from the parser."""
    text = cells if isinstance(cells, pa.Array) else pa.array(cells, pa.string())
    if pc.starts_with(bare := pc.utf8_trim_whitespace(text), '"').true_count:
        return pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r'^ +"(.*)" *$', r"\1"))
    return bare


def sample_of(
    columns: Mapping[str, Sequence[str]], codes: Iterable[str], n_files: int
) -> SampledCells:
    """Take one file's share of the sample, evenly from the cells that hold a value."""
    missing = {*MISSING_NUMBER, *codes}
    share = max(FEWEST_CELLS, SAMPLE_CELLS // (max(len(columns), 1) * n_files))
    present = {
        name: [c for c in cells if c.strip() not in missing] for name, cells in columns.items()
    }
    return {name: cells[:: len(cells) // share + 1] for name, cells in present.items()}


def infer_schema(
    samples: Iterable[SampledCells], is_text: Mapping[str, bool]
) -> tuple[pa.Schema, list[str]]:
    """Type the columns of all files, in the order of their first appearance.

    `is_text` settles it for a model's labels, which must not depend on the rows beside them.
    Also list the columns of decimals that hold words too: as labels, their 1.10 is not 1.1.
    """
    pooled: SampledCells = {}
    for sample in samples:
        for name, cells in sample.items():
            pooled.setdefault(name, []).extend(cells)
    text = plain_characters(trimmed(cell for cells in pooled.values() for cell in cells))
    patterns = NUMBER, r"\d+\.\d+", "(?i:true|false)", _DATE, _CLOCK + _ZONE
    fits = [matches(text, each).to_numpy(zero_copy_only=False) for each in patterns]
    kinds, mixed, stop = {}, [], 0
    known = {name.casefold(): each for name, each in is_text.items()}  # the command ignores case
    for name, cells in pooled.items():
        start, stop = stop, stop + len(cells)
        number, decimal, flag, date, clock = (each[start:stop] for each in fits)
        distinct = dict(zip(cells, number.tolist()))
        if (held_text := is_text.get(name, known.get(name.casefold()))) is not None:
            kinds[name] = pa.string() if held_text else pa.float64()
        elif 2 * number.sum() >= len(cells) or 2 * sum(distinct.values()) > len(distinct):
            kinds[name] = pa.float64()
            if decimal.any() and not number.all():
                mixed.append(name)
        elif date.mean() > 0.5 or clock.mean() > 0.5:
            kinds[name] = pa.timestamp("s") if date.mean() > 0.5 else pa.time32("s")
        else:
            kinds[name] = pa.bool_() if flag.all() else pa.string()
    return pa.schema(kinds), mixed


@dataclass(frozen=True)
class Converter:
    """Converts cells under one notation and the user's missing codes."""

    notation: Notation
    codes: tuple[str, ...]
    trained: Sequence[str] = ()  # those that a model masks in its own labels, and not in ids

    @cached_property
    def numeric_codes(self) -> list[str]:
        """The labels of the codes that are numbers, in Python's notation or the file's."""
        codes = pa.array(self.codes, pa.string())
        numbers = pc.coalesce(Notation().standardize(codes), self.notation.standardize(codes))
        return _number_labels(numbers.drop_null(), Notation(".")).to_pylist()

    @cached_property
    def _for_labels(self) -> Converter:
        return replace(self, codes=tuple(c for c in self.codes if c not in self.trained))

    def convert(self, column: Column, cells: pa.Array) -> pa.Array:
        """Convert text, or just mask the missing codes among numbers already parsed."""
        if column.is_numeric:
            numbers = cells if cells.type == pa.float64() else self._numbers(column, trimmed(cells))
            for code in self.numeric_codes:
                numbers = pc.if_else(pc.equal(numbers, float(code)), None, numbers)
            return numbers
        encoded = cells.dictionary_encode()
        levels, rows = self._for_labels._levels(column, encoded.dictionary), encoded.indices
        if column.kind == pa.bool_() and not column.as_label:
            text = levels.take(rows)
            flags = pc.index_in(pc.ascii_lower(text), pa.array(["false", "true"]))
            wrong = pc.and_(text.is_valid(), flags.is_null())
            column.refuse(wrong, text, "is read as true or false, but holds", "Correct the value")
            return flags.cast(pa.bool_())
        if column.kind == pa.string() and not column.as_label and len(levels) > MOST_DIGIT_LEVELS:
            is_number = matches(levels, NUMBER)  # the sample may have shown only stray words
            if is_number.true_count > max(MOST_DIGIT_LEVELS, is_number.false_count):
                problem = "starts with words, but goes on with numbers such as"
                advice = "Name the words as missing with ", Option("na_values", ...)
                column.refuse(is_number.take(rows), levels.take(rows), problem, *advice)
        merged = levels.dictionary_encode()
        return pa.DictionaryArray.from_arrays(merged.indices.take(rows), merged.dictionary)

    def _numbers(self, column: Column, cells: pa.Array) -> pa.Array:
        written = plain_characters(_without(cells, [*MISSING_NUMBER, *self.codes]))
        if self.notation.decimal == ".":
            with suppress(pa.ArrowInvalid):
                return written.cast(pa.float64())
        text = without_units(written)
        problem = "does not show whether there are decimals or thousands in"
        marks = Option("decimal", "."), " or ", Option("decimal", ",")
        column.refuse(self.notation.ambiguous(text), cells, problem, "Name the mark with ", *marks)
        digits = self.notation.standardize(text)
        if (stray := pc.and_(text.is_valid(), digits.is_null())).true_count:
            value, mark = cells.filter(stray)[:1], OTHER_MARK[self.notation.decimal or "."]
            option = Option("na_values", value.tolist())
            advice = "Correct the value or name it as missing with "
            if not Notation(mark).standardize(without_units(value)).null_count:
                advice = "Correct the value or set the decimal mark with "
                option = Option("decimal", mark)
            elif value[0].as_py() == column.name:
                advice = "If the column names are repeated here, remove the row. Else name it as "
                advice += "missing with "
            elif stray[0].as_py() and stray.true_count == 1:
                advice = "If the table has several header rows, keep one. Else name it as "
                advice += "missing with "
            column.refuse(stray, cells, "is read as numbers, but holds", advice, option)
        if text is not written:
            signs = pc.replace_substring_regex(written, r"\P{Sc}+", "")
            if len(currencies := pc.unique(_without(signs, [""]).drop_null())) > 1:
                problem = f"has amounts in {currencies[0]}, but also"
                column.refuse(pc.equal(signs, currencies[1]), cells, problem, "Use one currency")
            # An exponent rounds once, where a division would round twice.
            hundredths = pc.replace_substring_regex(digits, "^[^eE]+$", r"\0e-2")
            is_percent = pc.match_substring(written, "%")
            scale = pc.if_else(pc.and_(is_percent, pc.equal(hundredths, digits)), 100, 1)
            return pc.divide(pc.if_else(is_percent, hundredths, digits).cast(pa.float64()), scale)
        return digits.cast(pa.float64())

    def _levels(self, column: Column, distinct: pa.Array) -> pa.Array:
        if column.is_carried:
            text = _without(trimmed(distinct), [""])
            are_numbers = matches(text, NUMBER).true_count and not matches(text, _KEY).true_count
            is_measure = column.kind == pa.float64() and are_numbers
            return _number_labels(_without(text, MISSING), self.notation) if is_measure else text
        missing = MISSING_WORD if column.kind == pa.string() else MISSING
        levels = _without(tidy_text(trimmed(distinct)), [*missing, *self.codes])
        if column.kind == pa.float64():
            return _without(_number_labels(levels, self.notation), self.numeric_codes)
        if self.numeric_codes:
            is_code = pc.is_in(_number_labels(levels, self.notation), pa.array(self.numeric_codes))
            return pc.if_else(is_code, None, levels)
        return levels


def _number_labels(levels: pa.Array, notation: Notation) -> pa.Array:
    """Give equal numbers one label. Codes keep their leading zeros, and words stay."""
    if pc.ascii_is_decimal(levels).false_count == 0:
        return levels
    numbers = notation.standardize(plain_characters(levels)).to_pylist()
    labels = [n if n is None or n.isdigit() else decimal_label(Decimal(n)) for n in numbers]
    return pc.coalesce(pa.array(labels, pa.string()), levels)


def _without(text: pa.Array, missing: Sequence[str]) -> pa.Array:
    return pc.if_else(pc.is_in(text, pa.array(missing, pa.string())), None, text)
