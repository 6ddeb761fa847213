"""A circuit as rows, and the rows that are added when a solution proves to have cheated.

A program may admit more than its model does, or charge less, but never the reverse. So its bound is
always a true one, and a solution that the model agrees with is the model's best.
"""

import numpy as np

from ...graphs.constraints import Circuit
from ...graphs.factors import Flags, Floats, Ints, Longs, energy_of
from ..problem import Problem
from .encoding import Doubtful
from .program import Program

_LARGEST = 1 << 17  # weight in a row, so that a solver's tolerances are far below one unit
_ROUNDING = 2.0**-46


class Wiring:
    """Gives each gate a column, and two rows that hold it to the value of its test."""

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
        terms, program = self._circuit.terms, self._program
        need = np.maximum(least - terms.sums(np.minimum(weights, 0)), 0)
        goal, row = np.where((whole & (need < _LARGEST)) | (need == 0), need, _LARGEST), terms.rows
        sizes = np.minimum(np.abs(weights), need[row])
        scaled = (goal != need)[row]
        sizes[scaled] = np.ceil(sizes[scaled] / need[row[scaled]] * _LARGEST)
        low = goal * (not value) - terms.sums(sizes * (weights < 0))
        rows = program.add_rows(need.shape, low, np.inf)
        program.put(rows[row], self._inputs, np.sign(weights) * sizes)
        program.put(rows, self._gates, -goal if value else goal)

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
            # fine >= sum(x over the scope) - (arity - 1)
            fine = program.add_columns(np.array([due]))
            row = program.add_rows((1,), 1 - len(only.variables), np.inf)
            program.put(row, fine, 1)
            program.put(row, problem.firsts[only.variables] + assignment[only.variables], -1)
            doubtful[i], unpaid = each._replace(columns=np.append(each.columns, fine)), unpaid + due
    return unpaid
