"""The rules of a grammar. A non-terminal symbol is a string, and a terminal is a `Word`."""

import re
from typing import NamedTuple

from ..errors import ModelError

SYMBOL = r"[\w/][\w/^<>-]*"
_IS_SYMBOL = re.compile(SYMBOL).fullmatch
_IS_WORD = re.compile(r"""[^'\r\n]*|[^"\r\n]*""").fullmatch


class Word(NamedTuple):
    text: str

    def __str__(self) -> str:
        return f'"{self.text}"' if "'" in self.text else f"'{self.text}'"


class Rule(NamedTuple):
    left: str
    right: tuple[str | Word, ...]

    def __str__(self) -> str:
        return " ".join([self.left, "->", *map(str, self.right)])


def require_writable(part: object) -> None:
    """So that every grammar can be written as text."""
    if isinstance(part, Word):
        if not (isinstance(part.text, str) and _IS_WORD(part.text)):
            raise ModelError(f"a word is one line without both kinds of quote, not {part.text!r}")
    elif not (isinstance(part, str) and _IS_SYMBOL(part)):
        raise ModelError(f"a symbol has letters, digits and _/^<>-, so {part!r} is not one")
