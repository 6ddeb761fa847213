import numpy as np
import pytest
from chain_oracles import path_scores
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import norm

import beliefmesh as bm
from beliefmesh import learning

TRUE = learning.HMM([0.8, 0.2], [[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.2, 0.1], [0.05, 0.15, 0.8]])


def drawn(count, steps, seed=0):
    """States and symbols."""
    states = bm.sample(TRUE.chain([-1] * steps), count, seed=seed).samples
    chances = np.random.default_rng(seed).random((count, steps, 1))
    return states, (chances > TRUE.emissions.cumsum(axis=1)[states]).sum(axis=2)


def never_falls(training):
    assert training.history[-1] > training.history[0]
    assert np.diff(training.history).min() > -1e-9 * abs(training.history[0])


def normalised(counts):
    return counts / counts.sum(axis=-1, keepdims=True)


def test_one_step_on_an_hmm_equals_enumeration():
    start, sequences = learning.HMM.random(2, 3), [[0, 2, 1, 2], [1], [2, -1, 0]]
    first, moves, emitted = np.zeros(2), np.zeros((2, 2)), np.zeros((2, 4))
    for seen in sequences:
        unary = np.log(np.vstack([start.emissions.T, np.ones(2)]))[seen]
        scores = path_scores(unary, np.log(start.transitions), np.log(start.initial), np.zeros(2))
        for path, weight in zip(scores, softmax(list(scores.values())), strict=True):
            first[path[0]] += weight
            np.add.at(moves, (list(path[:-1]), list(path[1:])), weight)
            np.add.at(emitted, (path, seen), weight)
    model = learning.em(start, sequences, max_iterations=1, tol=0, threads=2).model
    assert_allclose(model.initial, normalised(first))
    assert_allclose(model.transitions, normalised(moves))
    assert_allclose(model.emissions, normalised(emitted[:, :3]))


@pytest.mark.parametrize("pseudocount", [0, 2])
def test_em_climbs_to_the_hmm_that_made_the_data(pseudocount):
    symbols = drawn(300, 100)[1]
    training = learning.em(learning.HMM.random(2, 3), symbols, pseudocount=pseudocount, tol=1e-9)
    never_falls(training)
    assert training.converged
    assert training.exact
    order = np.argsort(-training.model.emissions[:, 0])
    assert_allclose(training.model.emissions[order], TRUE.emissions, atol=0.02)
    assert_allclose(training.model.transitions[order][:, order], TRUE.transitions, atol=0.02)
    if not pseudocount:
        last = bm.log_partition(training.model.chain(symbols)).log_z
        assert training.history[-1] == pytest.approx(last)


def test_known_states_are_simply_counted():
    states, symbols = drawn(20, 30)
    model = learning.em(learning.HMM.random(2, 3), symbols, states).model
    counts = np.histogram2d(states.ravel(), symbols.ravel(), (2, 3))[0]
    assert_allclose(model.emissions, normalised(counts))


def test_an_unreachable_state_keeps_finite_parameters():
    moves = [[0.5, 0.5, 0], [0.4, 0.6, 0], [0.2, 0.3, 0.5]]
    start = learning.HMM([0.5, 0.5, 0], moves, learning.HMM.random(3, 3).emissions)
    model = learning.em(start, drawn(5, 40)[1], max_iterations=20, tol=0).model
    assert_allclose(model.transitions[2], moves[2])
    assert_allclose(model.emissions[2], start.emissions[2])
    assert not model.transitions[:2, 2].any()


def test_a_gaussian_hmm_is_recovered_far_from_zero_with_gaps():
    states, rng = drawn(20, 200)[0], np.random.default_rng(0)
    means, deviations = 1e8 + np.array([[0.0, 5.0], [4.0, 0.0]]), np.array([[1, 0.5], [2, 1]])
    series = rng.normal(means[states], deviations[states])
    series[rng.random(series.shape) < 0.1] = np.nan
    training = learning.em(learning.GaussianHMM.random(2, series), series)
    never_falls(training)
    model, order = training.model, np.argsort(training.model.means[:, 0])
    assert_allclose(model.means[order], means, atol=0.15, rtol=0)
    assert_allclose(model.variances[order], deviations**2, rtol=0.1)
    densities = norm.pdf(means[0], model.means, model.variances**0.5).prod(axis=1)
    assert bm.log_partition(model.chain(means[:1])).log_z == pytest.approx(
        np.log(model.initial @ densities)
    )


def test_a_gaussian_state_cannot_collapse_on_a_point():
    series = np.r_[np.zeros(50), np.random.default_rng(0).normal(5, 1, 50)][:, None]
    start = learning.GaussianHMM([0.5, 0.5], np.full((2, 2), 0.5), [[0], [4]], [[1], [1]])
    training = learning.em(start, series)
    never_falls(training)
    assert training.model.variances.min() == pytest.approx(1e-6)


def test_one_step_on_a_pcfg_equals_enumeration():
    grammar = bm.Grammar.from_string(
        "S -> S S | 'a' | S 'b' | 'a' 'b' S | T\nT -> 'b'\nU -> 'c' | 'd'"
    )
    start, sentences = learning.PCFG(grammar), ["a b a", "a a b b", "b"]
    counts = np.zeros(len(grammar.rules))
    for sentence in sentences:
        listed = bm.top_k(start.grammar.parses(sentence), 1000)
        for tree, weight in zip(listed.trees, softmax(-listed.energies), strict=True):
            np.add.at(counts, list(tree.rule_ids), weight)
    model = learning.em(start, sentences, max_iterations=1, tol=0).model
    assert_allclose(model.weights, [*normalised(counts[:5]), 1, 0.5, 0.5])
    with pytest.raises(bm.UnknownWord, match="sentence 1: unknown word"):
        learning.em(start, ["a", "z"])
    with pytest.raises(bm.NoParse, match="sentence 0"):
        learning.em(start, ["c"])


def test_em_climbs_on_a_treebank_grammar_with_unary_cycles(data):
    lines = (data / "text" / "wsj_tags.sentences.txt").read_text().splitlines()
    sentences = [line for line in lines if 4 < len(line.split()) < 12][:25]
    start = learning.PCFG(bm.read(data / "text" / "wsj_tags.pcfg"))
    never_falls(learning.em(start, sentences, max_iterations=12, tol=0))


def sprinkler(rng):
    graph = bm.FactorGraph()
    for name, states in ("cloud", 2), ("rain", 3), ("wet", ["no", "yes"]):
        graph.add_variable(name, states)
    graph.add_factor(["cloud", "rain", "wet"], potentials=rng.dirichlet([1, 1], (2, 3)))
    graph.add_factor(["cloud"], potentials=rng.dirichlet([3, 3]))
    graph.add_factor(["cloud", "rain"], potentials=rng.dirichlet([3, 3, 3], 2))
    return graph


def test_one_step_on_a_bayes_net_equals_enumeration():
    rng = np.random.default_rng(0)
    graph, cases = sprinkler(rng), rng.integers(-1, [2, 3, 2], (40, 3))
    joint = np.exp([-graph.energy(each) for each in np.ndindex(2, 3, 2)]).reshape(2, 3, 2)
    counts, likelihood = np.zeros(joint.shape), 0
    for case in cases:
        agreeing = tuple(slice(None) if state < 0 else state for state in case)
        counts[agreeing] += joint[agreeing] / joint[agreeing].sum()
        likelihood += np.log(joint[agreeing].sum())
    named = [
        {k: int(v) for k, v in zip(["cloud", "rain", "wet"], case, strict=True) if v >= 0}
        for case in cases
    ]
    for given in cases, named:
        training = learning.em(learning.BayesNet(graph), given, max_iterations=1, tol=0, threads=2)
        assert training.history[0] == pytest.approx(likelihood)
        for factor, expected in enumerate([counts, counts.sum(axis=(1, 2)), counts.sum(axis=2)]):
            assert_allclose(np.exp(-training.model.graph.table(factor)), normalised(expected))


def test_em_climbs_on_a_published_net_and_the_result_can_be_written(data, tmp_path):
    graph = bm.read(data / "bn" / "asia.bif")
    cases = np.array(bm.sample(graph, 2000, seed=0).samples)
    cases[np.random.default_rng(0).random(cases.shape) < 0.3] = -1
    training = learning.em(learning.BayesNet(graph), cases, max_iterations=8, tol=0)
    never_falls(training)
    bm.write(training.model.graph, tmp_path / "learnt.bif")
    learnt, true = (
        bm.marginals(each).marginals for each in (bm.read(tmp_path / "learnt.bif"), graph)
    )
    assert_allclose(learnt["dysp"], true["dysp"], atol=0.03)
    with pytest.raises(bm.ImpossibleEvidence, match="case 1"):
        learning.em(learning.BayesNet(graph), [{}, {"tub": "yes", "either": "no"}])


def test_an_unfinished_run_says_so():
    for limit in {"max_iterations": 2}, {"time_limit": 0}:
        with pytest.warns(bm.ConvergenceWarning, match="not converged"):
            assert not learning.em(learning.HMM.random(2, 3), drawn(5, 50)[1], **limit).converged


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: learning.HMM([1], [[0.5]], [[1]]), "sum of transitions"),
        (lambda: learning.HMM([1], np.eye(2), [[1]]), "1 states"),
        (lambda: learning.em(TRUE, [0, 3]), r"observations\[1\] is 3"),
        (lambda: learning.em(TRUE, [0, 1], [0]), "answers has 1 steps"),
        (lambda: learning.em(TRUE, [0], damping=0.5), "no use for damping"),
        (lambda: learning.em(learning.ChainCRF(), []), "em is for"),
        (lambda: learning.BayesNet(bm.FactorGraph()), "not a Bayes net"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(bm.BeliefMeshError, match=message):
        call()
