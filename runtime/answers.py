"""The parts of a factor graph's answer, which can be looked up by id or by name."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..graphs.columns import runs, starts_of
from ..graphs.errors import ModelError
from ..graphs.evidence import FREE
from ..graphs.factors import Factors, Floats, Longs
from ..graphs.variables import Variables
from .display import SHOWN as SHOWN
from .display import Block, Shown, clipped, counted, first_rows, printable

_STATES_SHOWN = 6


class Marginals(Shown):
    """Each variable's probabilities, in the order of its states.

    `m["rain"]` and `m[3]` are arrays, and `m["rain", "yes"]` is a number. An array of ids, or a
    slice, gives a row for each; so does `np.asarray(m)`. Rows of fewer states end in zeros.
    """

    standing = ""  # how far to trust them, which their `Result` says

    def __init__(self, variables: Variables, values: Floats, ids: Longs | None) -> None:
        """`values` has every variable's states, but only those of `ids` are known."""
        self._variables, self._values, self._query = variables, values, ids
        self._states = variables.states
        self._firsts = starts_of(self._states)

    @property
    def ids(self) -> Longs:
        """The variables that it holds: those of the query, or else all."""
        return np.arange(len(self._states)) if self._query is None else self._query

    def __len__(self) -> int:
        return len(self._states if self._query is None else self._query)

    def __iter__(self) -> Iterator[Floats]:
        starts, stops = (self._firsts[self.ids + end].tolist() for end in (0, 1))
        return map(self._values.__getitem__, map(slice, starts, stops, strict=True))

    def __contains__(self, variable: Any) -> bool:
        try:
            return self._variables.id(variable) in self.ids
        except ModelError:
            return False

    def __getitem__(self, key: Any) -> Any:
        key, state = key if isinstance(key, tuple) else (key, slice(None))
        if isinstance(key, str | int | np.integer):
            v = self._variables.id(key)
            self._require_known(v)
            return self._row(v)[
                self._variables.state(v, state) if isinstance(state, str) else state
            ]
        ids = self.ids[key] if isinstance(key, slice) else self._variables.ids(key)
        self._require_known(ids)
        sizes = self._states[ids]
        rows = np.zeros((*ids.shape, sizes.max(initial=0)))
        held = self._values[runs(self._firsts[ids.ravel()], sizes.ravel())]
        rows[np.arange(rows.shape[-1]) < sizes[..., None]] = held
        return rows[..., state]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if self._query is None and len(self) and np.ptp(self._states) == 0:
            return np.array(self._values.reshape(len(self), -1), dtype, copy=copy)
        return np.asarray(self[:], dtype)

    def keys(self) -> list[str]:
        return [self._variables.name(v) for v in self.ids.tolist()]

    def items(self) -> Iterator[tuple[str, Floats]]:
        return zip(self.keys(), self, strict=True)

    def to_dict(self) -> dict[str, dict[str, float]]:
        """{variable: {state: probability}}, with indices as text where there are no names."""
        return {self._variables.name(v): self._by_state(v) for v in self.ids.tolist()}

    def block(self) -> Block:
        rows = ((self._variables.name(v), self._likeliest(v)) for v in self.ids[:SHOWN].tolist())
        caption = f"marginals of {counted(len(self), 'variable')}"
        return Block(
            caption + f" ({self.standing})" * bool(self.standing), first_rows(rows, len(self))
        )

    def _blocks(self) -> list[Block]:
        return [self.block()]

    def __repr__(self) -> str:
        caption, rows, _ = self.block()
        return "\n  ".join([caption.capitalize(), *(printable(": ".join(row)) for row in rows)])

    def _likeliest(self, v: int) -> str:
        """Of many states, the first few may well have no weight."""
        row, names = self._row(v), self._variables.given_state_names(v)
        shown = np.sort(np.argsort(-row, kind="stable")[:_STATES_SHOWN])
        texts = [f"{clipped(names[x]) if names else [int(x)]} {row[x]:.4g}" for x in shown]
        rest = len(row) - len(shown)
        return ", ".join(texts + [f"and {rest:,} no likelier"] * (rest > 0))

    def _by_state(self, v: int) -> dict[str, float]:
        return dict(zip(self._variables.state_names(v), self._row(v).tolist(), strict=True))

    def _row(self, v: int) -> Floats:
        return self._values[self._firsts[v] : self._firsts[v + 1]]

    def _require_known(self, ids: Any) -> None:
        if self._query is not None and len(others := np.setdiff1d(ids, self._query)):
            raise ModelError(f"variable {self._variables.name(others[0])!r} was not in the query")


class FactorMarginals(Mapping[int, Floats]):
    """The joint probabilities of some factors' scopes, by factor id. Several ids give a stack."""

    def __init__(self, ids: Longs, scopes: Factors, values: Floats) -> None:
        """`ids` are sorted."""
        self._ids, self._values = ids, values
        self._slots, self._shapes = scopes.starts, scopes.states[scopes.variables]
        self._starts = starts_of(scopes.cells().astype(np.int64))

    def __len__(self) -> int:
        return len(self._ids)

    def __iter__(self) -> Iterator[int]:
        return map(int, self._ids)

    def __getitem__(self, key: Any) -> Floats:
        places = self._ids.searchsorted(key).clip(max=len(self) - 1)
        if not np.size(places) or (self._ids[places] != key).any():
            raise KeyError(key)
        i = np.ravel(places)[0]
        shape = self._shapes[self._slots[i] : self._slots[i + 1]]
        if not np.ndim(key):
            return self._values[self._starts[i] : self._starts[i + 1]].reshape(shape)
        slots, arities = self._slots[places], self._slots[places + 1] - self._slots[places]
        axes = np.arange(len(shape))
        if (arities != len(shape)).any() or (self._shapes[slots[..., None] + axes] != shape).any():
            raise ModelError("those factors have different shapes, so they cannot be stacked")
        entries = self._starts[places][..., None] + np.arange(shape.prod())
        return np.reshape(self._values[entries], (*places.shape, *shape))

    def to_dict(self) -> dict[int, Any]:
        return {factor: table.tolist() for factor, table in self.items()}


class Named(np.ndarray[Any, np.dtype[Any]]):
    """An array whose last axis, that of the variables, may also be indexed by name."""

    _variables: Variables | None = None  # which slices and copies do not inherit

    @classmethod
    def of(cls, values: NDArray[Any], variables: Variables | None) -> Self:
        named = values.view(cls)
        named._variables = variables
        return named

    @property
    def variables(self) -> Variables | None:
        return self._variables

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str) and self._variables is not None:
            key = self._key(self._variables, self._variables.id(key))
        return np.asarray(self)[key]

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.of, (np.asarray(self), self._variables)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def _key(self, variables: Variables, v: int) -> Any:
        return v if self.ndim == 1 else (..., v)


class Assignment(Named):
    """A state for each variable."""

    def to_dict(self) -> Any:
        """{variable: state} by their names, or a list of those for samples."""
        if (variables := self._variables) is None:
            raise ModelError("a copy of an assignment has no names; ask the one in the Result")
        names = [(variables.name(v), variables.state_names(v)) for v in range(self.shape[-1])]
        rows = [
            {name: states[x] for (name, states), x in zip(names, row, strict=True) if x != FREE}
            for row in np.atleast_2d(self).tolist()
        ]
        return rows if self.ndim > 1 else rows[0]
