"""A quick local search, whose good subsets let the exact one prune more."""

from __future__ import annotations

from collections.abc import Iterator
from time import monotonic

import numpy as np

from .choice import Choice, Subset, Terms
from .leaderboard import Leaderboard
from .tree import triangulate

# Moves are estimated column by column and blind to hierarchy, so several are fitted.
MOVES_TRIED = 8


def improve_by_swaps(board: Leaderboard, deadline: float) -> None:
    """Add, drop and swap single terms of the leaders until that changes nothing."""
    tried: set[Subset] = set()
    while fresh := [subset for subset in board.leaders() if subset not in tried]:
        for subset in fresh:
            if monotonic() > deadline:
                return
            tried.add(subset)
            for terms in _neighbours(board.choice, subset.terms):
                board.offer(terms)


def _neighbours(choice: Choice, terms: Terms) -> Iterator[Terms]:
    """Yield the most promising subsets that are one addition, one drop or one swap away."""
    term, noise = choice.columns.term, choice.columns.noise
    inside = choice.columns_of(terms)
    inside = inside[triangulate(choice.factor, inside, noise).diagonal()[:-1] != 0]
    outside = np.flatnonzero(~choice.mask(terms)[term])
    basis, triangle = np.linalg.qr(choice.factor[:, inside])
    rest = choice.factor[:, [*outside, -1]]
    explained = basis.T @ rest
    rest -= basis @ explained
    # Row i is what the other columns get back when inside[i] leaves; in the last row none does.
    inverse = np.linalg.inv(triangle)
    freed = inverse @ explained / np.linalg.norm(inverse, axis=1, keepdims=True)
    freed = np.vstack([freed, np.zeros(len(outside) + 1)])
    products = rest[:, -1] @ rest[:, :-1] + freed[:, -1:] * freed[:, :-1]
    squares = (rest[:, :-1] ** 2).sum(axis=0) + freed[:, :-1] ** 2
    gain = products**2 / np.where(squares > noise[outside] ** 2, squares, np.inf)
    rise = freed[:-1, -1] ** 2
    for column in outside[np.argsort(-gain[-1])[:MOVES_TRIED]]:
        yield tuple(sorted({*terms, int(term[column])}))
    for column in inside[np.argsort(rise)[:MOVES_TRIED]]:
        yield tuple(sorted({*terms} - {term[column]}))
    for swap in np.argsort(rise[:, None] - gain[:-1], axis=None)[:MOVES_TRIED]:
        old, new = divmod(swap, len(outside))
        yield tuple(sorted({*terms, int(term[outside[new]])} - {term[inside[old]]}))
