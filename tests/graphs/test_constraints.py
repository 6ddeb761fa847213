"""Conditions mean what the same code means on NumPy's booleans, and no path loses them."""

import copy
import functools
import operator
import pickle

import numpy as np
import pytest
from constraint_oracles import allowed, random_rule

import beliefmesh as bm
from beliefmesh.runtime.options import METHODS


@pytest.fixture
def graph():
    graph = bm.FactorGraph()
    graph.add_variables(3, ["a", "b"], names=["x", "y", "z"])
    graph.add_factors([0, 1, 2], costs=[[0, 1], [0, 2], [0, 4]])
    return graph


@pytest.fixture
def constrained(graph):
    graph.add_constraint(graph.indicator(["x", "y", "z"], "b").sum() >= 2)
    return graph


def kept(graph):
    states = graph.variables.states
    return np.reshape([graph.energy(x) < np.inf for x in np.ndindex(*states)], states)


def test_the_energy_is_infinite_just_where_a_rule_is_broken():
    states, mixed = [2, 3, 1, 2, 3], 0
    for seed in range(60):
        graph, rule = bm.FactorGraph(), random_rule(seed, states)
        graph.add_variables(5, states)
        graph.add_constraint(rule(graph.indicator))
        np.testing.assert_array_equal(kept(graph), expected := allowed(states, [rule]))
        mixed += 0 < expected.mean() < 1
    assert mixed > 30


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda b: 0.1 * b[0] + 0.2 * b[1] <= 0.3, lambda x, y, z: True),
        (lambda b: 0.1 * b[0] + 0.2 * b[1] > 0.3, lambda x, y, z: False),
        (lambda b: b.sum() / 3 == 2 / 3, lambda x, y, z: x + y + z == 2),
        (lambda b: (np.sqrt([2, 3, 5]) * b).sum() < 2**0.5 + 3**0.5, lambda *x: sum(x) < 2),
        (lambda b: 1e-20 * b[0] - 3e-20 * b[1] > 0, lambda x, y, z: x > y),
        (lambda b: 1e15 * b[0] + b[1] <= 1e15, lambda x, y, z: not (x and y)),
        (lambda b: bm.at_least_one(b[0], [b[1], ~b[2]]), lambda x, y, z: x or y or not z),
        (lambda b: bm.at_most_one(each for each in b), lambda *x: sum(x) < 2),
        (lambda b: sum(b) == 1, lambda *x: sum(x) == 1),
        (lambda b: np.array([True, False, True]) | b, lambda x, y, z: y),
        (lambda b: b[:0], lambda *x: True),
        (lambda b: b[:0].any(), lambda *x: False),
        (lambda b: bm.no_overlap(b, [[2, 4], [0, 2], [1, 9]]), lambda x, y, z: not (z and x + y)),
    ],
)
def test_rounding_helpers_and_empty_arrays(graph, rule, expected):
    graph.add_constraint(rule(graph.indicator(np.arange(3), 1)))
    assert kept(graph).ravel().tolist() == [bool(expected(*x)) for x in np.ndindex(2, 2, 2)]


def test_a_loop_may_nest_more_deeply_than_python_recurses():
    graph = bm.FactorGraph()
    on = graph.indicator(graph.add_variables(1100), 1)
    graph.add_constraint(functools.reduce(operator.or_, on))
    assert graph.energy(np.zeros(1100, int)) == np.inf
    assert graph.energy(np.arange(1100) == 0) == 0


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, a, b: a and b, "no truth value"),
        (lambda g, a, b: a or b, "no truth value"),
        (lambda g, a, b: not a, "no truth value"),
        (lambda g, a, b: any([a, b]), "no truth value"),
        (lambda g, a, b: 1 <= a + b <= 2, "no truth value"),
        (lambda g, a, b: a + b <= 1 & a, "parentheses"),
        (lambda g, a, b: a | (a + b), "not sums"),
        (lambda g, a, b: a * b, "not linear"),
        (lambda g, a, b: a / 0, "must not be 0"),
        (lambda g, a, b: a * np.nan, "finite"),
        (lambda g, a, b: a == "b", "real numbers"),
        (lambda g, a, b: a * [1, 2] + b * [1, 2, 3], "do not broadcast"),
        (lambda g, a, b: g.indicator("w", 0), "no variable 'w'"),
        (lambda g, a, b: g.indicator(np.arange(3), 2), "'x' has no state 2"),
        (lambda g, a, b: g.indicator("x", "c"), "no state 'c'"),
        (lambda g, a, b: g.indicator("x", 0.5), "no state 0.5"),
        (lambda g, a, b: g.add_constraint(a + b), "not Expression"),
        (lambda g, a, b: g.add_constraint(True), "not bool"),
        (lambda g, a, b: copy.copy(g).add_constraint(a), "another graph"),
        (lambda g, a, b: copy.copy(g).indicator(0, 0) | a, "different graphs"),
        (lambda g, a, b: bm.at_least_one([]), "one or more"),
        (lambda g, a, b: bm.no_overlap(a[None], [[2, 2]]), "start before"),
    ],
)
def test_mistakes_are_refused(graph, mistake, message):
    with pytest.raises(bm.ModelError, match=message):
        mistake(graph, graph.indicator("x", "a"), graph.indicator("y", "b"))
    assert not graph.constraints


@pytest.mark.parametrize(
    "twin_of",
    [
        copy.copy,
        copy.deepcopy,
        lambda graph: pickle.loads(pickle.dumps(graph)),
        lambda graph: graph.replace(0, costs=[5, 0]),
        lambda graph: graph.observe({"x": [0.5, 0.25]}),
    ],
)
def test_a_copy_keeps_the_constraints_and_then_goes_its_own_way(constrained, twin_of):
    twin, two = twin_of(constrained), np.indices((2, 2, 2)).sum(axis=0) >= 2
    np.testing.assert_array_equal(kept(twin), two)
    twin.add_constraint(twin.indicator("x", "a"))
    assert kept(twin).sum() == 1
    np.testing.assert_array_equal(kept(constrained), two)


def test_what_cannot_hold_constraints_refuses_them(constrained, tmp_path):
    formats = "uai", "bif", "xmlbif", "fg", "bmg"
    for lose in [
        *(functools.partial(bm.write, constrained, tmp_path / f"m.{each}") for each in formats),
        lambda: bm.write_shards(constrained, tmp_path / "cut", 2),
        lambda: bm.write_shards([(constrained, [0, 1, 2])], tmp_path / "parts"),
        constrained.to_networkx,
    ]:
        with pytest.raises(bm.ModelError, match="cannot hold constraints"):
            lose()
    assert not list(tmp_path.iterdir())


def test_what_cannot_honour_constraints_refuses_them(constrained):
    others = set(METHODS) - {"auto", "ilp"}
    for ignore in [
        *(functools.partial(bm.most_probable, method=method) for method in others),
        functools.partial(bm.plan, method="exact"),
        functools.partial(bm.most_probable, schedule="collect-distribute"),
        functools.partial(bm.joint_marginal, variables=["x"]),
        functools.partial(bm.sample, count=1),
        functools.partial(bm.scale, workers=1),
        bm.marginals,
        bm.log_partition,
    ]:
        with pytest.raises(bm.OptionError, match="constraints"):
            ignore(constrained)
