"""The named attributes of tokens, as sparse rows, and their product with sparse weights."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import chain, count, repeat
from typing import Any, NamedTuple

import numpy as np

from ..graphs.arrays import frozen
from ..graphs.columns import starts_of
from ..graphs.compiling import inlined, kernel
from ..graphs.errors import ModelError
from ..graphs.factors import Floats, Ints, Longs
from ..graphs.lanes import multiply_add, prefetch, quads
from ..protocols.chain.links import QUAD

_AHEAD = 16
_WORTH_FILLING = 5  # an attribute has weights for one state in this many


class Tokens(NamedTuple):
    starts: Longs  # [N + 1] into the others
    attributes: Ints  # one more than there are for any that is unknown
    values: Floats  # empty if all are 1

    def part(self, first: int, last: int) -> Tokens:
        used = slice(self.starts[first], self.starts[last])
        starts = frozen(self.starts[first : last + 1] - used.start, np.int64)
        return Tokens(starts, self.attributes[used], self.values[used])


class Columns(NamedTuple):
    """Which states each attribute has a weight for."""

    starts: Longs  # [attributes + 2] into the weights
    states: Ints

    def filled(self, count: int) -> tuple[Columns, Longs]:
        """With all `count` states, in order, for each attribute that has many, since vectors then
        beat an index. Also returns where each of these weights goes.
        """
        sizes = np.diff(self.starts)
        full = sizes * _WORTH_FILLING >= count
        starts = starts_of(np.where(full, count, sizes))
        within = np.arange(len(self.states)) - self.starts[:-1].repeat(sizes)
        places = starts[:-1].repeat(sizes) + np.where(full.repeat(sizes), self.states, within)
        states = np.arange(starts[-1]) - starts[:-1].repeat(np.diff(starts))
        states[places] = self.states
        return Columns(frozen(starts, np.int64), frozen(states, np.int32)), places


def encoded(sentences: Any, ids: dict[str, int] | None) -> tuple[Longs, Tokens, dict[str, int]]:
    """The sentences' bounds and tokens. Without `ids`, attributes are numbered as they come."""
    try:
        sentences = list(sentences)
        if any(isinstance(each, str) for each in sentences):
            raise TypeError("a string is not a list of tokens")
        bounds = starts_of(np.fromiter(map(len, sentences), np.int64))
        tokens, values = list(chain.from_iterable(sentences)), np.empty(0)
        if not set(map(type, tokens)) <= {list, tuple}:
            tokens = [_weighted(token) for token in tokens]
            values = np.fromiter(chain.from_iterable(map(dict.values, tokens)), np.float64)
        starts, names = (
            starts_of(np.fromiter(map(len, tokens), np.int64)),
            chain.from_iterable(tokens),
        )
        if ids is None:
            numbering: Callable[[], int] = count().__next__
            ids = defaultdict(numbering)
            attributes = np.fromiter(map(ids.__getitem__, names), np.int32, starts[-1])
            ids.default_factory = None
            if odd := set(map(type, ids)) - {str, np.str_}:
                raise TypeError(f"an attribute is a {odd.pop().__name__}")
        else:
            attributes = np.fromiter(map(ids.get, names, repeat(len(ids))), np.int32, starts[-1])
    except (TypeError, ValueError) as error:
        raise ModelError(
            "the inputs must be sentences of tokens, each a list of strings, a dictionary or an "
            f"array of numbers: {error}"
        ) from None
    if not np.isfinite(values).all():
        token = starts.searchsorted(np.isfinite(values).argmin(), "right") - 1
        raise ModelError(
            f"sentence {bounds.searchsorted(token, 'right') - 1} has a value that is not finite"
        )
    arrays = frozen(starts, np.int64), frozen(attributes, np.int32), frozen(values, np.float64)
    return bounds, Tokens(*arrays), ids


def _weighted(token: Any) -> dict[str, Any]:
    if isinstance(token, Mapping):
        return dict((f"{k}={v}", 1) if isinstance(v, str) else (k, v) for k, v in token.items())
    if isinstance(token, np.ndarray) and token.dtype.kind in "biuf":
        return {str(place): value for place, value in enumerate(token.tolist())}
    return dict.fromkeys([token] if isinstance(token, str) else token, 1)


@inlined
def _weights_of(
    tokens: Tokens, columns: Columns, weights: Floats, entry: int
) -> tuple[Any, Any, float]:
    """Unsigned, which spares each access the test for a negative index."""
    last = len(tokens.attributes) - 1  # rare attributes are all cache misses, which so overlap
    prefetch(columns.starts, tokens.attributes[min(entry + 2 * _AHEAD, last)])
    soon = columns.starts[tokens.attributes[min(entry + _AHEAD, last)]]
    prefetch(columns.states, soon)
    prefetch(weights, soon)
    attribute = tokens.attributes[entry]
    value = tokens.values[entry] if len(tokens.values) else 1.0
    return np.uint64(columns.starts[attribute]), np.uint64(columns.starts[attribute + 1]), value


@inlined
def _add_if_full(
    out: Floats, at: int, source: Floats, start: int, size: int, factor: float, states: int
) -> Any:
    """If an attribute has all the states, add as many as make whole vectors. Returns how many."""
    whole = states // QUAD if size == states else 0
    sums, terms = quads(out, at), quads(source, start)
    for i in range(whole):
        sums[i] = multiply_add(terms[i], factor, sums[i])
    return np.uint64(whole * QUAD)


@kernel
def charge(tokens: Tokens, columns: Columns, weights: Floats, first: int, costs: Floats) -> None:
    """costs[t, state] -= the weights of token `first` + t for that state."""
    for t in range(len(costs)):
        row = costs[t]
        for entry in range(tokens.starts[first + t], tokens.starts[first + t + 1]):
            start, stop, value = _weights_of(tokens, columns, weights, entry)
            start += _add_if_full(row, 0, weights, start, stop - start, -value, len(row))
            for w in range(start, stop):
                row[np.uint32(columns.states[w])] -= value * weights[w]


@kernel
def credit(tokens: Tokens, columns: Columns, marginals: Floats, first: int, counts: Floats) -> None:
    """The reverse of `charge`: add to each weight the marginals of the states that it scored."""
    for t in range(len(marginals)):
        row = marginals[t]
        for entry in range(tokens.starts[first + t], tokens.starts[first + t + 1]):
            start, stop, value = _weights_of(tokens, columns, counts, entry)
            start += _add_if_full(counts, start, row, 0, stop - start, value, len(row))
            for w in range(start, stop):
                counts[w] += value * row[np.uint32(columns.states[w])]


@kernel
def used_by(
    tokens: Tokens, columns: Columns, chosen: Longs, states: Longs, places: Longs, values: Floats
) -> int:
    """List the weights that score one state at each chosen token, and return how many."""
    found = 0
    for n, t in enumerate(chosen):
        for entry in range(tokens.starts[t], tokens.starts[t + 1]):
            start, stop, value = _weights_of(tokens, columns, values, entry)
            for w in range(start, stop):
                if columns.states[w] == states[n]:
                    places[found], values[found] = w, value
                    found += 1
    return found
