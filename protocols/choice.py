"""Which semiring and which recurrence are exact and fastest for a model's pairwise terms."""

import numpy as np
from numpy.typing import NDArray

from ..graphs.grid import Coupling
from ..graphs.pairwise import Distance, Pairwise, Table
from .recurrences import (
    LARGEST_RESCALED_COUPLING,
    Band,
    Cones,
    Decay,
    Dense,
    Parabolas,
    Recurrence,
    Rescaled,
    Switch,
    WeightedDense,
)
from .semirings import LARGEST_SCALED_COUPLING, SCALED, LogDomain, MinSum, Scaled, Semiring

# Measured crossovers, as the first distance at which V reaches its cap.
_DECAY_BEATS_BAND = 4
_PARABOLAS_BEAT_BAND = 112


def min_sum(strength: float) -> MinSum:
    # Scaling every cost down changes no answer, so it must not shrink the residual either.
    return MinSum(unit=min(strength, 1.0) or 1.0)


def choose_semiring(coupling: Coupling, maximise: bool) -> Semiring:
    if maximise:
        return min_sum(coupling.strength)
    if coupling.hard or coupling.strength > LARGEST_SCALED_COUPLING:
        return LogDomain()
    return Scaled()


def choose_recurrence(
    pairwise: Pairwise, labels: int, coupling: Coupling, ring: Semiring
) -> Recurrence:
    """The recurrence for V, to be used with edge weights multiplied by `base_weight`."""
    gentle = not (coupling.hard or coupling.repels or coupling.strength > LARGEST_RESCALED_COUPLING)
    if isinstance(ring, LogDomain) and gentle:
        return Rescaled(_recurrence(pairwise, labels, coupling, SCALED))
    return _recurrence(pairwise, labels, coupling, ring)


def _recurrence(pairwise: Pairwise, labels: int, coupling: Coupling, ring: Semiring) -> Recurrence:
    if isinstance(pairwise, Table):
        costs = both_ways(pairwise)
        if coupling.weighted:
            return WeightedDense(costs)
        return Dense(np.exp(-costs) if isinstance(ring, Scaled) else costs)
    return distance_recurrence(pairwise, labels, coupling.repels, ring, np.float32)


def distance_recurrence(
    pairwise: Distance, labels: int, repels: bool, ring: Semiring, dtype: type[np.floating]
) -> Recurrence:
    profile = pairwise.profile(labels)
    cap, reach = float(profile[-1]), int(profile.argmax())
    if reach <= 1:
        return Switch(cap)
    if not repels:
        if isinstance(ring, MinSum) and pairwise.power == 1:
            return Cones(cap)
        if isinstance(ring, MinSum) and reach >= _PARABOLAS_BEAT_BAND:
            return Parabolas(cap)
        if pairwise.power == 1 and reach >= _DECAY_BEATS_BAND:
            return Decay(cap, reach)
    return Band(profile[: reach + 1].astype(dtype))


def base_weight(pairwise: Pairwise) -> float:
    return pairwise.weight if isinstance(pairwise, Distance) else 1.0


def least_cost(pairwise: Pairwise) -> float:
    """What is taken off every entry of V, so that float32 holds the differences that matter."""
    least = float(pairwise.costs.min()) if isinstance(pairwise, Table) else 0.0
    return least if least < np.inf else 0.0


def both_ways(table: Table) -> NDArray[np.float32]:
    """[b, a, 2]: V(a, b) and V(b, a), less `least_cost`."""
    costs = (table.costs - least_cost(table)).astype(np.float32)
    return np.ascontiguousarray(np.stack([costs.T, costs], axis=-1))
