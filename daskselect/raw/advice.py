"""What to say of a raw table once it is read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping

from ..io.survey import DATES, REPEATED_IDS
from ..messages import Message, Option, counted, describe_counts, listed, refusal
from ..model.products import CrossProducts

MOST_DROPPED = 0.5  # of the rows; beyond this, it is better to leave out columns
ID_LEVELS = 1000  # a categorical with more is likely an id


def headline(origin: str, products: CrossProducts) -> str:
    by, n_folds = products.schema.by, products.n_folds
    splits = [f"{counted(len(products.group_labels), 'group')} by {by}"] if by else []
    splits += [f"{n_folds} folds"] if n_folds else []
    others = (products.n_holdout, "held out"), (products.n_dropped, "dropped")
    aside = ", ".join(f"{count:,} more {fate}" for count, fate in others if count)
    rows = counted(products.n_samples, "row") + (f" in {', '.join(splits)}" if splits else "")
    rows += f" ({aside})" if aside else ""
    n_categorical = sum(term.is_categorical for term in products.terms)
    features = counted(len(products.terms), "feature")
    features += f" ({n_categorical:,} categorical)" if n_categorical else ""
    several = "s" * (len(products.target_names) > 1)
    return f"Read {origin}: {rows}, {features}, target{several} {listed(products.target_names)}."


def about_columns(
    products: CrossProducts, left_out: Mapping[str, str], can_absorb: bool
) -> list[str]:
    remedies = {DATES: (" To offer a trend, month, weekday and hour, add ", "calendar")}
    if can_absorb:
        remedies[REPEATED_IDS] = " To allow for an effect of each, add ", "absorb"
    notes: list[str] = []
    for reason in dict.fromkeys(left_out.values()):
        names = [name for name, holds in left_out.items() if holds == reason]
        notes.append(f"Left out as {reason}: {listed(list(map(repr, names)))}.")
        if reason in remedies:
            words, option = remedies[reason]
            notes[-1] = Message(notes[-1], words, Option(option, names[0]), ".")
    for term in products.terms:
        if term.name.lower() == "id" and not term.is_categorical:
            found = f"{term.name!r} is a feature. If it only names rows, "
            notes.append(Message(found, Option("exclude"), " it."))
        elif term.is_categorical and len(term.cells) > ID_LEVELS and can_absorb:
            found = f"{term.name!r} has {len(term.cells):,} levels. If it is an id, "
            absorb = "or allow for it without a coefficient each: ", Option("absorb", term.name)
            notes.append(Message(found, Option("exclude"), " it, ", *absorb, "."))
    return notes


def require_most_rows(products: CrossProducts) -> None:
    n_rows = products.n_dropped + sum(part.n_rows for part in products.parts.values())
    if products.n_dropped <= (limit := MOST_DROPPED * n_rows):
        return
    keep, drop = Option("missing", "indicator"), Option("missing", "drop")
    remedy = Message("Use the rest with ", drop)
    if columns := _emptiest(products, limit):
        exclude = ", leave out the emptiest columns with ", Option("exclude", columns)
        remedy = Message("Keep those rows with ", keep, *exclude, ", or drop the rows with ", drop)
    found = f"{products.n_dropped:,} of {counted(n_rows, 'row')}, which is over half, lack a number"
    raise refusal(f"{found}: {describe_counts(products.missing_counts)}. ", remedy, ".")


def _emptiest(products: CrossProducts, limit: float) -> list[str]:
    """The features that alone exceed the limit; else the fewest whose removal surely meets it."""
    counts = Counter(products.missing_counts)
    if any(counts[name] > limit for name in products.target_names):
        return []
    features = [name for name, _ in counts.most_common() if name in products.schema.inputs]
    emptiest = [name for name in features if counts[name] > limit]
    if not emptiest:
        while features and counts.total() > limit:
            emptiest.append(features.pop(0))
            del counts[emptiest[-1]]
    return emptiest
