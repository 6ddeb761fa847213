"""A circuit as rows, and the rows that are added when a solution proves to have cheated.

A program may admit more than its model does, or charge less, but never the reverse. So its bound is
always a true one, and a solution that the model agrees with is the model's best.
"""

import numpy as np

from ...graphs.constraints import Circuit
from ...graphs.expressions import Terms
from ...graphs.factors import Flags, Floats, Ints, Longs, energy_of
from ..problem import Problem
from .encoding import Doubtful
from .program import Program

# HiGHS can lose solutions among large or fractional weights, so it gets them as digits.
_DIGITS, _BITS = 3, 12
_BASE = 1 << _BITS
_ROUNDING = 2.0**-46


class Wiring:
    """Gives each gate a column, and rows that hold it to the value of its test."""

    def __init__(self, program: Program, circuit: Circuit) -> None:
        self._program, self._circuit = program, circuit
        terms, constants = circuit.terms, circuit.constants
        self._gates = program.add_columns(np.zeros(len(constants)), whole=True)
        self.required: Longs = self._gates[circuit.required]
        self._inputs = terms.atoms.copy()
        self._inputs[terms.atoms < 0] = self._gates[~terms.atoms[terms.atoms < 0]]
        whole = (terms.sums(terms.weights % 1) == 0) & (constants % 1 == 0)
        self._imply(True, terms.weights, -constants, whole)
        self._imply(False, -terms.weights, constants + whole, whole)

    def _imply(self, value: bool, weights: Floats, least: Floats, whole: Flags) -> None:
        """Where a gate has this value, its row of `weights` sums to at least `least`.

        Over inputs that are negated where their weight is negative, that is sum(w * input) >= need.
        No w has to exceed the need, and rounding one up only admits more.
        """
        terms, row = self._circuit.terms, self._circuit.terms.rows
        need = np.maximum(least - terms.sums(np.minimum(weights, 0)), 0)
        sizes, largest = np.minimum(np.abs(weights), need[row]), np.zeros(len(need))
        np.maximum.at(largest, row, sizes)
        need = np.minimum(need, np.where(largest > 0, 2 * terms.sums(sizes), 1))  # as hopeless
        small = (whole & (largest <= _BASE)) | (largest == 0)
        shift = np.where(small, 0, _DIGITS * _BITS - np.frexp(largest)[1])
        sizes, need = np.ceil(np.ldexp(sizes, shift[row])), np.ceil(np.ldexp(need, shift))
        signed = Terms(terms.starts, self._inputs, np.sign(weights) * sizes)
        for ids, digits in (np.flatnonzero(small), 1), (np.flatnonzero(~small), _DIGITS):
            self._subtract(signed.take(ids), need[ids], self._gates[ids], value, digits)

    def _subtract(self, terms: Terms, need: Floats, gates: Longs, value: bool, digits: int) -> None:
        """Long subtraction of the need from the sum, with a row for each digit.

        Each is sum(digit * input) - the need's digit + carry in >= base * carry out, and the need
        counts only where the gate has the value. A carry is at least -1, so its column is 1 more.
        """
        program, sizes, carry = self._program, np.abs(terms.weights), None
        for left in reversed(range(digits)):
            sizes, digit = np.divmod(sizes, _BASE if left else np.inf)
            need, due = np.divmod(need, _BASE if left else np.inf)
            low = due * (not value) - terms.sums(digit * (terms.weights < 0))
            rows = program.add_rows(
                need.shape, low + (carry is not None) - _BASE * bool(left), np.inf
            )
            program.put(rows[terms.rows], terms.atoms, np.sign(terms.weights) * digit)
            program.put(rows, gates, -due if value else due)
            if carry is not None:
                program.put(rows, carry, 1)
            if left:
                carry = program.add_columns(np.zeros(len(need)), True, np.diff(terms.starts) + 1)
                program.put(rows, carry, -_BASE)

    def correct(self, values: Floats) -> bool:
        """Forbid each gate that is wrong to be so on the same inputs. Returns whether any was."""
        terms, on = self._circuit.terms, values > 0.5
        truth = terms.sums(terms.weights * on[self._inputs]) + self._circuit.constants >= 0
        wrong = np.flatnonzero(truth != on[self._gates])
        own = terms._replace(atoms=self._inputs).take(wrong)
        # An input excuses the gate only by changing in the direction that would flip its test.
        helps = (
            np.where(on[own.atoms], -own.weights, own.weights) * (1 - 2 * truth[wrong])[own.rows]
        )
        signs = np.where(on[own.atoms], -1, 1) * (helps > 0)
        rows = self._program.add_rows(wrong.shape, truth[wrong] - own.sums(signs < 0), np.inf)
        self._program.put(rows[own.rows], own.atoms, signs)
        self._program.put(rows, self._gates[wrong], np.where(truth[wrong], 1, -1))
        return len(wrong) > 0


def charge_in_full(
    program: Program, problem: Problem, doubtful: list[Doubtful], values: Floats, assignment: Ints
) -> float:
    """Make each ambiguous trellis cost its due under this assignment. Returns what was unpaid."""
    unpaid = 0.0
    for i, each in enumerate(doubtful):
        only, used = problem.factors.take(np.array([each.factor])), values[each.columns] > 0
        paid = program.costs.view()[each.columns[used]] @ values[each.columns[used]]
        due = energy_of(only, assignment) - each.least - paid
        if due > _ROUNDING * (abs(each.least) + paid):
            fine = add_fine(
                program, problem.firsts[only.variables] + assignment[only.variables], due
            )
            doubtful[i], unpaid = each._replace(columns=np.append(each.columns, fine)), unpaid + due
    return unpaid


def add_fine(program: Program, columns: Longs, cost: float) -> Longs:
    """A column that costs that much, and is 1 if all of these are."""
    fine, row = (
        program.add_columns(np.array([cost])),
        program.add_rows((1,), 1 - len(columns), np.inf),
    )
    program.put(row, fine, 1)
    program.put(row, columns, -1)
    return fine
