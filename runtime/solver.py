"""The verbs as methods of a solver, which keeps their plan and buffers between solves."""

import inspect
import math
import time
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..graphs import evidence as graph_evidence
from ..graphs import grid
from ..graphs.atomic import require_folder
from ..graphs.errors import ConvergenceWarning, Interrupted, ModelError, OptionError
from ..graphs.gaussian import evidence as gaussian_evidence
from ..graphs.grid import Grid
from ..graphs.storage.npy import save_array
from ..graphs.tiles import Tiles
from ..graphs.variables import Variable
from . import checkpoints
from .driver import Driver, Run
from .families import Family, Model, family_of
from .graph.question import NOTHING, Question
from .interrupts import Interrupt
from .options import Options, whole_option
from .plan import Plan
from .progress import progress_bar
from .result import Result
from .site import local_site

Evidence = grid.Evidence | graph_evidence.Evidence | gaussian_evidence.Evidence | None
Variables = Sequence[Variable] | ArrayLike

DEFAULTS = Options()
_GRAVE = "collapsed", "unproved"  # troubles that are warned of whatever the tolerance
_OURS = "beliefmesh", __package__


class LocalSolver:
    """All of `Solver` but its way to Ray, which lies above this folder."""

    _reused = True
    _site = staticmethod(lambda run: local_site(run.options))

    def __init__(self, model: Model, **options: Any) -> None:
        family_of(model)
        self.model = model
        self.options = DEFAULTS.changed(options)
        self._given = options
        self._driver = Driver(self._site)
        self.close()

    def most_probable(self, evidence: Evidence = None, **options: Any) -> Result:
        """The assignment of lowest energy, or the best that is found and a bound on the lowest."""
        return self._ask("most_probable", Question(maximise=True), evidence, options)

    def marginals(
        self,
        evidence: Evidence = None,
        *,
        query: Variables | None = None,
        factors: ArrayLike | bool | None = None,
        **options: Any,
    ) -> Result:
        """Each variable's distribution, and log Z.

        Args:
            query: the only variables wanted. What they cannot feel is pruned.
            factors: the ids of factors whose joint marginals are wanted too, or True for all.
        """
        question = Question()
        if query is not None or factors is not None:
            question = self._family.question(self.model, query, factors)
        return self._ask("marginals", question, evidence, options)

    def log_partition(self, evidence: Evidence = None, **options: Any) -> Result:
        """`log_z` alone. For a Bayes net it is the log of the evidence's probability."""
        if self.options.changed(options).output is not None:
            raise OptionError("log_partition has no array to write to output")
        return self._ask("log_partition", Question(variables=NOTHING), evidence, options)

    def filtered(self, evidence: Evidence | ArrayLike = None, **options: Any) -> Result:
        """Each state of a chain or state-space model, given only the observations up to it."""
        return self._answer("filtered", evidence, options)

    def max_marginals(self, evidence: Evidence = None, **options: Any) -> Result:
        """For each state or span, the log score of the best assignment that has it."""
        return self._answer("max_marginals", evidence, options)

    def entropy(self, evidence: Evidence = None, **options: Any) -> Result:
        """The `entropy`, in nats, of a chain's paths or a forest's trees."""
        return self._answer("entropy", evidence, options)

    def expected_counts(self, evidence: Evidence = None, **options: Any) -> Result:
        """The expected `counts` of a chain's or a grammar's parts: the gradient of log Z."""
        return self._answer("expected_counts", evidence, options)

    def count(self, evidence: Evidence = None, **options: Any) -> Result:
        """The `count` of a forest's trees."""
        return self._answer("count", evidence, options)

    def joint_marginal(
        self, variables: Variables, evidence: Evidence = None, **options: Any
    ) -> Result:
        """The exact `joint` distribution of a few variables, which need not share a factor."""
        solve = partial(self._family.joint, self.model, variables, evidence)
        return self._run(solve, self._options("joint_marginal", options))

    def sample(self, count: int, evidence: Evidence = None, **options: Any) -> Result:
        """That many `samples`, which are exact and independent unless the method is "gibbs"."""
        question = Question(samples=whole_option("the number of samples", count, least=1))
        return self._ask("sample", question, evidence, options)

    def top_k(self, k: int, evidence: Evidence = None, **options: Any) -> Result:
        """The k `assignments` of lowest energy and their `energies`, or all that are allowed."""
        return self._search("top_k", evidence, options, count=whole_option("k", k, least=1))

    def marginal_map(self, query: Variables, evidence: Evidence = None, **options: Any) -> Result:
        """The most probable states of some variables, with the others summed out.

        `assignment` is -1 outside the query, which for a grid is a boolean mask of its pixels.
        """
        if query is None:
            raise ModelError("marginal_map needs the variables of a query")
        return self._search("marginal_map", evidence, options, query=query)

    def plan(self, evidence: Evidence = None, **options: Any) -> Plan:
        """How the model would be solved on this machine's cores. It starts no Ray."""
        return self._family.plan(self.model, evidence, self._options("plan", options))

    def update(self, model: Model | None = None, **changes: Any) -> None:
        """Take another model, or change this one with the arguments of its `replace`.

        Call it too after changing one of a grid's arrays in place. After a small change to a model
        that had converged, the next solve works only where the change is felt.
        """
        model = self.model if model is None else model
        family = self._family_of(model)
        self.model = family.changed(model, changes) if changes or model is self.model else model

    def close(self) -> None:
        self._driver.close()
        self._families: dict[type, Family[Any]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def _family(self) -> Family[Any]:
        return self._family_of(self.model)

    def _family_of(self, model: Model) -> Family[Any]:
        if (kind := family_of(model)) not in self._families:
            self._families[kind] = kind(self._driver, self._reused)
        return self._families[kind]

    def _ask(
        self, verb: str, question: Question, evidence: Evidence, changes: dict[str, Any]
    ) -> Result:
        options, solve = self._options(verb, changes), self._family.solve
        if options.network:
            from .network.solver import simulate

            solve = partial(simulate, self._driver, options.network)
        return self._run(partial(solve, self.model, question, evidence), options)

    def _answer(self, verb: str, evidence: Any, changes: dict[str, Any]) -> Result:
        solve = partial(self._family.answer, self.model, verb, evidence)
        return self._run(solve, self._options(verb, changes))

    def _search(self, verb: str, evidence: Evidence, changes: dict[str, Any], **ask: Any) -> Result:
        solve = partial(self._family.search, self.model, evidence, **ask)
        return self._run(solve, self._options(verb, changes))

    def _run(self, solve: Callable[[Run], Result], options: Options) -> Result:
        if options.checkpoint is not None:
            checkpoints.prepare(Path(options.checkpoint))
        if options.output is not None:
            _require_output(Path(options.output), self.model)
        with progress_bar(options.progress) as report:
            run = Run(options, report, time.perf_counter(), options.method == "auto", Interrupt())
            result, losses = self._driver.persist(partial(solve, run), run)
        result = replace(result, recoveries=losses) if losses else result
        if options.output is not None:
            _write_answer(result, Path(options.output))
        if run.interrupt.pressed:
            raise Interrupted(replace(result, interrupted=True))
        self._warn_of(result, options.tol)
        return result

    def _warn_of(self, result: Result, tol: float) -> None:
        if result.energy == math.inf:
            _warn("no assignment was found that keeps every hard constraint; the energy is inf")
        if (tol and not result.converged) or result.trouble in _GRAVE:
            _warn(f"the answer is {result.status}", ConvergenceWarning)

    def _options(self, verb: str, changes: dict[str, Any]) -> Options:
        options = self.options.changed(changes)
        return self._family.settled(self.model, options, self._given | changes, verb)


def _require_output(path: Path, model: Model) -> None:
    require_folder(path)
    if isinstance(model, Grid) and isinstance(model.unary, Tiles) and model.unary.reads(path):
        raise OptionError(f"the output {path} has the grid's own costs")


def _write_answer(result: Result, path: Path) -> None:
    """Unless the shards have written it."""
    answers: list[Any] = [result.assignments, result.assignment, result.mean, result.marginals]
    answers += [result.samples, result.joint, result.max_marginals]
    answer = next((each for each in answers if each is not None), None)
    if not isinstance(answer, np.memmap):
        save_array(path, np.asarray(answer))


def _warn(text: str, category: type[Warning] = UserWarning) -> None:
    """Blame the first caller outside beliefmesh."""
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    ours = takewhile(lambda frame: frame.f_globals.get("__package__") in _OURS, frames)
    warnings.warn(text, category, stacklevel=1 + len(list(ours)))
