"""What a sweep reads, in the order in which it reads it.

A *site* is a variable with more than one possible state, and a *link* is what one factor tells one
site. Each link is a run of whole numbers in `code`, where `at` is a place in `numbers`:

| Family     | Code                                                           | Numbers            |
|------------|----------------------------------------------------------------|--------------------|
| `TABLE`    | n others, at, the first, rows, then each other and its states  | [own states, rows] |
| `DISTANCE` | -1, at, the other variable, power                              | weight, cap        |
| `TRELLIS`  | -2, at, first slot, layer, start, stop, nodes, ambiguous       | each arc's cost    |
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.columns import starts_of
from ...graphs.compiling import compiled, inlined, kernel
from ...graphs.errors import TooLarge
from ...graphs.factors import (
    DISTANCE,
    LAYER,
    TABLE,
    TRELLIS,
    Factors,
    Floats,
    Ints,
    Longs,
    cost_range,
    expanded,
    numbers_of,
    scope_of,
)
from ...graphs.lanes import WIDTH
from ...graphs.structure.colouring import colour_classes
from ...graphs.structure.grouping import alike
from ...graphs.structure.hypergraph import Hypergraph, hypergraph, slots_of
from ..problem import Problem

Singles = NDArray[np.float32]

AHEAD = 96  # how far along `code` a sweep prefetches
_SHORT, _SHORT_IF_SHARED = 256, 4096  # cells, up to which a trellis is read as a table
_MOST_ROWS = 1 << 24  # which float32 counts exactly
_MOST_STEPS = 1 << 34  # of one trellis in one sweep, which cannot be interrupted


class Layout(NamedTuple):
    sites: Ints  # their variables, colour by colour
    places: Longs  # [sites + 1]: where its states start in `unary`
    links: Longs  # [sites + 1]: where its links start in `code`
    unary: Singles
    code: Ints
    numbers: Singles
    variables: Ints  # these two are those of `Factors`
    arcs: Ints


class Blueprint:
    """The sizes of a layout, which are known before it is made.

    Attributes:
        entries: the states of all the sites.
        effort: the vector operations of one sweep, roughly.
        room: the vectors that one update works in.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem, factors = problem, problem.factors
        self._live, arities, cells = problem.sizes > 1, factors.arities, factors.cells()
        self._originals = originals = _originals(factors)
        families, active = factors.families, problem.active
        short = cells <= np.where(factors.shared, _SHORT_IF_SHARED, _SHORT)
        self._tabulated = (families == TRELLIS) & short
        families[self._tabulated] = TABLE
        table, trellis = active & (families == TABLE), active & (families == TRELLIS)
        arcs = (factors.forms["stop"] - factors.forms["start"])[factors.form[trellis]]
        _require_small(factors, np.flatnonzero(table), np.flatnonzero(trellis), arcs)

        own = active & (originals == np.arange(len(active)))
        self._numbers = WIDTH + int(
            (arities * cells)[own & table].sum()
            + 2 * np.count_nonzero(own & (families == DISTANCE))
            + arcs[own[trellis]].sum()
        )
        if self._numbers >= 1 << 31:
            raise TooLarge(f"gibbs would hold {self._numbers:,} costs; the limit is 2**31")
        self._code = AHEAD + int((arities * np.where(trellis, 8, 2 * arities))[active].sum())
        self._expanded = int(cells[own & self._tabulated].sum())
        self.entries = int(factors.states[self._live].sum())
        sent = int(factors.states[factors.variables[np.repeat(active, arities)]].sum())
        self.effort = 1 + 8 * self.entries + sent + self._code + 8 * int(arcs @ arities[trellis])
        self.room = 2 * int(factors.states.max(initial=1)) + int(factors.forms["nodes"].max())

    @property
    def bytes(self) -> int:
        """At the peak of making it."""
        factors = self.problem.factors
        held = 4 * (self.entries + self._code + self._numbers) + 16 * self._expanded
        return (
            held + 48 * len(factors.states) + 20 * len(factors.variables) + 48 * len(factors.form)
        )

    def lay_out(self) -> tuple[Layout, Longs]:
        """Also returns where each colour's sites start."""
        problem, factors = self.problem, self._with_short_trellises_as_tables()
        graph = hypergraph(factors, problem.active)
        colours, sites = colour_classes(graph, self._live)
        layout = Layout(
            sites,
            starts_of(factors.states[sites]),
            np.zeros(len(sites) + 1, np.int64),
            np.empty(self.entries, np.float32),
            np.zeros(self._code, np.int32),
            np.zeros(self._numbers, np.float32),
            factors.variables,
            factors.arcs,
        )
        known = np.full(len(factors.variables), -1, np.int32)
        _fill(problem._replace(factors=factors), graph, self._originals, known, layout)
        return layout, colours

    def _with_short_trellises_as_tables(self) -> Factors:
        factors, originals = self.problem.factors, self._originals
        if not self._tabulated.any():
            return factors
        ids = np.unique(originals[self._tabulated & self.problem.active]).astype(np.int64)
        short, offsets = factors.take(ids), factors.offsets.copy()
        offsets[ids] = factors.next_offset + starts_of(short.cells())[:-1]
        return factors._replace(
            form=np.where(self._tabulated, 0, factors.form),
            offsets=offsets[originals],
            derived=np.concatenate([factors.derived, expanded(short)]),
        )


def _originals(factors: Factors) -> Ints:
    """For each factor, the first that has its shape and shares its numbers."""
    starts, order = alike(factors)
    firsts = np.empty_like(order)
    firsts[order] = np.repeat(order[starts[:-1]], np.diff(starts))
    return np.where(factors.shared, firsts, np.arange(len(order), dtype=np.int32))


def _require_small(factors: Factors, tables: Longs, trellises: Longs, arcs: Longs) -> None:
    if len(vast := tables[factors.cells()[tables] > _MOST_ROWS]):
        raise TooLarge(f"factor {vast[0]} has over {_MOST_ROWS:,} entries, the limit for gibbs")
    if len(vast := trellises[arcs * factors.arities[trellises] > _MOST_STEPS]):
        raise TooLarge(
            f"gibbs reads all of factor {vast[0]} for each of its variables, which would take over "
            f"{_MOST_STEPS:,} steps a sweep"
        )


@kernel
def _fill(
    problem: Problem, graph: Hypergraph, originals: Ints, known: Ints, layout: Layout
) -> None:
    """`known` has the place in `numbers` for each slot of an original, once it has one."""
    factors, code = problem.factors, layout.code
    end = used = 0
    for i, v in enumerate(layout.sites):
        own = problem.unary[problem.firsts[v] : problem.firsts[v + 1]]
        _narrow(own, layout.unary[layout.places[i] :], 1)
        for slot in slots_of(graph, v):
            f = graph.owners[slot]
            position, family = slot - factors.starts[f], factors.forms[factors.form[f]]["family"]
            key = factors.starts[originals[f]] + position * (family == TABLE)
            if known[key] < 0:
                known[key] = used
                used += _write_numbers(factors, f, position, layout.numbers[used:])
            code[end + 1] = known[key]
            end += _write_code(factors, f, position, code[end:])
        layout.links[i + 1] = end


@inlined
def _write_code(factors: Factors, f: int, position: int, code: Ints) -> int:
    scope, form = scope_of(factors, f), factors.forms[factors.form[f]]
    if form["family"] == DISTANCE:
        code[0], code[2], code[3] = -DISTANCE, scope[1 - position], form["power"]
        return 4
    if form["family"] == TRELLIS:
        code[0], code[2], code[3] = -TRELLIS, factors.starts[f], position
        code[4], code[5] = form["start"], form["stop"]
        code[6], code[7] = form["nodes"], form["ambiguous"]
        return 8
    end, rows = 2, 1
    for i, u in enumerate(scope):
        if i != position:
            code[end], code[end + 1] = u, factors.states[u]
            end, rows = end + 2, rows * factors.states[u]
    code[0], code[3] = len(scope) - 1, rows
    return end


@compiled
def _write_numbers(factors: Factors, f: int, position: int, out: Singles) -> int:
    """Returns how many. What all of the site's states pay alike is taken off before rounding."""
    scope, costs = scope_of(factors, f), numbers_of(factors, f)
    form = factors.forms[factors.form[f]]
    if form["family"] == DISTANCE:
        out[0], out[1] = costs[0], form["cap"]
        return 2
    if form["family"] == TRELLIS:
        arcs, first = factors.arcs[form["start"] : form["stop"]], 0
        for a in range(1, len(arcs) + 1):
            if a == len(arcs) or arcs[a, LAYER] != arcs[first, LAYER]:
                _narrow(costs[first:a], out[first:], 1)
                first = a
        return len(arcs)
    before = after = 1
    for i, u in enumerate(scope):
        before *= factors.states[u] if i < position else 1
        after *= factors.states[u] if i > position else 1
    span = factors.states[scope[position]] * after
    for high in range(before):
        for low in range(after):
            row = costs[high * span + low : (high + 1) * span : after]
            _narrow(row, out[high * after + low :], before * after)
    return int(before * span)


@inlined
def _narrow(costs: Floats, out: Singles, step: int) -> None:
    least, _ = cost_range(costs)
    for i, cost in enumerate(costs):
        out[i * step] = cost - least
