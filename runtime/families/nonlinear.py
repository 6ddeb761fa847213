"""Non-linear graphs."""

from collections.abc import Mapping
from typing import Any

from ...graphs.nonlinear.graph import NonlinearGraph
from ..driver import Driver, Run
from ..gaussian.solver import GaussianSolver
from ..graph.question import Question
from ..nonlinear.solver import settled_for_nonlinear, solve_nonlinear
from ..options import Options
from ..result import Result
from . import Family


class Nonlinear(Family[NonlinearGraph]):
    def __init__(self, driver: Driver, reused: bool) -> None:
        super().__init__(driver, reused)
        self._steps = GaussianSolver(driver)

    def settled(
        self, model: NonlinearGraph, options: Options, given: Mapping[str, Any], verb: str
    ) -> Options:
        return settled_for_nonlinear(options, verb)

    def solve(self, model: NonlinearGraph, question: Question, evidence: Any, run: Run) -> Result:
        return solve_nonlinear(self._steps, model, question.maximise, evidence, run)
