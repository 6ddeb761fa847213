"""Where on a cluster the workers go."""

import heapq
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from ray.util.placement_group import placement_group, remove_placement_group

from ..graphs.errors import ClusterError, TooLarge
from ..runtime.plan import size_text
from . import census
from .census import Node


class Need(NamedTuple):
    """Of one worker."""

    cores: int
    bytes: int


class Seat:
    """One worker's node, and a claim on its cores and memory there for other jobs to see.

    The actor does not wait for the claim: asking for what is not free, it would wait for ever.
    """

    def __init__(self, node: Node, need: Need) -> None:
        self.node, self.address, self._claim = node.id, node.address, None
        if node.cores:
            memory = int(min(need.bytes, node.memory / 2))  # Ray keeps a share for its store
            bundle = {"CPU": min(need.cores, node.cores)} | ({"memory": memory} if memory else {})
            selector = {"ray.io/node-id": node.id}
            self._claim = placement_group([bundle], bundle_label_selector=[selector])

    def actor_options(self) -> dict[str, Any]:
        return {"num_cpus": 0, "scheduling_strategy": census.on(self.node)}

    def release(self) -> None:
        if self._claim is not None:
            remove_placement_group(self._claim)


class Placer:
    """The private Ray's one node needs no census, and the plan has checked its memory."""

    def __init__(self, private: bool) -> None:
        self.private = private
        self.shunned: set[str] = set()  # used only if the other nodes have no room

    def place(self, count: int, need: Need, taken: Collection[Seat]) -> list[Seat]:
        nodes = census.nodes()
        if self.private:
            return [Seat(nodes[0], need) for _ in range(count)]
        held, found = Counter(seat.node for seat in taken), list[Node]()
        for shunned in False, True:
            found += census.answering([n for n in nodes if (n.id in self.shunned) == shunned])
            if chosen := deal(found, count, need, held):
                for fault in filter(None, (node.fault for node in chosen)):
                    raise ClusterError(fault)
                return [Seat(node, need) for node in chosen]
        if not found:
            raise ClusterError("no node of the cluster answers")
        raise (ClusterError if taken else TooLarge)(
            f"{count} workers of {size_text(need.bytes)} each do not fit on nodes that have "
            f"{', '.join(size_text(int(node.memory)) for node in found[:8])}; "
            "with more workers, each would need less"
        )


def deal(nodes: Sequence[Node], count: int, need: Need, held: Counter[str]) -> list[Node] | None:
    """A node for each worker, or None. A node's workers are consecutive, as neighbours are.

    Each goes where its memory is free, and of those nodes to the one that it leaves least busy.
    """
    offers = (
        (k * need.bytes > node.free_memory, _load(node, k * need.cores), place)
        for place, node in enumerate(nodes)
        for k in range(1, count + 1)
        if (held[node.id] + k) * need.bytes <= node.memory
    )
    places = sorted(place for *_, place in heapq.nsmallest(count, offers))
    return [nodes[place] for place in places] if len(places) == count else None


def _load(node: Node, cores: int) -> float:
    return (node.cores - node.free_cores + cores) / max(node.cores, 1)
