"""GeNIe's .xdsl files, with cpt, deterministic and noisymax nodes."""

import numpy as np

from ..errors import TooLarge
from ..factor_graph import FactorGraph
from ..factors import Floats
from ..trellis import MAX_ARCS
from .markup import Element, parse
from .networks import Family, Network, normalised
from .noisy_max import NoisyMax
from .numerals import Numbers
from .spans import Span

MAX_GATE_CELLS = 1 << 12  # a larger noisy-MAX is kept as a trellis


def read(span: Span) -> FactorGraph:
    top, network = parse(span, "smile"), Network(span)
    for dynamic in top.all("dynamic"):
        raise dynamic.place.fault("a dynamic network cannot be read; unroll it in GeNIe first")
    nodes = top.one("nodes")
    nodes.allow(*_TABLES)
    for node in nodes.children:
        states = [state.attribute("id") for state in node.all("state")]
        network.declare(node.attribute("id"), states, node.place)
    for node in nodes.children:
        parents = [name for listed in node.all("parents") for name in listed.text.split()]
        family = network.family(node.attribute("id"), parents, node.place)
        network.define(family, _TABLES[node.tag](node, network, family))
    return network.finish()


def _listed(node: Element, network: Network, family: Family) -> Floats:
    return network.probabilities(family, node.one("probabilities").span, family.cells)


def _deterministic(node: Element, network: Network, family: Family) -> Floats:
    results, size = node.one("resultingstates"), family.shape[-1]
    names = results.text.split()
    if len(names) * size != family.cells:
        raise results.place.fault(
            f"{network.child(family)} lists {len(names):,} resulting states, "
            "but needs one for each combination of its parents"
        )
    network.imply(family, family.cells - len(names))
    states = [network.state(family.scope[-1], name, results.place) for name in names]
    return np.equal.outer(states, np.arange(size)).astype(np.float64)


def _noisy_max(node: Element, network: Network, family: Family) -> Floats | NoisyMax:
    *parents, size = family.shape
    text = node.one("parameters").span
    given = network.probabilities(family, text, (sum(parents) + 1) * size)
    rows, bad = normalised(given.reshape(-1, size))
    if bad is not None:
        raise text.fault(f"row {bad} of the parameters of {network.child(family)} must sum to 1")
    *blocks, leak = np.split(rows, np.cumsum(parents, dtype=int))
    gate = NoisyMax(_by_state(blocks, node), leak[0])
    small = family.cells <= MAX_GATE_CELLS
    if not small and (arcs := np.count_nonzero(rows) * size) > MAX_ARCS:
        cause = f"{network.child(family)} needs {arcs:,} arcs; the limit is {MAX_ARCS:,}"
        raise node.place.fault(cause, TooLarge)
    network.imply(family, family.cells if small else rows.size * size)
    return gate.table() if small else gate


def _by_state(blocks: list[Floats], node: Element) -> list[Floats]:
    """Each parent's rows are listed strongest first; <strengths> says which state each is for."""
    if not node.all("strengths"):
        return blocks
    numbers = Numbers(node.one("strengths").span)
    if numbers.left != sum(map(len, blocks)):
        raise numbers.fault(0, "<strengths> must list every state of every parent")
    ordered = []
    for block in blocks:
        places = numbers.take(len(block), "the strengths")
        states = numbers.wholes(places, "a strength", most=len(block) - 1)
        numbers.require_distinct(places, states, "strength")
        ordered.append(block[states.argsort()])
    return ordered


_TABLES = {"cpt": _listed, "deterministic": _deterministic, "noisymax": _noisy_max}
