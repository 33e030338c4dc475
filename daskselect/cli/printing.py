"""The answer, as text or as JSON."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Sequence
from typing import Any

from ..messages import counted, printable
from . import many
from .checks import Given
from .reading import Input
from .terminal import wrapped


def as_text(selector: Any, summary: Any, reading: Input) -> str:
    first, *others = map(str, summary.tables)
    answer = [] if reading.is_many else [paragraph(_answer(selector))]
    return "\n\n".join([first, *answer, *others])


def as_json(selector: Any, given: Given, reading: Input, notes: Sequence[str]) -> str:
    products = selector.products_
    answer = {
        "method": given["method"],
        "family": given.get("family", "gaussian"),
        "n_samples": products.n_samples,
        **({"n_holdout": products.n_holdout} if products.n_holdout else {}),
        **(many.figures(selector) if reading.is_many else _figures(selector)),
        "features": products.feature_names,
        "left_out": dict(reading.left_out),
        "n_dropped": products.n_dropped,
        "missing_counts": dict(products.missing_counts),
        "notes": list(notes),
    }
    return json.dumps(_with_nulls(answer), indent=2, allow_nan=False)


def _figures(selector: Any) -> dict[str, Any]:
    results = selector.results_
    if results.family:
        fit = {"deviance": results.deviance, "null_deviance": results.null_deviance}
    else:
        fit = {"adj_r2": results.rsquared_adj}
    answer = {
        "target": selector.products_.target_name,
        "selected": selector.selected_,
        "r2": results.rsquared,
        **fit,
        "aic": results.aic,
        "bic": results.bic,
        "coefficients": results.params.to_dict(),
        "bases": results.bases,
        "cov_type": results.cov_type,
        "std_errors": results.bse.to_dict(),
        "p_values": results.pvalues.to_dict(),
        "path": selector.path_.to_dict("records"),
        "aliased": selector.aliased_,
    }
    if hasattr(selector, "curve_"):
        answer["curve"] = selector.curve_.to_dict("records")
    for name in "holdout_r2", "holdout_auc":
        if hasattr(selector, f"{name}_"):
            answer[name] = getattr(selector, f"{name}_")
    if results.event is not None:
        answer["event"] = results.event
    if hasattr(selector, "optimal_"):
        answer["optimal"] = bool(selector.optimal_)
    return answer


def _answer(selector: Any) -> str:
    chosen, offered = selector.selected_, counted(len(selector.products_.feature_names), "feature")
    if not chosen:
        return f"Selected none of {offered}."
    measure = "deviance explained" if selector.results_.family else "R²"
    fit = f"{measure} {selector.results_.rsquared:z.4f}"
    return f"Selected {len(chosen):,} of {offered}, with {fit}: {', '.join(chosen)}"


def paragraph(text: str) -> str:
    return wrapped(printable(text), sys.stdout.isatty())


def _with_nulls(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _with_nulls(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_nulls, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
