"""Factor graphs as plain tables, and slow float64 answers that share no code with the package."""

import itertools

import numpy as np
import pytest
from oracles import distance_table, soft_min
from scipy.special import logsumexp, softmax

import beliefmesh as bm


def tabulate(shape, potential):
    """The costs of a function from a tuple of states to a potential."""
    values = np.array([potential(x) for x in np.ndindex(*shape)], float).reshape(shape)
    with np.errstate(divide="ignore"):
        return -np.log(values)


def noisy_or(chances, leak):
    def potential(x):
        off = (1 - leak) * np.prod([1 - p for p, on in zip(chances, x, strict=False) if on])
        return 1 - off if x[-1] else off

    return potential


class Twin:
    """A `FactorGraph`, beside the list of (scope, costs) that it should mean."""

    def __init__(self, states):
        self.states, self.tables, self.graph = list(states), [], bm.FactorGraph()
        self.graph.add_variables(len(self.states), self.states)

    def add(self, scope, table, kind=None):
        self.tables.append((tuple(scope), np.asarray(table, float)))
        self.graph.add_factor(scope, kind, **{} if kind else {"costs": table})

    def add_shared(self, scopes, table):
        self.tables += [(tuple(scope), table) for scope in scopes]
        self.graph.add_factors(scopes, costs=table)

    def add_kind(self, name, scope, rng):
        shape, n = [self.states[v] for v in scope], len(scope)
        if name in DISTANCES:
            weight, (power, cap) = rng.uniform(-0.5, 1.5), DISTANCES[name]
            kind = (bm.TruncatedLinear, bm.TruncatedQuadratic)[power - 1](weight, cap)
            table = distance_table(shape[0], weight, power, cap)
            return self.add(scope, table, bm.Potts(weight) if name == "potts" else kind)
        if name.startswith("sparse"):
            rows = np.unique(rng.integers(0, shape, (2 * max(shape) + n, n)), axis=0)
            values, default = rng.uniform(0.2, 2, len(rows)), 0.3 * (name != "sparse")
            listed = dict(zip(map(tuple, rows), values, strict=True))
            kind = bm.SparseTable(rows, potentials=values, default=default or None)
            return self.add(scope, tabulate(shape, lambda x: listed.get(x, default)), kind)
        k, chances, odd = int(rng.integers(1, n + 1)), rng.random(n - 1), rng.integers(2)
        kind, potential = {
            "or": (bm.Or(), lambda x: x[-1] == any(x[:-1])),
            "and": (bm.And(), lambda x: x[-1] == all(x[:-1])),
            "parity": (bm.Parity(odd), lambda x: sum(x) % 2 == odd),
            "noisy or": (bm.NoisyOr(chances, 0.1), noisy_or(chances, 0.1)),
            "exactly": (bm.Cardinality(k), lambda x: sum(x) == k),
            "at most": (bm.Cardinality(at_most=k), lambda x: sum(x) <= k),
            "at least": (bm.Cardinality(at_least=k), lambda x: sum(x) >= k),
        }[name]
        return self.add(scope, tabulate(shape, potential), kind)

    def with_evidence(self, evidence):
        extra = []
        for v, seen in (evidence or {}).items():
            weights = seen if np.ndim(seen) else np.eye(self.states[v])[seen]
            extra.append(((v,), tabulate([len(weights)], lambda x, w=weights: w[x[0]])))
        return self.tables + extra

    def energies(self, evidence=None):
        """With an axis for each variable."""
        grids, total = np.indices(self.states, sparse=True), np.zeros(self.states)
        for scope, table in self.with_evidence(evidence):
            total = total + table[tuple(grids[v] for v in scope)]
        return total

    def bethe(self, evidence=None, iterations=300):
        """By damped flooding: the variables' beliefs, the factors', and minus the free energy."""
        tables = self.with_evidence(evidence)
        sent = {(f, v): np.zeros(self.states[v]) for f, (s, _) in enumerate(tables) for v in s}

        def belief(v, without=None):
            terms = (m for (f, u), m in sent.items() if u == v and f != without)
            return sum(terms, np.zeros(self.states[v]))

        def joint(f, without=None):
            scope, table = tables[f]
            grids = np.indices(table.shape, sparse=True)
            into = (belief(v, f)[grids[i]] for i, v in enumerate(scope) if v != without)
            return sum(into, table)

        for _ in range(iterations):
            earlier = dict(sent)
            for f, v in sent:
                others = tuple(i for i, u in enumerate(tables[f][0]) if u != v)
                message = soft_min(joint(f, v), others) if others else joint(f, v)
                sent[f, v] = message - message.min()
            if all(np.allclose(np.exp(-sent[k]), np.exp(-earlier[k]), 0, 1e-10) for k in sent):
                break

        def mean(p, values):
            return (p[p > 0] * values[p > 0]).sum()

        def entropy(p):
            return -mean(p, np.log(np.maximum(p, 1e-300)))

        singles = [softmax(-belief(v)) for v in range(len(self.states))]
        joints = [softmax(-joint(f)) for f in range(len(tables))]
        log_z = sum(map(entropy, singles))
        for (scope, table), p in zip(tables, joints, strict=True):
            p, table = np.atleast_1d(p, table)
            log_z += entropy(p) - mean(p, table) - sum(entropy(singles[v]) for v in scope)
        return singles, joints[: len(self.tables)], log_z


class Truth:
    def __init__(self, twin, evidence=None):
        self.energies = twin.energies(evidence)
        self.least = self.energies.min()
        self.possible = self.least < np.inf
        if self.possible:
            self.log_z, self.joint = logsumexp(-self.energies), softmax(-self.energies)

    def marginal(self, *scope):
        return np.einsum(self.joint, range(self.joint.ndim), list(scope))


DISTANCES = {"potts": (1, 1), "linear": (1, 4.5), "uncapped": (1, None), "quadratic": (2, 7)}
LOGICAL = ["or", "and", "parity", "noisy or", "exactly", "at most", "at least"]
KINDS = [*DISTANCES, "sparse", "sparse with default", *LOGICAL]


def random_table(rng, shape, style):
    if style == "ties":
        return rng.integers(0, 2, shape).astype(float)
    table = rng.normal(size=shape) * {"steep": 400, "gentle": 0.3}.get(style, 1)
    zeros = {"zeros": 0.25, "steep": 0.05}.get(style, 0)
    return np.where(rng.random(shape) < zeros, np.inf, table)


def random_twin(seed, style, variables=9, factors=12):
    """Mixed arities and cardinalities, often in several components, with a shared table."""
    rng = np.random.default_rng(seed)
    twin = Twin(rng.choice([1, 2, 2, 2, 2, 3, 3, 4], variables).tolist())
    states = np.array(twin.states)
    for _ in range(rng.integers(factors // 3, factors + 1)):
        scope = rng.permutation(variables)[: rng.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4])].tolist()
        twin.add(scope, random_table(rng, states[scope], style))
    binary = np.flatnonzero(states == 2)
    if len(binary) > 2:
        scopes = [rng.permutation(binary)[:2].tolist() for _ in range(3)]
        twin.add_shared(scopes, random_table(rng, (2, 2), style))
    for name in rng.choice(KINDS, 3) if style == "kinds" else ():
        pool = np.flatnonzero(states == (2 if name in LOGICAL else rng.choice(states)))
        if len(pool) > 1:
            arity = 2 if name in DISTANCES else rng.integers(2, len(pool) + 1)
            twin.add_kind(name, rng.permutation(pool)[:arity].tolist(), rng)
    return twin


def random_tree(seed, style, variables=9):
    """A factor graph without a loop, on which belief propagation is exact."""
    rng = np.random.default_rng(seed)
    twin = Twin(rng.choice([2, 2, 3, 4], variables).tolist())
    states, used = np.array(twin.states), 1
    while used < variables:
        new = range(used, min(used + rng.integers(1, 3), variables))
        scope = rng.permutation([rng.integers(used), *new]).tolist()
        twin.add(scope, random_table(rng, states[scope], style))
        used = new.stop
    for v in range(variables) if style != "ties" else ():
        twin.add([v], random_table(rng, states[v], style))
    return twin


def random_evidence(seed, twin):
    """Up to two observations and up to one likelihood."""
    rng = np.random.default_rng(seed)
    *hard, soft = rng.permutation(len(twin.states))[: rng.integers(1, 4)].tolist()
    evidence = {v: int(rng.integers(twin.states[v])) for v in hard}
    return evidence | ({soft: rng.random(twin.states[soft]).tolist()} if seed % 2 else {})


def dense_twin(seed, style="gentle", core=7, states=2):
    """A complete graph with a fringe: a chain, a path between two nodes, and a three-way factor."""
    rng = np.random.default_rng(seed)
    twin = Twin([states] * core + [3, 2, 2, 3, 2, 2])
    a, b, c, d, e, f = range(core, core + 6)
    fringe = [(0, a), (a, b), (1, c), (c, d), (d, 2), (3, e, f)]
    singles = [(v,) for v in range(core + 6)]
    for scope in [*itertools.combinations(range(core), 2), *fringe, *singles]:
        twin.add(scope, random_table(rng, [twin.states[v] for v in scope], style))
    return twin


def random_pairwise(variables, states, seed=0, strength=0.5):
    """A graph of mean degree 4, which is far too wide to be exact."""
    rng, graph = np.random.default_rng(seed), bm.FactorGraph()
    ids = graph.add_variables(variables, states)
    graph.add_factors(ids, costs=rng.normal(size=(variables, states)))
    first = rng.integers(variables, size=2 * variables)
    pairs = np.stack([first, (first + rng.integers(1, variables, len(first))) % variables], axis=1)
    graph.add_factors(pairs, costs=strength * rng.normal(size=(len(pairs), states, states)))
    return graph


def cases(style, count=40, make=random_twin):
    """Those that are possible. The others must be refused."""
    for seed in range(count):
        twin = make(seed, style)
        evidence = random_evidence(seed, twin)
        truth = Truth(twin, evidence)
        if truth.possible:
            yield twin, evidence, truth


def assert_marginals(result, twin, truth, tolerance):
    for v in range(len(twin.states)):
        np.testing.assert_allclose(result.marginals[v], truth.marginal(v), atol=tolerance, rtol=0)
    for f, (scope, _) in enumerate(twin.tables):
        expected = truth.marginal(*scope)
        np.testing.assert_allclose(result.factor_marginals[f], expected, atol=tolerance, rtol=0)
    assert result.log_z == pytest.approx(truth.log_z, abs=10 * tolerance, rel=tolerance)


def assert_best(result, truth, tolerance=1e-9):
    assert result.energy == pytest.approx(truth.energies[tuple(result.assignment)], abs=1e-9)
    assert result.energy == pytest.approx(truth.least, abs=tolerance)


def spin_glass(side, strength, seed=0):
    """A frustrated Ising grid."""
    rng = np.random.default_rng(seed)
    weights = [rng.uniform(-2, 2, size) * strength for size in ((side - 1, side), (side, side - 1))]
    return bm.Grid(rng.uniform(-1, 1, (side, side, 1)) * [-1, 1], bm.Potts(1), edge_weights=weights)
