"""The most probable label sequences of a latent chain, which is NP-hard.

Sun and Tsujii, Sequential labeling with latent variables: an exact inference algorithm and its
efficient approximation, 2009. Hidden paths are listed in order, each new label sequence is
weighed by a restricted forward pass, and the search ends once no unseen sequence could win.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...graphs.chain.latent import restricted
from ...graphs.chain.steps import Steps
from ...graphs.factors import Floats, Longs
from .passes import log_partitions, viterbi

# The unexplored mass is a difference of probabilities, and is trusted only to this.
_ROUNDING = 1e-12
_FIRST_PATHS, _GROWTH = 16, 8


class Labellings(NamedTuple):
    labels: Longs  # [up to k, T], best first
    log_scores: Floats
    ceiling: float  # the log score that no sequence passes
    paths: int  # that were listed
    exact: bool


def marginal_path(steps: Steps, labels: Longs, marginals: Floats) -> Longs:
    """[N]: of the allowed paths, one with the most labels right on average."""

    def barred(costs: Floats) -> Floats:
        return np.where(costs < np.inf, 0.0, np.inf)

    free = steps.scored(barred(steps.costs()) - marginals[:, labels])._replace(
        transitions=barred(steps.matrices()),
        initial=barred(steps.initial),
        final=barred(steps.final),
    )
    return np.asarray(viterbi(free)[0].paths()[0], np.int64)


def unseen_bound(marginals: Floats, sequences: Longs, probabilities: Floats) -> float:
    """The most that a sequence other than these can weigh.

    It has some label at each step, and so no more than is left of that label's marginal. That is
    never above the whole unexplored mass.
    """
    steps, labels = marginals.shape
    cells = sequences + labels * np.arange(steps)
    seen = np.bincount(cells.ravel(), np.repeat(probabilities, steps), marginals.size)
    return float((marginals - seen.reshape(steps, labels)).max(axis=1).min(initial=1.0))


def best_labellings(
    steps: Steps,
    labels: Longs,
    log_z: float,
    marginals: Floats,
    guess: Longs,
    count: int,
    may_list: Callable[[int], int],
) -> Labellings:
    """For one chain, whose labels' `marginals` [T, L] and an allowed `guess` are known.

    `may_list(paths)` says how many of that many hidden paths it may go on to.
    """
    passes, weighed = viterbi(steps)[0], dict[bytes, None]()
    sequences, scores = np.empty((0, steps.length), np.int64), np.empty(0)
    listed, wanted, narrow = 0, _FIRST_PATHS, labels.astype(np.min_scalar_type(labels.max()))
    while True:
        wanted = max(may_list(wanted), 1)
        paths = passes.ranked(0, wanted)[0]
        found = np.concatenate([narrow[paths[listed:]], guess[None].astype(narrow.dtype)])
        keys = dict.fromkeys(found.view(f"V{found.strides[0]}").ravel().tolist())
        if fresh := [key for key in keys if key not in weighed]:
            weighed |= keys
            new = (
                np.frombuffer(b"".join(fresh), narrow.dtype)
                .reshape(len(fresh), -1)
                .astype(np.int64)
            )
            sequences = np.concatenate([sequences, new])
            scores = np.concatenate([scores, log_partitions(restricted(steps, labels, new))])
        best, probabilities = np.argsort(-scores, kind="stable")[:count], np.exp(scores - log_z)
        bound, listed = unseen_bound(marginals, sequences, probabilities), len(paths)
        weakest = probabilities[best[-1]] if len(best) == count else 0.0
        exact = listed < wanted or weakest >= bound + _ROUNDING
        wanted *= _GROWTH
        if exact or may_list(wanted) <= listed:
            ceiling = (
                scores[best[0]]
                if exact
                else max(scores[best[0]], log_z + np.log(max(bound, _ROUNDING)))
            )
            return Labellings(sequences[best], scores[best], float(ceiling), listed, bool(exact))
