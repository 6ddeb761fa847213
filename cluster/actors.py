"""The Ray transport: actors that hold shards and send batches straight to one another."""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.exceptions import RayError, RayTaskError

from ..graphs.errors import BeliefMeshError, ClusterError
from ..protocols.shard import Batch
from ..runtime import wire
from ..runtime.links import Address
from ..runtime.threads import ThreadTransport
from ..runtime.transport import Answer, Recipe, Task
from . import session
from .placement import Reservation

# A worker that answers nothing for this long counts as lost. A busy one still answers, since
# kernels release the GIL.
SILENCE_SECONDS = 60.0
_POLL_SECONDS = 1.0
_CALLS_BETWEEN_CHECKS = 64


class Worker:
    """One actor: a thread for each of its shards, and one more that takes deliveries."""

    def __init__(self) -> None:
        self._deliveries = _Watch()

    def open(
        self, recipes: Sequence[Recipe], first: int, homes: list[int], workers: list[Any]
    ) -> None:
        """`homes` has the worker of every shard."""
        encoders: dict[int, wire.Encoder] = defaultdict(wire.Encoder)  # one for each sending thread

        def courier(address: Address, batch: Batch) -> None:
            sender, receiver, _ = address
            packed, worker = encoders[sender].pack(batch), homes[receiver]
            self._deliveries.add(workers[worker].deliver.remote(address, packed), worker)

        self._threads = ThreadTransport(recipes, first, len(homes), courier)

    def run(self, tasks: Sequence[Task[Answer]]) -> list[Answer]:
        return self._threads.run(tasks)

    @ray.method(concurrency_group="post")  # type: ignore[untyped-decorator]
    def deliver(self, address: Address, packed: NDArray[np.uint8]) -> None:
        self._threads.deliver(address, wire.unpack(packed))

    @ray.method(concurrency_group="post")  # type: ignore[untyped-decorator]
    def ping(self) -> None:
        """Fails if a batch from here was lost: its receiver would wait for ever."""
        self._deliveries.check()


class _Watch:
    """Calls that nobody waits for, but whose failure or silence must be noticed."""

    def __init__(self) -> None:
        self._calls: dict[Any, tuple[int, float]] = {}
        self._lock = threading.Lock()

    def add(self, call: Any, worker: int) -> None:
        with self._lock:
            self._calls[call] = worker, time.monotonic()
        if len(self._calls) % _CALLS_BETWEEN_CHECKS == 0:
            self.check()

    def check(self) -> None:
        with self._lock:
            for call in ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)[0]:
                _answer(call, self._calls.pop(call)[0])
            for worker, since in self._calls.values():
                if time.monotonic() - since > SILENCE_SECONDS:
                    raise ClusterError(
                        f"worker {worker} has not answered for {SILENCE_SECONDS:g} s"
                    )


class RayTransport:
    """A `Transport` that deals its shards out, in order, to `workers` actors."""

    def __init__(self, workers: int, recipes: Sequence[Recipe]) -> None:
        self._firsts = [len(recipes) * n // workers for n in range(workers + 1)]
        homes = np.arange(workers).repeat(np.diff(self._firsts)).tolist()
        self._ray = session.identity()
        self._reservation = Reservation(workers, -(-len(recipes) // workers))
        self.actors: list[Any] = []
        try:
            actor = ray.remote(concurrency_groups={"post": 1})(Worker)
            for number in range(workers):
                self.actors.append(
                    actor.options(**self._reservation.actor_options(number)).remote()
                )
            self._gather(
                [
                    worker.open.remote(self._share(recipes, n), self._firsts[n], homes, self.actors)
                    for n, worker in enumerate(self.actors)
                ]
            )
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return session.identity() == self._ray

    def run(self, tasks: Sequence[Task[Answer]]) -> list[Answer]:
        calls = [actor.run.remote(self._share(tasks, n)) for n, actor in enumerate(self.actors)]
        return [answer for answers in self._gather(calls) for answer in answers]

    def close(self) -> None:
        # Any call to a Ray that is gone would start another, with Ray's own defaults.
        if self.alive:
            for actor in self.actors:
                ray.kill(actor)
            self._reservation.release()
        self.actors = []

    def _share(self, items: Sequence[Any], worker: int) -> Sequence[Any]:
        return items[self._firsts[worker] : self._firsts[worker + 1]]

    def _gather(self, calls: list[Any]) -> list[Any]:
        """Wait for one call on each worker, but fail as soon as any worker fails or falls silent.

        The others may be waiting for a batch from the one that failed, and would wait for ever.
        """
        pending = {call: worker for worker, call in enumerate(calls)}
        answers: dict[int, Any] = {}
        pings = _Watch()
        while pending:
            ready, _ = ray.wait(list(pending), timeout=_POLL_SECONDS)
            for call in ready:
                worker = pending.pop(call)
                answers[worker] = _answer(call, worker)
            if not ready:
                pings.check()
                for worker, actor in enumerate(self.actors):
                    pings.add(actor.ping.remote(), worker)
        return [answers[worker] for worker in range(len(calls))]


def _answer(call: Any, worker: int) -> Any:
    try:
        return ray.get(call)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, BeliefMeshError):
            raise cause from None
        raise ClusterError(f"worker {worker} failed: {type(cause).__name__}: {cause}") from error
