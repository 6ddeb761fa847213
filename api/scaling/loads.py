"""How much a shard computes and sends, for any size and number of shards. Nothing here is timed."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefmesh.graphs.partitions import MOST_SHARDS
from beliefmesh.graphs.strips import cut_strips, most_strips
from beliefmesh.solver import Solver

from .experiment import Experiment, Variant
from .models import variables_of

_SURVEYED = 2, 4, 16, 64, 256  # shards
_SURVEY_ITERATIONS = 4
_MOST_SURVEYED_BATCHES = 2000  # in an iteration; with more, a larger survey would be slow
_LEAST_IN_A_SHARD = 4  # variables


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
    subject, iterations = experiment.subject, experiment.iterations
    if variant not in experiment.on_strips:
        return partial(graph_load, survey(experiment, variant), iterations)

    def load(size: int, shards: int) -> Load:
        shape = subject.shape(size)
        assert shape
        return strip_load(shape, shards, iterations, deep=variant.schedule == "loopy")

    return load


def strip_load(shape: tuple[int, int, int], shards: int, iterations: int, deep: bool) -> Load:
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


class Survey(NamedTuple):
    """What one iteration sends when a model is divided into each of some numbers of shards."""

    variables: int
    shards: list[int]
    balance: list[float]
    batches: list[float]  # from the shard that sends most
    bytes: list[float]


def survey(experiment: Experiment, variant: Variant) -> Survey:
    """Runs the real partitioner and schedule on threads. Counts do not depend on the cores."""
    sample, iterations = experiment.subject.sample, min(experiment.iterations, _SURVEY_ITERATIONS)
    options = experiment.options | experiment.variants[variant] | {"max_iterations": iterations}
    found = Survey(variables_of(sample), [], [], [], [])
    with Solver(sample, **options) as solver:
        for count in _SURVEYED:
            result = solver.log_partition(threads=min(count, _most_shards(found.variables)))
            shards = result.trace[-1].shards
            if found.shards and len(shards) <= found.shards[-1]:
                break
            assert result.partition
            found.shards.append(len(shards))
            found.balance.append(result.partition.balance)
            found.batches.append(max(shard.batches for shard in shards) / iterations)
            found.bytes.append(max(shard.bytes for shard in shards) / iterations)
            if sum(shard.batches for shard in shards) > _MOST_SURVEYED_BATCHES * iterations:
                break
    return found


def graph_load(found: Survey, iterations: int, size: int, shards: int) -> Load:
    """Only a generated model has another size than the survey's, and its borders are lines."""
    shards = min(shards, _most_shards(size))
    work = size * iterations / shards
    if shards == 1:
        return Load(shards, work)
    batches = iterations * _power_law(found.shards, found.batches, shards)
    sent = iterations * _power_law(found.shards, found.bytes, shards)
    balance = float(np.interp(shards, found.shards, found.balance))
    exchanges = min(iterations, batches)
    return Load(shards, work, balance, exchanges, batches, sent * math.sqrt(size / found.variables))


def _most_shards(variables: int) -> int:
    return min(MOST_SHARDS, max(2, variables // _LEAST_IN_A_SHARD))


def _power_law(counts: list[int], values: list[float], count: int) -> float:
    """Between the nearest two points, or on from the last two but no faster than linearly."""
    if count <= counts[-1] or len(counts) == 1 or not all(values[-2:]):
        logs = np.log(np.maximum(values, np.finfo(float).tiny))
        return float(np.exp(np.interp(math.log(count), np.log(counts), logs)))
    power = math.log(values[-1] / values[-2]) / math.log(counts[-1] / counts[-2])
    return float(values[-1] * (count / counts[-1]) ** min(max(power, -1), 1))
