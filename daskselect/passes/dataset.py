"""`Dataset`: rows, and how to read them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from ..io.tables.filters import Filters
from ..io.tables.kinds import Kind
from ..messages import Either, Message, Option, refusal
from ..model.conventions import Conventions
from ..model.products import CrossProducts, Settings
from ..model.schema import Schema
from ..model.terms import Category
from .passes import Passes
from .planning import as_names
from .previews import Previews
from .sources import open_source
from .specification import Specification, checked
from .summarize import Summarize, summarize
from .summarize_by import SummarizeBy

# With any of these, a feature's test needs more than its own products with the target.
JOINT_OPTIONS = "splines", "min_frequency", "absorb", "offset", "exposure", "by", "trials", "event"


class Dataset:
    """Rows, and how to read them. Making one reads no row.

    Every estimator takes one in place of X and y, so that work which needs the rows gets these
    options too. Each pass over it sees the same rows in the same folds, and checks that it did.

    Parameters
    ----------
    X : path, list of paths, array, sparse matrix, frame or stream
        A file, glob, folder or URL; NumPy, SciPy, pandas, Arrow, Polars or Dask data; or a Polars
        `LazyFrame`, an Arrow dataset or stream, or a DuckDB relation. Columns without names are
        `x0`, `x1` and so on.
    y : str, list of str or vector
        The target, or the name of its column. A list of names gives several targets.
    columns, exclude : list of str, optional
        The features to use, and those to leave out. By default every column without a role is one.
    filters : list of (column, operator, value), optional
        Keep the rows that meet every condition. A list of such lists keeps those that meet any.
    sample_weight : str or vector, optional
        A row of weight 0 does not count.
    weight_kind : {"precision", "frequency"}
        Precisions, as in weighted least squares, or the number of times that each row occurs.
    missing : {"raise", "drop", "indicator"}
        What to do about rows that lack a number. "indicator" keeps all that have a target, and
        gives a number with holes a second column that marks them. Missing text is always a level.
    categorical : list of str, optional
        Columns to treat as labels although they hold numbers. Text always is.
    min_frequency : int, optional
        At fit, pool the levels that have fewer rows as `<rare>`.
    log : list of str, optional
        Features, or the target, to take the logarithm of.
    splines : list of str, "all" or dict, optional
        Numbers to offer a curve for, as `spline(name)`. A dict gives each one's degrees of freedom
        (4 by default) or its knots. Finding knots reads those columns once more.
    calendar : list of str, optional
        Dates to offer as `name.trend`, `name.month`, `name.weekday` and `name.hour`. `exclude`
        may name any of these.
    date_format : str, optional
        As for `strptime`. It is needed where text dates could be day-first or month-first.
    interactions : list of pairs of names, or "pairwise", optional
        Products to offer as further features, named like `a:b`.
    absorb : list of str, optional
        Fixed effects, with any number of levels. They are in every model, and get no columns.
    by : str or vector, optional
        Keep a summary for each of its values, for `Each`. Rows that lack one are a group too.
    offset, exposure : str or vector, optional
        A known part of the linear predictor; or a size, whose logarithm is that part.
    event : optional
        The label of a yes/no target whose probability is modelled. By default, the later of two.
    trials : str or vector, optional
        For a binomial target that is a share: the number that it is a share of.
    cv : int, splitter or list of splits, optional
        Keep folds apart for cross-validation. A number deals the rows at random.
    groups : str or vector, optional
        Rows of one group stay in one fold, and on one side of a random holdout. By default, the
        clusters, or else the first absorbed effect.
    clusters : str or vector, optional
        For `cov_type="cluster"`.
    holdout : float or filters, optional
        The share of the rows to set aside for testing the chosen model, or a filter for them.
    random_state : int or None
        Seeds the folds and the holdout.
    storage_options : dict, optional
        Passed to the fsspec file system of a URL.
    progress : bool, optional
        Show a bar. By default a long pass shows one in a terminal or notebook.
    **read_options
        For CSV and Excel files: `delimiter`, `decimal`, `encoding`, `na_values` and others.

    Attributes
    ----------
    feature_names : list of str
        The features that it offers.
    notes : list of str
        What its reader skipped, such as a footnote.
    review : callable or None
        Set it to see the summary of the first pass before any search does. It may raise.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from daskselect import OLS
    >>> patients = load_diabetes(as_frame=True, scaled=False).frame
    >>> data = Dataset(patients, "target", columns=["bmi", "sex"], categorical=["sex"], log=["bmi"])
    >>> list(OLS(cov_type="HC3").fit(data).results_.params.index)
    ['const', 'log(bmi)', 'sex[2]']
    """

    review: Callable[[CrossProducts], object] | None = None

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        columns: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        filters: Sequence[Any] | None = None,
        sample_weight: Any = None,
        weight_kind: str = "precision",
        missing: str = "raise",
        categorical: Sequence[str] | None = None,
        min_frequency: int | None = None,
        log: Sequence[str] | None = None,
        splines: Sequence[str] | Mapping[str, Any] | str | None = None,
        calendar: Sequence[str] | None = None,
        date_format: str | None = None,
        interactions: Sequence[tuple[str, str]] | str | None = None,
        absorb: Sequence[str] | None = None,
        by: Any = None,
        offset: Any = None,
        exposure: Any = None,
        event: Any = None,
        trials: Any = None,
        cv: Any = None,
        groups: Any = None,
        clusters: Any = None,
        holdout: float | Sequence[Any] | None = None,
        random_state: Any = 0,
        storage_options: Mapping[str, Any] | None = None,
        progress: bool | None = None,
        **read_options: Any,
    ) -> None:
        options = {k: v for k, v in locals().items() if k not in ("self", "X", "read_options")}
        if y is None:
            raise ValueError(
                "Fitting requires y to be passed, but the target y is None. Pass the target's "
                "values, or the name of its column."
            )
        options = checked(options)
        self.given = X, read_options | {"storage_options": storage_options}
        excluded = as_names(exclude) if columns is None else None
        self.source = open_source(
            X, storage_options, read_options, Filters.parse(filters), excluded
        )
        self._specify(options)

    @property
    def feature_names(self) -> list[str]:
        return self._spec.feature_names

    @property
    def notes(self) -> list[str]:
        return list(self.source.notes)

    def scan(self) -> CrossProducts:
        """Summarise the rows now, reading each partition once."""
        self.require_least_squares()
        kind = SummarizeBy if self._schema.by else Summarize
        products, _ = summarize(self.open(), self.settings, kind)
        y = self.options["y"]
        if getattr(y, "name", None) in products.feature_names:
            require_no_leak(products, among=[y.name])
        return self.reviewed(products)

    def __repr__(self) -> str:
        targets = ", ".join(repr(target.name) for target in self._schema.targets)
        return f"Dataset({len(self.feature_names):,} features, target {targets})"

    # What follows is for the package's own use.

    trained: Conventions | None = None
    """Of the model that these rows are new to."""

    @property
    def options(self) -> dict[str, Any]:
        return self._spec.options

    @property
    def settings(self) -> Settings:
        return self._spec.settings

    def reviewed(self, products: CrossProducts) -> CrossProducts:
        if self.review:
            self.review(products)
        return products

    @property
    def has_log_target(self) -> bool:
        return any(target.log for target in self._schema.targets)

    @property
    def can_be_screened(self) -> bool:
        """Whether each feature can be tested alone, with no products between features."""
        terms, targets, options = self._schema.terms, self._schema.targets, self.options
        if options["missing"] == "indicator" or any(options[o] is not None for o in JOINT_OPTIONS):
            return False
        return len(targets) == 1 and all(term.is_column for term in terms)

    def with_options(self, **options: Any) -> Dataset:
        """The same source, read in another way."""
        other = copy(self)
        other._specify(checked(self.options | options))
        return other

    def open(self, is_reread: bool = False, has_labels: bool = False) -> Passes:
        """Begin the passes of one fit. With `has_labels`, the target is two of them."""
        spec = self._spec
        if is_reread:
            spec.require_rereadable("This fit reads the rows more than once")
        plan, labels = self._previews.plan, spec.labels
        if trained := self.trained:
            plan = replace(plan, trained=trained, time_zones=trained.time_zones)
        if has_labels:
            name = plan.schema.targets[0].column
            labels |= {name} if spec.kind_of(name) is not Kind.NUMBER else set()
            target = Category(name, na_may_be_missing=self.source.is_text)
            schema = replace(plan.schema, targets=(target,))
            plan = replace(plan, schema=schema, splitter=replace(plan.splitter, target=target))
        for name in plan.schema.role_numbers:
            _require_numbers(plan.schema.roles.get(name, "y"), name, spec.kind_of(name))
        return spec.passes(self._previews.with_splines(plan, labels), labels, is_reread)

    def require_one_model(self) -> None:
        self._schema.require_one_model()

    def require_least_squares(self) -> None:
        for option in ("exposure", "trials", "event"):
            if self.options[option] is not None:
                family = Option("family", "poisson" if option == "exposure" else "binomial")
                advice = Either(". Give that to a selector or GLM, and fit it to the Dataset.", ".")
                raise refusal(Option(option), " needs a family, such as ", family, advice)

    def _specify(self, options: dict[str, Any]) -> None:
        self._spec = Specification(self.source, options)
        self._previews = Previews(self._spec)

    @property
    def _schema(self) -> Schema:
        return self._spec.schema


def scan(X: Any, y: Any, **options: Any) -> CrossProducts:
    """Summarise the rows now, reading each partition once.

    Parameters
    ----------
    X, y, **options
        As for `Dataset`, which lists the options: this is `Dataset(X, y, **options).scan()`.

    Returns
    -------
    CrossProducts
        Every least-squares estimator takes it in place of X and y.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"size": [1, 2, 3, 4], "town": list("abab"), "price": [3, 5, 6, 9]})
    >>> products = scan(frame, "price")
    >>> products
    CrossProducts(4 rows, 2 features, target 'price')
    >>> products.column_names
    ['size', 'town[b]']
    """
    return Dataset(X, y, **options).scan()


def require_no_leak(products: CrossProducts, among: Sequence[str]) -> None:
    for name in products.copies_of_target():
        if name in among:
            advice = f"of X, or pass its name as y; from a summary, use products.drop([{name!r}])"
            raise refusal(
                f"The feature {name!r} is the target itself. Leave it out ",
                Either(advice, Message("with ", Option("exclude", [name]))),
                ".",
            )


def _require_numbers(role: str, name: str, kind: Kind) -> None:
    if kind not in (Kind.NUMBER, Kind.UNKNOWN):
        problem = f" must hold numbers, but {name!r} holds {kind.value}. Convert it"
        advice = (", or for two labels use ", Option("family", "binomial")) if role == "y" else ()
        raise refusal(Option(role), problem, *advice, ".")
