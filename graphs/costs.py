"""A grid's per-pixel costs, which are read or computed a few rows at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Spare
from .scales import as_costs


class Costs(ABC):
    """An [H, W, K] volume of costs that need never exist all at once."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int, int]: ...

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The size of the data behind it, which is what a worker is sent."""

    @abstractmethod
    def crop(self, start: int, stop: int) -> "Costs":
        """Some of the rows, holding no more data than they need."""

    @abstractmethod
    def volume(self, spare: Spare) -> NDArray[Any]:
        """All the costs, as float32 or float64; never NaN or -inf. They may lie in `spare`."""

    @abstractmethod
    def at(self, labels: NDArray[np.int32]) -> NDArray[Any]:
        """The [H, W] costs of the given labels."""


@dataclass(frozen=True)
class StoredCosts(Costs):
    """A user's array, left in their memory and on their scale."""

    array: NDArray[Any]
    scale: str

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width, labels = self.array.shape
        return height, width, labels

    @property
    def nbytes(self) -> int:
        return self.array.nbytes

    def crop(self, start: int, stop: int) -> "StoredCosts":
        return StoredCosts(self.array[start:stop], self.scale)

    def volume(self, spare: Spare) -> NDArray[Any]:
        return as_costs(self.scale, self.array)

    def at(self, labels: NDArray[np.int32]) -> NDArray[Any]:
        if self.array.flags.c_contiguous:  # three times faster
            firsts = np.arange(0, self.array.size, self.array.shape[2]).reshape(labels.shape)
            return as_costs(self.scale, self.array.take(firsts + labels))
        return as_costs(self.scale, np.take_along_axis(self.array, labels[..., None], 2)[..., 0])
