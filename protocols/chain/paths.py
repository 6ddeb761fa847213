"""Paths read back from the forward messages: the best, samples, and the k best in order."""

from typing import Any, NamedTuple

import numpy as np

from ...graphs.compiling import inlined, kernel
from ...graphs.factors import Floats, Ints, Longs
from ...graphs.lanes import Lanes, bits_of, lowest_bit, quads
from ...graphs.structure.heap import rise, take_least
from ..chance import random_bits
from ..semirings import INFINITY, MinSum, Semiring
from .links import QUAD, Links, from_state, multiply


class Trail(NamedTuple):
    """What a forward pass leaves."""

    starts: Longs
    messages: Floats
    back: Links  # transposed
    final: Floats
    weights: Floats  # [padded S] of room


@inlined
def _weigh(ring: Semiring, trail: Trail, chain: int, t: int, after: int) -> Lanes:
    """Fill `weights` with all the ways to each state at step t, and on to the state `after` or
    else to the end. Returns their total.
    """
    if after < 0:
        onward = quads(trail.final, min(chain, len(trail.final) - 1))
    else:
        onward = from_state(ring, trail.back, trail.back.table(t + 1), after, trail.weights)
    count = len(trail.weights) // QUAD
    return multiply(ring, quads(trail.messages, t), onward, quads(trail.weights), count)


@inlined
def _best(ring: Semiring, weights: Floats, total: Lanes) -> int:
    """The first state that has the whole total."""
    state = 0
    for i in range(len(weights) // QUAD - 1, -1, -1):
        whole = bits_of(ring.is_below(quads(weights)[i], total)) ^ np.uint64(2**QUAD - 1)
        state = QUAD * i + lowest_bit(whole) if whole else state
    return state


@inlined
def _drawn(ring: Semiring, weights: Any, bits: Any) -> int:
    total: Any = ring.zero
    for state in range(len(weights)):
        weights[state] = total = ring.add(total, weights[state])
    share = ((bits >> np.uint64(11)) + 1.0) * 2.0**-53
    mark, drawn = ring.times(total, ring.from_cost(-np.log(share))), 0
    for state in range(len(weights) - 1):
        drawn += 1 if ring.is_below(weights[state], mark) else 0
    return drawn


@kernel
def trace(ring: Semiring, trail: Trail, seeds: Longs, paths: Ints) -> None:
    """Fill `paths` [n, N] from each end, with states drawn by their weights. O(n N S).

    With no `seeds`, for `MinSum`, it takes the best.
    """
    for chain in range(len(trail.starts) - 1):
        start, stop = trail.starts[chain], trail.starts[chain + 1]
        for n in range(len(paths)):
            state = -1
            for t in range(stop - 1, start - 1, -1):
                total = _weigh(ring, trail, chain, t, state)
                if len(seeds):
                    bits = random_bits(seeds[chain], n * (stop - start) + t - start)
                    state = _drawn(ring, trail.weights, bits)
                else:
                    state = _best(ring, trail.weights, total)
                paths[n, t] = state


class Ranking(NamedTuple):
    """Room to list k paths of T steps.

    A path is an earlier one up to a detour, and the best way back from there. Each queues at most
    three others, so the queue stays as small as the answer.
    """

    paths: Ints  # [k, T]
    costs: Floats  # [k], above the best
    turns: Longs  # [k]: the step of each path's detour
    best: Ints  # [T, S] by the next state, once known: one more than the best state,
    second: Ints  # the second best,
    loss: Floats  # and what that loses
    heap: Longs  # [3 k] of detours
    keys: Floats  # their paths' costs
    detours: Longs  # [3 k, 3]: the earlier path, the step and the state

    @classmethod
    def of(cls, count: int, steps: int, states: int) -> Ranking:
        return cls(
            np.empty((count, steps), np.int32),
            np.empty(count),
            np.empty(count, np.int64),
            np.zeros((steps, states), np.int32),
            np.empty((steps, states), np.int32),
            np.empty((steps, states)),
            np.empty(3 * count, np.int64),
            np.empty(3 * count),
            np.empty((3 * count, 3), np.int64),
        )

    @staticmethod
    def bytes(count: int, steps: int, states: int) -> int:
        return count * (4 * steps + 136) + 16 * steps * states


@inlined
def _next_state(weights: Floats, past: int) -> tuple[int, float]:
    """The state that follows `past` in order of cost, and how much more it costs."""
    chosen, cheapest, floor = 0, INFINITY, weights[past]
    for state, cost in enumerate(weights):
        if cost < cheapest and (cost > floor or (cost == floor and state > past)):
            chosen, cheapest = state, cost
    return chosen, cheapest - floor


@inlined
def _after(ranking: Ranking, path: int, t: int) -> int:
    """At the last step, which has one row to itself, this wraps round to its last entry."""
    return int(ranking.paths[path, t + 1]) if t + 1 < ranking.paths.shape[1] else -1


@inlined
def _queue(
    ranking: Ranking, size: int, made: int, cost: float, path: int, t: int, state: int
) -> int:
    if cost == INFINITY:
        return 0
    ranking.keys[made] = cost
    ranking.detours[made, 0], ranking.detours[made, 1], ranking.detours[made, 2] = path, t, state
    rise(ranking.heap, ranking.keys, size, made)
    return 1


@inlined
def _queue_next_step(ranking: Ranking, size: int, made: int, path: int, past: int) -> int:
    """The path's next cheapest step at which to take the second best state."""
    floor = ranking.loss[past, _after(ranking, path, past)] if past >= 0 else -1.0
    chosen, cheapest = 0, INFINITY
    for t in range(ranking.turns[path]):
        loss = ranking.loss[t, _after(ranking, path, t)]
        if loss < cheapest and (loss > floor or (loss == floor and t > past)):
            chosen, cheapest = t, loss
    state = ranking.second[chosen, _after(ranking, path, chosen)]
    return _queue(ranking, size, made, ranking.costs[path] + cheapest, path, chosen, state)


@kernel
def rank(ring: MinSum, trail: Trail, chain: int, ranking: Ranking) -> int:
    """List one chain's paths in order, and return how many. O(k (T + S + log k) + T S^2).

    This is A* under the Viterbi messages, which are an exact heuristic, so a path is finished
    without the queue.
    """
    paths, start, size = ranking.paths, trail.starts[chain], 0
    ranking.costs[0], ranking.turns[0] = 0.0, paths.shape[1]
    for path in range(len(paths)):
        if path:
            if not size:
                return path
            taken = take_least(ranking.heap, ranking.keys, size)
            size -= 1
            earlier, turn, state = ranking.detours[taken]
            for t in range(turn + 1, paths.shape[1]):
                paths[path, t] = paths[earlier, t]
            paths[path, turn], ranking.turns[path] = state, turn
            ranking.costs[path] = cost = ranking.keys[taken]
            after = _after(ranking, path, turn)
            if state == ranking.second[turn, after]:
                size += _queue_next_step(ranking, size, 3 * path + 1, earlier, turn)
            _weigh(ring, trail, chain, start + turn, after)
            other, loss = _next_state(trail.weights, state)
            size += _queue(ranking, size, 3 * path + 2, cost + loss, earlier, turn, other)
        for t in range(ranking.turns[path] - 1, -1, -1):
            after = _after(ranking, path, t)
            if not ranking.best[t, after]:
                best = _best(ring, trail.weights, _weigh(ring, trail, chain, start + t, after))
                ranking.best[t, after] = best + 1
                second, loss = _next_state(trail.weights, best)
                ranking.second[t, after], ranking.loss[t, after] = second, loss
            paths[path, t] = ranking.best[t, after] - 1
        if ranking.turns[path]:
            size += _queue_next_step(ranking, size, 3 * path, path, -1)
    return len(paths)
