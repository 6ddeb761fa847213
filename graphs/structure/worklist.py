"""A first-in, first-out queue for compiled code, which holds each number at most once."""

from typing import NamedTuple

import numpy as np

from ..compiling import with_methods
from ..factors import Flags, Ints, Longs


@with_methods
class Worklist(NamedTuple):
    ring: Ints
    waiting: Flags
    ends: Longs  # the place of the first, and how many there are

    def backlog(self) -> int:
        return int(self.ends[1])

    def offer(self, number: int) -> None:
        if not self.waiting[number]:
            self.waiting[number] = True
            place = self.ends[0] + self.ends[1]
            self.ring[place - len(self.ring) * (place >= len(self.ring))] = number
            self.ends[1] += 1

    def take(self) -> int:
        number = self.ring[self.ends[0]]
        self.waiting[number] = False
        self.ends[0] = (self.ends[0] + 1) * (self.ends[0] + 1 < len(self.ring))
        self.ends[1] -= 1
        return int(number)


def worklist(size: int) -> Worklist:
    return Worklist(np.empty(size, np.int32), np.zeros(size, bool), np.zeros(2, np.int64))
