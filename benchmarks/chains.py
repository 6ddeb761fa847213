"""Forward-backward, Viterbi and EM beside hmmlearn, from its own inputs to the answer."""

from functools import partial

import numpy as np
from hmmlearn import hmm
from timing import median_seconds, ms, row, start_table

import beliefmesh as bm
from beliefmesh import learning

SIZES = (4, 100), (4, 10**6), (32, 10**5), (256, 10**4)
SYMBOLS, REPEATS = 50, 5


class GivenScores(hmm.BaseHMM):
    """Takes [T, K] log likelihoods as they are, so that neither side pays for emissions."""

    def _compute_log_likelihood(self, scores):
        return scores


def compare(label, ours, theirs, gap):
    times = [median_seconds(each, REPEATS) for each in (ours, theirs)]
    return label, *map(ms, times), f"{times[1] / times[0]:.1f}x", f"{gap(ours(), theirs()):.0e}"


def inference(states, steps, given):
    rng = np.random.default_rng(states)
    tables = [
        rng.dirichlet(np.ones(n), *m) for n, *m in [[states], [states, states], [SYMBOLS, states]]
    ]
    peer = (GivenScores if given else hmm.CategoricalHMM)(states, implementation="scaling")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = tables
    data = rng.integers(0, SYMBOLS, (steps, 1))
    chain = partial(bm.Chain.hmm, *tables, data[:, 0])
    if given:
        data = np.log(tables[2].T)[data[:, 0]]
        logs = {"initial": np.log(tables[0]), "transitions": np.log(tables[1])}
        chain = partial(bm.Chain, log_potentials=data, **logs)
    size = f"{states} x {steps:,}"
    row(
        size,
        *compare(
            "Forward-backward",
            lambda: bm.marginals(chain()).marginals,
            lambda: peer.predict_proba(data),
            lambda a, b: abs(a - b).max(),
        ),
    )
    row(
        size,
        *compare(
            "Viterbi",
            lambda: bm.most_probable(chain()).log_score,
            lambda: peer.decode(data)[0],
            lambda a, b: abs(a / b - 1),
        ),
    )


def training(states, sequences, steps):
    start, rng = learning.HMM.random(states, SYMBOLS), np.random.default_rng(0)
    data = rng.integers(0, SYMBOLS, (sequences, steps))

    def theirs():
        peer = hmm.CategoricalHMM(
            states, n_iter=10, tol=-np.inf, init_params="", implementation="scaling"
        )
        peer.startprob_, peer.transmat_, peer.emissionprob_ = (
            start.initial,
            start.transitions,
            start.emissions,
        )
        return peer.fit(data.reshape(-1, 1), [steps] * sequences).transmat_

    def ours():
        return learning.em(start, data, tol=0, max_iterations=10).model.transitions

    row(
        f"{states} x {steps:,} x {sequences:,}",
        *compare("10 of EM", ours, theirs, lambda a, b: abs(a - b).max()),
    )


COLUMNS = "States x steps", "Work", "Ours", "hmmlearn", "Ratio", "Difference"
for given, title in enumerate(["Symbols", "Given log likelihoods"]):
    start_table(title, *COLUMNS)
    for size in SIZES:
        inference(*size, given)
start_table("Training", *COLUMNS)
training(4, 1, 100_000)
training(32, 100, 100)
