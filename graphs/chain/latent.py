"""Chains whose labels each own several hidden states."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import real_array
from ..errors import ModelError
from ..factors import Floats, Longs
from .chain import Chain
from .steps import Steps


class LatentChain:
    """A label sequence weighs as much as all its hidden paths together.

    Args:
        labels: [K] the label, from 0, of each hidden state.
        The others are those of `hidden`, the `Chain` of hidden states, which has no segments.
    """

    family: ClassVar = "chains"

    def __init__(
        self, costs: Any = None, transitions: Any = None, *, labels: ArrayLike, **rest: Any
    ) -> None:
        self.hidden = Chain(costs, transitions, **rest)
        if self.hidden.segments is not None:
            raise ModelError("a LatentChain cannot have segments")
        owners = real_array(labels, "labels")
        if owners.shape != (self.hidden.states,) or owners.dtype.kind not in "iu":
            raise ModelError(f"labels must be {self.hidden.states} whole numbers, one a state")
        used = np.unique(owners)
        if used[0] != 0 or used[-1] != len(used) - 1:
            raise ModelError(f"labels must run from 0 with none left out, not {used}")
        self.labels: Longs = owners.astype(np.int64)

    def __repr__(self) -> str:
        return f"Latent{repr(self.hidden)[:-1]}, {self.labels.max() + 1} labels)"


def members(labels: Longs) -> Longs:
    """[L, H]: each label's states, padded with -1."""
    sizes = np.bincount(labels)
    table = np.full((len(sizes), sizes.max()), -1)
    table[np.arange(sizes.max()) < sizes[:, None]] = np.argsort(labels, kind="stable")
    return table


def restricted(steps: Steps, owners: Longs, sequences: Longs) -> Steps:
    """The hidden paths of some label sequences, as chains of only H states.

    `sequences` is [n, N]: n labels for every step. The n batches follow one another.
    """
    owned = members(owners)
    (labels, hidden), count = owned.shape, steps.length
    scores: Floats = np.where(owned < 0, np.inf, steps.costs()[:, owned])
    blocks = steps.matrices()[:, owned[:, None, :, None], owned[None, :, None, :]]
    tables = np.roll(sequences, 1, axis=1) * labels + sequences
    if len(steps.tables):
        tables += steps.tables * labels**2
    starts = (steps.starts[:-1] + count * np.arange(len(sequences))[:, None]).ravel()
    ends = np.append(sequences, 0)  # for a last chain that is empty
    starts = np.append(starts, sequences.size)
    return Steps(
        starts,
        scores.reshape(-1, hidden),
        1.0,
        (np.arange(count) * labels + sequences).ravel(),
        blocks.reshape(-1, hidden, hidden),
        tables.ravel(),
        steps.initial[0, owned[ends[starts[:-1]]]],
        steps.final[0, owned[ends[starts[1:] - 1]]],
        hidden,
        first=steps.first,
    )
