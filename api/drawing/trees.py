"""A parse tree, or the chart of how likely each span is."""

from typing import Any

import numpy as np

from beliefmesh.graphs.errors import TooLarge
from beliefmesh.graphs.grammar.forest import Forest
from beliefmesh.graphs.grammar.trees import ParseTree
from beliefmesh.pictures import Picture
from beliefmesh.runtime.result import Result

from .graphs import CHANCES, require_match
from .sketch import label

_MOST_WORDS, _MOST_LEVELS = 60, 60  # of a tree
_MOST_NAMED = 25  # words of a chart
_LETTER = 0.085  # inches
_TEXT: dict[str, Any] = {"ha": "center", "va": "center", "parse_math": False}


def forest(model: Forest, result: Result) -> Picture:
    if result.tree:
        require_match(tuple(result.tree.leaves) == model.tokens)
        return _tree(result.tree)
    chart: Any = result.marginals
    sides = len(model.tokens) + 1
    require_match(getattr(chart, "shape", None) == (sides, sides, len(model.grammar.symbols)))
    return _chart(model, chart)


def _tree(tree: ParseTree) -> Picture:
    """Each node is over the middle of its words, which have room for the symbols over them."""
    words, spans = [label(word) for word in tree.leaves], tree.spans
    parents, depths, above = [], [], [-1]
    holders, letters = [0] * len(words), np.array([len(word) for word in words])
    for node, (start, end, symbol) in enumerate(spans):
        while above[-1] >= 0 and spans[above[-1]][1] <= start:
            above.pop()
        parents.append(above[-1])
        depths.append(len(above) - 1)
        above.append(node)
        holders[start:end] = [node] * (end - start)
        letters[start:end] = letters[start:end].clip(-(-len(label(symbol)) // (end - start)))
    foot = max(depths) + 1
    if len(words) > _MOST_WORDS or foot > _MOST_LEVELS:
        raise TooLarge(
            f"the tree has {len(words):,} words and {foot:,} levels; a picture takes up to "
            f"{_MOST_WORDS} and {_MOST_LEVELS}, so print it instead"
        )
    edges = _LETTER * np.append(0, (letters + 2).cumsum())
    xs = (edges[:-1] + edges[1:]) / 2
    places = [((xs[s] + xs[e - 1]) / 2, d) for (s, e, _), d in zip(spans, depths, strict=True)]
    figure = Picture((max(edges[-1] + 0.4, 5), 1.2 + 0.45 * foot))
    axes = figure.subplots()
    nodes = [
        (label(s), at, up, "tab:blue")
        for (*_, s), at, up in zip(spans, places, parents, strict=True)
    ]
    nodes += [(w, (x, foot), up, "black") for w, x, up in zip(words, xs, holders, strict=True)]
    for text, (x, y), parent, colour in nodes:
        axes.text(x, y, text, color=colour, **_TEXT)
        if parent >= 0:
            from_x, from_y = places[parent]
            line = [from_x, x, x], [from_y + 0.25, from_y + 0.75, y - 0.25]
            axes.plot(*line, color="0.6", linewidth=1)
    axes.set(xlim=(0, edges[-1]), ylim=(foot + 0.4, -0.4))
    axes.set_axis_off()
    return figure


def _chart(model: Forest, chart: Any) -> Picture:
    """A row for each first word, and a column for each last."""
    words, figure = len(model.tokens), Picture((9, 8))
    axes, chart = figure.subplots(), chart[:-1, 1:]
    best = np.ma.masked_where(np.tri(words, k=-1, dtype=bool), chart.max(axis=2))
    shown = axes.imshow(best, **CHANCES)
    figure.colorbar(shown, label="marginal of the span's likeliest symbol", shrink=0.7)
    axes.set(xlabel="last word", ylabel="first word")
    if words <= _MOST_NAMED:
        names = [label(word) for word in model.tokens]
        axes.set_xticks(range(words), names, parse_math=False, rotation=45, ha="right")
        axes.set_yticks(range(words), names, parse_math=False)
        for first, last in np.argwhere(best.filled(0) >= 0.01):
            symbol, p = model.grammar.symbols[chart[first, last].argmax()], best[first, last]
            text = label(symbol, max(6, 80 // words)) + f"\n{p:.2g}" * (words <= 12)
            size = 9 if words <= 12 else 6
            axes.text(last, first, text, color="w" if p > 0.6 else "k", size=size, **_TEXT)
    return figure
