"""Builds a Bayes net from the variables and tables that a reader finds."""

import math
from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from ..errors import ModelError, TooLarge
from ..factor_graph import FactorGraph
from ..factors import Floats
from ..trellis import FactorKind
from .assembly import reordered
from .conditionals import cycle_among, describe_cycle
from .numerals import Numbers
from .spans import MAX_IMPLIED_ENTRIES, Span

ROW_TOLERANCE = 0.02  # enough for 0.33 0.33 0.33
_NAMED = 12  # parents in a message


class Family(NamedTuple):
    scope: list[int]  # the parents, and then the child
    shape: list[int]
    place: Span

    @property
    def cells(self) -> int:
        return math.prod(self.shape)


class Network:
    """Factor i of the finished model is the table of variable i."""

    def __init__(self, file: Span) -> None:
        self._file, self._model = file, FactorGraph()
        self.variables = self._model.variables
        self._declared: list[Span] = []
        self._states: list[dict[str, int]] = []
        self._families: dict[int, Family] = {}
        self._tables: dict[int, Floats] = {}
        self._kinds: dict[int, FactorKind] = {}
        self._implied = 0

    def declare(self, name: str, states: Sequence[str] | int, place: Span) -> None:
        if not states:
            raise place.fault(f"variable {name!r} has no states")
        try:
            self._model.add_variable(name, states)
        except (ModelError, TooLarge) as error:
            raise place.blame(error) from None
        self._declared.append(place)
        self._states.append({} if isinstance(states, int) else dict(zip(states, count())))

    def family(self, child: str, parents: Sequence[str], place: Span) -> Family:
        """Begin the table of a variable."""
        try:
            scope = [self.variables.id(name) for name in (*parents, child)]
        except ModelError as error:
            raise place.blame(error) from None
        if len(set(scope)) < len(scope):
            raise place.fault(f"the table of {child!r} lists a variable twice")
        if scope[-1] in self._families:
            raise place.fault(f"variable {child!r} has a second table")
        self._families[scope[-1]] = Family(scope, self.variables.states[scope].tolist(), place)
        return self._families[scope[-1]]

    def state(self, variable: int, name: str, place: Span) -> int:
        if (known := self._states[variable].get(name)) is not None:
            return known  # without a search through all its states
        try:
            return self.variables.state(variable, name)
        except ModelError as error:
            raise place.blame(error) from None

    def child(self, family: Family) -> str:
        """The name of its child, quoted for a message."""
        return repr(self.variables.name(family.scope[-1]))

    def row_name(self, family: Family, row: int) -> str:
        given = []
        for v, size in zip(family.scope[-2::-1], family.shape[-2::-1], strict=True):
            row, state = divmod(row, size)
            given.append(f"{self.variables.name(v)}={self.variables.state_names(v)[state]}")
        listed = ", ".join(given[::-1][:_NAMED]) + ", ..." * (len(given) > _NAMED)
        return self.child(family) + f" given {listed}" * bool(given)

    def probabilities(self, family: Family, text: Span, wanted: int) -> Floats:
        """Read exactly so many."""
        numbers = Numbers(text)
        if numbers.left != wanted:
            needed = f"{wanted:,}" if wanted < 10**18 else "over 10^18"
            cause = f"{self.child(family)} needs {needed} probabilities here, not {numbers.left:,}"
            raise numbers.fault(0, cause)
        return numbers.not_negative(slice(0, wanted), "a probability").copy()

    def imply(self, family: Family, entries: int) -> None:
        """Count entries that a table has but the file does not list, before they are made."""
        self._implied += entries
        if self._implied > MAX_IMPLIED_ENTRIES:
            raise family.place.too_sparse()

    def define(self, family: Family, table: Floats | FactorKind) -> None:
        """Give a table, which has the child fastest and then the last parent."""
        if isinstance(table, FactorKind):
            self._kinds[family.scope[-1]] = table
            return
        rows, bad = normalised(table.reshape(-1, family.shape[-1]))
        if bad is not None:
            total = sum(table.reshape(rows.shape)[bad].tolist())
            name = self.row_name(family, bad)
            raise family.place.fault(f"the probabilities of {name} sum to {total:.6g}, not 1")
        self._tables[family.scope[-1]] = rows.ravel()

    def define_as(self, family: Family, text: Span) -> None:
        self.define(family, self.probabilities(family, text, family.cells))

    def finish(self) -> FactorGraph:
        self._require_complete()
        model, scopes = self._model, [self._families[v].scope for v in self._tables]
        model.add_ragged_factors(
            [len(scope) for scope in scopes],
            [v for scope in scopes for v in scope],
            potentials=np.concatenate([np.empty(0), *self._tables.values()]),
        )
        for v, kind in self._kinds.items():
            try:
                model.add_factor(self._families[v].scope, kind)
            except TooLarge as error:
                raise self._families[v].place.blame(error) from None
        return reordered(model, np.argsort([*self._tables, *self._kinds]))

    def _require_complete(self) -> None:
        if not self._declared:
            raise self._file.fault("the file declares no variables")
        for v, place in enumerate(self._declared):
            if v not in self._families:
                name = self.variables.name(v)
                raise place.fault(f"variable {name!r} has no table; is the file cut short?")
        if cycle := cycle_among(family.scope for family in self._families.values()):
            raise self._families[cycle[0]].place.fault(describe_cycle(self._model, cycle))


def normalised(rows: Floats) -> tuple[Floats, int | None]:
    """Rows scaled to sum to 1, and the first that was too far from doing so."""
    with np.errstate(all="ignore"):
        sums = rows.sum(axis=1, keepdims=True)
        far = np.abs(sums - 1) > ROW_TOLERANCE
        return rows / sums, int(far.argmax()) if far.any() else None
