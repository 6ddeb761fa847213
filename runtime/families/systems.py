"""State-space models."""

from collections.abc import Mapping
from typing import Any

from ...graphs.statespace.systems import System
from ..driver import Run
from ..graph.question import Question
from ..options import Options
from ..plan import Plan
from ..result import Result
from ..statespace.choice import chosen_for
from ..statespace.solver import plan_system, solve_system
from . import Family


class Systems(Family[System]):
    def settled(
        self, model: System, options: Options, given: Mapping[str, Any], verb: str
    ) -> Options:
        return chosen_for(model, options, verb)

    def solve(self, model: System, question: Question, evidence: Any, run: Run) -> Result:
        return solve_system(model, question, evidence, run)

    def answer(self, model: System, verb: str, evidence: Any, run: Run) -> Result:
        return solve_system(model, None, evidence, run)

    def plan(self, model: System, evidence: Any, options: Options) -> Plan:
        return plan_system(model, evidence, options)
