"""What a trainer needs of a model: expected counts, and decoding."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from ..graphs.arrays import frozen
from ..graphs.factors import Flags, Floats, Longs

# How much of a model is in the loop: all of it, all but its constraints, or each site alone.
INFERENCES = ("constrained", "unconstrained", "local")


class Expectation(NamedTuple):
    log_z: float
    counts: Floats  # for a log-linear model, the gradient of log Z by its weights
    exact: bool = True

    @staticmethod
    def total(parts: Iterable[Expectation]) -> Expectation:
        parts = iter(parts)
        log_z, counts, exact = next(parts)
        for part in parts:
            log_z, counts, exact = log_z + part.log_z, counts + part.counts, exact and part.exact
        return Expectation(log_z, counts, exact)


class Trainable(ABC):
    """A model whose parameters are one flat array. Training makes a new one."""

    weights: Floats

    @abstractmethod
    def examples(self, inputs: Any, answers: Any, inference: str) -> Examples:
        """The data, checked and encoded."""

    def with_weights(self, weights: Floats) -> Self:
        twin = copy.copy(self)
        twin.weights = frozen(weights, np.float64)
        return twin

    @abstractmethod
    def record(self) -> dict[str, Any]:
        """All but its weights, as plain values."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """The record also has `weights`. Each size is checked against them before it is used."""


class Generative(Trainable):
    """For EM. Its first weights are probabilities, which sum to 1 in each of their `groups`."""

    groups: Longs

    def maximised(self, counts: Floats, pseudocount: float) -> Self:
        """Zeros stay zero, and a group that was never reached stays as it is."""
        weights, old = self.weights.copy(), self.weights[: len(self.groups)]
        seen = counts[: len(old)] + pseudocount * (old > 0)
        totals = np.bincount(self.groups, seen)[self.groups]
        np.divide(seen, totals, out=weights[: len(old)], where=totals > 0)
        return self.with_weights(weights)


class Examples(ABC):
    """Some training data. Each example has sites, such as words or pixels, that take states.

    Attributes:
        model: the one to train, which may have grown weights for what the data holds.
        starts: the running sum of the examples' work, in table entries.
    """

    model: Trainable
    starts: Longs

    def __len__(self) -> int:
        return len(self.starts) - 1

    @abstractmethod
    def part(self, first: int, last: int) -> Self:
        """Some of them, to be held by a thread or a worker."""

    @abstractmethod
    def expected(self, weights: Floats, clamped: bool) -> Expectation:
        """Over all assignments, or if `clamped` over those that agree with the answers."""


class Decodable(Examples):
    """For training on mistakes."""

    decoded_exactly = True  # so far

    @abstractmethod
    def known(self, i: int) -> Flags:
        """The sites that have an answer."""

    @abstractmethod
    def decode(self, weights: Floats, i: int, pinned: Flags) -> Longs:
        """The best states that are right at those sites."""

    @abstractmethod
    def wrong(self, i: int, states: Longs) -> Flags:
        """The sites at which they differ from the answer."""

    @abstractmethod
    def features(self, i: int, states: Longs, sites: Flags) -> tuple[Longs, Floats]:
        """The weights, and their counts, in the factors that touch those sites."""

    def first_mistake(self, weights: Floats, order: Longs) -> tuple[int, Longs] | None:
        """The place in `order` of the first example that is decoded wrongly, and how."""
        for place, i in enumerate(order):
            states = self.decode(weights, i, np.zeros_like(self.known(i)))
            if self.wrong(i, states).any():
                return place, states
        return None
