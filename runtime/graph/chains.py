"""Gibbs chains, and the threads that advance them."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np

from ...graphs.arrays import aligned_empty
from ...graphs.factors import Ints
from ...graphs.lanes import WIDTH
from ...protocols.gibbs.layout import Blueprint, Layout, Singles
from ...protocols.gibbs.sweep import Bundle, resample
from ...protocols.graph.decoding import best_states

EFFORT_PER_THREAD = 1 << 19  # less is done sooner than it is handed over
_EFFORT_PER_CALL = 1 << 25  # between looks at the clock
_EXACT_ENOUGH = 2048  # terms in a float32 sum, after which it is set aside and begun again

_Span = tuple[Bundle, int, int]  # and its sites


class Chains:
    """Close it to end its threads. Spare lanes of the last bundle run chains that nobody reads."""

    def __init__(self, blueprint: Blueprint, count: int, seed: int, threads: int) -> None:
        problem, bundles = blueprint.problem, -(-count // WIDTH)
        self.layout, colours = blueprint.lay_out()
        self.count, self.sweeps, self._effort = count, 0, blueprint.effort
        self._states = aligned_empty(bundles, len(problem.sizes), WIDTH)
        self._states[:] = best_states(problem, problem.unary)[0][:, None]
        self.sums = aligned_empty(bundles, blueprint.entries, WIDTH)  # cleared by either start
        self._bundles = [
            Bundle(self._states[n], self.sums[n], n * WIDTH, seed) for n in range(bundles)
        ]
        sites = len(self.layout.sites)
        self._whole = [(bundle, 0, sites) for bundle in self._bundles]
        self._colours = [self._cut(*ends, threads) for ends in pairwise(colours.tolist())]
        most = max(map(len, self._colours), default=0)
        if bundles % threads == 0 or most <= bundles:
            self._colours = []  # whole bundles keep the threads as busy, and never wait
        self._rooms = [aligned_empty(blueprint.room, WIDTH) for _ in range(min(threads, most))]
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="beliefmesh")

    @staticmethod
    def bytes(blueprint: Blueprint, count: int, longest: int) -> int:
        """For stretches of up to `longest` sweeps."""
        sums = blueprint.entries * (1 + (longest > _EXACT_ENOUGH))
        return 4 * WIDTH * -(-count // WIDTH) * (len(blueprint.problem.sizes) + sums)

    def close(self) -> None:
        self._pool.shutdown()

    def scatter(self) -> None:
        """Draw each site uniformly from its possible states: a sweep without costs or links."""
        flat = np.where(self.layout.unary < np.inf, np.float32(0), self.layout.unary)
        bare = self.layout._replace(unary=flat, links=np.zeros_like(self.layout.links))
        self._run(bare, self._whole, -1, 1)
        self.sums.fill(0)

    def start_from(self, starts: list[Ints]) -> None:
        """If they are too few, they are used again."""
        for chain in range(len(self._bundles) * WIDTH):
            self._states[chain // WIDTH, :, chain % WIDTH] = starts[chain % len(starts)]
        self.sums.fill(0)

    def read(self, out: Ints) -> None:
        """Copy the states of the first chains into the rows of `out`."""
        for first, states in zip(range(0, len(out), WIDTH), self._states, strict=False):
            out[first : first + WIDTH] = states.T[: len(out) - first]

    def advance(self, sweeps: int, carry_on: Callable[[], bool]) -> int:
        """Add to `sums`. Returns the sweeps done: all, or at least one if it is told to stop."""
        step = max(1, min(_EXACT_ENOUGH, _EFFORT_PER_CALL // (self._effort * self.count // 16 + 1)))
        done = pending = 0
        aside: Singles | None = None
        while done < sweeps and (not done or carry_on()):
            if pending >= max(_EXACT_ENOUGH, math.isqrt(sweeps)):
                aside = self.sums.copy() if aside is None else np.add(aside, self.sums, out=aside)
                self.sums.fill(0)
                pending = 0
            self._sweep(now := min(step, sweeps - done))
            done, pending = done + now, pending + now
        if aside is not None:
            self.sums += aside
        return done

    def _sweep(self, sweeps: int) -> None:
        if not self._colours:
            self._run(self.layout, self._whole, self.sweeps, sweeps)
        for sweep in range(self.sweeps, self.sweeps + sweeps) if self._colours else ():
            for spans in self._colours:
                self._run(self.layout, spans, sweep, 1)
        self.sweeps += sweeps

    def _cut(self, start: int, stop: int, threads: int) -> list[_Span]:
        pieces = max(1, min(threads, self._worth(stop - start)))
        cuts = [start + (stop - start) * n // pieces for n in range(pieces + 1)]
        return [(bundle, *ends) for ends in pairwise(cuts) for bundle in self._bundles]

    def _worth(self, updates: int) -> int:
        """How many threads so many updates of one site can keep busy."""
        return self._effort * updates // (EFFORT_PER_THREAD * max(len(self.layout.sites), 1))

    def _run(self, layout: Layout, spans: list[_Span], done: int, sweeps: int) -> None:
        """The spans must not feel each other."""
        updates = sweeps * sum(stop - start for _, start, stop in spans)
        threads = min(len(self._rooms), len(spans), max(1, self._worth(updates)))

        def work(thread: int) -> None:
            for bundle, start, stop in spans[thread::threads]:
                resample(layout, bundle, self._rooms[thread], start, stop, done, sweeps)

        others = [self._pool.submit(work, thread) for thread in range(1, threads)]
        if threads:
            work(0)
        for other in others:
            other.result()
