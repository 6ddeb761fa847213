"""Places in the plane at which distances are about those along a graph's links."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra

from beliefmesh.graphs.columns import starts_of
from beliefmesh.graphs.factors import Floats, Longs

_PIVOTS = 24
_MOST_STEPS, _LEAST_STEPS, _EFFORT = 150, 10, 60_000_000  # to relax; the last in pairs of nodes
_MOST_PARTS = 64  # the smaller components after these are only rings


def laid_out(count: int, links: Longs, lengths: Floats | None = None) -> Floats:
    """[count, 2], the same each time. Components lie side by side, the largest first."""
    if not count:
        return np.empty((0, 2))
    _, once = np.unique(np.sort(links, axis=1) @ [count, 1], return_index=True)
    lengths = np.ones(len(once)) if lengths is None else lengths[once]
    graph = coo_array((lengths, tuple(links[once].T)), (count, count)).tocsr()
    graph, labels = graph + graph.T, connected_components(graph, directed=False)[1]
    sizes = np.bincount(labels)
    order = np.lexsort((labels, -sizes[labels]))
    sizes, graph = -np.sort(-sizes), graph[order][:, order]
    starts = starts_of(sizes)
    rings = sizes.repeat(sizes)
    ring = (rings - 1) / np.pi * np.exp(2j * np.pi * np.arange(count) / rings)
    places = np.stack([ring.real, ring.imag], axis=1)
    steps = min(_MOST_STEPS, _EFFORT // int(sizes @ sizes))
    for first, stop in pairwise(starts[: _MOST_PARTS + 1]):
        if stop - first > 2:
            places[first:stop] = _component(graph[first:stop, first:stop], steps)
    lows, highs = (end.reduceat(places, starts[:-1]) for end in (np.minimum, np.maximum))
    places += (_packed(highs - lows + 1) - lows).repeat(sizes, axis=0)
    return places[order.argsort()]


def _component(graph: Any, steps: int) -> Floats:
    """Classical scaling from the distances to a few pivots (Brandes and Pich's pivot MDS)."""
    rows = [nearest := dijkstra(graph, indices=0)]
    for _ in range(min(_PIVOTS, len(nearest)) - 1):
        rows.append(dijkstra(graph, indices=nearest.argmax()))
        nearest = np.minimum(nearest, rows[-1])
    squares = np.square(rows)
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    powers, directions = np.linalg.eigh(squares @ squares.T)
    places = squares.T @ directions[:, :-3:-1] / (abs(powers[:-3:-1]) + 1e-9 * powers[-1]) ** 0.25
    places *= np.max(rows) / np.ptp(places[:, 0])
    # Nodes with the same neighbours would coincide.
    places += np.random.default_rng(0).uniform(-0.15, 0.15, places.shape)
    return _relaxed(places, dijkstra(graph), steps) if steps >= _LEAST_STEPS else np.asarray(places)


def _relaxed(places: Floats, distances: Floats, steps: int) -> Floats:
    """Stress majorisation, in which near pairs count most."""
    weights = np.divide(1, distances**2, out=np.zeros_like(distances), where=distances > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1)
    for _ in range(steps):
        points = places @ [1, 1j]
        pulls = weights * distances / np.maximum(abs(points[:, None] - points), 1e-9)
        places = inverse @ (pulls.sum(axis=1)[:, None] * places - pulls @ places)
    return places


def _packed(boxes: Floats) -> Floats:
    """The lower left corner of each, in rows from the top."""
    width = max(boxes[:, 0].max(), 1.3 * boxes.prod(axis=1).sum() ** 0.5)
    corners, x, top, tallest = [], 0.0, 0.0, 0.0
    for across, up in boxes.tolist():
        if x + across > width:
            x, top, tallest = 0.0, top - tallest, 0.0
        corners.append((x, top - up))
        x, tallest = x + across, max(tallest, up)
    return np.array(corners)
