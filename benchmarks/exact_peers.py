"""All exact marginals, planning included, beside pyAgrum and libDAI.

Usage: exact_peers.py [TESTDAI], the path of libDAI's tests/testdai. Needs the `benchmark` extra.
"""

import json
import multiprocessing
import resource
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from libdai import run_libdai
from timing import DATA, median_seconds, ms, row, seconds, start_table

import beliefmesh as bm

NETS = """asia sachs child insurance alarm hailfinder win95pts andes pigs water munin2 barley munin
munin1 link"""
UAI = "Segmentation_11", "Grids_11", "Alchemy_11", "DBN_11", "ObjectDetection_11"
PEER_MEMORY = 12 << 30


def steady_seconds(function):
    """A median over about a second, or of three runs; a very slow run is not repeated."""
    once = seconds(function)
    return once if once > 3 else median_seconds(function, min(max(3, int(1 / once)), 200))


def time_pyagrum(path, evidence, engine, threads):
    """Seconds for every posterior with the model loaded, and those posteriors."""
    import pyagrum

    resource.setrlimit(resource.RLIMIT_AS, (PEER_MEMORY, PEER_MEMORY))
    net = pyagrum.loadBN(str(path))
    pyagrum.setNumberOfThreads(threads)

    def solve():
        inference = getattr(pyagrum, engine)(net)
        inference.setEvidence(evidence)
        inference.makeInference()
        return [inference.posterior(node).toarray() for node in net.nodes()]

    names = [net.variable(node).name() for node in net.nodes()]
    return steady_seconds(solve), dict(zip(names, solve(), strict=True))


def best_of_pyagrum(path, evidence):
    runs = []
    for engine in "LazyPropagation", "ShaferShenoyInference":
        for threads in 1, 2:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                run = pool.submit(time_pyagrum, path, evidence, engine, threads)
                if run.exception() is None:
                    runs.append(run.result())
                else:
                    print(f"{path.name}, {engine}: {run.exception()!r:.70}", file=sys.stderr)
    return min(runs, key=lambda run: run[0], default=(None, None))


def bayes_nets(folder):
    start_table("Bayes nets", "Net", "pyAgrum", "Ours", "Ratio", "Marginals differ by")
    ratios = []
    for name in NETS.split():
        model = bm.read(next(p for p in DATA.glob(f"bn/{name}.bif*") if p.suffix != ".json"))
        evidence = json.loads((DATA / "bn" / f"{name}.bif.ref.json").read_text())["evidence"]
        bm.write(model, path := folder / f"{name}.bifxml")
        ids = model.variables
        indices = {v: ids.state(ids.id(v), state) for v, state in evidence.items()}
        theirs, posteriors = best_of_pyagrum(path, indices)
        marginals = bm.marginals(model, evidence).marginals  # compiles
        ours = steady_seconds(partial(bm.marginals, model, evidence))
        if theirs is None:
            row(name, f"over {PEER_MEMORY >> 30} GB", ms(ours), "", "")
            continue
        gap = max(abs(marginals[v] - p).max() for v, p in posteriors.items())
        ratios.append(theirs / ours)
        row(name, ms(theirs), ms(ours), f"{theirs / ours:.1f}x", f"{gap:.0e}")
    row("Geometric mean", "", "", f"{statistics.geometric_mean(ratios):.1f}x", "")


def markov_nets(binary):
    start_table("UAI models", "Model", "libDAI", "Ours", "Ratio", "Marginals differ by")
    for name in UAI:
        model = bm.read(DATA / "uai" / f"{name}.uai")
        runs = [
            run_libdai(binary, model, f"JTREE[inference=SUMPROD,heuristic={rule},updates=HUGIN]")
            for rule in ("MINFILL", "WEIGHTEDMINFILL")
        ]
        theirs, _, marginals = min(runs, key=lambda run: run.seconds)
        ours = steady_seconds(partial(bm.marginals, model))
        pairs = zip(bm.marginals(model).marginals, marginals, strict=True)
        gap = max(abs(a - b).max() for a, b in pairs)
        row(name, ms(theirs), ms(ours), f"{theirs / ours:.1f}x", f"{gap:.0e}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        bayes_nets(Path(scratch))
    if sys.argv[1:]:
        markov_nets(sys.argv[1])
