"""Store a summary: a zip of one JSON description and NumPy arrays, with no pickle in it."""

from __future__ import annotations

import io
import json
import zipfile
from collections import Counter
from dataclasses import asdict, fields
from itertools import combinations
from typing import IO, Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from ..linalg.scatter import Means, Scatter
from ..linalg.stacked import Stack
from ..model.conventions import Conventions
from ..model.products import CrossProducts, Findings, Part, Settings
from ..model.schema import Schema
from ..model.terms import VALUE, Category, Interaction, Number, Term
from .grouped import GroupedProducts
from .tables.labels import labels_of
from .validation import checked, require, require_format

FORMAT, VERSION = "daskselect-summary", 2
DESCRIPTION = "summary.json"
MOST_PACKING = 100  # `save` does not compress, but someone may have zipped the members again


def write_summary(products: CrossProducts, file: IO[bytes]) -> None:
    schema, findings = products.schema, products.findings
    roles = {each.name: getattr(schema, each.name) for each in fields(schema)}
    description = {
        "format": FORMAT,
        "version": VERSION,
        "schema": roles
        | {name: [term.to_json() for term in roles[name]] for name in ("terms", "targets")},
        "settings": asdict(products.settings),
        "findings": vars(findings)
        | {
            "conventions": findings.conventions.to_json(),
            "group_labels": sorted(findings.group_labels),
            "missing_by_group": [[*key, n] for key, n in findings.missing_by_group.items()],
        },
        "parts": [
            {"part": part}
            | (
                {"labels": scatter.labels.tolist()}
                if schema.by
                else {"log_weight": scatter.log_weight}
            )
            for part, scatter in products.parts.items()
        ],
    }
    with zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(description, default=np.generic.item)
        archive.writestr(zipfile.ZipInfo(DESCRIPTION), text)  # undated, so reruns match
        for number, scatter in enumerate(products.parts.values()):
            for name, values in _arrays_of(scatter).items():
                with archive.open(f"{number}/{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, values, allow_pickle=False)


def _arrays_of(scatter: Scatter | Stack) -> dict[str, np.ndarray]:
    if isinstance(scatter, Stack):
        return {each.name: getattr(scatter, each.name) for each in fields(scatter)[1:]}
    arrays = {"centred": scatter.centred, "counts": scatter.counts}
    for i, means in enumerate(scatter.means):
        arrays |= {f"means{i}/{name}": values for name, values in vars(means).items()}
    for (i, j), pairs in scatter.pairs.items():
        arrays |= {f"pairs{i}-{j}/{n}": getattr(pairs, n) for n in ("data", "indices", "indptr")}
    return arrays


def read_summary(content: bytes) -> CrossProducts:
    """Damage can surface as almost any error of zip, JSON or NumPy."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require(size <= MOST_PACKING * len(content), "it would unpack to far more than its size")
        description = json.loads(archive.read(DESCRIPTION))
        require_format(description, FORMAT, VERSION)
        for part in description["parts"]:
            kind, _ = checked(tuple(part["part"]), tuple[str, int], "a part")
            require(kind in ("fold", "holdout", "train", "test"), "a part is of an unknown kind")
            for name in part.keys() & {"log_weight", "weight", "n_rows"}:
                checked(part[name], float, name)
        restore = _from_version_1 if description["version"] == 1 else _restore
        products = restore(description, archive)
    require(bool(products.parts_of("fold")), "it has no rows")
    for name in ("schema", "settings", "findings"):
        checked(value := getattr(products, name), type(value), name)
    checked(dict(products.findings.missing_counts), dict[str, int], "missing_counts")
    checked(list(products.findings.missing_by_group.values()), list[int], "missing_by_group")
    return products


def _restore(description: dict[str, Any], archive: zipfile.ZipFile) -> CrossProducts:
    schema = Schema(**{name: Term.from_json(each) for name, each in description["schema"].items()})
    read = _read_stack if schema.by else _read_scatter
    parts = {
        Part(*part["part"]): read(archive, number, part, schema)
        for number, part in enumerate(description["parts"])
    }
    found = description["findings"]
    found |= {
        "missing_counts": Counter(found["missing_counts"]),
        "conventions": Conventions(**found.get("conventions", {})),
        "group_labels": frozenset(found["group_labels"]),
        "missing_by_group": Counter({(g, name): n for g, name, n in found["missing_by_group"]}),
    }
    kind = GroupedProducts if schema.by else CrossProducts
    return kind(schema, parts, Settings(**description["settings"]), Findings(**found))


def _read_scatter(archive: zipfile.ZipFile, number: int, part: Any, schema: Schema) -> Scatter:
    width = schema.width
    means = []
    for folder in (f"{number}/means{i}" for i in range(len(schema.absorb) or 1)):
        size = len(keys := _read(archive, f"{folder}/keys", None, dtype=np.uint64))
        shapes = {"weights": [size], "shift": [width], "offsets": [size, width]}
        floats = {
            name: _read(archive, f"{folder}/{name}", *shape) for name, shape in shapes.items()
        }
        means.append(Means(keys, _read(archive, f"{folder}/n_rows", size, dtype=np.intp), **floats))
    pairs = {}
    for i, j in combinations(range(len(means)), 2):
        folder = f"{number}/pairs{i}-{j}"
        places = (
            _read(archive, f"{folder}/{n}", None, dtype=np.intp) for n in ("indices", "indptr")
        )
        shape = len(means[i].keys), len(means[j].keys)
        pairs[i, j] = csr_array((_read(archive, f"{folder}/data", None), *places), shape)
        pairs[i, j].check_format(full_check=True)
    centred = _read_factor(archive, number, width)
    counts = _read(archive, f"{number}/counts", width)
    return Scatter(tuple(means), centred, part["log_weight"], counts, pairs)


def _read_stack(archive: zipfile.ZipFile, number: int, part: Any, schema: Schema) -> Stack:
    size, width = len(labels := part["labels"]), schema.width
    shapes: dict[str, Any] = dict.fromkeys(["weights", "log_weights"], ())
    shapes |= dict.fromkeys(["shifts", "offsets", "counts"], (width,)) | {"centred": (None, width)}
    floats = {
        name: _read(archive, f"{number}/{name}", size, *rest) for name, rest in shapes.items()
    }
    is_ordered = labels == sorted(set(labels), key=str.encode)  # which refuses all but text
    fits = is_ordered and floats["centred"].shape[1] <= width
    require(fits, f"the groups of part {number} do not match the description")
    sizes = _read(archive, f"{number}/sizes", size, dtype=np.intp)
    return Stack(np.array(labels, object), sizes, **floats)


def _from_version_1(description: dict[str, Any], archive: zipfile.ZipFile) -> CrossProducts:
    terms = tuple(_term_of_version_1(**each) for each in description["terms"])
    settings = description["settings"]
    schema = Schema(terms, (Number(settings.pop("target")),), groups=settings["groups"])
    parts_by_cell = [term.parts for term in (*terms, *schema.targets) for _ in term.cells]
    has_levels = np.array([any(p.is_categorical for p in each) for each in parts_by_cell])
    is_indicator = np.array([all(p.is_categorical for p in each) for each in parts_by_cell])
    parts = {}
    for number, part in enumerate(description["parts"]):
        shift = _read(archive, f"{number}/shift", schema.width)
        offset = _read(archive, f"{number}/offset", schema.width)
        centred, n_rows = _read_factor(archive, number, schema.width), part["n_rows"]
        # It has no counts of rows by level. Without weights, the levels' shares give them.
        counts = np.where(is_indicator, np.maximum(np.rint((shift + offset) * n_rows), 1), n_rows)
        counts[has_levels & (shift == 0) & (offset == 0) & ~centred.any(axis=0)] = 0
        means = Means.single(n_rows, part["weight"], shift, offset)
        scatter = Scatter((means,), centred, part["log_weight"], counts.astype(float))
        parts[Part(*part["part"])] = scatter
    findings = Findings(
        description["n_dropped"],
        Counter(description["missing_counts"]),
        group_labels=frozenset(["version 1"] if settings["groups"] else []),
    )
    old = {t.name: [cell[0] for cell in t.cells] for t in terms if t.is_categorical}
    new = {name: labels_of(pa.array(each, pa.string())).to_pylist() for name, each in old.items()}
    labels = {name: dict(zip(old[name], new[name])) for name in old if old[name] != new[name]}
    return CrossProducts(schema, parts, Settings(**settings), findings).relabelled(labels)


def _term_of_version_1(inputs: Any, categorical: Any, cells: Any, declared_levels: Any) -> Term:
    parts = [Category(name) if name in categorical else Number(name) for name in inputs]
    levels = (iter(cell) for cell in cells)
    own = tuple(tuple(next(each) if p.is_categorical else VALUE for p in parts) for each in levels)
    if len(parts) > 1:
        return Interaction(inputs[0], *parts, cells=own)
    if declared_levels is not None:
        labels = labels_of(pa.array(declared_levels, pa.string()))
        declared_levels = tuple(labels.unique().to_pylist())
    return Category(inputs[0], declared_levels, cells=own) if categorical else parts[0]


def _read_factor(archive: zipfile.ZipFile, number: int, width: int) -> np.ndarray:
    factor = _read(archive, f"{number}/centred", None, width)
    require(len(factor) <= width, f"the factor of part {number} has more rows than columns")
    return factor


def _read(archive: zipfile.ZipFile, name: str, *shape: int | None, dtype: Any = float) -> Any:
    with archive.open(f"{name}.npy") as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        is_whole = not member.read(1)  # reaching the end also makes zipfile verify the checksum
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape))
    require(is_whole and fits, f"{name} does not match the description")
    require(bool(np.isfinite(array).all()), f"{name} is not finite")
    return array.astype(dtype, copy=False)
