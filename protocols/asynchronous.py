"""The schedule without a barrier, with its flow control and its proof that all is quiet."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from .shard import Batch, Link, Round, Schedule, Shard, exchange

WINDOW = 4  # batches of news that may be on their way to one neighbour
_LEAST_STEP = 1 / 8  # of an iteration, which every step counts as so that the limit is reached

_NEWS, _RECEIPT, _QUESTION, _ANSWER, _GOODBYE = range(5)


class Async(Schedule):
    """Each shard works on whatever has arrived, tells what changed enough, and sleeps when quiet.

    A shard that is out of iterations or time stops working but still listens, so the run ends in
    the same way and its residual shows what was left undone.
    """

    name, free_running = "async", True

    def run(self, shard: Shard, link: Link, round: Round) -> float:
        office, deadline = _Office(link, shard.neighbours), time.perf_counter() + round.seconds
        spent, untold = 0.0, set(shard.neighbours)

        def restless() -> bool:
            allowed = spent < round.iterations and (not spent or time.perf_counter() < deadline)
            return allowed and shard.unrest() > round.tol

        while not office.closed:
            if restless():
                before = shard.computed
                shard.settle(round.tol, round.damping)
                spent += max((shard.computed - before) / max(shard.size, 1), _LEAST_STEP)
                untold = set(shard.neighbours)
                round.report(spent, shard.unrest())
            for neighbour in sorted(filter(office.has_room_for, untold)):
                untold.remove(neighbour)
                if news := shard.news(neighbour, round.tol):
                    office.tell(neighbour, news)
            quiet = not restless()
            if quiet and not untold:
                office.rest()
            for sender, batch in office.collect(wait=quiet):
                shard.absorb({sender: batch})
        office.part()
        residual = shard.unrest()
        exchange(shard, link)  # the changes that were too small to tell
        round.report(spent, residual)
        return residual


class _Office:
    """Counts one shard's news, to bound its queues and to find when all the shards are done.

    Shard 0 asks every shard for its counts, and each answers when it is next at rest. Only news can
    wake a shard, and links keep their order. So if on every link as much was heard as was told,
    nothing was in flight and none has woken since: the channel counting of Mattern, Algorithms for
    distributed termination detection, 1987.
    """

    def __init__(self, link: Link, neighbours: Sequence[int]) -> None:
        self._link, self._neighbours, self.closed = link, neighbours, False
        self._told, self._heard = Counter[int](), Counter[int]()
        self._their_receipts, self._our_receipts = Counter[int](), Counter[int]()
        self._asked = False
        self._answers: dict[int, Batch] | None = None  # to shard 0's latest question
        self._peers = {*neighbours, 0} if link.number else set(range(1, link.shards))
        self._gone: set[int] = set()

    def has_room_for(self, neighbour: int) -> bool:
        return self._told[neighbour] - self._their_receipts[neighbour] < WINDOW

    def tell(self, neighbour: int, news: Batch) -> None:
        self._told[neighbour] += 1
        self._send(neighbour, _NEWS, news)

    def collect(self, wait: bool) -> Iterator[tuple[int, Batch]]:
        """The news that has come. Everything else is dealt with here."""
        for sender, batch in self._link.arrivals(wait and not self.closed):
            kind, self._their_receipts[sender] = batch.pop("signal").tolist()
            if kind == _NEWS:
                self._heard[sender] += 1
                yield sender, batch
                if self._heard[sender] - self._our_receipts[sender] >= WINDOW:
                    self._send(sender, _RECEIPT, {})
            elif kind == _QUESTION:
                self._asked = True
            elif kind == _ANSWER and self._answers is not None:
                self._answers[sender] = batch
            elif kind == _GOODBYE:
                self._gone.add(sender)
                self.closed = True

    def rest(self) -> None:
        """The shard has nothing to do and nothing to tell."""
        if self._asked:
            self._asked = False
            self._send(0, _ANSWER, self._counts())
        if self._link.number or self._awaits_answers():
            return
        if not self._peers or (self._answers and _agree(self._answers | {0: self._counts()})):
            self.closed = True
            return
        self._answers = {}
        for peer in self._peers:
            self._send(peer, _QUESTION, {})

    def part(self) -> None:
        """Empty the links, for whatever uses them next."""
        for peer in self._peers:
            self._send(peer, _GOODBYE, {})
        for peer in self._peers - self._gone:
            while self._link.receive(peer)["signal"][0] != _GOODBYE:
                pass

    def _awaits_answers(self) -> bool:
        return self._answers is not None and len(self._answers) < len(self._peers)

    def _counts(self) -> Batch:
        rows = [(n, self._told[n], self._heard[n]) for n in self._neighbours]
        return {"counts": np.array(rows, np.int64).reshape(-1, 3)}

    def _send(self, receiver: int, kind: int, batch: Batch) -> None:
        """Every batch is also a receipt."""
        self._our_receipts[receiver] = heard = self._heard[receiver]
        self._link.send(receiver, batch | {"signal": np.array([kind, heard])})


def _agree(answers: dict[int, Batch]) -> bool:
    told, heard = {}, {}
    for shard, answer in answers.items():
        for neighbour, to, by in answer["counts"].tolist():
            told[shard, neighbour], heard[neighbour, shard] = to, by
    return told == heard
