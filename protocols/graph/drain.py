"""Updating the factors in a queue: they are copied into the lanes of a spare block, and back."""

from ...graphs.compiling import kernel
from ...graphs.lanes import WIDE
from .agenda import END, PAUSE, PLACE, Agenda, Numbers, Restless, copy_in
from .block import Scratch
from .layout import Wiring
from .priorities import Largest
from .sweep import sweep
from .terms import CostRing, Term

DONE = -1

Order = Restless | Largest


@kernel
def drain(
    ring: CostRing,
    term: Term,
    bank: int,
    queue: Numbers,
    order: Order,
    agenda: Agenda,
    wiring: Wiring,
    scratch: Scratch,
) -> tuple[int, int]:
    """Work through a queue of seats, which `order` refills while the agenda has a budget.

    `term` serves one bank. Returns the bank that is needed next, or DONE, and how many messages.
    """
    state, stage, tracker, computed = agenda.state, agenda.stage, order.tracker, 0
    while state[PLACE] < state[END] or order.refill(agenda, wiring):
        start = state[PLACE]
        if start == state[END] or queue[start] == PAUSE:
            state[PLACE] = min(start + 1, state[END])
            continue
        head = agenda.blocks[queue[start] // WIDE]
        if head["bank"] != bank:
            return head["bank"], computed
        lanes = copy_in(agenda, wiring, head, queue[start : state[END]], len(tracker.receivers) > 0)
        sweep(ring, term, stage, wiring, scratch, tracker, False, order.damping, order.mode)
        order.unstage(agenda, wiring, scratch)
        state[PLACE], computed = start + lanes, computed + lanes * head["arity"]
    return DONE, computed
