"""A grammar and a sentence: the model that the verbs take."""

from collections.abc import Iterable
from itertools import islice
from typing import TYPE_CHECKING, ClassVar

from ..errors import ModelError, UnknownWord

if TYPE_CHECKING:
    from .grammar import Grammar

_WORDS_SHOWN = 10


class Forest:
    """All the trees that a `grammar` has for some `tokens`. A verb does the parsing."""

    family: ClassVar = "forests"

    def __init__(self, grammar: Grammar, tokens: Iterable[str] | str) -> None:
        tokens = tokens.split() if isinstance(tokens, str) else tokens
        self.grammar = grammar
        self.tokens = tuple(tokens) if isinstance(tokens, Iterable) else (tokens,)
        for token in self.tokens:
            if not isinstance(token, str):
                raise ModelError(f"a sentence is made of strings, not of {type(token).__name__}")
        known = grammar.items.words
        if unknown := {i: str(word) for i, word in enumerate(self.tokens) if word not in known}:
            named = [f"{w!r} (position {i})" for i, w in islice(unknown.items(), _WORDS_SHOWN)]
            more = ", ..." * (len(unknown) > _WORDS_SHOWN)
            plural = "s" * (len(unknown) > 1)
            raise UnknownWord(f"unknown word{plural}: {', '.join(named)}{more}", unknown)
        self.words = [known[token] for token in self.tokens]  # as items

    def __repr__(self) -> str:
        return f"Forest({len(self.tokens):,} words, {len(self.grammar.rules):,} rules)"
