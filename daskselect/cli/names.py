"""Find column names in what was typed, though they may hold commas, colons and signs."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from ..messages import as_known, find_names, must_be

SPLINE_DF = 4
Pairs = list[tuple[str, str]] | str
_ONE_NUMBER = re.compile(r"[-+]?[\d.]*(,\d+|(,\d{3})+(\.\d*)?)")
_CODES = re.compile(r"(?=.*\d)(( ?[-+]?[\d.]+|[A-Za-z/?]+)(,|$))+")  # numbers, and plain words
_COMPARISON = re.compile(r"[<>!=]=|[<>=]")


def split_names(typed: Iterable[str], known: Collection[str]) -> list[str]:
    """Commas separate names, except where they are part of a known one.

    >>> split_names(["Age,size, m2", "town"], ["age", "size, m2", "town"])
    ['age', 'size, m2', 'town']
    """
    names, known = [], set(known)
    longest = 1 + max((name.count(",") for name in known), default=0)
    for text in typed:
        parts = text.split(",")
        while parts:
            runs = ((n, ",".join(parts[:n])) for n in range(min(longest, len(parts)), 0, -1))
            readings = ((n, as_known(name, known)) for n, r in runs for name in (r, r.strip()))
            length, name = next((r for r in readings if r[1] in known), (1, parts[0].strip()))
            names.append(name)
            del parts[:length]
    return list(dict.fromkeys(names))


def split_codes(typed: Iterable[str]) -> list[str]:
    """Commas separate codes for a missing value, unless all could be one number or phrase.

    >>> split_codes(["-200,-999", "NA,9", "-200,0", "9,999,999.0", "1,000+", "no,thanks"])
    ['-200', '-999', 'NA', '9', '-200,0', '9,999,999.0', '1,000+', 'no,thanks']
    """
    codes = []
    for text in typed:
        is_list = _CODES.fullmatch(text) and not _ONE_NUMBER.fullmatch(text)
        codes += text.split(",") if is_list else [text]
    return codes


def split_pairs(typed: Sequence[str], known: Collection[str]) -> Pairs:
    """Interactions, written `a:b`."""
    if list(typed) == ["pairwise"]:
        return "pairwise"
    text = "\n".join(typed).casefold()
    mentioned = [name for name in known if name.casefold() in text]
    pairs = {f"{a}:{b}": (a, b) for a in mentioned for b in mentioned}
    names = split_names(typed, pairs)
    for name in names:
        if name not in pairs:
            if name.count(":") == 1:
                find_names([as_known(n, known) for n in name.split(":")], [*known], "interactions")
            raise must_be("interactions", "A:B, or 'pairwise' alone", name)
    return [pairs[name] for name in names]


def split_splines(typed: Sequence[str], known: Collection[str]) -> dict[str, Any] | str:
    """Each name with its degrees of freedom, or its knots.

    >>> split_splines(["age,size=6", "x=0:2.5:9"], ["age", "size", "x"])
    {'age': 4, 'size': 6, 'x': [0.0, 2.5, 9.0]}
    """
    if list(typed) == ["all"] and "all" not in known:
        return "all"
    endings = {"", *re.findall(r"=[^,=]*", ",".join(typed))}
    sizes: dict[str, Any] = {}
    for item in split_names(typed, [name + ending for name in known for ending in endings]):
        is_bare = item in known or "=" not in item
        name, size = (item, str(SPLINE_DF)) if is_bare else item.rsplit("=", 1)
        try:
            sizes[name] = list(map(float, size.split(":"))) if ":" in size else int(size)
        except ValueError:
            raise must_be("splines", "NAME, NAME=DF, or 'all' alone", item) from None
    find_names(sizes, list(known), "splines")
    return sizes


def split_test(typed: str, known: Collection[str], option: str) -> tuple[str, str, str]:
    """A filter's column, operator and value.

    >>> split_test("a>b >= 3", ["a", "a>b"], "filters")
    ('a>b', '>=', '3')
    """
    readings = [
        (as_known(typed[: sign.start()].strip(), known), sign[0], typed[sign.end() :].strip())
        for sign in _COMPARISON.finditer(typed)
    ]
    if not readings or not readings[-1][-1]:
        form = "a column, one of = != < <= > >= and a value, in quotes, such as 'year >= 2020'"
        raise must_be(
            option, f"a share such as 0.2, or {form}" if option == "holdout" else form, typed
        )
    name, operator, value = next((r for r in reversed(readings) if r[0] in known), readings[0])
    find_names(name, list(known), option)
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return name, operator, value[1:-1] if is_quoted else value
