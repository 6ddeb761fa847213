"""Two one-thread Ray workers on a geometric graph of a million variables with 8 states.

First against one thread, and then with a worker that is slowed at random moments.
"""

import time
from functools import partial

import numpy as np
from models import geometric_arrays, graph_of
from timing import ms, row, seconds, start_table

import beliefmesh as bm
from beliefmesh.protocols.schedules import SCHEDULES

SLOWDOWN, SPELL = 4, 0.25  # and the seconds between tosses of the coin
VICTIMS = {"Neither": (), "Always the same, half the time": (1, None), "One or the other": (0, 1)}


class Slowed(bm.Schedule):
    """Runs a schedule on a shard that takes four times as long during some spells."""

    def __init__(self, name, victims):
        self.inner, self.victims = SCHEDULES[name], victims
        self.free_running = self.inner.free_running

    def run(self, shard, link, round):
        return self.inner.run(SlowShard(shard, link.number, self.victims), link, round)


class SlowShard:
    def __init__(self, shard, number, victims):
        self.shard, self.number, self.victims = shard, number, victims

    def __getattr__(self, name):
        member = getattr(self.shard, name)
        return partial(self.slowly, member) if name in ("advance", "settle") else member

    def slowly(self, work, *arguments):
        """Sleeps until the clock is where the same work would have left it."""
        clock = time.time()
        answer = work(*arguments)
        left = time.time() - clock
        while left > 1e-6:
            spell = int(clock / SPELL)
            slow = self.victims and np.random.default_rng(spell).choice(self.victims) == self.number
            factor = SLOWDOWN if slow else 1
            step = min(left * factor, (spell + 1) * SPELL - clock + 1e-6)
            clock, left = clock + step, left - step / factor
        time.sleep(max(clock - time.time(), 0))
        return answer


def in_turn(solves, repeats):
    """Medians, taken in turn so that a drifting machine treats all alike."""
    return np.median([[seconds(solve) for solve in solves] for _ in range(repeats)], axis=0)


def scale(one, two):
    start_table(
        "Workers", "Run", "1 thread", "2 workers", "Speed-up", "Batches", "Bytes", "Waiting"
    )
    runs = {f"{n} iterations": {"tol": 0, "max_iterations": n} for n in (20, 100)}
    runs |= {f"`{name}`, to the tolerance": {"schedule": name} for name in ("settling", "async")}
    for name, options in runs.items():
        solves = [partial(solver.marginals, **options) for solver in (one, two)]
        _, last = (solve().trace[-1] for solve in solves)
        alone, spread = in_turn(solves, 3)
        waiting = np.mean([shard.wait / shard.seconds for shard in last.shards])
        traffic = sum(shard.batches for shard in last.shards), f"{last.bytes:,}", f"{waiting:.0%}"
        row(name, ms(alone), ms(spread), f"{alone / spread:.2f}x", *traffic)
    print(f"\n{two.plan()}")


def straggle(solver):
    def to_tolerance(name, victims):
        result = solver.marginals(schedule=Slowed(name, victims), max_iterations=1000)
        assert result.converged
        return max(shard.seconds for shard in result.trace[-1].shards)

    names = "loopy", "settling", "async"
    start_table("A slow worker", "Slowed", *names, "Sooner than loopy", "Than settling")
    for title, victims in VICTIMS.items():
        times = np.median(
            [[to_tolerance(name, victims) for name in names] for _ in range(3)], axis=0
        )
        row(title, *map(ms, times), *(f"{each / times[2]:.2f}x" for each in times[:2]))


if __name__ == "__main__":
    graph = graph_of(*geometric_arrays(10**6, 8))
    options = {"method": "bp", "threads": 1, "warm_start": False}
    with bm.Solver(graph, workers=2, **options) as workers:
        with bm.Solver(graph, **options) as thread:
            scale(thread, workers)
        straggle(workers)
