"""What every verb returns."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Component(NamedTuple):
    """A part of the model that was solved by one method."""

    size: int  # variables
    width: int  # an upper bound on its treewidth
    method: str


class Check(NamedTuple):
    """One convergence check."""

    iterations: int
    residual: float
    seconds: float  # since the solve began


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """An answer, and how far it can be trusted. What does not apply is None.

    Attributes:
        exact: True only for a proved answer.
        converged: whether the residual fell to `tol`. That alone does not make an answer exact.
        residual: the largest relative change of a message entry in the last iteration.
        marginals: [H, W, K] probabilities.
        assignment: [H, W] labels.
        energy: of the assignment, summed in float64 from the model's own numbers.
        log_z: the Bethe estimate of the natural log of the partition function.
    """

    exact: bool
    converged: bool
    residual: float
    iterations: int
    components: tuple[Component, ...]
    trace: tuple[Check, ...]
    marginals: NDArray[np.float32] | None = None
    assignment: NDArray[np.int32] | None = None
    energy: float | None = None
    lower_bound: float | None = None
    log_z: float | None = None
    log_z_bounds: tuple[float, float] | None = None
    mean: NDArray[np.float64] | None = None
    variance: NDArray[np.float64] | None = None

    @property
    def log_score(self) -> float | None:
        return None if self.energy is None else -self.energy

    @property
    def status(self) -> str:
        """One line on what is exact and what converged."""
        return (
            f"{'exact' if self.exact else 'approximate'}, "
            f"{'converged' if self.converged else 'not converged'} after {self.iterations} "
            f"iteration{'s' * (self.iterations != 1)} (residual {self.residual:.2g})"
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain numbers, lists and dictionaries."""

        def plain(value: Any) -> Any:
            if isinstance(value, tuple):
                return [item._asdict() if hasattr(item, "_asdict") else item for item in value]
            return value.tolist() if isinstance(value, np.ndarray) else value

        names = [*(field.name for field in fields(self)), "log_score"]
        return {name: plain(getattr(self, name)) for name in names}

    def __repr__(self) -> str:
        values = {"energy": self.energy, "log_z": self.log_z}
        shown = [f"{name}={value:.10g}" for name, value in values.items() if value is not None]
        return f"Result({', '.join([*shown, self.status])})"
