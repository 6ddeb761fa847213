"""A queue of factors to update, and the way to fill it with those around restless variables.

A factor is known here by its seat. Many are queued at a time, so that they fill the lanes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.columns import starts_of
from ...graphs.compiling import inlined, kernel, with_methods
from ...graphs.factors import Factors, Longs, scope_of
from ...graphs.lanes import WIDE, lowest_bit
from .block import Scratch
from .layout import BLOCK, Wiring, factor_in
from .sweep import IN_PLACE, Tracker

Numbers = NDArray[np.uint32]  # unsigned, which spares each access the test for a negative index

PAUSE = 2**32 - 1  # no seat; in a queue, what follows must see the work before it
PLACES, MESSAGES, NUMBERS, STEP = range(4)  # the rows of `Agenda.homes`
PLACE, END, BUDGET = range(3)  # the entries of `Agenda.state`

_STEPS_AN_ITERATION = 512  # at most; each looks through the whole shard


@with_methods
class Agenda(NamedTuple):
    blocks: NDArray[Any]
    starts: Numbers  # variable v is in the factors around[starts[v]:starts[v + 1]]
    around: Numbers
    receivers: Numbers  # the variable at each of the wiring's `places`
    stage: NDArray[Any]  # [1]: the block that queued factors are copied to
    homes: Longs  # [4, WIDE]: where they came from
    masks: NDArray[np.uint64]  # [blocks]: the lanes that are marked
    queue: Numbers
    state: Longs

    def mark_around(self, v: int, but: int) -> None:
        for i in range(self.starts[v], self.starts[v + 1]):
            seat = self.around[np.uint64(i)]
            self.masks[seat // WIDE] |= np.uint64(seat != but) << np.uint64(seat % WIDE)

    def queue_marked(self) -> None:
        """So the queue has each factor once, and those of one shape together."""
        count = 0
        for b in range(len(self.masks)):
            mask = self.masks[b]
            while mask:
                self.queue[np.uint64(count)] = b * WIDE + lowest_bit(mask)
                count, mask = count + 1, mask & (mask - np.uint64(1))
            self.masks[b] = 0
        self.state[PLACE], self.state[END] = 0, count
        self.state[BUDGET] -= max(count, len(self.queue) // _STEPS_AN_ITERATION, 1)


def agenda(factors: Factors, blocks: NDArray[Any], wiring: Wiring) -> Agenda:
    count, slots = len(factors.states), len(factors.variables)
    result = Agenda(
        blocks,
        starts_of(np.bincount(factors.variables + 1, minlength=count + 1)[:-1]).astype(np.uint32),
        np.empty(slots, np.uint32),
        np.empty(len(wiring.places), np.uint32),
        np.zeros(1, BLOCK),
        np.empty((4, WIDE), np.int64),
        np.zeros(len(blocks), np.uint64),
        np.empty(len(factors.form), np.uint32),
        np.zeros(3, np.int64),
    )
    _index(factors, wiring, result)
    return result


@kernel
def _index(factors: Factors, wiring: Wiring, agenda: Agenda) -> None:
    """Each of `starts` is given one place late, and moves up as its list is filled."""
    for block in agenda.blocks:
        for lane in range(block["lanes"]):
            f = factor_in(wiring, block, lane)
            for i, v in enumerate(scope_of(factors, f)):
                agenda.receivers[block["places"] + i * block["lanes"] + lane] = v
    for f, seat in enumerate(wiring.seats):
        for v in scope_of(factors, f):
            agenda.around[agenda.starts[v + 1]] = seat
            agenda.starts[v + 1] += 1


@with_methods
class Restless(NamedTuple):
    """Updates, in place, the factors of every variable that has had more change than `tol`."""

    tracker: Tracker
    tol: float
    damping: float
    mode: int = IN_PLACE

    def refill(self, agenda: Agenda, wiring: Wiring) -> bool:
        if agenda.state[BUDGET] <= 0:
            return False
        mark_restless(agenda, self.tracker.pending, self.tol)
        agenda.queue_marked()
        return bool(agenda.state[END])

    def unstage(self, agenda: Agenda, wiring: Wiring, scratch: Scratch) -> None:
        copy_out(agenda, wiring, wiring.messages)


@inlined
def mark_restless(agenda: Agenda, pending: NDArray[np.float32], tol: float) -> None:
    for v in range(len(pending)):
        if pending[v] > tol:
            pending[v] = 0
            agenda.mark_around(v, PAUSE)


@inlined
def copy_in(agenda: Agenda, wiring: Wiring, head: Any, seats: Numbers, tracked: bool) -> int:
    """Make the stage a block of the first few `seats`, of the shape of `head`. Returns how many."""
    stage, homes, lanes = agenda.stage[0], agenda.homes, 0
    for seat in seats[: head["room"]]:
        if seat == PAUSE or agenda.blocks[seat // WIDE]["shape"] != head["shape"]:
            break
        home, lane = agenda.blocks[seat // WIDE], seat % WIDE
        homes[PLACES, lanes], homes[MESSAGES, lanes] = (
            home["places"] + lane,
            home["messages"] + lane,
        )
        homes[NUMBERS, lanes], homes[STEP, lanes] = home["numbers"] + lane, home["lanes"]
        lanes += 1
    stage["lanes"], stage["arity"], stage["form"] = lanes, head["arity"], head["form"]
    stage["shape"], stage["count"], stage["entries"] = head["shape"], head["count"], head["entries"]
    stage["places"], stage["messages"], numbers = wiring.spare
    stage["numbers"], stage["stride"] = (numbers, lanes) if head["stride"] else (head["numbers"], 0)
    _gather(agenda, PLACES, wiring.places, wiring.spare[PLACES], head["arity"])
    _gather(agenda, PLACES, agenda.receivers, wiring.spare[PLACES], head["arity"] * tracked)
    _gather(agenda, MESSAGES, wiring.messages, wiring.spare[MESSAGES], head["entries"])
    _gather(agenda, NUMBERS, wiring.numbers, numbers, head["count"] * (head["stride"] > 0))
    return lanes


@inlined
def home_of(agenda: Agenda, array: int, lane: int, index: int) -> Any:
    """Where one entry of a lane of the stage lies in its own block."""
    return np.uint64(agenda.homes[array, lane] + index * agenda.homes[STEP, lane])


@inlined
def _gather(agenda: Agenda, array: int, values: Any, start: int, count: int) -> None:
    lanes = agenda.stage[0]["lanes"]
    for i in range(count):
        for lane in range(lanes):
            values[np.uint64(start + i * lanes + lane)] = values[home_of(agenda, array, lane, i)]


@inlined
def copy_out(agenda: Agenda, wiring: Wiring, out: NDArray[np.float32]) -> None:
    """The stage's messages, to their factors' places in an array like `Wiring.messages`."""
    lanes, start = agenda.stage[0]["lanes"], wiring.spare[MESSAGES]
    for i in range(agenda.stage[0]["entries"]):
        for lane in range(lanes):
            out[home_of(agenda, MESSAGES, lane, i)] = wiring.messages[
                np.uint64(start + i * lanes + lane)
            ]
