"""How the cells of a summary become the columns of a model."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..linalg.lapack import Floats, Ints
from ..linalg.scatter import Scatter
from .schema import Schema, join, spans
from .terms import Contrast, Level, Term, Training
from .terms.numbers import PLAIN

Key = tuple[int, ...]
"""Names a model column of a term, by a column of the contrast of each of its parts."""


class CellMap(NamedTuple):
    """A matrix from cells to model columns. Levels that the fit did not see share one row."""

    rows: Ints  # of each cell
    matrix: csr_array

    def coef(self, coef: Floats) -> Floats:
        """The coefficient of each cell, given those of the model columns."""
        return (self.matrix @ coef)[self.rows]

    def values(self, values: Floats) -> Floats:
        """A row in the model columns, given one in the cells."""
        return np.bincount(self.rows, values, self.matrix.shape[0]) @ self.matrix


@dataclass(frozen=True, eq=False)
class Coding:
    """The model columns of each term, as the rows of one fit decide them.

    Searches use a coding in which no label decides anything, so that renaming levels changes no
    result. Only the final model is put in terms of the first level by name.
    """

    terms: tuple[Term, ...]
    contrasts: Sequence[tuple[Contrast, ...]]  # of each term's parts
    keys: tuple[tuple[Key, ...], ...]
    intercept: bool

    @classmethod
    def of(
        cls,
        schema: Schema,
        scatter: Scatter,
        intercept: bool,
        *,
        counts: Floats | None = None,
        min_frequency: int = 0,
        by_name: Collection[str] = (),
        has_bases: bool = True,
    ) -> Coding:
        """Code the levels that occur in `scatter`. `counts` replaces their numbers of rows."""
        terms, counts = schema.terms, scatter.x_counts if counts is None else counts
        sizes, means = counts.tolist(), scatter.x_mean.tolist()
        if _are_plain(terms):
            return cls(terms, _Plain(terms, sizes, means), (((0,),),) * len(terms), intercept)
        has_levels = any(term.is_categorical for term in terms)
        ties = _ties(schema, scatter) if has_levels else []
        trainings, own, start = {}, {}, 0
        for name, term in zip(schema.names, terms):
            cells = slice(start, start := start + len(term.cells))
            trainings[name] = Training(sizes[cells], means[cells], ties[cells], min_frequency)
        for name, term in zip(trainings, terms):
            if len(term.parts) == 1:
                (basis,) = term.parents or (name,)
                own[name] = term.contrast(trainings[basis], basis in by_name)

        # With no constant, the first category of any model needs its base, as in R. Later ones
        # list theirs last, so that it is the aliased level while an earlier category is in.
        has_constant = intercept or _has_constant_column(schema, scatter)
        first_category = next((term for term in terms if term.is_categorical), None)
        contrasts, keys = [], []
        found: list[Key]
        for term in terms:
            contrasts.append(each := tuple([own[part.name] for part in term.parts]))
            if len(each) == 1:
                found = [(column,) for column in range(len(each[0].labels))]
            else:
                cells_found = (c for c, n in zip(term.cells, trainings[term.name].counts) if n)
                found = sorted({key for cell in cells_found for key, _ in _entries(each, cell)})
                found = found if len(term.parents) > 1 else [(0, 0)]  # a square shares its holes
            if has_levels and has_bases and (has_constant or term is not first_category):
                found = [k for k in found if all(i or not c.has_base for i, c in zip(k, each))]
                found += [(0,)] if found and term.is_categorical and not has_constant else []
            keys.append(tuple(found))
        return cls(terms, tuple(contrasts), tuple(keys), intercept)

    @cached_property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that its terms read."""
        return list(dict.fromkeys(name for term in self.terms for name in term.inputs))

    @cached_property
    def is_identity(self) -> bool:
        """Whether each term is one number, whose cell is its model column."""
        return _are_plain(self.terms) and set(map(len, self.keys)) <= {1}

    @cached_property
    def widths(self) -> Ints:
        return np.fromiter(map(len, self.keys), np.intp)

    @cached_property
    def columns(self) -> list[Ints]:
        """Each term's model columns."""
        return spans(self.widths.tolist())

    @cached_property
    def term_of(self) -> Ints:
        """Each model column's term."""
        return np.arange(len(self.terms)).repeat(self.widths)

    @cached_property
    def column_names(self) -> list[str]:
        if self.is_identity:
            return [term.column_name(*PLAIN) for term in self.terms]
        return [
            term.column_name(tuple(each.labels[i] for each, i in zip(contrasts, key)))
            for term, contrasts, keys in zip(self.terms, self.contrasts, self.keys)
            for key in keys
        ]

    @cached_property
    def levels(self) -> dict[str, list[Level]]:
        """Of each categorical, base first."""
        pairs = zip(self.terms, self.contrasts)
        return {term.name: each[0].labels for term, each in pairs if term.is_categorical}

    @cached_property
    def parents(self) -> dict[int, tuple[int, ...]]:
        """The terms that must be in any model that holds an interaction or a spline."""
        number = dict(zip(self.names, range(len(self.terms))))
        children = ((i, term.parents) for i, term in enumerate(self.terms) if term.parents)
        return {i: tuple(number[name] for name in parents) for i, parents in children}

    def with_parents(self, terms: Iterable[int]) -> list[int]:
        return sorted({int(each) for term in terms for each in (term, *self.parents.get(term, ()))})

    def columns_of(self, terms: Iterable[int]) -> Ints:
        if self.is_identity:
            return np.fromiter(terms, np.intp)
        return join(self.columns[term] for term in terms)

    def spare_bases(self, terms: Iterable[int]) -> list[int]:
        """The last column of each category that is coded in full, other than the first such."""
        counts = {term: len(self.levels.get(self.names[term], ())) for term in terms}
        in_full = [term for term, count in counts.items() if 0 < count == self.widths[term]]
        return [self.columns[term][-1] for term in in_full[1:]]

    def has_empty_cells(self, term: int) -> bool:
        """Whether some pair of an interaction's levels has no column, as no row had it."""
        sizes = (len(each.labels) - each.has_base for each in self.contrasts[term])
        return len(self.terms[term].parents) > 1 and self.widths[term] < prod(sizes)

    def subset(self, columns: Ints) -> Coding:
        """Of some model columns, in ascending order, and the terms that have any of them."""
        every_key = [key for keys in self.keys for key in keys]
        keys: dict[int, list[Key]] = {}
        for term, column in zip(self.term_of[columns].tolist(), columns.tolist()):
            keys.setdefault(term, []).append(every_key[column])
        terms, contrasts = (tuple(each[t] for t in keys) for each in (self.terms, self.contrasts))
        return Coding(terms, contrasts, tuple(map(tuple, keys.values())), self.intercept)  # type: ignore[arg-type]

    def renamed(self, names: dict[str, str]) -> Coding:
        """For rows whose columns go by other names."""
        if all(old == new for old, new in names.items()):
            return self
        return replace(self, terms=tuple(term.renamed(names) for term in self.terms))

    def cell_map(self, terms: Sequence[Term]) -> CellMap:
        """For the cells of these terms, which may be others than the fit saw. A term that is no
        part of the model maps to zeros."""
        last_terms, last = vars(self).get("_last_map", (None, None))
        if last_terms != tuple(terms):  # most chunks have the cells of the last one
            vars(self)["_last_map"] = _, last = tuple(terms), self._new_map(terms)
        return last

    def _new_map(self, terms: Sequence[Term]) -> CellMap:
        rows, starts, columns, values = [], [0, 0], [], []
        for term in terms:
            contrasts, column_of = self._by_name.get(term.name, ((), {}))
            row_of: dict[tuple[Any, ...], int] = {(): 0}
            for cell in term.cells:
                known = tuple([x if x in each.rows else ... for x, each in zip(cell, contrasts)])
                if known not in row_of:
                    row_of[known] = len(starts) - 1
                    for key, value in _entries(contrasts, known):
                        if key in column_of:
                            columns.append(column_of[key])
                            values.append(value)
                    starts.append(len(columns))
                rows.append(row_of[known])
        parts = np.array(values, float), np.array(columns, np.intp), np.array(starts, np.intp)
        matrix = csr_array(parts, (len(starts) - 1, len(self.term_of)))
        return CellMap(np.array(rows, np.intp), matrix)

    def effect(self, coef: Sequence[float], term: str, *cell: Any) -> float:
        """The coefficient of one cell of a term, given those of the model columns."""
        contrasts, column_of = self._by_name[term]
        entries = _entries(contrasts, [x if x in c.rows else ... for x, c in zip(cell, contrasts)])
        return sum((v * coef[column_of[key]] for key, v in entries if key in column_of), 0.0)

    @cached_property
    def _by_name(self) -> dict[str, tuple[tuple[Contrast, ...], dict[Key, int]]]:
        numbers = iter(range(len(self.term_of)))
        own = zip(self.names, self.contrasts, self.keys)
        return {name: (contrasts, dict(zip(keys, numbers))) for name, contrasts, keys in own}


@dataclass(frozen=True, eq=False)
class _Plain(Sequence[tuple[Contrast, ...]]):
    """The contrasts of plain numbers. A search needs none, so each is made when it is read."""

    terms: tuple[Term, ...]
    counts: list[float]
    means: list[float]

    def __len__(self) -> int:
        return len(self.terms)

    def __getitem__(self, number: Any) -> Any:
        training = Training([self.counts[number]], [self.means[number]], [], 0)
        return (self.terms[number].contrast(training, False),)


def _are_plain(terms: Iterable[Term]) -> bool:
    """Whether each is one number, with no holes."""
    return all(term.cells == PLAIN and not (term.is_categorical or term.parents) for term in terms)


def _entries(contrasts: Sequence[Contrast], cell: Sequence[Any]) -> list[tuple[Key, float]]:
    """A cell's value in each of its term's columns where that is not 0."""
    if len(contrasts) == 1:
        return [((column,), value) for column, value in contrasts[0].rows[cell[0]].items()]
    left, right = (each.rows[level].items() for each, level in zip(contrasts, cell))
    return [((i, j), a * b) for (i, a), (j, b) in product(left, right)]


def _plain_numbers(schema: Schema) -> Ints:
    own = zip(schema.terms, schema.places)
    return join(place[-1:] for term, place in own if not (term.is_categorical or term.parents))


def _ties(schema: Schema, scatter: Scatter) -> list[tuple[float, ...]]:
    """Each column's correlation with the target, and with a fixed mixture of the numbers."""
    columns, numbers, tiny = scatter.x_centred, _plain_numbers(schema), np.finfo(float).tiny
    norms = np.maximum(scatter.x_spreads, tiny)
    mixture = columns[:, numbers] @ (np.cos(np.arange(len(numbers))) / norms[numbers])
    figures = np.array([scatter.y_centred / max(scatter.y_spread, tiny), mixture]) @ columns / norms
    return list(map(tuple, figures.T.round(8).tolist()))


def _has_constant_column(schema: Schema, scatter: Scatter) -> bool:
    numbers = _plain_numbers(schema)
    return bool(np.any((scatter.spreads == 0)[numbers] & (scatter.mean != 0)[numbers]))
