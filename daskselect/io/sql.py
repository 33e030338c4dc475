"""A fitted model as one SQL expression. Each term writes its own part, and sqlglot translates."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from functools import partial

import numpy as np
import sqlglot
from sqlglot import exp

from ..messages import shown
from ..model.conventions import Conventions
from ..model.predictor import Predictor
from ..model.terms import Level
from ..model.terms.categories import is_number
from ..parameters import one_of, require
from .tables.labels import text_of

DIALECTS = sorted(
    {each.value for each in sqlglot.Dialects} - {"", "dax", "prql", "solr", "tableau"}
)
TERMS_IN_A_SUM = 50  # `a + b + ...` is as deep as it is long, and SQLite stops at a depth of 1,000

# How to read a column, `_0`, whose type the model does not know. These are translated...
CASTS = {
    "number": "CAST(_0 AS DOUBLE)",
    "label": "TRIM(CAST(_0 AS TEXT))",
    "date": "_0",
    "moment": "CAST(_0 AS TIMESTAMP)",
    "days": (
        "(DATE_DIFF('day', CAST('1970-01-01' AS DATE), CAST(_0 AS DATE)) + (3600 * "
        "EXTRACT(HOUR FROM _0) + 60 * EXTRACT(MINUTE FROM _0) + EXTRACT(SECOND FROM _0)) / 864e2)"
    ),
    "month": "EXTRACT(MONTH FROM _0)",
    "hour": "EXTRACT(HOUR FROM _0)",
}
# ...unless the database has a way of its own that comes closer to how `predict` reads it.
_DUCKDB_TEXT = "TRIM(CAST(_0 AS TEXT), ' ' || CHR(9) || CHR(10) || CHR(13) || CHR(160))"
_POSTGRES_TEXT = _DUCKDB_TEXT.replace("TRIM", "BTRIM")
# A moment that shows an offset, as a type with a zone does, moves to the zone `_1` and on by `_2`.
_OFFSET = "':[0-9]{2}([.][0-9]+)? ?(Z|UTC|[+-][0-9]{2}(:?[0-9]{2})?)$'"
_ZONED = "THEN TIMEZONE(_1, _0::TIMESTAMPTZ) + _2::INTERVAL ELSE _0::TIMESTAMP END"
DIALECT_CASTS = {
    "duckdb": {
        "zoned": f"CASE WHEN REGEXP_MATCHES(_0::TEXT, {_OFFSET}) {_ZONED}",
        "number": "NULLIF(CAST(_0 AS DOUBLE), 'NaN')",
        "days": "(EPOCH(_0) / 864e2)",
        "label": _DUCKDB_TEXT,
        "numeric label": (
            "CASE WHEN TYPEOF(_0) SIMILAR TO 'FLOAT|DOUBLE|DECIMAL.*,[1-9].*' THEN "
            "CAST(NULLIF(TRY_CAST(CAST(_0 AS TEXT) AS DOUBLE), 'NaN') AS TEXT) "
            f"ELSE {_DUCKDB_TEXT} END"
        ),
    },
    "postgres": {
        "zoned": f"CASE WHEN _0::TEXT ~ {_OFFSET} {_ZONED}",
        "number": (
            "CASE _0::TEXT WHEN 'true' THEN 1 WHEN 'false' THEN 0 "
            "ELSE NULLIF(_0::TEXT::FLOAT8, 'NaN') END"
        ),
        "days": "(DATE_PART('epoch', _0) / 864e2)",
        "label": _POSTGRES_TEXT,
        "numeric label": (
            "CASE WHEN PG_TYPEOF(_0)::TEXT IN ('numeric', 'real', 'double precision') THEN "
            f"NULLIF(TRIM_SCALE(_0::TEXT::NUMERIC)::TEXT, 'NaN') ELSE {_POSTGRES_TEXT} END"
        ),
    },
    "sqlite": {
        # A cast alone would take '' and 'NA' for 0, and a date's zone would move it to UTC.
        "number": (
            "CASE WHEN CAST(_0 AS NUMERIC) = _0 THEN CAST(_0 AS REAL) "
            "WHEN LOWER(_0) IN ('true', 'false') THEN 1e0 * (LOWER(_0) = 'true') END"
        ),
        "label": "IIF(TYPEOF(_0) = 'text', TRIM(_0, CHAR(32, 9, 10, 13, 160)), _0)",
        "date": "NULLIF(_0, '')",
        "moment": (
            "CASE WHEN _0 GLOB '????-??-??*[+-]??:??' THEN SUBSTR(_0, 1, LENGTH(_0) - 6) "
            "WHEN _0 GLOB '????-??-??*' THEN _0 END"
        ),
        "days": "(ROUND((JULIANDAY(_0) - 2440587.5) * 864e5) / 864e5)",
        "month": "CAST(STRFTIME('%m', _0) AS INTEGER)",
        "hour": "CAST(STRFTIME('%H', _0) AS INTEGER)",
    },
}
WITHOUT_BOOLEANS = "sqlite", "mysql", "tsql"
IGNORING_CASE = "sqlite", "duckdb"  # even of a name in quotes

# Few databases have the normal distribution. This is the midpoint rule, at steps of 1/2, on an
# integral for erfc (Matta and Reichel, 1971), whose error is below that of a double.
_NODES = " + ".join(
    f"{math.exp(-t * t):.17e} / (eta * eta / 2 + {t * t}e0)"
    for t in np.arange(0.25, 7, 0.5).tolist()
)
_NORMAL = (
    f"CASE WHEN eta < -37 THEN 0 WHEN eta > 9 THEN 1 ELSE CASE WHEN eta > {-math.pi * 8**0.5} "
    f"THEN 1 / (1 + EXP(eta * {-math.pi * 8**0.5:.17e})) ELSE 0 END "
    f"- eta * {1 / (math.pi * 8**0.5):.17e} * EXP(-eta * eta / 2) * ({_NODES}) END"
)
_CLOGLOG = (
    "CASE WHEN eta > 4 THEN 1 WHEN eta < -700 THEN 0 ELSE 2 / (1 + 1 / TANH(EXP(eta) / 2)) END"
)
INVERSE_LINKS = {
    "identity": "_0",
    "log": "EXP(_0)",
    "logit": "(1 / (1 + EXP(-_0)))",
    "probit": f"(SELECT {_NORMAL} FROM (SELECT _0 AS eta) AS linear_predictor)",
    "cloglog": f"(SELECT {_CLOGLOG} FROM (SELECT _0 AS eta) AS linear_predictor)",
}


def to_sql(predictor: Predictor, dialect: str, fills_unseen: bool) -> str:
    """An expression cannot raise: unless `fills_unseen`, what is new to the model gives NULL."""
    require("dialect", dialect, one_of(*DIALECTS))
    models, outcome = predictor.models, predictor.outcome
    _require_expressible(predictor, dialect)
    holes = predictor.inputs if predictor.fills_holes else ()
    sql = SqlWriter(dialect, holes, predictor.date_formats, predictor.conventions)
    summands: list[str | float] = [sql("CAST(_0 AS DOUBLE)", models.intercepts[0])]
    for term, contrasts in zip(models.coding.terms, models.coding.contrasts):
        effect = partial(models.coding.effect, models.coef[:, 0].tolist(), term.name)
        levels = [[level for level in each.rows if level is not ...] for each in contrasts]
        summands.append(term.to_sql(sql, levels, effect))
        for part, known in zip(term.parts, levels):
            if not (fills_unseen or part.parents):
                summands.append(part.to_sql(sql, [known], partial(_null_if_new, set(known))))
    if outcome.exposure is not None:
        log = "CASE WHEN _0 > 0 THEN LN(_0) WHEN _0 = 0 THEN 0 END"  # the sign then gives 0
        summands.append(sql(log, sql.floats(outcome.exposure)))
    elif outcome.offset is not None:
        summands.append(sql.floats(outcome.offset))
    link = outcome.family.link_name if outcome.family else "log" if outcome.log else "identity"
    mean = sql(INVERSE_LINKS[link], sql.total(summands))
    return sql("(_0 * SIGN(_1))", mean, sql.floats(outcome.exposure)) if outcome.exposure else mean


def _null_if_new(known: Collection[Level], level: Level) -> str | float:
    return 0.0 if level in known else "NULL"


def _require_expressible(predictor: Predictor, dialect: str) -> None:
    if predictor.effects:
        raise ValueError(
            f"SQL cannot hold the absorbed effects of {next(iter(predictor.effects))!r}, whose "
            "levels are kept as hashes. Use predict, or fit the column as a categorical."
        )
    if not predictor.has_offset_column:
        raise ValueError("SQL needs the offset or exposure as a column. Fit with a column's name.")
    by_folded: dict[str, str] = {}
    for name in predictor.columns if dialect in IGNORING_CASE else ():
        if (other := by_folded.setdefault(name.lower(), name)) != name:
            raise ValueError(
                f"{dialect} cannot tell the columns {other!r} and {name!r} apart. Rename one, and "
                "fit again."
            )


class SqlWriter:
    """The `Sql` of one dialect. Only templates are parsed, so a user's text is never SQL."""

    def __init__(
        self, dialect: str, holes: Collection[str], dates: Collection[str], trained: Conventions
    ) -> None:
        self._trained = trained
        self.dialect, self.holes, self.dates = dialect, frozenset(holes), dates
        self._own = DIALECT_CASTS.get(dialect, {})
        self._templates = {template: template for template in self._own.values()}
        self._texts: dict[str, str] = {}

    def __call__(self, template: str, *values: str | float) -> str:
        if template not in self._templates:
            (self._templates[template],) = sqlglot.transpile(template, "duckdb", self.dialect)
        texts = list(map(_written, values))
        return re.sub(r"\b_(\d)\b", lambda mark: texts[int(mark[1])], self._templates[template])

    def total(self, values: Iterable[str | float]) -> str:
        texts = list(map(_written, values))
        while len(texts) > TERMS_IN_A_SUM:
            starts = range(0, len(texts), TERMS_IN_A_SUM)
            texts = [self.total(texts[start : start + TERMS_IN_A_SUM]) for start in starts]
        return f"({' + '.join(texts)})"

    def floats(self, name: str) -> str:
        if name in self.dates:
            return self.date_part(name, "days")
        number = self._read("number", self._column(name))
        for code in filter(math.isfinite, self._trained.na_numbers):
            number = self("NULLIF(_0, _1)", number, code)
        return number

    def date_part(self, name: str, part: str) -> str:
        if (zone := self._trained.time_zones.get(name)) and "zoned" in self._own:
            place = ("UTC", zone.removeprefix("+")) if zone[0] in "+-" else (zone, "0:00")
            moment = self(self._own["zoned"], self._column(name), *map(self._text, place))
            return self._read(part, moment)
        return self._read(part, self._read("moment", self._column(name)))

    def unless_hole(self, name: str, value: str | float, hole: str | float) -> str | float:
        if name not in self.holes:
            return value
        read = self._read("date", self._column(name)) if name in self.dates else self.floats(name)
        return self("CASE WHEN _0 IS NULL THEN _1 ELSE _2 END", read, hole, value)

    def case(
        self, key: str, results: Mapping[str, str | float], other: str | float = "NULL"
    ) -> str | float:
        cases = [f"WHEN {k} THEN {_written(v)}" for k, v in results.items() if v != other]
        return f"CASE {key} {' '.join(cases)} ELSE {_written(other)} END" if cases else other

    def by_label(
        self, name: str, results: Mapping[Level, str | float], other: str | float
    ) -> str | float:
        results = {**dict.fromkeys(self._trained.na_values, results.get(None, other)), **results}
        labels = dict.fromkeys(label for label in results if label is not None)
        is_numeric = "numeric label" in self._own and any(map(is_number, labels))
        key = self._read("numeric label" if is_numeric else "label", self._column(name))
        differing = [label for label in labels if results[label] != other]
        cases = {each: results[x] for x in differing for each in self._spellings(x, labels)}
        found = self.case(key, cases, other)
        if (blank := results.get(None, other)) == other:
            return found
        return self("CASE WHEN _0 IS NULL THEN _1 ELSE _2 END", key, blank, found)

    def _spellings(self, label: str, labels: Collection[str]) -> list[str]:
        """What a column of any type shows for the values that have this label."""
        texts, numbers = [unicodedata.normalize("NFD", label)], []
        if label in ("True", "False"):
            texts += [label.lower(), label.upper()]
            bit = str(int(label == "True"))
            if self.dialect in WITHOUT_BOOLEANS and bit not in labels:
                texts, numbers = [*texts, bit], [bit]
        elif re.fullmatch(r"\d{4}-\d\d-\d\d", label):
            texts += [f"{label} 00:00:00", f"{label}T00:00:00"]
        elif re.match(r"\d{4}-\d\d-\d\d \d\d:", label):
            short = re.sub(r"(\.\d+?)0+\b", r"\1", label).replace("+00:00", "+00")
            texts += [label.replace(" ", "T"), short]
        elif re.fullmatch(r"0|-?[1-9]\d*", label):
            texts, numbers = [f"{label}.0"], [label]
            texts += [repr(float(label))] if text_of(float(label)) == label else []
        elif is_number(label) and text_of(float(label)) == label:
            with np.errstate(over="ignore"):
                alike = [x for x in (float(label), float(np.float32(label))) if text_of(x) == label]
            texts += [*map(repr, alike), np.format_float_positional(alike[0])]
            numbers = [f"{each:.17e}" for each in alike]
        texts = [label, *(text for text in texts if text not in labels)]
        return [*map(self._text, texts), *(numbers if self.dialect == "sqlite" else ())]

    def _read(self, kind: str, column: str) -> str:
        return self(self._own.get(kind) or CASTS[kind], column)

    def _column(self, name: str) -> str:
        # SQLite takes an unknown name in double quotes for text, but refuses one in backticks.
        dialect = "mysql" if self.dialect == "sqlite" else self.dialect
        return exp.to_identifier(_without_nul(name), quoted=True).sql(dialect)

    def _text(self, text: str) -> str:
        if text not in self._texts:
            self._texts[text] = exp.Literal.string(_without_nul(text)).sql(self.dialect)
        return self._texts[text]


def _written(value: str | float) -> str:
    """A number gets an exponent, or it would be a decimal of fewer digits."""
    if isinstance(value, str):
        return value
    text = repr(float(value) + 0.0)
    return text if "e" in text else f"{text}e0"


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL in {shown(text)}. Remove it, and fit again.")
    return text
