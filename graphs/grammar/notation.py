"""NLTK's notation for rules, such as `NP -> Det N [0.7] | 'she' [0.3]`."""

import decimal
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from ..errors import FormatError
from ..factors import Floats
from .rules import SYMBOL, Rule, Word

LARGEST_LOG = 708.0  # of a weight, or of its inverse, that a double holds in full
_TOKENS = re.compile(rf"""{SYMBOL}|->|"[^"]*"|'[^']*'|\[[^]\[]*]|\#.*|\S""").findall
_IS_SYMBOL = re.compile(SYMBOL).match
_WEIGHT = re.compile(r"\[\s*((\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,17})?)\s*]", re.ASCII).fullmatch
_ESCAPED_BYTE = re.compile("[\ud800-\udfff]").search
_WIDE = decimal.Context(17, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)


def read(text: str, source: str) -> tuple[list[Rule], list[float] | None, str]:
    """The rules, the logs of their weights if they have any, and the start symbol."""
    rules: list[Rule] = []
    logs: list[float] = []
    start, start_line = None, 0
    for line, tokens in _statements(text):
        try:
            if _ESCAPED_BYTE("".join(tokens)):
                raise FormatError("this is not UTF-8; save the file as UTF-8")
            if tokens[0] == "%":
                if len(tokens) != 3 or tokens[1].lower() != "start":
                    raise FormatError("the only directive is %start, with one symbol")
                start, start_line = tokens[2], line
                continue
            for rule, log in _alternatives(tokens):
                if rules and (log is None) == bool(logs):
                    raise FormatError(f"give a [probability] to all rules or to none: {rule}")
                rules.append(rule)
                logs += [] if log is None else [log]
        except FormatError as error:
            raise FormatError(f"{source}, line {line}: {error}") from None
    if not rules:
        raise FormatError(f"{source} has no rules")
    if start and all(rule.left != start for rule in rules):
        raise FormatError(f"{source}, line {start_line}: the start symbol {start!r} has no rule")
    return rules, logs or None, start or rules[0].left


def written(rules: Sequence[Rule], logs: Floats | None, start: str) -> str:
    weights = [""] * len(rules) if logs is None else [f" [{_weight(log)}]" for log in logs]
    lines = (f"{rule}{weight}\n" for rule, weight in zip(rules, weights, strict=True))
    return f"%start {start}\n{''.join(lines)}"


def _statements(text: str) -> Iterator[tuple[int, list[str]]]:
    """Without comments, and with continued lines joined. Each has its first line's number."""
    held: list[str] = []
    first = 1
    for number, line in enumerate([*re.split(r"\r\n?|\n", text.removeprefix("\ufeff")), ""], 1):
        first = first if held else number
        held += [token for token in _TOKENS(line) if token[0] != "#"]
        if held[-1:] == ["\\"]:
            held.pop()
        elif held:
            yield first, held
            held = []


def _alternatives(tokens: list[str]) -> Iterator[tuple[Rule, float | None]]:
    if not _IS_SYMBOL(left := tokens[0]) or tokens[1:2] != ["->"]:
        found = " ".join(tokens)[:40]
        raise FormatError(f"a rule starts with a symbol, a space and ->, not with {found!r}")
    right: list[str | Word] = []
    log = None
    for token in [*tokens[2:], "|"]:
        if token == "|":
            if not right:
                raise FormatError(
                    f"{left} has an empty right side, which is not supported; "
                    f"in its place, repeat each rule that uses {left} without it"
                )
            yield Rule(left, tuple(right)), log
            right, log = [], None
        elif log is not None:
            raise FormatError(f"expected | or the end of the line before {token[:40]!r}")
        elif token[0] == "[":
            log = _log_of(token)
        elif token[0] in "'\"":
            if len(token) == 1:
                raise FormatError(f"a word has no closing {token}")
            right.append(Word(token[1:-1]))
        elif _IS_SYMBOL(token):
            right.append(token)
        else:
            raise FormatError(f"{token!r} is not part of a symbol; a word needs straight quotes")


def _log_of(token: str) -> float:
    if not (match := _WEIGHT(token)):
        raise FormatError(f"a probability is written like [0.25], not {token[:40]!r}")
    if 1e-300 < (weight := float(match[1])) < 1e300:
        return math.log(weight)
    return float(_WIDE.create_decimal(match[1]).ln(_WIDE))


def _weight(log: float) -> str:
    if LARGEST_LOG < abs(log) < math.inf:
        return str(decimal.Decimal(min(max(log, -1e17), 1e17)).exp(_WIDE))
    # NLTK reads no exponents.
    return np.format_float_positional(math.exp(log), 14, fractional=False, trim="0")
