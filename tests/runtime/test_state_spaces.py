"""`bm.search` on state spaces of a user's, against SciPy's shortest paths."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse.csgraph import dijkstra

import beliefmesh as bm

STRATEGIES = ["greedy", "beam", "branch-and-bound", "a-star"]


class Roads(bm.StateSpace):
    """A random graph with loops and ties. Its estimates are never too high, but inconsistent."""

    start = np.zeros(1, np.int16)
    batch = 5

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.lengths = rng.integers(1, 6, (80, 80)) * (rng.random((80, 80)) < 0.035)
        self.goal = seed
        self.distances = dijkstra(self.lengths.T, indices=self.goal)
        self.guesses = np.nan_to_num(self.distances, posinf=3) * rng.random(80)

    def expand(self, states):
        sources, towns = np.nonzero(self.lengths[states[:, 0]])
        return bm.Moves(sources, towns, towns[:, None], self.lengths[states[sources, 0], towns])

    def estimate(self, states):
        return self.guesses[states[:, 0]]

    def is_goal(self, states):
        return states[:, 0] == self.goal


class Endless(bm.StateSpace):
    start = (1,)

    def __init__(self, **spoilt):
        self.spoilt = spoilt

    def expand(self, states):
        sources, actions = np.divmod(np.arange(2 * len(states)), 2)
        after = 2 * states[sources] + actions[:, None]
        return bm.Moves(sources, actions, after, np.ones(len(after)))._replace(**self.spoilt)

    def is_goal(self, states):
        return np.zeros(len(states), bool)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_routes_bracket_the_shortest_path(strategy):
    claims, options = set(), {"beam_width": 3} if strategy == "beam" else {}
    for seed in range(40):
        roads = Roads(seed)
        route, truth = bm.search(roads, strategy=strategy, **options), roads.distances[0]
        assert route.lower_bound <= truth <= route.cost
        assert not route.exact or route.cost == truth
        claims.add(route.exact)
        if route.actions is not None:
            towns = np.array([0, *route.actions])
            assert towns[-1] == roads.goal
            assert (lengths := roads.lengths[towns[:-1], towns[1:]]).all()
            assert lengths.sum() == route.cost
    assert claims == {True, strategy in STRATEGIES[2:]}


@pytest.mark.parametrize("strategy", STRATEGIES[1:])
@pytest.mark.parametrize("limit", [{"memory": "100kB"}, {"time_limit": 0}], ids=str)
def test_an_endless_search_stops_at_its_limit(strategy, limit):
    route = bm.search(Endless(), strategy=strategy, **limit)
    assert (route.actions, route.exact, [route.stopped_by]) == (None, False, list(limit))


def test_a_gap_ends_the_search_early():
    routes = [bm.search(Roads(seed), gap=0.5) for seed in range(40)]
    early = [route for route in routes if route.stopped_by == "gap"]
    assert early
    assert all(route.cost / 2 <= route.lower_bound < route.cost for route in early)


@pytest.mark.parametrize(
    ("spoilt", "words"),
    [
        ({"sources": [0, 1]}, "no such row"),
        ({"actions": [0, 2**40]}, "does not fit in int32"),
        ({"states": [2, 3]}, "must have the shape"),
        ({"states": [[2.5], [3]]}, "whole numbers"),
        ({"costs": [1, np.nan]}, "must be a number"),
    ],
)
def test_malformed_moves_are_refused(spoilt, words):
    with pytest.raises(bm.ModelError, match=words):
        bm.search(Endless(**spoilt))


def test_the_example_solves_the_hardest_sliding_puzzle():
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "own_search.py"))
    route, tiles = names["route"], names["puzzle"].start.tolist()
    assert (route.exact, route.cost, len(route.actions)) == (True, 31, 31)
    for tile in route.actions:
        hole, place = tiles.index(0), tiles.index(tile)
        assert abs(hole // 3 - place // 3) + abs(hole % 3 - place % 3) == 1
        tiles[hole], tiles[place] = tile, 0
    assert tiles == list(range(9))
