"""Store a fitted model as JSON, with no pickle, no rows and no summary in it."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, fields
from decimal import Decimal
from typing import Any

import numpy as np

from ..model.coding import Coding
from ..model.conventions import Conventions
from ..model.families import LINKS, Family
from ..model.models import Models
from ..model.predictor import Outcome, Predictor
from ..model.terms import Contrast, Term
from .validation import checked, hints_of, require, require_format

FORMAT, VERSION = "daskselect-model", 1
# The fields of a `Predictor` that JSON holds as they are.
_NESTED = "models", "outcome", "effects", "conventions"
PLAIN = [each.name for each in fields(Predictor) if each.name not in _NESTED]
# For the labels of a yes/no target that JSON has no type for: how to write one, and to read it.
LABEL_TYPES: dict[str, Any] = {"Decimal": (str, Decimal), "bytes": (bytes.hex, bytes.fromhex)}


def model_file(content: Mapping[str, Any]) -> bytes:
    """The content, after its format, its version and its checksum."""
    options: dict[str, Any] = {"allow_nan": False, "default": np.generic.item}
    head = {"format": FORMAT, "version": VERSION}
    head["checksum"] = _checksum(json.dumps({**head, **content}, **options))
    return json.dumps({**head, **content}, indent=1, **options).encode() + b"\n"


def read_model_file(text: bytes) -> dict[str, Any]:
    """Undo `model_file`. Damage can surface as almost any error."""
    content = json.loads(text)
    require_format(content, FORMAT, VERSION)
    require(content["checksum"] == _checksum(text), "it has changed since it was saved")
    checked(content.get("targets", []), list[str], "targets")  # of the models of an `Each`
    return content


def _checksum(text: str | bytes) -> str:
    """Of the values, so that another layout, or 1 for 1.0, does not change it."""
    content = json.loads(text, parse_int=float)
    content.pop("checksum", None)
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def predictor_to_json(predictor: Predictor) -> dict[str, Any]:
    models, outcome = predictor.models, predictor.outcome
    coding = models.coding
    each_term = zip(coding.terms, coding.contrasts, coding.keys, coding.columns)
    return {
        "outcome": asdict(outcome) | {"classes": list(map(_label_to_json, outcome.classes))},
        **{name: getattr(predictor, name) for name in PLAIN},
        "conventions": predictor.conventions.to_json(),
        "has_intercept": coding.intercept,
        "intercept": float(models.intercepts[0]),
        "terms": [
            {
                "term": term.to_json(),
                "contrasts": list(map(_contrast_to_json, contrasts)),
                "columns": keys,
                "coef": models.coef[columns, 0].tolist(),
            }
            for term, contrasts, keys, columns in each_term
        ],
        "effects": {
            name: dict(zip(map("{:016x}".format, keys.tolist()), effects.tolist()))
            for name, (keys, effects) in predictor.effects.items()
        },
    }


def predictor_from_json(content: Mapping[str, Any]) -> Predictor:
    terms, contrasts, keys, coef = [], [], [], []
    for each in content["terms"]:
        terms.append(term := checked(Term.from_json(each["term"]), Term, "term"))
        contrasts.append(own := tuple(map(_contrast_from_json, each["contrasts"])))
        columns = Term.from_json(each["columns"])
        keys.append(checked(columns, tuple[tuple[int, ...], ...], "columns"))
        coef += checked(each["coef"], list[float], "coef")
        fits = len(own) == len(term.parts) and len(set(keys[-1])) == len(each["coef"])
        fits = fits and all(
            0 <= i < len(contrast.labels)
            for key in keys[-1]
            for i, contrast in zip(key, own, strict=True)
        )
        require(fits and len(keys[-1]) == len(each["coef"]), f"{term.name!r} has other columns")
    has_intercept = checked(content["has_intercept"], bool, "has_intercept")
    coding = Coding(tuple(terms), tuple(contrasts), tuple(keys), has_intercept)
    require(len(set(coding.names)) == len(terms), "two terms have one name")
    intercepts = np.array([checked(content["intercept"], float, "intercept")], float)
    effects = {}
    stored = checked(content["effects"], dict[str, dict[str, float]], "effects")
    for name, by_key in stored.items():
        levels, values = zip(*sorted((int(key, 16), value) for key, value in by_key.items()))
        effects[name] = np.array(levels, np.uint64), np.array(values, float)
    return Predictor(
        Models(coding, intercepts, np.array(coef, float)[:, None]),
        _outcome_from_json(content["outcome"]),
        effects=effects,
        conventions=checked(Conventions(**content["conventions"]), Conventions, "conventions"),
        **{name: checked(content[name], hints_of(Predictor)[name], name) for name in PLAIN},
    )


def _contrast_to_json(contrast: Contrast) -> dict[str, Any]:
    rows = {level: list(row.items()) for level, row in contrast.rows.items()}
    other = rows.pop(...)
    return {**vars(contrast), "rows": list(rows.items()), "other": other}


def _contrast_from_json(content: Mapping[str, Any]) -> Contrast:
    rows = {level: dict(row) for level, row in [*content["rows"], (..., content["other"])]}
    contrast = Contrast(content["labels"], rows, content["has_base"])
    checked(contrast, Contrast, "contrast")
    columns = range(len(contrast.labels))
    require(all(i in columns for row in rows.values() for i in row), "a level has no column")
    return contrast


def _outcome_from_json(content: Mapping[str, Any]) -> Outcome:
    own = {each.name: content[each.name] for each in fields(Outcome)}
    if (family := own["family"]) is not None:
        own["family"] = Family(**{each.name: family[each.name] for each in fields(Family)})
        require(family["link_name"] in LINKS, "its link is unknown")
    own["classes"] = tuple(map(_label_from_json, checked(own["classes"], list[Any], "classes")))
    require(len(own["classes"]) in (0, 2) and own["event"] in (0, 1), "it has other classes")
    return checked(Outcome(**own), Outcome, "outcome")


def _label_to_json(label: Any) -> Any:
    if (kind := type(label).__name__) in LABEL_TYPES:
        return {kind: LABEL_TYPES[kind][0](label)}
    if not isinstance(label, str | int | float | np.number | np.bool_):
        raise TypeError(
            f"A model file cannot hold the target's labels, which are of type {kind}. Convert the "
            "target to text, numbers or booleans, and fit again."
        )
    return label


def _label_from_json(label: Any) -> Any:
    if isinstance(label, dict):
        ((kind, text),) = label.items()
        return LABEL_TYPES[kind][1](text)
    return checked(label, str | float | bool, "classes")
