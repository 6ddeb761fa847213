"""Hidden Markov models and linear-chain CRFs, alone or in a batch."""

import numbers
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import real_array
from ..errors import ModelError, blaming
from ..factors import Floats, Longs
from ..pairwise import Distance, Pairwise, Table
from ..scales import as_costs, checked, the_one_given
from .ragged import Ragged, indices, is_batch, stacked, symbol_sequences
from .steps import NONE, Steps


class Chain:
    """A path through K states, scored at each step and by each transition.

    Give exactly one of `costs`, `log_potentials` and `potentials`; the other arrays are on the
    same scale.

    Args:
        costs: [T, K]. For a batch, a list of those, or [B, T, K], or all of them end to end.
        transitions: [K, K], from the row's state to the column's; [T - 1, K, K] for each step,
            or a batch of those; or a `Potts`, `TruncatedLinear` or `TruncatedQuadratic`.
        lengths: of the chains of a padded or end-to-end batch.
        observations: [T] symbols or a batch of them, with -1 for none. The first array is then
            [V, K], with a row for each symbol.
        initial, final: [K] scores of the first and the last state.
        segments: makes it semi-Markov, with transitions only between segments. [D, K] scores a
            segment by its length, from 1, and its state; [T, D, K] also by its first step.
    """

    family: ClassVar = "chains"

    def __init__(
        self,
        costs: Any = None,
        transitions: ArrayLike | Pairwise | None = None,
        *,
        log_potentials: Any = None,
        potentials: Any = None,
        lengths: ArrayLike | None = None,
        observations: Any = None,
        initial: ArrayLike | None = None,
        final: ArrayLike | None = None,
        segments: Any = None,
    ) -> None:
        self.scale, value = the_one_given(costs, log_potentials, potentials)
        self.symbols: int | None = None
        self._move_starts: Longs | None = None
        self._homogeneous = True
        if observations is None:
            self.batched = lengths is not None or is_batch(value, 2)
            unary = stacked(value, self.scale, 2, lengths)
            starts, rows, scores = unary.starts, NONE, self._checked(unary)
        else:
            self.batched = lengths is not None or is_batch(observations, 1)
            scores = self._table(value)
            self.symbols = len(scores) - 1
            seen = symbol_sequences(observations, self.symbols, lengths)
            starts, rows = seen.starts, seen.flat
        self.lengths, self.states = np.diff(starts), scores.shape[1]
        if not self.states:
            raise ModelError("a chain needs at least one state")
        self.steps = Steps(
            starts,
            scores,
            -1.0 if self.scale == "log_potentials" and observations is None else 1.0,
            rows,
            *self._transitions(transitions, starts),
            self._end(initial, "initial"),
            self._end(final, "final"),
            self.states,
        )
        self.segments = None if segments is None else self._segments(segments)

    @classmethod
    def hmm(
        cls,
        initial: ArrayLike,
        transitions: ArrayLike,
        emissions: ArrayLike,
        observations: Any,
        **rest: Any,
    ) -> Chain:
        """From probabilities, where `emissions` is [K, V]."""
        table = real_array(emissions, "emissions").T
        return cls(
            None, transitions, potentials=table, observations=observations, initial=initial, **rest
        )

    def known(self, evidence: Any, count: int) -> Longs:
        """[N] from {step: state}, or from a state or -1 for each step, in the form of the chain."""
        if not isinstance(evidence, Mapping):
            return indices(stacked(evidence, "evidence", 1, self.lengths).flat, "evidence", count)
        if self.batched:
            raise ModelError("evidence for a batch is a state or -1 for each step of each chain")
        known = np.full(self.steps.length, -1)
        for step, state in evidence.items():
            for name, value, limit in ("step", step, len(known)), ("state", state, count):
                if not isinstance(value, numbers.Integral) or not 0 <= int(value) < limit:
                    raise ModelError(f"evidence has the {name} {value!r}, not one below {limit}")
            known[step] = state
        return known

    def like_transitions(self, tables: Floats) -> Any:
        """[M, K, K] in the form that the transitions were given."""
        if self._move_starts is not None:
            return Ragged(tables[: self._move_starts[-1]], self._move_starts)
        return tables[0] if self._homogeneous else tables[: self.lengths.max(initial=1) - 1]

    def as_costs(self, value: Any, name: str) -> Floats:
        """From the chain's own scale."""
        with blaming(name):
            return as_costs(self.scale, checked(self.scale, value)).astype(np.float64)

    def _checked(self, unary: Ragged) -> Floats:
        """Not copied if it need not be."""
        try:
            array = checked(self.scale, unary.flat)
        except ModelError:
            for number, each in enumerate(unary if self.batched else ()):
                self.as_costs(each, f"chain {number}")
            raise
        array = as_costs(self.scale, array) if self.scale == "potentials" else array
        return array.astype(np.float64, copy=False)

    def _table(self, value: Any) -> Floats:
        """With a last row, for -1, that says nothing."""
        if (table := self.as_costs(value, "the symbols' scores")).ndim != 2:
            raise ModelError(f"with observations, {self.scale} must be [V, K], not {table.shape}")
        return np.pad(table, [(0, 1), (0, 0)])

    def _transitions(self, value: Any, starts: Longs) -> tuple[Floats | Distance, Longs]:
        if value is None:
            raise ModelError("a chain needs transitions=")
        if isinstance(value, Distance):
            return value, NONE
        moves, tables = np.maximum(self.lengths - 1, 0), NONE
        if isinstance(value, Table):
            costs = value.costs[None]
        elif is_batch(value, 3):
            batch = stacked(value, "transitions", 3, moves)
            costs = self.as_costs(batch.flat, "transitions")
            self._move_starts = batch.starts
            skipped = np.repeat((starts - batch.starts)[:-1], self.lengths)
            tables = np.arange(-1, starts[-1] - 1) - skipped
        elif (costs := self.as_costs(value, "transitions")).ndim == 3:
            if len(costs) != (needed := moves.max(initial=0)):
                raise ModelError(f"transitions has {len(costs):,} tables for {needed:,} moves")
            self._homogeneous = False
            tables = np.arange(-1, starts[-1] - 1) - np.repeat(starts[:-1], self.lengths)
        else:
            costs = costs[None]
        if costs.shape[1:] != (square := (self.states, self.states)):
            raise ModelError(f"transitions must be of shape {square}, not {costs.shape[1:]}")
        return (costs, np.maximum(tables, 0)) if len(costs) else (np.zeros((1, *square)), NONE)

    def _end(self, value: ArrayLike | None, name: str) -> Floats:
        costs = np.zeros(self.states) if value is None else self.as_costs(value, name)
        if costs.shape != (self.states,):
            raise ModelError(f"{name} must be of shape ({self.states},), not {costs.shape}")
        return costs[None]

    def _segments(self, value: Any) -> Floats:
        """[D, K] or [N, D, K]"""
        if is_batch(value, 3) or real_array(value, "segments").ndim == 3:
            value = stacked(value, "segments", 3, self.lengths).flat
        costs = self.as_costs(value, "segments")
        if costs.ndim < 2 or costs.shape[-1] != self.states or not costs.shape[-2]:
            raise ModelError(f"segments must be [D, K] or [T, D, K], not {costs.shape}")
        return costs

    def __repr__(self) -> str:
        batch = f"{len(self.lengths):,} chains with " * self.batched
        return f"Chain({batch}{self.steps.length:,} steps of {self.states:,} states)"
