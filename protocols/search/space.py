"""What a search explores, and what it has found."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.factors import Flags, Floats, Ints

States = NDArray[Any]  # [count, width]: each state is a row of whole numbers

_ROUNDING = 1e-12


class Moves(NamedTuple):
    """Move i takes `actions[i]` from the state in row `sources[i]` of a batch to `states[i]`."""

    sources: NDArray[Any]
    actions: NDArray[Any]  # whole numbers, by which the answer names its moves
    states: States
    costs: Floats


class StateSpace(ABC):
    """Paths lead from `start` to a goal, and the cheapest is wanted. Equal rows are one state.

    Attributes:
        start: one row of whole numbers.
        start_cost: what every path costs before its first move.
        layered: whether all paths to a state have as many moves. A beam then forgets old states.
        depth: the most moves in a path, or 0 if unknown. A beam then saves memory for its end.
        batch: the most states that are expanded at once.
    """

    start: Any
    start_cost: float = 0.0
    layered: bool = False
    depth: int = 0
    batch: int = 4096

    @abstractmethod
    def expand(self, states: States) -> Moves:
        """Every move from each of the states."""

    @abstractmethod
    def is_goal(self, states: States) -> Flags:
        """Paths end at the first goal that they reach."""

    def estimate(self, states: States) -> Floats:
        """At most the cost from each state to a goal, or else no bound or proof holds."""
        return np.zeros(len(states))

    def expand_within(self, states: States, budgets: Floats) -> Moves:
        """May leave out a move whose cost and new estimate add up to its source's budget."""
        return self.expand(states)

    def answer(self, actions: Ints) -> Ints:
        """What to keep of a path to a goal."""
        return actions


class Best:
    """The `count` cheapest answers so far. No other costs less than `bound`.

    Costs count as tied if they differ by rounding: relative to themselves, or to `unit`.
    """

    def __init__(self, count: int = 1, unit: float = 0.0) -> None:
        self.count, self._unit = count, unit
        self.costs: dict[bytes, float] = {}  # by answer, cheapest first
        self.bound, self.worst = -math.inf, math.inf

    @property
    def least(self) -> float:
        return next(iter(self.costs.values()), math.inf)

    @property
    def answers(self) -> list[Ints]:
        return [np.frombuffer(answer, np.int32) for answer in self.costs]

    @property
    def ceiling(self) -> float:
        """Only what costs less than this is of any use."""
        tie = _ROUNDING * max(abs(self.worst), self._unit)
        return self.worst - tie if self.worst < math.inf else math.inf

    @property
    def proved(self) -> bool:
        return self.bound >= self.ceiling

    @property
    def gap(self) -> float:
        return 0.0 if self.proved else self.worst - self.bound

    def offer(self, found: Iterable[tuple[Ints, float]]) -> None:
        self.costs.update((answer.tobytes(), cost) for answer, cost in found if cost < math.inf)
        ranked = sorted(self.costs.items(), key=lambda item: item[1])[: self.count]
        self.costs = dict(ranked)
        self.worst = ranked[-1][1] if len(ranked) == self.count else math.inf

    def raise_bound(self, bound: float) -> None:
        """`bound` is the least that any path which is still unexplored can cost."""
        self.bound = min(max(self.bound, bound), self.worst)
