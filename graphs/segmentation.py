"""The energy of a segmentation, from scribbles or from a classifier's probabilities."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import real_array, require, require_finite
from .costs import PixelCosts
from .errors import ModelError
from .grid import FREE, Grid
from .intensities import (
    StepWeights,
    compact,
    image_array,
    require_same_size,
    squared_steps,
    white_level,
)
from .pairwise import Potts

DEFAULT_WEIGHT = 8.0
MAX_MARKS = 32
_EDGE_FLOOR = 0.2  # without it, borders in texture are free and the answer is speckled
_BINS = {1: 64, 3: 16}  # along each channel of a colour histogram
_UNSEEN_SHARE = 0.05  # of a class's pixels, taken to have colours that its scribbles missed
# A classifier's 0 is usually rounding, and as a hard zero it could not be smoothed away.
_LEAST_PROBABILITY = 1e-6


def segmentation_grid(
    image: ArrayLike,
    *,
    scribbles: ArrayLike | None = None,
    probabilities: ArrayLike | None = None,
    weight: float = DEFAULT_WEIGHT,
    white: float | None = None,
) -> Grid:
    """A grid with one label for each class, whose borders follow the image's edges.

    Neighbours of different classes pay `weight * (0.2 + exp(-step^2 / (2 * mean of step^2)))`.

    Args:
        scribbles: [H, W] classes from 0, with -1 where unmarked (see `scribble_labels`). Marked
            pixels are clamped. Without `probabilities`, their colour histograms give the costs.
        probabilities: [H, W, K], or [H, W] for the second of two classes. The cost is -log p,
            with p taken as at least 1e-6.
    """
    pixels = compact(image_array(image, "image"), white)
    if scribbles is not None:
        scribbles = _per_pixel(scribbles, "scribbles", (2,), pixels)
    if probabilities is not None:
        shares = _shares(_per_pixel(probabilities, "probabilities", (2, 3), pixels))
        costs = PixelCosts(shares, max(shares.shape[2], 2), _probability_costs)
    elif scribbles is not None:
        costs = _colour_costs(pixels, scribbles)
    else:
        raise ModelError("give scribbles, probabilities or both")
    height, width, _ = pixels.shape
    total = sum(float(steps.sum()) for _, pair in squared_steps(pixels) for steps in pair)
    mean = total / max(2 * height * width - height - width, 1)
    weights = StepWeights(pixels, partial(_edge_weights, mean))
    return Grid(costs, Potts(weight), edge_weights=weights, clamped=scribbles)


def scribble_labels(
    drawing: ArrayLike, image: ArrayLike | None = None, unmarked: float | None = None
) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Turn drawn strokes into [H, W] classes with -1 for unmarked, and each class's grey or colour.

    Transparent pixels are unmarked. So is the canvas: the value `unmarked`, or by default whichever
    is commonest of black, white, -1 and, for strokes drawn on a copy of it, `image`.
    """
    layers = np.atleast_3d(real_array(drawing, "scribbles"))
    strokes = image_array(layers, "scribbles")
    opaque = layers[..., -1] > 0 if layers.shape[2] in (2, 4) else np.True_
    canvases: list[Any] = [0, -1, max(white_level(strokes), 255)]
    if image is not None:
        photo = image_array(image, "image")
        require_same_size({"the image": photo, "the drawing": strokes})
        canvases.append(photo)
    if unmarked is not None:
        marked = opaque & (strokes != unmarked).any(axis=2)
    elif not opaque.all():
        marked = opaque
    else:
        marked = min(((strokes != canvas).any(axis=2) for canvas in canvases), key=np.count_nonzero)
    marks, classes = np.unique(strokes[marked], axis=0, return_inverse=True)
    if not 2 <= len(marks) <= MAX_MARKS:
        raise ModelError(
            f"the scribbles have {len(marks)} distinct marks, but need 2 to {MAX_MARKS}: draw each "
            "class in one flat colour with a hard-edged brush, and do not save as JPEG"
        )
    labels = np.full(marked.shape, FREE, np.int32)
    labels[marked] = classes.ravel()
    return labels, marks[:, 0] if marks.shape[1] == 1 else marks


def _per_pixel(
    value: ArrayLike, name: str, dimensions: tuple[int, ...], pixels: NDArray[Any]
) -> NDArray[Any]:
    array = real_array(value, name)
    if array.ndim not in dimensions or 0 in array.shape:
        wanted = "[H, W]" + " or [H, W, K]" * (3 in dimensions)
        raise ModelError(f"{name} must have shape {wanted}, not {array.shape}")
    require_same_size({"the image": pixels, f"the array of {name}": array})
    require_finite(array, name)
    return array


def _edge_weights(mean: float, steps: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(_EDGE_FLOOR + np.exp(steps / (-2 * mean or -1)))


def _shares(given: NDArray[Any]) -> NDArray[np.float32]:
    require((given >= 0) & (given <= 1.001), given, "probabilities", "it must be from 0 to 1")
    return np.atleast_3d(given).astype(np.float32)


def _probability_costs(shares: NDArray[np.float32]) -> NDArray[np.float32]:
    if shares.shape[2] == 1:
        shares = np.concatenate([1 - shares, shares], axis=2)
    costs: NDArray[np.float32] = -np.log(np.maximum(shares, _LEAST_PROBABILITY))
    return costs


def _colour_costs(pixels: NDArray[Any], scribbles: NDArray[Any]) -> PixelCosts:
    """-log of each pixel's colour under each class's smoothed histogram."""
    classes = np.unique(scribbles[scribbles != FREE])
    if len(classes) < 2 or not np.array_equal(classes, np.arange(len(classes))):
        raise ModelError(
            f"scribbles must mark two or more classes numbered from 0, not {classes[:9].tolist()}"
        )
    channels = pixels.shape[2]
    bins = (_BINS[channels],) * channels
    blur = np.exp(-0.5 * np.subtract.outer(*[np.arange(bins[0])] * 2) ** 2.0)
    table = np.empty((np.prod(bins), len(classes)), np.float32)
    for label in range(len(classes)):
        counts = np.bincount(_colours(pixels[scribbles == label]), None, len(table)).reshape(bins)
        for _ in range(channels):
            counts = np.tensordot(counts, blur, axes=(0, 0))  # each call turns the axes once
        shares = counts.ravel() / counts.sum()
        table[:, label] = -np.log((1 - _UNSEEN_SHARE) * shares + _UNSEEN_SHARE / len(table))
    return PixelCosts(pixels, len(classes), partial(_look_up, table))


def _colours(pixels: NDArray[Any]) -> NDArray[np.intp]:
    """Each pixel's cell of the histogram."""
    bins = (_BINS[pixels.shape[-1]],) * pixels.shape[-1]
    cells = np.moveaxis((pixels * np.float32(bins[0] / 256)).astype(np.intp), -1, 0)
    return np.asarray(np.ravel_multi_index(tuple(cells), bins, mode="clip"))


def _look_up(table: NDArray[np.float32], pixels: NDArray[Any]) -> NDArray[np.float32]:
    return table.take(_colours(pixels), axis=0)
