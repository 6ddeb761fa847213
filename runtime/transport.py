"""The interface between the driver and wherever its shards live."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from ..protocols.shard import Part
from .links import MeteredLink

Answer = TypeVar("Answer")

# Builds a shard where it is to live.
Recipe = Callable[[], Part]
# One step of one shard's work.
Task = Callable[[Any, MeteredLink], Answer]


class Transport(Protocol):
    """Holds shards, numbered from 0, and gives each a `Link` to the others."""

    @property
    def alive(self) -> bool:
        """False once the place that held the shards is gone."""

    def run(self, tasks: Sequence[Task[Answer]]) -> list[Answer]:
        """Run one task on each shard, all at once. After an error it is good only for `close`."""

    def close(self) -> None:
        """Stop the shards and free what they hold."""
