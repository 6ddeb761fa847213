"""Answers that stay on their shards until the end, and then go to the driver or to a file."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..graphs.storage.npy import Target, drafted
from ..protocols.shard import Batch, Holder, Link, Piece
from .driver import Driver
from .transport import Task


class Holding:
    """A `Reader` that sees only the sum of the shards' terms: the energy or log Z."""

    def __init__(self, driver: Driver, maximise: bool) -> None:
        self._driver, self._maximise = driver, maximise
        self.total = self._latest = math.nan
        driver.ask(_drop)  # whatever the last solve has left

    def look(self, last: bool, converged: bool) -> float | None:
        total = self.read(_finish)
        return total if self._maximise else None

    def read(self, task: Task[Piece]) -> float:
        self._latest = math.fsum(np.concatenate(self._driver.ask(partial(_look, task))))
        return self._latest

    def keep(self) -> None:
        self.total = self._latest
        self._driver.ask(_keep)

    def saved(self) -> Batch:
        return {"total": np.array([self.total])}

    def restore(self, saved: Batch) -> None:
        self.total = float(saved["total"][0])

    def collect(self, shape: tuple[int, ...], dtype: DTypeLike, output: Any) -> NDArray[Any]:
        """With an `output` file the shards write it, and the driver only maps it."""
        if output is not None:
            with drafted(Path(output), shape, dtype) as target:
                self._driver.ask(partial(_write, target))
            return np.load(output, mmap_mode="r")  # type: ignore[no-any-return]
        pieces = self._driver.ask(_hand_over)
        rows, first = pieces[0]
        ready = (first.shape, first.dtype) == (shape, dtype) and first.flags.writeable
        if ready and (np.diff(rows) > 0).all():  # saves a copy
            return np.asarray(first)
        whole = np.empty(shape, dtype)
        for rows, values in pieces:
            whole[rows] = values
        return whole


def _finish(holder: Holder, link: Link) -> Piece:
    return holder.finish(link)


def _look(task: Task[Piece], holder: Holder, link: Any) -> NDArray[Any]:
    holder.latest = None  # frees it first
    holder.latest, terms = task(holder, link)
    return terms


def _keep(holder: Holder, link: Link) -> None:
    holder.best, holder.latest = holder.latest, None


def _hand_over(holder: Holder, link: Link) -> tuple[NDArray[np.int64], Any]:
    best = holder.best
    _drop(holder, link)
    return holder.rows, best


def _drop(holder: Holder, link: Link) -> None:
    holder.best = holder.latest = None


def _write(target: Target, holder: Holder, link: Link) -> None:
    target.write(*_hand_over(holder, link))
