"""How many cores workers would have between them."""

import ray

from ..runtime import machine
from . import session


def total_cores(address: str | None) -> int:
    """Those of the cluster that there is to join, or else of this machine."""
    return int(ray.cluster_resources().get("CPU", 0)) if session.find(address) else machine.cores()
