"""The interfaces between a shard, the schedule that drives it and the link that connects it."""

from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

Batch = dict[str, NDArray[Any]]


class Link(Protocol):
    """One shard's line to the others, which are known by number."""

    def send(self, receiver: int, batch: Batch) -> None:
        """Copy a batch and send it on its way, without waiting for the receiver."""

    def receive(self, sender: int) -> Batch:
        """Wait for the next batch from one shard; they arrive in the order sent."""


class Shard(Protocol):
    """Some nodes, their messages, and a rim of their neighbours' messages."""

    @property
    def reach(self) -> int:
        """How many iterations it can run before its rim is stale. All shards agree on this."""

    def advance(self, iterations: int, damping: float, measure: bool) -> float:
        """Run at most `reach` iterations. If `measure`, return the residual of the last."""

    def outgoing(self, iterations: int) -> dict[int, Batch]:
        """What each neighbour needs to run that many iterations, or as many as its rim allows."""

    def absorb(self, batches: dict[int, Batch]) -> None:
        """Renew the rim from one batch of each neighbour."""


class Schedule(Protocol):
    """Decides when a shard computes and when it talks. It runs once for each shard, in parallel."""

    def run(
        self, shard: Shard, link: Link, iterations: int, damping: float, measure: bool
    ) -> float:
        """Advance by `iterations`. If `measure`, return the residual of the last."""


class Piece(NamedTuple):
    """A shard's share of the answer."""

    values: NDArray[Any]  # labels or marginals of its own nodes
    terms: NDArray[Any]  # summed over all shards, these give the energy or log Z


class Part(Shard, Protocol):
    """A shard as the driver sees it: one that holds its part of a model from start to finish."""

    def start(self, link: Link, model: Any, maximise: bool, warm: bool) -> None:
        """Take a new part of the model, unless it is None, and set up the first messages."""

    def finish(self, link: Link) -> Piece: ...


def swap(link: Link, batches: dict[int, Batch]) -> dict[int, Batch]:
    """Send each neighbour its batch, and return the ones that they send."""
    for receiver, batch in batches.items():
        link.send(receiver, batch)
    return {sender: link.receive(sender) for sender in batches}


def exchange(shard: Shard, link: Link, iterations: int = 1) -> None:
    """Renew a shard's rim for some iterations. Its neighbours must make the same call."""
    shard.absorb(swap(link, shard.outgoing(iterations)))
