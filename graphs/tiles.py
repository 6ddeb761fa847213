"""Costs that no process holds: each shard gets its own from a function, or from a .npy file."""

import mmap
import os
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Spare, real_array, whole_number
from .costs import ComputedCosts
from .errors import FormatError, ModelError, blaming
from .scales import as_costs, checked
from .storage.npy import DAMAGE

_SAMPLES = 64  # pixels by which a file is known again


@dataclass(frozen=True)
class Tiles(ComputedCosts):
    """A grid's `costs`, `log_potentials` or `potentials`, computed wherever they are needed.

    Args:
        function: from (rows, columns), two slices, to that tile's [rows, columns, K] array. It is
            called often, from several threads and processes, and must always give the same.
        size: (H, W, K)
    """

    function: Callable[[slice, slice], ArrayLike]
    size: tuple[int, int, int]
    scale: str = field(default="costs", repr=False, kw_only=True)
    top: int = field(default=0, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.function) or np.shape(self.size) != (3,):
            raise ModelError("Tiles takes a function of (rows, columns), and then (H, W, K)")
        size = tuple(whole_number(each, "each of H, W and K", least=1) for each in self.size)
        object.__setattr__(self, "size", size)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size

    @property
    def nbytes(self) -> int:
        return 0

    def reads(self, path: Path) -> bool:
        return isinstance(self.function, _File) and self.function.path.resolve() == path.resolve()

    def crop(self, start: int, stop: int) -> Tiles:
        height = min(stop, self.size[0]) - start
        return replace(self, size=(height, *self.size[1:]), top=self.top + start)

    def volume(self, spare: Spare) -> NDArray[Any]:
        return self.columns(0, self.size[1])

    def columns(self, left: int, right: int) -> NDArray[Any]:
        (height, width, labels), top = self.size, self.top
        right = min(right, width)
        with blaming(f"in the tile [{top}:{top + height}, {left}:{right}]"):
            given = self.function(slice(top, top + height), slice(left, right))
            tile, wanted = real_array(given, self.scale), (height, right - left, labels)
            if tile.shape != wanted:
                raise ModelError(f"{self.scale} must have shape {wanted}, not {tile.shape}")
            return as_costs(self.scale, checked(self.scale, tile))


def mapped_tiles(value: Any) -> Tiles | None:
    """For a path, or for the whole of a file that is mapped read-only and is still there."""
    if isinstance(value, str | os.PathLike):
        return _tiles_of(_map(Path(value)))
    whole = isinstance(value, np.memmap) and isinstance(value.base, mmap.mmap)
    if whole and value.mode == "r" and value.filename and value.ndim == 3 and value.size:
        try:
            same = _signature(_map(Path(value.filename))) == _signature(value)
        except FormatError:
            return None
        return _tiles_of(value) if same else None
    return None


class _File:
    """A tile function that travels as a path."""

    def __init__(self, array: Any) -> None:
        self.path, self._signature, self._array = Path(array.filename), _signature(array), array

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_array": None}

    def __call__(self, rows: slice, columns: slice) -> Any:
        if self._array is None:
            array = _map(self.path, "; every node must have it at that path")
            if _signature(array) != self._signature:
                raise FormatError(f"{self.path} is not the file that the grid was made from")
            self._array = array
        return self._array[rows, columns]


def _tiles_of(array: Any) -> Tiles:
    if array.ndim != 3 or not array.size:
        raise ModelError(f"{array.filename} must have shape [H, W, K], not {array.shape}")
    real_array(array, str(array.filename))
    return Tiles(_File(array), array.shape)


def _map(path: Path, hint: str = "") -> Any:
    try:
        return np.lib.format.open_memmap(path, "r")
    except OSError as error:
        raise FormatError(f"cannot read {path}: {error.strerror}{hint}") from None
    except DAMAGE as error:
        raise FormatError(f"cannot map {path} as a .npy file: {error}") from None


def _signature(array: Any) -> tuple[Any, ...]:
    places = np.linspace(0, array.size - 1, _SAMPLES).astype(np.int64)
    return array.shape, array.dtype.str, zlib.crc32(array.flat[places].tobytes())
