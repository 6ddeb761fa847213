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


def encoded(sentences: Any, ids: dict[str, int] | None) -> tuple[Longs, Tokens, dict[str, int]]:
    """The sentences' bounds and tokens. Without `ids`, attributes are numbered as they come."""
    try:
        if isinstance(sentences, str) or any(isinstance(each, str) for each in sentences):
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
def _weights_of(tokens: Tokens, columns: Columns, entry: int) -> tuple[Any, Any, float]:
    """Unsigned, which spares each access the test for a negative index."""
    attribute = tokens.attributes[entry]
    value = tokens.values[entry] if len(tokens.values) else 1.0
    return np.uint64(columns.starts[attribute]), np.uint64(columns.starts[attribute + 1]), value


@kernel
def charge(tokens: Tokens, columns: Columns, weights: Floats, first: int, costs: Floats) -> None:
    """costs[t, state] -= the weights of token `first` + t for that state."""
    for t in range(len(costs)):
        row = costs[t]
        for entry in range(tokens.starts[first + t], tokens.starts[first + t + 1]):
            start, stop, value = _weights_of(tokens, columns, entry)
            for w in range(start, stop):
                row[np.uint32(columns.states[w])] -= value * weights[w]


@kernel
def credit(tokens: Tokens, columns: Columns, marginals: Floats, first: int, counts: Floats) -> None:
    """The reverse of `charge`: add to each weight the marginals of the states that it scored."""
    for t in range(len(marginals)):
        row = marginals[t]
        for entry in range(tokens.starts[first + t], tokens.starts[first + t + 1]):
            start, stop, value = _weights_of(tokens, columns, entry)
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
            start, stop, value = _weights_of(tokens, columns, entry)
            for w in range(start, stop):
                if columns.states[w] == states[n]:
                    places[found], values[found] = w, value
                    found += 1
    return found
