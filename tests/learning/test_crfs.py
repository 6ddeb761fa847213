import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import beliefmesh as bm
from beliefmesh import learning

CHUNKS = ["B-X", "I-X", "O"]


def tagged(count, noise=0.0, seed=0):
    """Only a chunk's first word shows that it is one, and the others could as well be outside."""
    rng, sentences, answers = np.random.default_rng(seed), [], []
    for _ in range(count):
        parts = rng.integers(0, 2, rng.integers(1, 5))
        pairs = [
            pair
            for part in parts
            for pair in [[("the", 0), ("w", 1)], [("and", 2), ("w", 2)]][part]
        ]
        words = [word if rng.random() >= noise else "?" for word, _ in pairs]
        sentences.append([[word, f"n{rng.integers(5)}"] for word in words])
        answers.append([CHUNKS[label] for _, label in pairs])
    return sentences, answers


def accuracy(predicted, answers):
    return np.mean(np.concatenate(predicted, axis=None) == np.concatenate(answers, axis=None))


def check_gradient(examples, rng):
    weights = rng.normal(size=len(examples.model.weights))
    for clamped in False, True:
        slope = [
            examples.expected(weights + step, clamped).log_z
            - examples.expected(weights - step, clamped).log_z
            for step in 1e-5 * np.eye(len(weights))
        ]
        assert_allclose(
            examples.expected(weights, clamped).counts, np.divide(slope, 2e-5), atol=1e-7
        )


@pytest.mark.parametrize("inference", ["constrained", "local"])
@pytest.mark.parametrize(("hidden", "unknown"), [(1, False), (1, True), (2, False), (2, True)])
def test_a_chain_crfs_counts_are_the_gradient_of_log_z(hidden, unknown, inference):
    sentences, answers = tagged(3)
    sentences[0] = [{"the": 0.5, "case": "lower"}, *sentences[0][1:]]
    answers[1][0] = None if unknown else answers[1][0]
    model = learning.ChainCRF(hidden, allowed=learning.bio)
    check_gradient(
        model.examples([*sentences, []], [*answers, []], inference), np.random.default_rng(0)
    )


@pytest.mark.parametrize("hidden", [1, 2])
def test_the_objective_is_the_penalised_log_likelihood_of_the_models_own_chains(hidden):
    sentences, answers = tagged(30, noise=0.3)
    training = learning.likelihood(learning.ChainCRF(hidden), sentences, answers, l2=0.3, threads=2)
    model = training.model
    assert training.converged
    assert (np.diff(training.history) >= 0).all()
    chain, known = model.chain(sentences), [list(map(model.labels.index, each)) for each in answers]
    likelihood = bm.log_partition(chain, known).log_z - bm.log_partition(chain).log_z
    assert training.history[-1] == pytest.approx(likelihood - 0.3 * model.weights @ model.weights)
    more = learning.likelihood(model, sentences, answers, l2=0.3)
    assert more.history[0] == pytest.approx(training.history[-1])
    assert more.history[-1] == pytest.approx(more.history[0], rel=1e-4)


@pytest.mark.parametrize("hidden", [1, 2])
@pytest.mark.parametrize(
    ("trainer", "options"),
    [
        (learning.likelihood, {}),
        (learning.likelihood, {"inference": "unconstrained"}),
        (learning.perceptron, {}),
        (learning.perceptron, {"average": False, "inference": "unconstrained"}),
        (learning.perceptron, {"conservative": True, "max_iterations": 30}),
        (learning.winnow, {"rate": 0.5}),
    ],
)
def test_each_trainer_learns_what_only_the_transitions_can_tell(trainer, options, hidden):
    model = learning.ChainCRF(hidden, allowed=learning.bio, all_pairs=True)
    training, (sentences, answers) = trainer(model, *tagged(100), **options), tagged(50, seed=1)
    assert training.converged
    assert accuracy(training.model.predict(sentences), answers) > 0.99
    assert not len(model.weights)


@pytest.mark.parametrize("trainer", [learning.likelihood, learning.perceptron])
def test_local_training_leaves_inference_to_prediction(trainer):
    sentences, answers = tagged(100)
    model = trainer(
        learning.ChainCRF(allowed=learning.bio), sentences, answers, inference="local"
    ).model
    assert not model.weights[-15:].any()
    predicted = model.predict(sentences)
    assert 0.7 < accuracy(predicted, answers) < 0.99
    assert all(
        learning.bio(*pair) for each in predicted for pair in itertools.pairwise([None, *each])
    )


def test_hidden_states_learn_what_labels_alone_cannot():
    answers = [["a", "a", "a", "b"] * n for n in range(1, 6)] * 4
    sentences = [[["bias"]] * len(each) for each in answers]
    plain, latent = (
        learning.likelihood(learning.ChainCRF(n), sentences, answers, l2=0.01) for n in (1, 4)
    )
    assert latent.model.predict(sentences) == answers
    assert plain.model.predict(sentences) != answers


@pytest.mark.parametrize("rate", [None, 0.2])
def test_updates_and_their_average_equal_the_plain_algorithm(rate):
    rng = np.random.default_rng(0)
    inputs, answers = list(rng.normal(size=(6, 3, 2))), rng.integers(0, 2, (6, 3)).tolist()
    start = learning.likelihood(learning.ChainCRF(), inputs, answers).model  # with no ties

    def features(x, path):
        counts = np.zeros((6, 2))  # two attributes, two earlier labels, the start and the end
        np.add.at(counts.T, (list(path), slice(2)), x)
        np.add.at(counts, ([4, *np.add(path[:-1], 2), 5], [*path, path[-1]]), 1)
        return counts.ravel()

    link = (lambda tally: np.sinh(rate * tally)) if rate else np.copy
    tally, visited = np.arcsinh(start.weights) / rate if rate else start.weights.copy(), []
    seeds = np.random.default_rng(0)
    for _ in range(3):
        for i in np.random.default_rng(seeds.integers(2**63)).permutation(6):
            guess = max(np.ndindex(2, 2, 2), key=lambda y: link(tally) @ features(inputs[i], y))
            tally += features(inputs[i], answers[i]) - features(inputs[i], guess)
            visited.append(link(tally))
    trainer, options = (learning.winnow, {"rate": rate}) if rate else (learning.perceptron, {})
    for average, expected in (True, np.mean(visited, axis=0)), (False, visited[-1]):
        found = trainer(start, inputs, answers, average=average, max_iterations=3, **options)
        assert_allclose(found.model.weights, expected, atol=1e-12)


def triangle(rng):
    graph = bm.FactorGraph()
    graph.add_variables(3, 2)
    graph.add_factor([0, 1], costs=rng.normal(size=(2, 2)))
    tied = learning.TiedGraph(graph).tie("own", [0, 1, 2], rng.normal(size=(3, 2)))
    return tied.tie("pair", [[0, 1], [1, 2], [2, 0]]).tie(
        "all", [[2, 0, 1]], rng.normal(size=(1, 1))
    )


def test_a_graph_crf_equals_enumeration():
    rng = np.random.default_rng(0)
    inputs, answers = [triangle(rng), triangle(rng)], [[0, 1, 1], [1, -1, 0]]
    check_gradient(learning.GraphCRF().examples(inputs, answers, "constrained"), rng)
    training = learning.likelihood(learning.GraphCRF(), inputs, answers, l2=0.1)
    objective = -0.1 * training.model.weights @ training.model.weights
    for tied, answer in zip(inputs, answers, strict=True):
        graph = training.model.graph(tied)
        scores = np.reshape([-graph.energy(each) for each in np.ndindex(2, 2, 2)], (2, 2, 2))
        objective += logsumexp(scores[tuple(slice(None) if y < 0 else y for y in answer)])
        objective -= logsumexp(scores)
    assert training.exact
    assert training.history[-1] == pytest.approx(objective)


def pictures(count, size, seed):
    rng, (rows, columns) = np.random.default_rng(seed), np.indices((size, size))
    answers = [
        (rows * a + columns * b > size * (a + b) / 2).astype(int)
        for a, b in rng.normal(size=(count, 2))
    ]
    noisy = [
        np.dstack([each + rng.normal(-0.5, 0.7, each.shape), np.ones(each.shape)])
        for each in answers
    ]
    return [learning.TiedGraph.grid(each, 2) for each in noisy], answers


@pytest.mark.parametrize(
    ("trainer", "inference", "exact"),
    [
        (learning.likelihood, {}, True),
        (learning.likelihood, {"method": "bp"}, False),
        (learning.perceptron, {}, True),
    ],
)
def test_a_grid_crf_learns_to_smooth(trainer, inference, exact):
    train, (inputs, answers) = pictures(8, 8, 0), pictures(4, 8, 1)
    training = trainer(learning.GraphCRF(**inference), *train, max_iterations=15)
    alone = trainer(learning.GraphCRF(), *train, inference="local", max_iterations=15).model
    assert training.exact == exact
    assert (
        accuracy(training.model.predict(inputs), answers)
        > 0.88
        > accuracy(alone.predict(inputs), answers)
    )


def exactly_one():
    graph = bm.FactorGraph()
    graph.add_constraint(graph.indicator(graph.add_variables(2, 2), 1).sum() == 1)
    return learning.TiedGraph(graph).tie("first", [0]).tie("second", [1])


def test_a_conservative_update_changes_only_what_inference_cannot_mend():
    wrong = learning.perceptron(
        learning.GraphCRF(), [exactly_one()], [[1, 0]], inference="local"
    ).model
    for conservative, changed in (False, 2), (True, 1):
        options = {"conservative": conservative, "average": False, "max_iterations": 1}
        model = learning.perceptron(wrong, [exactly_one()], [[0, 1]], **options).model
        assert sum((model.tables[n] != wrong.tables[n]).any() for n in model.tables) == changed
    with pytest.raises(bm.OptionError, match="unconstrained"):
        learning.likelihood(learning.GraphCRF(), [exactly_one()], [[0, 1]])
    free = learning.likelihood(
        learning.GraphCRF(), [exactly_one()], [[0, 1]], inference="unconstrained"
    )
    assert free.model.predict([exactly_one()])[0].tolist() == [0, 1]


def test_the_chunking_example_beats_the_corpus_baseline(data):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "chunking.py"))
    sentences, answers = example["read"](data / "text" / "conll2000_test.txt.gz")
    assert len(example["chunks"](answers)) == 23852  # as the shared task's scorer counts them
    model = learning.likelihood(learning.ChainCRF(), sentences[:700], answers[:700], tol=1e-2).model
    assert example["f1"](model.predict(sentences[1500:]), answers[1500:]) > 87


CRF = learning.ChainCRF(allowed=learning.bio)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: learning.likelihood(CRF, [[["a"]]], [["O", "O"]]), "sentence 0 needs a label"),
        (lambda: learning.likelihood(CRF, [[["a"]]], []), "as many answers"),
        (lambda: learning.likelihood(CRF, ["a cat"], [["O"]]), "list of tokens"),
        (lambda: learning.likelihood(CRF, [[[1.5]]], [["O"]]), "attribute is a float"),
        (lambda: learning.likelihood(CRF, [[{"a": np.nan}]], [["O"]]), "not finite"),
        (lambda: learning.likelihood(CRF, [[["a"]]], [[None]]), "no token has a label"),
        (lambda: learning.perceptron(CRF, [[["a"]]], [["I-X"]]), "'I-X' after the start"),
        (lambda: learning.perceptron(CRF, *tagged(2), inference="none"), "no inference 'none'"),
        (lambda: learning.perceptron(CRF, *tagged(2), tol=0.1), "no use for tol"),
        (lambda: learning.winnow(CRF, *tagged(9), rate=1000), "overflowed"),
        (lambda: CRF.predict([[["a"]]]), "not trained"),
        (lambda: learning.perceptron(learning.GraphCRF(), [exactly_one()], [[1, 1]]), "breaks a"),
        (lambda: exactly_one().tie("x", [0], np.ones((2, 1))), r"must be \[1, F\]"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(bm.BeliefMeshError, match=message):
        call()
