"""Read a column of dates, typed or written as text, as the time that a local clock showed."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...messages import Option, refusal, shown
from .labels import distinct_values, labels_of, tidy_text

TIMESTAMP = pa.timestamp("us")
ISO_DAYS = ("%Y-%m-%d", "%Y%m%d", "%Y-%m")
NUMERIC_DAYS = [
    mark.join(order.split())
    for order in ("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %m %y", "%m %d %y", "%y %m %d")
    for mark in "/-."
]
NAMED_DAYS = [
    form.replace("%b", month)
    for form in ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%d %b %y", "%d%b%Y", "%b %d, %Y", "%b %d %Y")
    for month in ("%b", "%B")
]

_DAY_AND_CLOCK = (
    r"(?s)^(?P<day>.*?)(?:(?:T|,? +)(?P<hour>[01]?\d|2[0-3])[:.](?P<minute>[0-5]\d)"
    r"(?:[:.](?P<second>[0-5]\d)(?:[.,](?P<micro>\d{1,6})\d*)?)?(?: ?(?P<half>[AaPp])[Mm])?"
    r"(?: ?(?P<zone>Z|[A-Z]{3,4})?(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?))?$"
)
_UTC_NAMES = ["Z", "UTC", "GMT"]
_IN_UTC = rf"\d\d ?(?:{'|'.join(_UTC_NAMES)}|\+00(?::?00)?) *$"
_CLOCK_FORMAT = re.compile(r"(T|,? +)%[HI][:.]%M([:.]%S([.,]%f)?)?( ?%p)?( ?%[zZ])?$")


def date_format_of(sample: pa.Array, name: str) -> str:
    """The `strptime` format of the day in these values. A time and a zone may follow any day.

    >>> date_format_of(pa.array(["1/2/2014", "10/13/2014 6:30 PM"]), "sold")
    '%m/%d/%Y'
    """
    text = _as_text(distinct_values(pa.chunked_array([sample]))[0]).drop_null()
    days = pc.unique(_split(text).field("day")).to_pylist()
    others = [day for day in days if not _parse(day, ISO_DAYS)]
    if not others:
        return next((f for f in ISO_DAYS if all(_parse(day, [f]) for day in days)), ISO_DAYS[0])
    fitting = [*NUMERIC_DAYS, *NAMED_DAYS]
    for day in others:
        if not (fitting := [form for form in fitting if _parse(day, [form])]):
            problem = (
                f"Column {name!r} holds {shown(day)}, which is not a date in a known form, or not "
                "in that of the other values. Correct it, or give the form, as in "
            )
            raise refusal(problem, Option("date_format", "%d/%m/%Y"), ".")
    if len(fitting) > 1 and fitting[0] in NUMERIC_DAYS:
        problem = f"The dates in column {name!r}, such as {shown(others[0])}, do not show which "
        one, other = (Option("date_format", form) for form in fitting[:2])
        advice = "Say so with ", one, " or ", other, "."
        raise refusal(problem, "number is the day. ", *advice)
    return fitting[0]


def are_in_utc(sample: pa.Array) -> bool:
    """Whether all of this text says so."""
    return bool(pc.all(pc.match_substring_regex(_as_text(sample), _IN_UTC)).as_py())


def to_timestamps(
    column: pa.ChunkedArray, name: str, date_format: str | None, zone: str | None = None
) -> pa.ChunkedArray:
    """Naive timestamps. Text is in `date_format` or in ISO form.

    A moment with a zone or an offset gets the time in `zone`, or without one its own local time.

    >>> print(to_timestamps(pa.chunked_array([["13.10.2014 18:30+02"]]), "sold", "%d.%m.%Y")[0])
    2014-10-13 18:30:00
    """
    if _is_typed(column.type):
        return _local(column, zone)
    values, codes = distinct_values(column)
    if _is_typed(values.type):
        return pa.chunked_array([_local(values, zone).take(codes)])
    return pa.chunked_array([_from_text(values, name, date_format, zone).take(codes)])


def _is_typed(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _local(moments: pa.Array, zone: str | None) -> pa.Array:
    if own := getattr(moments.type, "tz", None):
        moments = pc.local_timestamp(moments.cast(pa.timestamp(moments.type.unit, zone or own)))
    if getattr(moments.type, "unit", None) == "ns":
        moments = pc.floor_temporal(moments, unit="microsecond")
    return moments.cast(TIMESTAMP)


def _as_text(values: pa.Array) -> pa.Array:
    """Text is not made into labels, which would move it to UTC. Blanks and `NA` are no dates."""
    is_text = values.type in (pa.string(), pa.large_string())
    text = tidy_text(values) if is_text else labels_of(values)
    return pc.if_else(pc.is_in(text, pa.array(["", "NA", "NaT"], text.type)), None, text)


def _from_text(values: pa.Array, name: str, date_format: str | None, zone: str | None) -> pa.Array:
    text = _as_text(values)
    if date_format in (None, ISO_DAYS[0]):
        with suppress(pa.ArrowInvalid):
            return text.cast(TIMESTAMP)
    own = [_CLOCK_FORMAT.sub("", date_format)] if date_format else []
    parts = _split(text)
    days = parts.field("day").dictionary_encode()  # far fewer than the moments
    parsed = [_parse(day, [*own, *ISO_DAYS]) for day in days.dictionary.to_pylist()]
    moments = pc.add(pa.array(parsed, TIMESTAMP).take(days.indices), _time_of_day(parts))
    moments = _in_zone(moments, parts, zone) if zone else moments
    failed = pc.and_(moments.is_null(), text.is_valid())
    whole = []
    for value in text.filter(failed).to_pylist():  # such as a clock before the day
        whole.append(_parse(value, [date_format] if date_format else []))
        if not whole[-1]:
            problem = f"Column {name!r} holds {shown(value)}, which is not a date in the form "
            problem += f"{date_format or ISO_DAYS[0]!r}. Correct the value, or give the form with "
            raise refusal(problem, Option("date_format", ...), ".")
    return pc.replace_with_mask(moments, failed, pa.array(whole, TIMESTAMP))


def _split(text: pa.Array) -> pa.StructArray:
    with_colons = pc.replace_substring_regex(text, r"(\dT\d\d)(\d\d)(\d\d)", r"\1:\2:\3")
    return pc.extract_regex(with_colons.fill_null(""), _DAY_AND_CLOCK)


def _whole(parts: pa.StructArray, field: str) -> np.ndarray:
    return pc.utf8_lpad(parts.field(field), 1, "0").cast(pa.int64()).to_numpy()


def _in_zone(clocks: pa.Array, parts: pa.StructArray, zone: str) -> pa.Array:
    """Move those that were written with an offset from UTC."""
    is_utc = pc.is_in(parts.field("zone"), pa.array(_UTC_NAMES))
    signs = np.where(pc.equal(parts.field("sign"), "-"), -1, 1)
    offsets = signs * (60 * _whole(parts, "hours") + _whole(parts, "minutes")) * 60
    utc = pc.subtract(clocks, pa.array(offsets, pa.duration("s"))).cast(pa.timestamp("us", "UTC"))
    has_offset = pc.or_(is_utc, pc.not_equal(parts.field("sign"), ""))
    return pc.if_else(has_offset, _local(utc, zone), clocks)


def _time_of_day(parts: pa.StructArray) -> pa.Array:
    hour, minute, second = (_whole(parts, field) for field in ("hour", "minute", "second"))
    micro = pc.utf8_rpad(parts.field("micro"), 6, "0").cast(pa.int64()).to_numpy()
    half = pc.ascii_lower(parts.field("half"))
    hour = np.where(pc.equal(half, "a"), hour % 12, hour)
    hour = np.where(pc.equal(half, "p"), hour % 12 + 12, hour)
    return pa.array(((hour * 60 + minute) * 60 + second) * 10**6 + micro, pa.duration("us"))


def _parse(text: str, formats: Sequence[str]) -> datetime | None:
    for form in formats:
        if form == "%Y%m%d" and len(text) != len("YYYYMMDD"):  # 201411 would pass as 1 January
            continue
        with suppress(ValueError, re.error):
            return datetime.strptime(text, form).replace(tzinfo=None)
    return None
