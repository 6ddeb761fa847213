"""What every verb returns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..graphs.partitions import Partition
from ..protocols.gibbs.mixing import Mixing
from .answers import FactorMarginals, Marginals
from .display import Block, Shown
from .gaussian.answers import GaussianMarginals, Normal
from .methods import FILTERS
from .network.history import History
from .summaries import summary
from .trace import Check, Course

if TYPE_CHECKING:
    from ..graphs.grammar.trees import ParseTree


class Component(NamedTuple):
    """A connected part of the model, once the observed variables are taken out."""

    size: int  # variables
    width: int  # an upper bound on its treewidth
    method: str


class Components(Sequence[Component]):
    """Held as arrays, since there may be millions. The first `wide` have the `method`."""

    def __init__(self, sizes: NDArray[Any], widths: NDArray[Any], wide: int, method: str) -> None:
        self.sizes, self.widths, self.wide, self._method = sizes, widths, wide, method

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: Any) -> Any:
        i = range(len(self))[index]
        if isinstance(i, range):
            return tuple(self[each] for each in i)
        method = self._method if i < self.wide else "exact"
        return Component(int(self.sizes[i]), int(self.widths[i]), method)

    def __repr__(self) -> str:
        return (
            f"[{', '.join(map(repr, self[:6]))}{f', ... {len(self):,} in all' * (len(self) > 6)}]"
        )


@dataclass(frozen=True, repr=False, eq=False)
class Result(Shown):
    """An answer, and how far it can be trusted. What does not apply is None.

    Attributes:
        exact: True only for a proved answer.
        converged: whether the residual fell to `tol`, which alone does not make an answer exact.
            An exact answer counts as converged.
        residual: the largest relative change of a message entry in the last iteration; for
            marginals, in the iteration that they are from.
        trouble: "oscillating" or "stalled", if that is why it did not converge. For "gibbs",
            "unmixed", "stuck" or "too few starts". For "particle", "collapsed". On a network
            also "diverging", "improper" or "cut off". On a Gaussian graph also "ill-conditioned",
            "perhaps singular" or "improper beliefs". On a latent chain, "unproved".
        effective_samples: how many even particles each step's answer is worth.
        mixing: how well the chains of "gibbs" agree. Its `error` is then the residual.
        trace: a `Check` for each time that the driver looked.
        partition: how the work was divided among shards.
        resumed_from: the iteration of the checkpoint that it last continued from.
        recoveries: each loss of workers that it outlived.
        interrupted: whether Ctrl-C ended it; such a result comes with `Interrupted`.
        marginals: by variable, or [H, W, K] for a grid.
        factor_marginals: by factor id.
        joint: probabilities, with an axis for each variable asked for.
        assignment: a state for each variable, or [H, W] labels for a grid.
        samples: assignments, along a new first axis.
        assignments: those of `top_k` likewise, best first, with their `energies`.
        max_marginals: like `marginals`, the log score of the best assignment with each state.
        counts: for each array that scores a chain or forest, the gradient of log Z by its logs.
        decoder: the one that chose the assignment, if it did not seek the most probable.
        tree, trees: for a forest, in place of `assignment`, and of `assignments` or `samples`.
        count: of a forest's trees, or inf if a cycle of unary rules makes them endless.
        segment_starts: where a semi-Markov chain's segments begin, in the shape of its paths.
        batch: each chain's own result. The whole has their sums, and lists of their arrays.
        history: on a `Network`, each node's estimates and traffic over time.
        stopped_by: "time_limit", "memory", "max_iterations", "gap" or "Ctrl-C", if
            that left the answer unproved.
        energy: of the assignment, summed in float64 from the model's own numbers.
        log_z: the natural log of the partition function; if not exact, its Bethe estimate.
        log_z_bounds: what it surely lies between, if it is exact or from a join graph.
        mean, variance: of a Gaussian graph: [n] for scalars, [n, dim] for vectors of one dimension,
            and otherwise end to end. Its `marginals` and `joint` are each a `Normal`, and its
            `residual` is that of J mean = h.
    """

    exact: bool
    converged: bool
    components: Sequence[Component]
    residual: float | None = None
    iterations: int | None = None
    trouble: str | None = None
    trace: tuple[Check, ...] = ()
    partition: Partition | None = None
    resumed_from: int | None = None
    recoveries: tuple[str, ...] = ()
    interrupted: bool = False
    marginals: Marginals | GaussianMarginals | NDArray[np.floating] | None = None
    factor_marginals: FactorMarginals | None = None
    joint: NDArray[np.float64] | Normal | None = None
    assignment: NDArray[Any] | None = None
    samples: NDArray[Any] | None = None
    energy: float | None = None
    lower_bound: float | None = None
    log_z: float | None = None
    log_z_bounds: tuple[float, float] | None = None
    mean: NDArray[np.float64] | None = None
    variance: NDArray[np.float64] | None = None
    covariance: NDArray[np.float64] | None = None
    mixing: Mixing | None = None
    assignments: NDArray[np.int32] | None = None
    energies: NDArray[np.float64] | None = None
    stopped_by: str | None = None
    history: History | None = None
    effective_samples: NDArray[np.float64] | None = None
    max_marginals: NDArray[np.float64] | None = None
    entropy: float | None = None
    counts: Mapping[str, NDArray[np.float64]] | None = None
    decoder: str | None = None
    segment_starts: NDArray[np.bool_] | None = None
    batch: Sequence[Result] | None = None
    tree: ParseTree | None = None
    trees: tuple[ParseTree, ...] | None = None
    count: int | float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.marginals, Marginals):  # which are often printed alone
            doubt = "approximate" + ", not converged" * (not self.converged)
            self.marginals.standing = "exact" if self.exact else doubt

    @classmethod
    def of(cls, components: Sequence[Component], course: Course, **answers: Any) -> Result:
        if course.exact:
            log_z, answers["lower_bound"] = answers.get("log_z"), answers.get("energy")
            answers["log_z_bounds"] = None if log_z is None else (log_z, log_z)
        elif course.trace:
            answers["lower_bound"] = course.trace[-1].bound
        iterations = course.trace[-1].iterations if course.trace else None
        return cls(components=components, iterations=iterations, **course._asdict() | answers)

    @property
    def log_score(self) -> float | None:
        return None if self.energy is None else 0.0 - self.energy

    @property
    def gap(self) -> float | None:
        """The most by which the energy can be above the least, relative to its size."""
        if self.energy is None or self.lower_bound is None:
            return None
        return relative_gap(self.energy, self.lower_bound)

    @property
    def status(self) -> str:
        """One line on what is exact and what converged."""
        return self._standing() + (f"; {self.history}" if self.history else "")

    def _standing(self) -> str:
        if self.exact:
            return "exact"
        if self.decoder:
            return f"approximate, by the {self.decoder!r} decoder"
        if (sizes := self.effective_samples) is not None:
            least = f"{sizes.min():,.0f} effective particles at step {sizes.argmin()}"
            return f"approximate, {'collapsed to' if self.trouble else 'with as few as'} {least}"
        if self.components and (method := self.components[0].method) in FILTERS:
            return f"approximate, by the {method} Kalman filter"
        if self.iterations is None and self.lower_bound is not None:
            why = f" (stopped by {self.stopped_by})" if self.stopped_by else ""
            return f"approximate, not proved best; the lower bound is {self.lower_bound:.10g}{why}"
        parts, share = self.components, "" if self.gap is None else f"; gap {self.gap:.3%}"
        if self.log_z_bounds:
            share += "; ln Z is between {:.10g} and {:.10g}".format(*self.log_z_bounds)
        if isinstance(parts, Components) and parts.wide < len(parts):
            share += f"; exact in {len(parts) - parts.wide:,} of {len(parts):,} components"
        if isinstance(self.marginals, GaussianMarginals):
            share += "; the variances are only estimates"
        # With a bound, it is that bound's rise, which the first checks cannot know.
        unmeasured = self.residual is None or (self.residual == math.inf and self.gap is not None)
        residual = None if unmeasured else f"residual {self.residual:.2g}"
        notes = ", ".join(map(str, filter(None, [self.mixing or residual, self.trouble])))
        return (
            f"approximate, {'converged' if self.converged else 'not converged'} after "
            f"{self.iterations} iteration{'s' * (self.iterations != 1)}"
            f"{f' ({notes})' * bool(notes)}{share}"
        )

    def to_dict(self) -> dict[str, Any]:
        """The fields as plain numbers, lists and dictionaries."""
        names = [*(field.name for field in fields(self)), "log_score", "gap"]
        return {name: plain(getattr(self, name)) for name in names}

    def _blocks(self) -> Iterator[Block]:
        return summary(self)

    def __repr__(self) -> str:
        values = {"energy": self.energy, "log_z": self.log_z}
        shown = [f"{name}={value:.10g}" for name, value in values.items() if value is not None]
        return f"Result({', '.join([*shown, self.status])})"


def relative_gap(upper: float, lower: float) -> float:
    if upper == math.inf or lower == -math.inf:
        return math.inf
    return (upper - lower) / max(abs(upper), abs(lower)) if upper > lower else 0.0


def plain(value: Any) -> Any:
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if hasattr(value, "_asdict"):
        return {name: plain(item) for name, item in value._asdict().items()}
    if isinstance(value, Mapping):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray) else value
