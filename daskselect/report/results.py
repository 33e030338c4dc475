"""A fitted model under the names that statsmodels uses."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from ..linalg import lapack
from ..linalg.lapack import Floats
from ..model.families import Family
from ..model.fit import Fit
from ..model.robust import Covariance
from ..model.significance import Test, p_value
from ..model.terms import VALUE, Level
from .summary import Summary
from .tables import model_tables

SINGULAR = 1e-8  # a robust variance this far below the largest rests on too few rows to test
BINOMIAL_RATIOS = {"logit": "odds ratio", "log": "risk ratio", "cloglog": "hazard ratio"}


def _measure(name: str) -> Any:
    return property(lambda results: results.fit.measures[name])


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Coefficients and their inference.

    With G clusters, tests are on t(G - 1). With HC0 to HC3 they are normal, as in statsmodels.

    Attributes
    ----------
    params, bse, tvalues, pvalues : pandas.Series
        By column. The intercept is `const`.
    nobs, df_model, df_resid, scale, rsquared, llf, aic, bic : float
    ssr, ess, rsquared_adj, fvalue, f_pvalue : float
        For least squares.
    deviance, null_deviance, pearson_chi2 : float
        With a family.
    cov_type : str
    bases : dict
        The level that each categorical's others are compared with.

    Examples
    --------
    >>> from daskselect import OLS
    >>> results = OLS().fit([[1], [2], [3], [4]], [3, 5, 6, 9]).results_
    >>> results.bse.round(2).to_dict()
    {'const': 0.72, 'x0': 0.26}
    """

    fit: Fit
    target_name: str
    is_weighted: bool = False
    covariance: Covariance | None = None  # None for errors that are independent and of one size
    has_effects: bool = False  # absorbed ones, which take the intercept's place
    is_separated: np.ndarray | bool = False  # whether each parameter has no finite estimate
    family: Family | None = None  # None for least squares
    event: str | None = None  # the label that a yes/no model gives the probability of

    @cached_property
    def column_names(self) -> list[str]:
        """Of the columns that have a coefficient."""
        return self.fit.models.coding.column_names

    @cached_property
    def params(self) -> pd.Series:
        names = list(self.column_names)
        if len(self.fit.params) > len(names) and not self.has_effects:
            names.insert(0, "(const)" if "const" in names else "const")
        return pd.Series(self.fit.params[self.has_effects :], index=names)

    @cached_property
    def bse(self) -> pd.Series:
        variances = np.einsum("ij,ij->i", self._root_times_meat, self._root)
        return pd.Series(np.sqrt(np.abs(variances)), index=self.params.index)

    @property
    def tvalues(self) -> pd.Series:
        return self.params / self.bse

    @property
    def pvalues(self) -> pd.Series:
        below = -self.tvalues.abs()
        return 2 * (special.stdtr(self._df_inference, below) if self.use_t else special.ndtr(below))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The lower and upper limits, in columns 0 and 1.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        pandas.DataFrame
        """
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, such as 0.05; got {alpha!r}.")
        quantile = partial(special.stdtrit, self._df_inference) if self.use_t else special.ndtri
        lower = quantile(alpha / 2)
        return pd.DataFrame({0: self.params + lower * self.bse, 1: self.params - lower * self.bse})

    def cov_params(self) -> pd.DataFrame:
        covariance = self._root_times_meat @ self._root.T
        return pd.DataFrame(covariance, index=self.params.index, columns=self.params.index)

    @property
    def use_t(self) -> bool:
        return self.covariance is None or self.n_clusters is not None

    @property
    def cov_type(self) -> str:
        return self.covariance.name if self.covariance else "nonrobust"

    @property
    def n_clusters(self) -> int | None:
        return self.covariance.n_clusters if self.covariance else None

    @property
    def nobs(self) -> float:
        return float(self.fit.n)

    @property
    def df_model(self) -> float:
        return float(self.fit.df_model)

    @property
    def df_resid(self) -> float:
        return float(self.fit.df_resid)

    @property
    def scale(self) -> float:
        return self.fit.scale

    rsquared = _measure("r2")

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficient table.

        Parameters
        ----------
        alpha : float
            0.05 gives 95% intervals.

        Returns
        -------
        pandas.DataFrame
            With the columns `coef`, `std_err`, `t`, `p_value`, `low` and `high`.
        """
        low, high = self.conf_int(alpha).T.to_numpy()
        columns = self.params, self.bse, self.tvalues, self.pvalues, low, high
        return pd.DataFrame(dict(zip(("coef", "std_err", "t", "p_value", "low", "high"), columns)))

    @cached_property
    def bases(self) -> dict[str, Level]:
        """The level that each categorical's others are compared with."""
        coding = self.fit.models.coding
        own = zip(coding.terms, coding.contrasts, coding.keys)
        return {
            t.name: c[0].labels[0] for t, c, keys in own if t.is_categorical and (0,) not in keys
        }

    @property
    def spline_slopes(self) -> dict[str, str]:
        """What the coefficient of each spline's parent is, by its column's name."""
        coding = self.fit.coding
        return {
            coding.terms[coding.names.index(term.parents[0])].column_name((VALUE,)): (
                f"slope below {term.curve_knots[0]:g}"
            )
            for term in self.fit.models.coding.terms
            if term.curve_knots
        }

    def rebased(self, bases: Mapping[str, Level]) -> Self:
        """The same model, with other bases for those categoricals that are in no interaction."""
        fit, coding = self.fit, self.fit.coding
        params, root, contrasts = fit.params.copy(), fit.covariance_root.copy(), [*coding.contrasts]
        is_unknown, order = np.broadcast_to(self._is_unknown, len(root)), np.arange(len(root))
        parents = {name for term in fit.models.coding.terms for name in term.parents}
        for name in sorted(bases.keys() & self.bases.keys() - parents) * coding.intercept:
            number, labels = coding.names.index(name), coding.levels[name]
            own = 1 + np.flatnonzero(coding.term_of[fit.columns] == number)
            new = labels.index(bases[name]) if bases[name] in labels else 0
            if not new or len(own) < len(labels) - 1 or is_unknown[[0, own[new - 1]]].any():
                continue
            for values in params, root:  # the old base's coefficient replaces the new one's
                gap, values[own[new - 1]] = values[own[new - 1]].copy(), 0.0
                values[own] -= gap
                values[0] += gap
            order[own[:new]] = np.roll(own[:new], 1)
            place, (old,) = [*range(1, new + 1), 0, *range(new + 1, len(labels))], contrasts[number]
            rows = {key: {place[c]: v for c, v in row.items()} for key, row in old.rows.items()}
            contrasts[number] = (
                replace(old, labels=[labels[c] for c in np.argsort(place)], rows=rows),
            )

        def moved(flags: Any) -> Any:
            return flags[order] if np.ndim(flags) else flags

        coding, cov = replace(coding, contrasts=tuple(contrasts)), self.covariance
        return replace(
            self,
            fit=replace(fit, coding=coding, params=params[order], covariance_root=root[order]),
            covariance=cov and replace(cov, is_unknown=moved(cov.is_unknown)),
            is_separated=moved(self.is_separated),
        )

    @property
    def ratio_name(self) -> str | None:
        """What the exponential of a coefficient is called, if it has a meaning."""
        return None

    def ratios(self) -> pd.DataFrame:
        """The exponentials of `coef`, `low` and `high`. They are NaN for the intercept, for a
        spline's columns, and under separation."""
        coding, frame = self.fit.models.coding, self.to_frame()[["coef", "low", "high"]]
        is_curve = [bool(coding.terms[term].curve_knots) for term in coding.term_of]
        is_blank = np.array([True] * (len(frame) - len(is_curve)) + is_curve, bool)
        with np.errstate(over="ignore"):
            return frame.mul(np.where(is_blank | self.is_separated, np.nan, 1), axis=0).map(np.exp)

    def joint_test(self, term: str, thin: Collection[str] = ()) -> Test:
        """Wald's test of all of a term's coefficients, under the model's own covariance.

        Parameters
        ----------
        term : str
            A feature's name.
        thin : collection of str
            Levels with few rows. A robust test of one would pass noise, so none is made.

        Returns
        -------
        Test
            With `f`, `df` and `p_value`. It is NaN where there is no test, as under separation.
        """
        coding = self.fit.models.coding
        if term not in coding.names:
            return Test()
        parts = coding.terms[number := coding.names.index(term)].parts
        if self.covariance and any(p.column_name(c) in thin for p in parts for c in p.cells):
            return Test()
        own = coding.columns[number] + len(self.params) - len(coding.term_of)
        if np.broadcast_to(self.is_separated, len(self.params))[own].any():
            return Test()
        own = own[np.isfinite(self.bse.to_numpy()[own])][::-1]  # so that `roots.T` is triangular
        df, groups = len(own), self.n_clusters
        if not 0 < df < (groups or np.inf) or not self.scale > 0:
            return Test()
        triangle = lapack.triangle((roots := self._root[own]).T)
        scores = lapack.solve(triangle, self.params.to_numpy()[own], transposed=True)
        if self.covariance is None:
            f = scores @ scores / self.scale / df
            return Test(f, df, self.df_resid if self.use_t else np.inf)
        directions = lapack.solve(triangle, roots, transposed=True)
        variances, axes = np.linalg.eigh(directions @ self.covariance.meat @ directions.T)
        if not variances[0] > SINGULAR * variances[-1]:
            return Test()
        f = np.sum((scores @ axes) ** 2 / variances) / df
        if groups is None:
            return Test(f, df, np.inf)
        return Test(f * (groups - df) / (groups - 1), df, groups - df)  # Hotelling's T²

    def summary(self, full: bool = False) -> Summary:
        """The model's tables.

        Parameters
        ----------
        full : bool
            Unless true, a term of many columns is one line.

        Returns
        -------
        str
        """
        return Summary(model_tables(self, full=full), [])

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def _df_inference(self) -> float:
        return self.df_resid if self.n_clusters is None else self.n_clusters - 1

    @property
    def _is_unknown(self) -> np.ndarray | bool:
        """Whether each parameter lacks a standard error."""
        return self.covariance.is_unknown if self.covariance else False

    @cached_property
    def _root(self) -> Floats:
        root = self.fit.covariance_root
        if np.any(self._is_unknown):
            root = np.where(np.reshape(self._is_unknown, (-1, 1)), np.nan, root)
        return root[self.has_effects :]

    @property
    def _root_times_meat(self) -> Floats:
        return self._root @ self.covariance.meat if self.covariance else self._root * self.fit.scale


@dataclass(frozen=True, eq=False, repr=False)
class OLSResults(Results):
    """With absorbed effects, every R² and sum of squares is within them."""

    rsquared_adj = _measure("adj_r2")
    llf = _measure("llf")
    aic = _measure("aic")
    bic = _measure("bic")

    @property
    def ssr(self) -> float:
        return self.fit.rss

    @property
    def ess(self) -> float:
        return self.fit.null_loss - self.fit.rss

    @cached_property
    def fvalue(self) -> float:
        if np.any(self._is_unknown):
            return np.nan
        return self.fit.wald_f(self.covariance.meat) if self.covariance else self.fit.f_value

    @property
    def f_pvalue(self) -> float:
        return float(p_value(self.fvalue, self.df_model, self._df_inference))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class GLMResults(Results):
    """`rsquared` is the share of the deviance explained."""

    family: Family
    saturated: float  # the log-likelihood of a model that fits every row exactly
    is_separated: np.ndarray

    @property
    def ratio_name(self) -> str | None:
        if self.family.is_binomial:
            return BINOMIAL_RATIOS.get(self.family.link_name)
        return "rate ratio" if self.family.power == 1 else "mean ratio"

    @property
    def use_t(self) -> bool:
        return self.n_clusters is not None

    @property
    def deviance(self) -> float:
        return max(self.fit.loss, 0.0)

    @property
    def null_deviance(self) -> float:
        return self.fit.null_loss

    @property
    def pearson_chi2(self) -> float:
        return self.fit.rss

    @property
    def llf(self) -> float:
        return self.saturated - self.deviance / (2 * self.scale)

    @property
    def aic(self) -> float:
        return 2 * len(self.params) - 2 * self.llf

    @property
    def bic(self) -> float:
        return float(np.log(self.nobs)) * len(self.params) - 2 * self.llf

    bic_llf = bic

    @property
    def separated_names(self) -> list[str]:
        """The columns that have no finite estimate, the intercept aside."""
        flags = self.is_separated[len(self.params) - len(self.column_names) :]
        return [name for name, flag in zip(self.column_names, flags) if flag]

    @property
    def _is_unknown(self) -> np.ndarray | bool:
        return super()._is_unknown | self.is_separated
