"""The integer program against enumeration, and what it claims when it has not proved its answer."""

import os
import runpy
import signal
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest
from constraint_oracles import allowed, random_rule
from graph_oracles import (
    DISTANCES,
    KINDS,
    Truth,
    Twin,
    assert_best,
    dense_twin,
    random_evidence,
    random_pairwise,
    random_table,
    random_twin,
    spin_glass,
)
from references import uai_model

import beliefmesh as bm
from beliefmesh.runtime.ilp.highs import minimise


def assert_proved(result, truth):
    assert result.exact
    assert result.lower_bound == result.energy
    assert_best(result, truth)


def rescaled(twin, change):
    other = Twin(twin.states)
    for scope, table in twin.tables:
        other.add(scope, change(table))
    return other


@pytest.mark.parametrize("style", ["plain", "ties", "zeros", "steep", "kinds"])
def test_ilp_equals_enumeration(style):
    for seed in range(25):
        twin = random_twin(seed, style)
        if (truth := Truth(twin, evidence := random_evidence(seed, twin))).possible:
            assert_proved(bm.most_probable(twin.graph, evidence, method="ilp"), truth)
        else:
            with pytest.raises(bm.ImpossibleEvidence):
                bm.most_probable(twin.graph, evidence, method="ilp")


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_on_a_graph_with_loops(kind):
    for seed in range(4):
        rng, pairs = np.random.default_rng(seed), kind in DISTANCES
        twin = Twin([7] * 4 if pairs else [2] * 7)
        for v, size in enumerate(twin.states):
            twin.add([v], 3 * random_table(rng, size, "plain"))
        for _ in range(6 if pairs else 2):
            twin.add_kind(kind, rng.permutation(len(twin.states))[: 2 if pairs else 5], rng)
        if (truth := Truth(twin)).possible:
            assert_proved(bm.most_probable(twin.graph, method="ilp"), truth)


def test_ilp_equals_enumeration_under_random_constraints():
    refused = moved = 0
    for seed in range(50):
        twin = random_twin(seed, "ties" if seed % 2 else "plain", variables=5)
        rules = [random_rule(2 * seed + i, twin.states) for i in range(2)]
        for rule in rules:
            twin.graph.add_constraint(rule(twin.graph.indicator))
        free = Truth(twin).least
        twin.tables.append((range(5), np.where(allowed(twin.states, rules), 0, np.inf)))
        if (truth := Truth(twin)).possible:
            assert_proved(bm.most_probable(twin.graph), truth)
            moved += truth.least > free
            continue
        with pytest.raises(bm.InfeasibleConstraints) as error:
            bm.most_probable(twin.graph)
        assert not allowed(twin.states, [rules[i] for i in error.value.constraints]).any()
        refused += 1
    assert min(refused, moved) >= 8


@pytest.mark.parametrize("bits", [16, 30, 45])  # the last is more than HiGHS is shown
def test_weights_of_many_digits_are_met_to_the_last_one(bits):
    every = np.array(list(np.ndindex(*[2] * 9)))
    for seed in range(6):
        rng, graph = np.random.default_rng(seed), bm.FactorGraph()
        costs, ids = rng.normal(size=9), graph.add_variables(9)
        graph.add_factors(ids, costs=np.outer(costs, [0, 1]))
        weights = rng.integers(-3, 4, 9) * 2**bits + rng.integers(-3, 4, 9)
        total = weights @ rng.choice(every)
        graph.add_constraint((weights * graph.indicator(ids, 1)).sum() == total)
        result = bm.most_probable(graph)
        assert result.exact
        assert result.energy == pytest.approx((every @ costs)[every @ weights == total].min())


def test_a_bound_that_falls_just_short_is_closed_by_setting_the_answer_aside(monkeypatch):
    outcomes = []

    def short_at_first(*arguments):
        outcomes.append(found := minimise(*arguments))
        return found._replace(bound=found.bound - 1e-7 * (len(outcomes) == 1))

    monkeypatch.setattr("beliefmesh.runtime.ilp.proving.minimise", short_at_first)
    twin = dense_twin(0, "plain")
    assert_proved(bm.most_probable(twin.graph, method="ilp"), Truth(twin))
    assert len(outcomes) == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda table: table * 1e-200,
        lambda table: table * 1e25,
        lambda table: table * 1e-5 + 1e6,
        lambda table: np.where((table > 1) & (table != table.flat[0]), 1e25, table * 1e-6),
    ],
    ids=["tiny", "huge", "offset", "mixed"],
)
def test_the_size_of_the_costs_does_not_hide_the_best_answer(change):
    for seed in range(5):
        twin = rescaled(dense_twin(seed, "plain"), change)
        energies = rescaled(twin, lambda table: table - table.min()).energies()
        result = bm.most_probable(twin.graph, method="ilp")
        assert result.exact
        assert energies[tuple(result.assignment)] == energies.min()


@pytest.mark.parametrize(("price", "exact"), [(1e8, True), (1e14, False), (1e25, False)])
def test_a_vast_cost_that_must_be_paid_leaves_small_ones_unproved(price, exact):
    twin = dense_twin(0, "plain")
    truth, graph = Truth(twin), twin.graph
    graph.add_factor([paid := graph.add_variable()], costs=[0, price])
    graph.add_constraint(graph.indicator(paid, 1))
    result = bm.most_probable(graph)
    assert result.exact == exact
    assert result.lower_bound <= price + truth.least + 1e-6
    assert not exact or truth.energies[tuple(result.assignment[:-1])] == truth.least


@pytest.mark.parametrize("evidence", [{}, {13: 0}, {13: 1}])
def test_a_long_noisy_or_counts_all_its_paths(evidence):
    rng, twin = np.random.default_rng(1), Twin([2] * 14)
    twin.add_kind("noisy or", range(14), rng)
    for v in range(13):
        twin.add([v], [0, rng.uniform(0.3, 1) * (-0.2 if v < 2 else 1)])
    assert_proved(bm.most_probable(twin.graph, evidence, method="ilp"), Truth(twin, evidence))


def test_an_ambiguous_trellis_that_is_not_settled_is_not_called_exact(monkeypatch):
    monkeypatch.setattr("beliefmesh.runtime.ilp.proving._MOST_CHARGES", 3)
    graph = bm.FactorGraph()
    ids = graph.add_variables(41)
    graph.add_factors(ids[:-1], costs=[0, 0.1])
    graph.add_factor(ids, bm.NoisyOr(0.05))
    least = min(0.1 * k - np.log1p(-(0.95**k)) for k in range(1, 41))
    result = bm.most_probable(graph, {40: 1}, method="ilp")
    assert not result.exact
    assert result.lower_bound <= least <= result.energy < np.inf


def test_long_kinds_and_many_labels_are_not_tabulated():
    graph, costs = bm.FactorGraph(), np.random.default_rng(0).normal(size=60)
    graph.add_factors(ids := graph.add_variables(60), costs=np.outer(costs, [0, 1]))
    graph.add_factor(ids, bm.Cardinality(3))
    graph.add_factor(ends := graph.add_variables(2, 1000), bm.TruncatedLinear(0.5, 900))
    result = bm.most_probable(graph, {ends[0]: 7, ends[1]: 807}, method="ilp", memory="150MB")
    assert result.exact
    assert result.energy == pytest.approx(np.sort(costs)[:3].sum() + 400)


def test_a_gap_stops_early_with_a_true_bound():
    stopped = 0
    for seed in range(4):
        twin = dense_twin(seed, "plain", core=8, states=3)
        result = bm.most_probable(twin.graph, method="ilp", gap=0.5)
        assert result.converged
        assert result.lower_bound - 1e-9 <= Truth(twin).least <= result.energy + 1e-9
        assert result.energy - result.lower_bound <= 0.5 * abs(result.energy)
        stopped += not result.exact
    assert stopped


@pytest.mark.parametrize("seconds", [0, 1])
def test_out_of_time_it_gives_what_it_has_and_claims_nothing(seconds):
    graph = random_pairwise(150, 5, strength=3)
    with pytest.warns(bm.ConvergenceWarning, match="not proved"):
        result = bm.most_probable(graph, method="ilp", time_limit=seconds)
    assert not result.exact
    assert result.energy == graph.energy(result.assignment)
    assert result.lower_bound < result.energy


def test_out_of_time_a_broken_constraint_shows_in_the_energy():
    graph = random_pairwise(8, 3)
    graph.add_constraint(graph.indicator(np.arange(8), 0))
    with pytest.warns(UserWarning, match=r"energy is inf|not proved"):
        assert bm.most_probable(graph, time_limit=0).energy == np.inf


def test_ctrl_c_stops_highs(ctrl_c):
    graph = random_pairwise(400, 5, strength=3)
    bm.most_probable(random_pairwise(4, 2), method="ilp")
    before = set(psutil.Process().children())
    (timer := threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT])).start()
    with pytest.raises(KeyboardInterrupt):
        bm.most_probable(graph, method="ilp", time_limit=60)
    timer.join()
    assert set(psutil.Process().children()) < before


def test_infeasible_constraints_are_named(monkeypatch):
    monkeypatch.setattr("beliefmesh.runtime.ilp.proving._BLAMING", 100.0)  # for a slow machine
    graph = bm.FactorGraph()
    on = graph.indicator(graph.add_variables(12), 1)
    graph.add_constraint(on[:-1].implies(on[1:]), "once on, stays on")
    graph.add_constraint(on.sum() <= 11, "harmless")
    graph.add_constraint(~on[5])
    with pytest.raises(bm.InfeasibleConstraints) as error:
        bm.most_probable(graph, {3: 1})
    assert str(error.value).endswith("'once on, stays on' at [3], [4]; constraint 2")
    assert error.value.constraints == (0, 2)


def test_constraints_are_not_blamed_for_impossible_factors():
    graph = bm.FactorGraph()
    graph.add_constraint(graph.indicator(graph.add_variables(3), 1).any())
    graph.add_factors([[0, 1], [1, 2], [2, 0]], potentials=1 - np.eye(2))
    with pytest.raises(bm.ImpossibleEvidence, match="hard zeros"):
        bm.most_probable(graph)


def test_a_solver_follows_new_constraints_tables_and_models():
    graph = bm.FactorGraph()
    graph.add_factors(ids := graph.add_variables(3), costs=[[0, 1], [0, 2], [0, 4]])
    with bm.Solver(graph) as solver:
        assert solver.most_probable().energy == 0
        free = graph.replace([], None)
        graph.add_constraint(graph.indicator(ids, 1).sum() >= 2)
        assert solver.most_probable().energy == 3
        assert solver.most_probable({0: 0}).energy == 6
        solver.update(factors=2, costs=[0, 0.5])
        assert solver.most_probable().energy == 1.5
        assert str(solver.plan()).startswith("FactorGraph(3 variables, 3 factors, 1 constraints)")
        assert solver.plan().method == "ilp"
        solver.update(free)
        assert solver.most_probable().energy == 0


def test_a_grid_with_evidence():
    grid, seen = spin_glass(5, 1.0), np.where(np.eye(5), 1, -1)
    result, truth = (bm.most_probable(grid, seen, method=each) for each in ("ilp", "exact"))
    assert result.exact
    np.testing.assert_array_equal(result.assignment, truth.assignment)
    assert result.energy == pytest.approx(truth.energy)


def test_a_model_with_no_variables():
    graph = bm.FactorGraph()
    graph.add_factor([], costs=2.0)
    assert bm.most_probable(graph, method="ilp").energy == 2


def test_what_ilp_cannot_do_is_refused(tmp_path):
    graph = random_pairwise(6, 2)
    for options in {"workers": 2}, {"damping": 0.5}, {"max_iterations": 3}, {"gap": -1}:
        with pytest.raises(bm.OptionError, match=next(iter(options))):
            bm.most_probable(graph, method="ilp", **options)
    with pytest.raises(bm.OptionError, match="only for most_probable"):
        bm.marginals(graph, method="ilp")
    with pytest.raises(bm.OptionError, match="ShardedGraph"):
        bm.most_probable(bm.write_shards(graph, tmp_path / "parts", 1), method="ilp")
    with pytest.raises(bm.TooLarge, match="integer program"):
        bm.most_probable(graph, method="ilp", memory="1MB")


@pytest.mark.parametrize("name", ["Promedus_24", "Segmentation_11"])
def test_public_models_reach_their_reference_values(data, name):
    model, evidence, reference = uai_model(data, name)
    result = bm.most_probable(model, evidence, method="ilp")
    assert result.exact
    assert result.log_score == pytest.approx(reference["map_ln_value"], abs=1e-6)


def test_the_semantic_roles_example_repairs_the_classifier():
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "semantic_roles.py"))
    assert names["graph"].energy(names["alone"].assignment) == np.inf
    assert names["result"].exact
    roles = names["result"].assignment.to_dict()
    assert {role: phrase for phrase, role in roles.items() if role != "none"} == {
        "AM-TMP": "Yesterday",
        "A0": "the chef who won the prize",
        "A2": "her students",
        "A1": "a cake",
    }
