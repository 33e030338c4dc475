"""Row filters, written as for `pyarrow.parquet` and compared by pandas."""

from __future__ import annotations

import datetime
import operator
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import is_list_like

from ...messages import Message, Option, message_of, refusal, shown
from .containers import REAL, name_of
from .dates import date_format_of, to_timestamps
from .kinds import Kind, kind_of_arrow
from .labels import distinct_values
from .table import Table

EQUALITY = {"=": operator.eq, "==": operator.eq, "!=": operator.ne}
ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
OPERATORS = (*EQUALITY, *ORDER, "in", "not in")
MOST_PRUNING_VALUES = 100  # each value of an `in` is compared with each row group's range
Condition = tuple[str, str, Any]
Dates = Callable[[pd.Series], np.ndarray]  # reads text that is not in ISO form

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d.*)?")
_OTHER_DATE = r"(?:\d+[-/. ]\w+[-/. ]|\w+ \d+,? |\d+[A-Za-z]{3})\d\d+(?:[T ,].*)?"
_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$"
_MOMENT = datetime.date | np.datetime64
_from_iso = partial(pd.to_datetime, format="ISO8601", errors="coerce")
_MISMATCH = TypeError, ValueError, OverflowError, pa.ArrowNotImplementedError


@dataclass(frozen=True)
class Filters:
    """A row is kept if it meets every condition of any one alternative.

    A missing value fails every comparison. It is `in` a list only if that has a missing value.
    """

    alternatives: tuple[tuple[Condition, ...], ...]
    option: str = "filters"  # what messages call them
    date_format: str | None = None

    @classmethod
    def parse(
        cls, filters: Sequence[Any] | None, option: str = "filters", date_format: str | None = None
    ) -> Filters | None:
        if filters is None or (isinstance(filters, list | tuple) and not filters):
            return None
        with suppress(TypeError, ValueError, LookupError):
            nested = [filters] if isinstance(filters[0][0], str | int) else filters
            parsed = tuple(tuple(_condition(*each) for each in all_of) for all_of in nested)
            if all(parsed):
                return cls(parsed, option, date_format)
        form = (
            " must be a list of (column, operator, value), or a list of such lists, such as "
            f"[('year', '>=', 2020)]. The operators are {', '.join(OPERATORS)}; the last two "
            f"take a list of values. Got {filters!r}."
        )
        raise refusal(Option(option), form)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.alternatives for name, _, _ in each))

    def on(self, names: Collection[str]) -> Filters | None:
        """Filters that keep all the same rows and perhaps more, by these columns alone."""
        kept = tuple(tuple(c for c in each if c[0] in names) for each in self.alternatives)
        return replace(self, alternatives=kept) if all(kept) else None

    def bounds(self, schema: pa.Schema) -> pc.Expression | None:
        """An expression that every kept row meets, by which Arrow can skip row groups."""
        tests = [[_bound(schema, *c) for c in each] for each in self.alternatives]
        usable = [[test for test in each if test is not None] for each in tests]
        if not all(usable):
            return None
        return reduce(operator.or_, (reduce(operator.and_, each) for each in usable))

    def mask(self, table: Table) -> np.ndarray:
        """Whether each row passes."""
        return self._mask(table.column) if table.n_rows else np.zeros(0, bool)

    def apply(self, table: Table) -> Table:
        return table.where(self.mask(table))

    def matching(self, columns: pa.Table) -> np.ndarray:
        """The numbers of the rows that pass."""
        return np.flatnonzero(self._mask(columns.column))

    def _mask(self, column_of: Callable[[str], pa.ChunkedArray]) -> np.ndarray:
        def passes(name: str, sign: str, value: Any) -> np.ndarray:
            column = column_of(name)
            try:
                return _passes(column, sign, value, partial(_dates, name, self.date_format))
            except _MISMATCH as error:
                problem = f" cannot compare the columns {[name]} with the value given: "
                reason = Message(message_of(error), "" if str(error).endswith(".") else ".")
                raise refusal(Option(self.option), problem, reason) from None

        masks = (reduce(operator.and_, (passes(*c) for c in each)) for each in self.alternatives)
        return reduce(operator.or_, masks)


def _condition(name: Any, sign: str, value: Any) -> Condition:
    if sign not in OPERATORS or sign.endswith("in") != is_list_like(value):
        raise ValueError(sign)
    return name_of(name), sign, tuple(value) if sign.endswith("in") else value


def _dates(name: str, date_format: str | None, text: pd.Series) -> np.ndarray:
    column = pa.array(text)
    form = date_format or date_format_of(column, name)
    return to_timestamps(pa.chunked_array([column]), name, form).to_numpy()


def _passes(column: pa.ChunkedArray, sign: str, value: Any, read_dates: Dates) -> np.ndarray:
    if sign == "not in":
        return ~_passes(column, "in", value, read_dates)
    is_coded = pa.types.is_dictionary(column.type)
    if is_coded and column.type.ordered and sign in ORDER and isinstance(value, str):
        return _by_rank(column.combine_chunks(), sign, value)
    if is_coded or kind_of_arrow(column.type) is Kind.TEXT or pa.types.is_decimal(column.type):
        values, codes = distinct_values(column)  # so that each is compared once
        return _compare(values, sign, value, read_dates)[codes]
    return _compare(column, sign, value, read_dates)


def _by_rank(column: pa.DictionaryArray, sign: str, value: str) -> np.ndarray:
    ranks = column.indices.to_numpy(zero_copy_only=False)  # NaN where missing
    if column.null_count == len(column):
        return np.zeros(len(column), bool)
    if value not in (categories := column.dictionary.to_pylist()):
        raise ValueError(f"{shown(value)} is not one of its ordered categories")
    return ORDER[sign](ranks, categories.index(value))


def _compare(column: pa.Array, sign: str, value: Any, read_dates: Dates) -> np.ndarray:
    given = value if sign == "in" else [value]
    wanted = [each for each in given if not pd.isna(each)]
    is_missing = np.asarray(column.is_null(nan_is_null=True))
    passes = is_missing & (sign == "in" and len(wanted) < len(given))
    if not wanted or is_missing.all():
        return passes
    present = column.filter(~is_missing) if is_missing.any() else column
    if kind_of_arrow(column.type) is Kind.TEXT:
        pairs = _text_as_wanted(present.to_pandas(), sign, wanted, read_dates)
    else:
        values = present.to_pandas(date_as_object=False)
        values = values.astype("float32") if values.dtype == "float16" else values
        pairs = [(values, [_typed(column.type, each) for each in wanted])]
    if sign == "in":
        passes[~is_missing] = reduce(operator.or_, (_is_in(*pair) for pair in pairs))
    else:
        ((values, (value,)),) = pairs
        passes[~is_missing] = (EQUALITY | ORDER)[sign](values, value)
    return passes


def _is_in(values: pd.Series, wanted: list[Any]) -> pd.Series:
    if values.dtype.kind in "mM":  # pandas 2 would round a finer time to the column's unit
        wanted = [each for each in wanted if each.as_unit(values.dt.unit) == each]
    return values.isin(wanted)


def _typed(type_: pa.DataType, value: Any) -> Any:
    """The value as a column of this type would hold it: 0.1 is another number in float32."""
    types = pa.types
    if kind_of_arrow(type_) is Kind.NUMBER and isinstance(value, REAL):
        number: Any = value.item() if isinstance(value, np.generic) else value
        if types.is_floating(type_):
            with np.errstate(over="ignore"):
                return float(type_.to_pandas_dtype()(number))
        if types.is_decimal(type_):
            return _decimal(value)
        return int(number) if np.isfinite(float(number)) and number % 1 == 0 else float(number)
    if (types.is_timestamp(type_) or types.is_date(type_)) and isinstance(value, str | _MOMENT):
        moment, zone = _moment(value), getattr(type_, "tz", None)
        if moment.tz and not zone:
            raise TypeError(f"{moment} has a time zone, and the column has none. Leave it off")
        return moment if moment.tz else moment.tz_localize(zone)
    if types.is_time(type_) and isinstance(value, str | datetime.time):
        return datetime.time.fromisoformat(str(value))
    if types.is_duration(type_) and isinstance(value, str | datetime.timedelta | np.timedelta64):
        return pd.Timedelta(value)
    raise TypeError(f"it holds {kind_of_arrow(type_).value}, unlike {value!r}. Give one of those")


def _text_as_wanted(
    text: pd.Series, sign: str, wanted: list[Any], read_dates: Dates
) -> list[tuple[pd.Series, list]]:
    """The text read as each kind of value that is wanted, with the values of that kind."""
    if isinstance(text.iloc[0], bytes):
        text = text.str.decode("utf-8", "backslashreplace")
    wanted = [v.decode("utf-8", "backslashreplace") if isinstance(v, bytes) else v for v in wanted]
    if strange := [each for each in wanted if not isinstance(each, str | REAL | _MOMENT)]:
        raise TypeError(f"it holds text, unlike {strange[0]!r}. Give text, a number or a date")
    words = [each for each in wanted if isinstance(each, str)]
    moments = [_moment(each) for each in wanted if isinstance(each, _MOMENT)]
    dates = [_moment(word) for word in words if _is_date(word)]
    pairs: list[tuple[pd.Series, list]] = []
    if numbers := [_decimal(each) for each in wanted if isinstance(each, REAL)]:
        pairs.append((_checked(text, text.map(_decimal), sign in ORDER, "a number"), numbers))
    if moments or dates:
        is_zoned = (moments + dates)[0].tz is not None  # otherwise the clock's time counts
        clock = text if is_zoned else text.str.replace(_OFFSET, r"\1", regex=True)
        times = _from_iso(clock, utc=is_zoned)
        if not is_zoned and (others := times.isna() & text.str.fullmatch(_OTHER_DATE)).any():
            times = times.dt.as_unit("us").copy()
            times[others] = read_dates(text[others])
        is_strict = bool(moments) or sign in ORDER
        times = _checked(text, times, is_strict, "a date such as 2024-07-01")
        pairs.append((times, moments + dates))
    if words and (sign == "in" or not dates):
        pairs.append((text, words))
    return pairs


def _checked(text: pd.Series, parsed: pd.Series, is_strict: bool, kind: str) -> pd.Series:
    if is_strict and parsed.isna().any():
        stray = shown(text[parsed.isna()].iloc[0])
        raise ValueError(f"it holds {stray}, which is not {kind}. Convert the column first")
    return parsed


def _decimal(value: Any) -> Decimal | None:
    """Exact, so that long ids stay apart. None for a word."""
    text = str(value).lower()
    with suppress(InvalidOperation):
        number = Decimal({"true": "1", "false": "0"}.get(text, text))
        return None if number.is_nan() else number
    return None


def _is_date(text: str) -> bool:
    return bool(ISO_DATE.fullmatch(text)) and pd.notna(_from_iso(text))


def _moment(value: Any) -> pd.Timestamp:
    if not isinstance(value, str):
        return pd.Timestamp(value)
    if pd.isna(moment := _from_iso(value)):
        raise ValueError(f"write {shown(value)} with the year first, as in 2024-07-01")
    return moment


def _bound(schema: pa.Schema, name: str, sign: str, value: Any) -> pc.Expression | None:
    """None where a row group's least and greatest values could not rule it out for sure."""
    values = value if sign == "in" else [value]
    if sign in ("!=", "not in") or not 0 < len(values) <= MOST_PRUNING_VALUES:
        return None
    if name not in schema.names or any(map(pd.isna, values)):
        return None
    type_ = schema.field(name).type
    if pa.types.is_dictionary(type_) and not (type_.ordered and sign in ORDER):
        type_ = type_.value_type
    with suppress(*_MISMATCH):
        if kind_of_arrow(type_) is Kind.TEXT:
            if not all(isinstance(each, str) and not _is_date(each) for each in values):
                return None
        else:
            values = [_typed(type_, each) for each in values]
        scalars = [pa.scalar(each, type_) for each in values]
        read_back = pa.array(scalars, type_).to_pandas(date_as_object=False)
        if read_back.tolist() == list(values):
            compare = ORDER.get(sign, operator.eq)
            return reduce(operator.or_, (compare(pc.field(name), each) for each in scalars))
    return None
