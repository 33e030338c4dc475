"""The one pass: rows in, `CrossProducts` out."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from ..io.grouped import GroupedProducts
from ..io.tables.kinds import Kind
from ..linalg.absorbed import absorb
from ..linalg.blas import one_blas_thread
from ..linalg.columns import DenseColumns, Indicators
from ..linalg.expansion import InaccurateError, expand
from ..linalg.kernel import factorize
from ..linalg.lapack import Floats
from ..linalg.scatter import Keys, Scatter
from ..messages import Option, refusal
from ..model.marginals import Marginals
from ..model.products import CrossProducts, Part, Settings
from ..model.schema import Schema
from ..model.terms import MAX_LEVELS, Category, Piece, Term
from .chunk import Chunk
from .hashing import label_keys, level_keys
from .passes import Passes
from .reduction import Reduction, add_up
from .running.capacity import Capacity

MANY_LEVELS = 200  # with fewer, a column for each costs less than finding their means
DENSE_COST = 3  # of rows × other columns², against levels³: where the two ways take equally long
ABSORBED_VALUES = 2**23  # of the other columns, which are made dense; more are taken in halves
MAX_BLOCKED_WIDTH = 1_000  # a wider holdout is kept whole, as its blocks would take gigabytes


@dataclass(frozen=True, eq=False)
class Summarized:
    """Some rows. The terms in `absorbed` have a mean for each level in place of columns."""

    schema: Schema
    absorbed: tuple[int, ...]
    scatter: Any  # a `Scatter`, or with `by` a `Stack`

    def __add__(self, other: Summarized) -> Summarized:
        schema = self.schema.union(other.schema)
        return Summarized(schema, self.absorbed, self._in(schema).merge(other._in(schema)))

    def __sizeof__(self) -> int:
        return self.scatter.__sizeof__()

    def expanded(self, wider: Schema) -> Scatter:
        """With a column for each cell of a schema that has at least these."""
        if not self.absorbed:
            return self.scatter.spread(self.schema.places_in(wider), wider.width)
        places = []
        for number, means in zip(self.absorbed, self.scatter.means):
            keys = _keys_of(wider.terms[wider.names.index(name := self.schema.names[number])])
            order = np.argsort(keys)
            places.append(
                wider.places[wider.names.index(name)][order[keys[order].searchsorted(means.keys)]]
            )
        return expand(self.scatter, places, self._others(self.schema).places_in(wider), wider.width)

    def _others(self, schema: Schema) -> Schema:
        others = (term for number, term in enumerate(schema.terms) if number not in self.absorbed)
        return schema.with_terms(others) if self.absorbed else schema

    def _in(self, schema: Schema) -> Scatter:
        if schema is self.schema:
            return self.scatter
        wider = self._others(schema)
        return self.scatter.spread(self._others(self.schema).places_in(wider), wider.width)


@dataclass(frozen=True, eq=False)
class Summarize(Reduction[dict[Any, Any], Any]):
    """Chunks add up by part, and by the terms that they absorb, so that no merge expands one."""

    schema: Schema
    capacity: Capacity
    most_absorbed: int | None = None

    @property
    def inputs(self) -> Collection[str]:
        return self.schema.inputs

    def chunk(self, chunk: Chunk) -> dict[Any, Any] | None:
        terms, pieces = chunk.encode(self.schema.terms)
        require_few_levels(terms)
        width = sum(len(term.cells) for term in terms) + len(self.schema.targets)
        self.capacity.require(width)
        absorbed = () if self.schema.absorb else self._worth_absorbing(terms, width, chunk.n_rows)
        n_values = chunk.n_rows * (width - sum(len(terms[number].cells) for number in absorbed))
        if (absorbed or self.schema.absorb) and n_values > max(
            ABSORBED_VALUES, 4 * width**2 * (not absorbed)
        ):
            halves = slice(0, chunk.n_rows // 2), slice(chunk.n_rows // 2, chunk.n_rows)
            return reduce(self.combine, (self.chunk(chunk.take(half)) or {} for half in halves))
        targets, target_pieces, weights, sums = self.outcome(chunk, terms, pieces)

        categoricals = [level_keys(chunk.table.column(name)) for name in self.schema.absorb]
        categoricals += [
            (_keys_of(terms[number]), _indicators(pieces[number]).codes) for number in absorbed
        ]
        others = [
            own for number, own in enumerate(pieces) if number not in absorbed
        ] + target_pieces
        if categoricals:
            scatter = absorb(chunk.block(others, weights), categoricals)
        else:
            # A category's indicators sum to 1, so its last one follows from the others at no cost.
            is_whole = [term.is_categorical for term in (*terms, *targets)]
            fewer = [[_but_last(own)] if whole else own for own, whole in zip(others, is_whole)]
            scatter = factorize(chunk.block(fewer, weights))
            scatter = _with_last_levels(scatter, [*terms, *targets]) if any(is_whole) else scatter
        scatter = replace(scatter, counts=_counts(others, chunk.n_rows))
        schema = replace(self.schema, terms=terms, targets=targets)
        return {(chunk.part, absorbed): Summarized(schema, absorbed, scatter), **sums}

    def outcome(
        self, chunk: Chunk, terms: Sequence[Term], pieces: list[list[Piece]]
    ) -> tuple[tuple[Term, ...], list[list[Piece]], Floats | None, dict[str, float]]:
        """The targets and their columns, the rows' weights, and any other sums to keep."""
        targets, columns = chunk.encode(self.schema.targets)
        if offset := self.schema.offset:
            values = (chunk.block([own]).matrix() for own in columns)
            columns = [[DenseColumns(each - chunk.floats(offset)[:, None])] for each in values]
        return targets, columns, chunk.weights, {}

    def combine(self, first: dict[Any, Any], second: dict[Any, Any]) -> dict[Any, Any]:
        self._schema_of([*first.values(), *second.values()])
        return add_up(first, second)

    def finalize(self, total: dict[Any, Any]) -> Any:
        """The schema with every cell that occurs, the scatter of each part, and any other sums."""
        sums = {key: total.pop(key) for key in list(total) if isinstance(key, str)}
        schema = self._schema_of(total.values())
        if schema.width > MAX_BLOCKED_WIDTH:
            each = (
                {(Part(p.kind) if p.kind == "holdout" else p, a): v} for (p, a), v in total.items()
            )
            total = reduce(self.combine, each)
        return schema, self.parts_in(schema, total), sums

    def parts_in(self, schema: Schema, total: dict[Any, Any]) -> dict[Part, Scatter]:
        with one_blas_thread():
            each = ({part: scatter.expanded(schema)} for (part, _), scatter in total.items())
            parts = reduce(add_up, each)
        return {part: scatter.rounded() for part, scatter in parts.items()}

    def _schema_of(self, results: Collection[Any]) -> Schema:
        """Levels that arrive apart can outgrow the limits together."""
        schemas = [each.schema for each in results if isinstance(each, Summarized)]
        schema = reduce(Schema.union, schemas)
        if schema is not schemas[0]:
            require_few_levels(schema.terms)
            self.capacity.require(schema.width)
        return schema

    def _worth_absorbing(self, terms: Sequence[Term], width: int, n_rows: int) -> tuple[int, ...]:
        """The large categoricals, if their columns would cost more than making the others dense."""
        large = [n for n, t in enumerate(terms) if t.is_categorical and len(t.cells) > MANY_LEVELS]
        large = sorted(large, key=lambda number: -len(terms[number].cells))[: self.most_absorbed]
        n_levels = sum(len(terms[number].cells) for number in large)
        n_others = width - n_levels
        pays = n_levels > n_others and n_levels**3 > DENSE_COST * n_rows * n_others**2
        return tuple(sorted(large)) if pays else ()


@dataclass(frozen=True, eq=False)
class Screen(Reduction[Marginals, Marginals]):
    """Keeps only each column's products with itself and the target."""

    schema: Schema

    @property
    def inputs(self) -> Collection[str]:
        return self.schema.inputs

    def chunk(self, chunk: Chunk) -> Marginals | None:
        if chunk.part.kind != "fold":
            return None
        terms, pieces = chunk.encode([*self.schema.terms, *self.schema.targets])
        require_few_levels(terms)
        return Marginals.of(self.schema.with_terms(terms[:-1]), chunk.block(pieces, chunk.weights))


def summarize(
    passes: Passes,
    settings: Settings,
    kind: Callable[[Schema, Capacity], Summarize] = Summarize,
    terms: Sequence[Term] | None = None,
) -> tuple[CrossProducts, dict[str, Any]]:
    """Of every term of the plan, or only some; and any other sums that its `kind` keeps."""
    schema = passes.plan.schema if terms is None else passes.plan.schema.with_terms(terms)
    width = len(schema.terms) + len(schema.targets)
    capacity = Capacity.of(passes.plan.splitter.n_parts, passes.source, width, bool(schema.by))
    # In the rare case that several absorbed categoricals cost digits, absorb only the largest.
    for most_absorbed in [1] if passes.source.reads_once else [None, 1]:
        with suppress(InaccurateError):
            reduction = replace(kind(schema, capacity), most_absorbed=most_absorbed)
            schema, parts, sums = passes.reduce(reduction, capacity.max_threads(width))
            break
    check_text(passes, schema.terms)
    summary = GroupedProducts if schema.by else CrossProducts
    products = summary(schema, parts, settings, passes.findings)
    if not products.n_samples:
        raise refusal("The holdout took every row. Narrow its share or filter, or use more groups.")
    return products, sums


def check_text(passes: Passes, terms: Sequence[Term]) -> None:
    for term in (term for term in terms if type(term) is Category):
        if term.name in passes.findings.missing_counts:  # its missing text was taken for numbers
            raise refusal(
                f"Column {term.name!r} has no stated type, and some partitions have no value "
                "in it. Give it the string dtype, or name it in ",
                Option("categorical", [term.name]),
                ".",
            )
        is_text = passes.source.kinds[term.name] in (Kind.TEXT, Kind.UNKNOWN)
        if is_text and term.name not in passes.labels:
            term.require_real_text()


def require_few_levels(terms: Sequence[Term]) -> None:
    for term in terms:
        if len(term.cells) > MAX_LEVELS:
            effects = ("; take it as a fixed effect with ", Option("absorb", [term.name]))
            raise refusal(
                f"Column {term.name!r} has more than {MAX_LEVELS:,} levels, so it looks like "
                "an id or free text. Leave it out with ",
                Option("exclude", [term.name]),
                *(effects if term.is_categorical else ()),
                "; or group its levels first.",
            )


def _keys_of(term: Term) -> Keys:
    return label_keys(pa.array([cell[0] for cell in term.cells], pa.large_string()))


def _indicators(pieces: Sequence[Piece]) -> Indicators:
    assert isinstance(pieces[0], Indicators)
    return pieces[0]


def _but_last(pieces: Sequence[Piece]) -> Indicators:
    return replace(whole := _indicators(pieces), n_columns=whole.n_columns - 1)


def _counts(pieces: Sequence[Sequence[Piece]], n_rows: int) -> Floats:
    counts: list[int] = []
    for piece in (piece for own in pieces for piece in own):
        if isinstance(piece, tuple):
            counts.append(n_rows)
        elif isinstance(piece, Indicators):
            counts += piece.counts.tolist()
        else:
            counts += [n_rows] * piece.width
    return np.array(counts, float)


def _with_last_levels(scatter: Scatter, terms: Sequence[Term]) -> Scatter:
    ends = np.cumsum([len(term.cells) for term in terms])
    spans = [(end - len(t.cells), end - 1) for t, end in zip(terms, ends) if t.is_categorical]
    scatter = scatter.spread(np.delete(np.arange(ends[-1]), [last for _, last in spans]), ends[-1])
    for first, last in spans:  # `spread` made new arrays, so writing to them is safe
        for values in (scatter.shift, scatter.means[0].offsets, scatter.centred):
            values[..., last] = -values[..., first:last].sum(axis=-1)
        scatter.shift[last] += 1
    return scatter
