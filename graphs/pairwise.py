"""The cost V(a, b) that two neighbours pay for their labels."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from .arrays import real_number
from .errors import ModelError
from .scales import as_costs, checked, the_one_given


@dataclass(frozen=True)
class Distance:
    """V(a, b) = weight * min(|a - b| ** power, cap). A negative weight pushes labels apart."""

    weight: float
    cap: float | None = None
    power: ClassVar[int] = 1

    def __post_init__(self) -> None:
        real_number(self.weight, "weight")
        if self.cap not in (None, math.inf):
            real_number(self.cap, "cap", least=0)

    def profile(self, labels: int) -> NDArray[np.float64]:
        """V at the distances 0 to K - 1, before weighting."""
        cap = math.inf if self.cap is None else self.cap
        return np.minimum(np.arange(labels, dtype=np.float64) ** self.power, cap)

    def matrix(self, labels: int) -> NDArray[np.float64]:
        """V as a read-only [K, K] view that takes O(K) memory."""
        costs = self.weight * self.profile(labels)
        return sliding_window_view(np.concatenate([costs[:0:-1], costs]), labels)[::-1]


@dataclass(frozen=True)
class Potts(Distance):
    """V(a, b) = weight if a and b differ, else 0."""

    cap: float = field(default=1.0, init=False, repr=False)


@dataclass(frozen=True)
class TruncatedLinear(Distance):
    """V(a, b) = weight * min(|a - b|, cap); `cap=None` is no cap."""


@dataclass(frozen=True)
class TruncatedQuadratic(Distance):
    """V(a, b) = weight * min((a - b) ** 2, cap); `cap=None` is no cap."""

    power: ClassVar[int] = 2


class Table:
    """Any V(a, b) as a [K, K] array, where a is the label of the left or upper pixel."""

    def __init__(
        self,
        costs: ArrayLike | None = None,
        *,
        log_potentials: ArrayLike | None = None,
        potentials: ArrayLike | None = None,
    ) -> None:
        scale, value = the_one_given(costs, log_potentials, potentials)
        array = checked(scale, value)
        if array.ndim != 2 or array.shape[0] != array.shape[1]:
            raise ModelError(f"a Table's {scale} must be square, not of shape {array.shape}")
        self.costs: NDArray[np.float64] = as_costs(scale, array).astype(np.float64)
        self.costs.flags.writeable = False

    def matrix(self, labels: int) -> NDArray[np.float64]:
        if labels != len(self.costs):
            raise ModelError(f"the Table is for {len(self.costs)} labels but the grid has {labels}")
        return self.costs

    def __repr__(self) -> str:
        return f"Table({len(self.costs)}x{len(self.costs)})"


Pairwise = Distance | Table


def same_term(one: Pairwise, other: Pairwise) -> bool:
    if isinstance(one, Table) and isinstance(other, Table):
        return np.array_equal(one.costs, other.costs)
    return one == other
