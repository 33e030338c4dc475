"""What a parameter may be. A check serves as the metadata of a dataclass field."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from .messages import must_be

Check = Mapping[str, Any]


def check(expected: str, test: Callable[[Any], object]) -> Check:
    return {"expected": expected, "test": test}


def one_of(*choices: str | bool | None) -> Check:
    listed = ", ".join(map(repr, choices))
    return check(f"one of {listed}", lambda v: isinstance(v, str | bool | None) and v in choices)


def number(expected: str, test: Callable[[Any], object], kind: type = Real) -> Check:
    return check(expected, lambda value: isinstance(value, kind) and test(value))


def either(*checks: Check) -> Check:
    expected = ", or ".join(each["expected"] for each in checks)
    return check(expected, lambda value: any(each["test"](value) for each in checks))


def optional(own: Check) -> Check:
    return check(own["expected"], lambda value: value is None or own["test"](value))


def require(option: str, value: object, wanted: Check) -> None:
    if not wanted["test"](value):
        raise must_be(option, wanted["expected"], value)


def validate(instance: Any) -> None:
    for field in fields(instance):
        if field.metadata:
            require(field.name, getattr(instance, field.name), field.metadata)


NONE = check("None", lambda value: value is None)
BOOLEAN = check("True or False", lambda value: isinstance(value, bool | np.bool_))
COUNT = number("a whole number, 1 or more", lambda value: value >= 1, Integral)
WHOLE = number("a whole number, 0 or more", lambda value: value >= 0, Integral)
NOT_NEGATIVE = number("a number, 0 or more", lambda value: 0 <= value < np.inf)
PROBABILITY = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
SHARE = number("above 0 and at most 1", lambda value: 0 < value <= 1)
LIST = check("a list", lambda value: isinstance(value, Iterable) and not isinstance(value, str))
NAMES = check("a name or a list of names", lambda v: isinstance(v, Iterable | Integral | None))
SPLITTER = check(
    "a splitter", lambda v: not isinstance(v, str) and (hasattr(v, "split") or LIST["test"](v))
)
FOLDS = either(NONE, number("a number of folds, 2 or more", lambda v: v >= 2, Integral), SPLITTER)
MISSING = one_of("raise", "drop", "indicator")
UNSEEN = one_of("mean", "raise")
GENERATOR = check(
    "a generator", lambda v: isinstance(v, np.random.RandomState | np.random.Generator)
)
SEED = either(NONE, WHOLE, GENERATOR)
