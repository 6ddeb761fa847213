"""Telling a worker that is lost, which another can replace, from an error that would recur."""

import threading
import time
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayError, RaySystemError, RayTaskError

from ..graphs.errors import BeliefMeshError, ClusterError
from ..runtime.transport import WorkerLost

_CALLS_BETWEEN_CHECKS = 64


class Watch:
    """Calls that nobody waits for, but whose failure or silence must be noticed.

    A busy worker still answers, since kernels release the GIL.
    """

    def __init__(self, patience: float) -> None:
        self._patience, self._lock = patience, threading.Lock()
        self._calls: dict[Any, tuple[int, float]] = {}

    def add(self, call: Any, worker: int) -> None:
        with self._lock:
            self._calls[call] = worker, time.monotonic()
        if len(self._calls) % _CALLS_BETWEEN_CHECKS == 0:
            self.check()

    def check(self) -> None:
        with self._lock:
            for call in ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)[0]:
                answer(call, self._calls.pop(call)[0])
            for worker, since in self._calls.values():
                if time.monotonic() - since > self._patience:
                    raise WorkerLost(worker, f"has not answered for {self._patience:g} s", True)


def answer(call: Any, worker: int) -> Any:
    try:
        value = ray.get(call)
    except RayError as error:
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, BeliefMeshError):
            raise cause from None
        if isinstance(cause, MemoryError | OutOfMemoryError):
            raise WorkerLost(worker, "ran out of memory", True) from None
        # A system error is something that the worker could not unpickle.
        if isinstance(cause, RayError) and not isinstance(cause, RaySystemError):
            raise WorkerLost(
                worker, f"died or is cut off ({type(cause).__name__})", False
            ) from None
        raise ClusterError(f"worker {worker} failed: {type(cause).__name__}: {cause}") from error
    if isinstance(value, Exception):
        raise value
    return value
