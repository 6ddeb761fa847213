"""The 4-connected grid model."""

import copy
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import Spare, distinct, frozen, real_array, require, require_finite, row_chunks
from .compiling import kernel
from .costs import Costs, StoredCosts
from .errors import ModelError, TooLarge
from .intensities import StepWeights
from .pairwise import Distance, Pairwise, Table
from .scales import checked, the_one_given
from .tiles import Tiles, mapped_tiles

MAX_LABELS = 1 << 16
MAX_ROW_ENTRIES = (1 << 31) - 1  # kernels index within a row by int32
MAX_COUPLING = 1e30
FREE = -1

Volume = ArrayLike | Costs | os.PathLike[str]
Weights = tuple[NDArray[Any], NDArray[Any]]
Evidence = Mapping[tuple[int, int], int] | ArrayLike


class Coupling(NamedTuple):
    """What the pairwise terms of a whole grid have in common; it decides which kernels apply."""

    strength: float  # the widest range of finite costs on any one edge
    repels: bool  # some edge has a negative weight
    hard: bool  # the table forbids some pair of labels
    weighted: bool  # there are edge weights


class Grid:
    """A Markov random field on an H x W grid, with the energy

        sum over pixels p of costs[p, label(p)] + sum over neighbours of w * V(label(p), label(q))

    and probability proportional to exp(-energy). Arrays are not copied and never changed.

    Args:
        costs: [H, W, K], where +inf forbids a label. Or give `log_potentials` or `potentials`.
            Each may be `Tiles` or a .npy file, which the shards then read for themselves.
        pairwise: V, as `Potts`, `TruncatedLinear`, `TruncatedQuadratic` or `Table`.
        edge_weights: w, as (vertical [H - 1, W], horizontal [H, W - 1]). 0 removes an edge.
        clamped: pixels with a fixed label, as {(row, column): label} or [H, W] with -1 for free.
    """

    family: ClassVar = "discrete"

    def __init__(
        self,
        costs: Volume | None = None,
        pairwise: Pairwise | None = None,
        *,
        log_potentials: Volume | None = None,
        potentials: Volume | None = None,
        edge_weights: tuple[ArrayLike, ArrayLike] | StepWeights | None = None,
        clamped: Evidence | None = None,
    ) -> None:
        self.unary = _unary(*the_one_given(costs, log_potentials, potentials))
        if not isinstance(pairwise, Distance | Table):
            raise ModelError(
                "pairwise must be Potts, TruncatedLinear, TruncatedQuadratic or Table, "
                f"not {type(pairwise).__name__}"
            )
        self.pairwise: Pairwise = pairwise
        self._edges = None if edge_weights is None else _weights(edge_weights, self.shape)
        self.clamped = None if clamped is None else _clamps(clamped, self.shape, "clamped")
        self.coupling = _coupling(pairwise, self._edges, self.shape[2])
        self._matrix = pairwise.matrix(self.shape[2])

    @property
    def shape(self) -> tuple[int, int, int]:
        """(H, W, K)"""
        return self.unary.shape

    @property
    def edge_weights(self) -> Weights | None:
        if isinstance(self._edges, StepWeights):
            self._edges = self._edges.arrays()
        return self._edges

    @property
    def nbytes(self) -> int:
        """The size of the arrays behind the model."""
        arrays = [
            self.unary,
            self.clamped,
            *(self._edges if isinstance(self._edges, tuple) else ()),
        ]
        return sum(array.nbytes for array in arrays if array is not None)

    @property
    def costs(self) -> NDArray[Any]:
        """The [H, W, K] costs, clamps included. A computed volume is built in full."""
        return self.volume(None)

    def volume(self, spare: Spare) -> NDArray[Any]:
        """`costs`, which may be computed into `spare`."""
        volume = self.unary.volume(spare)
        if self.clamped is not None and (fixed := self.clamped != FREE).any():
            volume = volume.copy()
            allowed = self.clamped[fixed][:, None] == np.arange(self.shape[2])
            volume[fixed] = np.where(allowed, volume[fixed], np.inf)
        return volume

    def replace(self, **changes: Any) -> Grid:
        """A grid like this one, with some of the constructor's arguments changed."""
        kept: dict[str, Any] = {
            "pairwise": self.pairwise,
            "edge_weights": self._edges,
            "clamped": self.clamped,
        }
        if not changes.keys() & {"costs", "log_potentials", "potentials"}:
            # A stored array is checked again, in case it was changed in place.
            unary = self.unary
            scale = unary.scale if isinstance(unary, StoredCosts | Tiles) else "costs"
            kept[scale] = unary.array if isinstance(unary, StoredCosts) else unary
        return Grid(**(kept | changes))

    def observe(self, evidence: Evidence) -> Grid:
        """This grid with more pixels clamped."""
        clamps = _clamps(evidence, self.shape, "evidence")
        if self.clamped is not None:
            agree = (clamps == FREE) | (self.clamped == FREE) | (clamps == self.clamped)
            require(agree, clamps, "evidence", "the grid clamps that pixel to another label")
            clamps = np.maximum(clamps, self.clamped)
        observed = copy.copy(self)
        observed.clamped = clamps
        return observed

    def crop(self, start: int, stop: int) -> Grid:
        """Rows `start` to `stop`, with the whole grid's `coupling`."""
        part = copy.copy(self)
        part.unary = self.unary.crop(start, stop)
        if isinstance(self._edges, StepWeights):
            part._edges = self._edges.crop(start, stop)
        elif self._edges is not None:
            vertical, horizontal = self._edges
            part._edges = vertical[start : stop - 1], horizontal[start:stop]
        if self.clamped is not None:
            part.clamped = self.clamped[start:stop]
        return part

    def window(self, top: int, left: int, side: int) -> Grid:
        """A grid of its own on the square from that pixel, or on what of it lies inside."""
        band, right = self.crop(top, top + side), left + side
        weights = band.edge_weights and (
            band.edge_weights[0][:, left:right],
            band.edge_weights[1][:, left : right - 1],
        )
        clamped = None if band.clamped is None else band.clamped[:, left:right]
        costs = band.unary.columns(left, right)
        return Grid(costs, self.pairwise, edge_weights=weights, clamped=clamped)

    def energy(self, labels: ArrayLike) -> float:
        """The energy of an [H, W] labelling, summed in float64; inf if it is forbidden."""
        labels = _labels(labels, self.shape, "labels", least=0)
        return math.fsum(self.row_energies(labels))

    def row_energies(self, labels: NDArray[np.int32]) -> NDArray[np.float64]:
        """For valid labels, the energy of each row with the edges that join it to the row above."""
        energies = np.empty(len(labels))
        for start, stop in row_chunks(0, len(labels), 4 * self.shape[1]):
            top = max(start - 1, 0)
            part, chosen = self.crop(top, stop), frozen(labels[top:stop], np.int32)
            unary = part.unary.at(chosen)
            if part.clamped is not None:
                unary = np.where((part.clamped == FREE) | (part.clamped == chosen), unary, np.inf)
            sums = unary.sum(axis=1, dtype=np.float64)
            vertical, horizontal = (
                (frozen(weights, np.float64) for weights in part.edge_weights)
                if part.edge_weights
                else (None, None)
            )
            _add_edge_energies(self._matrix, chosen, vertical, horizontal, sums)
            energies[start:stop] = sums[start - top :]
        return energies

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_matrix": None}  # pickling would expand the view to K * K

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._matrix = self.pairwise.matrix(self.shape[2])

    def __copy__(self) -> Grid:
        twin = object.__new__(Grid)
        vars(twin).update(vars(self))
        return twin

    def __repr__(self) -> str:
        height, width, labels = self.shape
        return f"Grid({height}x{width} pixels, {labels} labels, {self.pairwise})"


@kernel
def _add_edge_energies(
    matrix: NDArray[np.float64],
    labels: NDArray[np.int32],
    vertical: NDArray[np.float64] | None,
    horizontal: NDArray[np.float64] | None,
    sums: NDArray[np.float64],
) -> None:
    for y in range(labels.shape[0]):
        above = beside = 0.0
        for x in range(labels.shape[1]):
            label = np.uint32(labels[y, x])
            w = 0.0 if y == 0 else 1.0 if vertical is None else vertical[y - 1, x]
            if w != 0:  # which also keeps 0 * inf out of the sum
                above += w * matrix[np.uint32(labels[y - 1, x]), label]
            w = 0.0 if x == 0 else 1.0 if horizontal is None else horizontal[y, x - 1]
            if w != 0:
                beside += w * matrix[np.uint32(labels[y, x - 1]), label]
        sums[y] += above + beside


def _unary(scale: str, value: Any) -> Costs:
    if isinstance(value := mapped_tiles(value) or value, Tiles):
        value = replace(value, scale=scale)
    elif callable(value):
        raise ModelError(f"give a function as {scale}=bm.Tiles(function, (H, W, K))")
    shape = value.shape if isinstance(value, Costs) else real_array(value, scale).shape
    if len(shape) != 3 or 0 in shape:
        raise ModelError(f"{scale} must have shape [H, W, K], each at least 1, not {shape}")
    if shape[2] > MAX_LABELS or shape[1] * shape[2] > MAX_ROW_ENTRIES:
        raise TooLarge(
            f"{scale} has shape {shape}; the limits are {MAX_LABELS:,} labels "
            f"and {MAX_ROW_ENTRIES:,} entries in one row"
        )
    return value if isinstance(value, Costs) else StoredCosts(checked(scale, value), scale)


def _weights(pair: Any, shape: tuple[int, int, int]) -> Weights | StepWeights:
    if isinstance(pair, StepWeights):
        if pair.image.shape[:2] == shape[:2]:
            return pair
        pair = pair.arrays()  # to be refused below
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise ModelError("edge_weights must be a pair of arrays: (vertical, horizontal)")
    height, width, _ = shape
    wanted = {"vertical": (height - 1, width), "horizontal": (height, width - 1)}
    arrays = []
    for (direction, size), value in zip(wanted.items(), pair, strict=True):
        name = f"{direction} edge_weights"
        arrays.append(array := real_array(value, name))
        if array.shape != size:
            raise ModelError(f"{name} must have shape {size}, not {array.shape}")
        require_finite(array, name)
    return arrays[0], arrays[1]


def _labels(value: Any, shape: tuple[int, int, int], name: str, least: int) -> NDArray[np.int32]:
    array = real_array(value, name)
    if array.shape != shape[:2]:
        raise ModelError(f"{name} must have shape {shape[:2]}, not {array.shape}")
    legal = (array >= least) & (array < shape[2])
    if array.dtype.kind == "f":
        legal &= array == np.floor(array)
    require(legal, array, name, f"it must be a whole number from {least} to {shape[2] - 1}")
    return array.astype(np.int32, copy=False)


def _clamps(value: Evidence, shape: tuple[int, int, int], name: str) -> NDArray[np.int32]:
    if not isinstance(value, Mapping):
        return _labels(value, shape, name, least=FREE)
    clamps = np.full(shape[:2], FREE, np.int32)
    for pixel, label in value.items():
        entry = (*pixel, label) if isinstance(pixel, tuple) else ()
        if len(entry) != 3 or not all(
            isinstance(index, int | np.integer) and 0 <= index < size
            for index, size in zip(entry, shape, strict=True)
        ):
            raise ModelError(
                f"{name} has {pixel!r}: {label!r}, which is not (row, column): label "
                f"for {shape[0]} rows, {shape[1]} columns and {shape[2]} labels"
            )
        clamps[pixel] = label
    return clamps


def _coupling(pairwise: Pairwise, weights: Weights | StepWeights | None, labels: int) -> Coupling:
    arrays = [weights.extremes] if isinstance(weights, StepWeights) else weights or ()
    stored = [distinct(array) for array in arrays if array.size]
    extremes = [float(extreme(array)) for array in stored for extreme in (np.min, np.max)] or [1.0]
    if isinstance(pairwise, Distance):
        extremes = [pairwise.weight * extreme for extreme in extremes]
        spread, hard = float(pairwise.profile(labels)[-1]), False
    else:
        finite = pairwise.costs[np.isfinite(pairwise.costs)]
        spread = float(finite.max()) - float(finite.min()) if finite.size else 0.0
        hard = finite.size < pairwise.costs.size
    heaviest, repels = max(map(abs, extremes)), min(extremes) < 0
    if hard and repels:
        raise ModelError("a Table with hard zeros cannot have negative edge_weights")
    if (largest := max(heaviest, spread, heaviest * spread)) > MAX_COUPLING:
        raise ModelError(
            f"pairwise costs reach {largest:g}, past the limit of {MAX_COUPLING:g}; "
            "to forbid a pair of labels, give it the cost inf in a Table"
        )
    return Coupling(heaviest * spread, repels, hard, weights is not None)
