"""Two one-thread Ray workers against one thread, on 2048x2048x16 with a warm `Solver`."""

import statistics
from contextlib import ExitStack

import numpy as np
from timing import ms, row, seconds, start_table

import beliefmesh as bm

SETUPS = {
    "1 thread": {"threads": 1},
    "2 threads": {"threads": 2},
    "2 workers": {"workers": 2, "threads": 1},
}

if __name__ == "__main__":
    costs = 4 * np.random.default_rng(0).random((2048, 2048, 16), np.float32)
    grid = bm.Grid(costs, bm.TruncatedLinear(1, 2))
    start_table("Workers", "Iterations", *SETUPS, "Speed-up of 2 workers", "Same labels")
    with ExitStack() as stack:
        solvers = [
            stack.enter_context(bm.Solver(grid, tol=0, warm_start=False, **setup))
            for setup in SETUPS.values()
        ]
        for iterations in 4, 20, 100:
            answers = [solver.most_probable(max_iterations=iterations) for solver in solvers]
            same = all(np.array_equal(a.assignment, answers[0].assignment) for a in answers)
            rounds = [
                [
                    seconds(lambda s=s, n=iterations: s.most_probable(max_iterations=n))
                    for s in solvers
                ]
                for _ in range(7 if iterations < 100 else 3)
            ]
            times = [statistics.median(column) for column in zip(*rounds, strict=True)]
            row(iterations, *map(ms, times), f"{times[0] / times[2]:.2f}x", same)
