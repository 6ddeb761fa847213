"""Each verb on a share of a batch, wherever that is held.

An answer is named as its field of `Result`. It has an entry for each step or for each chain.
"""

from typing import Any, NamedTuple

import numpy as np

from ...graphs.chain.steps import Steps
from ...graphs.factors import Floats, Longs
from ...protocols.chain.labelling import marginal_path
from ...protocols.chain.passes import (
    Passes,
    log_partitions,
    possible,
    posterior,
    summing,
    viterbi,
)
from ...protocols.semirings import MinSum
from ..sharing import shares
from .subject import Subject

type Answers = dict[str, Any]

_COUNTS_AT_ONCE = 1 << 20


class Request(NamedTuple):
    verb: str
    wanted: int  # samples or best paths
    decoder: str
    seeds: Longs  # for each chain of the whole batch
    most_paths: int | None  # that a latent chain's search may list
    seconds: float  # that it may take
    bytes: int  # and the room that it has


def log_partition(subject: Subject, request: Request) -> Answers:
    return {"log_z": -possible(subject.steps, -log_partitions(subject.steps))}


def marginals(subject: Subject, request: Request) -> Answers:
    found = posterior(subject.steps)
    return {"log_z": found.log_z, "marginals": subject.by_label(found.marginals)}


def filtered(subject: Subject, request: Request) -> Answers:
    """The chain has not ended, so its final scores do not count."""
    steps = subject.steps._replace(final=np.zeros((1, subject.steps.states)))

    def job(passes: Passes) -> Answers:
        log_z, weights = -possible(steps, passes.forward()), passes.probabilities(normalised=False)
        return {"log_z": log_z, "marginals": subject.by_label(weights)}

    return summing(steps, job)


def max_marginals(subject: Subject, request: Request) -> Answers:
    steps, passes = subject.steps, Passes(subject.steps, MinSum())
    energy = possible(steps, passes.forward(again=True))
    passes.backward()
    scores = np.repeat(-energy, np.diff(steps.starts))[:, None] - passes.messages[:, : steps.states]
    return {"energy": energy, "max_marginals": subject.by_label(scores, np.maximum)}


def expected_counts(subject: Subject, request: Request) -> Answers:
    found = posterior(subject.steps, tally=True)
    return {"log_z": found.log_z, "states": found.marginals, "moves": found.transitions[None]}


def entropy(subject: Subject, request: Request) -> Answers:
    """log Z plus the expected cost. Each chain needs counts of its own, so a few go at a time."""
    steps = subject.steps
    tables = steps.length if len(steps.tables) else steps.chains
    groups = shares(steps.starts, 1 + tables * steps.size**2 // _COUNTS_AT_ONCE)
    log_z, mean = np.concatenate([_mean_costs(steps.part(*each)) for each in groups], axis=1)
    return {"log_z": log_z, "entropy": np.maximum(log_z + mean, 0)}


def _mean_costs(steps: Steps) -> tuple[Floats, Floats]:
    """Each chain's log Z, and its expected cost."""
    chains = np.arange(steps.chains)
    of_step = of_table = np.repeat(chains, np.diff(steps.starts))
    if len(steps.tables):
        steps = steps._replace(
            transitions=steps.matrices()[steps.tables], tables=np.arange(steps.length)
        )
    elif len(of_table := chains) > 1:
        steps = steps._replace(transitions=steps.matrices().repeat(steps.chains, 0), tables=of_step)
    found, (first, last) = posterior(steps, tally=True), steps.ends()
    mean = np.zeros(steps.chains)
    for counts, costs, owners in (
        (found.marginals, steps.costs(), of_step),
        (found.transitions, steps.matrices(), of_table),
        (found.marginals[first], steps.initial, of_step[first]),
        (found.marginals[last], steps.final, of_step[last]),
    ):
        products = counts * np.where(costs < np.inf, costs, 0)
        np.add.at(mean, owners, products.sum(axis=tuple(range(1, products.ndim))))
    return found.log_z, mean


def sample(subject: Subject, request: Request) -> Answers:
    steps = subject.steps

    def job(passes: Passes) -> Answers:
        log_z = -possible(steps, passes.forward())
        paths = passes.paths(request.wanted, request.seeds[steps.first :])
        return {"log_z": log_z} | subject.paths("samples", paths.T)

    return summing(steps, job)


def most_probable(subject: Subject, request: Request) -> Answers:
    steps = subject.steps
    if request.decoder == "marginal":
        found = marginals(subject, request)
        path = marginal_path(steps, subject.labels, found["marginals"])
        answers = {"log_z": found["log_z"], "energy": _path_costs(steps, path)}
        return answers | subject.paths("assignment", path.astype(np.int32))
    passes, energy = viterbi(steps)
    return {"energy": energy} | subject.paths("assignment", passes.paths()[0])


def _path_costs(steps: Steps, path: Longs) -> Floats:
    return -log_partitions(steps.given(path, np.arange(steps.states)))


def top_k(subject: Subject, request: Request) -> Answers:
    passes, least = viterbi(subject.steps)
    answers: Answers = {"energy": least}
    for chain in range(subject.steps.chains):
        paths, losses = passes.ranked(chain, request.wanted)
        found = subject.paths("assignments", paths)
        found |= {"energies": least[chain] + losses, "assignment": found["assignments"][0]}
        for name, value in found.items():
            answers.setdefault(name, []).append(value)
    return answers
