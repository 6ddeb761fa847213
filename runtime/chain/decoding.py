"""The decoders of a latent chain, on a share of a batch."""

import time
from collections.abc import Callable
from functools import partial

import numpy as np

from ...graphs.chain.latent import restricted
from ...graphs.chain.ragged import Ragged
from ...graphs.chain.steps import Steps
from ...protocols.chain.labelling import best_labellings, marginal_path
from ...protocols.chain.passes import log_partitions, viterbi
from ...protocols.chain.paths import Ranking
from . import verbs
from .subject import Subject
from .verbs import Answers, Request

# Unless told otherwise, a search ends when its paths have this many steps in all.
_LISTED_STEPS = 1 << 22
# For each step of each path, should all have new labels: those, their indices and temporaries.
_BYTES_PER_STEP = 56


def decode(subject: Subject, request: Request, check: Callable[[], None]) -> Answers:
    """`check` raises an error if the job was given up."""
    steps, labels = subject.steps, subject.labels
    if request.decoder == "hidden":
        return _weighed(subject, labels[viterbi(steps)[0].paths()[0]])
    found = verbs.marginals(subject, request)
    log_z, marginals = found["log_z"], Ragged(found["marginals"], steps.starts)
    answers = _weighed(subject, labels[marginal_path(steps, labels, marginals.flat)])
    answers["log_z"] = log_z
    if request.decoder == "marginal":
        return answers

    guesses, energy = Ragged(answers["assignment"], steps.starts), answers["energy"]
    limit = _Limit(request, time.perf_counter() + request.seconds)
    answers |= {"lower_bound": energy.copy(), "exact": np.ones(steps.chains, bool)}
    answers |= {"stopped_by": [None] * steps.chains}
    ranked = [(guess[None], cost[None]) for guess, cost in zip(guesses, energy, strict=True)]
    # A guess with over half the mass needs no search.
    doubted = (-energy - log_z < np.log(0.51)) | (request.wanted > 1)
    for i in np.flatnonzero(doubted & (np.diff(steps.starts) > 0)).tolist():
        check()
        chain = steps.part(i, i + 1)
        may_list = partial(limit.paths, chain)
        best = best_labellings(
            chain, labels, log_z[i], marginals[i], guesses[i], request.wanted, may_list
        )
        ranked[i] = best.labels.astype(np.int32), -best.log_scores
        guesses[i][:], energy[i] = best.labels[0], -best.log_scores[0]
        answers["lower_bound"][i], answers["exact"][i] = -best.ceiling, best.exact
        answers["stopped_by"][i] = None if best.exact else limit.reason
    if request.verb == "top_k":
        answers["assignments"], answers["energies"] = map(list, zip(*ranked, strict=True))
    return answers


def _weighed(subject: Subject, sequence: np.ndarray) -> Answers:
    energy = -log_partitions(restricted(subject.steps, subject.labels, sequence[None]))
    return {"energy": energy, "assignment": sequence.astype(np.int32)}


class _Limit:
    """How far a search may go, and what last held it back."""

    reason = ""

    def __init__(self, request: Request, deadline: float) -> None:
        self._request, self._deadline = request, deadline

    def paths(self, chain: Steps, wanted: int) -> int:
        request = self._request
        each = Ranking.bytes(1, chain.length, 0) + _BYTES_PER_STEP * chain.length
        limits = {
            "max_iterations": request.most_paths
            or max(_LISTED_STEPS // chain.length, request.wanted),
            "memory": request.bytes // each,
            "time_limit": wanted * (time.perf_counter() < self._deadline),
        }
        self.reason = min(limits, key=limits.__getitem__)
        return min(wanted, limits[self.reason])
