"""Chains solved by listing every path."""

import itertools
from collections import defaultdict

import numpy as np
from scipy.special import logsumexp


def random_chain(rng, steps, states, zeros=0.0, per_step=False, ties=False):
    """Arguments for a Chain, which allow at least the path that stays in state 0."""

    def scores(*shape):
        values = rng.integers(-2, 2, shape).astype(float) if ties else rng.normal(0, 1.5, shape)
        return np.where(rng.random(shape) < zeros, -np.inf, values)

    moves = (max(steps - 1, 0),) * per_step
    given = {"log_potentials": scores(steps, states), "initial": scores(states)}
    given |= {"transitions": scores(*moves, states, states), "final": scores(states)}
    for name, value in given.items():
        value[(..., 0, 0) if name == "transitions" else (..., 0)] = -1.0
    return given


def path_scores(log_potentials, transitions, initial, final):
    steps, states = log_potentials.shape
    tables = np.broadcast_to(transitions, (max(steps - 1, 0), states, states))
    scores = {}
    for path in itertools.product(range(states), repeat=steps):
        score = log_potentials[range(steps), path].sum() + initial[path[0]] + final[path[-1]]
        scores[path] = score + sum(tables[t, path[t], path[t + 1]] for t in range(steps - 1))
    return {path: score for path, score in scores.items() if score > -np.inf}


def segmentation_scores(log_potentials, transitions, initial, final, segments):
    """By the label of each step, and whether a segment starts there."""
    steps, states = log_potentials.shape
    segments = np.broadcast_to(segments, (steps, *segments.shape[-2:]))
    tables = np.broadcast_to(transitions, (steps - 1, states, states))

    def extend(labels, starts, score):
        if (t := len(labels)) == steps:
            yield (labels, starts), score + final[labels[-1]]
        for size, k in itertools.product(
            range(1, min(segments.shape[1], steps - t) + 1), range(states)
        ):
            more = tables[t - 1, labels[-1], k] if t else initial[k]
            more += segments[t, size - 1, k] + log_potentials[t : t + size, k].sum()
            yield from extend(
                labels + (k,) * size, (*starts, True) + (False,) * (size - 1), score + more
            )

    return {key: score for key, score in extend((), (), 0.0) if score > -np.inf}


def label_scores(scores, labels):
    groups = defaultdict(list)
    for path, score in scores.items():
        groups[tuple(labels[state] for state in path)].append(score)
    return {sequence: logsumexp(each) for sequence, each in groups.items()}


def summary(paths, scores, states):
    """log Z, marginals, max-marginals and entropy."""
    paths, scores = np.array(list(paths)), np.array(list(scores))
    log_z, chosen = logsumexp(scores), paths[..., None] == np.arange(states)
    weights = np.exp(scores - log_z)
    best = np.where(chosen, scores[:, None, None], -np.inf).max(axis=0)
    return log_z, np.tensordot(weights, chosen, 1), best, weights @ (log_z - scores)
