"""How variables and cliques are divided among shards, and what is reported of that."""

import ctypes
from itertools import pairwise

import numpy as np
import pytest
from graph_oracles import assert_best, assert_marginals, cases, random_pairwise
from oracles import random_case

import beliefmesh as bm
from beliefmesh.protocols.exact import shard


def shuffled_lattice(side):
    ids, graph = np.random.default_rng(0).permutation(side**2).reshape(side, side), bm.FactorGraph()
    graph.add_variables(side**2)
    for pair in (ids[:-1], ids[1:]), (ids[:, :-1], ids[:, 1:]):
        graph.add_factors(np.stack(pair, axis=-1).reshape(-1, 2), bm.Potts(0.3))
    return graph, ids


def test_metis_finds_a_small_cut_and_is_the_default_for_workers():
    graph, _ = shuffled_lattice(60)
    found = bm.plan(graph, workers=4, threads=1, method="bp").partition
    assert (found.method, found.shards) == ("metis", 4)
    assert 120 <= found.cut < 170  # the least is that of four squares
    assert found.balance < 1.05
    assert bm.plan(graph, threads=4, method="bp").partition.cut > 1.5 * found.cut


def test_metis_balances_the_cost_of_messages_and_not_the_count_of_variables():
    graph = bm.FactorGraph()
    chain = graph.add_variables(1000, [30] * 50 + [2] * 950)
    for pair in pairwise(chain):
        graph.add_factor(pair, costs=np.zeros(graph.variables.states[list(pair)]))
    result = bm.marginals(graph, method="bp", partition="metis", threads=2, max_iterations=1)
    fewer, more = sorted(each.messages for each in result.trace[0].shards)
    assert result.partition.balance < 1.05
    assert more > 2 * fewer


@pytest.mark.parametrize("variables", [3, 20, 1000])
def test_metis_is_silent_on_a_small_or_lopsided_graph(variables, capfd):
    graph = random_pairwise(variables, 2)
    graph.add_factor([0, *graph.add_variables(2, 200)], costs=np.zeros((2, 200, 200)))
    for threads in 2, 9, 64:
        assert bm.plan(graph, method="bp", partition="metis", threads=threads).shards <= threads
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == ""


def test_the_users_assignment_is_kept_and_measured():
    graph, ids = shuffled_lattice(12)
    parts = np.empty(144, int)
    parts[ids] = np.where(np.arange(12) < 3, 70, -5)
    result = bm.marginals(graph, method="bp", partition=parts)
    assert result.partition[:3] == ("given", 2, 12)
    messages = [each.messages for each in result.trace[-1].shards]
    assert result.partition.balance == pytest.approx(max(messages) / np.mean(messages))
    assert result.partition.balance == pytest.approx(1.5, abs=0.06)
    assert bm.plan(graph, method="bp", partition=parts).partition == result.partition


def test_a_grid_is_cut_into_strips_or_tiles():
    grid = random_case((40, 40, 3), "potts").grid
    assert bm.plan(grid, threads=4, levels=1).partition == ("tiles", 4, 120, 1.0)
    assert bm.plan(grid, threads=4, schedule="flooding").partition[:3] == ("tiles", 4, 80)


@pytest.mark.parametrize("method", ["bp", "exact"])
def test_each_node_that_is_not_observed_gets_a_shard(method):
    graph = bm.FactorGraph.from_grid(random_case((3, 4, 2), "potts").grid)
    assert bm.marginals(graph, {5: 0}, method=method, partition="nodes").partition.shards == 11


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("graph", {"partition": "metiss"}, "did you mean 'metis'"),
        ("graph", {"partition": "tiles"}, "for a Grid"),
        ("graph", {"partition": [0, 1]}, r"shape \(1600,\)"),
        ("graph", {"partition": np.zeros(1600)}, "whole number"),
        ("graph", {"partition": 4}, "whole number"),
        ("graph", {"partition": "nodes"}, "limit is 1,024"),
        ("grid", {"partition": np.zeros(1600, int)}, r"shape \(40, 40\)"),
        ("grid", {"schedule": "residual", "levels": 3}, "no levels"),
    ],
)
def test_a_partition_that_cannot_be_used_is_refused(model, options, message):
    grid = random_case((40, 40, 3)).grid
    with pytest.raises(bm.OptionError, match=message):
        bm.marginals(grid if model == "grid" else bm.FactorGraph.from_grid(grid), **options)


def test_what_a_schedule_cannot_fit_is_refused():
    grid = random_case((300, 300, 4)).grid
    with pytest.raises(bm.TooLarge, match="as a factor graph"):
        bm.marginals(grid, schedule="residual", memory="30MB")
    with pytest.raises(bm.TooLarge, match="width 300"):
        bm.marginals(grid, schedule="collect-distribute")


@pytest.mark.parametrize("style", ["plain", "ties", "zeros", "steep", "kinds"])
def test_a_junction_tree_can_be_cut_anywhere(style, monkeypatch):
    monkeypatch.setattr(shard, "_SHORT", 2)
    monkeypatch.setattr(shard, "_MOST_IN_A_BATCH", 5)
    rng = np.random.default_rng(0)
    for twin, evidence, truth in cases(style):
        parts = rng.integers(3, size=len(twin.states))
        result = bm.marginals(twin.graph, evidence, factors=True, partition=parts)
        assert result.exact
        assert_marginals(result, twin, truth, 1e-11)
        assert_best(bm.most_probable(twin.graph, evidence, partition=parts), truth)


def test_an_impossible_piece_of_a_tree_is_named():
    graph = bm.FactorGraph()
    graph.add_variables(6, names=list("abcxyz"))
    graph.add_factors([[0, 1], [1, 2]], bm.Potts(1))
    graph.add_factors([[3, 4], [4, 5], [5, 3]], potentials=1 - np.eye(2))
    with pytest.raises(bm.ImpossibleEvidence, match=r"variable '[xyz]'"):
        bm.marginals(graph, partition="nodes")


@pytest.mark.parametrize("verb", [bm.marginals, bm.most_probable])
def test_exact_components_beside_a_wide_one_are_spread_over_its_shards(verb, monkeypatch):
    graph, rng = random_pairwise(300, 3, strength=0.1), np.random.default_rng(0)
    for _ in range(6):
        clique = graph.add_variables(9, 3)
        pairs = clique[np.stack(np.triu_indices(9, 1), axis=1)]
        graph.add_factors(pairs, costs=rng.normal(size=(len(pairs), 3, 3)))
    alone, made = verb(graph, threads=1, tol=1e-6), []
    monkeypatch.setattr("beliefmesh.runtime.graph.felling._CELLS_PER_SHARD", 1)
    monkeypatch.setattr("beliefmesh.runtime.graph.felling._CELLS_PER_CLIQUE", 1)
    collect = shard.Subtree._upwards
    monkeypatch.setattr(shard.Subtree, "_upwards", lambda self: made.append(1) or collect(self))
    spread = verb(graph, threads=3, tol=1e-6)
    assert len(made) == 3
    assert (spread.energy or spread.log_z) == pytest.approx(alone.energy or alone.log_z)
    if verb is bm.marginals:
        np.testing.assert_allclose(spread.marginals, alone.marginals, atol=1e-5)
