"""A factor graph as a folder of parts, which is written and read one part at a time.

docs/formats.md gives the layout.
"""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..arrays import real_array, require, whole_number
from ..atomic import publish_folder
from ..errors import FormatError, ModelError, TooLarge, blaming
from ..factor_graph import FactorGraph
from ..factors import Longs
from ..partitions import MOST_SHARDS
from ..sharded import Listing, ShardedGraph
from ..storage.bundles import Bundle
from ..storage.envelope import Damaged, Envelope
from . import bmg
from .files import FilePath, load, save
from .shard_index import INDEX, Joins, described
from .splitting import split

FORMAT = Envelope("beliefmesh shards", 1)
_IDS_AT_ONCE = 1 << 21


class Part(NamedTuple):
    graph: FactorGraph
    ids: Longs  # of its variables in the whole
    borders: dict[int, Longs]  # the variables that each other part has too, by rising id


def read_shards(folder: FilePath) -> ShardedGraph:
    """Open what `write_shards` wrote. Only its index is read."""
    folder = Path(folder).absolute()
    if not os.path.exists(folder / INDEX):
        raise FormatError(f"cannot read {folder}: it is not a folder of shards")
    return described(folder, FORMAT.read(folder / INDEX))


def read_part(folder: Path, number: int, listing: Listing) -> Part:
    if not folder.exists():
        raise FormatError(f"cannot read {folder}: every node must have it at that path")
    span = load(path := folder / f"{number}.bmg")
    if _checksum(span.data) != listing.checksum:
        raise Damaged(f"{path} is damaged, or is not the file that the index lists")
    joins: Joins = listing.joins
    joins.bundle.verify(folder)
    arrays = {name: np.array(array) for name, array in joins.bundle.read(folder).items()}
    graph, ids = bmg.read(span), arrays.pop("ids")
    if not (
        _listing(graph, len(span.data), listing.checksum)._replace(joins=joins) == listing
        and graph.variables.states.max() <= joins.states
        and _is_selection(ids, joins.variables)
        and all(_is_selection(places, len(ids)) for places in arrays.values())
    ):
        raise Damaged(f"{path} does not fit {joins.name} and the index")
    return Part(graph, ids, {int(name): places for name, places in arrays.items()})


def write_shards(
    parts: FactorGraph | Iterable[tuple[FactorGraph, ArrayLike]],
    folder: FilePath,
    shards: int | None = None,
) -> ShardedGraph:
    """Store a graph so that no process need hold all of it. Variables keep their ids, not names.

    Args:
        parts: a graph to cut into that many `shards`. Or (graph, ids) pairs, taken one at a time,
            with the id in the whole of each variable. The whole has the factors of all the parts.
        folder: must not exist yet, or be empty. It appears whole or not at all.
    """
    if isinstance(parts, FactorGraph):
        parts.constraints.refuse("a folder of shards")
        parts = split(parts, min(whole_number(shards, "shards", least=1), MOST_SHARDS))
    elif shards is not None or not isinstance(parts, Iterable):
        raise ModelError("give a FactorGraph and a number of shards, or only (graph, ids) pairs")
    folder = Path(folder).resolve()
    draft = folder.with_name(f".beliefmesh-{secrets.token_hex(6)}.tmp")
    try:
        if folder.exists() and any(folder.iterdir()):
            raise FormatError(f"cannot write {folder}: it is not empty")
        draft.mkdir()
        FORMAT.write(draft / INDEX, _written(parts, draft))
        publish_folder(draft, folder)
    except OSError as error:
        raise FormatError(f"cannot write {folder}: {error.strerror}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return read_shards(folder)


def _written(parts: Iterable[Any], draft: Path) -> dict[str, Any]:
    listings, most = [], 0
    for number, pair in enumerate(parts):
        if number == MOST_SHARDS:
            raise TooLarge(f"the limit is {MOST_SHARDS:,} parts")
        with blaming(f"part {number}"):
            graph, ids = _checked(pair)
        pieces, states = list(bmg.write(graph)), graph.variables.states
        save(draft / f"{number}.bmg", pieces)
        np.save(
            draft / f"{number}.npy", np.stack([ids[order := ids.argsort()], order, states[order]])
        )
        listings.append(_listing(graph, sum(map(len, pieces)), _checksum(pieces[-1])))
        most = max(most, int(states.max()))
    if not listings:
        raise ModelError("there are no parts")
    tables = [draft / f"{number}.npy" for number in range(len(listings))]
    borders: list[dict[int, list[Longs]]] = [{} for _ in tables]
    count = shared = 0
    for found, sharers in _sharers(tables, borders):
        count, shared = count + found, shared + sharers
    for number, table in enumerate(tables):
        ids, order, _ = np.load(table)
        arrays = {str(n): np.concatenate(each) for n, each in sorted(borders[number].items())}
        joins = Bundle.write(draft / f"{number}.joins", {"ids": ids[order.argsort()]} | arrays)
        listings[number] = listings[number]._replace(joins=joins)
        table.unlink()
    return {"variables": count, "states": most, "shared": shared, "parts": listings}


def _listing(graph: FactorGraph, size: int, checksum: int) -> Listing:
    entries = int(graph.variables.states[graph.factors.variables].sum())
    return Listing(graph.variable_count, graph.factor_count, checksum, size, entries, None)


def _is_selection(ids: Longs, count: int) -> bool:
    """Whether they are different, and among that many."""
    return bool(np.diff(np.sort(ids), prepend=-1, append=count).min() > 0)


def _checked(pair: Any) -> tuple[FactorGraph, Longs]:
    if not (isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], FactorGraph)):
        raise ModelError("it must be (a FactorGraph, the ids of its variables in the whole)")
    graph, ids = pair[0], real_array(pair[1], "ids").ravel()
    graph.constraints.refuse("a folder of shards")
    if ids.dtype.kind not in "iu" or len(ids) != graph.variable_count or not len(ids):
        raise ModelError(
            f"it needs a whole number for each of its {graph.variable_count} variables"
        )
    require((ids := ids.astype(np.int64)) >= 0, ids, "ids", "it must not be negative")
    if len(repeated := (rising := np.sort(ids))[1:][rising[1:] == rising[:-1]]):
        raise ModelError(f"it lists variable {repeated[0]} twice")
    return graph, ids


def _sharers(
    tables: list[Path], borders: list[dict[int, list[Longs]]]
) -> Iterator[tuple[int, int]]:
    """Fill `borders` a range of ids at a time. Yields how many variables, and how many shared.

    Each table has a part's rising ids, with their places in the part and their states.
    """
    end = 1 + max(int(np.load(table, "r")[0, -1]) for table in tables)
    for start in range(0, end, _IDS_AT_ONCE):
        stop = min(start + _IDS_AT_ONCE, end)
        slices = [_within(np.load(table, "r"), start, stop) for table in tables]
        ids, places, states = np.concatenate(slices, axis=1)
        parts = np.arange(len(tables)).repeat([each.shape[1] for each in slices])
        holders = np.bincount(ids - start, minlength=stop - start)
        if not holders.all():
            raise ModelError(f"no part has variable {start + holders.argmin()}; ids run from 0")
        shared = np.flatnonzero(holders[ids - start] > 1)
        shared = shared[ids[shared].argsort(kind="stable")]
        pairs = [np.empty((2, 0), np.int64)]
        for gap in range(1, holders.max()):
            pair = np.stack([shared[:-gap], shared[gap:]])
            pair = pair[:, ids[pair[0]] == ids[pair[1]]]
            pairs += [pair, pair[::-1]]
        ours, theirs = np.concatenate(pairs, axis=1)
        for i, j in zip(
            *(each[states[ours] != states[theirs]] for each in (ours, theirs)), strict=True
        ):
            raise ModelError(
                f"variable {ids[i]} has {states[i]} states in part {parts[i]}, "
                f"but {states[j]} in part {parts[j]}"
            )
        keys = parts[ours] * len(tables) + parts[theirs]
        order = np.lexsort((ids[ours], keys))
        names, firsts = np.unique(keys[order], return_index=True)
        for key, run in zip(names.tolist(), np.split(places[ours[order]], firsts)[1:], strict=True):
            borders[key // len(tables)].setdefault(key % len(tables), []).append(run)
        yield stop - start, int(np.count_nonzero(holders > 1))


def _within(table: NDArray[Any], start: int, stop: int) -> Longs:
    return np.array(table[:, slice(*table[0].searchsorted([start, stop]))])


def _checksum(data: bytes) -> int:
    """A .bmg file ends in its own."""
    return int.from_bytes(data[-4:], "big")
