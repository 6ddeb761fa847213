"""Conditional maximum likelihood, by L-BFGS."""

from functools import partial
from typing import Any

import numpy as np

from ..graphs.arrays import dot, real_number
from ..graphs.errors import ModelError
from ..graphs.factors import Floats
from .interface import Examples, Expectation, Generative, Trainable
from .session import Training, training

_MEMORY = 6  # pairs of vectors that L-BFGS keeps
_PERIOD = 10  # iterations over which the gain is judged, since any one may gain little


def likelihood[Model: Trainable](
    model: Model,
    inputs: Any,
    answers: Any,
    *,
    l2: float = 1.0,
    inference: str = "constrained",
    **options: Any,
) -> Training[Model]:
    """Maximise the sum of log P(answer | input), less `l2` times the sum of squared weights.

    Args:
        model: a `ChainCRF` or `GraphCRF`. One that was trained goes on from its weights.
        inference: "constrained", "unconstrained", or "local" to train each site alone.
        options: `tol` is the relative gain of ten iterations at which to stop. Also
            `max_iterations`, `time_limit`, `threads`, `progress` and those of workers.
    """
    from scipy.optimize import minimize

    if isinstance(model, Generative) or not isinstance(model, Trainable):
        raise ModelError(f"likelihood is for a CRF, not {type(model).__name__}")
    real_number(l2, "l2", least=0)
    data = inputs, answers, inference
    with training(
        "likelihood", model, data, options, tol=1e-5, max_iterations=1000, threads=None
    ) as run:
        start, settled = run.examples.model.weights, False

        def loss(weights: Floats) -> tuple[float, Floats]:
            found = Expectation.total(run.each(partial(_surprise, weights)))
            run.exact &= found.exact
            value = found.log_z + l2 * dot(weights, weights)
            if not run.history:
                run.goes_on("Objective", -value, 0)
            return value, found.counts + 2 * l2 * weights

        def watch(intermediate_result: Any) -> None:
            nonlocal settled
            history, value = run.history, -intermediate_result.fun
            goes_on = run.goes_on("Objective", value, len(history))
            earlier = history[-1 - _PERIOD] if len(history) > _PERIOD else -np.inf
            settled = value - earlier < run.options.tol * max(abs(value), 1)
            if settled or not goes_on:
                raise StopIteration

        limits = {"maxcor": _MEMORY, "ftol": 1e-14, "gtol": 1e-9, "maxiter": 2**30, "maxfun": 2**30}
        found = minimize(loss, start, jac=True, method="L-BFGS-B", callback=watch, options=limits)
        return run.outcome(found.x, len(run.history) - 1, bool(settled or found.success))


def _surprise(weights: Floats, examples: Examples) -> Expectation:
    """Minus the log likelihood, and its gradient."""
    free, clamped = (examples.expected(weights, each) for each in (False, True))
    exact = free.exact and clamped.exact
    return Expectation(free.log_z - clamped.log_z, free.counts - clamped.counts, exact)
