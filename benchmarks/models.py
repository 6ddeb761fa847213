"""Generated models, as (each variable's costs, scopes, each factor's costs)."""

import numpy as np

from beliefmesh.scaling.models import geometric_arrays as geometric_arrays
from beliefmesh.scaling.models import graph_of as graph_of


def random_arrays(variables, states, arity=2, factors=None):
    """By default with twice as many factors as variables. PGMax allows no scope twice."""
    rng, factors = np.random.default_rng(0), factors or 2 * variables
    scopes = np.unique(np.sort(rng.integers(variables, size=(factors + 1000, arity))), axis=0)
    scopes = rng.permutation(scopes[np.diff(scopes).all(axis=1)])[:factors]
    tables = 0.5 * rng.standard_normal((factors, *[states] * arity), np.float32)
    return rng.standard_normal((variables, states)), rng.permuted(scopes, axis=1), tables


def rbm_arrays(visible, hidden):
    rng = np.random.default_rng(0)
    scopes = np.indices((visible, hidden)).reshape(2, -1).T + np.array([0, visible])
    tables = rng.normal(0, 0.05, len(scopes))[:, None, None] * np.array([[0, 0], [0, 1]])
    return rng.standard_normal((visible + hidden, 2)), scopes, tables


def spin_glass_arrays(side, strength, seed):
    """An Ising grid with fields from U(-1, 1) and couplings from U(-strength, strength)."""
    rng, ids, spins = np.random.default_rng(seed), np.arange(side**2).reshape(side, side), [-1, 1]
    pairs = (ids[:-1], ids[1:]), (ids[:, :-1], ids[:, 1:])
    scopes = np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in pairs])
    couplings = rng.uniform(-strength, strength, (len(scopes), 1, 1))
    return rng.uniform(-1, 1, (side**2, 1)) * spins, scopes, couplings * np.outer(spins, spins)
