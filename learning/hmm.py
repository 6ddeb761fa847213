"""Hidden Markov models, of symbols or of vectors."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..graphs.arrays import frozen, real_array, require, require_finite, whole_number
from ..graphs.chain.chain import Chain
from ..graphs.chain.ragged import Ragged, indices, is_batch, stacked, symbol_sequences
from ..graphs.chain.steps import Steps
from ..graphs.errors import ModelError
from ..graphs.factors import Floats, Longs
from ..graphs.formats.conditionals import WRITTEN_ROW_TOLERANCE
from ..protocols.chain.passes import posterior
from .interface import Examples, Expectation, Generative

_LEAST_VARIANCE = 1e-6  # of the least that it starts with, so that no state collapses on a point


class _Markov(Generative):
    """The weights are the initial probabilities, the transitions, and then the emissions."""

    def __init__(self, initial: ArrayLike, transitions: ArrayLike, *tables: Floats) -> None:
        self.states = count = len(start := _distributions(initial, "initial", 1))
        tables = (start[None], _distributions(transitions, "transitions", 2), *tables)
        if tables[1].shape != (count, count) or len(tables[-1]) != count:
            raise ModelError(
                f"there are {count} states, but tables of shapes {[t.shape for t in tables]}"
            )
        self.weights = frozen(np.concatenate([each.ravel() for each in tables]), np.float64)
        sizes = [len(row) for each in tables for row in each]
        self.groups = np.repeat(np.arange(len(sizes)), sizes)

    @property
    def initial(self) -> Floats:
        return self.weights[: self.states]

    @property
    def transitions(self) -> Floats:
        return self.weights[self.states :][: self.states**2].reshape(self.states, -1)

    @property
    def _emitting(self) -> Floats:
        return self.weights[self.states * (self.states + 1) :]

    @abstractmethod
    def chain(self, observations: Any, lengths: ArrayLike | None = None) -> Chain:
        """One sequence or a batch, for the verbs."""

    @abstractmethod
    def _observed(self, observations: Any) -> Ragged: ...

    @abstractmethod
    def _emission_counts(self, seen: Ragged, steps: Steps, marginals: Floats) -> Floats: ...

    def examples(self, inputs: Any, answers: Any, inference: str) -> Examples:
        seen = self._observed(inputs)
        known = None
        if answers is not None:
            known = stacked(answers, "answers", 1, np.diff(seen.starts)).flat
            known = indices(known, "answers", self.states)
        return _Sequences(self, seen.starts * (self.states + 8) ** 2, seen, known)


class HMM(_Markov):
    """Probabilities: `initial` [K], `transitions` [K, K] and `emissions` [K, V] of V symbols."""

    def __init__(self, initial: ArrayLike, transitions: ArrayLike, emissions: ArrayLike) -> None:
        super().__init__(initial, transitions, _distributions(emissions, "emissions", 2))

    @classmethod
    def random(cls, states: int, symbols: int, seed: int = 0) -> Self:
        rng, states = np.random.default_rng(seed), whole_number(states, "states", 1)
        initial, transitions = _random_moves(rng, states)
        emissions = rng.dirichlet(np.ones(whole_number(symbols, "symbols", 1)), states)
        return cls(initial, transitions, emissions)

    @property
    def emissions(self) -> Floats:
        return self._emitting.reshape(self.states, -1)

    def chain(self, observations: Any, lengths: ArrayLike | None = None) -> Chain:
        return Chain.hmm(
            self.initial, self.transitions, self.emissions, observations, lengths=lengths
        )

    def _observed(self, observations: Any) -> Ragged:
        return symbol_sequences(observations, self.emissions.shape[1])

    def _emission_counts(self, seen: Ragged, steps: Steps, marginals: Floats) -> Floats:
        return steps.by_row(marginals)[:-1].T

    def record(self) -> dict[str, Any]:
        return {"states": self.states, "symbols": self.emissions.shape[1]}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        initial, transitions, emissions = _stored_tables(record, record["symbols"])
        return cls(initial, transitions, emissions)

    def __repr__(self) -> str:
        return f"HMM({self.states:,} states, {self.emissions.shape[1]:,} symbols)"


class GaussianHMM(_Markov):
    """Each state emits D independent numbers, with `means` and `variances` [K, D].

    A sequence is [T, D], with NaN for what is missing.
    """

    def __init__(
        self, initial: ArrayLike, transitions: ArrayLike, means: ArrayLike, variances: ArrayLike
    ) -> None:
        super().__init__(initial, transitions)
        centres, spreads = real_array(means, "means"), real_array(variances, "variances")
        if centres.ndim != 2 or len(centres) != self.states or spreads.shape != centres.shape:
            raise ModelError(f"means and variances must both be [{self.states}, D]")
        require_finite(centres, "means")
        require((spreads > 0) & (spreads < np.inf), spreads, "variances", "it must be above 0")
        self.weights = frozen(np.concatenate([self.weights, *centres, *spreads]), np.float64)
        self.least_variances = _LEAST_VARIANCE * spreads.min(axis=0)

    @classmethod
    def random(cls, states: int, observations: Any, seed: int = 0) -> Self:
        """With its means at some of the observations."""
        rng, states = np.random.default_rng(seed), whole_number(states, "states", 1)
        seen = _vectors(observations).flat
        if len(whole := np.unique(seen[~np.isnan(seen).any(axis=1)], axis=0)) < states:
            raise ModelError(f"{states} states need as many different, complete observations")
        spread = np.where(whole.var(axis=0) > 0, whole.var(axis=0), 1.0)
        means = rng.choice(whole, states, replace=False)
        return cls(*_random_moves(rng, states), means, np.tile(spread, (states, 1)))

    @property
    def means(self) -> Floats:
        return np.asarray(self._emitting.reshape(2, self.states, -1)[0])

    @property
    def variances(self) -> Floats:
        return np.asarray(self._emitting.reshape(2, self.states, -1)[1])

    def chain(self, observations: Any, lengths: ArrayLike | None = None) -> Chain:
        seen = self._observed(observations, lengths)
        costs = np.zeros((len(seen.flat), self.states))
        for x, mean, variance in zip(seen.flat.T, self.means.T, self.variances.T, strict=True):
            terms = np.square(x[:, None] - mean) * (0.5 / variance)
            terms += 0.5 * np.log(2 * np.pi * variance)
            terms[np.isnan(x)] = 0
            costs += terms
        batched = lengths is not None or is_batch(observations, 2)
        with np.errstate(divide="ignore"):
            moves, start = -np.log(self.transitions), -np.log(self.initial)
        return Chain(Ragged(costs, seen.starts) if batched else costs, moves, initial=start)

    def _observed(self, observations: Any, lengths: ArrayLike | None = None) -> Ragged:
        seen = _vectors(observations, lengths)
        if seen.flat.shape[1] != (size := self.means.shape[1]):
            raise ModelError(f"observations must be [T, {size}], not [T, {seen.flat.shape[1]}]")
        return seen

    def _emission_counts(self, seen: Ragged, steps: Steps, marginals: Floats) -> Floats:
        """[3, K, D] moments about the present means, so that no offset in the data cancels."""
        moments = np.empty((3, *self.means.shape))
        for d, x in enumerate(seen.flat.T):
            present = ~np.isnan(x) if np.isnan(x).any() else slice(None)
            weights, errors = marginals[present], x[present, None] - self.means[:, d]
            moments[0, :, d] = np.einsum("tk->k", weights)
            moments[1, :, d] = np.einsum("tk,tk->k", weights, errors)
            moments[2, :, d] = np.einsum("tk,tk,tk->k", weights, errors, errors)
        return moments

    def maximised(self, counts: Floats, pseudocount: float) -> Self:
        moves = super().maximised(counts, pseudocount).weights[: len(self.groups)]
        total, first, second = counts[len(moves) :].reshape(3, self.states, -1)
        reached = total > 1e-200
        shift, square = (each / np.where(reached, total, 1) for each in (first, second))
        spread = np.maximum(square - shift**2, self.least_variances)
        means, variances = self.means + shift * reached, np.where(reached, spread, self.variances)
        return self.with_weights(np.concatenate([moves, *means, *variances]))

    def record(self) -> dict[str, Any]:
        return {"states": self.states, "least_variances": self.least_variances.tolist()}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        least = np.array(record["least_variances"], float).ravel()
        require((least >= 0) & (least < np.inf), least, "least_variances", "it is no variance")
        initial, transitions, rest = _stored_tables(record, 2 * len(least))
        model = cls(initial, transitions, *rest.reshape(2, len(initial), -1))
        model.least_variances = least
        return model

    def __repr__(self) -> str:
        return f"GaussianHMM({self.states:,} states, {self.means.shape[1]:,} dimensions)"


@dataclass
class _Sequences(Examples):
    model: _Markov
    starts: Longs
    seen: Ragged
    known: Longs | None
    first: int = 0

    def part(self, first: int, last: int) -> Self:
        steps = slice(self.seen.starts[first], self.seen.starts[last])
        seen = Ragged(self.seen.flat[steps], self.seen.starts[first : last + 1] - steps.start)
        known = None if self.known is None else self.known[steps]
        return replace(
            self, starts=self.starts[first : last + 1], seen=seen, known=known, first=first
        )

    def expected(self, weights: Floats, clamped: bool) -> Expectation:
        model = self.model.with_weights(weights)
        steps = given = model.chain(self.seen).steps._replace(first=self.first)
        if self.known is not None:
            given = steps.given(self.known, np.arange(model.states))
        found = posterior(given, tally=True)
        counts = found.marginals[steps.ends()[0]].sum(axis=0), found.transitions
        emitted = model._emission_counts(self.seen, steps, found.marginals)
        return Expectation(float(found.log_z.sum()), np.concatenate([*counts, emitted], axis=None))


def _distributions(value: ArrayLike, name: str, axes: int) -> Floats:
    table = real_array(value, name).astype(np.float64)
    if table.ndim != axes or not table.size:
        raise ModelError(f"{name} must have {axes} axes, and not the shape {table.shape}")
    require(table >= 0, table, name, "a probability is not negative")
    sums = table.sum(axis=-1, keepdims=True)
    require(abs(sums - 1) <= WRITTEN_ROW_TOLERANCE, sums, f"the sum of {name}", "it must be 1")
    return np.asarray(table / sums)


def _random_moves(rng: np.random.Generator, states: int) -> tuple[Floats, Floats]:
    return np.full(states, 1 / states), rng.dirichlet(np.full(states, 10.0), states)


def _stored_tables(record: dict[str, Any], emitting: int) -> tuple[Floats, Floats, Floats]:
    """For `from_record`, where each state has that many weights besides those of its moves."""
    states, weights = whole_number(record["states"], "states", 1), record["weights"]
    if len(weights) != states * (1 + states + whole_number(emitting, "a state's weights", 1)):
        raise ModelError("its weights do not fit it")
    initial, transitions, rest = np.split(weights, [states, states * (1 + states)])
    return initial, transitions.reshape(states, -1), rest.reshape(states, -1)


def _vectors(observations: Any, lengths: ArrayLike | None = None) -> Ragged:
    seen = stacked(observations, "observations", 2, lengths)
    require(~np.isinf(seen.flat), seen.flat, "observations", "it must be finite, or NaN if missing")
    return Ragged(seen.flat.astype(np.float64, copy=False), seen.starts)
