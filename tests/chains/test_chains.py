from collections import Counter

import numpy as np
import pytest
from chain_oracles import path_scores, random_chain, segmentation_scores, summary
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import chisquare

import beliefmesh as bm

KINDS = {
    "plain": {},
    "zeros": {"zeros": 0.3},
    "per-step": {"per_step": True, "zeros": 0.1},
    "ties": {"ties": True},
}


def cases(kind):
    rng = np.random.default_rng(list(KINDS).index(kind))
    for steps, states in (1, 3), (2, 1), (5, 2), (4, 4), (4, 5), (2, 19), (2, 37):
        yield random_chain(rng, steps, states, **KINDS[kind])


def check_sums(chain, paths, scores):
    log_z, marginals, best, entropy = summary(paths, scores, chain.states)
    result = bm.marginals(chain)
    assert result.exact
    assert result.log_z == pytest.approx(log_z, abs=1e-9)
    assert bm.log_partition(chain).log_z == pytest.approx(log_z, abs=1e-9)
    assert_allclose(result.marginals, marginals, atol=1e-11)
    assert_allclose(bm.max_marginals(chain).max_marginals, best, atol=1e-9)
    assert bm.entropy(chain).entropy == pytest.approx(entropy, abs=1e-8)


@pytest.mark.parametrize("spread", [1, 300])  # which underflows probabilities
@pytest.mark.parametrize("kind", KINDS)
def test_every_verb_equals_enumeration(kind, spread):
    for given in cases(kind):
        given = {name: spread * value for name, value in given.items()}
        chain, scores = bm.Chain(**given), path_scores(**given)
        check_sums(chain, scores, scores.values())
        best, ranked = bm.most_probable(chain), bm.top_k(chain, 10**9)
        assert best.exact
        assert best.log_score == pytest.approx(max(scores.values()))
        assert scores[tuple(best.assignment)] == pytest.approx(best.log_score)
        listed = list(map(tuple, ranked.assignments))
        assert sorted(listed) == sorted(scores)
        assert_allclose(-ranked.energies, [scores[path] for path in listed], atol=1e-9)
        assert (np.diff(ranked.energies) >= 0).all()


@pytest.mark.parametrize("by_position", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_segments_equal_enumeration(kind, by_position):
    rng = np.random.default_rng(1)
    for steps, states, longest in (1, 2, 3), (5, 2, 3), (4, 3, 2), (3, 5, 4), (4, 2, 1):
        given = random_chain(rng, steps, states, **KINDS[kind])
        given["segments"] = rng.normal(size=(steps,) * by_position + (longest, states))
        chain, scores = bm.Chain(**given), segmentation_scores(**given)
        check_sums(chain, [labels for labels, _ in scores], scores.values())
        best, ranked = bm.most_probable(chain), bm.top_k(chain, 10**5)
        found = scores[tuple(best.assignment), tuple(best.segment_starts)]
        assert found == pytest.approx(max(scores.values()))
        keys = zip(map(tuple, ranked.assignments), map(tuple, ranked.segment_starts), strict=True)
        assert_allclose([scores[key] for key in keys], sorted(scores.values())[::-1], atol=1e-9)


@pytest.mark.parametrize("segments", [None, (2, 3), (4, 3, 3)])
@pytest.mark.parametrize("kind", ["zeros", "per-step"])
def test_expected_counts_are_the_gradient_of_log_z(kind, segments):
    rng = np.random.default_rng(2)
    given = random_chain(rng, 4, 3, **KINDS[kind])
    given |= {"segments": rng.normal(size=segments)} if segments else {}
    counts = bm.expected_counts(bm.Chain(**given)).counts
    assert len(counts) == len(given)
    for name, array in given.items():
        slope = np.zeros(array.shape)
        for index in np.ndindex(array.shape):
            for step in 1e-5, -1e-5:
                (moved := array.copy())[index] += step
                slope[index] += bm.log_partition(bm.Chain(**given | {name: moved})).log_z / step / 2
        assert_allclose(counts["unary" if name == "log_potentials" else name], slope, atol=1e-8)


@pytest.mark.parametrize("spread", [0, 1000])
def test_samples_have_the_distribution(spread):
    given = random_chain(np.random.default_rng(3), 3, 3, zeros=0.2)
    given["transitions"][1, 1] = -spread
    scores = {path: s for path, s in path_scores(**given).items() if s > -500}
    samples = bm.sample(bm.Chain(**given), 200_000, seed=0).samples
    seen = Counter(map(tuple, samples))
    assert seen.keys() <= scores.keys()
    expected = np.exp(list(scores.values()))
    assert chisquare([seen[p] for p in scores], 200_000 * expected / expected.sum()).pvalue > 0.01
    assert_array_equal(bm.sample(bm.Chain(**given), 200_000, seed=0).samples, samples)


@pytest.mark.parametrize(
    "distance",
    [
        bm.Potts(2),
        bm.Potts(-1),
        bm.TruncatedLinear(0.3, 7.5),
        bm.TruncatedLinear(5),
        bm.TruncatedQuadratic(0.1, 30.3),
        bm.TruncatedQuadratic(0.001),
    ],
    ids=str,
)
def test_a_distance_equals_its_table(distance):
    for states in 5, 130:
        costs = 4 * np.random.default_rng(4).random((9, states))
        fast, dense = bm.Chain(costs, distance), bm.Chain(costs, distance.matrix(states))
        for verb, field in [
            (bm.marginals, "marginals"),
            (bm.max_marginals, "max_marginals"),
            (bm.entropy, "entropy"),
            (bm.log_partition, "log_z"),
            (bm.most_probable, "assignment"),
            (lambda chain: bm.top_k(chain, 20), "energies"),
        ]:
            assert_allclose(getattr(verb(fast), field), getattr(verb(dense), field), atol=1e-10)


def test_filtering_is_the_last_marginal_of_each_prefix():
    given = random_chain(np.random.default_rng(5), 6, 3, zeros=0.2)
    chain = bm.Chain(**given)
    whole, online = bm.filtered(chain), bm.ChainFilter(chain)
    for t, row in enumerate(given["log_potentials"]):
        prefix = given | {"log_potentials": given["log_potentials"][: t + 1], "final": np.zeros(3)}
        scores = path_scores(**prefix)
        log_z, marginals, *_ = summary(scores, scores.values(), 3)
        online.update(row)
        assert_allclose([whole.marginals[t], online.marginal], [marginals[-1]] * 2, atol=1e-12)
        assert online.log_z == pytest.approx(log_z)
        online.predict()
    assert whole.log_z == pytest.approx(log_z)
    with pytest.raises(bm.ImpossibleEvidence, match="at step 6"):
        online.update(np.full(3, -np.inf))
    assert online.marginal.sum() == pytest.approx(1)


def test_a_semi_markov_filter_gives_each_symbol_a_proper_likelihood():
    rng = np.random.default_rng(6)
    tables = rng.dirichlet([1, 1]), rng.dirichlet([1, 1], 2), rng.dirichlet([1, 1], 2)
    lengths = rng.dirichlet([1, 1, 1], 2).T
    results = [
        bm.filtered(bm.Chain.hmm(*tables, list(seen), segments=lengths))
        for seen in np.ndindex(2, 2, 2, 2)
    ]
    assert logsumexp([each.log_z for each in results]) == pytest.approx(0, abs=1e-12)
    online = bm.ChainFilter(bm.Chain.hmm(*tables, [], segments=lengths))
    for marginal in results[-1].marginals:
        online.update(1)
        assert_allclose(online.marginal, marginal)
        online.predict()


def test_an_hmm_has_the_textbook_answers():
    """The umbrella world of Russell and Norvig."""
    tables = [0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]], [[0.1, 0.9], [0.8, 0.2]]
    chain = bm.Chain.hmm(*tables, [1, 1, 0, 1, 1])
    rain = bm.marginals(chain).marginals[:, 0]
    assert_allclose(rain, [0.8673, 0.8204, 0.3075, 0.8204, 0.8673], atol=5e-5)
    assert_allclose(bm.filtered(chain).marginals[:2, 0], [0.818, 0.883], atol=5e-4)
    assert bm.most_probable(chain).assignment.tolist() == [0, 0, 1, 0, 0]
    assert_allclose(
        bm.expected_counts(chain).counts["unary"][:, 0], [rain[2], rain.sum() - rain[2]]
    )
    either = [bm.log_partition(bm.Chain.hmm(*tables, [1, y, 0])).log_z for y in (0, 1, -1)]
    assert logsumexp(either[:2]) == pytest.approx(either[2])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("form", ["list", "padded", "end to end"])
def test_each_chain_of_a_batch_is_as_if_alone(form, threads):
    rng, lengths = np.random.default_rng(7), [11, 5, 0, 1]
    unary = [rng.normal(size=(n, 3)) for n in lengths]
    moves = [rng.normal(size=(max(n - 1, 0), 3, 3)) for n in lengths]
    padded = np.full((4, 11, 3), np.nan)
    for row, each in zip(padded, unary, strict=True):
        row[: len(each)] = each
    given = {"list": unary, "padded": padded, "end to end": np.concatenate(unary)}[form]
    for tables, own in (
        (moves, moves),
        (moves[0][0], [moves[0][0]] * 4),
        (moves[0], [moves[0][: len(m)] for m in moves]),
    ):
        batch = bm.Chain(given, tables, lengths=None if form == "list" else lengths)
        alone = list(map(bm.Chain, unary, own, strict=True))
        for verb, fields in [
            (bm.marginals, "marginals log_z"),
            (bm.filtered, "marginals"),
            (bm.entropy, "entropy"),
            (bm.most_probable, "assignment energy"),
            (bm.max_marginals, "max_marginals"),
            (lambda chain, **options: bm.top_k(chain, 4, **options), "assignments energies"),
        ]:
            whole, parts = verb(batch, threads=threads), list(map(verb, alone))
            for field in fields.split():
                expected = [getattr(part, field) for part in parts]
                for one, other in zip(whole.batch, expected, strict=True):
                    assert_allclose(getattr(one, field), other, atol=1e-12)
                if np.isscalar(expected[0]):
                    assert getattr(whole, field) == pytest.approx(sum(expected))
        counts = bm.expected_counts(batch, threads=threads).counts
        assert sum(np.sum(each) for each in counts["transitions"]) == pytest.approx(14)
        drawn = [bm.sample(batch, 2, seed=1, threads=n).samples for n in (1, threads)]
        assert [each.shape for each in drawn[0]] == [(2, n) for n in lengths]
        assert_array_equal(np.hstack(drawn[0]), np.hstack(drawn[1]))


def test_evidence_and_the_marginal_decoder_keep_to_allowed_paths():
    given = random_chain(np.random.default_rng(8), 4, 3)
    scores = {path: s for path, s in path_scores(**given).items() if path[2] == 1}
    for evidence in {2: 1}, [-1, -1, 1, -1]:
        found = bm.marginals(bm.Chain(**given), evidence).marginals
        assert_allclose(found, summary(scores, scores.values(), 3)[1], atol=1e-12)
    joint = [[0, 0.3, 0.25], [0.4, 0, 0], [0.05, 0, 0]]  # each step alone is likeliest at 0
    chain = bm.Chain(potentials=np.ones((2, 3)), transitions=joint)
    result = bm.most_probable(chain, decoder="marginal")
    assert result.assignment.tolist() in ([0, 1], [1, 0])
    assert result.log_score == pytest.approx(
        np.log(joint[result.assignment[0]][result.assignment[1]])
    )
    assert not result.exact
    assert result.lower_bound is None


def test_a_long_chain_does_not_underflow():
    rng = np.random.default_rng(9)
    truth = np.repeat(rng.integers(0, 3, 1000), 100)
    emissions = np.where(truth[:, None] == np.arange(3), 1 / 100, 1 / 300)
    chain = bm.Chain(potentials=emissions, transitions=0.01 + 0.97 * np.eye(3))
    result = bm.marginals(chain)
    assert -600_000 < result.log_z < -460_000
    assert_allclose(result.marginals.sum(axis=1), 1)
    assert_array_equal(bm.most_probable(chain).assignment, truth)


def test_a_path_that_both_passes_would_lose_is_kept():
    costs = np.zeros((40, 2))
    costs[:10, 1] = costs[30:, 1] = 90
    costs[10:30, 0] = 100
    result = bm.marginals(bm.Chain(costs, np.where(np.eye(2), 0, np.inf)))
    assert result.log_z == pytest.approx(-1800)
    assert_allclose(result.marginals[:, 1], 1)


def test_large_magnitudes_and_array_flavours_change_nothing():
    given = random_chain(np.random.default_rng(10), 6, 4, ties=True)
    unary, expected = given["log_potentials"], bm.marginals(bm.Chain(**given)).marginals
    frozen = unary.copy()
    frozen.flags.writeable = False
    for flavour in (
        unary + 1e6,
        unary.astype(int),
        np.float16(unary),
        np.asfortranarray(unary),
        frozen,
    ):
        before = flavour.copy()
        chain = bm.Chain(
            **given | {"log_potentials": flavour, "transitions": given["transitions"] - 1e6}
        )
        assert_allclose(bm.marginals(chain).marginals, expected, atol=1e-12)
        assert bm.most_probable(chain).exact
        assert_array_equal(flavour, before)


@pytest.mark.parametrize("factor", [1e18, 1e40, 1e300])
def test_vast_scores_put_all_the_mass_on_the_best_path(factor):
    given = random_chain(np.random.default_rng(11), 6, 3)
    best = bm.most_probable(bm.Chain(**given)).assignment
    chain = bm.Chain(**{name: factor * value for name, value in given.items()})
    assert_array_equal(bm.marginals(chain).marginals, np.eye(3)[best])
    assert_allclose(bm.filtered(chain).marginals.sum(axis=1), 1)


ONES, SQUARE = np.ones((3, 2)), np.ones((2, 2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: bm.Chain(ONES), "needs transitions"),
        (lambda: bm.Chain(ONES, np.ones((3, 3))), r"shape \(2, 2\)"),
        (lambda: bm.Chain(ONES, np.ones((3, 2, 2))), "3 tables for 2 moves"),
        (lambda: bm.Chain([ONES, ONES * np.nan], SQUARE), r"chain 1: costs\[0, 0\] is nan"),
        (lambda: bm.Chain([ONES, np.ones((3, 3))], SQUARE), "chain 1 has shape"),
        (lambda: bm.Chain(ONES, SQUARE, lengths=[1, 1]), "3 steps, but 2"),
        (lambda: bm.Chain(ONES, SQUARE, observations=[0, 3]), r"observations\[1\] is 3"),
        (lambda: bm.Chain(ONES, SQUARE, observations=[0.5]), "whole numbers"),
        (lambda: bm.Chain(ONES, SQUARE, observations=np.ones((5, 1), int)), "one sequence or"),
        (lambda: bm.marginals(bm.Chain(-1e308 * ONES, SQUARE)), "more than a float64"),
        (lambda: bm.Chain(ONES, SQUARE, initial=[1]), "initial must be"),
        (lambda: bm.Chain(ONES, SQUARE, segments=np.ones((2, 3))), "segments must be"),
        (lambda: bm.Chain(potentials=ONES, transitions=-SQUARE), "transitions: potentials"),
        (lambda: bm.marginals(bm.Chain(ONES, SQUARE), {3: 0}), "the step 3"),
        (lambda: bm.marginals(bm.Chain(ONES, SQUARE), [0, 2, 0]), r"evidence\[1\] is 2"),
        (lambda: bm.LatentChain(ONES, SQUARE, labels=[0, 2]), "none left out"),
    ],
)
def test_a_malformed_chain_names_the_cause(build, message):
    with pytest.raises(bm.ModelError, match=message):
        build()


def test_what_cannot_be_done_is_refused():
    stuck = bm.Chain(potentials=[np.ones((2, 2)), np.eye(2)], transitions=np.eye(2))
    for verb in bm.marginals, bm.log_partition, bm.most_probable, bm.entropy:
        with pytest.raises(bm.ImpossibleEvidence, match="chain 1"):
            verb(stuck)
    with pytest.raises(bm.TooLarge):
        bm.most_probable(bm.Chain(np.zeros((2, 10**6)), bm.Potts(1)), decoder="marginal")
    with pytest.raises(bm.TooLarge):
        bm.top_k(bm.Chain(np.zeros((1000, 3)), np.eye(3)), 10**10)
    for options in {"damping": 0.5}, {"method": "bp"}, {"decoder": "hidden"}, {"max_iterations": 3}:
        with pytest.raises(bm.OptionError):
            bm.most_probable(stuck, **options)
    with pytest.raises(bm.OptionError, match="chains and forests"):
        bm.entropy(bm.FactorGraph())
