"""Largest change first: every message has its next value proposed, and the largest are accepted.

Accepting a message outdates the proposals of its variable's other factors, and these are worked out
again. Any that come out as large are accepted at once, without another search, so that a splash
spreads outwards from each change for as far as it stays large.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.compiling import inlined, kernel, with_methods
from ...graphs.factors import Floats, Longs
from ...graphs.lanes import WIDE, bits_of, greatest, lowest_bit, maximum, wide_vectors
from .agenda import BUDGET, END, PLACES, Agenda, Numbers, copy_out, home_of, mark_restless
from .block import Scratch
from .layout import Wiring, entries_for
from .sweep import APART, Tracker

_CHOSEN, _DEPTH, _THRESHOLD, _RATIO, _CALLS = range(5)  # the entries of `Proposals.state`

_SPLASH_DEPTH = 2
# A search takes the changes within this ratio of the largest. It reaches lower until they are at
# least these shares of all the messages, and of the factors that the last ones outdated.
_NEARLY = 0.8
_SHARE_OF_ALL, _SHARE_OF_OUTDATED = 1024, 16
_FREE_TO_SEARCH = 8192  # messages, which do not count towards all
# After so many calls these ratios take turns, which breaks cycles that any one of them falls into.
_STEADY_CALLS, _LATER_RATIOS = 8, (0.8, 0.97, 0.6)


class Proposals(NamedTuple):
    """The next three are by the wiring's `places`."""

    messages: NDArray[np.float32]  # like `Wiring.messages`
    changes: NDArray[np.float32]  # padded with zeros to whole vectors
    senders: Numbers  # seats
    origins: Longs  # where the message starts
    firsts: Longs  # of each variable's entries
    chosen: Numbers
    state: Floats


def proposals(agenda: Agenda, wiring: Wiring, firsts: Longs) -> Proposals:
    """With every factor marked, to make the first ones."""
    slots = len(agenda.around)
    changes = np.zeros(slots + WIDE - slots % WIDE, np.float32)
    by_place = changes, np.empty(slots, np.uint32), np.empty(slots, np.int64)
    state = np.array([0, 0, np.inf, _NEARLY, 0])
    result = Proposals(
        np.empty_like(wiring.messages), *by_place, firsts, np.empty(slots, np.uint32), state
    )
    _index(agenda, wiring, result)
    return result


@kernel
def _index(agenda: Agenda, wiring: Wiring, proposals: Proposals) -> None:
    for b, block in enumerate(agenda.blocks):
        lanes, shape, origin = block["lanes"], wiring.shapes[block["shape"] :], block["messages"]
        agenda.masks[b] = ~np.uint64(0) >> np.uint64(64 - lanes)
        for i in range(block["arity"]):
            for lane in range(lanes):
                place = block["places"] + i * lanes + lane
                proposals.senders[place], proposals.origins[place] = b * WIDE + lane, origin + lane
            origin += lanes * entries_for(shape[i + 1] - shape[i])


@kernel
def renew(agenda: Agenda, proposals: Proposals, pending: NDArray[np.float32]) -> None:
    """Queue the factors that have been disturbed from outside."""
    proposals.state[_CHOSEN], proposals.state[_THRESHOLD] = 0, np.inf
    proposals.state[_CALLS] += 1
    mark_restless(agenda, pending, 0.0)
    agenda.queue_marked()


@with_methods
class Largest(NamedTuple):
    """Updates the largest changes above `tol`, which keep the share `kept` of their old values."""

    proposals: Proposals
    tracker: Tracker  # which tracks nothing
    tol: float
    kept: float
    unit: float
    damping: float = 0.0  # of a proposal
    mode: int = APART

    def refill(self, agenda: Agenda, wiring: Wiring) -> bool:
        state = self.proposals.state
        if agenda.state[BUDGET] <= 0:
            return False
        state[_DEPTH] += 1
        if not state[_CHOSEN] or state[_DEPTH] > _SPLASH_DEPTH:
            _search(self, agenda.state[END])
        count, state[_CHOSEN] = int(state[_CHOSEN]), 0
        for place in self.proposals.chosen[:count]:
            _accept(self, agenda, wiring, place)
        agenda.queue_marked()
        return count > 0

    def unstage(self, agenda: Agenda, wiring: Wiring, scratch: Scratch) -> None:
        proposals, stage = self.proposals, agenda.stage[0]
        count, threshold = int(proposals.state[_CHOSEN]), proposals.state[_THRESHOLD]
        copy_out(agenda, wiring, proposals.messages)
        for i in range(stage["arity"]):
            for lane in range(stage["lanes"]):
                place = proposals.chosen[np.uint64(count)] = home_of(agenda, PLACES, lane, i)
                proposals.changes[place] = change = scratch.changes[np.uint64(i * WIDE + lane)]
                count += change > threshold
        proposals.state[_CHOSEN] = count


@inlined
def _search(order: Largest, outdated: int) -> None:
    proposals, state = order.proposals, order.proposals.state
    changes, vectors = wide_vectors(proposals.changes), len(proposals.changes) // WIDE
    most, count = changes[0], 0
    for i in range(1, vectors):
        most = maximum(changes[i], most)
    largest = greatest(most)
    threshold = np.float32(max(state[_RATIO] * min(largest, 1e38), order.tol))
    for i in range(vectors):
        lanes = bits_of(changes[i] > threshold)
        while lanes:
            proposals.chosen[np.uint64(count)] = i * WIDE + lowest_bit(lanes)
            count, lanes = count + 1, lanes & (lanes - np.uint64(1))
    wanted = max(
        (len(proposals.chosen) - _FREE_TO_SEARCH) // _SHARE_OF_ALL, outdated // _SHARE_OF_OUTDATED
    )
    ratio = state[_RATIO] * _NEARLY if count < wanted else state[_RATIO] / _NEARLY
    state[_CHOSEN], state[_DEPTH], state[_THRESHOLD] = count, 0, threshold
    calls = int(state[_CALLS])
    ceiling = _LATER_RATIOS[calls % len(_LATER_RATIOS)] if calls > _STEADY_CALLS else _NEARLY
    state[_RATIO] = min(max(ratio, 1e-3), ceiling)


@inlined
def _accept(order: Largest, agenda: Agenda, wiring: Wiring, place: int) -> None:
    proposals, v = order.proposals, agenda.receivers[place]
    seat, first, shrunk = proposals.senders[place], wiring.places[place], 1.0
    for i in range(proposals.firsts[v + 1] - first):
        at = np.uint64(proposals.origins[place] + i * agenda.blocks[seat // WIDE]["lanes"])
        old, new = np.float64(wiring.messages[at]), proposals.messages[at]
        wiring.messages[at] = kept = np.float32(new + order.kept * (old - new))
        wiring.totals[np.uint64(first + i)] += kept - old
        shrunk = max(shrunk, abs(old) / max(abs(float(kept)), order.unit))
    proposals.changes[place] *= order.kept * shrunk  # what is left, relative to what is there
    agenda.mark_around(v, seat)
