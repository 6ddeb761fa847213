"""The verbs, and the `Solver` that keeps their plan, buffers and actors between solves."""

import sys
import time
from typing import Any

from numpy.typing import ArrayLike

from beliefmesh.cluster import site_of
from beliefmesh.graphs.errors import Interrupted
from beliefmesh.protocols.search.space import StateSpace
from beliefmesh.runtime.driver import Run
from beliefmesh.runtime.families import Model
from beliefmesh.runtime.interrupts import Interrupt
from beliefmesh.runtime.plan import Plan
from beliefmesh.runtime.progress import progress_bar
from beliefmesh.runtime.result import Result
from beliefmesh.runtime.search.spaces import Route, search_space
from beliefmesh.runtime.solver import DEFAULTS, Evidence, LocalSolver, Variables


class Solver(LocalSolver):
    """Solves one model again and again, or a run of models of one shape.

    The keyword arguments are `Options`; each solve may override them. Evidence lasts for one solve.
    Use it in a `with` block, or call `close`, to free its memory and actors.
    """

    _site = staticmethod(site_of)


class _Once(Solver):
    """Plans for the one question that it will be asked."""

    _reused = False


def most_probable(model: Model, evidence: Evidence = None, **options: Any) -> Result:
    """The assignment of lowest energy, or the best that is found and a bound. See `Options`."""
    with _Once(model, **options) as solver:
        return solver.most_probable(evidence)


def marginals(
    model: Model,
    evidence: Evidence = None,
    *,
    query: Variables | None = None,
    factors: ArrayLike | bool | None = None,
    **options: Any,
) -> Result:
    """Each variable's distribution, and log Z. See `Solver.marginals` and `Options`."""
    with _Once(model, **options) as solver:
        return solver.marginals(evidence, query=query, factors=factors)


def log_partition(model: Model, evidence: Evidence = None, **options: Any) -> Result:
    """`log_z` alone. For a Bayes net it is the log of the evidence's probability."""
    with _Once(model, **options) as solver:
        return solver.log_partition(evidence)


def filtered(model: Model, evidence: Evidence | ArrayLike = None, **options: Any) -> Result:
    """Each state given only the observations up to it, and log Z. `marginals` uses them all."""
    with _Once(model, **options) as solver:
        return solver.filtered(evidence)


def max_marginals(model: Model, evidence: Evidence = None, **options: Any) -> Result:
    """For each state or span, the log score of the best assignment that has it."""
    with _Once(model, **options) as solver:
        return solver.max_marginals(evidence)


def entropy(model: Model, evidence: Evidence = None, **options: Any) -> Result:
    """The `entropy`, in nats, of a chain's paths or a forest's trees."""
    with _Once(model, **options) as solver:
        return solver.entropy(evidence)


def expected_counts(model: Model, evidence: Evidence = None, **options: Any) -> Result:
    """The expected `counts` of a chain's or a grammar's parts: the gradient of log Z."""
    with _Once(model, **options) as solver:
        return solver.expected_counts(evidence)


def count(model: Model, evidence: Evidence = None, **options: Any) -> Result:
    """The `count` of a forest's trees."""
    with _Once(model, **options) as solver:
        return solver.count(evidence)


def joint_marginal(
    model: Model, variables: Variables, evidence: Evidence = None, **options: Any
) -> Result:
    """The exact `joint` distribution of a few variables, which need not share a factor."""
    with _Once(model, **options) as solver:
        return solver.joint_marginal(variables, evidence)


def sample(model: Model, count: int, evidence: Evidence = None, **options: Any) -> Result:
    """That many `samples`, exact by default. Give a `seed` to draw the same ones again."""
    with _Once(model, **options) as solver:
        return solver.sample(count, evidence)


def top_k(model: Model, k: int, evidence: Evidence = None, **options: Any) -> Result:
    """The k `assignments` of lowest energy and their `energies`, or all that are allowed."""
    with _Once(model, **options) as solver:
        return solver.top_k(k, evidence)


def marginal_map(
    model: Model, query: Variables, evidence: Evidence = None, **options: Any
) -> Result:
    """The most probable states of some variables. See `Solver.marginal_map` and `Options`."""
    with _Once(model, **options) as solver:
        return solver.marginal_map(query, evidence)


def search(space: StateSpace, **options: Any) -> Route:
    """The cheapest path through a state space of your own, or the best that a strategy finds."""
    chosen = DEFAULTS.changed(options)
    with progress_bar(chosen.progress) as report:
        run = Run(chosen, report, time.perf_counter(), False, Interrupt())
        route = search_space(space, run)
    if run.interrupt.pressed:
        raise Interrupted(route)
    return route


def plan(model: Model, evidence: Evidence = None, **options: Any) -> Plan:
    """The width, memory and method of a solve, without solving or starting Ray."""
    with _Once(model, **options) as solver:
        return solver.plan(evidence)


def shutdown() -> None:
    """Stop the private Ray now rather than at exit. A Ray that the user started is left running."""
    if "ray" in sys.modules:
        from beliefmesh.cluster import session

        session.shutdown()
