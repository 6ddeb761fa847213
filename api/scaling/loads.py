"""How much a shard computes and sends, for any size and number of shards. Nothing here is timed."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beliefmesh.graphs.partitions import MOST_SHARDS
from beliefmesh.graphs.strips import cut_strips, most_strips
from beliefmesh.solver import Solver

from .experiment import Experiment, Variant
from .models import variables_of

_SURVEYED = 2, 4, 16, 64, 256  # shards
_SURROUNDED = 16  # shards, among which some have neighbours on every side
_SURVEY_ITERATIONS = 16
_MOST_SURVEYED_BATCHES = 2000  # in an iteration; with more, a larger survey would be slow
_LEAST_IN_A_SHARD = 4  # variables
_FILLED = 0.75  # a partitioner that makes a smaller share of the shards asked for is at its limit


class Load(NamedTuple):
    """Over a whole run."""

    shards: int  # which the model may limit
    work: float  # the mean shard's updates of a variable
    balance: float = 1.0  # the busiest shard's work over that
    exchanges: float = 0.0
    batches: float = 0.0  # from the shard that sends most
    bytes: float = 0.0


# Given the model's size and the shards that are asked for.
Loads = Callable[[int, int], Load]


def loads_of(experiment: Experiment, variant: Variant) -> Loads:
    found = None if variant in experiment.on_strips else _survey(experiment, variant)

    def loads(size: int, shards: int) -> Load:
        if found:
            load = _graph_load(found, size, shards, experiment.iterations)
        else:
            shape, deep = experiment.subject.shape(size), variant.schedule == "loopy"
            assert shape
            load = _strip_load(shape, shards, experiment.iterations, deep)
        # To end an async run, shard 0 questions every other and then dismisses it.
        ending = 2 * (load.shards - 1) * (variant.schedule == "async")
        return load._replace(batches=load.batches + ending)

    return loads


def _strip_load(shape: tuple[int, int, int], shards: int, iterations: int, deep: bool) -> Load:
    """From the strips that would be cut. Unless `deep`, they exchange after every iteration."""
    height, width, labels = shape
    shards = min(shards, most_strips(height, 1))
    strips = [finest for (finest,) in cut_strips(height, width, 1, shards)]
    depth, sides = strips[0].rim if deep else 2, min(shards - 1, 2)
    repeated = depth / 2 + 1  # rows of each rim, on average as it goes stale
    rows = (height + 2 * (shards - 1) * repeated) / shards
    most = max(strip.stop - strip.start for strip in strips) + sides * repeated
    exchanges = (math.ceil(2 * iterations / depth) - 1 if deep else iterations + 1) * bool(sides)
    batch = (depth + 0.5) * 2 * width * labels * 4  # two float32 messages for each pixel
    batches = sides * exchanges
    return Load(shards, rows * width * iterations, most / rows, exchanges, batches, batches * batch)


class _Survey(NamedTuple):
    """What one iteration sends when a model is divided into each of some numbers of shards."""

    variables: int
    most: int  # shards that it can be divided into
    banded: bool  # whether shards stretch right across the model
    shards: list[int]
    balance: list[float]
    batches: list[float]  # from the shard that sends most
    bytes: list[float]


def _survey(experiment: Experiment, variant: Variant) -> _Survey:
    """Runs the real partitioner and schedule on threads. Counts do not depend on the cores."""
    sample, iterations = experiment.subject.sample, min(experiment.iterations, _SURVEY_ITERATIONS)
    options = experiment.options | experiment.variants[variant] | {"max_iterations": iterations}
    if variant.schedule == "async":  # whose traffic on crowded threads would be a matter of luck
        options["schedule"] = "settling"
    variables, banded = variables_of(sample), variant.partition == "breadth-first"
    found = _Survey(variables, max(2, variables // _LEAST_IN_A_SHARD), banded, [], [], [], [])
    with Solver(sample, **options) as solver:
        for count in sorted({min(count, found.most) for count in _SURVEYED}):
            result = solver.log_partition(threads=count)
            shards = result.trace[-1].shards
            assert result.partition
            if len(shards) > max(found.shards, default=0):
                found.shards.append(len(shards))
                found.balance.append(result.partition.balance)
                found.batches.append(max(shard.batches for shard in shards) / iterations)
                found.bytes.append(max(shard.bytes for shard in shards) / iterations)
            if len(shards) < _FILLED * count:
                return found._replace(most=found.shards[-1])
            if sum(shard.batches for shard in shards) > _MOST_SURVEYED_BATCHES * iterations:
                break
    return found


def _graph_load(found: _Survey, size: int, shards: int, iterations: int) -> Load:
    """Only a generated model has another size than the survey's, and it lies in a plane.

    So its shards are like those of the survey that are as thick, with borders of another length.
    """
    shards = min(shards, MOST_SHARDS, max(1, found.most * size // found.variables))
    work = size * iterations / shards
    if shards == 1:
        return Load(shards, work)
    zoom = math.sqrt(size / found.variables)
    alike = min(shards, max(_SURROUNDED, shards / zoom ** (1 if found.banded else 2)))
    border = zoom if found.banded else zoom * math.sqrt(alike / shards)
    batches = iterations * _power_law(found.shards, found.batches, alike)
    sent = iterations * _power_law(found.shards, found.bytes, alike) * border
    balance = float(np.interp(alike, found.shards, found.balance))
    return Load(shards, work, balance, min(iterations, batches), batches, sent)


def _power_law(counts: list[int], values: list[float], count: float) -> float:
    """Between the nearest two points, or on from the last two but no faster than linearly."""
    if count <= counts[-1] or len(counts) == 1 or not all(values[-2:]):
        logs = np.log(np.maximum(values, np.finfo(float).tiny))
        return float(np.exp(np.interp(math.log(count), np.log(counts), logs)))
    power = math.log(values[-1] / values[-2]) / math.log(counts[-1] / counts[-2])
    return float(values[-1] * (count / counts[-1]) ** min(max(power, -1), 1))
