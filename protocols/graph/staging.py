"""Updating chosen factors: they are copied into the lanes of a spare block, and back again."""

from typing import Any

import numpy as np

from ...graphs.compiling import inlined, kernel
from ...graphs.factors import Ints
from ...graphs.lanes import WIDE
from .agenda import END, PAUSE, PLACE, Agenda, Tracker, refill
from .block import Scratch
from .layout import Wiring
from .sweep import IN_PLACE, sweep
from .terms import CostRing, Term

DONE = -1


@kernel
def drain(
    ring: CostRing,
    term: Term,
    bank: int,
    queue: Ints,
    agenda: Agenda,
    wiring: Wiring,
    scratch: Scratch,
    tracker: Tracker,
    damping: float,
    tol: float,
    ordered: bool,
) -> tuple[int, int]:
    """Work through a queue of seats, which the agenda refills while it has a budget.

    `term` serves one bank. Returns the bank that is needed next, or DONE, and the messages sent.
    """
    state, sent = agenda.state, 0
    while state[PLACE] < state[END] or refill(agenda, tracker.pending, tol, ordered):
        start = stop = state[PLACE]
        if start == state[END] or queue[start] == PAUSE:
            state[PLACE] = min(start + 1, state[END])
            continue
        head = agenda.blocks[queue[start] // WIDE]
        if head["bank"] != bank:
            return head["bank"], sent
        last = min(start + head["lanes"], state[END])
        while stop < last and _are_alike(agenda, head, queue[stop]):
            stop += 1
        _copy_in(agenda, wiring, head, queue[start:stop])
        sweep(ring, term, agenda.stage, wiring, scratch, tracker, False, damping, IN_PLACE)
        _copy_out(agenda, wiring, queue[start:stop])
        state[PLACE], sent = stop, sent + (stop - start) * head["arity"]
    return DONE, sent


@inlined
def _are_alike(agenda: Agenda, head: Any, seat: int) -> bool:
    return bool(seat != PAUSE and agenda.blocks[seat // WIDE]["shape"] == head["shape"])


@inlined
def _copy_in(agenda: Agenda, wiring: Wiring, head: Any, seats: Ints) -> None:
    stage, lanes = agenda.stage[0], len(seats)
    stage["lanes"], stage["arity"], stage["form"] = lanes, head["arity"], head["form"]
    stage["shape"], stage["count"], stage["entries"] = head["shape"], head["count"], head["entries"]
    stage["places"], stage["messages"], numbers = wiring.spare
    stage["numbers"], stage["stride"] = (numbers, lanes) if head["stride"] else (head["numbers"], 0)
    for lane, seat in enumerate(seats):
        home, own = agenda.blocks[seat // WIDE], seat % WIDE
        steps = home["lanes"], lanes
        places = home["places"] + own, stage["places"] + lane
        _copy(wiring.places, places, steps, head["arity"])
        _copy(agenda.receivers, places, steps, head["arity"])
        messages = home["messages"] + own, stage["messages"] + lane
        _copy(wiring.messages, messages, steps, head["entries"])
        if head["stride"]:
            _copy(wiring.numbers, (home["numbers"] + own, numbers + lane), steps, head["count"])


@inlined
def _copy_out(agenda: Agenda, wiring: Wiring, seats: Ints) -> None:
    stage = agenda.stage[0]
    for lane, seat in enumerate(seats):
        home = agenda.blocks[seat // WIDE]
        messages = stage["messages"] + lane, home["messages"] + seat % WIDE
        _copy(wiring.messages, messages, (len(seats), home["lanes"]), stage["entries"])


@inlined
def _copy(array: Any, starts: tuple[int, int], steps: tuple[int, int], count: int) -> None:
    """From one lane to another; each pair is (source, target)."""
    for i in range(count):
        array[np.uint64(starts[1] + i * steps[1])] = array[np.uint64(starts[0] + i * steps[0])]
