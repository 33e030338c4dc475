"""The summary of rows in groups. It is here, above `model`, as it turns values into labels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from ..linalg.blas import blas_for
from ..linalg.scatter import Scatter, merge_all
from ..messages import shown
from ..model.products import CrossProducts, Findings, Part
from ..model.schema import Schema
from ..model.terms import Category
from ..model.terms.base import MISSING_LABEL
from .tables.labels import label_of

LISTED_GROUPS = 10


class GroupedProducts(CrossProducts):
    """The `CrossProducts` of a scan with `by`. Each of its parts is a `Stack`."""

    @property
    def group_labels(self) -> list[str]:
        found = {label for label, _ in self.findings.missing_by_group}
        found = found.union(*(scatter.labels for scatter in self.parts.values()))
        ordered = Category("").in_display_order(found - {MISSING_LABEL})
        return [*map(str, ordered), *(found & {MISSING_LABEL})]

    def for_group(self, label: object) -> CrossProducts:
        """The summary of one group, with the levels that occur in it."""
        return self.of_group(group_label(label))

    def pooled(self) -> CrossProducts:
        """The summary of the rows of all groups, as a scan without `by` gives it."""
        with blas_for(self.width):
            parts = {part: scatter.pooled() for part, scatter in self.parts.items()}
        findings = replace(self.findings, missing_by_group=Counter())
        return CrossProducts(self._ungrouped, parts, self.settings, findings)

    # What follows is for the package's own use.

    def of_group(self, label: str) -> CrossProducts:
        """`for_group`, for a label as it is stored."""
        parts = {p: s.scatter(s.places[label]) for p, s in self.parts.items() if label in s.places}
        group = CrossProducts(self._ungrouped, parts, self.settings, self._findings_of(label))
        if not parts and not group.n_dropped:
            labels = self.group_labels
            some = ", ".join(map(shown, labels[:LISTED_GROUPS]))
            end = ", ..." if len(labels) > LISTED_GROUPS else "."
            raise ValueError(f"{self.schema.by!r} has no group {shown(label)}. It has {some}{end}")
        if not group.parts_of("fold"):
            raise ValueError(
                f"The group has no rows to fit on: {group.n_holdout:,} held out, and "
                f"{group.n_dropped:,} dropped for missing values."
            )
        if (occurs := np.any([scatter.counts for scatter in parts.values()], axis=0)).all():
            return group
        terms = (
            replace(term, cells=tuple(compress(term.cells, occurs[place])))
            for term, place in zip(self.terms, self.schema.places)
        )
        return group.in_columns(group.schema.with_terms(terms), np.flatnonzero(occurs))

    def merged(self, parts: Collection[Part]) -> Scatter:
        with blas_for(self.width):
            return merge_all(self.parts[part].pooled() for part in parts)

    @cached_property
    def _ungrouped(self) -> Schema:
        return replace(self.schema, by=None)

    def _findings_of(self, label: str) -> Findings:
        every, counts = self.findings, self.findings.missing_by_group
        own = +Counter({name: counts[label, name] for name in every.missing_counts})
        return Findings(
            counts[label, None],
            own,
            group_labels=every.group_labels,
            date_formats=every.date_formats,
            conventions=every.conventions,
        )


def group_label(value: object) -> str:
    """The label of the group that a value of any type belongs to."""
    label = None if value is pd.NA else label_of(value)
    return label or MISSING_LABEL
