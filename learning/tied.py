"""Factor graphs whose tables come from weights that many factors share."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..graphs.arrays import real_array, require_finite
from ..graphs.constraints import Constraints
from ..graphs.errors import ModelError, blaming
from ..graphs.factor_graph import FactorGraph
from ..graphs.factor_store import FactorStore
from ..graphs.factors import Floats, Longs
from ..graphs.scopes import common_shape, scope_array
from ..runtime.result import Result
from ..runtime.solver import LocalSolver

_MOST_ITERATIONS = 200


class Tie(NamedTuple):
    """m factors of one shape. Each has the log table: the sum over f of features[f] weights[f]."""

    name: str
    scopes: Longs  # [m, arity]
    states: tuple[int, ...]
    features: Floats | None  # [m, F]; without them the weights are the table

    @property
    def shape(self) -> tuple[int, ...]:
        """Of its weights."""
        return self.states if self.features is None else (self.features.shape[1], *self.states)

    def tables(self, weights: Floats) -> Floats:
        if self.features is None:
            return weights
        return np.asarray(np.einsum("mf,f...->m...", self.features, weights))

    def counts(self, marginals: Floats) -> Floats:
        """The reverse of `tables`."""
        if self.features is None:
            return np.asarray(marginals.sum(axis=0))
        return np.asarray(np.einsum("mf,m...->f...", self.features, marginals))


class TiedGraph:
    """One input of a `GraphCRF`: variables, any fixed factors and constraints, and ties."""

    def __init__(self, graph: FactorGraph) -> None:
        if not isinstance(graph, FactorGraph):
            raise ModelError(f"a TiedGraph needs a FactorGraph, not {type(graph).__name__}")
        self.graph, self.ties = graph, list[Tie]()
        self.shape: tuple[int, ...] | None = None  # of an answer, if it is not flat

    @classmethod
    def grid(
        cls,
        features: ArrayLike,
        labels: int,
        edge_features: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> Self:
        """An image, with the weights "pixel" [F, K] and "edge" [K, K].

        Args:
            features: [H, W, F].
            edge_features: [H - 1, W, G] and [H, W - 1, G], which make "edge" [G, K, K].
        """
        if (pixels := real_array(features, "features")).ndim != 3:
            raise ModelError(f"features must be [H, W, F], not {pixels.shape}")
        tied = cls(FactorGraph())
        tied.shape = height, width = pixels.shape[:2]
        ids = tied.graph.add_variables(height * width, labels).reshape(height, width)
        tied.tie("pixel", ids.ravel(), pixels.reshape(ids.size, -1))
        pairs = np.stack([ids[:-1], ids[1:]], -1), np.stack([ids[:, :-1], ids[:, 1:]], -1)
        for scopes, given in zip(pairs, edge_features or (None, None), strict=True):
            if given is not None:
                if (given := real_array(given, "edge_features")).shape[:-1] != scopes.shape[:2]:
                    raise ModelError("edge_features must be [H - 1, W, G] and [H, W - 1, G]")
                given = given.reshape(-1, given.shape[-1])
            tied.tie("edge", scopes.reshape(-1, 2), given)
        return tied

    def tie(self, name: str, scopes: ArrayLike, features: ArrayLike | None = None) -> Self:
        """Add factors on `scopes` [m, arity] that share the weights of that name.

        With `features` [m, F], there is a table of weights for each feature.
        """
        with blaming(f"the factors {name!r}"):
            variables = self.graph.variables
            ids = scope_array(variables, scopes, "tie each size apart")
            if not len(ids):
                return self
            starts = np.arange(len(ids) + 1) * ids.shape[1]
            sizes = FactorStore().check_scopes(variables, starts, ids.ravel())
            values = None if features is None else real_array(features, "features").astype(float)
            if values is not None:
                if values.ndim != 2 or len(values) != len(ids):
                    raise ModelError(f"features must be [{len(ids)}, F], not {values.shape}")
                require_finite(values, "features")
            self.ties.append(Tie(name, ids, common_shape(sizes.reshape(ids.shape), 0), values))
        return self

    def relaxed(self, inference: str) -> Self:
        twin = copy.copy(self)
        if inference != "constrained":
            twin.graph = copy.copy(self.graph)
            twin.graph.constraints = Constraints()
        if inference == "local":
            twin.graph.store = FactorStore()
            twin.ties = [tie for tie in self.ties if len(tie.states) == 1]
        return twin

    def weighted(self, weights: Mapping[str, Floats]) -> FactorGraph:
        graph = copy.copy(self.graph)
        for tie in self.ties:
            if tie.name not in weights or weights[tie.name].shape != tie.shape:
                raise ModelError(f"the model has no weights {tie.name!r} of shape {tie.shape}")
            graph.add_factors(tie.scopes, log_potentials=tie.tables(weights[tie.name]))
        return graph


class TiedSolver(LocalSolver):
    """Keeps one graph's plan from one set of weights to the next. The trainer does the warning."""

    def __init__(self, tied: TiedGraph, options: Mapping[str, Any]) -> None:
        super().__init__(tied.graph, **{"threads": 1, **options})
        self.tied = tied
        # Where it is too wide to be exact, join graphs would take ten times as long as messages.
        self._sums: dict[str, Any] = {} if options else {"max_iterations": _MOST_ITERATIONS}

    def add_counts(
        self, weights: Mapping[str, Floats], evidence: Longs | None, counts: Mapping[str, Floats]
    ) -> Result:
        self.update(graph := self.tied.weighted(weights))
        first = self.tied.graph.factor_count
        found = self.marginals(evidence, factors=np.arange(first, graph.factor_count), **self._sums)
        for tie in self.tied.ties:
            assert found.factor_marginals is not None
            ids, first = np.arange(first, first + len(tie.scopes)), first + len(tie.scopes)
            counts[tie.name][...] += tie.counts(found.factor_marginals[ids])
        return found

    def _warn_of(self, result: Result, tol: float) -> None:
        pass


def named(weights: NDArray[Any], shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any]:
    """Views of a flat array."""
    bounds = np.cumsum([np.prod(shape) for shape in shapes.values()])
    parts = np.split(weights, bounds[:-1]) if shapes else []
    return {name: part.reshape(shapes[name]) for name, part in zip(shapes, parts, strict=True)}
