"""Passing messages in rounds, until they settle or a limit is met, and keeping the best state."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, Protocol, TypeVar

from ..graphs.partitions import Partition
from ..protocols.schedules import SCHEDULES
from ..protocols.shard import Part, Round, Schedule
from .convergence import Tactic, diagnose, remedy
from .driver import Driver, Run
from .links import MeteredLink
from .trace import Check, Course, Meter, Reading, Usage, checks_of

DEFAULT_ITERATIONS = 100
LOCAL = 1 / 8  # a change to more than this share of a model is treated as a change to all of it
_SHORTEST_ROUND = 4
_ENTRIES_PER_ROUND = 1 << 30
# A larger model is read before the end only once its residual has failed to halve in a round.
_CHEAP_TO_READ = 1 << 20
_WORTH_SETTLING = 1 << 22
_BRISK = 10  # a fall in the residual from one round to the next


class State(Protocol):
    @property
    def energy(self) -> float | None:
        """Of its assignment. Marginals have none, and are judged by their residual."""


Found = TypeVar("Found", bound=State)


class Work(NamedTuple):
    """What the shards have been started on."""

    entries: int  # in one iteration
    default_iterations: int
    maximise: bool
    by_factor: bool  # whether they are `FactorShard`s
    local: bool  # whether they are at rest but for a few places
    partition: Partition


class _Seen(NamedTuple, Generic[Found]):
    score: float
    state: Found


def iterate(
    driver: Driver, work: Work, read: Callable[[bool, bool], Found], run: Run
) -> tuple[Found, Course]:
    """`read` takes the answer from the shards, and is told if it is the last, and converged."""
    run, options = driver.clocked(run), run.options
    most = options.max_iterations or work.default_iterations
    may_stop = options.tol > 0 or run.seconds_left < math.inf
    schedule = options.chosen_schedule()
    tactic = Tactic(schedule, schedule.damping if options.damping is None else options.damping)
    if work.local and options.tol and options.schedule in (None, "loopy"):
        tactic = tactic._replace(schedule=SCHEDULES["settling"])
    last = Check(0, math.inf, 0.0, "", 0.0, (Usage(),) * driver.shards)
    trace: list[Check] = []
    best: _Seen[Found] | None = None
    affordable, since = math.inf, 0  # the place in `trace` from which the tactic is the same
    while True:
        done, before = last.iterations, time.perf_counter()
        count, watched = most - done, not tactic.schedule.free_running
        if watched and (may_stop or options.progress):
            count = int(min(count, _round_length(done, work.entries), affordable))
        measure = may_stop or done + count == most
        task = Round(count, done, tactic.damping, options.tol, measure, run.seconds_left, _ignore)
        readings = driver.ask(partial(_advance, tactic.schedule, task))
        now, left, previous = time.perf_counter(), run.seconds_left, last.residual
        last = last._replace(schedule=tactic.schedule.name, damping=tactic.damping)
        checks = checks_of(readings, last, before - run.began, now - run.began)
        last, trace = checks[-1], trace + checks * measure
        shown = f", residual {last.residual:.1e}" * measure
        run.report("Passing messages" + shown, last.iterations, most)
        if (options.tol and last.residual <= options.tol) or left <= 0 or done + count == most:
            break
        affordable = 1 + count * left / (now - before)
        if not (run.adapting and options.tol):
            continue
        faltering = best or last.residual > previous / 2 or work.entries <= _CHEAP_TO_READ
        if faltering and (work.maximise or not best or last.residual < best.score):
            best = _look(trace, read(False, False), best)
        if diagnose(trace[since:]) and (other := remedy(tactic, options, work.by_factor)):
            tactic, since = other, len(trace)
        elif _is_lingering(work, last, previous) and options.schedule is None:
            tactic = tactic._replace(schedule=SCHEDULES["settling"])

    converged = last.residual <= options.tol
    if work.maximise or not best or last.residual <= best.score:
        best = _look(trace, read(True, converged), best)
    residual = last.residual if work.maximise else best.score
    trouble = None if converged else diagnose(trace)
    return best.state, Course(False, converged, residual, trouble, tuple(trace), work.partition)


def _is_lingering(work: Work, last: Check, previous: float) -> bool:
    """A large graph that is not done in a few sweeps is usually slow in only a few places."""
    large = work.by_factor and work.entries > _WORTH_SETTLING
    return large and last.schedule == "loopy" and last.residual > previous / _BRISK


def _look(trace: list[Check], state: Found, best: _Seen[Found] | None) -> _Seen[Found]:
    trace[-1] = trace[-1]._replace(energy=state.energy)
    score = trace[-1].residual if state.energy is None else state.energy
    return best if best and best.score < score else _Seen(score, state)


def _round_length(done: int, entries: int) -> int:
    """Iterations until the next check. It ignores the partition, so every partition stops alike.

    Checks thin out as a run grows long, but stay frequent enough for the clock and the bar.
    """
    length = min(done // 2, _ENTRIES_PER_ROUND // entries, 64)
    return _SHORTEST_ROUND * max(1, length // _SHORTEST_ROUND)


def _advance(schedule: Schedule, task: Round, part: Part, link: MeteredLink) -> list[Reading]:
    meter = Meter(part, link)
    residual = float(schedule.run(part, link, task._replace(report=meter.read)))
    spent = meter.readings[-1].iterations if schedule.free_running and meter.readings else math.inf
    meter.read(min(spent, task.iterations), residual)
    return meter.readings


def _ignore(iterations: float, residual: float) -> None:
    """Stands in for a meter until the round reaches its shard."""
