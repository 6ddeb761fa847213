"""Every method against enumeration, on models with ties, zeros, structure and many components."""

import numpy as np
import pytest
from graph_oracles import (
    DISTANCES,
    KINDS,
    LOGICAL,
    Truth,
    Twin,
    assert_best,
    assert_marginals,
    cases,
    random_evidence,
    random_table,
    random_tree,
    random_twin,
)
from scipy.stats import chisquare

import beliefmesh as bm

STYLES = ["plain", "ties", "zeros", "steep", "kinds"]
EXACT = [
    {},
    {"method": "exact", "propagation": "shafer-shenoy"},
    {"method": "enumeration"},
    {"schedule": "collect-distribute", "threads": 3},
]
every_style = pytest.mark.parametrize("style", STYLES)
every_exact_method = pytest.mark.parametrize(
    "options", EXACT, ids=lambda o: o.get("method", o.get("schedule", "auto"))
)


@every_style
@every_exact_method
def test_exact_marginals_and_log_z(style, options):
    for twin, evidence, truth in cases(style):
        result = bm.marginals(twin.graph, evidence, factors=True, **options)
        assert result.exact
        assert_marginals(result, twin, truth, 1e-11)
        assert result.log_z_bounds == (result.log_z, result.log_z)


@every_style
@every_exact_method
def test_the_exact_most_probable_assignment(style, options):
    for twin, evidence, truth in cases(style):
        result = bm.most_probable(twin.graph, evidence, **options)
        assert result.exact
        assert_best(result, truth)
        assert result.lower_bound == result.energy


@every_style
@every_exact_method
def test_queries_and_joint_marginals(style, options):
    for twin, evidence, truth in cases(style, 20):
        query = bm.marginals(twin.graph, evidence, query=[7, 2], **options)
        assert query.marginals.keys() == ["7", "2"]
        for v in 7, 2:
            np.testing.assert_allclose(query.marginals[v], truth.marginal(v), atol=1e-11)
        joint = bm.joint_marginal(twin.graph, [5, 0, 3], evidence, **options)
        np.testing.assert_allclose(joint.joint, truth.marginal(5, 0, 3), atol=1e-11)
        for result in query, joint, bm.log_partition(twin.graph, evidence, **options):
            assert result.log_z == pytest.approx(truth.log_z, abs=1e-10)


@every_style
@every_exact_method
def test_samples_follow_the_joint_distribution(style, options):
    for twin, evidence, truth in cases(style, 8):
        samples = bm.sample(twin.graph, 20_000, evidence, seed=1, **options).samples
        counts = np.bincount(np.ravel_multi_index(samples.T, twin.states), None, truth.joint.size)
        expected = 20_000 * truth.joint.ravel()
        assert not counts[expected < 1e-6].any()
        common = expected >= 10
        # The rare assignments share a bin, which is padded in case it is nearly empty.
        bins = [[*each[common], 10 + each[~common].sum()] for each in (counts, expected)]
        assert chisquare(*bins).pvalue > 1e-4


@pytest.mark.parametrize("verb", [bm.marginals, bm.most_probable, bm.log_partition])
@every_exact_method
def test_every_impossible_model_is_refused(verb, options):
    twins = [(random_twin(seed, "zeros", factors=20), seed) for seed in range(60)]
    impossible = [(t, e) for t, s in twins if not Truth(t, e := random_evidence(s, t)).possible]
    assert len(impossible) > 10
    for twin, evidence in impossible:
        with pytest.raises(bm.ImpossibleEvidence):
            verb(twin.graph, evidence, **options)


@every_style
def test_a_solver_answers_one_question_after_another(style):
    for seed in range(8):
        twin = random_twin(seed, style)
        if not Truth(twin).possible:
            continue
        with bm.Solver(twin.graph) as solver:
            for evidence in (random_evidence(each // 2, twin) for each in range(10)):
                if not (truth := Truth(twin, evidence)).possible:
                    with pytest.raises(bm.ImpossibleEvidence):
                        solver.marginals(evidence)
                    continue
                assert_marginals(solver.marginals(evidence, factors=True), twin, truth, 1e-11)
                assert_best(solver.most_probable(evidence), truth)
                assert solver.log_partition(evidence).log_z == pytest.approx(truth.log_z)
                some = solver.marginals(evidence, query=[1]).marginals[1]
                np.testing.assert_allclose(some, truth.marginal(1), atol=1e-11)


@pytest.mark.parametrize("style", STYLES[:4])
@pytest.mark.parametrize("threads", [1, 3])
def test_belief_propagation_is_right_on_trees_but_does_not_claim_to_be(style, threads):
    options = {"method": "bp", "threads": threads, "tol": 1e-6}
    for twin, evidence, truth in cases(style, 25, random_tree):
        result = bm.marginals(twin.graph, evidence, factors=True, **options)
        assert_marginals(result, twin, truth, 2e-4 if style == "steep" else 5e-6)
        assert result.exact == all(part.size == 1 for part in result.components)
        assert_best(bm.most_probable(twin.graph, evidence, **options), truth, 1e-3)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("method", ["auto", "bp"])
def test_each_kind_of_factor_equals_its_table(name, method):
    sizes = {"potts": [(2, 2), (2, 5)]} | dict.fromkeys(LOGICAL, ((2, 2), (5, 2), (11, 2)))
    shapes = sizes.get(name, [(2, 3), (2, 17)] if name in DISTANCES else [(3, 3), (6, 4)])
    for seed, (arity, states) in enumerate(3 * list(shapes)):
        rng, twin = np.random.default_rng(seed), Twin([states] * arity)
        twin.add_kind(name, rng.permutation(arity).tolist(), rng)
        for v in range(arity):
            twin.add([v], random_table(rng, states, "plain"))
        truth, options = Truth(twin), {"method": method, "tol": 1e-6}
        np.testing.assert_allclose(twin.graph.table(0), twin.tables[0][1], atol=1e-12)
        tolerance = 1e-11 if method == "auto" else 1e-5
        assert_marginals(bm.marginals(twin.graph, factors=True, **options), twin, truth, tolerance)
        alone = bm.marginals(twin.graph, **options)  # for which a long one is not tabulated
        expected = [truth.marginal(v) for v in range(arity)]
        np.testing.assert_allclose(alone.marginals, expected, atol=tolerance)
        assert alone.log_z == pytest.approx(truth.log_z, abs=10 * tolerance)
        assert_best(bm.most_probable(twin.graph, **options), truth, 1e-5)


@pytest.mark.parametrize("style", ["gentle", "kinds"])
@pytest.mark.parametrize("options", [{}, {"threads": 3, "damping": 0.3}], ids=["plain", "threads"])
def test_loopy_belief_propagation_finds_the_bethe_fixed_point(style, options):
    for twin, evidence, _ in cases(style, 10):
        singles, joints, log_z = twin.bethe(evidence)
        result = bm.marginals(twin.graph, evidence, factors=True, method="bp", tol=1e-6, **options)
        for ours, theirs in zip(result.marginals, singles, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5)
        for ours, theirs in zip(result.factor_marginals.values(), joints, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=2e-5)
        assert result.log_z == pytest.approx(log_z, abs=1e-4)


@every_style
def test_an_answer_that_is_partly_eliminated_claims_no_more_than_it_is(style, monkeypatch):
    monkeypatch.setattr("beliefmesh.runtime.graph.division.MOST_CELLS", 1.0)
    monkeypatch.setattr("beliefmesh.runtime.graph.division.LARGEST_CLIQUE", 1)
    claims = set()
    for twin, evidence, truth in cases(style, 60):
        result = bm.marginals(twin.graph, evidence, factors=True)
        best = bm.most_probable(twin.graph, evidence)
        claims.add(result.exact)
        if result.exact:
            assert_marginals(result, twin, truth, 1e-11)
        np.testing.assert_allclose(np.sum(result.marginals, axis=1), 1)
        assert_best(best, truth, 1e-9 if best.exact else np.finfo(float).max)
    assert claims == {False, True}


@every_style
def test_loopy_decoding_keeps_every_hard_constraint(style):
    for twin, evidence, truth in cases(style):
        result = bm.most_probable(twin.graph, evidence, method="bp")
        assert truth.least - 1e-9 <= result.energy < np.inf
        assert result.energy == pytest.approx(truth.energies[tuple(result.assignment)])


@pytest.mark.parametrize(
    ("options", "ignored"),
    [
        ({"method": "exact", "damping": 0.5}, "damping"),
        ({"method": "exact", "schedule": "residual"}, "schedule"),
        ({"method": "enumeration", "workers": 2}, "workers"),
        ({"method": "bp", "propagation": "shafer-shenoy"}, "propagation"),
        ({"schedule": "collect-distribute", "checkpoint": "unused"}, "checkpoint"),
    ],
)
def test_no_method_silently_ignores_an_option(options, ignored):
    with pytest.raises(bm.OptionError, match=f"no use for {ignored}"):
        bm.marginals(bm.Grid(np.zeros((2, 2, 2)), bm.Potts(1)), **options)
