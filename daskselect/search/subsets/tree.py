"""Compiled branch and bound over the subsets of a set of terms.

A node stands for every subset that has all of its *fixed* terms and some of its *free* ones. It
holds the triangular factor of the free columns and the target, with the fixed columns projected
out, so its last entry gives the least RSS that any of those subsets can have. Expanding a node
fixes its terms one by one, most useful first; each step reports the fixed terms as a subset and
leaves a child that lacks the term instead. This is the dropping-columns tree of Gatu and
Kontoghiorghes, reordered at every node.

Factors change only by plane rotations. An aliased column has a row of zeros.

The rotations stay in this file because Numba's cache notices changes only to a caller's own file.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from ...linalg.jit import vectorised

DROPPED = -1
# A literal 0 as an argument would make Numba compile the function a second time.
FRONT = np.intp(0)
# The most that rounding adds to a difference of two sums of squares, as a share of the larger.
CANCELLATION = 1e-12
# What even the smallest node costs, in the units of a budget.
NODE_FLOPS = 10_000
# Room for a task's factors (64 MB): enough for all of them up to 200 columns.
WORKSPACE_FLOATS = 8_200_000


class ColumnInfo(NamedTuple):
    """What the tree knows of the columns and of the terms that they belong to."""

    term: np.ndarray  # by column
    noise: np.ndarray  # by column: the residual norm at or below which it is aliased
    width: np.ndarray  # by term
    needs: np.ndarray  # [a, b]: term a is allowed only with term b, directly or not
    nested: np.ndarray  # by term: whether it needs or is needed by another


class Goal(NamedTuple):
    """The subsets still wanted, by level: their rank if `by_rank`, else their size."""

    limit: np.ndarray  # by level: the highest RSS of interest
    exact: np.ndarray  # by level: whether perfect fits fill it, so that only column order counts
    latest: np.ndarray  # [level, term]: the last of those perfect fits in column order
    floor: float  # the RSS of a perfect fit
    by_rank: bool
    max_rank: int


class Node(NamedTuple):
    """A subtree without its factor, small enough to send to another task."""

    order: np.ndarray  # the column at each position; those before `start` are fixed or DROPPED
    start: int
    level: int  # of the fixed terms
    rank: int  # of the fixed terms


class NodeStack(NamedTuple):
    """Nodes by slot. A node's children take the slots above its own.

    Their factors share a ring buffer, so memory is bounded. An overwritten one is computed again.
    """

    order: np.ndarray
    start: np.ndarray
    level: np.ndarray
    rank: np.ndarray
    waiting: np.ndarray
    buffer: np.ndarray
    owner: np.ndarray  # by buffer: the slot whose factor it holds
    factor: np.ndarray  # by buffer: valid from row and column `start` on

    @classmethod
    def empty(cls, columns: ColumnInfo) -> "NodeStack":
        slots, side = len(columns.width) + 1, len(columns.term) + 1
        n_buffers = min(slots + 1, max(2, WORKSPACE_FLOATS // side**2))
        return cls(
            order=np.empty((slots, side - 1), np.intp),
            start=np.zeros(slots, np.intp),
            level=np.zeros(slots, np.intp),
            rank=np.zeros(slots, np.intp),
            waiting=np.zeros(slots, np.bool_),
            buffer=np.zeros(slots, np.intp),
            owner=np.zeros(n_buffers, np.intp),
            factor=np.empty((n_buffers, side, side)),
        )

    def begin(self, node: Node) -> None:
        """Put a node on a stack where nothing is waiting."""
        self.order[0], self.start[0], self.level[0], self.rank[0] = node
        self.waiting[0] = True
        self.owner[:] = -1

    def nodes(self) -> list[Node]:
        fields = self.order, self.start, self.level, self.rank
        return [Node(*node) for node in zip(*(field[self.waiting] for field in fields))]


@vectorised
def triangulate(matrix: np.ndarray, order: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return the square factor of the columns `order` of `matrix` and of its last column."""
    end = len(order)
    factor = np.zeros((end + 1, end + 1))
    row = np.empty(end + 1)
    for i in range(len(matrix)):
        for j in range(end):
            row[j] = matrix[i, order[j]]
        row[end] = matrix[i, -1]
        _absorb(factor, row, FRONT)
    _clear_aliased(factor, order, noise, FRONT, row)
    return factor


@vectorised
def fit(factor: np.ndarray, columns: ColumnInfo, chosen: np.ndarray) -> tuple[int, float]:
    """Return the rank and RSS of a mask of terms.

    The rank is -1 if one of them lacks a parent or adds no rank to the others.
    """
    for term in range(len(chosen)):
        if chosen[term] and columns.nested[term]:
            for other in range(len(chosen)):
                if columns.needs[term, other] and not chosen[other]:
                    return -1, 0.0
    order, end = np.empty(len(columns.term), np.intp), 0
    for column in range(len(order)):
        order[end] = column
        end += chosen[columns.term[column]]
    order = order[:end]
    factor = triangulate(factor, order, columns.noise)
    rank, rss = _rank(factor, FRONT, end), factor[end, end] ** 2
    if rank < end:
        # Give each term a turn in last place, where its pivots show what it adds.
        stop = 0
        while stop < end:
            start = end - columns.width[columns.term[order[-1]]]
            if _rank(factor, start, end) == 0:
                return -1, 0.0
            stop += _move_term(factor, order, columns, start, FRONT)
            _clear_aliased(factor, order, columns.noise, FRONT, np.empty(end + 1))
    return rank, rss


@vectorised
def _rank(factor: np.ndarray, start: int, stop: int) -> int:
    rank = 0
    for i in range(start, stop):
        rank += factor[i, i] != 0.0
    return rank


@vectorised
def _count_terms(order: np.ndarray, start: int, columns: ColumnInfo) -> int:
    count = 0
    while start < len(order):
        start += columns.width[columns.term[order[start]]]
        count += 1
    return count


@vectorised
def _absorb(factor: np.ndarray, row: np.ndarray, start: int) -> None:
    """Rotate `row[start:]` into the factor, which adds its cross-products."""
    end = len(row)
    for i in range(start, end):
        pivot, entry = factor[i, i], row[i]
        square = pivot * pivot + entry * entry
        if entry == 0.0 or square == 0.0:
            continue
        norm = np.sqrt(square)
        cos, sin = pivot / norm, entry / norm
        factor[i, i] = norm
        # Unsigned indexes need no check for negative values, which would prevent vectorising.
        for j in range(uintp(i + 1), uintp(end)):
            upper, lower = factor[i, j], row[j]
            factor[i, j] = cos * upper + sin * lower
            row[j] = cos * lower - sin * upper


@vectorised
def _remove_row(factor: np.ndarray, position: int, row: np.ndarray) -> None:
    """Hand what the column at `position` explains over to the columns after it."""
    for j in range(uintp(position), uintp(len(row))):
        row[j] = factor[position, j]
        factor[position, j] = 0.0
    _absorb(factor, row, position + 1)


@vectorised
def _clear_aliased(
    factor: np.ndarray, order: np.ndarray, noise: np.ndarray, start: int, row: np.ndarray
) -> None:
    for i in range(start, len(order)):
        if 0.0 < abs(factor[i, i]) <= noise[order[i]]:
            _remove_row(factor, i, row)


@vectorised
def _move_forward(
    factor: np.ndarray, order: np.ndarray, noise: np.ndarray, source: int, target: int
) -> None:
    """Move a column to the front of the triangle that begins at position `target`."""
    end = len(factor)
    for i in range(source - 1, target - 1, -1):
        order[i], order[i + 1] = order[i + 1], order[i]
        for above in range(uintp(target), uintp(i)):
            factor[above, i], factor[above, i + 1] = factor[above, i + 1], factor[above, i]
        passed, top, bottom = factor[i, i], factor[i, i + 1], factor[i + 1, i + 1]
        norm = np.sqrt(top * top + bottom * bottom)
        if bottom == 0.0 and norm <= noise[order[i]]:  # still aliased: its zero row moves with it
            norm, cos, sin = 0.0, 0.0, 1.0
        else:
            cos, sin = top / norm, bottom / norm
        factor[i, i], factor[i, i + 1], factor[i + 1, i + 1] = norm, cos * passed, -sin * passed
        for j in range(uintp(i + 2), uintp(end)):
            upper, lower = factor[i, j], factor[i + 1, j]
            factor[i, j] = cos * upper + sin * lower
            factor[i + 1, j] = cos * lower - sin * upper


@vectorised
def _move_term(
    factor: np.ndarray, order: np.ndarray, columns: ColumnInfo, source: int, target: int
) -> int:
    """Move the term that begins at `source` to the front. Return the position after it."""
    width = columns.width[columns.term[order[source]]]
    for offset in range(width):
        _move_forward(factor, order, columns.noise, source + offset, target)
    return target + width


@vectorised
def _drop_costs(
    factor: np.ndarray, order: np.ndarray, start: int, cost: np.ndarray, inverse: np.ndarray
) -> None:
    """Set `cost[column]` to the rise in RSS without that column, ignoring aliased columns.

    `inverse` is scratch space that is zero below its diagonal.
    """
    end = len(order)
    for i in range(end - 1, start - 1, -1):
        for j in range(uintp(i), uintp(end)):
            inverse[i, j] = 0.0
        inverse[i, i] = 1.0
        # Four rows at a time: with rows this short, starting a loop costs more than running it.
        spare = i + 1 + (end - i - 1) % 4
        for k in range(uintp(i + 1), uintp(spare)):
            a = factor[i, k]
            for j in range(k, uintp(end)):
                inverse[i, j] -= a * inverse[k, j]
        for k in range(spare, end, 4):
            a, b, c, d = factor[i, k], factor[i, k + 1], factor[i, k + 2], factor[i, k + 3]
            for j in range(uintp(k), uintp(end)):
                inverse[i, j] -= (
                    a * inverse[k, j]
                    + b * inverse[k + 1, j]
                    + c * inverse[k + 2, j]
                    + d * inverse[k + 3, j]
                )
        scale = 1.0 / factor[i, i] if factor[i, i] else 0.0
        coefficient = variance = 0.0
        for j in range(uintp(i), uintp(end)):
            entry = inverse[i, j] * scale
            inverse[i, j] = entry
            coefficient += entry * factor[j, end]
            variance += entry * entry
        cost[order[i]] = coefficient**2 / variance if variance else 0.0


@vectorised
def _least_with_one_more(factor: np.ndarray, start: int) -> float:
    """Return a lower bound on the RSS of the fixed terms and any one free column."""
    end = len(factor) - 1
    gain = 0.0
    for j in range(uintp(start), uintp(end)):
        product = square = 0.0
        for i in range(uintp(start), j + uintp(1)):
            product += factor[i, j] * factor[i, end]
            square += factor[i, j] ** 2
        if product * product > gain * square:
            gain = product * product / square
    return _rss(factor, start) * (1.0 - CANCELLATION) - gain


@vectorised
def _rss(factor: np.ndarray, start: int) -> float:
    rss = 0.0
    for i in range(start, len(factor)):
        rss += factor[i, -1] ** 2
    return rss


@vectorised
def _most_useful(
    order: np.ndarray, start: int, cost: np.ndarray, floor: float, columns: ColumnInfo
) -> tuple[int, float]:
    """Return the position of the costliest free term, or of one that it needs, and the cost.

    Terms that cost nothing go in column order, so that the first perfect fits win their ties.
    """
    best, highest = start, 0.0
    for i in range(start, len(order)):
        if cost[order[i]] > max(highest, floor):
            best, highest = i, cost[order[i]]
        elif highest == 0.0 and order[i] < order[best]:
            best = i
    if columns.nested[columns.term[order[best]]]:
        for i in range(start, len(order)):
            if columns.needs[columns.term[order[best]], columns.term[order[i]]]:
                best = i
    while best > start and columns.term[order[best - 1]] == columns.term[order[best]]:
        best -= 1
    return best, highest


@vectorised
def _mark_fixed(order: np.ndarray, start: int, term: np.ndarray, mask: np.ndarray) -> None:
    for i in range(len(mask)):
        mask[i] = False
    for i in range(start):
        if order[i] != DROPPED:
            mask[term[order[i]]] = True


@vectorised
def _can_precede(
    order: np.ndarray, start: int, term: np.ndarray, latest: np.ndarray, additions: int
) -> bool:
    """Whether adding that many free terms can give a subset before `latest` in column order."""
    for candidate in range(len(latest)):
        chosen = False
        for i in range(len(order)):
            if order[i] != DROPPED and term[order[i]] == candidate:
                chosen = i < start or additions > 0
                additions -= chosen and i >= start
                break
        if chosen != latest[candidate]:
            return chosen
    return False


@vectorised
def _promising(
    goal: Goal,
    columns: ColumnInfo,
    factor: np.ndarray,
    order: np.ndarray,
    start: int,
    level: int,
    n_more: int,
    least: float,
) -> bool:
    """Whether adding free terms may give a wanted subset, up to `n_more` levels above `level`.

    `least` is a lower bound on the RSS of all of them.
    """
    for added in range(n_more, 0, -1):
        limit = goal.limit[level + added]
        if least > limit or (
            goal.exact[level + added]
            and not _can_precede(order, start, columns.term, goal.latest[level + added], added)
        ):
            continue
        if added > 1:
            return True
        # Only one step up is left. If that means one column, trying each is cheaper than branching.
        if not goal.by_rank:
            for i in range(start, len(order)):
                if columns.width[columns.term[order[i]]] > 1:
                    return True
        return _least_with_one_more(factor, start) <= limit
    return False


@vectorised
def _restore(stack: NodeStack, slot: int, whole: np.ndarray, noise: np.ndarray) -> None:
    """Make a node's factor again from that of the whole problem."""
    order, n_dropped = np.empty(len(noise), np.intp), 0
    for i in range(len(order)):
        order[i - n_dropped] = stack.order[slot, i]
        n_dropped += stack.order[slot, i] == DROPPED
    factor = triangulate(whole, order[: len(order) - n_dropped], noise)
    for i in range(stack.start[slot], len(whole)):
        for j in range(i, len(whole)):
            stack.factor[stack.buffer[slot], i, j] = factor[i - n_dropped, j - n_dropped]
    stack.owner[stack.buffer[slot]] = slot


@vectorised
def _copy_without(
    stack: NodeStack,
    slot: int,
    child: int,
    start: int,
    stop: int,
    columns: ColumnInfo,
    row: np.ndarray,
) -> None:
    """Copy a node without its first free term, at `start:stop`, or any term that needs it."""
    n_buffers = len(stack.owner)
    buffer = (stack.buffer[slot] + 1 + (child - slot - 1) % (n_buffers - 1)) % n_buffers
    stack.buffer[child], stack.owner[buffer] = buffer, child
    parent, factor, order = (
        stack.factor[stack.buffer[slot]],
        stack.factor[buffer],
        stack.order[child],
    )
    end = len(order)
    for i in range(end):
        order[i] = stack.order[slot, i]
    for i in range(start, end + 1):
        for j in range(uintp(i), uintp(end + 1)):
            factor[i, j] = parent[i, j]
    term = columns.term[order[start]]
    if columns.nested[term]:
        for i in range(stop, end):
            if columns.needs[columns.term[order[i]], term]:
                _move_forward(factor, order, columns.noise, i, start)
                stop += 1
    for i in range(start, stop):
        order[i] = DROPPED
        for j in range(uintp(stop), uintp(end + 1)):
            row[j] = factor[i, j]
        _absorb(factor, row, stop)
    _clear_aliased(factor, order, columns.noise, stop, row)
    stack.start[child] = stop


@vectorised
def advance(
    stack: NodeStack,
    whole: np.ndarray,
    columns: ColumnInfo,
    goal: Goal,
    found: np.ndarray,
    budget: int,
) -> int:
    """Expand waiting nodes until one yields wanted subsets or about `budget` flops are spent.

    `whole` is the factor of all the columns, in their own order.
    Return the number of subsets, which are written to the rows of `found` as masks of terms.
    """
    end = stack.order.shape[1]
    cost, row, inverse = np.empty(end), np.empty(end + 1), np.zeros((end, end))
    slot, n_found = len(stack.waiting) - 1, 0
    while slot >= 0 and budget > 0 and n_found == 0:
        if not stack.waiting[slot]:
            slot -= 1
            continue
        stack.waiting[slot] = False
        if stack.owner[stack.buffer[slot]] != slot:
            _restore(stack, slot, whole, columns.noise)
            budget -= end**3
        factor, order = stack.factor[stack.buffer[slot]], stack.order[slot]
        start, level, rank = stack.start[slot], stack.level[slot], stack.rank[slot]
        budget -= NODE_FLOPS + (end - start) ** 3
        least, free_rank = factor[end, end] ** 2, _rank(factor, start, end)
        # An aliased column can stand in for another, so that dropping that one costs nothing.
        costs_are_bounds = free_rank == end - start
        room = min(free_rank, goal.max_rank - rank)
        free_terms = _count_terms(order, start, columns)
        child = slot
        while True:
            n_more = room if goal.by_rank else min(room, free_terms)
            if not _promising(goal, columns, factor, order, start, level, n_more, least):
                break
            if start == stack.start[slot]:  # fixing a term changes no other term's cost
                _drop_costs(factor, order, start, cost, inverse)
            position, rise = _most_useful(order, start, cost, goal.floor, columns)
            stop = _move_term(factor, order, columns, position, start)

            bound = least + rise if costs_are_bounds else least
            free_terms -= 1
            n_more = min(room, end - stop if goal.by_rank else free_terms)
            if _promising(goal, columns, factor, order, start, level, n_more, bound):
                child += 1
                _copy_without(stack, slot, child, start, stop, columns, row)
                stack.level[child], stack.rank[child], stack.waiting[child] = level, rank, True

            gained = _rank(factor, start, stop)
            if gained == 0 or gained > room:
                break
            start, rank, room = stop, rank + gained, room - gained
            level = rank if goal.by_rank else level + 1
            if _rss(factor, start) <= goal.limit[level]:
                _mark_fixed(order, start, columns.term, found[n_found])
                n_found += 1
        slot = child
    return n_found
