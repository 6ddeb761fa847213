"""The three arithmetics that messages are computed in, on lanes of either precision or on scalars.

|             | a value is        | add                  | times | used for                      |
|-------------|-------------------|----------------------|-------|-------------------------------|
| `MinSum`    | a cost            | min                  | +     | the most probable assignment  |
| `Scaled`    | a probability     | +                    | *     | marginals, gentle couplings   |
| `LogDomain` | a cost            | -ln(e^-a + e^-b)     | +     | marginals, any couplings      |

`zero` and `one` are the identities; `inverse(total)` is the factor that normalises by a total,
and leaves zeros alone if the total is itself zero; `from_cost` and `to_cost` convert from and to
costs; `complement(cost)` is the value of 1 - e^-cost; `is_below` compares values as probabilities;
`change` is one term of the residual.
"""

import math
import sys
from typing import NamedTuple

from ..graphs.compiling import inlined, with_methods
from ..graphs.lanes import Lanes, Mask, Operand, is_double, maximum, minimum, multiply_add, where
from .elementary import exp, log, smallest, soft_minimum

INFINITY = math.inf
# Finite costs stop here, so that overflow can never forge a hard zero.
LARGEST_COST = 1e34
_LARGEST_DOUBLE = sys.float_info.max

# With couplings up to this cost, the four messages into a pixel span at most e^64. What
# underflows, below e^-87 of a pixel's best label, then stays under float32 precision.
LARGEST_SCALED_COUPLING = 16.0


def noise_within(tol: float) -> float:
    """Changes up to this are float32 rounding, and must not add up to look like more."""
    return min(2.0**-22, tol / 4)


@inlined
def _cost_inverse(total: Lanes) -> Lanes:
    return 0.0 - minimum(total, _LARGEST_DOUBLE if is_double(total) else 16 * LARGEST_COST)


@inlined
def _cost_change(old: Lanes, new: Lanes, unit: float) -> Lanes:
    # Two infinities give NaN, which the caller's `maximum` passes over.
    return abs(new - old) / minimum(maximum(abs(old), unit), LARGEST_COST)


@inlined
def saturate(cost: Lanes) -> Lanes:
    return where(cost < INFINITY, minimum(cost, LARGEST_COST), cost)


@with_methods
class MinSum(NamedTuple):
    unit: float = 1.0
    zero: float = INFINITY
    one: float = 0.0

    def add(self, a: Lanes, b: Lanes) -> Lanes:
        return minimum(a, b)

    def times(self, a: Lanes, b: Operand) -> Lanes:
        return a + b

    def add_product(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return minimum(total, a + b)

    def inverse(self, total: Lanes) -> Lanes:
        return _cost_inverse(total)

    def is_below(self, a: Lanes, b: Lanes) -> Mask:
        return a > b

    def from_cost(self, cost: Lanes) -> Lanes:
        return cost

    def to_cost(self, value: Lanes) -> Lanes:
        return value

    def probability(self, value: Lanes) -> Lanes:
        return exp(0.0 - value)

    def change(self, old: Lanes, new: Lanes) -> Lanes:
        return _cost_change(old, new, self.unit)


@with_methods
class Scaled(NamedTuple):
    zero: float = 0.0
    one: float = 1.0

    def add(self, a: Lanes, b: Lanes) -> Lanes:
        return a + b

    def times(self, a: Lanes, b: Operand) -> Lanes:
        return a * b

    def add_product(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return multiply_add(a, b, total)

    def inverse(self, total: Lanes) -> Lanes:
        return 1.0 / maximum(total, smallest(total))

    def is_below(self, a: Lanes, b: Lanes) -> Mask:
        return a < b

    def from_cost(self, cost: Lanes) -> Lanes:
        return exp(0.0 - cost)

    def to_cost(self, value: Lanes) -> Lanes:
        return where(value < smallest(value), INFINITY, 0.0 - log(value))

    def probability(self, value: Lanes) -> Lanes:
        return value

    def complement(self, cost: Lanes) -> Lanes:
        return 1.0 - exp(0.0 - cost)

    def change(self, old: Lanes, new: Lanes) -> Lanes:
        return abs(new - old) / old


@with_methods
class LogDomain(NamedTuple):
    unit: float = 1.0
    zero: float = INFINITY
    one: float = 0.0

    def add(self, a: Lanes, b: Lanes) -> Lanes:
        return soft_minimum(a, b)

    def times(self, a: Lanes, b: Operand) -> Lanes:
        return a + b

    def add_product(self, total: Lanes, a: Lanes, b: Lanes) -> Lanes:
        return soft_minimum(total, a + b)

    def inverse(self, total: Lanes) -> Lanes:
        return _cost_inverse(total)

    def is_below(self, a: Lanes, b: Lanes) -> Mask:
        return a > b

    def from_cost(self, cost: Lanes) -> Lanes:
        return cost

    def to_cost(self, value: Lanes) -> Lanes:
        return value

    def probability(self, value: Lanes) -> Lanes:
        return exp(0.0 - value)

    def complement(self, cost: Lanes) -> Lanes:
        return SCALED.to_cost(SCALED.complement(cost))

    def change(self, old: Lanes, new: Lanes) -> Lanes:
        return _cost_change(old, new, self.unit)


SCALED = Scaled()
Semiring = MinSum | Scaled | LogDomain
