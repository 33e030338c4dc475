"""From a dataset's options to its terms, before any row is read."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np

from ..io.tables.containers import name_of
from ..io.tables.kinds import Kind
from ..messages import Either, Message, Option, find_names, must_be, or_exclude, refusal
from ..model.terms import CalendarPart, Category, Interaction, Number, Term, Trend
from ..model.terms.calendar import LABELS
from ..parameters import SEED, require
from .sources.source import Source

MAX_INTERACTIONS = 50_000  # their summary alone would take 20 GB
SPLINE_DF, MAX_SPLINE_DF = 4, 50
MAY_BE_FEATURES = "groups", "clusters"


def as_names(names: Any) -> list[str]:
    if names is None:
        return []
    return list(map(name_of, [names] if isinstance(names, str | Integral) else names))


def known_names(names: Any, known: Collection[str], option: str) -> list[str]:
    names = list(dict.fromkeys(as_names(names)))
    if names:
        find_names(names, list(known), option)
    return names


def seed_of(random_state: Any) -> int:
    require("random_state", random_state, SEED)
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(np.random.default_rng(random_state).integers(2**31))


def choose_features(
    source: Source, options: Mapping[str, Any], roles: Sequence[tuple[str, str]]
) -> list[str]:
    """The columns that terms are made of. `roles` pairs columns with the option that names each."""
    kinds, columns = source.kinds, options["columns"]
    known = [*kinds, *calendar_names(as_names(options["calendar"]))]
    excluded = set(known_names(options["exclude"], known, "exclude"))
    listed = known_names(columns, kinds, "columns")
    asked = {
        *listed,
        *(n for o in ("categorical", "calendar") for n in known_names(options[o], kinds, o)),
    }
    taken = {name for name, option in roles if option not in MAY_BE_FEATURES or name not in asked}
    for name, option in roles:
        if name in listed and option not in MAY_BE_FEATURES and name not in excluded:
            problem = f"Column {name!r} is both ", Option(option), " and a feature. Take it out."
            raise refusal(*problem)
        is_doubtful = columns is None and name not in asked and name not in excluded
        is_category = kinds.get(name) is Kind.CATEGORY and source.X is not None
        if option == "clusters" and is_doubtful and is_category:
            doubt = f"The clusters {name!r} are a category, which could be meant as a feature too. "
            keep = "Keep it as one with ", Option("categorical", [name])
            raise refusal(doubt, *keep, or_exclude(name))
    unlisted = (name for name in kinds if name not in source.index_columns or name in asked)
    offered = unlisted if columns is None else listed
    features = [name for name in offered if name not in excluded and name not in taken]
    if not features and (columns is None or listed):
        raise ValueError(
            f"Found 0 feature(s) (shape=({source.n_rows or 'n'}, 0)) while a minimum of 1 is "
            "required. Pass, or leave in, a column other than the target."
        )
    return features


def main_terms(features: Sequence[str], source: Source, options: Mapping[str, Any]) -> list[Term]:
    kinds = source.kinds
    labelled, dates, logs = (
        set(known_names(options[o], kinds, o)) for o in ("categorical", "calendar", "log")
    )
    terms: list[Term] = []
    for name in features:
        kind = kinds[name]
        if name in dates:
            terms += [Trend(name), *(CalendarPart(name, part=part) for part in LABELS)]
        elif kind is Kind.OTHER or (kind is Kind.TIME and name not in labelled):
            problem = f"Column {name!r} holds {kind.value}, which cannot be a feature. "
            parts = (", take their parts with ", Option("calendar", [name])) * (kind is Kind.TIME)
            raise refusal(problem, "Turn them into numbers", *parts, or_exclude(name))
        elif name in labelled or kind in (Kind.TEXT, Kind.CATEGORY):
            terms.append(Category(name, na_may_be_missing=source.is_text))
        else:
            terms.append(Number(name, name in logs))
        if name in logs and not (terms and terms[-1].log):
            raise refusal(Option("log"), f" needs numbers, but {name!r} is not read as those.")
    excluded = set(as_names(options["exclude"])).difference(kinds)
    return [term for term in terms if term.name not in excluded]


def calendar_names(dates: Iterable[str]) -> list[str]:
    return [f"{name}.{part}" for name in dates for part in ("trend", *LABELS)]


def spline_sizes(splines: Any, terms: Sequence[Term]) -> dict[Number, int | tuple[float, ...]]:
    """The degrees of freedom, or the knots, of each number that is to get a spline."""
    numbers = {term.name: term for term in terms if isinstance(term, Number)}
    if isinstance(splines, str) and splines == "all":
        return dict.fromkeys(numbers.values(), SPLINE_DF)
    given = splines if isinstance(splines, Mapping) else dict.fromkeys(as_names(splines), SPLINE_DF)
    sizes: dict[Number, int | tuple[float, ...]] = {}
    for name, size in zip(as_names(given), given.values()):
        if name not in numbers:
            find_names(name, [term.name for term in terms], "splines")
            raise refusal(Option("splines"), f" needs numbers, but {name!r} holds labels.")
        if isinstance(size, Integral) and 2 <= int(size) <= MAX_SPLINE_DF:
            sizes[numbers[name]] = int(size)
            continue
        knots = np.array(
            size if isinstance(size, Iterable) and not isinstance(size, str) else [], float
        )
        gaps = np.diff(numbers[name].transform(knots.ravel()))
        if not (2 <= len(gaps) <= MAX_SPLINE_DF and np.all(gaps > 0) and np.isfinite(gaps).all()):
            expected = (
                f"2 to {MAX_SPLINE_DF} degrees of freedom, or 3 or more rising knots, for {name!r}"
            )
            raise must_be("splines", expected, size)
        sizes[numbers[name]] = tuple(knots.tolist())
    return sizes


def interaction_terms(
    interactions: Any, terms: Sequence[Term], columns: Collection[str]
) -> list[Term]:
    if interactions is None:
        return []
    by_name = {term.name: term for term in terms}
    expected = Message("'pairwise' or pairs such as ", Either("[('a', 'b')]", "a:b"))
    if isinstance(interactions, str):
        if interactions != "pairwise":
            raise must_be("interactions", expected, interactions)
        if (count := len(terms) * (len(terms) - 1) // 2) > MAX_INTERACTIONS:
            raise refusal(
                Option("interactions", "pairwise"),
                f" would make {count:,} terms, and the limit is {MAX_INTERACTIONS:,}. List the "
                "pairs, or select among the features first.",
            )
        interactions = combinations(by_name, 2)
    pairs: dict[frozenset[str], Term] = {}
    for pair in map(tuple, map(as_names, interactions)):
        if len(pair) != 2:
            raise must_be("interactions", expected, pair)
        if absent := [name for name in pair if name not in by_name]:
            find_names(absent, list(dict.fromkeys([*columns, *by_name])), "interactions")
            raise refusal(
                Option("interactions"),
                f": {absent[0]!r} is not one of the features. An interaction needs both its "
                "columns among them, so leave out that pair.",
            )
        if pair[0] == pair[1] and by_name[pair[0]].is_categorical:
            problem = f": only a numeric column can be paired with itself; got {pair!r}."
            raise refusal(Option("interactions"), problem)
        pairs.setdefault(frozenset(pair), Interaction.of(by_name[pair[0]], by_name[pair[1]]))
    return list(pairs.values())


def require_distinct(names: Sequence[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(
                f"A column or another term is already named {name!r}. Rename or exclude a column."
            )
        seen.add(name)
