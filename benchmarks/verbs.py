"""Every verb on every kind of model, at a small size, a usual one and ten times that.

python benchmarks/verbs.py [--interface python|command|ray] [KIND ...]

Each time is from arrays, or from a file, to the answer, with default options.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from models import geometric_arrays, graph_of
from timing import DATA, ms, row, seconds, start_table

import beliefmesh as bm

RNG = np.random.default_rng(2027)


class Kind(NamedTuple):
    prepare: Callable  # from a size, to a function that builds (model, evidence)
    sizes: tuple[int, int]  # small and usual
    verbs: str
    suffix: str | None = None  # of a file that holds it


def grid(pixels, labels=16):
    side = round(pixels**0.5)
    truth = np.kron(RNG.integers(labels, size=(8, 8)), np.ones((side // 8 + 1,) * 2))[:side, :side]
    noisy = truth + RNG.normal(0, 2, truth.shape)
    costs = np.minimum(abs(noisy[..., None] - np.arange(labels)), 4).astype(np.float32)
    return lambda: (bm.Grid(costs, bm.TruncatedLinear(0.7, 3)), None)


def narrow_graph(variables):
    scopes = np.arange(variables - 3)[:, None] + [0, 1, 3]
    arrays = RNG.normal(size=(variables, 3)), scopes, RNG.normal(size=(len(scopes), 3, 3, 3))
    return lambda: (graph_of(*arrays), None)


def wide_graph(variables):
    arrays = geometric_arrays(variables, 4)
    return lambda: (graph_of(*arrays), None)


def gaussian(variables):
    ids = np.arange(round(variables**0.5) ** 2).reshape(round(variables**0.5), -1)
    pairs = np.concatenate([np.c_[each[:-1].ravel(), each[1:].ravel()] for each in (ids, ids.T)])
    readings = RNG.normal(size=ids.size)

    def build():
        graph = bm.GaussianGraph()
        graph.add_priors(graph.add_variables(ids.size), readings, sigma=1.0)
        graph.add_factors(pairs, [1, -1], sigma=0.5)
        return graph, None

    return build


def poses(count):
    """Laps of a circle of 50 poses, each tied to the one before and to that of the last lap."""
    steps, laps = np.arange(count - 1), np.arange(0, count - 50, 5)
    pairs = np.concatenate([np.c_[steps, steps + 1], np.c_[laps, laps + 50]])
    measured = RNG.normal(0, 0.01, (len(pairs), 3))
    measured[: len(steps)] += [1, 0, np.pi / 25]

    def build():
        graph = bm.NonlinearGraph()
        graph.fix(graph.add_poses(count)[0], [0, 0, 0])
        graph.add_relative_poses(pairs, measured, sigma=0.01)
        return graph, None

    return build


def system(steps):
    arguments = {"transition": np.eye(4) + np.eye(4, k=2), "transition_noise": 0.01}
    arguments |= {"observation": np.eye(2, 4), "observation_noise": 1.0}
    arguments |= {"initial_mean": np.zeros(4), "initial_covariance": 10.0}
    seen = RNG.normal(size=(steps, 2)).cumsum(axis=0)
    return lambda: (bm.LinearSystem(**arguments), seen)


def chains(steps, length=None, kind=bm.Chain, spread=1, **more):
    costs = spread * RNG.normal(size=(steps // length, length, 12) if length else (steps, 12))
    moves = RNG.normal(size=(12, 12))
    return lambda: (kind(costs, moves, **more), None)


def forest(cubed):
    lines = (DATA / "text" / "wsj_tags.sentences.txt").read_text().splitlines()
    sentence = min(lines, key=lambda line: abs(len(line.split()) ** 3 - cubed))
    grammar = bm.read(DATA / "text" / "wsj_tags.pcfg")
    return lambda: (grammar.parses(sentence), None)


SUMS = "marginals log_partition most_probable plan"
STRUCTURED = f"{SUMS} sample top_k max_marginals entropy expected_counts"
LATENT = {"kind": bm.LatentChain, "spread": 6, "labels": np.arange(12) // 3}
KINDS = {
    "grid": Kind(grid, (2500, 100_000), SUMS),
    "narrow-graph": Kind(
        narrow_graph, (30, 10_000), f"{SUMS} sample top_k joint_marginal marginal_map", "uai"
    ),
    "wide-graph": Kind(wide_graph, (300, 20_000), SUMS, "uai"),
    "gaussian": Kind(gaussian, (100, 40_000), f"{SUMS} sample joint_marginal", "mtx"),
    "poses": Kind(poses, (100, 3000), "most_probable marginals", "g2o"),
    "system": Kind(system, (100, 30_000), f"{SUMS} sample filtered"),
    "chain": Kind(chains, (100, 100_000), f"{STRUCTURED} filtered"),
    "chains": Kind(partial(chains, length=20), (100, 100_000), f"{STRUCTURED} filtered"),
    "segments": Kind(partial(chains, segments=np.ones((8, 12))), (100, 10_000), STRUCTURED),
    "latent-chains": Kind(
        partial(chains, length=10, **LATENT), (100, 5000), f"{SUMS} sample top_k"
    ),
    "forest": Kind(forest, (6**3, 24**3), f"{STRUCTURED} count"),
}
ARGUMENTS = {
    "sample": [10],
    "top_k": [10],
    "joint_marginal": [[0, 20]],
    "marginal_map": [[0, 9, 20]],
}
TASKS = {"marginals": "mar", "log_partition": "pr", "most_probable": "map"}


def in_python(verb, build, _, **options):
    def run():
        model, evidence = build()
        getattr(bm, verb)(model, *ARGUMENTS.get(verb, []), evidence, **options)

    return run


def by_command(verb, build, path):
    if not path or verb not in TASKS:
        raise bm.OptionError("the command has no such task")
    if isinstance(model := build()[0], bm.GaussianGraph):  # whose file holds only J
        model = bm.GaussianGraph.from_information(model.information()[0])
    bm.write(model, path)
    command = [sys.executable, "-m", "beliefmesh", "solve", path, "--task", TASKS[verb], "--json"]
    return partial(subprocess.run, command, check=True, capture_output=True)


INTERFACES = {"python": in_python, "command": by_command, "ray": partial(in_python, workers=2)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kinds", nargs="*", choices=KINDS)
    parser.add_argument("--interface", choices=INTERFACES, default="python")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", bm.ConvergenceWarning)
    start_table(arguments.interface, "Model", "Verb", "Small", "Usual", "Ten times", "Growth")
    for name in arguments.kinds or KINDS:
        kind = KINDS[name]
        builds = [kind.prepare(size) for size in (*kind.sizes, 10 * kind.sizes[1])]
        for verb in kind.verbs.split():
            with tempfile.TemporaryDirectory() as folder:
                path, times = kind.suffix and f"{folder}/model.{kind.suffix}", []
                try:
                    for number, build in enumerate(builds):
                        run = INTERFACES[arguments.interface](verb, build, path)
                        times.append(min(seconds(run) for _ in range(1 + (number < 2))))
                except bm.OptionError:
                    continue  # this interface does not have it
            row(name, verb, *map(ms, times), f"{times[2] / times[1]:.1f}x")


if __name__ == "__main__":
    main()
