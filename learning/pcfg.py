"""The probabilities of a grammar's rules."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ..graphs.arrays import frozen
from ..graphs.columns import starts_of
from ..graphs.errors import ImpossibleEvidence, ModelError
from ..graphs.factors import Floats, Longs
from ..graphs.grammar.grammar import Grammar
from ..runtime.solver import LocalSolver
from .interface import Examples, Expectation, Generative

# Fainter rules are parsed as zeros: they would send every sentence to the slower log domain.
_FAINTEST = 1e-100


class PCFG(Generative):
    """Starts from a grammar's weights, normalised for each left side. Its inputs are sentences."""

    def __init__(self, grammar: Grammar) -> None:
        if not isinstance(grammar, Grammar):
            raise ModelError(f"a PCFG needs a Grammar, not {type(grammar).__name__}")
        self._rules, self.groups, logs = grammar, grammar.parents, grammar.log_potentials
        totals = np.full(len(grammar.symbols), -np.inf)
        np.logaddexp.at(totals, self.groups, logs)
        self.weights = frozen(np.exp(logs - np.nan_to_num(totals)[self.groups]), np.float64)

    @property
    def grammar(self) -> Grammar:
        logs = np.full(len(self.weights), -np.inf)
        np.log(self.weights, out=logs, where=self.weights > _FAINTEST)
        return self._rules.replace(log_potentials=logs)

    def examples(self, inputs: Any, answers: Any, inference: str) -> Examples:
        if answers is not None or isinstance(inputs, str):
            raise ModelError("a PCFG is trained on a list of sentences, with no answers")
        sentences = [each.split() if isinstance(each, str) else list(each) for each in inputs]
        work = np.array([len(each) ** 3 for each in sentences]) * len(self.weights) // 6
        return _Sentences(self, starts_of(work), sentences)

    def record(self) -> dict[str, Any]:
        return {"rules": str(self._rules.replace(log_potentials=np.zeros(len(self.weights))))}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        model, weights = cls(Grammar.from_string(record["rules"])), record["weights"]
        if len(weights) != len(model.weights) or not 0 <= weights.min() <= weights.max() < 1.001:
            raise ModelError("its weights do not fit it")
        return model

    def __repr__(self) -> str:
        return f"PCFG({len(self.weights):,} rules)"


@dataclass
class _Sentences(Examples):
    model: PCFG
    starts: Longs
    sentences: list[list[str]]
    first: int = 0

    def part(self, first: int, last: int) -> Self:
        starts, sentences = self.starts[first : last + 1], self.sentences[first:last]
        return replace(self, starts=starts, sentences=sentences, first=first)

    def expected(self, weights: Floats, clamped: bool) -> Expectation:
        grammar, log_z, counts = (
            self.model.with_weights(weights).grammar,
            0.0,
            np.zeros(len(weights)),
        )
        for number, sentence in enumerate(self.sentences, self.first):
            try:
                found = LocalSolver(grammar.parses(sentence)).expected_counts()
            except ImpossibleEvidence as error:
                error.args = (f"sentence {number}: {error}", *error.args[1:])
                raise
            assert found.counts
            log_z, counts = log_z + (found.log_z or 0.0), counts + found.counts["rules"]
        return Expectation(log_z, counts)
