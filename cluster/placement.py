"""What a Ray cluster has room for, and where on it the actors go."""

from typing import Any

import ray
from ray.util.placement_group import placement_group, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

_RESERVE_SECONDS = 3


def cores_per_worker(workers: int) -> int:
    """The most cores that each of so many workers can have, given that none spans two nodes."""
    nodes = [int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]]
    fitting = (n for n in range(max(nodes), 0, -1) if sum(cpus // n for cpus in nodes) >= workers)
    return next(fitting, 1)


def cluster_memory() -> int:
    resources = ray.cluster_resources()
    return int(resources.get("memory", 0) + resources.get("object_store_memory", 0))


class Reservation:
    """Cores for each worker if the cluster has them free. If not, the workers share what it has.

    An actor that asks Ray for cores that are not free would wait for ever, and say nothing.
    """

    def __init__(self, workers: int, cores: int) -> None:
        self._cores, self._group = cores, None
        if workers * cores <= ray.available_resources().get("CPU", 0):
            self._group = placement_group([{"CPU": cores}] * workers)
            if not self._group.wait(_RESERVE_SECONDS):
                self.release()

    def actor_options(self, worker: int) -> dict[str, Any]:
        if self._group is None:
            return {"num_cpus": 0, "scheduling_strategy": "SPREAD"}
        strategy = PlacementGroupSchedulingStrategy(self._group, worker)
        return {"num_cpus": self._cores, "scheduling_strategy": strategy}

    def release(self) -> None:
        if self._group is not None:
            remove_placement_group(self._group)
            self._group = None
