"""Tables as people save them: CSV in its dialects, or columns between spaces."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from itertools import chain, repeat
from pathlib import Path
from sys import intern
from typing import NamedTuple

import numpy as np

from ..atomic import require_folder
from ..errors import FormatError
from ..factors import Floats
from .files import load, save

MAX_BYTES = 100_000_000  # each cell becomes a Python string
MAX_VALUE = 1e100  # so that units, sums and squares stay finite
MISSING = frozenset(["", "-", "?", "na", "n/a", "#n/a", "nan", "null"])

_SAMPLE = 200  # lines that show the separator
_COMMENT = re.compile(r"\s*(?:#(?!N/A)|%|//)+")
_NUMBER = re.compile(r"[-+\u2212]?(?:\d++[.,]?\d*+|[.,]\d++)(?:[eE][-+]?\d+)?")
_MOMENT = re.compile(r"\d+[-/.:]\d+[-/.:\d]")
_THOUSANDS = re.compile(r"[-+\u2212]?[1-9]\d{0,2}[.,]\d{3}")
_BRACKETED = re.compile(r"([^(\[]*+)[(\[](.*)[)\]]")
_UNIT = re.compile(r"[(\[].*[)\]]|%|°?[CF]|K|deg\w*|[ckm]?m|met(er|re)s|m?s|seconds|min|h")
_SCALES = {"": 1, "s": 1, "ms": 1e-3, "min": 60, "h": 3600, "d": 86400, "%": 0.01, "bit/s": 1}
_SUMMARIES = "total", "sum", "average", "mean"
_SPREADSHEET_DAYS = 25_569, 73_051  # 1970 to 2100
_QUOTED = re.compile(r'"[^"]*"')
# A word keeps its unit, and a date its time of day.
_WORD = re.compile(
    r'"([^"]*)"|((?:\d+[-/.]\d+[-/.]\d+ +(?=\d+:)|(?i:date +(?=time\b)))?\S+(?: [(\[]\S*[)\]])?)'
)
_PLAIN = str.maketrans("\u2212,", "-.")

Cells = Sequence[str]


class Table(NamedTuple):
    path: Path
    header: Cells | None
    columns: list[Cells]
    lines: Sequence[int]  # of each row, from 1
    decimal: str | None  # the decimal mark, if the user has said

    def fault(self, text: str, row: int | None = None) -> FormatError:
        return _fault(self.path, None if row is None else self.lines[row], text)

    def numbers(self, columns: Iterable[int], gaps: bool = False) -> Floats:
        """[rows, columns]. With `gaps`, what is missing is NaN."""
        cells = [self.columns[c] for c in columns]
        rows, values = len(self.lines), dict.fromkeys(chain(*cells), np.nan)

        def refuse(cell: str, why: str) -> FormatError:
            row = min(column.index(cell) for column in cells if cell in column)
            return self.fault(f"{cell!r} {why}" if cell else "a cell is empty", row)

        for cell in values:
            if _NUMBER.fullmatch(cell):
                values[cell] = float(cell.translate(_PLAIN))
            if not (abs(values[cell]) <= MAX_VALUE or (gaps and cell.casefold() in MISSING)):
                raise refuse(cell, f"is not a plain number within {MAX_VALUE:g} of 0")
        commas, points = ([cell for cell in values if mark in cell] for mark in ",.")
        if self.decimal and (others := points if self.decimal == "," else commas):
            raise refuse(others[0], f"does not have the decimal mark {self.decimal!r}")
        if points and not commas and not self.decimal and all(map(_THOUSANDS.fullmatch, points)):
            rest = chain(*(column[:_SAMPLE] for column in self.columns))
            commas = [cell for cell in rest if "," in cell and _NUMBER.fullmatch(cell)]
        if commas and points:
            raise refuse(points[0], f"has a point, but {commas[0]!r} has a comma; use one of them")
        if commas and not self.decimal and all(map(_THOUSANDS.fullmatch, commas)):
            raise refuse(commas[0], 'may be thousands; remove the commas, or give decimal = ","')
        flat = np.fromiter(map(values.__getitem__, chain(*cells)), float, rows * len(cells))
        return flat.reshape(len(cells), rows).T

    def unit(self, column: int) -> str:
        """What its name has in brackets."""
        found = _BRACKETED.fullmatch(self.header[column]) if self.header else None
        return found[2].strip() if found else ""

    def scaled(self, column: int) -> Floats:
        """Its numbers in seconds, shares or bits a second, if its name has another unit."""
        if (unit := self.unit(column)) not in _SCALES:
            raise self.fault(f"the unit {unit!r} is not one of {', '.join(filter(None, _SCALES))}")
        return self.numbers([column])[:, 0] * _SCALES[unit]

    def seconds(self, columns: Sequence[int], format: str | None) -> Floats:
        """From numbers, or from moments, whose date and time may have a column each."""
        cells = list(map(" ".join, zip(*(self.columns[c] for c in columns), strict=True)))
        if not format and _NUMBER.fullmatch(cells[0]):
            seconds, (least, most) = self.scaled(columns[0]), _SPREADSHEET_DAYS
            days = least < seconds.min() and seconds.max() < most and (seconds % 1).any()
            if days and not self.unit(columns[0]):
                raise self.fault(
                    'its times may be days; call their column "time (d)" or "time (s)"'
                )
            return seconds
        moments = {}
        for cell in dict.fromkeys(cells):
            try:
                moment = datetime.strptime(cell, format) if format else _iso_moment(cell)
            except ValueError, re.PatternError:  # the latter if a field is given twice
                wanted = format or 'seconds or 2004-02-28 13:05; give a time_format like "%d/%m/%Y"'
                raise self.fault(
                    f"the time {cell!r} is not like {wanted}", cells.index(cell)
                ) from None
            moments[cell] = moment.replace(tzinfo=moment.tzinfo or UTC)
        return np.array([(moments[cell] - moments[cells[0]]).total_seconds() for cell in cells])


def read_table(path: Path, known: Callable[[str], bool], decimal: str | None = None) -> Table:
    """Without its comments, empty rows and columns, and titles.

    `known` says whether a cell could be the name of a column, which tells a header from a title.
    """
    lines = [(n, line) for n, line in enumerate(_text(path).splitlines(), 1) if line.strip()]
    kept = [(n, line) for n, line in lines if not _COMMENT.match(line)]
    if not kept:
        raise _fault(path, None, "it has no rows")
    split = _splitter([line for _, line in kept[-_SAMPLE:]])
    try:
        rows = [(n, cells) for n, line in kept if any(cells := split(line))]
        remarks = [(n, split(_COMMENT.sub("", line, 1))) for n, line in lines if n < kept[0][0]]
    except csv.Error as error:
        raise _fault(path, None, str(error)) from None
    widths = Counter(len(cells) for _, cells in reversed(rows))
    width = max(widths, key=widths.__getitem__, default=0)
    if not (body := rows[(start := _first_row([cells for _, cells in rows], width, known)) :]):
        raise _fault(path, None, "it has no rows of values")
    for n, cells in body:
        if len(cells) != width and (len(cells) < width or any(cells[width:])):
            raise _fault(path, n, f"it has {len(cells)} cells, but most rows have {width}")
    if (label := body[-1][1][0]).casefold() in _SUMMARIES and not known(label):
        raise _fault(path, body[-1][0], f"the row {label!r} sums up the others; remove it")
    header = _header(path, remarks, rows[:start], width, known)
    if header and start > 1 and _is_units(units := rows[start - 1][1]):
        header = [
            f"{name} ({unit.strip('([])')})" if name and _UNIT.fullmatch(unit) else name
            for name, unit in zip(header, chain(units, repeat("")), strict=False)
        ]
    columns: list[Cells] = list(zip(*(cells for _, cells in body), strict=False))
    # A column with no header may be that of a silent sensor, unless it only pads the table.
    filled = [c for c in range(width) if any(columns[c]) or (header and header[c])]
    used = filled if header else list(range(filled[0], filled[-1] + 1))
    header = header and [header[c] for c in used]
    return Table(path, header, [columns[c] for c in used], [n for n, _ in body], decimal)


def write_table(path: Path, rows: Iterable[Iterable[object]], digits: int = 6) -> None:
    """As CSV, atomically. None and NaN are left empty."""

    form = f".{digits}g"

    def cell(value: object) -> object:
        if isinstance(value, float):
            return format(value, form) if value == value else None
        if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
            return f"'{value}"  # or a spreadsheet would run it
        return value

    require_folder(path)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(cell, row) for row in rows)
    save(path, [text.getvalue()])


def without_unit(name: str) -> str:
    return found[1].rstrip() if (found := _BRACKETED.fullmatch(name)) else name


def _fault(path: Path, line: int | None, text: str) -> FormatError:
    return FormatError(f"{path}{f', line {line}' if line else ''}: {text}")


def _text(path: Path) -> str:
    (span := load(path, MAX_BYTES)).require_text()
    try:
        return span.data.decode()
    except UnicodeDecodeError as error:
        raise span.part(error.start).fault("this is not UTF-8; save it as CSV in UTF-8") from None


def _words(line: str) -> Cells:
    return [intern(quoted or word) for quoted, word in _WORD.findall(re.split(r"\s#\s", line)[0])]


def _splitter(sample: list[str]) -> Callable[[str], Cells]:
    bare = [_QUOTED.sub("x", line).strip(" ") for line in sample]
    mark = next((m for m in "\t;|," if 2 * sum(m in line for line in bare) >= len(bare)), None)
    late = bare[len(bare) // 2 :]  # past any title
    if mark == "," and all(len(line.split()) > 1 for line in late):
        spaced = all(_NUMBER.fullmatch(w) for line in late for w in line.split() if "," in w)
        spaced &= not any(word.endswith(",") for line in late for word in line.split())
    else:  # tabs may only be there to line the columns up
        uneven = len({line.count("\t") for line in late}) > 1
        spaced = mark == "\t" and uneven and len({len(_words(line)) for line in late}) == 1
    if not mark or spaced:
        return _words

    def cells(line: str) -> Cells:
        quoted = '"' in line
        parts = (
            next(csv.reader([line], delimiter=mark, skipinitialspace=True))
            if quoted
            else line.split(mark)
        )
        return list(map(intern, map(str.strip, parts)))  # readings repeat, so this saves memory

    return cells


def _is_value(cell: str) -> bool:
    return bool(
        _NUMBER.fullmatch(cell) or _MOMENT.match(cell) or (cell and cell.casefold() in MISSING)
    )


def _is_header(cells: Cells, known: Callable[[str], bool]) -> bool:
    """Whether it starts with a word, and most of its cells are different names of columns."""
    filled, names = list(filter(None, cells)), set(filter(known, cells))
    return 2 * len(names) > len(filled) and not (cells[0] and _is_value(cells[0]))


def _is_units(cells: Cells) -> bool:
    given = [cell for cell in cells if cell not in ("", "-")]
    return bool(given) and all(map(_UNIT.fullmatch, given))


def _first_row(rows: list[Cells], width: int, known: Callable[[str], bool]) -> int:
    """The first that is neither a title, nor a header, nor the units below that."""
    last, headed = rows[-1] if len(rows) > 1 else [""], False
    numeric = any(_is_value(cell) for cells in rows[-2:] for cell in cells)
    ends_in_units, ends_in_names = _is_units(last), _is_header(last, known)
    ends_in_time = _is_value(last[0]) and not known(last[0])
    # Above a header, a row of another width is a title even if it has numbers.
    top = next((i for i, cells in enumerate(rows) if len(cells) == width), 0)
    top = top if rows and _is_header(rows[top], known) and not ends_in_names else 0
    for i, cells in enumerate(rows[top:], top):
        filled, values = sum(map(bool, cells)), sum(map(_is_value, cells))
        if headed:
            above = _is_units(cells) and not ends_in_units
        elif len(cells) != width:
            above = 2 * values < filled
        elif 2 * filled <= width:  # a title that a spreadsheet has padded
            above = not values
        else:
            above = numeric and not values
        # Rows that name sensors look like headers, but then so does the last.
        named = _is_header(cells, known) and not ends_in_names
        timed = ends_in_time and known(cells[0]) and not _is_value(cells[0])
        if not (above or named or timed):
            return i
        headed |= named and filled > 1 and len(cells) == width
    return len(rows)


def _header(
    path: Path,
    remarks: list[tuple[int, Cells]],
    above: list[tuple[int, Cells]],
    width: int,
    known: Callable[[str], bool],
) -> Cells | None:
    """Of the rows and comments above the values, the one that best names the columns."""
    likely = [(n, cells) for n, cells in remarks + above if _is_header(cells, known)]
    full = [
        (n, cells)
        for n, cells in above
        if len(cells) == width and 2 * sum(map(bool, cells)) > width
    ]
    if fitting := [
        cells for _, cells in likely + full if len(cells) >= width and not any(cells[width:])
    ]:
        return max(reversed(fitting), key=lambda cells: sum(map(known, cells)))[:width]
    for n, cells in likely:
        if len(cells) > 1:
            raise _fault(path, n, f"the header has {len(cells)} cells, but the rows have {width}")
    return None


def _iso_moment(cell: str) -> datetime:
    text = re.sub(r"(^| )(\d:)", r"\g<1>0\2", cell.replace("/", "-"))
    return datetime.fromisoformat(f"2000-01-01 {text}" if text[2:3] == ":" else text)
