"""Deciding whether a junction tree is spread over shards, and where it is cut."""

from typing import NamedTuple

import numpy as np

from ...graphs import partitions
from ...graphs.factors import Ints
from ...graphs.partitions import Partition
from ...graphs.structure import subtrees
from ...graphs.structure.subtrees import HOME
from ...graphs.structure.tree import ROOT
from ...protocols.schedules import COLLECT_DISTRIBUTE
from ..options import Options
from .job import Job
from .spreading import Shape, given_labels, shards_wanted

_CELLS_OF_A_CLIQUE = 64  # what any clique costs, besides its cells
# Unasked, a tree is spread only for this many cells a shard and a clique, and this much of a gain.
_CELLS_PER_SHARD, _CELLS_PER_CLIQUE, _LEAST_GAIN = 2.0**23, 1024, 1.2
_COPIES_IN_TRANSIT = 3


class Felling(NamedTuple):
    """Where a job's junction tree is cut."""

    pieces: Ints  # [cliques]
    stages: Ints
    workers: int | None
    partition: Partition
    extra_bytes: int  # for the messages that cross a cut
    asked: bool  # by the user, rather than chosen for speed


def felling(
    job: Job, options: Options, cores: int, shape: Shape, seats: int | None
) -> Felling | None:
    """None if the tree is to stay with the driver. `seats` are those that will pass messages."""
    cliques, insisting = job.tree.cliques, options.schedule == COLLECT_DISTRIBUTE
    asked = seats is None and bool(insisting or options.workers or options.partition is not None)
    large = job.cells + _CELLS_OF_A_CLIQUE * len(cliques) > 2 * _CELLS_PER_SHARD
    if job.question.samples or not (asked or large):
        return None
    free = np.flatnonzero(cliques["parent"][subtrees.tops_of(job.tree)] == ROOT)
    cells = cliques["entries"] * job.problem.sizes[cliques["variable"]]
    weights = np.zeros(len(cliques))
    weights[free] = cells[free] + _CELLS_OF_A_CLIQUE
    least = 2 * _CELLS_PER_SHARD if options.workers else _CELLS_PER_CLIQUE * len(cliques)
    if weights.sum() <= (0 if asked else least):
        return None
    labels = given_labels(job, options, shape) if asked else None
    method = "subtrees" if labels is None else "nodes" if options.partition == "nodes" else "given"
    if labels is None:
        count = seats or shards_wanted(options, cores, weights.sum() / _CELLS_PER_SHARD)
        if options.workers and not insisting:  # each takes a second to start
            count = min(count, max(2, int(weights.sum() / _CELLS_PER_SHARD)))
        labels = subtrees.in_subtrees(job.tree, weights, count)
    else:
        labels = labels[cliques["variable"]]
    pieces = np.full(len(cliques), HOME, np.int32)
    pieces[free] = partitions.numbered(labels[free])
    stages, count = subtrees.stages_of(job.tree, pieces), int(pieces.max()) + 1
    if not (asked or options.workers):  # which also share out the memory
        loads = np.zeros((stages.max() + 1, count))
        np.add.at(loads, (stages[free], pieces[free]), weights[free])
        if loads.sum() < _LEAST_GAIN * loads.max(axis=1).sum():
            return None
    cut = subtrees.parents_pieces(job.tree, pieces) != pieces
    partition = Partition.of(method, np.bincount(pieces[free], weights[free]), cut.sum())
    extra = int(8 * (1 + _COPIES_IN_TRANSIT) * cliques["entries"][cut].sum())
    return Felling(
        pieces, stages, options.workers and min(options.workers, count), partition, extra, asked
    )
