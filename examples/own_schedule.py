"""A schedule of one's own: each iteration updates a random half of the factors.

Chance breaks the lockstep in which frustrated models oscillate.
"""

import numpy as np

import beliefmesh as bm


class RandomHalf(bm.Schedule):
    by_factor = True  # it needs a FactorShard, for `route`

    def run(self, shard, link, round):
        rng = np.random.default_rng([link.number, round.done])
        for _ in range(round.iterations - 1):
            chosen = np.flatnonzero(rng.random(shard.factor_count) < 0.5)
            shard.route(chosen)(round.damping)
            bm.exchange(shard, link)
        residual = shard.advance(1, round.damping, measure=True)  # of every factor, to be sure
        bm.exchange(shard, link)
        return residual


rng = np.random.default_rng(0)
couplings = rng.uniform(-2, 2, (59, 60)), rng.uniform(-2, 2, (60, 59))
grid = bm.Grid(rng.uniform(-1, 1, (60, 60, 2)), bm.Potts(1), edge_weights=couplings)

options = {"method": "bp", "schedule": RandomHalf(), "max_iterations": 1000}
on_threads = bm.marginals(grid, threads=2, **options)
on_ray = bm.marginals(grid, workers=2, threads=1, **options)
print("threads:", on_threads.status)
print("Ray:    ", on_ray.status)
