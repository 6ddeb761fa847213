"""The schedules in which neighbours keep in step, and the names of all the built-in ones."""

from .asynchronous import Async
from .shard import FactorShard, Link, Round, Schedule, Shard, exchange


class Loopy(Schedule):
    """In place: a grid colour by colour, alike for any partition, and a graph block by block."""

    name = "loopy"

    def run(self, shard: Shard, link: Link, round: Round) -> float:
        return iterate(shard, link, round.iterations, round.damping, measure=True)


def iterate(shard: Shard, link: Link, iterations: int, damping: float, measure: bool) -> float:
    """Advance, and exchange whenever the rim is stale."""
    residual = 0.0
    while iterations:
        if not shard.reach:
            exchange(shard, link, iterations + 1)  # with enough left to read the answer
        count = min(iterations, shard.reach)
        iterations -= count
        residual = shard.advance(count, damping, measure and not iterations)
    return residual


class Settling(Schedule):
    """`Loopy`, but what is at rest is left alone until a change reaches it."""

    name = "settling"

    def run(self, shard: Shard, link: Link, round: Round) -> float:
        if not round.done:
            exchange(shard, link)
        for _ in range(round.iterations):
            shard.settle(round.tol, round.damping)
            exchange(shard, link)
        return shard.unrest()


class Flooding(Schedule):
    """Every message at once, from the last iteration's. The partition makes no difference."""

    name, by_factor = "flooding", True

    def run(self, shard: FactorShard, link: Link, round: Round) -> float:
        for _ in range(round.iterations):
            residual = shard.flood(round.damping)
            exchange(shard, link)
        return residual


class Residual(Schedule):
    """In each shard the largest change goes first, with a splash around it.

    Elidan, McGraw and Koller, Residual belief propagation, 2006.
    Gonzalez, Low and Guestrin, Residual splash for optimally parallelizing BP, 2009.
    """

    name, by_factor = "residual", True
    damping = 0.3  # changes that are accepted together overshoot

    def run(self, shard: FactorShard, link: Link, round: Round) -> float:
        step = 1 if shard.neighbours else round.iterations
        for _ in range(0, round.iterations, step):
            shard.splash(step, round.tol, round.damping)
            exchange(shard, link)
        return shard.unrest()


class SpanningTree(Schedule):
    """An iteration makes an exact pass along each of a shard's trees in turn.

    Wainwright, Jaakkola and Willsky, Tree-based reparameterization, 2003.
    """

    name, by_factor = "spanning-tree", True

    def run(self, shard: FactorShard, link: Link, round: Round) -> float:
        for _ in range(round.iterations):
            residual = max((tree(round.damping) for tree in shard.spanning_trees()), default=0.0)
            exchange(shard, link)
        return residual


SCHEDULES = {
    each.name: each
    for each in (Loopy(), Settling(), Flooding(), Async(), Residual(), SpanningTree())
}
# Runs on the cliques of a junction tree, in exact/shard.py, and needs no convergence checks.
COLLECT_DISTRIBUTE = "collect-distribute"
