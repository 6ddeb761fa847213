"""A grammar's structure as arrays, in which every rule has one item on its right side.

An item is a symbol, a word, or a pair of items side by side. `A -> B C D` becomes A -> ((B C) D),
so rules that begin alike share their pairs, and a pair has no weight of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..factors import Longs
from .rules import Rule, Word, require_writable


class Items(NamedTuple):
    """Symbols are numbered first, from the start symbol, then pairs, and then words."""

    symbols: tuple[str, ...]
    pairs: Longs  # [pairs, 2]
    words: dict[str, int]
    parents: Longs  # [rules]
    bodies: Longs  # [rules]: the item that is the whole right side
    rules_of: list[Longs]  # by symbol

    @property
    def first_word(self) -> int:
        return len(self.symbols) + len(self.pairs)


def items_of(rules: Sequence[Rule], start: str) -> Items:
    parts = dict.fromkeys([start, *(r.left for r in rules), *(p for r in rules for p in r.right)])
    for part in parts:
        require_writable(part)
    symbols = tuple(part for part in parts if isinstance(part, str))
    words = [part for part in parts if isinstance(part, Word)]
    # Words count back from the end, which is known only once the pairs are.
    ids: dict[str | Word, int] = {symbol: i for i, symbol in enumerate(symbols)}
    ids |= {word: i - len(words) for i, word in enumerate(words)}
    pairs: dict[tuple[int, int], int] = {}
    bodies = []
    for rule in rules:
        item = ids[rule.right[0]]
        for part in rule.right[1:]:
            item = pairs.setdefault((item, ids[part]), len(symbols) + len(pairs))
        bodies.append(item)
    count = len(ids) + len(pairs)
    parents = np.array([ids[rule.left] for rule in rules], np.int64)
    ends = np.bincount(parents, minlength=len(symbols)).cumsum()
    return Items(
        symbols,
        np.array(list(pairs), np.int64).reshape(-1, 2) % count,
        {word.text: ids[word] % count for word in words},
        parents,
        np.array(bodies, np.int64) % count,
        np.split(parents.argsort(kind="stable"), ends[:-1]),
    )
