"""One iteration of loopy belief propagation on general graphs, beside PGMax and libDAI.

Usage: loopy_peers.py [TESTDAI], the path of libDAI's tests/testdai. Needs the `benchmark` extra
and 24 GB of memory.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from libdai import run_libdai
from models import graph_of, random_arrays, rbm_arrays
from pgmax_peer import time_pgmax
from timing import median_seconds, ms, row, start_table

import beliefmesh as bm


def our_times(graph, maximise):
    """One iteration, as the difference of two runs; a whole solve of 100; and its result."""
    with bm.Solver(graph, method="bp", tol=0, warm_start=False) as solver:
        solve = solver.most_probable if maximise else solver.marginals
        short, whole = (median_seconds(partial(solve, max_iterations=n), 3) for n in (10, 100))
        return (whole - short) / 90, whole, solve(max_iterations=100)


def report(name, graph, maximise, theirs, marginals):
    ours, whole, result = our_times(graph, maximise)
    gap = "" if maximise else f"{np.abs(np.asarray(result.marginals) - marginals).max():.0e}"
    semiring = "max" if maximise else "sum"
    row(name, semiring, ms(theirs), ms(ours), f"{theirs / ours:.1f}x", ms(whole), gap)


def beside_pgmax(name, arrays):
    iterations = 50 if arrays[2].size < 1e7 else 5
    for maximise in False, True:
        # A process of its own gives its memory back, and leaves no threads spinning beside ours.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            *_, theirs, beliefs = pool.submit(time_pgmax, *arrays, maximise, iterations).result()
        report(f"{name}; PGMax", graph_of(*arrays), maximise, theirs, beliefs)


def beside_libdai(binary):
    graph, iterations = graph_of(*random_arrays(20_000, 3, arity=3, factors=20_000)), 20
    method = "BP[inference=SUMPROD,updates=SEQFIX,logdomain=0,tol=0,maxiter={}]"
    # The difference between two runs leaves out its building.
    (short, _), (long, marginals) = (
        run_libdai(binary, graph, method.format(count))[::2] for count in (2, 2 + iterations)
    )
    name = "20,000 three-way tables, 3 states; libDAI"
    report(name, graph, False, (long - short) / iterations, marginals)


if __name__ == "__main__":
    columns = "Peer", "Ours", "Ratio", "Our whole solve", "Marginals differ by"
    start_table("One iteration", "Model", "Semiring", *columns)
    if sys.argv[1:]:
        beside_libdai(sys.argv[1])
    beside_pgmax("RBM, 784 x 500", rbm_arrays(784, 500))
    for variables in 20_000, 1_000_000:
        for states in 2, 8:
            beside_pgmax(
                f"{variables:,} variables, {states} states", random_arrays(variables, states)
            )
