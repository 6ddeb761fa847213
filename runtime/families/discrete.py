"""Grids, factor graphs and stored graphs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...graphs.errors import ModelError, OptionError
from ...graphs.factor_graph import FactorGraph
from ...graphs.grid import Grid
from ...graphs.sharded import ShardedGraph
from ..driver import Driver, Run
from ..graph.named import NamedSolver, listed_variables, marginals_question
from ..graph.question import Question
from ..graph.stored import plan_stored, solve_stored
from ..grid.solver import GridSolver
from ..ilp.solver import plan_ilp, solve_ilp
from ..methods import settled, settled_on_network, wants_network
from ..options import Options
from ..plan import Plan
from ..result import Result
from ..search.solver import plan_search, solve_by_search
from . import Family, lacking

type Member = Grid | FactorGraph | ShardedGraph


class Discrete(Family[Member]):
    def __init__(self, driver: Driver, reused: bool) -> None:
        super().__init__(driver, reused)
        self._grids, self._graphs = GridSolver(driver, reused), NamedSolver(driver, reused)

    def settled(
        self, model: Member, options: Options, given: Mapping[str, Any], verb: str
    ) -> Options:
        if options.levels not in (None, 1) and not isinstance(model, Grid):
            raise OptionError("levels is for message passing on a Grid")
        constrained = isinstance(model, FactorGraph) and bool(model.constraints)
        if wants_network(options) and not constrained:
            options = settled_on_network(options, given, verb, gaussian=False)
            _graph(model, "network")
            return options
        return settled(options, given, verb, constrained)

    def solve(self, model: Member, question: Question, evidence: Any, run: Run) -> Result:
        if run.options.method == "ilp":
            return solve_ilp(model, evidence, run)
        if run.options.method == "search":
            return self.search(model, evidence, run)
        if isinstance(model, Grid):
            return self._grids.solve(model, question, evidence, run)
        if isinstance(model, ShardedGraph):
            return solve_stored(self.driver, model, question, evidence, run)
        return self._graphs.solve(model, question, evidence, run)

    def plan(self, model: Member, evidence: Any, options: Options) -> Plan:
        if options.method == "ilp":
            return plan_ilp(model, evidence, options)
        if options.method == "search":
            return plan_search(model, evidence, options)
        if isinstance(model, Grid):
            plan = self._grids.plan(model, evidence, options)
        elif isinstance(model, ShardedGraph):
            plan = plan_stored(model, options)
        else:
            plan = self._graphs.plan(model, evidence, options)
        passing = options.passing_method(maximise=True)
        if options.method == "auto" and plan.method not in ("exact", passing):
            return replace(plan, map_method=plan.map_method or passing)
        return plan

    def question(self, model: Member, query: Any, factors: Any) -> Question:
        return marginals_question(_graph(model, "query= and factors="), query, factors)

    def joint(self, model: Member, variables: Any, evidence: Any, run: Run) -> Result:
        graph = _graph(model, "joint_marginal")
        return self._graphs.joint(graph, listed_variables(graph, variables), evidence, run)

    def search(self, model: Member, evidence: Any, run: Run, **ask: Any) -> Result:
        return solve_by_search(model, evidence, run, **ask)

    def changed(self, model: Member, changes: dict[str, Any]) -> Member:
        if isinstance(model, Grid):
            return model.replace(**changes)  # a new object, since its arrays may have changed
        if not changes:
            return model
        if isinstance(model, ShardedGraph):
            raise ModelError("a ShardedGraph cannot be changed; write another")
        if "factors" not in changes:
            raise ModelError("say which tables of a FactorGraph to change, with factors=")
        return model.replace(**changes)


def _graph(model: Member, what: str) -> FactorGraph:
    if isinstance(model, Grid):
        raise ModelError(f"for {what}, convert the Grid with FactorGraph.from_grid")
    if isinstance(model, ShardedGraph):
        raise lacking(model, what)
    return model
