"""Which columns play which part, and where each stands in a summary."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from ..linalg.lapack import Ints
from ..messages import Either, refusal
from .terms import Term


@dataclass(frozen=True)
class Schema:
    """A summary has a column for each cell of each term, and then of each target."""

    terms: tuple[Term, ...]
    targets: tuple[Term, ...]
    sample_weight: str | None = None
    offset: str | None = None
    exposure: str | None = None
    trials: str | None = None
    groups: str | None = None
    clusters: str | None = None
    by: str | None = None
    absorb: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.terms]

    @cached_property
    def inputs(self) -> list[str]:
        """The columns that the terms read."""
        return list(dict.fromkeys(name for term in self.terms for name in term.inputs))

    @property
    def roles(self) -> dict[str, str]:
        """The option that names each column with a role, targets aside."""
        given = {each.name: getattr(self, each.name) for each in fields(self)[2:-1]}
        roles = {name: option for option, name in given.items() if name is not None}
        return roles | dict.fromkeys(self.absorb, "absorb")

    @property
    def role_numbers(self) -> list[str]:
        """The targets and the other columns with a role in which every row needs a number."""
        others = self.sample_weight, self.offset, self.exposure, self.trials
        names = [*(name for target in self.targets for name in target.numbers), *others]
        return list(dict.fromkeys(name for name in names if name is not None))

    @cached_property
    def places(self) -> list[Ints]:
        """The columns of each term, and then of each target."""
        return spans([len(term.cells) for term in (*self.terms, *self.targets)])

    @cached_property
    def width(self) -> int:
        return sum(len(term.cells) for term in (*self.terms, *self.targets))

    def require_one_model(self) -> None:
        if self.by:
            problem = f"These rows are divided into groups by {self.by!r}. "
            ways = (
                "Fit a model to each with Each(selector), or take one summary from the scan with "
                "for_group(label) or pooled()."
            )
        elif len(self.targets) > 1:
            problem = f"These rows have the targets {[target.name for target in self.targets]}. "
            ways = (
                "Fit a model to each with Each(selector), or take one summary from the scan with "
                "for_target(name)."
            )
        else:
            return
        raise refusal(problem, Either(ways, "This needs one target and no --by."))

    def with_terms(self, terms: Iterable[Term]) -> Schema:
        return replace(self, terms=tuple(terms))

    def columns_of(self, terms: Iterable[int], targets: Iterable[int] | None = None) -> Ints:
        """Of some terms, followed by those of some targets or of all."""
        targets = range(len(self.targets)) if targets is None else targets
        numbers = [*terms, *(len(self.terms) + target for target in targets)]
        return join(self.places[number] for number in numbers)

    def union(self, other: Schema) -> Schema:
        """With the cells of both."""
        if (self.terms, self.targets) == (other.terms, other.targets):
            return self
        terms = tuple(a.union(b) for a, b in zip(self.terms, other.terms))
        targets = tuple(a.union(b) for a, b in zip(self.targets, other.targets))
        return replace(self, terms=terms, targets=targets)

    def places_in(self, wider: Schema) -> Ints:
        """Where its columns stand among those of a schema with more cells, or more terms."""
        if (self.terms, self.targets) == (wider.terms, wider.targets):
            return np.arange(self.width)
        cells = {term.name: set(term.cells) for term in self.terms}
        known = [cells.get(term.name, set()) for term in wider.terms]
        known += [set(target.cells) for target in self.targets]
        every = *wider.terms, *wider.targets
        return np.flatnonzero(
            [cell in own for own, term in zip(known, every) for cell in term.cells]
        )


def spans(widths: Sequence[int]) -> list[Ints]:
    """Consecutive column numbers for each of the widths."""
    columns, ends = np.arange(sum(widths)), np.cumsum(widths, dtype=int).tolist()
    return [columns[end - width : end] for end, width in zip(ends, widths)]


def join(groups: Iterable[Ints | Sequence[int]]) -> Ints:
    """Concatenate groups of column numbers, of which there may be none."""
    return np.concatenate([np.empty(0, np.intp), *groups]).astype(np.intp, copy=False)
