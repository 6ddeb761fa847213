"""Parse trees, held flat so that no depth reaches the recursion limit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from .rules import Rule, Word


@dataclass(frozen=True, repr=False)
class ParseTree:
    """A tree in a grammar's own rules. As a string it is bracketed, like `(S (NP she) (VP left))`.

    Attributes:
        rules: the rule at each node, parents first and from left to right.
        rule_ids: their places in the grammar.
        start: the position of its first word in the sentence.
    """

    rules: tuple[Rule, ...]
    rule_ids: tuple[int, ...]
    start: int = 0

    @property
    def label(self) -> str:
        return self.rules[0].left

    @property
    def children(self) -> tuple[ParseTree | str, ...]:
        """Subtrees and words."""
        found: list[ParseTree | str] = []
        stop, position = 1, self.start
        for part in self.rules[0].right:
            if isinstance(part, Word):
                found.append(part.text)
                position += 1
                continue
            first, start, unfilled = stop, position, 1
            while unfilled:
                right = self.rules[stop].right
                words = sum(isinstance(each, Word) for each in right)
                stop, position = stop + 1, position + words
                unfilled += len(right) - words - 1
            found.append(ParseTree(self.rules[first:stop], self.rule_ids[first:stop], start))
        return tuple(found)

    @property
    def leaves(self) -> list[str]:
        return [part.text for part in self._walk() if isinstance(part, Word)]

    @property
    def spans(self) -> list[tuple[int, int, str]]:
        """The start, end and symbol of each node, in the order of `rules`."""
        spans: list[tuple[int, int, str]] = []
        unclosed: list[int] = []
        position = self.start
        for part in self._walk():
            if part is None:
                start, _, symbol = spans[node := unclosed.pop()]
                spans[node] = start, position, symbol
            elif isinstance(part, Word):
                position += 1
            else:
                unclosed.append(len(spans))
                spans.append((position, position, part))
        return spans

    def to_dict(self) -> dict[str, Any]:
        spans = [list(span) for span in self.spans]
        return {"text": str(self), "rule_ids": list(self.rule_ids), "spans": spans}

    def _walk(self) -> Iterator[str | Word | None]:
        """Symbols as they open, words, and None as each symbol closes."""
        rules = iter(self.rules)
        stack: list[str | Word | None] = [self.label]
        while stack:
            yield (part := stack.pop())
            if isinstance(part, str):
                stack += [None, *reversed(next(rules).right)]

    def __str__(self) -> str:
        return "".join(
            ")" if part is None else f" {part.text}" if isinstance(part, Word) else f" ({part}"
            for part in self._walk()
        ).lstrip()

    def __repr__(self) -> str:
        return f"ParseTree({str(self)!r})"
