from pathlib import Path

import numpy as np
import pytest

import beliefmesh as bm
from beliefmesh import learning
from beliefmesh.graphs.formats import bmg
from beliefmesh.graphs.storage.envelope import Envelope

VERSION_1 = Path(__file__).with_name("version1")
SENTENCES = [[["the", "naïve"], ["cat"]], [["sat"]]]
PICTURE = np.arange(8.0).reshape(2, 2, 2) / 8


def coin():
    graph = bm.FactorGraph()
    graph.add_factor([graph.add_variable("coin", ["heads", "tails"])], potentials=[0.5, 0.5])
    return graph


# How each is trained, and a model for the verbs that depends on all of it.
KINDS = {
    "hmm": (
        lambda: learning.em(learning.HMM.random(2, 3), [0, 1, 2, 2], max_iterations=2),
        lambda model: model.chain([2, 0, 1]),
    ),
    "gaussian": (
        lambda: learning.em(learning.GaussianHMM.random(2, PICTURE), PICTURE, max_iterations=2),
        lambda model: model.chain(PICTURE[0]),
    ),
    "pcfg": (
        lambda: learning.em(learning.PCFG(bm.Grammar.from_string("S -> S S | 'a' | 'b'")), ["a a"]),
        lambda model: model.grammar.parses("a a a"),
    ),
    "bayes": (
        lambda: learning.em(learning.BayesNet(coin()), [[0], [1], [1]]),
        lambda model: model.graph.observe({"coin": "tails"}),
    ),
    "chain": (
        lambda: learning.perceptron(
            learning.ChainCRF(2, allowed=learning.bio), SENTENCES, [["B-N", "I-N"], ["O"]]
        ),
        lambda model: model.chain(SENTENCES),
    ),
    "graph": (
        lambda: learning.likelihood(
            learning.GraphCRF(), [learning.TiedGraph.grid(PICTURE, 2)], [[[0, 0], [0, 1]]]
        ),
        lambda model: model.graph(learning.TiedGraph.grid(PICTURE, 2)),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_saved_model_opens_whole_and_so_does_version_1(kind, tmp_path):
    train, use = KINDS[kind]
    learning.save(model := train().model, tmp_path / "model.bml")
    for path in tmp_path / "model.bml", VERSION_1 / f"{kind}.bml":
        loaded = learning.load(path)
        assert repr(loaded) == repr(model)
        np.testing.assert_allclose(loaded.weights, model.weights, atol=1e-6)
        expected = pytest.approx(bm.log_partition(use(model)).log_z, abs=1e-5)
        assert bm.log_partition(use(loaded)).log_z == expected


def test_a_damaged_newer_or_inconsistent_file_is_refused(tmp_path):
    path, envelope = tmp_path / "model.bml", Envelope("beliefmesh trained model", 1)
    record = envelope.read(VERSION_1 / "chain.bml")
    for write, message in [
        (lambda: path.write_bytes((VERSION_1 / "chain.bml").read_bytes()[:-9]), "damaged"),
        (lambda: envelope._replace(version=2).write(path, record), "upgrade beliefmesh"),
        (lambda: envelope.write(path, record | {"pairs": [9] * 4}), "do not fit"),
        (lambda: envelope.write(path, record | {"weights": b""}), "do not fit"),
        (lambda: envelope._replace(version="1").write(path, record), "damaged"),
        (lambda: envelope.write(path, [record]), "not a map"),
        (lambda: envelope._replace(kind="other").write(path, record), "holds 'other'"),
    ]:
        write()
        with pytest.raises(bm.FormatError, match=message):
            learning.load(path)


def vast_net():
    graph = bm.FactorGraph()
    graph.add_factors(graph.add_variables(30)[:-1], potentials=[0.5, 0.5])
    graph.add_factor(range(30), bm.Or())
    return b"".join(bmg.write(graph))


@pytest.mark.parametrize(
    ("kind", "change", "cause"),
    [
        ("hmm", {"states": 10**6}, "do not fit"),
        ("hmm", {"symbols": 2**63}, "do not fit"),
        ("hmm", {"weights": np.negative}, "not negative"),
        ("hmm", {"weights": np.sqrt}, "must be 1"),
        ("gaussian", {"states": 10**6}, "do not fit"),
        ("gaussian", {"least_variances": [-1.0, 1.0]}, "no variance"),
        ("gaussian", {"weights": lambda weights: np.append(weights[:-1], 0)}, "above 0"),
        ("pcfg", {"weights": np.negative}, "do not fit"),
        ("bayes", {"graph": vast_net()}, "do not fit"),
        ("bayes", {"graph": "text"}, "no graph"),
        ("bayes", {"weights": np.sqrt}, "sums to"),
        ("chain", {"hidden": 10**6}, "do not fit"),
        ("chain", {"counts": [4, 0, 0, 0], "pairs": [0, 1, 2, 2]}, "do not fit"),
        ("chain", {"counts": [2, 0, 1, 1], "pairs": [1, 1, 0, 2]}, "do not fit"),
        ("chain", {"counts": [2**63] * 4}, "too large"),
        ("chain", {"labels": ["O"] * 3}, "do not fit"),
        ("graph", {"shapes": {"unary": [10**6, 10**6]}}, "cannot reshape"),
        ("graph", {"shapes": {"unary": [-1]}}, "from 0 up"),
        ("graph", {"shapes": []}, "no shapes"),
    ],
)
def test_a_right_checksum_does_not_excuse_wrong_sizes_or_weights(tmp_path, kind, change, cause):
    envelope = Envelope("beliefmesh trained model", 1)
    record = envelope.read(VERSION_1 / f"{kind}.bml")
    if "weights" in change:
        change = {"weights": change["weights"](np.frombuffer(record["weights"])).tobytes()}
    envelope.write(tmp_path / "model.bml", record | change)
    with pytest.raises(bm.FormatError, match=cause):
        learning.load(tmp_path / "model.bml")
