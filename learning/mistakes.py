"""Training on mistakes: the structured perceptron (Collins, 2002) and Winnow (Littlestone, 1988).

Both tally, for each weight, the counts of the right states less those of the guess. They differ
only in how a tally becomes a weight. Where states are hidden, the best ones that agree with the
answer count as right (Sun, Matsuzaki, Okanohara and Tsujii, 2009). Workers each run an epoch on
their share and then take the mean (McDonald, Hall and Mann, 2010).
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..graphs.arrays import real_number
from ..graphs.errors import ModelError, OptionError
from ..graphs.factors import Flags, Floats, Longs
from .interface import Decodable, Generative, Trainable
from .session import Training, training


class _Rule(NamedTuple):
    rate: float | None  # Winnow's
    conservative: bool

    def weights(self, tallies: Floats) -> Floats:
        """Balanced Winnow has two weights that change by e^(+-rate), and uses their difference."""
        return tallies.copy() if self.rate is None else np.sinh(self.rate * tallies)

    def tallies(self, weights: Floats) -> Floats:
        return weights if self.rate is None else np.arcsinh(weights) / self.rate


class _Epoch(NamedTuple):
    tallies: Floats
    mean: Floats  # of the weights after each example
    mistakes: int
    exact: bool


def perceptron[Model: Trainable](
    model: Model, inputs: Any, answers: Any, **options: Any
) -> Training[Model]:
    """Add the features of the right states to the weights, and take off those of a wrong guess.

    Args:
        model: a `ChainCRF` or `GraphCRF`.
        options: `average` (True) returns the mean of the weights after every example.
            `inference` is "constrained", "unconstrained", or "local" to train each site alone.
            `conservative` changes only a minimal set of sites that would put the rest right.
            `max_iterations` (10) counts epochs, which `seed` (0) shuffles. Also `time_limit`,
            `progress` and those of workers.
    """
    return _train("perceptron", model, inputs, answers, None, **options)


def winnow[Model: Trainable](
    model: Model, inputs: Any, answers: Any, *, rate: float = 0.1, **options: Any
) -> Training[Model]:
    """Like `perceptron`, but a mistake multiplies by e^rate, which suits many useless features."""
    if not real_number(rate, "rate") > 0:
        raise OptionError(f"rate must be above 0, not {rate}")
    return _train("winnow", model, inputs, answers, rate, **options)


def _train(
    who: str,
    model: Trainable,
    inputs: Any,
    answers: Any,
    rate: float | None,
    /,
    average: bool = True,
    inference: str = "constrained",
    conservative: bool = False,
    **options: Any,
) -> Training[Any]:
    if isinstance(model, Generative) or not isinstance(model, Trainable):
        raise ModelError(f"{who} is for a CRF, not {type(model).__name__}")
    if refused := options.keys() & {"threads", "tol"}:
        raise OptionError(f"{who} has no use for {refused.pop()}")
    rule, data = _Rule(rate, conservative), (inputs, answers, inference)
    with training(who, model, data, options, max_iterations=10, seed=0, threads=1, tol=0) as run:
        tallies, mistakes = rule.tallies(run.examples.model.weights), 1
        total, rng = np.zeros(len(tallies)), np.random.default_rng(run.options.seed)
        while mistakes:
            epochs = run.each(partial(_epoch, rule, tallies, int(rng.integers(2**63))))
            tallies = np.mean([each.tallies for each in epochs], axis=0)
            total += np.mean([each.mean for each in epochs], axis=0)
            mistakes = sum(each.mistakes for each in epochs)
            run.exact &= all(each.exact for each in epochs)
            if not run.goes_on("Mistakes", mistakes, len(run.history) + 1):
                break
        weights = total / len(run.history) if average else rule.weights(tallies)
        return run.outcome(weights, len(run.history), not mistakes)


def _epoch(rule: _Rule, tallies: Floats, seed: int, examples: Decodable) -> _Epoch:
    tallies, order = tallies.copy(), np.random.default_rng(seed).permutation(len(examples))
    weights, done, mistakes = rule.weights(tallies), 0, 0
    lag = np.zeros(len(weights))  # each change, times the examples that came before it
    while found := examples.first_mistake(weights, order[done:]):
        done, guess = done + found[0], found[1]
        i = int(order[done])
        truth = examples.decode(weights, i, examples.known(i))
        sites = _culprits(examples, weights, i, guess) if rule.conservative else guess != truth
        (up, gains), (down, losses) = (examples.features(i, each, sites) for each in (truth, guess))
        changed = np.concatenate([up, down])
        np.add.at(tallies, changed, np.concatenate([gains, -losses]))
        if rule.rate and rule.rate * np.abs(tallies[changed]).max(initial=0) > 200:
            raise ModelError("Winnow's weights have overflowed; lower rate=, or scale the features")
        new = rule.weights(tallies[changed])
        lag[changed] += done * (new - weights[changed])
        weights[changed] = new
        done, mistakes = done + 1, mistakes + 1
    return _Epoch(tallies, weights - lag / len(order), mistakes, examples.decoded_exactly)


def _culprits(examples: Decodable, weights: Floats, i: int, guess: Longs) -> Flags:
    """A minimal set of wrong sites such that, were they right, inference would mend the others."""
    pinned = examples.wrong(i, guess)
    while (wrong := examples.wrong(i, examples.decode(weights, i, pinned)) & ~pinned).any():
        pinned |= wrong
    for site in np.flatnonzero(pinned):
        pinned[site] = False
        pinned[site] = examples.wrong(i, examples.decode(weights, i, pinned)).any()
    return pinned
