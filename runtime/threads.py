"""The transport within one process: a thread for each shard, and queues between them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Condition

from ..protocols.shard import Batch, Part
from .transport import Answer, Recipe, Task

# (sender, receiver, serial): the serial counts the batches from that sender to that receiver.
Address = tuple[int, int, int]


class Abandoned(Exception):
    """Ends a shard's wait when the job has failed somewhere else."""


class Mailbox:
    """Batches that wait for their receivers. They may be delivered in any order."""

    def __init__(self) -> None:
        self._waiting: dict[Address, Batch] = {}
        self._changed = Condition()
        self._closed = False

    def deliver(self, address: Address, batch: Batch) -> None:
        with self._changed:
            self._waiting[address] = batch
            self._changed.notify_all()

    def collect(self, address: Address) -> Batch:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or address in self._waiting)
            if self._closed:
                raise Abandoned
            return self._waiting.pop(address)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()


class _Link:
    def __init__(self, own: int, post: Callable[[Address, Batch], None], inbox: Mailbox) -> None:
        self._own, self._post, self._inbox = own, post, inbox
        self._serials: dict[tuple[int, int], int] = defaultdict(int)

    def _next(self, sender: int, receiver: int) -> Address:
        self._serials[sender, receiver] += 1
        return sender, receiver, self._serials[sender, receiver]

    def send(self, receiver: int, batch: Batch) -> None:
        self._post(self._next(self._own, receiver), batch)

    def receive(self, sender: int) -> Batch:
        return self._inbox.collect(self._next(sender, self._own))


@dataclass
class _Seat:
    part: Part
    link: _Link


class ThreadTransport:
    """A `Transport` for the shards numbered from `first`. `courier` takes batches for others."""

    alive = True

    def __init__(
        self,
        recipes: Sequence[Recipe],
        first: int = 0,
        courier: Callable[[Address, Batch], None] | None = None,
    ) -> None:
        inboxes = {first + i: Mailbox() for i in range(len(recipes))}

        # Not a method: a cycle through the links would keep the shards' memory until collected.
        def post(address: Address, batch: Batch) -> None:
            if courier and address[1] not in inboxes:
                courier(address, batch)
            else:
                inboxes[address[1]].deliver(address, {k: v.copy() for k, v in batch.items()})

        self._inboxes = inboxes
        self._seats = [
            _Seat(recipe(), _Link(number, post, inbox))
            for recipe, (number, inbox) in zip(recipes, inboxes.items(), strict=True)
        ]
        self._pool = ThreadPoolExecutor(len(recipes), thread_name_prefix="beliefmesh")

    def deliver(self, address: Address, batch: Batch) -> None:
        """Take in a batch that another process's courier brought."""
        self._inboxes[address[1]].deliver(address, batch)

    def run(self, tasks: Sequence[Task[Answer]]) -> list[Answer]:
        own, *others = zip(tasks, self._seats, strict=True)
        futures = [self._pool.submit(self._perform, task, seat) for task, seat in others]
        try:
            return [self._perform(*own), *(future.result() for future in futures)]
        except Abandoned as abandoned:
            errors = [future.exception() for future in futures]
            causes = (error for error in errors if error and not isinstance(error, Abandoned))
            raise next(causes, abandoned) from None

    def _perform(self, task: Task[Answer], seat: _Seat) -> Answer:
        try:
            return task(seat.part, seat.link)
        except BaseException:
            self._abandon()
            raise

    def _abandon(self) -> None:
        for inbox in self._inboxes.values():
            inbox.close()

    def close(self) -> None:
        self._abandon()
        self._pool.shutdown()
        self._seats.clear()
