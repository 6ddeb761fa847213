"""The Ray transport: it starts actors, hands them tasks, and replaces those that are lost."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import ray
from ray.exceptions import RayError

from ..runtime.transport import Recipe, Task, WorkerLost
from . import session
from .census import START_SECONDS
from .placement import Need, Placer, Seat
from .watch import Watch, answer
from .worker import THREADS, Roster, Worker

_POLL_SECONDS = 1.0
_ROLL_CALL_SECONDS = 10.0


class RayTransport:
    """A `Mendable` transport that deals its shards out, in order, to `workers` actors."""

    def __init__(
        self, workers: int, size: int, recipes: Sequence[Recipe], placer: Placer, patience: float
    ) -> None:
        self._firsts = [len(recipes) * n // workers for n in range(workers + 1)]
        self._homes = np.arange(workers).repeat(np.diff(self._firsts)).tolist()
        self._recipes, self._placer, self._patience = recipes, placer, patience
        self._need = Need(-(-len(recipes) // workers), size // workers)
        self._ray, self._epoch = session.identity(), 0
        self._actors: dict[int, Any] = {}
        self._seats: dict[int, Seat] = {}
        try:
            self._fill(list(range(workers)))
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return session.identity() == self._ray

    def run[Answer](self, tasks: Sequence[Task[Answer]]) -> list[Answer]:
        calls = {actor.run.remote(self._share(tasks, n)): n for n, actor in self._actors.items()}
        return [each for answers in self._gather(calls, self._patience) for each in answers]

    def mend(self, loss: WorkerLost) -> set[int]:
        self._dismiss(loss.worker)
        calls = {actor.abandon.remote(): n for n, actor in self._actors.items()}
        seconds = min(self._patience, _ROLL_CALL_SECONDS)
        ready = set(ray.wait(list(calls), num_returns=len(calls), timeout=seconds)[0])
        lost = [n for call, n in calls.items() if call not in ready or _failed(call)]
        for worker in lost:
            self._dismiss(worker)
        self._fill(lost := sorted([loss.worker, *lost]))
        return {shard for shard, home in enumerate(self._homes) if home in lost}

    def close(self) -> None:
        # Any call to a Ray that is gone would start another, with Ray's own defaults.
        for worker in list(self._actors) if self.alive else ():
            self._dismiss(worker)
        self._actors = {}

    def _fill(self, workers: list[int]) -> None:
        """Start these, and link them with those that there are."""
        actor = ray.remote(concurrency_groups=THREADS)(Worker)
        seats = self._placer.place(len(workers), self._need, self._seats.values())
        for worker, seat in zip(workers, seats, strict=True):
            self._seats[worker] = seat
            self._actors[worker] = actor.options(**seat.actor_options()).remote()
        self._epoch, actors = self._epoch + 1, [each for _, each in sorted(self._actors.items())]
        roster = Roster(self._epoch, self._homes, actors, self._patience)
        calls = {
            each.open.remote(self._share(self._recipes, n), self._firsts[n], roster): n
            for n, each in enumerate(actors)
        }
        self._gather(calls, max(self._patience, START_SECONDS))

    def _dismiss(self, worker: int) -> None:
        ray.kill(self._actors.pop(worker))
        self._seats.pop(worker).release()

    def _share(self, items: Sequence[Any], worker: int) -> Sequence[Any]:
        return items[self._firsts[worker] : self._firsts[worker + 1]]

    def _gather(self, pending: dict[Any, int], patience: float) -> list[Any]:
        """Wait for one call on each worker, but fail as soon as any worker fails or falls silent.

        The others may be waiting for a batch from the one that failed, and would wait for ever.
        """
        answers, pings = {}, Watch(patience)
        try:
            while pending:
                ready, _ = ray.wait(list(pending), timeout=_POLL_SECONDS)
                for call in ready:
                    worker = pending.pop(call)
                    answers[worker] = answer(call, worker)
                if not ready:
                    pings.check()
                    for worker, actor in self._actors.items():
                        pings.add(actor.ping.remote(), worker)
        except WorkerLost as loss:
            seat = self._seats[loss.worker]
            if loss.shun_node:
                self._placer.shunned.add(seat.node)
            if not self._placer.private:
                loss.cause_text += f", on the node at {seat.address}"
            raise
        return [each for _, each in sorted(answers.items())]


def _failed(call: Any) -> bool:
    try:
        ray.get(call)
    except RayError:
        return True
    return False
