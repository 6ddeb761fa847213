"""What is asked of a model."""

from typing import NamedTuple

import numpy as np

from ...graphs.factors import Factors, Flags, Longs

NOTHING = np.empty(0, np.int64)


class Question(NamedTuple):
    """By default, log Z and the marginals of all variables."""

    maximise: bool = False
    variables: Longs | None = None  # whose marginals are wanted, if not all
    factors: Longs = NOTHING  # likewise, sorted
    samples: int = 0

    @property
    def wants_marginals(self) -> bool:
        return self.variables is None or len(self.variables) > 0

    @property
    def verb(self) -> str:
        if self.maximise or self.samples:
            return "most_probable" if self.maximise else "sample"
        return "marginals" if self.wants_marginals else "log_partition"

    def needed(self, factors: Factors) -> Flags | None:
        """The variables that the answer is about, or None for all."""
        if self.variables is None:
            return None
        needed = np.zeros(len(factors.states), bool)
        needed[self.variables] = True
        if len(self.factors):
            needed[factors.take(self.factors).variables] = True
        return needed

    def has_the_form_of(self, other: Question) -> bool:
        """Whether one junction tree is laid out alike for both."""
        return self.maximise == other.maximise and np.array_equal(self.factors, other.factors)
