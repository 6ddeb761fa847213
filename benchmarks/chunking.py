"""Training on CoNLL-2000 beside python-crfsuite, with the same attributes, weights and penalty."""

import runpy
import tempfile
import time
from pathlib import Path

import pycrfsuite
from timing import DATA, row, start_table

from beliefmesh import learning

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "chunking.py"))
TRAIN, TEST = (EXAMPLE["read"](DATA / "text" / f"conll2000_{n}.txt.gz") for n in ("train", "test"))
L2, EPOCHS = 0.5, 10


def theirs(algorithm, **parameters):
    began = time.perf_counter()
    trainer = pycrfsuite.Trainer(algorithm, parameters, verbose=False)
    for sentence, labels in zip(*TRAIN, strict=True):
        trainer.append(sentence, labels)
    with tempfile.TemporaryDirectory() as folder:
        trainer.train(f"{folder}/model")
        took, tagger = time.perf_counter() - began, pycrfsuite.Tagger()
        tagger.open(f"{folder}/model")
        began = time.perf_counter()
        predicted = list(map(tagger.tag, TEST[0]))
    last = trainer.logparser.last_iteration
    return took, last["num"], last["loss"], predicted, time.perf_counter() - began


def ours(trainer, **options):
    trainer(learning.ChainCRF(), TRAIN[0][:9], TRAIN[1][:9], **options).model.predict(TEST[0][:9])
    began = time.perf_counter()
    found = trainer(learning.ChainCRF(), *TRAIN, **options)
    took, began = time.perf_counter() - began, time.perf_counter()
    predicted = found.model.predict(TEST[0])
    return took, found.iterations, -found.history[-1], predicted, time.perf_counter() - began


def report(name, outcome, peer):
    took, iterations, loss, predicted, tagging = outcome
    score = EXAMPLE["f1"](predicted, TEST[1])
    shown = f"{loss:,.1f}" if "L-BFGS" in name else ""
    row(
        name,
        f"{took:.1f} s",
        f"{peer[0] / took:.1f}x",
        iterations,
        shown,
        f"{score:.2f}",
        f"{tagging:.2f} s",
    )


start_table("CoNLL-2000", "Trainer", "Training", "Speed-up", "Iterations", "Loss", "F1", "Tagging")
report("crfsuite, L-BFGS", peer := theirs("lbfgs", c2=L2), peer)
report("L-BFGS", ours(learning.likelihood, l2=L2), peer)
report("L-BFGS, one thread", ours(learning.likelihood, l2=L2, threads=1), peer)
report("crfsuite, averaged perceptron", peer := theirs("ap", max_iterations=EPOCHS), peer)
report("Averaged perceptron", ours(learning.perceptron, max_iterations=EPOCHS), peer)
