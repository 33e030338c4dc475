"""What a selector's search is given, and what it gives back."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from ..linalg.scatter import Scatter
from ..messages import Either, Option, listed, refusal
from ..model.newton import Newton
from ..model.objective import Objective
from ..model.predictor import Outcome
from ..model.products import CrossProducts, Part
from ..passes import sample
from ..passes.chunk import Chunk
from ..passes.glm import GlmRows
from ..passes.passes import Passes
from ..passes.reduction import Reduction, Result
from ..passes.running.schedule import map_for
from ..search.forward import name_aliased
from ..search.growing import Growing
from ..search.moves import Map, Step
from ..search.nested import Nested, parents_first
from ..search.validation import in_fold


@dataclass(frozen=True, eq=False)
class Selection:
    """The terms that a search chose, by number, and its path."""

    terms: Sequence[int]
    steps: Sequence[Step]
    attributes: dict[str, Any] = field(default_factory=dict)  # for the selector to take on
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    aliased: Sequence[str] = ()  # beside those that `steps` name


@dataclass(frozen=True, eq=False)
class Problem:
    """The summary of the rows and, where there is one, a way to read them again."""

    products: CrossProducts
    intercept: bool
    passes: Passes | None = None
    glm: GlmRows | None = None  # None for least squares
    wanted: Sequence[int] = ()  # the terms that `keep=` names
    has_bases: bool = True  # or else every level has a column
    warn: Callable[[str], None] = warnings.warn
    held: Sequence[Chunk] | None = None  # the rows of least squares, where they are kept in memory
    notes: Sequence[str] = ()  # on features that were left out before any search

    @cached_property
    def objective(self) -> Objective:
        return self.objective_of(self.products.parts_of("fold"), self.products.used_scatter)

    @cached_property
    def keep(self) -> list[int]:
        """The terms that no search may leave out."""
        return self.objective.forced(self.wanted)

    @property
    def outcome(self) -> Outcome:
        schema = self.products.schema
        if self.glm:
            return self.glm.outcome
        return Outcome(schema.targets[0].column, schema.targets[0].log, offset=schema.offset)

    @property
    def map(self) -> Map:
        """For work that is cubic in the number of columns. Passes are parallel in themselves."""
        return map if self.glm else map_for(4 * self.products.width**3)

    def objective_of(self, parts: Collection[Part], scatter: Scatter) -> Objective:
        """Of some parts, given their scatter."""
        design = self.products.objective(self.intercept, scatter, has_bases=self.has_bases)
        return Newton(self.glm.of(parts), design).start() if self.glm else design

    def training_objective(self, test: Part) -> Objective:
        return self.objective_of(
            self.products.training_parts(test), self.products.training_scatter(test)
        )

    def require_rows(self, what: str) -> Passes:
        if self.passes is None:
            raise needs_rows(what)
        return self.passes

    @property
    def is_held(self) -> bool:
        """Whether the rows are in memory, so that a pass costs little."""
        return self.glm.is_held if self.glm else self.held is not None

    def holding_few_rows(self) -> Problem:
        """With the rows in memory, if they are few."""
        if self.glm or self.products.used_scatter.n_rows > sample.SAMPLE_ROWS:
            return self
        return replace(self, held=self.reduce(sample.Gather(self.products.schema.inputs)))

    def reduce(self, reduction: Reduction[Any, Result]) -> Result:
        if self.held is not None:
            return reduction.on(self.held)
        return (self.glm or self.require_rows("This")).reduce(reduction)

    def in_each_fold(self, search: Callable[[Objective], Any]) -> list[Any]:
        """The search's result in each training set."""
        products = self.products
        if not products.n_folds:
            advice = "Scan again with ", Option("cv", 5), "."
            raise refusal("This summary has no folds. ", *advice)
        used = len(products.test_parts)
        if used < 2 - products.settings.overlapping_splits:
            raise ValueError(
                f"Only {used} of the {products.n_folds} folds got any rows. Cross-validation needs "
                "more rows, or more groups."
            )
        if used < products.n_folds:
            self.warn(f"Only {used} of the {products.n_folds} folds got any rows; using those.")
        training = replace(self, passes=None).training_objective  # it may travel to workers
        return list(self.map(partial(in_fold, search, training), products.test_parts))


def selection_of(problem: Problem, ranked: Iterable[int], **attributes: Any) -> Selection:
    """The selection of these terms and the kept ones, as a path that adds them in turn."""
    objective = problem.objective
    order = parents_first(objective, [*problem.keep, *ranked])
    steps = Nested(objective, order).steps(len(problem.keep), len(order))
    return Selection(order, [*steps, *aliased_with(objective, order, steps[-1])], attributes)


def aliased_with(objective: Objective, terms: Sequence[int], last: Step) -> list[Step]:
    """A step for each other term that these determine."""
    if not objective.design.may_have_aliases:
        return []
    return [
        step._replace(loss=last.loss) for step in name_aliased(Growing(objective.design, terms))
    ]


def without_constant_parts(products: CrossProducts) -> tuple[CrossProducts, list[str]]:
    """The summary as a fit takes it, and a note on the parts of dates that it leaves out."""
    if not (constant := [term.name for term in products.terms if term.is_constant]):
        return products, []
    rest = products.drop(constant)
    names = [repr(name) for name in products.feature_names if name not in rest.feature_names]
    return rest, [f"Left out, as that part of the date does not vary: {listed(names)}."]


def require_varying_target(products: CrossProducts) -> None:
    if not products.used_scatter.y_variance:
        raise constant_target_error(products.target_name, products.n_samples)


def constant_target_error(name: str, n_rows: float) -> ValueError:
    return ValueError(
        f"The target {name!r} is constant over the {n_rows:,.0f} sample(s) used, so no feature "
        "can explain it. Check the target and any filters."
    )


def needs_rows(what: str) -> ValueError:
    instead = Either("Pass a Dataset, or X and y.", "Give the files of rows.")
    return refusal(what, " needs the rows, which a summary does not hold. ", instead)
