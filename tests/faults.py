"""Models that take a while, and ways to harm a run at a chosen moment."""

import os
import signal
from pathlib import Path

import numpy as np
from graph_oracles import random_pairwise

import beliefmesh as bm
from beliefmesh.protocols.schedules import SCHEDULES


def gentle_grid(seed=0, shape=(200, 48, 4)):
    """Its couplings are weak enough that sum-product has one fixed point."""
    return bm.Grid(np.random.default_rng(seed).random(shape), bm.Potts(0.6))


def stubborn_grid(seed=0, shape=(200, 48, 6)):
    """Min-sum does not converge on it, so "auto" adapts and keeps an early answer."""
    return bm.Grid(4 * np.random.default_rng(seed).random(shape), bm.TruncatedLinear(1.5, 3))


def gentle_graph():
    return random_pairwise(2000, 3, strength=0.3)


class Faulty(bm.Schedule):
    """A built-in schedule, under which one shard calls `fault` in the first round after `done`.

    A file marks that it has, since the shard's next process must not. Without one it always does.
    """

    def __init__(self, name, fault, mark=None, done=8, shard=1):
        self.inner, self.fault, self.mark, self.done, self.shard = (
            SCHEDULES[name],
            fault,
            mark,
            done,
            shard,
        )
        for attribute in "by_factor", "damping", "free_running":
            setattr(self, attribute, getattr(self.inner, attribute))

    @property
    def name(self):
        return self.inner.name

    def run(self, shard, link, round):
        due = link.number == self.shard and round.done >= self.done
        if due and not (self.mark and Path(self.mark).exists()):
            if self.mark:
                Path(self.mark).write_text(str(os.getpid()))
            self.fault()
        return self.inner.run(shard, link, round)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def exhaust():
    np.empty(1 << 60, np.uint8)


def press_ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


class Crash(Exception):
    pass


def crash():
    raise Crash
