"""The marginals of a million variables, after 0.1% of their evidence has changed."""

import time

import numpy as np
from models import geometric_arrays
from timing import ms, row, start_table

import beliefmesh as bm

COUNT, CHANGED = 10**6, 1000
rng = np.random.default_rng(1)


def timed(solve):
    began = time.perf_counter()
    result = solve()
    assert result.converged
    return time.perf_counter() - began, result


def compare(name, model, change, **options):
    """`change` alters the evidence, and returns the arguments of `update` and of `marginals`."""
    with bm.Solver(model, **options) as solver:

        def again(changes, evidence):
            solver.update(**changes)
            return solver.marginals(evidence)

        again(*change())
        runs = [timed(lambda now=now: again(*now)) for now in (change() for _ in range(5))]
        changes, evidence = change()
        warm = again(changes, evidence)
        reset, _ = timed(lambda: solver.marginals(evidence, warm_start=False))
        model = solver.model
    cold, fresh = timed(lambda: bm.marginals(model, evidence, **options))
    update = np.median([seconds for seconds, _ in runs])
    share = warm.trace[-1].messages / fresh.trace[-1].messages
    gap = np.abs(np.asarray(warm.marginals) - np.asarray(fresh.marginals)).max()
    ratios = f"{cold / update:.1f}x", f"{reset / update:.1f}x"
    row(name, ms(update), ms(cold), ms(reset), *ratios, f"{share:.1%}", f"{gap:.0e}")


def geometric(states):
    costs, scopes, tables = geometric_arrays(COUNT, states)
    graph = bm.FactorGraph()
    ids = graph.add_variables(COUNT, states)
    graph.add_factors(scopes, costs=tables)
    seen = np.where(rng.random(COUNT) < 0.05, rng.integers(states, size=COUNT), -1)

    def reweigh():
        costs[rng.integers(COUNT, size=CHANGED)] = rng.standard_normal((CHANGED, states))
        return {}, bm.Likelihood(ids, costs)

    def observe():
        seen[rng.integers(COUNT, size=CHANGED)] = rng.integers(-1, states, CHANGED)
        return {}, seen.copy()

    compare(f"Geometric, {states} states, likelihoods", graph, reweigh)
    compare(f"Geometric, {states} states, observations", graph, observe)


def image():
    costs = 2 * rng.random((1000, 1000, 8), np.float32)
    grid = bm.Grid(costs, bm.TruncatedLinear(0.5, 2))

    def patch():
        top, left = rng.integers(968, size=2)
        costs[top : top + 32, left : left + 32] = 2 * rng.random((32, 32, 8))
        return {"costs": costs}, None

    def scatter():
        costs[*rng.integers(1000, size=(2, CHANGED))] = 2 * rng.random((CHANGED, 8))
        return {"costs": costs}, None

    compare("Grid, 8 labels, one patch", grid, patch)
    compare("Grid, 8 labels, scattered", grid, scatter)


if __name__ == "__main__":
    times = "Update", "Cold", "Cold in the same `Solver`"
    start_table(
        "Updates", "Model and change", *times, "Sooner", "Likewise", "Messages", "Differ by"
    )
    geometric(8)
    geometric(2)
    image()
