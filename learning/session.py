"""What all trainers share: options, the data's place on threads or workers, and the outcome."""

import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from ..cluster import site_of
from ..graphs.errors import ConvergenceWarning, Interrupted, ModelError, OptionError
from ..graphs.factors import Floats
from ..graphs.suggestions import suggestion
from ..runtime.display import Block, Shown, counted
from ..runtime.driver import Driver, Run
from ..runtime.interrupts import Interrupt
from ..runtime.methods import require_only
from ..runtime.options import Options
from ..runtime.progress import progress_bar
from ..runtime.sharing import share_out
from .interface import INFERENCES, Examples, Trainable

_ALWAYS = "workers address retries patience progress time_limit max_iterations"


@dataclass(frozen=True, repr=False)
class Training[Model](Shown):
    """What a trainer returns.

    Attributes:
        history: the objective at the start and after each iteration, or each epoch's mistakes.
        converged: whether the objective came to rest, or an epoch made no mistake.
        exact: whether all the inference in the loop was. If not, the objective is an estimate.
        measure: what the history is of.
    """

    model: Model
    history: tuple[float, ...]
    iterations: int
    converged: bool
    exact: bool
    measure: str = "objective"

    @property
    def status(self) -> str:
        verdict = "converged" if self.converged else "not converged"
        count = counted(self.iterations, "iteration")
        return f"{verdict} after {count}{', on approximate inference' * (not self.exact)}"

    def _blocks(self) -> list[Block]:
        values = [f"{value:,.8g}" for value in self.history]
        course = values if len(values) <= 6 else [*values[:3], "...", *values[-2:]]
        rows = [
            ("status", self.status),
            ("model", repr(self.model)),
            (self.measure, "  ".join(course)),
        ]
        return [Block("", rows)]

    def __repr__(self) -> str:
        return f"Training({self.model!r}, {self.status})"


class Session:
    def __init__(self, examples: Examples, driver: Driver, run: Run) -> None:
        self.examples, self.options, self._driver, self._run = examples, run.options, driver, run
        self.history: list[float] = []
        self.exact, self._measure = True, "objective"

    def each[Answer](self, task: Callable[[Any], Answer]) -> list[Answer]:
        """Run a task on every share of the examples, replacing workers that are lost."""

        def attempt() -> list[Answer]:
            starts = self.examples.starts
            if not self._driver.is_open:
                share_out(self._driver, self._run, starts, starts[-1], self.examples.part)
            return self._driver.ask(partial(_on_share, task))

        return self._driver.persist(attempt, self._run)[0]

    def goes_on(self, what: str, value: float, iterations: int) -> bool:
        """Record a value, and say whether there is room for another iteration."""
        self.history.append(value)
        self._measure = what
        most = self.options.max_iterations or 0
        self._run.report(f"{what} {value:,.8g}", iterations, most)
        return iterations < most and self._driver.clocked(self._run).seconds_left > 0

    def outcome(self, weights: Floats, iterations: int, converged: bool) -> Training[Any]:
        model = self.examples.model.with_weights(weights)
        training = Training(
            model, tuple(self.history), iterations, converged, self.exact, self._measure
        )
        if self._run.interrupt.pressed:
            raise Interrupted(training)
        if self.options.tol and not converged:
            warnings.warn(f"training is {training.status}", ConvergenceWarning, stacklevel=3)
        return training


@contextmanager
def training(
    who: str,
    model: Trainable,
    data: tuple[Any, Any, str],
    given: dict[str, Any],
    **defaults: Any,
) -> Iterator[Session]:
    """`data` is the inputs, answers and inference. A trainer takes the options in `defaults`."""
    require_only(Options().changed(given), " ".join(defaults), who, _ALWAYS)
    options = Options(**defaults).changed({k: v for k, v in given.items() if v is not None})
    if data[2] not in INFERENCES:
        raise OptionError(f"there is no inference {data[2]!r}; {suggestion(data[2], INFERENCES)}")
    with progress_bar(options.progress) as report, closing(Driver(site_of)) as driver:
        run = Run(options, report, time.perf_counter(), False, Interrupt())
        report("Reading the data", 0, None)
        if not len(examples := model.examples(*data)):
            raise ModelError(f"{who} needs at least one example")
        run.loading()
        with run.interrupt.deferred():
            yield Session(examples, driver, run)


def _on_share(task: Callable[[Any], Any], share: Examples, _: Any) -> Any:
    return task(share)
