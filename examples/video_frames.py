"""Track a moving disc through noisy frames, starting each from the last one's messages."""

import numpy as np

import beliefmesh as bm

rng = np.random.default_rng(0)
rows, columns = np.ogrid[:240, :320]
noise = rng.normal(0, 0.6, (240, 320))


def frame(number):
    """Where the disc is, and each pixel's costs for background (0) and disc (1)."""
    disc = np.hypot(rows - 120, columns - 100 - 2 * number) < 50
    return disc, ((disc + noise)[..., None] - [0, 1]) ** 2 / (2 * 0.6**2)


with bm.Solver(bm.Grid(frame(0)[1], bm.Potts(1.5))) as solver:
    for number in range(5):
        disc, costs = frame(number)
        solver.update(costs=costs)
        result = solver.marginals()
        alone = (costs.argmin(axis=2) != disc).mean()
        together = (result.marginals.argmax(axis=2) != disc).mean()
        print(f"frame {number}: {alone:.1%} wrong alone, {together:.2%} together; {result.status}")
