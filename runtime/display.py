"""Tables of text, as a terminal and a notebook show them. Names come from users, so stay text."""

import html
import textwrap
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

SHOWN = 10  # rows of a long answer, and entries of a long row
_LONGEST_NAME, _LINE = 40, 100


class Block(NamedTuple):
    """A caption over some rows. Columns with `headings` are figures, so they are set right."""

    caption: str
    rows: Sequence[Sequence[str]] = ()
    headings: Sequence[str] = ()

    def text(self) -> str:
        lines = textwrap.wrap(printable(self.caption), _LINE, break_on_hyphens=False)
        rows = [self.headings, *self.rows] if self.headings else self.rows
        indent = "  " * bool(lines)
        return "\n".join([*lines, *(indent + line for line in columns(rows, bool(self.headings)))])

    def html(self) -> str:
        def row(tag: str, cells: Sequence[str]) -> str:
            sides = ["left", *["right" if self.headings else "left"] * (len(cells) - 1)]
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:{side}">{html.escape(printable(cell))}</{tag}>'
                    for side, cell in zip(sides, cells, strict=True)
                )
            )

        rows = [row("th", self.headings)] if self.headings else []
        rows += [row("td", cells) for cells in self.rows]
        caption = f"<p>{html.escape(printable(self.caption))}</p>" * bool(self.caption)
        return caption + f"<table>{''.join(rows)}</table>" * bool(rows)


class Shown:
    """Gives `print` and notebooks its blocks."""

    def _blocks(self) -> Iterable[Block]:
        raise NotImplementedError

    def __str__(self) -> str:
        return "\n".join(block.text() for block in self._blocks())

    def _repr_html_(self) -> str:
        # The classes keep MathJax from the dollars in a name.
        inner = "".join(block.html() for block in self._blocks())
        return f'<div class="tex2jax_ignore mathjax_ignore">{inner}</div>'


def columns(rows: Sequence[Sequence[str]], figures: bool = False) -> list[str]:
    """Aligned lines. All but the first column are set right if they are `figures`."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pad = str.rjust if figures else str.ljust
    return [
        "  ".join([first.ljust(widths[0]), *map(pad, rest, widths[1:], strict=True)]).rstrip()
        for first, *rest in cells
    ]


def printable(text: str) -> str:
    """With whatever could steer a terminal escaped."""
    return text if text.isprintable() else repr(text)[1:-1]


def clipped(text: str, most: int = _LONGEST_NAME) -> str:
    """Long names often differ only at their ends, so the middle goes."""
    return text if len(text) <= most else f"{text[: most - most // 3 - 3]}...{text[-(most // 3) :]}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def first_rows(rows: Iterable[tuple[str, str]], count: int) -> list[tuple[str, str]]:
    """The first few of `count` rows, and how many are left out."""
    shown = [(clipped(name), text) for name, text in islice(rows, SHOWN)]
    return shown + [("...", f"{count - len(shown):,} more")] * (count > len(shown))
