"""Gibbs sampling beside libDAI's, and on large grids.

Usage: gibbs.py [TESTDAI], the path of libDAI's tests/testdai. Needs 4 GB of memory. It takes
some minutes.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
from libdai import run_libdai
from models import graph_of, random_arrays, rbm_arrays, spin_glass_arrays
from timing import median_seconds, ms, row, start_table

import beliefmesh as bm
from beliefmesh.runtime.plan import size_text

CHAINS = 16


def our_sweep(model, sweeps, threads):
    """Of all the chains, with the diagnostic. The difference of two runs leaves out the layout."""
    solve = partial(bm.marginals, model, method="gibbs", seed=0, tol=0, threads=threads)
    short, long = (median_seconds(partial(solve, max_iterations=n * sweeps), 3) for n in (1, 3))
    return (long - short) / (2 * sweeps)


def beside_libdai(binary, name, graph, sweeps):
    method = "GIBBS[maxiter={0},burnin=10,restart={0}]"
    short, long = (run_libdai(binary, graph, method.format(n * sweeps)) for n in (1, 3))
    theirs = (long.seconds - short.seconds) / (2 * sweeps)
    one, every = (our_sweep(graph, 4 * sweeps, threads) for threads in (1, None))
    ours = bm.marginals(graph, method="gibbs", seed=0, tol=0, max_iterations=3 * sweeps).marginals
    gap = np.abs(np.asarray(ours) - long.marginals).mean()
    ratios = f"{theirs / one:.1f}x", f"{CHAINS * theirs / one:.0f}x"
    row(name, ms(theirs), ms(one), *ratios, ms(every), f"{gap:.3f}")


def on_a_grid(side, labels):
    costs = 4 * np.random.default_rng(0).random((side, side, labels), np.float32)
    grid = bm.Grid(costs, bm.TruncatedLinear(0.3, 2))
    sweeps = [ms(our_sweep(grid, 8 + 64 // labels, threads)) for threads in (1, None)]
    began = time.perf_counter()
    result = bm.marginals(grid, method="gibbs", seed=0)
    whole, size = time.perf_counter() - began, bm.plan(grid, method="gibbs").marginal_bytes
    row(f"{side} x {side} x {labels}", *sweeps, size_text(size), f"{whole:.1f} s", result.status)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    if sys.argv[1:]:
        ours = f"Ours, {CHAINS} chains, one thread", "Ratio", "Ratio for each chain", "All cores"
        start_table("One sweep", "Model", "libDAI, one chain", *ours, "Mean difference")
        for name, arrays, sweeps in [
            ("Spin glass, 10 x 10", spin_glass_arrays(10, 0.5, 0), 5000),
            ("Spin glass, 100 x 100", spin_glass_arrays(100, 0.5, 0), 100),
            ("10,000 variables, 8 states", random_arrays(10_000, 8), 100),
            ("10,000 three-way tables, 3 states", random_arrays(10_000, 3, 3, 10_000), 100),
            ("5,000 four-way tables, 4 states", random_arrays(10_000, 4, 4, 5000), 100),
            ("RBM, 200 x 100", rbm_arrays(200, 100), 100),
        ]:
            beside_libdai(sys.argv[1], name, graph_of(*arrays), sweeps)
    columns = "Sweep, one thread", "All cores", "Planned memory", "Whole solve", "Status"
    start_table(f"Grids, {CHAINS} chains", "Grid", *columns)
    for side, labels in (384, 16), (1000, 2), (1000, 16):
        on_a_grid(side, labels)
