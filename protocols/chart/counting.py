"""Counts trees exactly: the inside pass modulo several numbers, and Chinese remaindering."""

import math
from typing import NamedTuple

from ...graphs.compiling import with_methods
from ...graphs.errors import NoParse
from ...graphs.grammar.forest import Forest
from ...graphs.lanes import Lanes, Operand, multiply_add
from .chart import Chart, summed, usable

_LARGEST_MODULUS = 1 << 26  # a product of two residues is then exact in float64
_ROUNDER = 1.5 * 2**52  # adding this leaves no fraction


@with_methods
class Modular(NamedTuple):
    """Whole numbers as their residues nearest to 0."""

    modulus: float
    zero: float = 0.0
    one: float = 1.0

    def times(self, a: Lanes, b: Operand) -> Lanes:
        return a * b

    def add_product(self, total: Lanes, a: Lanes, b: Operand) -> Lanes:
        whole = multiply_add(a, b, total)
        quotient = multiply_add(whole, 1 / self.modulus, _ROUNDER) - _ROUNDER
        return multiply_add(quotient, -self.modulus, whole)


def count_trees(forest: Forest) -> int | float:
    uniform = forest.grammar.weighting.uniform
    if usable(forest, uniform.sums.endless):
        return math.inf
    try:
        log_count = summed(forest, False, uniform).log_score
    except NoParse:
        return 0
    count, product, modulus = 0, 1, _LARGEST_MODULUS
    while math.log(product) < log_count + 1:
        while math.gcd(modulus, product) > 1:
            modulus -= 1
        residue = int(Chart(forest, Modular(float(modulus)), uniform.sums.links).total)
        count += product * ((residue - count) * pow(product, -1, modulus) % modulus)
        product *= modulus
    return count
