"""Viterbi on one sentence after another, without returning to Python until one is wrong."""

from typing import NamedTuple

import numpy as np

from ..graphs.arrays import frozen
from ..graphs.chain.steps import NONE
from ..graphs.compiling import kernel, specialised
from ..graphs.factors import Floats, Ints, Longs
from ..protocols.chain.links import Links
from ..protocols.chain.passes import Passes
from ..protocols.chain.paths import Trail, trace
from ..protocols.chain.sweep import WORK_ROWS, Course, sweep
from ..protocols.semirings import INFINITY, MinSum
from .attributes import Columns, Tokens, charge
from .wiring import Wiring, steps_of


class _Bench(NamedTuple):
    """The data, and the arrays of one chain that is as long as any sentence."""

    tokens: Tokens
    columns: Columns
    bounds: Longs
    answers: Longs
    owners: Longs
    barriers: Floats
    linked: bool
    ring: MinSum
    course: Course
    links: Links
    trail: Trail
    length: Longs  # the course's starts, to write to
    path: Ints
    work: Floats
    cost: Floats
    no_counts: Floats
    no_seeds: Longs


class Decoder:
    def __init__(self, wiring: Wiring, bounds: Longs, tokens: Tokens, answers: Longs) -> None:
        longest, barriers = int(np.diff(bounds).max()), wiring.barriers()
        length, costs = np.array([0, longest]), np.zeros((longest, len(wiring.owners)))
        passes = Passes(steps_of(length, costs, np.zeros(barriers.shape)), MinSum())
        passes.forward()
        self._bench = _Bench(
            tokens,
            wiring.columns,
            frozen(bounds, np.int64),
            frozen(answers, np.int64),
            frozen(wiring.owners, np.int64),
            barriers,
            wiring.linked,
            MinSum(),
            passes.course,
            passes.links(False),
            passes.trail,
            length,
            np.zeros((1, longest), np.int32),
            np.zeros((WORK_ROWS, passes.width)),
            np.zeros(1),
            np.zeros((0, 0, 0)),
            frozen(NONE, np.int64),
        )
        # Numba would take longer to work out the bench's type than to decode a sentence.
        self._until_wrong = specialised(
            _until_wrong, self._bench, frozen(costs.ravel(), np.float64), length, length
        )

    def run(self, weights: Floats, order: Longs, pinned: Longs) -> tuple[int, Longs]:
        """How many were right, and the last path. `pinned` has a label or -1 for each token."""
        bench = self._bench
        right = self._until_wrong(bench, frozen(weights, np.float64), order, pinned)
        return right, bench.path[0, : bench.length[1]].astype(np.int64)


@kernel
def _until_wrong(bench: _Bench, weights: Floats, order: Longs, pinned: Longs) -> int:
    course, states = bench.course, len(bench.owners)
    width, moves = course.values.shape[1], len(bench.columns.states)
    for a in range(states + 2):
        for b in range(states):
            cost = bench.barriers[a, b] - bench.linked * weights[moves + a * states + b]
            if a < states:
                bench.links.entries[a * width + b] = bench.trail.back.entries[b * width + a] = cost
            else:
                (course.first if a == states else course.last)[0, b] = cost
    for right, i in enumerate(order):
        start = bench.bounds[i]
        bench.length[1] = length = bench.bounds[i + 1] - start
        costs = course.values[:length]
        for t in range(length):
            label = pinned[t] if len(pinned) else -1
            for state in range(states):
                costs[t, state] = 0.0 if label < 0 or label == bench.owners[state] else INFINITY
        charge(bench.tokens, bench.columns, weights, start, costs)
        sweep(
            bench.ring,
            None,
            course,
            bench.links,
            False,
            costs,
            bench.no_counts,
            bench.cost,
            bench.work,
        )
        trace(bench.ring, bench.trail, bench.no_seeds, bench.path)
        for t in range(length):
            if 0 <= bench.answers[start + t] != bench.owners[bench.path[0, t]]:
                return right
    return len(order)
