"""The tables of a Bayes net, from cases in which some values are missing."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..graphs.arrays import frozen, real_array, require
from ..graphs.errors import ImpossibleEvidence, ModelError, blaming
from ..graphs.evidence import FREE
from ..graphs.factor_graph import FactorGraph
from ..graphs.factors import Floats, Longs
from ..graphs.formats import bmg
from ..graphs.formats.conditionals import obstacle
from ..graphs.formats.spans import Span
from ..runtime.solver import LocalSolver
from .interface import Examples, Expectation, Generative
from .tied import TiedGraph, TiedSolver, named

# Cases are solved as the components of one graph, with about this many table entries.
_ENTRIES_AT_ONCE = 1 << 19


class BayesNet(Generative):
    """Starts from a graph with one conditional table for each variable, which is last in its scope.

    Its inputs are cases: mappings from variables to states, or [n, variables] with -1 for missing.
    """

    def __init__(self, graph: FactorGraph) -> None:
        cause = obstacle(graph) if isinstance(graph, FactorGraph) else "it is not a FactorGraph"
        if cause:
            raise ModelError(f"the model is not a Bayes net: {cause}")
        graph.constraints.refuse("a BayesNet")
        self._graph = copy.copy(graph)
        tables = [np.exp(-graph.table(factor)) for factor in range(graph.factor_count)]
        self.shapes = {str(factor): table.shape for factor, table in enumerate(tables)}
        rows = [table / table.sum(axis=-1, keepdims=True) for table in tables]
        self.weights = frozen(np.concatenate(rows, axis=None), np.float64)
        sizes = np.concatenate([[t.shape[-1]] * (t.size // t.shape[-1]) for t in tables])
        self.groups = np.repeat(np.arange(len(sizes)), sizes)

    @property
    def graph(self) -> FactorGraph:
        """For the verbs, and for `bm.write`."""
        graph, factors = FactorGraph(), self._graph.factors
        graph.variables = copy.copy(self._graph.variables)
        graph.add_ragged_factors(factors.arities, factors.variables, potentials=self.weights)
        return graph

    def examples(self, inputs: Any, answers: Any, inference: str) -> Examples:
        if answers is not None:
            raise ModelError("a BayesNet is trained on cases alone, with no answers")
        variables = self._graph.variables
        if isinstance(inputs, list | tuple) and all(isinstance(x, Mapping) for x in inputs):
            cases = np.full((len(inputs), len(variables)), FREE)
            for number, case in enumerate(inputs):
                with blaming(f"case {number}"):
                    for name, state in case.items():
                        v = variables.id(name)
                        cases[number, v] = FREE if state is None else variables.state(v, state)
        else:
            cases = real_array(inputs, "cases")
            if cases.ndim != 2 or cases.shape[1] != len(variables):
                raise ModelError(f"cases must be [n, {len(variables)}], not {cases.shape}")
            legal = (cases >= FREE) & (cases < variables.states) & (cases == np.floor(cases))
            require(legal, cases, "cases", "it must be a state of its variable, or -1 for missing")
        work = np.arange(len(cases) + 1) * 50 * len(self.weights)
        return _Cases(self, work, cases.astype(np.int64))

    def copies(self, count: int) -> TiedGraph:
        tied, states = TiedGraph(FactorGraph()), self._graph.variables.states
        tied.graph.add_variables(count * len(states), np.tile(states, count))
        for name in self.shapes:
            tied.tie(name, self._graph.scope(int(name)) + len(states) * np.arange(count)[:, None])
        return tied

    def record(self) -> dict[str, Any]:
        return {"graph": b"".join(bmg.write(self._graph))}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        if not isinstance(record["graph"], bytes):
            raise ModelError("it has no graph")
        graph, weights = bmg.read(Span.of(Path("its graph"), record["graph"])), record["weights"]
        if graph.factors.cells().sum() != len(weights):
            raise ModelError("its weights do not fit it")
        model = cls(graph)
        if cause := obstacle(model.with_weights(weights).graph):
            raise ModelError(cause)
        return model

    def __repr__(self) -> str:
        return f"BayesNet({len(self.shapes):,} variables, {len(self.weights):,} entries)"


@dataclass
class _Cases(Examples):
    model: BayesNet
    starts: Longs
    cases: Longs
    first: int = 0

    def part(self, first: int, last: int) -> Self:
        return replace(
            self, starts=self.starts[first : last + 1], cases=self.cases[first:last], first=first
        )

    def expected(self, weights: Floats, clamped: bool) -> Expectation:
        counts, log_z, exact = np.zeros(len(weights)), 0.0, True
        with np.errstate(divide="ignore"):
            logs, tallies = (named(each, self.model.shapes) for each in (np.log(weights), counts))
        for cases, solver in self._batches:
            try:
                found = solver.add_counts(logs, cases.ravel(), tallies)
            except ImpossibleEvidence:
                raise self._impossible(weights) from None
            log_z, exact = log_z + (found.log_z or 0.0), exact and found.exact
        return Expectation(log_z, counts, exact)

    @cached_property
    def _batches(self) -> list[tuple[Longs, TiedSolver]]:
        count = -(-len(self.cases) * len(self.model.weights) // _ENTRIES_AT_ONCE)
        batches = np.array_split(self.cases, min(count, len(self.cases)))
        return [(each, TiedSolver(self.model.copies(len(each)), {})) for each in batches]

    def _impossible(self, weights: Floats) -> ImpossibleEvidence:
        solver = LocalSolver(self.model.with_weights(weights).graph)
        for number, case in enumerate(self.cases, self.first):
            try:
                solver.log_partition(case)
            except ImpossibleEvidence as error:
                return ImpossibleEvidence(f"case {number}: {error}")
        return ImpossibleEvidence.everywhere()
