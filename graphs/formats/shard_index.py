"""Checks the index of a folder of shards, which is all that a driver reads of it."""

from pathlib import Path
from typing import Any, NamedTuple

from ..partitions import MOST_SHARDS
from ..sharded import Listing, ShardedGraph
from ..storage.bundles import Bundle
from ..storage.envelope import Damaged, shaped
from ..variables import MAX_STATES

INDEX = "index"
_MOST = 1 << 46  # of any count, so that the bytes of all the parts add up in an int64


class Joins(NamedTuple):
    """A part's `Bundle`, and the bounds that the whole sets on the part."""

    name: str
    checksum: int
    arrays: dict[str, Any]
    variables: int
    states: int

    @property
    def bundle(self) -> Bundle:
        return Bundle(self.name, self.checksum, self.arrays)


def described(folder: Path, index: dict[str, Any]) -> ShardedGraph:
    def insist(holds: bool, cause: str) -> None:
        if not holds:
            raise Damaged(f"{folder / INDEX} is damaged: {cause}")

    fields: list[Any] = [index.get(key) for key in ("variables", "states", "shared", "parts")]
    insist(shaped(fields, int, int, int, list), "it lacks its sizes or its parts")
    count, states, shared, rows = fields
    insist(0 < len(rows) <= MOST_SHARDS, f"it must list 1 to {MOST_SHARDS:,} parts")
    for number, row in enumerate(rows):
        insist(_is_listing(row, number), f"part {number} is malformed")
    parts = tuple(
        Listing._make([*row[:-1], Joins._make([*row[-1], count, states])]) for row in rows
    )
    lengths = {
        (str(number), other): shape
        for number, part in enumerate(parts)
        for other, (_, shape, _) in part.joins.arrays.items()
        if other != "ids"
    }
    # A shard would wait for ever on a neighbour that does not know of it.
    mutual = all(a != b and lengths.get((b, a)) == shape for (a, b), shape in lengths.items())
    insist(mutual, "its parts disagree on what they share")
    # Each variable is listed once, and again at most once for each pair of parts that share it.
    again = sum(part.variables for part in parts) - count
    fits = 0 <= shared <= again <= sum(length for (length,) in lengths.values()) // 2
    insist(fits and 0 < states <= MAX_STATES and count > 0, "its sizes do not fit its parts")
    return ShardedGraph(folder, count, states, shared, parts)


def _is_listing(row: Any, number: int) -> bool:
    if not (shaped(row, int, int, int, int, int, list) and shaped(row[-1], str, int, dict)):
        return False
    *counts, (name, _, arrays) = row
    return (
        all(0 <= each < _MOST for each in counts)
        and name == f"{number}.joins"
        and all(map(_is_vector, arrays.values()))
        and "ids" in arrays
        and arrays["ids"][1] == [counts[0]]
    )


def _is_vector(entry: Any) -> bool:
    """Whether a bundle lists it as int64, with one axis, and not empty."""
    typed = shaped(entry, str, list, int) and entry[0] == "<i8"
    return bool(typed and shaped(entry[1], int) and entry[1][0] > 0)
