"""A junction tree spread over shards. To its caller it is a `JunctionTree`."""

import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...graphs import partitions
from ...graphs.arrays import writable
from ...graphs.columns import runs, starts_of
from ...graphs.errors import TooLarge
from ...graphs.factors import Factors, Floats, Ints, Longs
from ...graphs.partitions import Partition
from ...graphs.structure import subtrees
from ...graphs.structure.subtrees import HOME
from ...graphs.structure.tree import ROOT
from ...protocols.exact.junction import JunctionTree
from ...protocols.exact.layout import lay_out
from ...protocols.exact.shard import Cutting, Subtree, cutting
from ...protocols.problem import Contradiction
from ...protocols.schedules import COLLECT_DISTRIBUTE
from ..driver import Driver, Run
from ..links import MeteredLink
from ..options import Options
from ..trace import Check, Course, Meter, Usage, checks_of
from .job import Job
from .seats import Seat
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


class Forest:
    """Collects when it is made. The fringe of the wide components, and constants, stay at home."""

    def __init__(self, job: Job, cuts: Felling, driver: Driver, run: Run) -> None:
        self._job, self._driver, self._run = job, driver, driver.clocked(run)
        self._partition, problem, maximise = cuts.partition, job.problem, job.question.maximise
        self._trace = [Check(0, 0.0, 0.0, "", 0.0, (Usage(),) * cuts.partition.shards)]
        home, *pieces = (
            subtrees.cut_out(job.tree, cuts.pieces, cuts.stages, piece)
            for piece in range(HOME, cuts.partition.shards)
        )
        layout = lay_out(problem, home.tree, job.wanted, maximise)
        self._home = JunctionTree(
            problem, home.tree, layout, maximise, np.empty(layout.size), lambda *_: None
        )
        self._parts = [cutting(problem, piece) for piece in pieces]
        sent = [_trimmed(part) for part in self._parts] if run.options.workers else self._parts
        limit = self._run.seconds_left if run.options.method == "exact" else np.inf
        tasks = [
            partial(
                _collect, part, job.wanted[part.factors], maximise, limit, run.options.time_limit
            )
            for part in sent
        ]
        self.energy = self._home.energy + sum(self._pass("collect", tasks))

    @property
    def course(self) -> Course:
        return Course(trace=tuple(self._trace[1:]), partition=self._partition)

    def left_over(self) -> Factors:
        return self._home.left_over()

    def distribute(self, variables: Longs | None, left_over: Floats | None, hugin: bool) -> None:
        self._home.distribute(variables, left_over, hugin)
        wanted = (np.flatnonzero(self._job.wanted[part.factors]) for part in self._parts)
        self._found = self._pass("distribute", [partial(_distribute, ids, hugin) for ids in wanted])

    def marginals(self) -> Floats:
        result, problem = self._home.marginals(), self._job.problem
        for part, (values, _) in zip(self._parts, self._found, strict=True):
            states, own = part.problem.factors.states, part.own
            result[runs(problem.firsts[part.variables[own]], states[own])] = values[
                own.repeat(states)
            ]
        return result

    def factor_marginals(self, chosen: Longs) -> Floats:
        """`chosen` must have all the wanted factors that the shards hold."""
        result = self._home.factor_marginals(chosen)
        ends = starts_of(self._job.problem.factors.take(chosen).cells().astype(np.int64))
        for part, (_, tables) in zip(self._parts, self._found, strict=True):
            places = chosen.searchsorted(part.factors[self._job.wanted[part.factors]])
            result[runs(ends[places], ends[places + 1] - ends[places])] = tables
        return result

    def best(self, remaining: Ints, states: Ints) -> Ints:
        result = self._home.best(remaining, states)
        for part, found in zip(
            self._parts, self._pass("distribute", [_best] * len(self._parts)), strict=True
        ):
            result[part.variables[part.own]] = found[part.own]
        return result

    def _pass(self, name: str, tasks: list[Any]) -> list[Any]:
        run, before = self._run, time.perf_counter() - self._run.began
        run.report(f"Junction tree on {len(tasks)} shards: {name}", len(self._trace) - 1, 2)
        idle: list[Any] = [_idle] * (self._driver.shards - len(tasks))
        done = self._driver.run([partial(_metered, task) for task in tasks] + idle)[: len(tasks)]
        last, now = self._trace[-1]._replace(schedule=name, iterations=0), time.perf_counter()
        self._trace += checks_of([readings for _, readings in done], last, before, now - run.began)
        return [answer for answer, _ in done]


def _trimmed(part: Cutting) -> Cutting:
    return part._replace(problem=part.problem._replace(factors=part.problem.factors.trimmed()))


def _metered(task: Any, seat: Seat, link: MeteredLink) -> Any:
    meter = Meter(seat, link)
    answer = task(seat, link)
    cliques = seat.part.piece.tree.cliques
    stubs = seat.part.piece.stages[0].start
    # Each pass sends one message along every edge.
    seat.computed += int(np.count_nonzero(cliques["parent"][stubs:] != ROOT))
    meter.read(1, 0.0)
    return answer, meter.readings


def _idle(seat: Seat, link: MeteredLink) -> None:
    """For the seats that a small tree leaves empty."""


def _collect(
    part: Cutting,
    wanted: Any,
    maximise: bool,
    seconds: float,
    limit: float | None,
    seat: Seat,
    link: MeteredLink,
) -> float:
    deadline = time.perf_counter() + seconds

    def progress(done: int, entries: int) -> None:
        link.check()
        if done < entries and time.perf_counter() > deadline:
            raise TooLarge(f"the exact answer takes more than {limit:g} s")

    arena = seat.subtree.arena if seat.subtree else np.empty(0)
    seat.part, seat.subtree = writable(part), None
    try:
        seat.subtree = Subtree(seat.part, writable(wanted), maximise, arena, link, progress)
    except Contradiction as error:
        raise Contradiction(int(part.variables[error.variable])) from None
    return seat.subtree.energy


def _distribute(wanted: Longs, hugin: bool, seat: Seat, link: MeteredLink) -> tuple[Floats, Floats]:
    assert seat.subtree
    seat.subtree.distribute(None, None, hugin)
    return seat.subtree.marginals(), seat.subtree.factor_marginals(wanted)


def _best(seat: Seat, link: MeteredLink) -> Ints:
    assert seat.subtree
    return seat.subtree.best(*np.empty((2, 0), np.int32))
