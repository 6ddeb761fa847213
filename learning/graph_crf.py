"""Conditional random fields on grids and any other graph, with tied weights."""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..graphs.arrays import real_array, whole_number
from ..graphs.columns import starts_of
from ..graphs.errors import ModelError, OptionError, blaming
from ..graphs.evidence import FREE, checked_states
from ..graphs.factor_graph import FactorGraph
from ..graphs.factors import Flags, Floats, Longs
from ..runtime.options import Options
from ..runtime.solver import LocalSolver
from .interface import Decodable, Examples, Expectation, Trainable
from .tied import TiedGraph, TiedSolver, named


class GraphCRF(Trainable):
    """Its inputs are `TiedGraph`s, and its answers a state for each variable, or -1 if unknown.

    It takes the shapes of its weights from the data. The keyword arguments are the `Options` of
    inference while it is trained.
    """

    def __init__(self, **options: Any) -> None:
        if Options().changed(options).workers:
            raise OptionError("give workers= to the trainer, which shares the examples among them")
        self.options, self.weights = options, np.zeros(0)
        self.shapes: dict[str, tuple[int, ...]] = {}

    @property
    def tables(self) -> dict[str, Floats]:
        """The weights, by the names of the ties."""
        return named(self.weights, self.shapes)

    def graph(self, tied: TiedGraph) -> FactorGraph:
        """For the verbs."""
        return tied.weighted(self.tables)

    def predict(self, inputs: Any) -> list[Longs]:
        """The most probable states that are found for each input."""
        found = (
            LocalSolver(self.graph(each)).most_probable().assignment for each in _graphs(inputs)
        )
        return [
            np.array(each).reshape(tied.shape or -1)
            for each, tied in zip(found, inputs, strict=True)
        ]

    def examples(self, inputs: Any, answers: Any, inference: str) -> Examples:
        graphs, model, known = _graphs(inputs), copy.copy(self), []
        if answers is None or len(answers) != len(graphs):
            raise ModelError(f"there are {len(graphs):,} inputs, which need as many answers")
        model.shapes = dict(self.shapes)
        for number, (tied, answer) in enumerate(zip(graphs, answers, strict=True)):
            with blaming(f"example {number}"):
                for tie in tied.ties:
                    if (shape := model.shapes.setdefault(tie.name, tie.shape)) != tie.shape:
                        raise ModelError(f"{tie.name!r} has weights {shape}, not {tie.shape}")
                states = real_array(answer, "the answer")
                states = states.ravel() if states.shape == tied.shape else states
                known.append(checked_states(tied.graph.variables, states, "the answer", FREE))
                if (
                    FREE not in known[-1]
                    and tied.relaxed(inference).graph.energy(known[-1]) == np.inf
                ):
                    raise ModelError("the answer breaks a constraint or a fixed factor")
        size = sum(int(np.prod(shape)) for shape in model.shapes.values())
        if graphs and not size:
            raise ModelError("no example has a tie, so there are no weights to train")
        model.weights = np.pad(self.weights, (0, size - len(self.weights)))
        work = [sum(1000 * len(tie.scopes) for tie in tied.ties) for tied in graphs]
        relaxed = [tied.relaxed(inference) for tied in graphs]
        return _Graphs(model, starts_of(np.array(work)), relaxed, known)

    def record(self) -> dict[str, Any]:
        return {"shapes": self.shapes}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        model = cls().with_weights(record["weights"])
        for name, shape in dict(record["shapes"]).items():
            model.shapes[name] = tuple(whole_number(size, "a size", 0) for size in shape)
        if not model.tables:  # which are views, and so fail unless the shapes fit
            raise ModelError("it has no shapes")
        return model

    def __repr__(self) -> str:
        return f"GraphCRF({', '.join(f'{name} {shape}' for name, shape in self.shapes.items())})"


@dataclass
class _Graphs(Decodable):
    model: GraphCRF
    starts: Longs
    graphs: list[TiedGraph]
    answers: list[Longs]
    _solvers: dict[tuple[int, bool], TiedSolver] = field(default_factory=dict, init=False)

    def part(self, first: int, last: int) -> Self:
        graphs, answers = self.graphs[first:last], self.answers[first:last]
        return replace(self, starts=self.starts[first : last + 1], graphs=graphs, answers=answers)

    def expected(self, weights: Floats, clamped: bool) -> Expectation:
        counts, log_z, exact = np.zeros(len(weights)), 0.0, True
        tables, tallies = (named(each, self.model.shapes) for each in (weights, counts))
        for i, (tied, answer) in enumerate(zip(self.graphs, self.answers, strict=True)):
            if tied.graph.constraints:
                raise OptionError(
                    'likelihood cannot sum under constraints; give inference="unconstrained", '
                    "or train with perceptron or winnow"
                )
            if clamped and self.known(i).all():
                places, values = self.features(i, answer, self.known(i))
                np.add.at(counts, places, values)
                log_z += float((weights[places] * values).sum()) - tied.graph.energy(answer)
            else:
                found = self._solver(i, clamped).add_counts(
                    tables, answer if clamped else None, tallies
                )
                log_z, exact = log_z + (found.log_z or 0.0), exact and found.exact
        return Expectation(log_z, counts, exact)

    def known(self, i: int) -> Flags:
        return self.answers[i] > FREE

    def decode(self, weights: Floats, i: int, pinned: Flags) -> Longs:
        if pinned.all():
            return self.answers[i]
        solver = self._solver(i, bool(pinned.any()))
        solver.update(self.graphs[i].weighted(named(weights, self.model.shapes)))
        found = solver.most_probable(np.where(pinned, self.answers[i], FREE))
        self.decoded_exactly &= found.exact
        return np.array(found.assignment, np.int64)

    def wrong(self, i: int, states: Longs) -> Flags:
        return np.asarray(self.known(i) & (states != self.answers[i]))

    def features(self, i: int, states: Longs, sites: Flags) -> tuple[Longs, Floats]:
        places, values = [np.empty(0, np.int64)], [np.empty(0)]
        for tie in self.graphs[i].ties:
            touched = sites[tie.scopes].any(axis=1)
            table = self._places[tie.name].reshape(-1, *tie.states)
            places.append(table[:, *states[tie.scopes[touched]].T].T)
            values.append(np.ones(touched.sum()) if tie.features is None else tie.features[touched])
        return np.concatenate(places, axis=None), np.concatenate(values, axis=None)

    def _solver(self, i: int, clamped: bool) -> TiedSolver:
        if (i, clamped) not in self._solvers:
            self._solvers[i, clamped] = TiedSolver(self.graphs[i], self.model.options)
        return self._solvers[i, clamped]

    @cached_property
    def _places(self) -> dict[str, Longs]:
        return named(np.arange(len(self.model.weights)), self.model.shapes)


def _graphs(inputs: Any) -> list[TiedGraph]:
    if not isinstance(inputs, list | tuple) or not all(isinstance(x, TiedGraph) for x in inputs):
        raise ModelError("the inputs of a GraphCRF are a list of TiedGraphs")
    return list(inputs)
