"""Expectation maximisation. Dempster, Laird and Rubin, 1977."""

from functools import partial
from typing import Any

import numpy as np

from ..graphs.arrays import real_number
from ..graphs.errors import ModelError
from ..graphs.factors import Floats
from .interface import Examples, Expectation, Generative
from .session import Training, training


def em[Model: Generative](
    model: Model, inputs: Any, answers: Any = None, *, pseudocount: float = 0.0, **options: Any
) -> Training[Model]:
    """Climb to a local maximum of the likelihood.

    Args:
        model: an `HMM`, `GaussianHMM`, `PCFG` or `BayesNet` to start from.
        answers: for an HMM, the states that are known, with -1 for the others.
        pseudocount: is added to the count of everything that is not forbidden. The objective
            then gains that many times the log of each probability.
        options: `tol` is the relative gain at which to stop. Also `max_iterations`, `time_limit`,
            `threads`, `progress` and those of workers.
    """
    if not isinstance(model, Generative):
        raise ModelError(f"em is for an HMM, a PCFG or a BayesNet, not {type(model).__name__}")
    real_number(pseudocount, "pseudocount", least=0)
    data, iterations = (inputs, answers, "constrained"), 0
    with training("em", model, data, options, tol=1e-7, max_iterations=1000, threads=None) as run:
        while True:
            found = Expectation.total(run.each(partial(_expected, model.weights)))
            run.exact &= found.exact
            chances = model.weights[: len(model.groups)]
            objective = found.log_z + pseudocount * float(np.log(chances[chances > 0]).sum())
            gain = objective - run.history[-1] if run.history else np.inf
            converged = abs(gain) < run.options.tol * max(abs(objective), 1)
            if not run.goes_on("Log likelihood", objective, iterations) or converged:
                return run.outcome(model.weights, iterations, converged)
            model, iterations = model.maximised(found.counts, pseudocount), iterations + 1


def _expected(weights: Floats, examples: Examples) -> Expectation:
    return examples.expected(weights, clamped=True)
