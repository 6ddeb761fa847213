"""The examples of a `ChainCRF`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..graphs.arrays import dot, frozen
from ..graphs.chain.latent import restricted
from ..graphs.chain.steps import NONE, Steps
from ..graphs.factors import Flags, Floats, Longs
from ..protocols.chain.passes import posterior
from ..runtime.sharing import shares
from .attributes import Columns, Tokens, charge, credit, used_by
from .decoder import Decoder
from .interface import Decodable, Expectation
from .wiring import Wiring, steps_of

_SCORES_AT_ONCE = 1 << 19  # which stay in cache from one pass to the next


@dataclass
class Sentences(Decodable):
    model: Any
    wiring: Wiring
    bounds: Longs
    tokens: Tokens
    answers: Longs
    first: int = 0
    starts: Longs = field(init=False)

    def __post_init__(self) -> None:
        self.starts = self.bounds * (len(self.wiring.owners) + 16) ** 2

    def part(self, first: int, last: int) -> Any:
        """Without the model, whose names a worker has no use for."""
        start, stop = self.bounds[first], self.bounds[last]
        bounds, tokens = self.bounds[first : last + 1] - start, self.tokens.part(start, stop)
        return Sentences(None, self.wiring, bounds, tokens, self.answers[start:stop], first)

    def expected(self, weights: Floats, clamped: bool) -> Expectation:
        if clamped and self._observed:
            return Expectation(dot(weights, self._observed_counts), self._observed_counts)
        return self._expected(weights, clamped)

    @cached_property
    def _observed(self) -> bool:
        return len(self.wiring.owners) == self.wiring.allowed.shape[1] and -1 not in self.answers

    @cached_property
    def _observed_counts(self) -> Floats:
        size = len(self.wiring.columns.states) + self.wiring.barriers().size
        return self._expected(np.zeros(size), clamped=True).counts

    def _expected(self, weights: Floats, clamped: bool) -> Expectation:
        wiring, log_z, counts = self.wiring, 0.0, np.zeros(len(weights))
        (columns, places), moved = self._filled, wiring.move_weights(counts)
        credited = np.zeros(len(columns.states))
        for start, steps in self._chunks(weights):
            known = self.answers[start:][: steps.length]
            if clamped:
                total, marginals, moves = _clamped(steps, wiring.owners, known)
            else:
                total, marginals, moves = posterior(steps, tally=True)
            log_z += float(total.sum())
            credit(self.tokens, columns, np.ascontiguousarray(marginals), start, credited)
            if wiring.linked:
                moved[:-2] += moves[0]
                moved[-2:] += [marginals[end].sum(axis=0) for end in steps.ends()]
        counts[: len(places)] = credited[places]
        return Expectation(log_z, counts)

    @cached_property
    def _filled(self) -> tuple[Columns, Longs]:
        return self.wiring.columns.filled(len(self.wiring.owners))

    def _chunks(self, weights: Floats) -> Iterator[tuple[int, Steps]]:
        states, moves = len(self.wiring.owners), self.wiring.moves(weights)
        columns, places = self._filled
        filled = np.zeros(len(columns.states))
        filled[places] = weights[: len(places)]
        for first, last in shares(self.bounds, 1 + self.bounds[-1] * states // _SCORES_AT_ONCE):
            start = int(self.bounds[first])
            costs = np.zeros((self.bounds[last] - start, states))
            charge(self.tokens, columns, frozen(filled, np.float64), start, costs)
            yield (
                start,
                steps_of(self.bounds[first : last + 1] - start, costs, moves, self.first + first),
            )

    def known(self, i: int) -> Flags:
        return self._answer(i) >= 0

    def wrong(self, i: int, states: Longs) -> Flags:
        return np.asarray(self.known(i) & (self.wiring.owners[states] != self._answer(i)))

    def decode(self, weights: Floats, i: int, pinned: Flags) -> Longs:
        if self._observed and pinned.all():
            return self._answer(i)
        return self._decoder.run(weights, np.array([i]), np.where(pinned, self._answer(i), -1))[1]

    def first_mistake(self, weights: Floats, order: Longs) -> tuple[int, Longs] | None:
        found = self._decoder.run(weights, order, NONE)
        return found if found[0] < len(order) else None

    def features(self, i: int, states: Longs, sites: Flags) -> tuple[Longs, Floats]:
        wiring, (chosen,) = self.wiring, sites.nonzero()
        room = self.tokens.starts[self.bounds[i + 1]] - self.tokens.starts[self.bounds[i]]
        places, values = np.empty(room + len(states) + 1, np.int64), np.ones(room + len(states) + 1)
        found = used_by(
            self.tokens, wiring.columns, chosen + self.bounds[i], states[chosen], places, values
        )
        if wiring.linked:
            size, first = len(wiring.owners), len(wiring.columns.states)
            moves = (states[:-1] * size + states[1:])[sites[:-1] | sites[1:]].tolist()
            moves += [size * size + states[0]] * int(sites[0])
            moves += [size * (size + 1) + states[-1]] * int(sites[-1])
            places[found : found + len(moves)] = np.add(moves, first)
            found += len(moves)
        return places[:found], values[:found]

    def _answer(self, i: int) -> Longs:
        return self.answers[self.bounds[i] : self.bounds[i + 1]]

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.wiring, self.bounds, self.tokens, self.answers)


def _clamped(steps: Steps, owners: Longs, known: Longs) -> tuple[Floats, Floats, Floats]:
    """Where all labels are known, each step has only one label's states to sum over."""
    if (known < 0).any():
        return posterior(steps.given(known, owners), tally=True)
    log_z, narrow, blocks = posterior(restricted(steps, owners, known[None]), tally=True)
    labels, hidden = owners[-1] + 1, narrow.shape[1]
    marginals = np.zeros((len(known), labels, hidden))
    marginals[np.arange(len(known)), known] = narrow
    moves = blocks.reshape(labels, labels, hidden, hidden).swapaxes(1, 2)
    return log_z, marginals.reshape(-1, len(owners)), moves.reshape(1, len(owners), -1)
