"""The options that settle what a file leaves open."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from ...messages import must_be
from ...parameters import BOOLEAN, check, optional, validate

THOUSANDS_MARKS = (",", ".", " ", "'")


def _is_encoding(name: str) -> bool:
    try:
        return bool("a".encode(name))
    except (LookupError, TypeError, ValueError):
        return False


def _option(expected: str, test: Callable[[Any], object]) -> Any:
    return field(default=None, metadata=optional(check(expected, test)))


@dataclass(frozen=True)
class ReadOptions:
    """How to read a CSV or Excel file. Whatever is left out is detected.

    Parameters
    ----------
    delimiter : str, optional
        The character between fields. A tab may be written `tab` or `\\t`.
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : {",", ".", " ", "'"}, optional
        The mark between groups of three digits.
    encoding : str, optional
        Needed for encodings other than UTF-8, UTF-16 and cp1252.
    skip_rows : int, optional
        The number of lines above the column names, empty ones included.
    na_values : str, number or list of them, optional
        More codes for a missing value. A number matches however it is written.
    sheet : str or int, optional
        The name of a workbook's sheet, or its position counted from 1.
    no_header : bool, default False
        There is no row of names. The columns are called `x0`, `x1` and so on.
    """

    delimiter: str | None = _option(
        "one ASCII character other than a quote or a line break",
        lambda v: isinstance(v, str) and len(v) == 1 and v.isascii() and v not in '"\r\n\0',
    )
    decimal: str | None = _option('"." or ","', lambda v: v in (".", ","))
    thousands: str | None = _option(
        "a comma, a point, a space or an apostrophe", THOUSANDS_MARKS.__contains__
    )
    encoding: str | None = _option('the name of an encoding, such as "cp1251"', _is_encoding)
    skip_rows: int | None = _option(
        "a whole number, 0 or more", lambda v: type(v) is int and v >= 0
    )
    na_values: Collection[str | float] | str | float | None = _option(
        "words and numbers, which apply to every column",
        lambda v: all(isinstance(c, str | Real) for c in v),
    )
    sheet: str | int | None = _option(
        "a name, or a position from 1", lambda v: isinstance(v, str) or (type(v) is int and v > 0)
    )
    no_header: bool = field(default=False, metadata=optional(BOOLEAN))

    def __post_init__(self) -> None:
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if isinstance(codes := self.na_values, Iterable) and not isinstance(codes, str | Mapping):
            object.__setattr__(self, "na_values", tuple(codes))
        elif codes is not None:
            object.__setattr__(self, "na_values", (codes,))
        validate(self)
        if self.thousands and self.thousands == self.decimal:
            raise must_be("thousands", "different from the decimal mark", self.thousands)

    @property
    def missing_codes(self) -> tuple[str, ...]:
        codes = self.na_values if isinstance(self.na_values, tuple) else ()
        return tuple(str(code).strip() for code in codes)
