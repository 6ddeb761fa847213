"""Which factors to update next: those around the variables whose messages have changed.

A factor is known here by its seat, which is its block times `WIDE` plus its lane. Each variable has
a `pending` sum of the changes that have reached it since its factors were last updated. Variables
are taken many at a time, so that their factors fill the lanes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.columns import starts_of
from ...graphs.compiling import compiled, inlined, kernel
from ...graphs.factors import Factors, Ints, Longs, scope_of
from ...graphs.lanes import WIDE, lowest_bit
from .layout import BLOCK, Wiring, factor_in

PAUSE = -1  # in a queue: what follows must see the work before it
PLACE, END, BUDGET, STEP, CENTRES, RING = range(6)  # the entries of `Agenda.state`

# A splash starts from at least this share of the restless variables, and this share of all.
_SHARE_OF_RESTLESS, _SHARE_OF_ALL = 16, 1024
_STEPS_AN_ITERATION = 256  # at most; each looks at every variable
_RANK_SHIFT = 22  # of a float32, leaving its exponent and one more bit


class Tracker(NamedTuple):
    """Where a sweep adds its changes. With no `receivers`, it adds none."""

    pending: NDArray[np.float32]  # [variables]
    receivers: Ints  # the variable at each of the wiring's `places`
    noise: float  # changes up to this are rounding, and must not add up


class Agenda(NamedTuple):
    blocks: NDArray[Any]
    seats: Ints  # [factors]
    starts: Longs  # variable v is in the factors around[starts[v]:starts[v + 1]]
    around: Ints
    receivers: Ints
    stage: NDArray[Any]  # [1]: the block that the chosen factors are copied to
    masks: NDArray[np.uint64]  # [blocks]: the lanes chosen
    queue: Ints
    splash: Ints  # the centres, and then the ring around them
    marks: NDArray[np.bool_]
    ranks: Ints
    state: Longs


def agenda(factors: Factors, blocks: NDArray[Any], wiring: Wiring) -> Agenda:
    count, slots = len(factors.states), len(factors.variables)
    result = Agenda(
        blocks,
        np.empty(len(factors.form), np.int32),
        starts_of(np.bincount(factors.variables + 1, minlength=count + 1)[:-1]),
        np.empty(slots, np.int32),
        np.empty(len(wiring.places), np.int32),
        np.zeros(1, BLOCK),
        np.zeros(len(blocks), np.uint64),
        np.empty(len(factors.form), np.int32),
        np.empty(count, np.int32),
        np.zeros(count, bool),
        np.zeros(1 << 31 - _RANK_SHIFT, np.int32),
        np.zeros(6, np.int64),
    )
    _index(factors, wiring, result)
    return result


@kernel
def _index(factors: Factors, wiring: Wiring, agenda: Agenda) -> None:
    """Each of `starts` is given one place late, and moves up as its list is filled."""
    for b, block in enumerate(agenda.blocks):
        for lane in range(block["lanes"]):
            f = factor_in(wiring, block, lane)
            agenda.seats[f] = b * WIDE + lane
            for i, v in enumerate(scope_of(factors, f)):
                agenda.receivers[block["places"] + i * block["lanes"] + lane] = v
    for f, seat in enumerate(agenda.seats):
        for v in scope_of(factors, f):
            agenda.around[agenda.starts[v + 1]] = seat
            agenda.starts[v + 1] += 1


@compiled
def refill(agenda: Agenda, pending: NDArray[np.float32], tol: float, ordered: bool) -> bool:
    """Queue the next step, unless all is at rest or the budget is spent.

    A step takes every restless variable; or, if `ordered`, it is a third of a splash: the ring
    sends inwards, the centres send, and the ring sends outwards.
    """
    state = agenda.state
    if not state[STEP]:
        if state[BUDGET] <= 0:
            return False
        _choose_centres(agenda, pending, _threshold(agenda, pending, tol) if ordered else tol)
        if not state[CENTRES]:
            return False
        if ordered:
            _surround(agenda)
    in_ring = ordered and state[STEP] != 1
    start, stop = (state[CENTRES], state[RING]) if in_ring else (0, state[CENTRES])
    for v in agenda.splash[start:stop]:
        if pending[v] > tol:
            pending[v] = 0
            for seat in agenda.around[agenda.starts[v] : agenda.starts[v + 1]]:
                agenda.masks[seat // WIDE] |= np.uint64(1) << np.uint64(seat % WIDE)
    state[PLACE], state[END] = 0, _empty_masks(agenda)
    state[BUDGET] -= max(state[END], len(agenda.seats) // _STEPS_AN_ITERATION, 1)
    state[STEP] = (state[STEP] + 1) % 3 * ordered
    return True


@inlined
def _threshold(agenda: Agenda, pending: NDArray[np.float32], tol: float) -> float:
    """What the largest few changes are above, found from a histogram of their leading bits."""
    bits, restless, rank = pending.view(np.int32), 0, 0
    for v in range(len(pending)):
        if pending[v] > tol:
            agenda.ranks[bits[v] >> _RANK_SHIFT] += 1
            restless, rank = restless + 1, max(rank, int(bits[v] >> _RANK_SHIFT))
    wanted, lowest = max(restless // _SHARE_OF_RESTLESS, len(pending) // _SHARE_OF_ALL, 1), rank
    while restless:
        lowest = rank if wanted > 0 else lowest
        wanted, restless = wanted - agenda.ranks[rank], restless - agenda.ranks[rank]
        agenda.ranks[rank] = 0
        rank -= 1
    return max(float(np.int32(max((lowest << _RANK_SHIFT) - 1, 0)).view(np.float32)), tol)


@inlined
def _choose_centres(agenda: Agenda, pending: NDArray[np.float32], threshold: float) -> None:
    count = 0
    for v in range(len(pending)):
        if pending[v] > threshold:
            agenda.splash[count] = v
            count += 1
    agenda.state[CENTRES] = count


@inlined
def _surround(agenda: Agenda) -> None:
    count = agenda.state[CENTRES]
    for v in agenda.splash[:count]:
        agenda.marks[v] = True
    for v in agenda.splash[: agenda.state[CENTRES]]:
        for seat in agenda.around[agenda.starts[v] : agenda.starts[v + 1]]:
            block = agenda.blocks[seat // WIDE]
            for i in range(block["arity"]):
                u = agenda.receivers[block["places"] + i * block["lanes"] + seat % WIDE]
                if not agenda.marks[u]:
                    agenda.marks[u], agenda.splash[count] = True, u
                    count += 1
    for v in agenda.splash[:count]:
        agenda.marks[v] = False
    agenda.state[RING] = count


@inlined
def _empty_masks(agenda: Agenda) -> int:
    """Into the queue, which so has each factor once, and those of one shape together."""
    count = 0
    for b in range(len(agenda.masks)):
        mask = agenda.masks[b]
        while mask:
            agenda.queue[count] = b * WIDE + lowest_bit(mask)
            count, mask = count + 1, mask & (mask - np.uint64(1))
        agenda.masks[b] = 0
    return count
