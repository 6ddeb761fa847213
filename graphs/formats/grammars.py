"""Grammar files, as NLTK reads them."""

import warnings
from collections.abc import Iterator

import numpy as np

from ..errors import FormatError
from ..grammar import notation
from ..grammar.grammar import Grammar
from .spans import Span

_NLTK_SLACK = 0.01  # in the sum of one symbol's probabilities


def read(span: Span) -> Grammar:
    span.require_text()
    # Comments are often in older encodings. A rule refuses the bytes that this escapes.
    text = span.content.decode(errors="surrogateescape")
    return Grammar(*notation.read(text, str(span.path)))


def write(grammar: Grammar, weighted: bool) -> Iterator[str]:
    logs = grammar.log_potentials
    if weighted:
        sums = np.bincount(grammar.parents, np.exp(logs.clip(max=700)))
        if (wrong := abs(sums[grammar.parents] - 1) >= _NLTK_SLACK).any():
            symbol = grammar.parents[wrong.argmax()]
            raise FormatError(
                f"the rules of {grammar.symbols[symbol]} sum to {sums[symbol]:.6g}, and a pcfg "
                "file needs 1; str(grammar) is text with any weights"
            )
        logs = np.where(logs < -notation.LARGEST_LOG, -np.inf, logs.clip(max=0))
    elif logs.any():
        warnings.warn("a cfg file leaves out the probabilities; pcfg keeps them", stacklevel=4)
    yield notation.written(grammar.rules, logs if weighted else None, grammar.start)
