"""A state space from outside the package: the sliding puzzle of eight tiles."""

import numpy as np

import beliefmesh as bm

PLACES = np.stack(np.divmod(np.arange(9), 3), axis=1)
DISTANCES = abs(PLACES[:, None] - PLACES).sum(axis=2)


class Puzzle(bm.StateSpace):
    """A state has the tile at each place, and 0 for the hole. An action is the tile that slides."""

    def __init__(self, tiles):
        self.start = np.array(tiles, np.int8)

    def expand(self, states):
        holes = states.argmin(axis=1)
        sources, places = np.nonzero(DISTANCES[holes] == 1)
        after, moves, tiles = states[sources], np.arange(len(sources)), states[sources, places]
        after[moves, holes[sources]], after[moves, places] = tiles, 0
        return bm.Moves(sources, actions=tiles, states=after, costs=np.ones(len(sources)))

    def estimate(self, states):
        return (DISTANCES[np.arange(9), states] * (states > 0)).sum(axis=1)

    def is_goal(self, states):
        return (states == np.arange(9)).all(axis=1)


puzzle = Puzzle([8, 0, 6, 5, 4, 7, 2, 3, 1])  # no position takes more moves
for strategy in "greedy", "beam", "branch-and-bound", "a-star":
    route = bm.search(puzzle, strategy=strategy)
    print(f"{strategy}: {route.cost:g} moves, {route.status}; {route.expanded:,} states expanded")
print("slide", *route.actions)
