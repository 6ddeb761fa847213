"""Faults that users of similar libraries have reported, each as a small factor graph."""

import tracemalloc

import numpy as np
import pytest
from graph_oracles import random_tree
from oracles import random_case

import beliefmesh as bm

pytestmark = pytest.mark.parametrize("method", ["auto", "bp"])


def graph_of(states, *factors):
    """Each factor is (scope, potentials)."""
    graph = bm.FactorGraph()
    graph.add_variables(len(states), states)
    for scope, potentials in factors:
        graph.add_factor(scope, potentials=potentials)
    return graph


def test_map_is_not_the_best_of_each_marginal(method):
    graph = graph_of([2, 2], ([0, 1], [[0, 3], [2, 2]]))
    assert bm.most_probable(graph, method=method).assignment.tolist() == [0, 1]
    assert bm.marginals(graph, method=method).marginals[0] == pytest.approx([3 / 7, 4 / 7])


@pytest.mark.parametrize("length", [2, 3, 50, 1000])
def test_ties_are_broken_consistently(method, length):
    order = np.random.default_rng(0).permutation(length)
    graph = graph_of([2] * length)
    graph.add_factors(np.column_stack([order[1:], order[:-1]]), potentials=1 - np.eye(2))
    assert np.diff(bm.most_probable(graph, method=method).assignment[order]).all()


def test_ties_are_broken_consistently_in_a_loopy_matching(method):
    graph = bm.FactorGraph()
    ids = graph.add_variables(30 * 30).reshape(30, 30)
    graph.add_factors([*ids, *ids.T], bm.Cardinality(1))
    chosen = bm.most_probable(graph, method=method).assignment[ids]
    assert chosen.sum(axis=0).tolist() == chosen.sum(axis=1).tolist() == [1] * 30


def test_equal_factors_are_each_counted(method):
    apart = graph_of([2] * 3, ([0, 1], 2 * np.eye(2)), ([0, 2], 2 * np.eye(2)))
    assert np.exp(bm.log_partition(apart, method=method).log_z) == pytest.approx(8)
    twice = bm.log_partition(graph_of([2] * 2, *2 * [([0, 1], 2 * np.eye(2))]), method=method)
    # Two factors on one pair are a loop, around which the Bethe estimate loses a factor of 2.
    assert np.exp(twice.log_z) == pytest.approx(8 if twice.exact else 4)
    assert twice.exact == (method == "auto")


def test_no_stale_state_between_queries(method):
    graph = graph_of([2] * 4, *[([0, child], [[0.9, 0.1], [0.1, 0.9]]) for child in (1, 2, 3)])
    with bm.Solver(graph, method=method) as solver:
        for count, expected in (1, 0.9), (2, 0.9878), (3, 0.9986), (0, 0.5):
            result = solver.marginals(dict.fromkeys(range(1, count + 1), 1))
            assert result.marginals[0, 1] == pytest.approx(expected, abs=1e-4)


def test_hard_zeros_do_not_outlive_their_evidence(method):
    graph = graph_of([2] * 3, *[(scope, np.eye(2)) for scope in ([0, 1], [1, 2], [2, 0])])
    with bm.Solver(graph, method=method) as solver:
        for state in 0, 1:
            for evidence in {0: state}, {0: np.eye(2)[state] + 1}:
                assert solver.most_probable(evidence).assignment.tolist() == [state] * 3


def test_chains_of_different_lengths_are_each_as_if_alone(method):
    chains, graph = [random_case((1, n, 3), "table", seed=n) for n in (11, 5, 1)], bm.FactorGraph()
    for chain in chains:
        ids = graph.add_variables(chain.costs.shape[1], 3)
        graph.add_factors(ids, costs=chain.costs[0])
        graph.add_factors(np.column_stack([ids[:-1], ids[1:]]), costs=chain.table)
    _, marginals, log_zs = zip(*(chain.chain() for chain in chains), strict=True)
    result = bm.marginals(graph, method=method, tol=1e-6)
    np.testing.assert_allclose(result.marginals, np.hstack(marginals)[0], atol=1e-5)
    assert result.log_z == pytest.approx(sum(log_zs), abs=1e-4)


@pytest.mark.parametrize("size", [(1, 1), (1, 37), (37, 1), (8, 22)])
@pytest.mark.parametrize("labels", [1, 2, 17])
def test_a_grid_equals_its_general_graph(method, size, labels):
    shape = *size, labels
    method = "bp" if shape == (8, 22, 17) else method  # which is too wide to be exact
    grid, options = random_case(shape, weight=0.3).grid, {"method": method, "tol": 1e-6}
    ours = bm.marginals(bm.FactorGraph.from_grid(grid), **options)
    theirs = bm.marginals(grid, threads=9, **options)
    np.testing.assert_allclose(np.reshape(ours.marginals, shape), theirs.marginals, atol=1e-5)
    assert ours.log_z == pytest.approx(theirs.log_z, rel=1e-6)


def test_a_long_chain_does_not_underflow(method):
    case = random_case((1, 100_000, 3), "potts")
    case.costs += np.log(200)
    best, total, graph = case.costs[0, 0], case.costs[0, 0], bm.FactorGraph.from_grid(case.grid)
    for cost in case.costs[0, 1:]:
        best = cost + (best[:, None] + case.table).min(axis=0)
        total = cost - np.logaddexp.reduce(-total[:, None] - case.table)
    assert bm.most_probable(graph, method=method).energy == pytest.approx(best.min(), rel=1e-9)
    log_z = bm.marginals(graph, method=method).log_z
    assert log_z == pytest.approx(np.logaddexp.reduce(-total), rel=1e-7)


def test_a_star_does_not_underflow(method):
    graph = graph_of([3] * 10_001, ([0], [1, 2, 5]))
    table = 1e-3 * (np.eye(3) + 1)
    graph.add_factors([(0, leaf) for leaf in range(1, 10_001)], potentials=table)
    result = bm.marginals(graph, method=method)
    np.testing.assert_allclose(result.marginals[0], [1 / 8, 2 / 8, 5 / 8], atol=1e-3)
    np.testing.assert_allclose(np.sum(result.marginals, axis=1), 1)
    assert result.log_z == pytest.approx(np.log(8) + 10_000 * np.log(4e-3), rel=1e-6)


def test_many_states_do_not_underflow(method):
    graph = graph_of([400] * 50)
    graph.add_factors([(v, v + 1) for v in range(49)], potentials=np.full((400, 400), 1e-30))
    result = bm.marginals(graph, method=method)
    np.testing.assert_allclose(result.marginals, 1 / 400, rtol=1e-5)
    assert result.log_z == pytest.approx(50 * np.log(400) + 49 * np.log(1e-30))


@pytest.mark.parametrize("shift", [1e6, -1e6])
def test_large_offsets_change_only_log_z(method, shift):
    results = []
    for offset in 0, shift:
        twin = random_tree(1, "plain")
        table = np.random.default_rng(0).normal(size=(twin.states[0], 3)) + offset
        table[0] = -np.inf
        twin.graph.add_factor([0, twin.graph.add_variable(states=3)], log_potentials=table)
        results.append(bm.marginals(twin.graph, method=method))
    usual, shifted = results
    np.testing.assert_allclose(shifted.marginals, usual.marginals, atol=1e-6)
    assert shifted.marginals[0, 0] == 0
    assert shifted.log_z == pytest.approx(usual.log_z + shift, abs=1e-5)


@pytest.mark.parametrize("verb", [bm.marginals, bm.most_probable, bm.log_partition])
def test_impossible_evidence_is_an_error(method, verb):
    graph = bm.FactorGraph()
    graph.add_factor(graph.add_variables(3, names=["A", "B", "C"]), bm.Or())
    with pytest.raises(bm.ImpossibleEvidence, match=r"no state for variable '[ABC]'"):
        verb(graph, {"A": 0, "B": 0, "C": 1}, method=method)


@pytest.mark.parametrize("convert", [lambda grid: grid, bm.FactorGraph.from_grid])
def test_a_wide_grid_is_refused_by_exact_before_allocating(method, convert):
    model = convert(random_case((40, 40, 2)).grid)
    assert not bm.marginals(model, method=method).exact
    bm.plan(model, method="exact")  # loads the kernels
    tracemalloc.start()
    with pytest.raises(bm.TooLarge, match=r"width 4[01], and to be exact needs .* bytes\)"):
        bm.marginals(model, method="exact")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7


def test_separate_pieces_add_their_log_z(method):
    edges = ([0, 1], [[1, 2], [3, 4]]), ([2, 3], np.ones((2, 3)))
    result = bm.marginals(graph_of([2, 2, 2, 3, 5], *edges, ([], 7)), method=method)
    assert np.exp(result.log_z) == pytest.approx(10 * 6 * 5 * 7, rel=1e-5)
    assert sorted(part.size for part in result.components) == [1, 2, 2]


def test_an_empty_model_has_one_assignment(method):
    assert bm.marginals(bm.FactorGraph(), method=method).log_z == 0
    assert bm.most_probable(bm.FactorGraph(), method=method).assignment.tolist() == []
