"""CoNLL-2000 chunking with a CRF, or with each trainer and decoder.

python examples/chunking.py FOLDER [--all]

FOLDER holds conll2000_train.txt.gz and conll2000_test.txt.gz: a line of `word tag chunk` for each
token, and a blank line after each sentence.
"""

import argparse
import gzip
import time
import warnings
from pathlib import Path

import beliefmesh as bm
from beliefmesh import learning

# Each is a column of the file, words or tags, and the offsets that are joined in one attribute.
TEMPLATES = [(0, (d,)) for d in range(-2, 3)] + [(0, (-1, 0)), (0, (0, 1))]
TEMPLATES += [(1, tuple(range(d, d + n))) for n in (1, 2, 3) for d in range(-2, 4 - n)]


def attributes(rows):
    padded = [("<s>", "<s>")] * 2 + rows + [("</s>", "</s>")] * 2
    return [
        ["bias"]
        + [
            f"{number}={'|'.join(padded[t + d][column] for d in offsets)}"
            for number, (column, offsets) in enumerate(TEMPLATES)
        ]
        for t in range(2, len(rows) + 2)
    ]


def read(path):
    blocks = gzip.decompress(Path(path).read_bytes()).decode().strip().split("\n\n")
    sentences = [[line.split() for line in block.splitlines()] for block in blocks]
    return list(map(attributes, sentences)), [[row[2] for row in rows] for rows in sentences]


def chunks(sentences):
    """As the shared task's scorer finds them: a stray I-X starts a chunk."""
    found = []
    for number, labels in enumerate(sentences):
        for t, label in enumerate(labels):
            if label[0] == "I" and t and labels[t - 1][1:] == label[1:]:
                found[-1][2] = t
            elif label != "O":
                found.append([number, t, t, label[2:]])
    return set(map(tuple, found))


def f1(predicted, truth):
    ours, theirs = chunks(predicted), chunks(truth)
    return 200 * len(ours & theirs) / (len(ours) + len(theirs))


TRAINERS = {
    "CRF": (learning.likelihood, 1, {"l2": 0.5}),
    "Perceptron": (learning.perceptron, 1, {}),
    "Winnow": (learning.winnow, 1, {}),
    "Latent perceptron": (learning.perceptron, 4, {}),
    "Latent CRF": (learning.likelihood, 4, {"l2": 0.5, "tol": 1e-3}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--all", action="store_true", help="try every trainer and decoder")
    arguments = parser.parse_args()
    train, (sentences, truth) = (
        read(arguments.folder / f"conll2000_{part}.txt.gz") for part in ("train", "test")
    )
    warnings.simplefilter("ignore", bm.ConvergenceWarning)  # the table says what was proved
    print("| Model | Training | Decoder | F1 | Decoding | Proved exact |\n" + "|---" * 6 + "|")
    for name in TRAINERS if arguments.all else ["CRF"]:
        trainer, hidden, options = TRAINERS[name]
        began = time.perf_counter()
        model = trainer(learning.ChainCRF(hidden, allowed=learning.bio), *train, **options).model
        took, chain = time.perf_counter() - began, model.chain(sentences)
        for decoder in ["exact", "marginal", "hidden"][: 2 + (hidden > 1)]:
            began = time.perf_counter()
            result = bm.most_probable(chain, decoder=decoder)
            decoding = time.perf_counter() - began
            labels = [[model.labels[label] for label in path] for path in result.assignment]
            proved = sum(each.exact for each in result.batch) / len(sentences)
            print(
                f"| {name} | {took:.1f} s | {decoder} | {f1(labels, truth):.2f} "
                f"| {decoding:.2f} s | {proved:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
