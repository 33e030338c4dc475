"""Run reductions over the rows of a source. Every reader of rows goes through `Passes.reduce`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..io.base import Request
from ..io.tables.kinds import Kind
from ..messages import Either, Message, Option, describe_counts, refusal
from ..model.conventions import Conventions
from ..model.products import Findings
from .checksums import require_same
from .plan import Plan
from .reduction import WIDE, Job, Reduction, Result, Subtotal, bulk_rows
from .running.schedule import run, tree_reduce
from .running.tasks import Tasks
from .sources.source import Source

FAN_IN = 8


class NoRowsError(ValueError):
    """A pass found no row to use."""

    findings = Findings()


@dataclass(eq=False)
class Passes:
    """The passes of one fit. Each sees the same rows in the same folds, and checks that it did."""

    source: Source
    plan: Plan
    vectors: Mapping[str, Any] = field(default_factory=dict)  # columns that were passed beside X
    labels: frozenset[str] = frozenset()  # columns whose numbers name things
    progress: bool | None = None
    is_reread: bool = False  # whether more than one pass may be made

    findings: Findings = field(default_factory=Findings, init=False)  # of the first pass
    count: int = field(default=0, init=False)
    checksums: dict[Any, int] = field(default_factory=dict, init=False)

    def reduce(
        self, reduction: Reduction[Any, Result], max_threads: int | None = None, peek: bool = False
    ) -> Result:
        """Read the rows once; or with `peek`, only the first partition."""
        job, tasks = self.tasks(reduction)
        tasks = replace(tasks, keys=tasks.keys[:1]) if peek else tasks
        options: Any = {"progress": self.progress, "max_threads": max_threads, "title": self.title}
        (total,) = run(self.merged(job, tasks), partitions=tasks.keys, **options)
        return reduction.finalize(self.accept(total))

    @property
    def title(self) -> str:
        return f"Pass {self.count}" if self.is_reread else "Reading"

    def tasks(self, reduction: Reduction[Any, Any]) -> tuple[Job, Tasks]:
        """A task per partition, each giving a `Subtotal`."""
        plan, kinds, schema = self.plan, self.source.kinds, self.plan.schema
        needed = {*reduction.inputs, *schema.roles, *(target.column for target in schema.targets)}
        needed.update(plan.filters.columns if plan.filters else (), plan.splitter.columns)
        if plan.missing == "drop":  # a later pass must drop the rows that the first one did
            needed.update(schema.inputs if plan.known_holes is None else plan.known_holes)
        columns = [name for name in kinds if name in needed]
        # A scan of fewer columns must hold out the same rows, so it must make the same cuts.
        n_beside = sum(target.column not in kinds for target in schema.targets)
        cut_for = len(kinds) + n_beside if plan.splitter.is_by_position else None
        job = Job(
            plan,
            reduction,
            frozenset([*columns, *self.vectors]),
            cut_for or len(schema.terms) + 1,
            self.is_reread,
            bulk_rows(schema, self.is_reread),
        )
        labels, has_levels = self.labels.intersection(columns), bool(schema.absorb or schema.by)
        request = Request(columns, labels, self.vectors, cut_for, has_levels)
        self.count += 1
        return job, self.source.tasks(job.reduce_partition, request)

    def merged(self, job: Job, tasks: Tasks) -> Tasks:
        is_large = len(self.plan.schema.terms) > WIDE or self.plan.schema.by
        return tree_reduce(job.combine, tasks, 2 if is_large else FAN_IN)

    def accept(self, total: Subtotal) -> Any:
        """The result of a pass, unless what it found forbids one."""
        findings, plan = total.findings, self.plan
        if plan.known_holes is not None:
            require_same(self.checksums, total.checksums)
        if count := total.without_logs[name := plan.schema.exposure or ""]:
            raise ValueError(
                Message(
                    f"An exposure must be above 0, but {name!r} is 0 or less in {count:,} rows. "
                    "Leave them out with ",
                    Either(f"filters=[({name!r}, '>', 0)]", f"--filter {name + '>0'!r}"),
                    ".",
                )
                if name not in self.vectors
                else f"An exposure must be above 0, but {count:,} are not. Leave those rows out."
            )
        if total.without_logs:
            raise ValueError(
                "A logarithm needs values above 0, but some are 0 or less: "
                f"{describe_counts(total.without_logs)}. Filter those rows out, or add a constant."
            )
        if findings.n_dropped and plan.missing == "raise":
            raise refusal(
                f"Missing values (NaN) in {findings.n_dropped:,} rows: "
                f"{describe_counts(findings.missing_counts)}. Pass ",
                Option("missing", "indicator"),
                " to use every row that has a target, or ",
                Option("missing", "drop"),
                " to leave those rows out.",
            )
        if total.result is None:
            raise self._no_rows(findings)
        if plan.known_holes is None:
            conventions, formats = self._conventions(findings), dict(plan.date_formats)
            self.findings = replace(findings, date_formats=formats, conventions=conventions)
            self.plan = replace(plan, known_holes=frozenset(findings.missing_counts))
        self.checksums = {**total.checksums, **self.checksums}
        return total.result

    def _conventions(self, findings: Findings) -> Conventions:
        """`findings` name the columns of no stated type that turned out to hold text."""
        schema, kinds = self.plan.schema, self.source.kinds
        labels = [t.column for t in (*schema.terms, *schema.targets) if t.is_label_column]
        is_text = {
            name: kinds[name] is not Kind.NUMBER or name in self.source.conventions.is_text
            for name in (*labels, *schema.absorb, schema.by)
            if name and kinds.get(name) in (Kind.NUMBER, Kind.TEXT, Kind.CATEGORY, Kind.UNKNOWN)
        }
        is_text = {**findings.conventions.is_text, **is_text}
        return replace(self.source.conventions, is_text=is_text, time_zones=self.plan.time_zones)

    def _no_rows(self, findings: Findings) -> NoRowsError:
        causes = (
            ("filters keep none", self.plan.filters),
            ("all weights are zero", self.plan.schema.sample_weight),
        )
        why = "".join(f", or {cause}" for cause, applies in causes if applies)
        message = Message(f"Found 0 sample(s): the data has no rows{why}. Pass at least one row.")
        if findings.n_dropped:
            message = Message(
                f"Every row lacks a number: {describe_counts(findings.missing_counts)}. Leave out "
                "the emptiest columns with ",
                Option("exclude", ...),
                ", or pass ",
                Option("missing", "indicator"),
                ".",
            )
        error = NoRowsError(message)
        error.findings = findings
        return error
