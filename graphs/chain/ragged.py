"""Arrays of several lengths, laid end to end."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import real_array, require
from ..columns import starts_of
from ..errors import ModelError
from ..factors import Longs


class Ragged(Sequence[NDArray[Any]]):
    """One array for each chain of a batch. `flat` has them all, and `starts` their bounds."""

    def __init__(self, flat: NDArray[Any], starts: Longs) -> None:
        self.flat, self.starts = flat, starts

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, index: Any) -> Any:
        i = range(len(self))[index]
        if isinstance(i, range):
            return [self[each] for each in i]
        return self.flat[self.starts[i] : self.starts[i + 1]]

    def __repr__(self) -> str:
        return f"Ragged({len(self):,} arrays, together of shape {self.flat.shape})"


def is_batch(value: Any, axes: int) -> bool:
    """Whether it holds several arrays of that many axes, rather than being one."""
    if isinstance(value, list | tuple) and value:
        return real_array(value[0], "the first chain").ndim == axes
    return isinstance(value, Ragged) or getattr(value, "ndim", 0) == axes + 1


def stacked(value: Any, name: str, axes: int, lengths: ArrayLike | None = None) -> Ragged:
    """From one array, a list of them, or a padded array. Padding is dropped unread.

    `lengths` cut one array into several, or say where the padding begins.
    """
    if isinstance(value, Ragged):
        flat, found = value.flat, np.diff(value.starts)
    elif isinstance(value, list | tuple) and is_batch(value, axes):
        parts = [real_array(part, f"{name} of chain {i}") for i, part in enumerate(value)]
        if lengths is not None and len({part.shape for part in parts}) == 1:
            return stacked(np.array(parts), name, axes, lengths)
        for i, part in enumerate(parts):
            if part.ndim != axes or part.shape[1:] != parts[0].shape[1:]:
                raise ModelError(f"{name} of chain {i} has shape {part.shape}, unlike chain 0")
        flat = np.concatenate([part for part in parts if len(part)] or parts)
        found = np.array([len(part) for part in parts])
    elif (flat := real_array(value, name)).ndim == axes:
        found = np.array([len(flat)]) if lengths is None else _lengths(lengths, 2**48)
        if found.sum() != len(flat):
            raise ModelError(f"{name} has {len(flat):,} steps, but {found.sum():,} are needed")
    elif flat.ndim == axes + 1:
        count, longest = flat.shape[:2]
        found = np.full(count, longest) if lengths is None else _lengths(lengths, longest)
        if len(found) != count:
            raise ModelError(f"{name} has {count:,} chains, but there are {len(found):,} lengths")
        flat = flat[np.arange(longest) < found[:, None]]
    else:
        raise ModelError(f"{name} needs {axes} axes, or one more for a batch, not {flat.ndim}")
    if lengths is not None and not np.array_equal(found, lengths):
        raise ModelError(f"{name} does not have the lengths {np.asarray(lengths)}")
    return Ragged(flat, starts_of(found))


def _lengths(value: ArrayLike, most: int) -> Longs:
    lengths = real_array(value, "lengths")
    if lengths.ndim != 1 or lengths.dtype.kind not in "iu":
        raise ModelError("lengths must be a list of whole numbers")
    require(
        (lengths >= 0) & (lengths <= most), lengths, "lengths", f"it must be from 0 to {most:,}"
    )
    return lengths.astype(np.int64)


def indices(array: NDArray[Any], name: str, count: int) -> Longs:
    """Checked to be from 0 to below `count`, or -1 for unknown."""
    if array.size and array.dtype.kind not in "iub":
        raise ModelError(f"{name} must be whole numbers, not {array.dtype}")
    if array.size and not -1 <= int(array.min()) <= int(array.max()) < count:
        rule = f"it must be from 0 to {count - 1}, or -1 for unknown"
        require((array >= -1) & (array < count), array, name, rule)
    return array.astype(np.int64, copy=False)


def symbol_sequences(value: Any, count: int, lengths: ArrayLike | None = None) -> Ragged:
    """Observations of `count` symbols."""
    if isinstance(value, np.ndarray) and value.shape[1:] == (1,) and len(value) > 1:
        raise ModelError(
            f"observations of shape {value.shape} may be one sequence or many; "
            "ravel them, or give a list of sequences"
        )
    seen = stacked(value, "observations", 1, lengths)
    return Ragged(indices(seen.flat, "observations", count), seen.starts)
