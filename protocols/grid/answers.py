"""Reading a tile's share of the answer from its messages."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ...graphs.arrays import aligned_empty, row_chunks
from ...graphs.errors import ImpossibleEvidence
from ...graphs.grid import Grid
from ...graphs.lanes import WIDTH
from ...graphs.pairwise import Table
from ..choice import both_ways, least_cost
from ..semirings import MinSum
from ..shard import Link, Piece
from .beliefs import read_beliefs
from .decoding import LABEL_ROWS, ByDistance, ByTable, decode_by_colour, decode_in_order
from .layout import half_for
from .tile import Tile


def read_labels(tile: Tile, model: Grid, link: Link) -> Piece:
    """Labels, and the energy of each row. `model` is the tile's strip with its rims."""
    (start, stop), strip = tile.span(0), tile.strip
    # The row above ours comes too, for the energy of the edges between them.
    labels = np.zeros((1 + stop - start, strip.width), np.int32)
    skip = int(strip.start == 0)
    if model.coupling.hard or 1 in (strip.height, strip.width):
        if not skip:
            labels[0] = link.receive(tile.number - 1)["labels"]
        _decode_in_order(tile, model, labels)
        if strip.stop < strip.height:
            link.send(tile.number + 1, {"labels": labels[-1]})
    else:
        _decode_by_colour(tile, model, start - 1 + skip, labels[skip:])
    return labelled(tile, model, labels)


def labelled(tile: Tile, model: Grid, labels: NDArray[np.int32]) -> Piece:
    """`labels` starts with the row above the tile's own."""
    (start, stop), skip = tile.span(0), int(tile.strip.start == 0)
    energies = model.crop(start - 1 + skip, stop).row_energies(labels[skip:])
    # Narrow, since pieces travel and are held beside the whole answer.
    return Piece(labels[1:].astype(np.min_scalar_type(model.shape[2] - 1)), energies[1 - skip :])


def read_marginals(tile: Tile, model: Grid, cost_offsets: NDArray[np.float64]) -> Piece:
    """Marginals, and each row's term of the Bethe log Z."""
    assert not isinstance(tile.ring, MinSum)
    (start, stop), (_, width, labels) = tile.span(0), model.shape
    marginals, log_z = np.empty((stop - start, width, labels), np.float32), np.empty(stop - start)
    scratch = aligned_empty(labels + 5, WIDTH)
    for first, last in _windows(tile):
        rows = slice(first - start, last - start)
        into, row = tile.into_each_colour(first, last)
        place = read_beliefs(tile.ring, into, row, scratch, marginals[rows], log_z[rows])
        _require_possible(tile, first, place)
    return Piece(marginals, log_z - row_offsets(tile, model, cost_offsets))


def row_offsets(tile: Tile, model: Grid, cost_offsets: NDArray[np.float64]) -> NDArray[np.float64]:
    """What has been taken off the costs and edges of each of its own rows."""
    return (cost_offsets + least_cost(model.pairwise) * _row_weights(model))[slice(*tile.span(0))]


def edge_term(model: Grid) -> ByTable | ByDistance:
    if isinstance(model.pairwise, Table):
        return ByTable(both_ways(model.pairwise))
    return ByDistance(model.pairwise.power == 2, float(model.pairwise.profile(model.shape[2])[-1]))


def recent_labels(tile: Tile) -> NDArray[np.float32]:
    return np.zeros((LABEL_ROWS, 2, half_for(tile.strip.width), WIDTH), np.float32)


def _decode_by_colour(tile: Tile, model: Grid, start: int, labels: NDArray[np.int32]) -> None:
    assert isinstance(tile.ring, MinSum)
    decode_by_colour(tile.ring, edge_term(model), tile.level, start, recent_labels(tile), labels)


def _decode_in_order(tile: Tile, model: Grid, labels: NDArray[np.int32]) -> None:
    term = model.pairwise
    # The tile's weights include a distance's own.
    matrix = (term if isinstance(term, Table) else replace(term, weight=1)).matrix(model.shape[2])
    start = tile.span(0)[0]
    for first, last in _windows(tile):
        into, row = tile.into_each_colour(first, last)
        place = decode_in_order(into, matrix, row, labels[first - start : last - start + 1])
        _require_possible(tile, first, place)


def _windows(tile: Tile) -> list[tuple[int, int]]:
    # Each window recomputes a row on either side, so it should not be very thin.
    return row_chunks(*tile.span(0), tile.costs[0].size, least=8)


def _row_weights(model: Grid) -> NDArray[np.float64]:
    """The total weight of the edges in and above each row."""
    height, width, _ = model.shape
    vertical, horizontal = model.edge_weights or (
        np.broadcast_to(1.0, (height - 1, width)),
        np.broadcast_to(1.0, (height, width - 1)),
    )
    totals: NDArray[np.float64] = horizontal.sum(axis=1, dtype=np.float64)
    totals[1:] += vertical.sum(axis=1, dtype=np.float64)
    return totals


def _require_possible(tile: Tile, first: int, place: int) -> None:
    if place >= 0:
        row, column = divmod(place, tile.strip.width)
        pixel = tile.strip.top + first + row, column
        raise ImpossibleEvidence(f"the hard constraints leave no label for pixel {pixel}")
