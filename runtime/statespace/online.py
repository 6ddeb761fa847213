"""Filtering as the observations arrive."""

import math
import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...graphs.errors import ConvergenceWarning, ModelError
from ...graphs.statespace.series import Floats, observed_step
from ...graphs.statespace.systems import System
from ...protocols.statespace.belief import GaussianBelief
from ...protocols.statespace.particles import Cloud
from ..methods import require_only
from ..options import Options
from ..plan import require_memory
from ..site import allowance
from . import choice


class Filter:
    """The belief in a system's current state, which starts as its initial one.

    Call `update` for each observation of a state, and `predict` to move to the next. Its memory
    does not grow. The keyword arguments are the `Options` of the method.

    Attributes:
        step: the number of the current state, from 0.
        log_z: the log likelihood of all the observations so far.
        exact: whether the belief is, which needs a `LinearSystem`.
        trouble: "collapsed" from the first time that particles have.
    """

    def __init__(self, system: System, **options: Any) -> None:
        if not isinstance(system, System):
            kind = type(system).__name__
            raise ModelError(
                f"a Filter is for a state-space model, not {kind}; see also ChainFilter"
            )
        self._options = chosen = choice.chosen_for(system, Options().changed(options), "filtered")
        require_only(chosen, "particles sigma_points tol", "a Filter", "method memory seed threads")
        self.system, self.exact = system, choice.is_exact(system, chosen)
        self.step, self.log_z = 0, 0.0
        self.trouble: str | None = None
        self._belief: Cloud | GaussianBelief
        if chosen.method == "particle":
            needed = choice.cloud_bytes(system, chosen)
            require_memory(needed, "the Filter", allowance(chosen, needed))
            self._belief = choice.new_cloud(system, chosen, np.random.default_rng(chosen.seed))
        else:
            self._belief = choice.gaussian_belief(system, chosen, smoothing=False)

    @property
    def mean(self) -> Floats:
        return self._belief.mean

    @property
    def covariance(self) -> Floats:
        return self._belief.covariance

    @property
    def variance(self) -> Floats:
        return self.covariance.diagonal()

    @property
    def particles(self) -> tuple[Floats, Floats] | None:
        """Their states [count, n] and weights, for that method."""
        if not isinstance(self._belief, Cloud):
            return None
        return self._belief.now.states.copy(), self._belief.now.weights.copy()

    @property
    def effective_samples(self) -> float | None:
        return self._belief.effective_samples if isinstance(self._belief, Cloud) else None

    def predict(self, **changes: Any) -> None:
        """Move to the next state. The system's `transition...` keywords change this step alone."""
        self._belief.predict(self.system.transition.at(self.step, changes), self.step)
        self.step += 1

    def update(self, y: ArrayLike | None, **changes: Any) -> float:
        """Observe the current state, and return the log likelihood of that.

        The system's `observation...` keywords describe another sensor, for this call alone.
        After an error the belief is as it was.
        """
        part = self.system.observation.at(self.step, changes)
        if y is None:
            return 0.0
        gain = self._belief.update(part, observed_step(y, part.size), self.step)
        choice.require_possible(gain, self.step, self._options)
        self.log_z += gain
        if not self.trouble and (self.effective_samples or math.inf) < choice.COLLAPSED:
            self.trouble = "collapsed"
            text = f"the particles have collapsed at step {self.step}; use more"
            warnings.warn(text, ConvergenceWarning, stacklevel=2)
        return gain
