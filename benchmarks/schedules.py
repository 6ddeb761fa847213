"""Each schedule's time for one message, and its time to the tolerance, on one thread."""

import warnings

import numpy as np
from models import geometric_arrays, graph_of
from timing import ms, row, start_table

import beliefmesh as bm

SCHEDULES = "loopy", "settling", "flooding", "async", "residual", "spanning-tree"


def measure(solver, schedule):
    """An asterisk marks a run that did not converge."""
    _, *results = (solver.marginals(schedule=schedule) for _ in range(3))
    seconds = min(result.trace[-1].shards[0].compute for result in results)
    each = 1e9 * seconds / results[0].trace[-1].messages
    return f"{each:,.{int(each < 10)}f} ns, {ms(seconds)}{'' if results[0].converged else '*'}"


def compare(name, model, schedules=SCHEDULES):
    with bm.Solver(model, method="bp", threads=1, warm_start=False, max_iterations=200) as solver:
        cells = [measure(solver, each) for each in schedules]
    row(name, *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    rng = np.random.default_rng(0)
    start_table("Schedules", "Model", *SCHEDULES)
    for variables, states in (2_000, 2), (200_000, 2), (200_000, 8):
        compare(
            f"Geometric, {variables:,} x {states}", graph_of(*geometric_arrays(variables, states))
        )
    compare("Grid, 500x500x8", bm.Grid(2 * rng.random((500, 500, 8)), bm.TruncatedLinear(0.4, 2)))

    start_table("Two passes", "Model", "collect-distribute")
    for states in 2, 8:
        count = 200_000
        scopes = np.stack([rng.integers(np.arange(1, count)), np.arange(1, count)], axis=1)
        tree = graph_of(
            rng.random((count, states)), scopes, rng.random((count - 1, states, states))
        )
        compare(f"Random tree, {count:,} x {states}", tree, ["collect-distribute"])
