"""The Bayesian Interchange Format, as bnlearn and as JavaBayes write it."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, product

import numpy as np

from ..errors import FormatError
from ..factor_graph import FactorGraph
from ..factors import Floats
from .conditionals import as_network
from .networks import Family, Network
from .spans import Span
from .tokens import STRING, Tokens, as_name

# The // of a URL in a property starts no comment.
_COMMENT = rb"/(?<!:/)/[^\r\n]*+|/\*[\s\S]*?(?:\*/|\Z)"
_STATE = re.compile(rb'%s|[^\s,"]++|"[\s\S]*+' % STRING)  # such as <5 and (0_7.5]
_BARE = re.compile(r"(?!.*//)[\w.+<>/-]+", re.ASCII)


def read(span: Span) -> FactorGraph:
    tokens, network = Tokens.of_file(span, _COMMENT), Network(span)
    blocks = []
    while tokens.peek():
        keyword = tokens.expect(b"network", b"variable", b"probability")
        if keyword == b"variable":
            _read_variable(tokens, network)
            continue
        block = tokens.until(b"{"), tokens.until(b"}")
        if keyword == b"probability":
            blocks.append(block)  # for later, as it may come before its variables
    for head, body in blocks:
        family = _read_family(Tokens(head), network)
        network.define(family, _read_table(Tokens(body), network, family))
    return network.finish()


def _read_variable(tokens: Tokens, network: Network) -> None:
    place, name = tokens.here, tokens.name("a variable's name")
    states: list[str] = []
    tokens.expect(b"{")
    while (keyword := tokens.expect(b"type", b"property", b"}")) != b"}":
        if keyword == b"property":
            tokens.until(b";")
            continue
        tokens.expect(b"discrete")
        tokens.expect(b"[")
        size = tokens.until(b"]").content.strip()
        if states or not size.isdigit() or len(size) > 18:
            raise place.fault(f"variable {name!r} needs one type, with a whole number of states")
        tokens.expect(b"{")
        states = _states(tokens.until(b"}"), int(size))
        tokens.accept(b";")
    network.declare(name, states, place)


def _states(text: Span, size: int) -> list[str]:
    words = _STATE.findall(text.content)
    if len(words) > size and b'"' not in text.content and text.content.count(b",") == size - 1:
        words = [b" ".join(name.split()) for name in text.content.split(b",")]  # names with spaces
    if len(words) != size:
        raise text.fault(f"expected {size:,} states, not {len(words):,}")
    return [as_name(word, text) for word in words]


def _read_family(tokens: Tokens, network: Network) -> Family:
    tokens.expect(b"(")
    place, child = tokens.here, tokens.name("a variable's name")
    if not tokens.accept(b"|"):
        tokens.accept(b",")
    parents = tokens.names(b")")
    tokens.expect(b")")
    return network.family(child, parents, place)


def _read_table(tokens: Tokens, network: Network, family: Family) -> Floats:
    size, rows = family.shape[-1], _Rows(network, family)
    whole: dict[bytes, Floats] = {}
    while tokens.peek():
        keyword = tokens.expect(b"(", b"table", b"default", b"property")
        text = tokens.until(b";")
        if keyword == b"(":
            rows.read(text)
        elif keyword in whole:
            raise text.fault(f"{network.child(family)} has a second {keyword.decode()}")
        elif keyword != b"property":
            entries = family.cells if keyword == b"table" else size
            whole[keyword] = network.probabilities(family, text, entries)
    if b"table" in whole:
        table = whole[b"table"].reshape(size, -1).T.copy()  # it lists the child slowest
    else:
        table = rows.background(whole.get(b"default"))
    for row, values in rows.listed.items():
        table[row] = values
    return table


class _Rows:
    """The rows of one table that are keyed by the states of its parents, in any order."""

    def __init__(self, network: Network, family: Family) -> None:
        self._network, self._family = network, family
        self.listed: dict[int, Floats] = {}

    def read(self, text: Span) -> None:
        """Read `a, b) 0.1, 0.9`."""
        network, family = self._network, self._family
        if (end := text.data.rfind(b")", text.start, text.stop)) < 0:
            raise text.fault("expected ')' after the states of the parents")
        key, row = text.part(text.start, end), 0
        names = _states(key, len(family.scope) - 1)
        for parent, size, name in zip(family.scope, family.shape, names, strict=False):
            row = row * size + network.state(parent, name, key)
        if row in self.listed:
            raise key.fault(f"the row for {network.row_name(family, row)} is listed twice")
        self.listed[row] = network.probabilities(family, text.part(end + 1), family.shape[-1])

    def background(self, default: Floats | None) -> Floats:
        """A table that has the default wherever no row is listed."""
        network, family, size = self._network, self._family, self._family.shape[-1]
        missing = family.cells - size * len(self.listed)
        if missing and default is None:
            row = next(row for row in count() if row not in self.listed)
            raise family.place.fault(f"no row is listed for {network.row_name(family, row)}")
        network.imply(family, missing)
        return np.full((family.cells // size, size), 0.0 if default is None else default)


def write(model: FactorGraph) -> Iterator[str]:
    nodes, conditionals = as_network(model)
    yield "network unknown {\n}\n"
    for name, states in nodes:
        yield f"variable {_word(name)} {{\n"
        yield f"  type discrete [ {len(states)} ] {{ {_words(states)} }};\n}}\n"
    for child, parents, rows in conditionals:
        given = f" | {_words(parent.name for parent in parents)}" * bool(parents)
        yield f"probability ( {_word(child.name)}{given} ) {{\n"
        keys = product(*(map(_word, parent.states) for parent in parents))
        for key, row in zip(keys, rows, strict=True):
            start = f"({', '.join(key)})" if parents else "table"
            yield f"  {start} {', '.join(row)};\n"
        yield "}\n"


def _words(names: Iterable[str]) -> str:
    return ", ".join(map(_word, names))


def _word(name: str) -> str:
    if _BARE.fullmatch(name):
        return name
    if re.search(r"[\x00-\x1f]", name):
        raise FormatError(f"BIF cannot hold the name {name!r}; a .bmg file holds any")
    return '"' + re.sub(r'["\\]', r"\\\g<0>", name) + '"'
