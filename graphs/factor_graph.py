"""The general discrete model."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .arrays import real_array, require_finite
from .columns import runs, starts_of
from .constraints import Constraints
from .errors import ModelError, TooLarge, blaming
from .evidence import FREE, Evidence, checked_states, evidence_costs
from .expressions import Condition, indicator
from .factor_store import FactorStore
from .factors import MAX_TABLE_ENTRIES, Factors, Floats, energy_of, expanded
from .grid import Grid
from .interchange import add_network, to_networkx
from .lattices import EdgeWeights, add_grid_edges, add_lattice
from .pairwise import Distance, Pairwise, Table
from .scales import the_one_given
from .scopes import common_shape, scope_array
from .trellis import FactorKind, build_trellis
from .variables import States, Variable, Variables

Kind = Distance | Table | FactorKind


class FactorGraph:
    """Discrete variables, whose probability is proportional to a product of factors.

    Variables and factors are numbered from 0 as they are added. A table is given as exactly one of
    `potentials`, `log_potentials` and `costs`, with an axis for each variable of its scope.
    Arrays are copied, and a call that fails adds nothing.
    """

    family: ClassVar = "discrete"

    def __init__(self) -> None:
        self.variables = Variables()
        self.store = FactorStore()
        self.constraints = Constraints()
        self._factors: Factors | None = None

    @classmethod
    def from_grid(cls, grid: Grid) -> Self:
        """The same model. Pixel (row, column) is variable `row * W + column`."""
        height, width, labels = grid.shape
        graph = cls()
        graph.add_factors(
            graph.add_variables(height * width, labels), costs=grid.costs.reshape(-1, labels)
        )
        add_grid_edges(graph, grid)
        return graph

    @classmethod
    def from_lattice(
        cls,
        costs: ArrayLike | None = None,
        pairwise: Pairwise | None = None,
        *,
        neighbours: int | None = None,
        edge_weights: EdgeWeights | None = None,
        log_potentials: ArrayLike | None = None,
        potentials: ArrayLike | None = None,
    ) -> Self:
        """A variable for each point of an image or a volume, numbered as `ravel` orders them.

        Args:
            costs: [..., K], such as [H, W, K] or [D, H, W, K].
            pairwise: as for a `Grid`. A table's first axis is the point with the lower id.
            neighbours: 4 or 8 in an image, and 6, 18 or 26 in a volume. The default is the fewest.
            edge_weights: a function from two arrays of ids to the weights of the edges between.
        """
        graph, table = cls(), the_one_given(costs, log_potentials, potentials)
        add_lattice(graph, table, pairwise, neighbours, edge_weights)
        return graph

    @classmethod
    def from_networkx(
        cls,
        network: Any,
        pairwise: Pairwise | None = None,
        *,
        states: States | None = None,
        weight: str | None = "weight",
    ) -> Self:
        """A node with a `scope` is a factor; any other is a variable, named after the node.

        Nodes and edges hold tables as `costs`, `log_potentials` or `potentials`.

        Args:
            pairwise: serves the edges that have no table, multiplied by their `weight`.
            states: serves the variables that have neither a table nor their own `states`.
        """
        add_network(graph := cls(), network, pairwise, states, weight)
        return graph

    def to_networkx(self) -> Any:
        """The bipartite graph that `from_networkx` reads back, with every factor as a table."""
        self.constraints.refuse("a NetworkX graph")
        return to_networkx(self)

    @property
    def variable_count(self) -> int:
        return len(self.variables)

    @property
    def factor_count(self) -> int:
        return len(self.store)

    @property
    def factors(self) -> Factors:
        """The model as flat arrays. It is the same object until something is added."""
        known = self._factors
        sizes = self.variable_count, self.factor_count
        if known is None or (len(known.states), len(known.form)) != sizes:
            known = self._factors = self.store.view(self.variables.states)
        return known

    def add_variable(self, name: str | None = None, states: States = 2) -> int:
        """Add one variable with that many states, or with states of those names."""
        return self.variables.add(1, states, None if name is None else [name])[0]

    def add_variables(
        self, count: int, states: States | ArrayLike = 2, names: Sequence[str] | None = None
    ) -> NDArray[np.int64]:
        """Add many, and return their ids. `states` may also give a count for each."""
        ids = self.variables.add(count, states, names)
        return np.arange(ids.start, ids.stop)

    def add_factor(self, scope: Sequence[Variable], kind: Kind | None = None, **table: Any) -> int:
        """Add one factor over variables given by name or id. The rest is as in `add_factors`."""
        with blaming(f"factor {self.factor_count}"):
            ids = self.variables.ids(scope)
        return self.add_factors(ids[None], kind, **table)[0]

    def add_factors(
        self,
        scopes: ArrayLike,
        kind: Kind | None = None,
        *,
        costs: ArrayLike | None = None,
        log_potentials: ArrayLike | None = None,
        potentials: ArrayLike | None = None,
        weights: ArrayLike | None = None,
    ) -> range:
        """Add factors that have one shape, and return their ids.

        Args:
            scopes: [m, arity] ids or names, or [m] for factors of one variable.
            kind: such as `Potts` or `Parity`, in place of a table.
            costs: [m, ...] tables, or one that they all share.
            weights: [m] numbers that multiply the costs of a Potts or distance kind.
        """
        first = self.factor_count
        ids = scope_array(self.variables, scopes, "see add_ragged_factors")
        count, arity = ids.shape
        if not count:
            return range(first, first)
        sizes = self.store.check_scopes(self.variables, np.arange(count + 1) * arity, ids.ravel())
        states = common_shape(sizes.reshape(ids.shape), first)
        given = costs, log_potentials, potentials
        if kind is not None and any(table is not None for table in given):
            raise ModelError(f"factor {first} is given both a kind and a table")
        if weights is not None and not isinstance(kind, Distance):
            raise ModelError("weights= is for Potts, TruncatedLinear and TruncatedQuadratic")
        if kind is None or isinstance(kind, Table):
            scale, value = ("costs", kind.costs) if kind else the_one_given(*given)
            self.store.add_tables(ids, states, scale, value)
        elif isinstance(kind, Distance):
            with blaming(f"factor {first}"):
                self.store.add_distances(ids, states, kind, _weights(weights, count))
        elif isinstance(kind, FactorKind):
            with blaming(f"factor {first}"):
                self.store.add_trellises(ids, build_trellis(kind, states, count))
        else:
            raise ModelError(
                f"{type(kind).__name__} is not a kind of factor; "
                "give a table as potentials=, log_potentials= or costs="
            )
        return range(first, first + count)

    def add_ragged_factors(
        self,
        arities: ArrayLike,
        variables: ArrayLike,
        *,
        costs: ArrayLike | None = None,
        log_potentials: ArrayLike | None = None,
        potentials: ArrayLike | None = None,
    ) -> range:
        """Add tables of any shapes. Their scopes, and their flattened entries, are end to end."""
        first = self.factor_count
        lengths, ids = real_array(arities, "arities"), real_array(variables, "variables")
        whole = all(a.ndim == 1 and (a.dtype.kind in "iu" or not a.size) for a in (lengths, ids))
        if not whole or lengths.min(initial=0) < 0 or lengths.sum(dtype=float) != len(ids):
            raise ModelError("arities must be whole numbers that add up to the variables listed")
        starts, ids = starts_of(lengths.astype(np.int64)), ids.astype(np.int64)
        self.store.check_scopes(self.variables, starts, ids)
        given = the_one_given(costs, log_potentials, potentials)
        self.store.add_ragged(self.variables.states, starts, ids, *given)
        return range(first, self.factor_count)

    def indicator(self, variables: Variable | ArrayLike, state: ArrayLike) -> Condition:
        """The condition "variable = state". Either may be an array, of names or of numbers."""
        return indicator(self.variables, variables, state)

    def add_constraint(self, condition: Condition, name: str | None = None) -> int:
        """Forbid every assignment under which some entry of the condition is false.

        Only `most_probable` can then solve the model. An error calls the constraint by its `name`.
        """
        return self.constraints.add(self.variables, condition, name)

    def scope(self, factor: int) -> NDArray[np.int32]:
        """The ids of a factor's variables."""
        return self._only(factor).variables

    def table(self, factor: int) -> Floats:
        """A factor's costs in full, with an axis for each variable."""
        only = self._only(factor)
        if (cells := only.cells()[0]) > MAX_TABLE_ENTRIES:
            raise TooLarge(f"factor {factor} would be a table of {cells:.3g} entries")
        return expanded(only).reshape(only.states[only.variables])

    def energy(self, assignment: Mapping[Any, Any] | ArrayLike) -> float:
        """Minus the log of the product of the factors; inf if the assignment is forbidden."""
        if isinstance(assignment, Mapping):
            states = np.full(self.variable_count, FREE, np.int32)
            for variable, state in assignment.items():
                v = self.variables.id(variable)
                states[v] = self.variables.state(v, state)
            if len(missing := np.flatnonzero(states == FREE)):
                raise ModelError(f"variable {self.variables.name(missing[0])!r} has no state")
        else:
            states = checked_states(self.variables, assignment, "assignment", least=0)
        if self.constraints and not self.constraints.circuit.holds(self.variables.states, states):
            return math.inf
        return energy_of(self.factors, states)

    def observe(self, evidence: Evidence) -> FactorGraph:
        """A copy that holds the evidence as factors of one variable."""
        costs, states = evidence_costs(self.variables, evidence), self.variables.states
        seen = np.unique(np.repeat(np.arange(len(states)), states)[costs != 0])
        tables = costs[runs(starts_of(states)[seen], states[seen])]
        twin = copy.copy(self)
        twin.add_ragged_factors(np.ones_like(seen), seen, costs=tables)
        return twin

    def replace(
        self,
        factors: ArrayLike,
        costs: ArrayLike | None = None,
        *,
        log_potentials: ArrayLike | None = None,
        potentials: ArrayLike | None = None,
    ) -> FactorGraph:
        """A copy in which some factors of one shape have new tables, as in `add_factors`."""
        ids = np.atleast_1d(real_array(factors, "factors"))
        if not ids.size:
            return copy.copy(self)
        if (
            ids.ndim > 1
            or ids.dtype.kind not in "iu"
            or not 0 <= ids.min() <= ids.max() < self.factor_count
        ):
            raise ModelError(f"factors must be ids from 0 to {self.factor_count - 1}")
        if len(np.unique(ids)) < len(ids):
            raise ModelError("a factor cannot be replaced twice in one call")
        old, ids = self.factors.take(ids.astype(np.int64)), ids.astype(np.int64)
        sizes = old.states[old.variables]
        if np.ptp(old.arities) or np.ptp(sizes.reshape(len(ids), -1), axis=0).any():
            raise ModelError("the factors have different shapes; replace each in a call of its own")
        new, given = FactorStore(), the_one_given(costs, log_potentials, potentials)
        shape = tuple(sizes[: old.arities[0]].tolist())
        new.add_tables(
            old.variables.astype(np.int64).reshape(len(ids), -1), shape, *given, name=ids.item
        )
        twin = copy.copy(self)
        twin.store = FactorStore(self.factors.with_tables(ids, new.view(old.states)))
        return twin

    def __copy__(self) -> FactorGraph:
        twin = FactorGraph()
        twin.variables, twin.store = copy.copy(self.variables), copy.copy(self.store)
        twin.constraints = copy.copy(self.constraints)
        return twin

    def __repr__(self) -> str:
        more = f", {len(self.constraints):,} constraints" * bool(self.constraints)
        return (
            f"FactorGraph({self.variable_count:,} variables, {self.factor_count:,} factors{more})"
        )

    def _only(self, factor: int) -> Factors:
        if not isinstance(factor, int | np.integer) or not 0 <= factor < self.factor_count:
            raise ModelError(f"there is no factor {factor!r}; there are {self.factor_count}")
        return self.factors.take(np.array([factor]))


def _weights(value: ArrayLike | None, count: int) -> Floats:
    weights = real_array(1.0 if value is None else value, "weights")
    if weights.shape not in ((), (count,)):
        raise ModelError(f"weights must have shape ({count},), not {weights.shape}")
    require_finite(np.atleast_1d(weights), "weights")
    return np.atleast_1d(weights).astype(np.float64)
