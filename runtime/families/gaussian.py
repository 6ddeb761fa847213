"""Gaussian graphs."""

from collections.abc import Mapping
from typing import Any

from ...graphs.errors import ModelError, OptionError
from ...graphs.gaussian.graph import GaussianGraph
from ..driver import Driver, Run
from ..gaussian.solver import GaussianSolver
from ..graph.question import Question
from ..methods import settled_for_gaussians, settled_on_network, wants_network
from ..options import Options
from ..plan import Plan
from ..result import Result
from . import Family


class Gaussian(Family[GaussianGraph]):
    def __init__(self, driver: Driver, reused: bool) -> None:
        super().__init__(driver, reused)
        self._solver = GaussianSolver(driver)

    def settled(
        self, model: GaussianGraph, options: Options, given: Mapping[str, Any], verb: str
    ) -> Options:
        if wants_network(options):
            return settled_on_network(options, given, verb, gaussian=True)
        if verb == "joint_marginal" and options.output is not None:
            raise OptionError("a Gaussian joint marginal is not one array to write to output")
        return settled_for_gaussians(options, given, verb)

    def solve(self, model: GaussianGraph, question: Question, evidence: Any, run: Run) -> Result:
        return self._solver.solve(model, question, evidence, run)

    def plan(self, model: GaussianGraph, evidence: Any, options: Options) -> Plan:
        return self._solver.plan(model, evidence, options)

    def joint(self, model: GaussianGraph, variables: Any, evidence: Any, run: Run) -> Result:
        ids = model.variables.ids(variables).ravel()
        return self._solver.solve(model, Question(), evidence, run, joint=ids)

    def changed(self, model: GaussianGraph, changes: dict[str, Any]) -> GaussianGraph:
        if changes.keys() - {"h"}:
            raise ModelError("give a GaussianGraph a new h=, or give another model")
        return model.replace(**changes) if changes else model
