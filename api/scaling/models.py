"""Models of any size to scale on. Both lie in a plane, so their cuts grow as a square root."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from beliefmesh.graphs.factor_graph import FactorGraph
from beliefmesh.graphs.grid import Grid
from beliefmesh.graphs.pairwise import Potts
from beliefmesh.runtime.families import Model


class Family(NamedTuple):
    generate: Callable[[int, int], Model]  # given its variables and their states
    sizes: tuple[int, ...]  # by default


def side_of(variables: int) -> int:
    return round(math.sqrt(variables))


def variables_of(model: Any) -> int:
    return math.prod(model.shape[:2]) if isinstance(model, Grid) else model.variable_count


def geometric_arrays(variables: int, states: int, degree: int = 6) -> tuple[NDArray[Any], ...]:
    """Random points in a square, in no order, each joined to those nearby.

    Returns each variable's costs, the scopes, and each factor's costs.
    """
    from scipy.spatial import KDTree

    rng = np.random.default_rng(0)
    radius = np.sqrt(degree / (np.pi * variables))
    scopes = KDTree(rng.random((variables, 2))).query_pairs(radius, output_type="ndarray")
    tables = 0.5 * rng.standard_normal((len(scopes), states, states), np.float32)
    return rng.standard_normal((variables, states)), scopes, tables


def graph_of(costs: NDArray[Any], scopes: NDArray[Any], tables: NDArray[Any]) -> FactorGraph:
    graph = FactorGraph()
    graph.add_factors(graph.add_variables(len(costs), costs.shape[1]), costs=costs)
    graph.add_factors(scopes, costs=tables)
    return graph


def _grid(variables: int, states: int) -> Grid:
    side = side_of(variables)
    return Grid(np.random.default_rng(0).random((side, side, states), np.float32), Potts(0.5))


def _geometric(variables: int, states: int) -> FactorGraph:
    return graph_of(*geometric_arrays(variables, states))


FAMILIES = {
    "grid": Family(_grid, (250_000, 1_000_000)),
    "geometric": Family(_geometric, (10_000, 40_000)),
}
