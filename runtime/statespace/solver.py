"""The verbs on a whole series of observations."""

from typing import Any

import numpy as np

from ...graphs.statespace.series import Floats
from ...graphs.statespace.systems import GaussianSystem, LinearSystem, System
from ...graphs.variables import Variables
from ...protocols.statespace import chain, particles
from ...protocols.statespace.blocks import padded
from ..driver import Run
from ..gaussian.answers import GaussianMarginals
from ..graph.question import Question
from ..options import Options
from ..plan import Plan, require_memory
from ..result import Component, Result
from ..site import allowance
from .choice import (
    COLLAPSED,
    PARTICLES,
    cloud_bytes,
    gaussian_belief,
    is_exact,
    new_cloud,
    overflow,
    require_possible,
    state_size,
)


def solve_system(system: System, question: Question | None, observations: Any, run: Run) -> Result:
    """With no `question` it filters. The options are from `chosen_for`."""
    verb, count = _verb(question), question.samples if question else 0
    series, options = system.observed(observations), run.options
    needed = _bytes(system, verb, len(series), options, count)
    require_memory(needed, f"{verb} on {len(series):,} steps", allowance(options, needed))
    solve = _by_particles if options.method == "particle" else _by_gaussians
    answers = solve(system, verb, series, run, count)
    if "covariance" in answers:
        answers["variance"] = answers["covariance"].diagonal(axis1=1, axis2=2)
    if question and question.maximise:
        answers["assignment"] = answers["mean"]
    if exact := is_exact(system, options):
        answers["log_z_bounds"] = answers["log_z"], answers["log_z"]
    return Result(exact, exact, [_component(system, len(series), options)], **answers)


def plan_system(system: System, observations: Any, options: Options) -> Plan:
    steps = len(system.observed(observations))
    part, needed = (
        _component(system, steps, options),
        _bytes(system, "marginals", steps, options, 0),
    )
    subject = f"A {type(system).__name__} of {steps:,} steps"
    return Plan(subject, part.method, 1, needed * (part.method == "exact"), needed, [part])


def _component(system: System, steps: int, options: Options) -> Component:
    return Component(steps, 1, "exact" if is_exact(system, options) else options.method)


def _verb(question: Question | None) -> str:
    """The most probable path of a Gaussian chain is its mean."""
    if question is None:
        return "filtered"
    return "marginals" if question.maximise else question.verb


def _smooths(verb: str) -> bool:
    return verb not in ("filtered", "log_partition")


def _bytes(system: System, verb: str, steps: int, options: Options, count: int) -> int:
    n, kept = state_size(system), 8 * steps * (verb != "log_partition")
    answer = kept * (n + n * n + count * n)
    if options.method != "particle":
        m = system.observation.size or 0
        cells = 8 * (4 * n + 2 + m) * (padded(m) + 2 * padded(n)) + 8 * (7 * n + 2) * padded(n)
        return answer + cells + kept * (2 + (n + 2 * n * n) * _smooths(verb))
    cloud, each = cloud_bytes(system, options), options.particles or PARTICLES
    backward = 8 * cloud * -(-max(count, each) // each) + kept * each * (n + 2)
    return answer + cloud + backward * _smooths(verb)


def _by_gaussians(
    system: System, verb: str, series: Floats, run: Run, count: int
) -> dict[str, Any]:
    assert isinstance(system, GaussianSystem)
    belief, steps = gaussian_belief(system, run.options, _smooths(verb)), len(series)
    history = chain.new_history(steps * (verb != "log_partition"), system.states, _smooths(verb))
    if isinstance(system, LinearSystem):
        run.loading()
        moving, seeing = system.transition.stacks, system.observation.stacks
        log_z, last = chain.forward(belief.cells, moving, seeing, series, history)
        require_possible(log_z, last, run.options)
    else:
        log_z = 0.0
        for t, y in enumerate(series):
            run.report("Filtering", t, steps)
            if t:
                belief.predict(system.transition, t - 1)
            log_z += belief.update(system.observation, y, t)
            require_possible(log_z, t, run.options)
            if len(history.slots):
                chain.record(belief.cells, history, t, False)
    if not belief.is_finite:
        raise overflow(steps - 1)
    if verb == "log_partition":
        return {"log_z": log_z}
    if verb == "sample":
        rng = np.random.default_rng(run.options.seed)
        return {"log_z": log_z, "samples": chain.draw_paths(history, count, rng)}
    mean, covariance = chain.moments(history)
    (variables := Variables()).add(steps, system.states, None)
    marginals = GaussianMarginals(variables, mean.ravel(), covariance.ravel())
    return {"log_z": log_z, "mean": mean, "covariance": covariance, "marginals": marginals}


def _by_particles(
    system: System, verb: str, series: Floats, run: Run, count: int
) -> dict[str, Any]:
    rng, steps = np.random.default_rng(run.options.seed), len(series)
    cloud = new_cloud(system, run.options, rng)
    each, n = cloud.now.states.shape
    answers: dict[str, Any] = {"log_z": 0.0}
    if verb in ("filtered", "marginals"):
        answers["mean"] = mean = np.empty((steps, n))
        answers["covariance"] = covariance = np.empty((steps, n, n))
    elif verb == "sample":
        answers["samples"] = np.empty((count, steps, n))
    generations, sizes = [], np.empty(steps)
    for t, y in enumerate(series):
        run.report("Filtering", t, steps)
        if t:
            cloud.predict(system.transition, t - 1)
        answers["log_z"] += cloud.update(system.observation, y, t)
        require_possible(answers["log_z"], t, run.options)
        sizes[t] = cloud.effective_samples
        if verb == "filtered":
            mean[t], covariance[t] = particles.moments(cloud.now.states, cloud.now.weights)
        elif _smooths(verb):
            generations.append(cloud.now)
    if not np.isfinite(cloud.covariance).all():
        raise overflow(steps - 1)
    paths = max(each, count)  # a few would not show whether they have all merged
    for t, chosen in particles.backward(system.transition, generations, paths, rng):
        run.report("Smoothing", steps - t, steps)
        states, shares = generations[t].states, np.bincount(chosen, minlength=each) / paths
        sizes[t] = min(sizes[t], particles.effective(shares))
        if verb == "sample":
            answers["samples"][:, t] = states[chosen[:count]]
        else:
            mean[t], covariance[t] = particles.moments(states, shares)
    trouble = "collapsed" if sizes.min() < COLLAPSED else None
    return answers | {"effective_samples": sizes, "trouble": trouble}
