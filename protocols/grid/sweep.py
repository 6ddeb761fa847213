"""Red-black iterations over a strip, skewed so that a row is reused while it is in cache."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.compiling import inlined, kernel
from ...graphs.lanes import full_like, maximum, multiply_add, vectors, where
from ..elementary import FLUSH_TO_ZERO, swap_subnormal_mode
from ..recurrences import Recurrence, Work
from ..semirings import INFINITY, Semiring
from .layout import Level, block_at, half_of, mirror_ghost, parity_of

SAVED_ROWS = 3


class Pass(NamedTuple):
    """Several iterations in one wavefront down the rows."""

    spans: NDArray[np.int64]  # [iterations, 2]: the rows that each iteration updates
    colours: int  # 2, or 1 to stop after the red pixels have sent
    damping: float
    measure: bool  # whether to take the residual of the last iteration
    saved: NDArray[np.float32]  # [iterations, SAVED_ROWS, one row]: earlier messages
    changes: NDArray[np.float32]  # [rows + 1, WIDTH]: out, the residual by row and lane


@inlined
def _send_row(
    ring: Semiring, term: Recurrence, level: Level, work: Work, row: int, colour: int
) -> None:
    """One row's pixels of one colour replace their incoming messages with their outgoing ones."""
    parity = parity_of(level, row, colour)
    for j in range(half_of(level)):
        term.send(ring, block_at(level, row, parity, j), work)  # type: ignore[arg-type]
    mirror_ghost(level, row, parity)


@inlined
def _save_row(level: Level, plan: Pass, which: int, row: int) -> None:
    messages, saved = vectors(level.messages, row), vectors(plan.saved, which, row % SAVED_ROWS)
    for i in range(level.messages.shape[1] * level.messages.shape[2]):
        saved[i] = messages[i]


@inlined
def _settle_row(ring: Semiring, level: Level, plan: Pass, which: int, row: int) -> None:
    """Measure how far a row's messages moved, and then damp the move."""
    messages, saved = vectors(level.messages, row), vectors(plan.saved, which, row % SAVED_ROWS)
    count = level.messages.shape[1] * level.messages.shape[2]
    largest = full_like(messages[0], 0.0)
    for i in range(count):
        largest = maximum(ring.change(saved[i], messages[i]), largest)
    vectors(plan.changes, row)[0] = largest
    for i in range(count if plan.damping else 0):
        blend = multiply_add(saved[i] - messages[i], plan.damping, messages[i])
        messages[i] = where(abs(blend) < INFINITY, blend, messages[i])


@kernel
def sweep(ring: Semiring, term: Recurrence, level: Level, work: Work, plan: Pass) -> None:
    """Run each iteration two rows behind the one before: the same result as one after another.

    Damping and the residual compare a message with the one that it replaces, an iteration earlier.
    Only the three rows under the wavefront need that copy.
    """
    mode = swap_subnormal_mode(FLUSH_TO_ZERO)
    count = len(plan.spans)
    for front in range(plan.spans[0, 0] - 1, plan.spans[0, 1] + 2 * count):
        for t in range(count):
            row, start, stop = front - 2 * t, plan.spans[t, 0], plan.spans[t, 1]
            compare = plan.damping > 0 or (plan.measure and t == count - 1)
            which = t if plan.damping else 0
            if compare and start <= row + 1 <= stop:
                _save_row(level, plan, which, row + 1)
            for colour in range(plan.colours):
                if start <= row - colour < stop:
                    _send_row(ring, term, level, work, row - colour, colour)
            if compare and start <= row - 1 <= stop:
                _settle_row(ring, level, plan, which, row - 1)
    swap_subnormal_mode(mode)
