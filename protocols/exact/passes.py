"""The passes over a junction tree: collect towards the roots, then distribute or trace back.

Collecting is variable elimination. A clique first tries probabilities, and trusts the result if
its terms' ranges cannot underflow or if nothing in the result is tiny. Otherwise it works on costs.
Each message is held the way that its parent works, and is overwritten by the one sent back down.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...graphs.compiling import inlined, kernel, viewing
from ...graphs.factors import (
    Flags,
    Floats,
    Ints,
    cost_range,
    fetch_scopes,
    scope_of,
    soft_min,
    upcoming,
)
from ...graphs.lanes import prefetch
from ...graphs.structure.tree import ELSEWHERE, ROOT, Tree, factors_of, separator_of
from ..elementary import FLUSH_TO_ZERO, swap_subnormal_mode
from ..problem import Problem
from .contraction import LOG, MIN, NONE, PRODUCT, Bench, contract, fill, times, zero_of
from .layout import Layout

# Messages are divided by, so they use only part of the range of a double.
_WIDEST_SPAN = 460.0
_TINY = math.exp(-_WIDEST_SPAN)


class Passes(NamedTuple):
    problem: Problem
    tree: Tree
    layout: Layout
    arena: Floats
    bench: Bench
    modes: NDArray[np.int8]  # [cliques]: how it works
    held: NDArray[np.int8]  # [cliques]: how its message is held
    spans: Floats  # [cliques]: the summed ranges of its terms, as costs
    shifts: Floats  # [cliques]: the cost that was taken off its message


@kernel
def collect(passes: Passes, start: int, stop: int) -> int:
    """Send the messages of some cliques. Returns one whose message is all zero, or -1."""
    subnormals, impossible = swap_subnormal_mode(FLUSH_TO_ZERO), -1
    for c in range(start, stop):
        for retrying in False, True:  # a loop, so that `_send_up` is inlined only once
            on_costs = retrying or passes.modes[c] != PRODUCT
            if on_costs:
                _use_costs(passes, c)
            _send_up(passes, c)
            span = _shift(passes, c) if on_costs else _rescale(passes, c)
            if not math.isnan(span):
                break
        if passes.shifts[c] == math.inf:
            impossible = c
            break
        parent = passes.tree.cliques[c]["parent"]
        if parent >= 0:
            passes.spans[parent] += span
            passes.modes[parent] = max(passes.modes[parent], passes.held[c])
        elif parent == ELSEWHERE:
            passes.spans[c] = span  # to go with its message
        elif parent != ROOT:
            _hold_as_costs(passes, c)
    swap_subnormal_mode(subnormals)
    return impossible


@kernel
def distribute(passes: Passes, needed: Flags, hugin: bool, start: int, stop: int) -> None:
    """Find the marginals in some cliques, last first, and send down to the needed children.

    Hugin divides a separator's marginal by the message that came up. Shafer-Shenoy leaves that
    message out of the product instead.
    """
    subnormals = swap_subnormal_mode(FLUSH_TO_ZERO)
    tree, layout, arena = passes.tree, passes.layout, passes.arena
    for c in range(stop - 1, start - 1, -1):
        if not needed[c]:
            continue
        mode, clique = passes.modes[c], tree.cliques[c]
        if clique["parent"] == ROOT:
            arena[layout.messages[c]] = math.exp(passes.shifts[c]) if mode == PRODUCT else 0.0
        axes, terms = _list_terms(passes, c, -1)
        passes.bench.terms[terms - 1]["source"] = layout.messages[c]
        _aim_terms(passes, c, needed, hugin)
        contract(mode, arena, passes.bench, axes, terms)

        v = clique["variable"]
        own = arena[layout.marginals + layout.own[v] : layout.marginals + layout.own[v + 1]]
        total = zero_of(mode)
        for value in own:
            total = total + value if mode == PRODUCT else soft_min(total, value)
        _to_probabilities(mode, own, total)
        for t in range(1, terms - 1):
            term = passes.bench.terms[t]
            if term["target"] == NONE:
                continue
            sums = arena[term["target"] : term["target"] + term["cells"]]
            if term["child"] == NONE:
                _to_probabilities(mode, sums, total)
            else:
                _send_down(passes, term["child"], sums, total, hugin)
    swap_subnormal_mode(subnormals)


@kernel
def answer_left_over(passes: Passes, cliques: Ints, marginals: Floats) -> None:
    """Send down the marginals, given as costs, of the separators of some left-over messages."""
    start = 0
    for c in cliques:
        stop = start + len(_message(passes, c))
        _send_down(passes, c, marginals[start:stop], 0.0, True)
        start = stop


@kernel
def trace_back(passes: Passes, start: int, chances: Floats, scores: Floats, digits: Ints) -> None:
    """Choose each variable's state given those after it: the best, or a sample.

    `digits` is [variables, samples] and counts live states. `chances` is [cliques, samples], for
    the cliques from `start`.
    """
    bench = passes.bench
    for c in range(start + len(chances) - 1, start - 1, -1):
        mode, scope = passes.modes[c], scope_of(passes.tree, c)
        (axes, terms), own = _list_terms(passes, c, -1), scores[: passes.problem.sizes[scope[0]]]
        for sample in range(digits.shape[1]):
            fill(own, 1.0 if mode == PRODUCT else 0.0)
            for t in range(terms - 1):
                place, strides = bench.terms[t]["source"], bench.strides[t * axes :]
                for axis in range(1, axes):
                    place += strides[axis] * digits[scope[axis], sample]
                for state in range(len(own)):
                    own[state] = times(mode, own[state], passes.arena[place + state * strides[0]])
            digits[scope[0], sample] = _choose(mode, own, chances[c - start, sample])


@inlined
def _choose(mode: int, scores: Floats, chance: float) -> int:
    least, total, chosen = cost_range(scores)[0], 0.0, 0
    for state in range(len(scores)):
        if mode == MIN and scores[state] == least:
            return state
        total += scores[state] if mode == PRODUCT else math.exp(least - scores[state])
        scores[state] = total
    while chosen + 1 < len(scores) and scores[chosen] <= chance * total:
        chosen += 1
    return chosen


@viewing
def _message(passes: Passes, c: int) -> Floats:
    return passes.arena[passes.layout.messages[c] : passes.layout.messages[c + 1]]


@inlined
def _list_terms(passes: Passes, c: int, step: int) -> tuple[int, int]:
    """Put on the bench its variable's costs, its factors, its children, and last its separator.

    None has a target yet, and the separator has no source. Returns how many axes and terms.
    `step` is the direction of the pass.
    """
    tree, layout, bench = passes.tree, passes.layout, passes.bench
    scope, sizes = scope_of(tree, c), passes.problem.sizes
    axes, shift = len(scope), layout.probabilities * (passes.modes[c] == PRODUCT)
    for axis, v in enumerate(scope):
        bench.axis_of[v], bench.sizes[axis] = axis, sizes[v]
    add_term(bench, 0, axes, scope[:1], sizes, layout.own[scope[0]] + shift, NONE)
    t, clique, factors = 1, tree.cliques[c], passes.problem.factors
    for place in range(clique["first"], clique["last"]):
        _fetch_terms(passes, place, step, shift)
        f = tree.tenants[place]
        add_term(bench, t, axes, scope_of(factors, f), sizes, layout.tables[f] + shift, NONE)
        t += 1
    child = clique["child"]
    while child >= 0:
        add_term(bench, t, axes, separator_of(tree, child), sizes, layout.messages[child], child)
        t, child = t + 1, tree.cliques[child]["sibling"]
    add_term(bench, t, axes, scope[1:], sizes, NONE, NONE)
    return axes, t + 1


@inlined
def _fetch_terms(passes: Passes, place: int, step: int, shift: int) -> None:
    factors, tenants, tables = passes.problem.factors, passes.tree.tenants, passes.layout.tables
    prefetch(tables, upcoming(tenants, place + 12 * step))
    soon = fetch_scopes(factors, tenants, place, step)
    prefetch(passes.arena, tables[soon] + shift)
    for v in scope_of(factors, soon):
        prefetch(passes.problem.sizes, v)
        prefetch(passes.bench.axis_of, v)


@inlined
def add_term(
    bench: Bench, t: int, axes: int, scope: Ints, sizes: Ints, source: int, child: int
) -> None:
    strides, term, cells = bench.strides[t * axes :], bench.terms[t], 1
    for axis in range(axes):
        strides[axis] = 0
    for i in range(len(scope) - 1, -1, -1):
        if sizes[scope[i]] > 1:
            strides[bench.axis_of[scope[i]]] = cells
            cells *= sizes[scope[i]]
    term["source"], term["target"], term["exclusive"] = source, NONE, False
    term["cells"], term["child"] = cells, child


@inlined
def _aim(passes: Passes, c: int, t: int, target: int) -> None:
    term = passes.bench.terms[t]
    term["target"] = target
    if target != NONE:
        fill(passes.arena[target : target + term["cells"]], zero_of(passes.modes[c]))


@inlined
def _aim_terms(passes: Passes, c: int, needed: Flags, hugin: bool) -> None:
    layout, clique = passes.layout, passes.tree.cliques[c]
    _aim(passes, c, 0, layout.marginals + layout.own[clique["variable"]])
    own, place = factors_of(passes.tree, c), layout.sending
    for t in range(1, 1 + clique["terms"]):
        term = passes.bench.terms[t]
        if t <= len(own):
            _aim(passes, c, t, layout.beliefs[own[t - 1]] if layout.any_beliefs else NONE)
        elif needed[term["child"]]:
            _aim(passes, c, t, place)
            term["exclusive"], place = not hugin, place + term["cells"]


@inlined
def _send_up(passes: Passes, c: int) -> None:
    axes, terms = _list_terms(passes, c, 1)
    _aim(passes, c, terms - 1, passes.layout.messages[c])
    contract(passes.modes[c], passes.arena, passes.bench, axes, terms)


@inlined
def _rescale(passes: Passes, c: int) -> float:
    """Make the largest probability 1, and return the span; or NaN if they may have underflowed."""
    message = _message(passes, c)
    # As integers, numbers that are not negative keep their order, and the loop is vectorised.
    bits, one = message.view(np.uint64), np.uint64(1)
    low = below_low = np.uint64(2**63)
    high = np.uint64(0)
    for i in range(len(bits)):
        low, below_low, high = min(low, bits[i]), min(below_low, bits[i] - one), max(high, bits[i])
    if passes.spans[c] > _WIDEST_SPAN and np.uint64(low).view(np.float64) < _TINY:
        return math.nan
    largest, least = np.uint64(high).view(np.float64), np.uint64(below_low + one).view(np.float64)
    passes.shifts[c], passes.held[c], scale = -np.log(largest), PRODUCT, 1 / largest
    for i in range(len(message)):
        message[i] *= scale
    return math.log(largest / least) if high else 0.0


@inlined
def _shift(passes: Passes, c: int) -> float:
    """Make the least cost 0, go back to probabilities if they can hold it, and return the span."""
    message = _message(passes, c)
    (least, most), possible = cost_range(message), False
    narrow = passes.modes[c] == LOG and most - least <= _WIDEST_SPAN
    for i in range(len(message)):
        possible |= message[i] < math.inf
        message[i] = math.exp(least - message[i]) if narrow else message[i] - least
    passes.shifts[c] = least if possible else math.inf
    passes.held[c] = PRODUCT if narrow else passes.modes[c]
    return most - least


@inlined
def _use_costs(passes: Passes, c: int) -> None:
    passes.modes[c], child = max(passes.modes[c], LOG), passes.tree.cliques[c]["child"]
    while child >= 0:
        _hold_as_costs(passes, child)
        child = passes.tree.cliques[child]["sibling"]


@inlined
def _hold_as_costs(passes: Passes, c: int) -> None:
    if passes.held[c] == PRODUCT:
        passes.held[c], message = LOG, _message(passes, c)
        for i in range(len(message)):
            message[i] = -np.log(message[i])


@inlined
def _to_probabilities(mode: int, values: Floats, total: float) -> None:
    for i in range(len(values)):
        values[i] = values[i] / total if mode == PRODUCT else math.exp(total - values[i])


@inlined
def _send_down(passes: Passes, c: int, sums: Floats, total: float, divide: bool) -> None:
    """Replace c's message with what, times c's own terms, is its clique's marginal."""
    message, shift = _message(passes, c), passes.shifts[c]
    if passes.held[c] == PRODUCT:
        scale = (math.exp(shift) if passes.modes[c] == PRODUCT else 1.0) / total
        for i in range(len(message)):
            message[i] = sums[i] / (message[i] if divide else 1.0) * scale if message[i] else 0.0
        for i in range(len(message) if passes.modes[c] == LOG else 0):
            message[i] = -np.log(message[i])
        return
    for i in range(len(message)):
        cost = sums[i] - total - (message[i] if divide else 0.0)
        cost = cost if message[i] < math.inf else math.inf
        message[i] = math.exp(shift - cost) if passes.modes[c] == PRODUCT else cost
