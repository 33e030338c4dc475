"""Each chosen feature's direction and size, in the target's units."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from ..linalg.lapack import Floats
from ..messages import counted, listed
from ..model.products import CrossProducts
from ..model.terms import Term
from . import plots
from .notes import THIN_LEVEL, level_rows
from .pictures import Picture
from .results import Results
from .words import amount, level_name, plain

NO_ESTIMATE = "no finite estimate"
CURVE_POINTS = 101
FACTORS = np.array([1.001, 1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 5, 10, 100])  # round ones, for logs


class Effect(NamedTuple):
    name: str
    share: float  # of the variation, that it alone explains
    change: str  # in the feature
    size: str  # of the change in the target
    remark: str = ""
    curve: Picture | None = None


@dataclass(frozen=True, eq=False)
class Effects:
    """Of a model in which every other feature stays the same. A feature that is part of an
    interaction has its mean effect, over the values of the other part."""

    results: Results
    products: CrossProducts

    def of(self, number: int, share: float) -> Effect:
        term = self.results.fit.coding.terms[number]
        children = [child for child, _ in self._children(term)]
        curves = [child for child in children if not _is_interaction(child)]
        describe: Callable[[int], tuple] = self._of_any_term
        if term.is_categorical and not curves:
            describe = self._of_category
        elif term.is_number and all(child.curve(np.zeros(1)) is not None for child in curves):
            describe = self._of_number
        effect = Effect(term.name, share, *describe(number))
        if others := [name for child in children for name in child.parents if name != term.name]:
            remark = f"An average: it depends on {listed(others, 3)}. {effect.remark}"
            return effect._replace(remark=remark.strip())
        return effect

    @property
    def unit(self) -> str:
        if self.results.ratio_name:
            return self.results.ratio_name.capitalize()
        link = self.results.family and self.results.family.link_name
        return f"Change in {f'the {link}' if link else self.products.target_name}"

    def _scaled(self, change: Floats) -> Floats:
        """From the linear predictor to a ratio, a percentage or the target's own units."""
        if self.results.ratio_name:
            return np.exp(change)
        return 100 * np.expm1(change) if self._is_log else change

    def _size(self, change: float) -> str:
        value = float(self._scaled(np.float64(change)))  # type: ignore[arg-type]
        if self.results.ratio_name:
            return f"×{amount(value, 3 if abs(change) > 0.01 else 5)}"
        value = float(f"{value:.{2 if self._is_log and abs(value) < 10 else 3}g}")
        return f"{'+' * (value > 0)}{amount(value)}{'%' * self._is_log}"

    def _signed(self, change: float) -> str:
        return f"{'↑' if change > 0 else '↓' if change < 0 else ''} {self._size(change)}".strip()

    def _of_any_term(self, number: int) -> tuple[str, str]:
        """The standard deviation of its part of the linear predictor, which has no direction."""
        coding, scatter = self.results.fit.coding, self.products.used_scatter
        own = [number, *(n for n, parents in coding.parents.items() if tuple(parents) == (number,))]
        coef = np.where(np.isin(coding.term_of, own) & ~np.isnan(self._coef), self._coef, 0)
        if np.isinf(coef).any():
            return "", NO_ESTIMATE
        part = scatter.x_centred @ coding.cell_map(self.products.terms).coef(coef)
        size = self._size(float(np.linalg.norm(part) / np.sqrt(scatter.weight)))
        return "one standard deviation of its effect", f"↕ {size.lstrip('+')}"

    def _of_category(self, number: int) -> tuple[str, str, str]:
        coding, coef = self.results.fit.coding, self._mean_coef(number)
        name = coding.names[number]
        labels, counts = list(map(level_name, coding.levels[name])), self._counts[name]
        base = int(counts.argmax())
        others = [n for n in np.flatnonzero(counts >= THIN_LEVEL) if n != base]
        shown = sorted((n for n in others if np.isfinite(coef[n] - coef[base])), key=coef.item)
        remark = ""
        if len(shown) < len(labels) - 1:
            kinds = [f"under {THIN_LEVEL} rows"] * (len(others) < len(labels) - 1)
            kinds += ["no estimate"] * (len(shown) < len(others))
            rest = counted(len(labels) - 1 - len(shown), "level")
            remark = f"Not counted: {rest} with {' or '.join(kinds)}."
        if not shown:
            return f"against {labels[base]}", NO_ESTIMATE if others else "too few rows", remark
        if len(shown) == 1:
            size = self._signed(coef[shown[0]] - coef[base])
            return f"{labels[shown[0]]}, against {labels[base]}", size, remark
        ends = (f"{self._size(coef[n] - coef[base])} ({labels[n]})" for n in (shown[0], shown[-1]))
        return f"other levels, against {labels[base]}", " to ".join(ends), remark

    def _of_number(self, number: int) -> tuple[str, str, str, Picture | None]:
        term, coef = self.results.fit.coding.terms[number], self._mean_coef(number)
        (mean, spread, n_holes), remark = self._observed(number), ""
        curves = [each for each in self._children(term) if not _is_interaction(each[0])]

        def line(values: Floats) -> Floats:
            return coef[0] * values + sum(np.asarray(t.curve(values)) @ own for t, own in curves)

        if not spread > 0:
            return "It does not vary", "", "", None
        if n_holes >= THIN_LEVEL:
            # The contrast fills a hole with the mean, or else with 0 in every column.
            at = self.results.fit.coding.contrasts[number][0].rows[None].get(0)
            hole = coef[1] + (0 if at is None else line(np.array([at]))[0])
            if np.isfinite(gap := hole - line(np.array([mean]))[0]):
                remark = f"Missing, against average: {self._size(gap)}."
        if not np.isfinite(line(np.array([mean]))[0]):
            return "", NO_ESTIMATE, remark, None
        if not curves:
            change, step = _typical_change(mean, spread, term.log)
            return change, self._signed(coef[0] * step), remark, None

        knots = [knot for child, _ in curves for knot in child.curve_knots]
        to_model, to_input = (np.log, np.exp) if term.log else (np.asarray, np.asarray)
        reach = to_model(knots) if knots[1:] else mean + spread * np.array([-1.5, 1.5])
        every = np.linspace(reach.min(), reach.max(), CURVE_POINTS)
        heights = self._scaled(line(every) - line(np.array([mean])))
        unit = self.unit + ", %" * self._is_log
        draw = partial(plots.plot_effect, to_input(every), heights, knots, term.name, unit)
        picture = Picture(f"The effect of {term.name}, against its average value.", draw)
        low, high = max(mean - 2 * spread, every[0]), min(mean + 2 * spread, every[-1])
        usual = np.linspace(low, high, CURVE_POINTS)
        first, last = usual[np.sort([line(usual).argmin(), line(usual).argmax()])]
        start, end = map(plain, to_input([first, last]).tolist())
        change = f"from {start} to {end}, on a curve"
        return change, self._signed(np.diff(line(np.array([first, last])))[0]), remark, picture

    def _observed(self, number: int) -> tuple[float, float, float]:
        """A number's mean and standard deviation where it is present, and its count of holes."""
        scatter, (*holes, column) = self.products.used_scatter, self.products.schema.places[number]
        share = 1 - scatter.mean[holes].sum()
        mean = scatter.mean[column] / share
        variance = np.sum(scatter.centred[:, column] ** 2) / scatter.weight / share
        variance -= (1 - share) * mean**2 * (not scatter.n_absorbed)  # the zeros in holes add this
        return mean, np.sqrt(max(variance, 0)), scatter.counts[holes].sum()

    def _children(self, term: Term) -> list[tuple[Term, Floats]]:
        """Its splines and interactions in the model, each with its coefficients."""
        coding, fitted = self.results.fit.coding, self._fitted_children
        own = ((coding.terms[n], self._coef[coding.columns[n]]) for n in fitted)
        return [(t, np.where(np.isnan(c), 0, c)) for t, c in own if term.name in t.parents]

    def _mean_coef(self, number: int) -> Floats:
        """For each column of a term's contrast; not finite where there is no estimate."""
        coding = self.results.fit.coding
        term, coef = coding.terms[number], np.zeros(len(coding.contrasts[number][0].labels))
        coef[[key for (key,) in coding.keys[number]]] = self._coef[coding.columns[number]]
        for child, own in self._children(term):
            if _is_interaction(child):
                side = child.parents.index(term.name)
                means = self._means(coding.names.index(child.parents[1 - side]))
                keys = np.array(coding.keys[coding.names.index(child.name)])
                np.add.at(coef, keys[:, side], own * means[keys[:, 1 - side]])
        return coef

    def _means(self, number: int) -> Floats:
        """Of each column of a term's contrast."""
        coding, products = self.results.fit.coding, self.products
        (contrast,), cells = coding.contrasts[number], coding.terms[number].cells
        means = np.zeros(len(contrast.labels))
        for (level,), mean in zip(
            cells, products.used_scatter.mean[products.schema.places[number]]
        ):
            for column, value in contrast.rows.get(level, {}).items():
                means[column] += mean * value
        return means

    @cached_property
    def _fitted_children(self) -> list[int]:
        """The splines and interactions that have a coefficient."""
        fit = self.results.fit
        return sorted(fit.coding.parents.keys() & set(fit.coding.term_of[fit.columns].tolist()))

    @cached_property
    def _coef(self) -> Floats:
        """Of every model column: NaN if it is aliased or out, and infinite if it is separated."""
        fit = self.results.fit
        coef = np.full(len(fit.coding.term_of), np.nan)
        is_separated = np.broadcast_to(self.results.is_separated, len(fit.params))
        coef[fit.columns] = np.where(is_separated, np.inf, fit.params)[fit.coding.intercept :]
        coef[fit.coding.spare_bases(np.unique(fit.coding.term_of[fit.columns]).tolist())] = 0.0
        return coef

    @cached_property
    def _counts(self) -> Mapping[str, Floats]:
        return level_rows(self.products, self.results.fit.coding)

    @property
    def _is_log(self) -> bool:
        return self.products.schema.targets[0].log


def _is_interaction(term: Term) -> bool:
    """Of two features. A feature's product with itself is a curve."""
    return len(term.parts) > 1 and len(term.parents) > 1


def _typical_change(mean: float, spread: float, is_log: bool) -> tuple[str, float]:
    """A round step of about one standard deviation, in words and in the model's units."""
    if is_log:
        factor = FACTORS[np.argmin(np.abs(np.log(np.log(FACTORS) / spread)))]
        words = f"{100 * (factor - 1):.3g}% more" if factor < 2 else f"{factor:g} times as much"
        return words, np.log(factor)
    if np.isclose(spread**2, mean * (1 - mean), 1e-9, 0):
        return "1, against 0", 1.0
    steps = 10 ** np.floor(np.log10(spread)) * np.array([1, 2, 5, 10])
    step = steps[np.argmin(np.abs(np.log(steps / spread)))]
    step = 1.0 if step == 0.5 else step  # it may well be a count
    return f"{amount(step)} more", step
