"""Which nodes of a cluster answer, what they have free, and whether they run this beliefmesh."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ray
from ray._private.state import available_resources_per_node
from ray.exceptions import RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..runtime import machine

START_SECONDS = 120.0  # for a process on a busy node to start
_ANSWER_SECONDS = 10.0  # for the rest, once one node has answered


class Node(NamedTuple):
    id: str
    address: str
    cores: float
    free_cores: float
    memory: float
    free_memory: float
    fault: str | None = None  # why it cannot run our workers


def nodes() -> list[Node]:
    """As Ray knows them. One without cores, like most heads, is left out unless all are."""
    available, found = available_resources_per_node(), []
    for node in (node for node in ray.nodes() if node["Alive"]):
        whole, free = node["Resources"], available.get(node["NodeID"], {})
        cores = whole.get("CPU", 0), free.get("CPU", 0)
        found.append(
            Node(node["NodeID"], node["NodeManagerAddress"], *cores, _memory(whole), _memory(free))
        )
    return sorted([node for node in found if node.cores] or found, key=lambda node: node.address)


def answering(candidates: Sequence[Node]) -> list[Node]:
    """Ray takes up to a minute to notice a lost node, and knows only of memory that is reserved."""
    probe = ray.remote(num_cpus=0, max_retries=0)(_probe())
    calls = {probe.options(scheduling_strategy=on(node.id)).remote(): node for node in candidates}
    ray.wait(list(calls), timeout=START_SECONDS)
    ready, late = ray.wait(list(calls), num_returns=len(calls), timeout=_ANSWER_SECONDS)
    for call in late:
        ray.cancel(call)
    return [node for call in calls if call in ready and (node := _heard(calls[call], call))]


def on(node: str) -> Any:
    return NodeAffinitySchedulingStrategy(node, soft=False)


def _heard(node: Node, call: Any) -> Node | None:
    try:
        release, free = ray.get(call)
    except RayError:
        return None
    if release == (ours := machine.release()):
        return node._replace(free_memory=min(node.free_memory, free))
    return node._replace(
        fault=f"the node at {node.address} has {release}, but the driver has {ours}; "
        "install the same on every node"
    )


def _probe() -> Callable[[], tuple[str, int]]:
    """A nested function travels whole, and so runs where the package is missing."""

    def probe() -> tuple[str, int]:
        try:
            from beliefmesh.runtime.machine import free_memory, release
        except ImportError as error:
            return f"no usable beliefmesh ({error})", 0
        return release(), free_memory()

    return probe


def _memory(resources: dict[str, float]) -> float:
    return resources.get("memory", 0) + resources.get("object_store_memory", 0)
