"""Ray as a place to run shards."""

from collections.abc import Sequence

from ..runtime.options import Options
from ..runtime.site import Site, local_site
from ..runtime.transport import Recipe, Transport
from . import census, session
from .actors import RayTransport
from .placement import Placer


def ray_site(options: Options) -> Site:
    """The cluster that there is to join, or else a private Ray, which starts when it is needed."""
    joined = session.find(options.address)
    placer = Placer(private=not joined)

    def open_workers(workers: int, size: int, recipes: Sequence[Recipe]) -> Transport:
        session.start_private()
        return RayTransport(workers, size, recipes, placer, options.patience)

    if not joined:
        return local_site(options)._replace(open=open_workers)
    nodes = census.nodes()
    cores = _cores_per_worker([int(node.cores) for node in nodes], options.workers or 1)
    return Site(cores, int(sum(node.memory for node in nodes)), open_workers)


def _cores_per_worker(nodes: list[int], workers: int) -> int:
    """The most that each can have, given that none spans two nodes."""
    fitting = (n for n in range(max(nodes), 0, -1) if sum(cpus // n for cpus in nodes) >= workers)
    return next(fitting, 1)
