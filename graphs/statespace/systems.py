"""The three kinds of state-space model. In each, observation t is of state t, from t = 0."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..errors import ModelError
from .conditionals import Additive, Affine, Conditional, Curved, Function, Sampled
from .noise import noise_roots
from .series import Floats, finite_floats, observed_series


class System:
    """A first state, a transition from each state to the next, and an observation of each."""

    family: ClassVar = "systems"

    transition: Conditional
    observation: Conditional

    def draw_initial(self, rng: np.random.Generator, count: int) -> Floats:
        """[count, states]."""
        raise NotImplementedError

    def observed(self, observations: Any) -> Floats:
        """A row for each step, with NaN for what is missing."""
        series = observed_series(observations, self.observation.size)
        for part, least in (self.transition, len(series) - 1), (self.observation, len(series)):
            for keyword, length in part.lengths.items():
                if not least <= length <= len(series):
                    raise ModelError(
                        f"{keyword} has {length} steps, but {len(series)} observations need {least}"
                    )
        return series


class GaussianSystem(System):
    """The first state is Gaussian, and so is the noise that each step adds."""

    transition: Additive
    observation: Additive

    def __init__(self, mean: ArrayLike, covariance: ArrayLike) -> None:
        self.initial_mean = np.atleast_1d(finite_floats(mean, "initial_mean"))
        if self.initial_mean.ndim != 1 or not self.initial_mean.size:
            shape = list(self.initial_mean.shape)
            raise ModelError(f"initial_mean must be a vector, not of the shape {shape}")
        self.states = len(self.initial_mean)
        self.initial_root, *others = noise_roots(covariance, self.states, "initial_covariance")
        if others:
            raise ModelError("initial_covariance must be one matrix")

    def draw_initial(self, rng: np.random.Generator, count: int) -> Floats:
        noise: Floats = rng.standard_normal((count, self.states)) @ self.initial_root
        return self.initial_mean + noise

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.states} states, {self.observation.size} observed)"


class LinearSystem(GaussianSystem):
    """x[t+1] = F x[t] + b + N(0, Q), and y[t] = H x[t] + d + N(0, R).

    All but the initial values may have a first axis of steps. A covariance may be singular, and
    may be given as a vector of variances or as one variance.

    Args:
        transition: F, [n, n].
        transition_noise: Q, [n, n].
        transition_offset: b, [n]. For controls u [steps, k] that act through B, it is `u @ B.T`.
        observation: H, [m, n].
        observation_noise: R, [m, m].
        observation_offset: d, [m].
        initial_mean: of x[0], [n].
        initial_covariance: of x[0], [n, n].
    """

    transition: Affine
    observation: Affine

    def __init__(
        self,
        *,
        transition: ArrayLike,
        transition_noise: ArrayLike,
        observation: ArrayLike,
        observation_noise: ArrayLike,
        initial_mean: ArrayLike,
        initial_covariance: ArrayLike,
        transition_offset: ArrayLike | None = None,
        observation_offset: ArrayLike | None = None,
    ) -> None:
        super().__init__(initial_mean, initial_covariance)
        self.transition = Affine(
            "transition", self.states, transition, transition_noise, transition_offset
        )
        self.observation = Affine(
            "observation", self.states, observation, observation_noise, observation_offset
        )


class NonlinearSystem(GaussianSystem):
    """x[t+1] = f(x[t]) + N(0, Q), and y[t] = h(x[t]) + N(0, R). See also `LinearSystem`.

    Each function takes a state [n], and then the step t if it has a parameter for it.

    Args:
        transition: f, which returns [n].
        observation: h, which returns [m].
        transition_jacobian: returns [n, n]. By default it is found by differences.
        observation_jacobian: returns [m, n], likewise.
        observation_angles: the entries of an observation that are angles, in radians.
        vectorised: whether f and h instead take many states, [count, n], and return a row for each.
    """

    transition: Curved
    observation: Curved

    def __init__(
        self,
        *,
        transition: Function,
        transition_noise: ArrayLike,
        observation: Function,
        observation_noise: ArrayLike,
        initial_mean: ArrayLike,
        initial_covariance: ArrayLike,
        transition_jacobian: Function | None = None,
        observation_jacobian: Function | None = None,
        observation_angles: Sequence[int] | None = None,
        vectorised: bool = False,
    ) -> None:
        super().__init__(initial_mean, initial_covariance)
        moving = transition, transition_noise, transition_jacobian, None
        seeing = observation, observation_noise, observation_jacobian, observation_angles
        self.transition = Curved("transition", self.initial_mean, vectorised, *moving)
        self.observation = Curved("observation", self.initial_mean, vectorised, *seeing)


class SampledSystem(System):
    """Any distributions, for the particle filter. The functions take all particles, [count, n].

    Each but `initial` also takes the step t last, if it has a parameter for it.

    Args:
        initial: (rng, count) draws first states, [count, n].
        transition: (rng, x) draws a next state for each row of x.
        observation_log_density: (y, x) gives [count], for one observation y. A step that is all
            NaN is skipped, and one that is partly NaN is passed on.
        transition_log_density: (following, x) gives [count], row by row. The smoother is far
            better with it.
    """

    def __init__(
        self,
        *,
        initial: Function,
        transition: Function,
        observation_log_density: Function,
        transition_log_density: Function | None = None,
    ) -> None:
        if not all(map(callable, (initial, transition, observation_log_density))):
            raise ModelError("initial, transition and observation_log_density must be functions")
        self._initial = initial
        self.transition = Sampled("transition", transition, transition_log_density)
        self.observation = Sampled("observation", None, observation_log_density)

    def draw_initial(self, rng: np.random.Generator, count: int) -> Floats:
        x = finite_floats(self._initial(rng, count), "what initial returns")
        if x.ndim not in (1, 2) or len(x) != count or not x.size:
            raise ModelError(f"initial must return the shape [{count}, n], not {list(x.shape)}")
        return x.reshape(count, -1)
