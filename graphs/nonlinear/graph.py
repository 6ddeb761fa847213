"""The model whose variables are vectors or poses, and whose measurements are non-linear."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import whole_number
from ..columns import Column, runs, starts_of
from ..errors import ModelError, blaming
from ..factors import Flags, Floats, Ints, Longs
from ..gaussian.graph import GaussianGraph
from ..gaussian.measurements import finite_array, require_room
from ..scopes import check_scopes, common_shape, scope_array
from ..variables import Variable, Variables
from . import kinds
from .kinds import Batch
from .linearising import LeastSquares
from .losses import Loss
from .measurements import batch_of, rows_of

Ids = Variable | Sequence[Variable] | ArrayLike


class NonlinearGraph:
    """Vectors and poses in the plane (x, y, heading), with noisy measurements of them.

    Each call that adds factors takes their noise as one of `sigma`, `covariance` and `precision`,
    as `GaussianGraph.add_factors` does, and perhaps a robust `loss`. It returns their ids. A
    factor's energy is half its squared error in standard deviations, or the loss of that.
    Arrays are copied, and a call that fails adds nothing.
    """

    family: ClassVar = "nonlinear"

    def __init__(self) -> None:
        self.variables, self.factor_count = Variables(), 0
        self._poses, self._fixed = Column(np.empty(0, bool)), Column(np.empty(0, bool))
        self._initial, self._spans = Column(np.empty(0)), Column(np.zeros(1, np.int64))
        self._groups: dict[Any, list[Batch]] = {}

    @property
    def variable_count(self) -> int:
        return len(self.variables)

    @property
    def dims(self) -> Ints:
        return self.variables.states

    @property
    def spans(self) -> Longs:
        """Variable v has `initial[spans[v]:spans[v + 1]]`."""
        return self._spans.view()

    @property
    def initial(self) -> Floats:
        """All the initial values end to end, with NaN where none was given."""
        return self._initial.view()

    @property
    def started(self) -> Flags:
        return ~np.isnan(self.initial[self.spans[:-1]])

    @property
    def is_pose(self) -> Flags:
        return self._poses.view()

    @property
    def fixed(self) -> Flags:
        return self._fixed.view()

    @property
    def batches(self) -> list[Batch]:
        """The factors, with those of one kind, shape and loss together however they were added."""
        for group in self._groups.values():
            group[:] = [Batch.joined(group)]
        return [group[0] for group in self._groups.values()]

    def add_variables(
        self,
        count: int,
        dim: int = 1,
        names: Sequence[str] | None = None,
        initial: ArrayLike | None = None,
    ) -> Longs:
        """Add vectors, such as points, and return their ids. `initial` is [count, dim] or [dim]."""
        return self._add_alike(count, whole_number(dim, "dim", least=1), False, names, initial)

    def add_poses(
        self, count: int, names: Sequence[str] | None = None, initial: ArrayLike | None = None
    ) -> Longs:
        """Add poses, whose headings are in radians anticlockwise from the x axis."""
        return self._add_alike(count, 3, True, names, initial)

    def declare(self, dims: Ints, poses: Flags, names: Sequence[str] | None) -> Longs:
        """Add variables of mixed kinds, for a file's reader."""
        ids = self.variables.add(len(dims), dims, names)
        self._spans.extend(len(self._initial) + starts_of(dims)[1:], len(ids))
        self._initial.extend(np.nan, int(dims.sum()))
        self._poses.extend(poses, len(ids))
        self._fixed.extend(False, len(ids))
        return np.arange(ids.start, ids.stop)

    def set_initial(self, variables: Ids, values: ArrayLike) -> None:
        """Say where to start some variables of one dimension."""
        if len(ids := self.variables.ids(variables).ravel()):
            if np.ptp(dims := self.dims[ids]):
                raise ModelError("the variables have several dimensions; give each its own call")
            rows = rows_of(values, len(ids), int(dims[0]), "values")
            self.initial[runs(self.spans[ids], dims)] = rows.ravel()

    def fix(self, variables: Ids, values: ArrayLike | None = None) -> None:
        """Hold some variables, such as anchors, at those values or else at their initial ones."""
        ids = self.variables.ids(variables).ravel()
        if values is not None:
            self.set_initial(ids, values)
        elif (unset := np.isnan(self.initial[self.spans[ids]])).any():
            name = self.variables.name(int(ids[unset.argmax()]))
            raise ModelError(f"variable {name!r} has no value to be fixed at")
        self.fixed[ids] = True

    def add_priors(self, variables: Ids, means: ArrayLike, **noise: Any) -> range:
        """Measure variables directly. A pose's error is in the frame of its mean."""
        scopes, dims, poses = self._scopes(self.variables.ids(variables).ravel(), 1)
        kind = kinds.pose_prior if any(poses) else kinds.prior
        return self._add(kind, scopes, dims, means, sum(dims), noise)

    def add_relative_poses(self, pairs: ArrayLike, measured: ArrayLike, **noise: Any) -> range:
        """Measure, as [m, 3], each second pose in the frame of the first: odometry or a closure."""
        scopes, dims, poses = self._scopes(pairs, 2)
        self._require(scopes, all(poses), "two poses")
        return self._add(kinds.relative_pose, scopes, dims, measured, 3, noise)

    def add_sightings(self, pairs: ArrayLike, measured: ArrayLike, **noise: Any) -> range:
        """Measure, as [m, 2], a landmark ahead and to the left of a pose, which comes first."""
        scopes, dims, poses = self._scopes(pairs, 2)
        self._require(scopes, (dims, poses) == ((3, 2), (True, False)), "a pose and a 2D point")
        return self._add(kinds.sighting, scopes, dims, measured, 2, noise)

    def add_ranges(self, pairs: ArrayLike, distances: ArrayLike, **noise: Any) -> range:
        """Measure the distances within pairs of points or poses. An anchor is a fixed point.

        A distance that noise has made negative counts as 0.
        """
        scopes, dims, poses = self._scopes(pairs, 2)
        spaces = {dim - pose for dim, pose in zip(dims, poses, strict=True)}
        self._require(scopes, len(spaces) == 1, "two positions of one dimension")
        kind = kinds.ground_distance if any(poses) else kinds.distance
        lengths = np.maximum(finite_array(distances, "the distances"), 0)
        return self._add(kind, scopes, dims, lengths, 1, noise)

    def add_factors(
        self,
        scopes: ArrayLike,
        function: Callable[..., ArrayLike],
        measured: ArrayLike,
        *,
        jacobian: Callable[..., Sequence[ArrayLike]] | None = None,
        angles: ArrayLike = (),
        **noise: Any,
    ) -> range:
        """Add m measurements that a function of your own predicts.

        Args:
            scopes: [m, arity] ids or names.
            function: takes an [m, dim] array for each column of `scopes`, and returns [m, k].
            measured: [m, k], or [m] if k is 1.
            jacobian: takes the same, and returns an [m, k, dim] for each. Default: differences.
            angles: which of the k are angles, whose errors are taken around the circle.
        """
        ids, dims, _ = self._scopes(scopes, None)
        values = finite_array(measured, "measured")
        rows = values.shape[-1] if values.ndim > (len(ids) != 1) else 1
        kind = kinds.Custom.checked(function, jacobian, angles, rows)
        return self._add(kind, ids, dims, values, rows, noise)

    def with_initial(self, values: ArrayLike) -> NonlinearGraph:
        """A copy that starts from those values of all its variables, such as a result's `mean`."""
        twin = copy.copy(self)
        twin.initial[:] = self._vector(values)
        return twin

    def with_loss(self, loss: Loss | None) -> NonlinearGraph:
        """A copy with that loss on all factors but priors and odometry, which get none.

        Odometry is the relative poses between consecutive ids.
        """
        twin = copy.copy(self)
        twin._groups = {}
        for batch in self.batches:
            trusted = batch.odometry | (batch.kind in kinds.PRIORS)
            twin._keep(batch.take(trusted)._replace(loss=None))
            twin._keep(batch.take(~trusted)._replace(loss=Loss.checked(loss)))
        return twin

    def energy(self, at: ArrayLike | None = None) -> float:
        """At those values of all the variables, or else at the initial ones."""
        return self.least_squares().finite_at(self._vector(at), "those values").energy

    def errors(self, at: ArrayLike | None = None) -> Floats:
        """Each factor's error in standard deviations, by id. It shows which are outliers."""
        model, errors = self.least_squares(), np.empty(self.factor_count)
        point = model.finite_at(self._vector(at), "those values")
        for batch, terms in zip(model.batches, point.terms, strict=True):
            errors[batch.ids] = np.sqrt(terms.squares)
        return errors

    def linearised(self, at: ArrayLike | None = None) -> GaussianGraph:
        """The Gauss-Newton model of the *step* from there, with the same variables.

        A fixed variable is cut off from the rest, and has a standard normal for its step.
        """
        model = self.least_squares()
        point = model.finite_at(self._vector(at), "those values")
        return GaussianGraph.of(model.linearised(point).factors, self.variables, -point.energy)

    def least_squares(self) -> LeastSquares:
        return LeastSquares(self.dims, self.is_pose, self.fixed, self.batches)

    def __copy__(self) -> NonlinearGraph:
        twin = NonlinearGraph()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        twin._fixed, twin._initial = Column(self.fixed.copy()), Column(self.initial.copy())
        twin._groups = {key: group.copy() for key, group in self._groups.items()}
        return twin

    def __repr__(self) -> str:
        return f"NonlinearGraph({self.variable_count:,} variables, {self.factor_count:,} factors)"

    def _add_alike(
        self, count: int, dim: int, pose: bool, names: Any, initial: ArrayLike | None
    ) -> Longs:
        count = whole_number(count, "the number of variables", least=0)
        require_room(dim, (len(self._initial) + count * dim) * (dim + 3) // 2)
        rows = None if initial is None else rows_of(initial, count, dim, "initial")
        ids = self.declare(np.full(count, dim, np.int32), np.full(count, pose), names)
        if rows is not None:
            self.set_initial(ids, rows)
        return ids

    def _scopes(self, scopes: Any, arity: int | None) -> tuple[Longs, Any, Any]:
        """Checked ids, the dimension of each column, and whether it holds poses."""
        ids = scope_array(self.variables, scopes, "add each length in a call of its own")
        if not len(ids):
            return ids, (), ()
        ids = ids.T if arity == 2 and np.shape(scopes) == (2,) else ids
        if ids.shape[1] != (arity or max(ids.shape[1], 1)):
            raise ModelError(f"the scopes must be [m, {arity or 'arity'}], not {ids.shape}")
        first, starts = self.factor_count, np.arange(len(ids) + 1) * ids.shape[1]
        sizes = check_scopes(self.variables, starts, ids.ravel(), first, 0)
        dims, poses = common_shape(sizes.reshape(ids.shape), first), self.is_pose[ids]
        if (mixed := poses != poses[0]).any():
            other = first + mixed.any(1).argmax()
            raise ModelError(f"factors {first} and {other} differ in which variables are poses")
        return ids, dims, tuple(poses[0].tolist())

    def _require(self, scopes: Longs, holds: bool, wanted: str) -> None:
        if len(scopes) and not holds:
            names = " and ".join(repr(self.variables.name(v)) for v in scopes[0].tolist())
            raise ModelError(f"factor {self.factor_count} needs {wanted}, which {names} are not")

    def _add(
        self, kind: kinds.Kind, scopes: Longs, dims: Any, measured: Any, rows: int, noise: Any
    ) -> range:
        ids = range(self.factor_count, self.factor_count + len(scopes))
        if ids:
            with blaming(f"factor {ids[0]}" if len(ids) == 1 else f"factors from {ids[0]}"):
                self._keep(batch_of(kind, dims, ids, scopes, measured, rows, **noise))
        self.factor_count = ids.stop
        return ids

    def _keep(self, batch: Batch) -> None:
        if len(batch.ids):
            self._groups.setdefault((batch.kind, batch.dims, batch.loss), []).append(batch)

    def _vector(self, values: ArrayLike | None) -> Floats:
        if values is None:
            if not (started := self.started).all():
                name = self.variables.name(int(started.argmin()))
                raise ModelError(f"variable {name!r} has no initial value, so give all the values")
            return self.initial.copy()
        array = finite_array(values, "the values")
        if array.size != len(self.initial) or array.shape[:1] not in (
            (array.size,),
            self.dims.shape,
        ):
            raise ModelError(
                f"the values must be {len(self.initial):,} numbers, a variable after another; "
                f"their shape is {array.shape}"
            )
        return array.flatten()
