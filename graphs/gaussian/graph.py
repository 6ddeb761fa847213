"""The model whose variables are real numbers or vectors, and whose factors are Gaussian."""

import copy
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import real_array, require, whole_number
from ..columns import Column
from ..errors import ModelError, blaming
from ..factors import Floats, Ints, Longs
from ..scopes import check_scopes, common_shape, scope_array
from ..variables import Variable, Variables
from .factors import GaussianFactors, entries_for
from .information import Sparse, factors_of, information, square, symmetric
from .measurements import finite_array, measured, require_room


class GaussianGraph:
    """Real variables, whose density is proportional to a product of Gaussian factors.

    Variables and factors are numbered from 0 as they are added. A factor's noise is exactly one of
    `sigma` (standard deviations), `covariance` and `precision`. Arrays are copied, and a call that
    fails adds nothing.

    Attributes:
        variables: their names. Its `states` are their dimensions.
        constant: the log of the product of the factors where every variable is 0.
    """

    family: ClassVar = "gaussian"

    _factors: GaussianFactors | None

    def __init__(self) -> None:
        self.variables, self.constant, self._entries = Variables(), 0.0, 0
        scopes, offsets = np.empty(0, np.int32), np.empty(0, np.int64)
        self._hold(np.zeros(1, np.int64), scopes, offsets, np.empty(0))

    @classmethod
    def from_information(
        cls,
        J: Any,
        h: ArrayLike | None = None,
        dims: ArrayLike = 1,
        names: Sequence[str] | None = None,
    ) -> Self:
        """The density exp(h.x - x.Jx / 2), whose mean solves J x = h.

        Args:
            J: symmetric, and sparse or dense.
            h: by default 0.
            dims: how many consecutive rows each variable has: one number, or one for each.
        """
        graph, matrix, sizes = cls(), square(J), _dims(dims)
        rows = matrix.shape[0]
        count = len(sizes) if sizes.ndim else rows // int(sizes)
        if sizes.sum() * (1 if sizes.ndim else count) != rows:
            raise ModelError(f"dims do not add up to the {rows:,} rows of J")
        vector = finite_array(0.0 if h is None else h, "h")
        if vector.ndim and (vector.size != rows or vector.shape[0] not in (1, rows, count)):
            raise ModelError(f"h must have a number for each of {rows:,} rows, not {vector.shape}")
        graph.add_variables(count, sizes, names)
        graph._hold(*factors_of(symmetric(matrix), vector.ravel(), graph.dims)[1:])
        return graph

    @classmethod
    def of(cls, factors: GaussianFactors, variables: Variables, constant: float = 0.0) -> Self:
        """From flat arrays that are known to be sound, which are not copied."""
        graph = cls()
        graph.add_variables(len(factors.dims), factors.dims)
        graph.variables, graph.constant = copy.copy(variables), constant
        graph._hold(*factors[1:])
        return graph

    def information(self) -> tuple[Sparse, Floats]:
        """J as a SciPy sparse array, and h. They have each variable's numbers in turn."""
        return information(self.factors)

    def replace(self, h: ArrayLike) -> GaussianGraph:
        """The density exp(h.x - x.Jx / 2) with this model's J and names."""
        twin = self.from_information(self.information()[0], h, self.dims)
        twin.variables = copy.copy(self.variables)
        return twin

    @property
    def dims(self) -> Ints:
        return self.variables.states

    @property
    def variable_count(self) -> int:
        return len(self.variables)

    @property
    def factor_count(self) -> int:
        return len(self._offsets)

    @property
    def factors(self) -> GaussianFactors:
        """The model as flat arrays. It is the same object until something is added."""
        if self._factors is None:
            columns = self._starts, self._scopes, self._offsets, self._numbers
            self._factors = GaussianFactors(self.dims, *(each.view() for each in columns))
        return self._factors

    def add_variable(self, name: str | None = None, dim: int = 1) -> int:
        """Add one variable that is `dim` numbers."""
        return int(self.add_variables(1, dim, None if name is None else [name])[0])

    def add_variables(
        self, count: int, dim: ArrayLike = 1, names: Sequence[str] | None = None
    ) -> Longs:
        """Add many, and return their ids. `dim` may also give a number for each."""
        count, dims = whole_number(count, "the number of variables", least=0), _dims(dim)
        if dims.shape not in ((), (count,)):
            raise ModelError(f"dim must be one number or {count:,}, not of shape {dims.shape}")
        entries = self._entries + int(entries_for(dims).sum()) * (1 if dims.ndim else count)
        require_room(0, entries)
        ids = self.variables.add(count, dims, names)
        self._entries, self._factors = entries, None
        return np.arange(ids.start, ids.stop)

    def add_factor(
        self, scope: Sequence[Variable], jacobian: ArrayLike, value: ArrayLike = 0.0, **noise: Any
    ) -> int:
        """Add N(value; jacobian @ x, noise), where x is the scope's variables end to end."""
        with blaming(f"factor {self.factor_count}"):
            ids = self.variables.ids(scope)
        return self.add_factors(ids[None], jacobian, value, **noise)[0]

    def add_factors(
        self,
        scopes: ArrayLike,
        jacobians: ArrayLike,
        values: ArrayLike = 0.0,
        *,
        sigma: ArrayLike | None = None,
        covariance: ArrayLike | None = None,
        precision: ArrayLike | None = None,
    ) -> range:
        """Add m measurements N(values; jacobians @ x, noise) of one shape, and return their ids.

        Args:
            scopes: [m, arity] ids or names. Each row's variables, end to end, are D numbers x.
            jacobians: [m, k, D], or [k, D] for all. With k = 1 also [m, D] or [D].
            values: [m, k], or [1, k] or one number for all. With k = 1 also [m].
            sigma: one number, [m], [k] or [m, k].
            covariance, precision: one number, [k, k] or [m, k, k]. With k = 1 also [m].
        """
        first, listed = self.factor_count, len(self._scopes)
        ids = scope_array(self.variables, scopes, "add each length in a call of its own")
        count, arity = ids.shape
        if not count:
            return range(first, first)
        if not arity:
            raise ModelError(f"factor {first} has no variables")
        starts = np.arange(count + 1) * arity
        sizes = check_scopes(self.variables, starts, ids.ravel(), first, listed)
        size = sum(common_shape(sizes.reshape(ids.shape), first))
        noise = {"sigma": sigma, "covariance": covariance, "precision": precision}
        with blaming(f"factor {first}" if count == 1 else f"factors from {first}"):
            entries, constant = measured(count, size, jacobians, values, **noise)
        self._starts.extend(listed + starts[1:], count)
        self._scopes.extend(ids.ravel(), ids.size)
        self._offsets.extend(len(self._numbers) + np.arange(len(entries)) * entries.shape[1], count)
        self._numbers.extend(entries.ravel(), entries.size)
        self.constant, self._factors = self.constant + constant, None
        return range(first, first + count)

    def add_prior(self, variable: Variable, mean: ArrayLike = 0.0, **noise: Any) -> int:
        """Add N(x; mean, noise) on one variable."""
        return self.add_priors([self.variables.id(variable)], mean, **noise)[0]

    def add_priors(
        self, variables: Sequence[Variable] | ArrayLike, means: ArrayLike = 0.0, **noise: Any
    ) -> range:
        """The same on many of one dimension. `means` are as the `values` of `add_factors`."""
        ids = self.variables.ids(variables).ravel()
        identity = np.eye(self.dims[ids[0]] if len(ids) else 0)
        return self.add_factors(ids, identity[None], means, **noise)

    def add_conditional(
        self,
        child: Variable,
        parents: Sequence[Variable] = (),
        weights: ArrayLike = (),
        offset: ArrayLike = 0.0,
        **noise: Any,
    ) -> int:
        """Add child = weights @ parents + offset + noise, which is one node of a Bayes net.

        `weights` is [the child's dim, the parents' dims added up], or one row of that.
        """
        with blaming(f"factor {self.factor_count}"):
            ids = np.append(self.variables.ids(parents), self.variables.id(child))
            shape = int(self.dims[ids[-1]]), int(self.dims[ids[:-1]].sum())
            given = finite_array(weights, "weights")
            if np.atleast_2d(given).shape != shape and (given.size or shape[1]):
                raise ModelError(f"weights must have shape {shape}, not {given.shape}")
        jacobian = np.hstack([-given.reshape(shape), np.eye(shape[0])])
        return self.add_factors(ids[None], jacobian, offset, **noise)[0]

    def __copy__(self) -> GaussianGraph:
        twin = GaussianGraph()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def __repr__(self) -> str:
        return f"GaussianGraph({self.variable_count:,} variables, {self.factor_count:,} factors)"

    def _hold(self, *arrays: Any) -> None:
        self._starts, self._scopes, self._offsets, self._numbers = map(Column, arrays)
        self._factors = None


def _dims(value: ArrayLike) -> Longs:
    dims = real_array(value, "dim")
    if dims.ndim > 1 or (dims.size and dims.dtype.kind not in "iu"):
        raise ModelError("a dimension must be a whole number, or one for each variable")
    require(dims > 0, dims, "dim", "it must be at least 1")
    require_room(int(dims.max(initial=0)), 0)
    return dims.astype(np.int64)
