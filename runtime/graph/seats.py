"""The shards of a factor graph, which may each hold part of its junction tree too."""

from ...protocols.exact.shard import Cutting, Subtree
from ...protocols.graph.shard import GraphShard
from ..driver import Driver
from ..site import Site


class Seat(GraphShard):
    part: Cutting
    subtree: Subtree | None = None


def open_seats(driver: Driver, site: Site, count: int, workers: int | None) -> None:
    """Unless they are open already."""
    if not driver.holds(layout := ("graph", count, workers)):
        driver.open(layout, site, workers, [Seat] * count)
