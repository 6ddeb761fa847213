"""Weighted context-free grammars."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import frozen, real_array, require
from ..errors import ModelError
from . import notation
from .forest import Forest
from .items import items_of
from .links import Weighting
from .rules import Rule


class Grammar:
    """A tree's score is the product of its rules' potentials, which need not sum to 1.

    Attributes:
        rules: in order, each with a `left` symbol and a `right` side of symbols and `Word`s.
        log_potentials: [rules]; zeros by default, and -inf forbids a rule.
        symbols: the names of the non-terminals by id. The first is the `start`.
        parents: [rules], the id of each left side.
        words: the terminals.
    """

    def __init__(
        self,
        rules: Iterable[Rule],
        log_potentials: ArrayLike | None = None,
        start: str | None = None,
    ) -> None:
        self.rules = tuple(rules)
        if not self.rules:
            raise ModelError("a grammar needs at least one rule")
        for rule in self.rules:
            whole = isinstance(rule, Rule) and isinstance(rule.left, str)
            if not (whole and type(rule.right) is tuple and rule.right):
                raise ModelError(f"a grammar needs Rules with a tuple on the right, not {rule!r}")
        self.start = self.rules[0].left if start is None else start
        if all(rule.left != self.start for rule in self.rules):
            raise ModelError(f"the start symbol {self.start!r} has no rule")
        self.items = items_of(self.rules, self.start)
        self.symbols, self.parents = self.items.symbols, frozen(self.items.parents, np.int64)
        self._weigh(np.zeros(len(self.rules)) if log_potentials is None else log_potentials)

    @classmethod
    def from_string(cls, text: str) -> Self:
        """From NLTK's CFG or PCFG notation."""
        if not isinstance(text, str):
            raise ModelError(f"from_string takes text, not {type(text).__name__}")
        return cls(*notation.read(text, "the grammar"))

    @property
    def words(self) -> Iterable[str]:
        return self.items.words.keys()

    def parses(self, tokens: Iterable[str] | str) -> Forest:
        """All the trees of a sentence, for the verbs. One string is split at its spaces."""
        return Forest(self, tokens)

    def replace(self, *, log_potentials: ArrayLike) -> Self:
        """The same rules with other weights."""
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._weigh(log_potentials)
        return other

    def _weigh(self, log_potentials: ArrayLike) -> None:
        logs = real_array(log_potentials, "log_potentials").astype(np.float64)
        if logs.shape != (len(self.rules),):
            raise ModelError(
                f"log_potentials has the shape {logs.shape}, but there are {len(self.rules)} rules"
            )
        allowed = (abs(logs) <= 1e100) | (logs == -math.inf)
        require(allowed, logs, "log_potentials", "it must be -inf, or within 1e100 of 0")
        self.log_potentials = frozen(logs, np.float64)
        self.weighting = Weighting(self.items, 0.0 - logs)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rules, self.log_potentials, self.start)

    def __str__(self) -> str:
        logs = self.log_potentials
        return notation.written(self.rules, logs if logs.any() else None, self.start)

    def __repr__(self) -> str:
        sizes = f"{len(self.symbols):,} symbols, {len(self.items.words):,} words"
        return f"Grammar({len(self.rules):,} rules, {sizes})"
