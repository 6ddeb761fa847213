"""Marginals of 100 frustrated Ising grids under each schedule, beside libDAI's schedules.

Usage: frustrated.py TESTDAI
"""

import sys
import time
import warnings

import numpy as np
from libdai import run_libdai
from models import graph_of, spin_glass_arrays
from timing import ms, row, start_table

import beliefmesh as bm

GRIDS, ITERATIONS, TOL = 100, 1000, 1e-4
SCHEDULES = "loopy", "settling", "flooding", "async", "spanning-tree", "residual"
LIBDAI = {"PARALL": 0, "SEQFIX": 0, "SEQMAX": 0, "SEQMAX, damping 0.3": 0.3}
# Each of libDAI's max-residual iterations computes about three messages for one that it accepts.
MAX_RESIDUAL_ITERATIONS = ITERATIONS // 3


def ours(graph, **options):
    """Whether it converged, its updates for each message, and its seconds with planning."""
    began = time.perf_counter()
    result = bm.marginals(graph, method="bp", tol=TOL, max_iterations=ITERATIONS, **options)
    seconds, pairs = time.perf_counter() - began, graph.factor_count - graph.variable_count
    return result.converged, result.trace[-1].messages / (2 * pairs), seconds


def theirs(binary, graph, name):
    updates = name.split(",")[0]
    most = MAX_RESIDUAL_ITERATIONS if updates == "SEQMAX" else ITERATIONS
    method = f"BP[updates={updates},damping={LIBDAI[name]},tol={TOL},maxiter={most},logdomain=0]"
    seconds, iterations, _ = run_libdai(binary, graph, method)
    return iterations < most, iterations, seconds


def compare(binary, side, strength):
    contenders = {f"libDAI {name}": lambda g, n=name: theirs(binary, g, n) for name in LIBDAI}
    contenders |= {f"`{name}`": lambda g, n=name: ours(g, schedule=n) for name in SCHEDULES}
    contenders["`residual`, damping 0"] = lambda g: ours(g, schedule="residual", damping=0)
    graphs = [graph_of(*spin_glass_arrays(side, strength, seed)) for seed in range(GRIDS)]
    for schedule in SCHEDULES:
        ours(graphs[0], schedule=schedule)  # loads the kernels
    # Grid by grid, so that a drifting machine treats all alike.
    runs = np.array([[run(graph) for run in contenders.values()] for graph in graphs])
    rival = runs[:, list(contenders).index("libDAI SEQMAX")]

    title = f"{side}x{side}, couplings up to {strength}"
    start_table(title, "Schedule", "Converged", "Updates", "Time", "Sooner than SEQMAX", "All 100")
    for name, own in zip(contenders, runs.transpose(1, 0, 2), strict=True):
        done, both = own[own[:, 0] > 0], (own[:, 0] > 0) & (rival[:, 0] > 0)
        typical = (
            [f"{np.median(done[:, 1]):.0f}", ms(np.median(done[:, 2]))] if len(done) else [""] * 2
        )
        sooner = f"{np.median(rival[both, 2] / own[both, 2]):.1f}x" if both.any() else ""
        row(name, len(done), *typical, sooner, f"{own[:, 2].sum():.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    compare(sys.argv[1], 30, 1.5)
    compare(sys.argv[1], 11, 2)
