"""Matrix Market files: the J of a Gaussian graph, and columns of numbers to go with it."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import CHUNK_ENTRIES
from ..errors import FormatError, ModelError, TooLarge
from ..factors import Floats
from ..gaussian.graph import GaussianGraph
from ..gaussian.information import Sparse, symmetric
from ..gaussian.measurements import finite_array
from ..storage.npy import DAMAGE
from .files import FilePath, load, save
from .numerals import Numbers
from .spans import Span, quoted

_BANNER = re.compile(rb"%[ \t]*+MatrixMarket\b([^\r\n]*+)", re.IGNORECASE)
_KINDS = (
    ("matrix",),
    ("coordinate", "array"),
    ("real", "integer", "double"),
    ("general", "symmetric"),
)
_MOST_UNLISTED = 1 << 20  # rows beyond those that the entries could fill


def read(span: Span) -> GaussianGraph:
    matrix = _matrix(span)
    if matrix.shape[0] != matrix.shape[1]:
        raise FormatError(f"{span.path}: a model's matrix must be square, not {matrix.shape}")
    try:
        return GaussianGraph.from_information(symmetric(matrix, base=1))
    except ModelError as error:
        raise FormatError(f"{span.path}: {error}") from None


def write(model: GaussianGraph) -> Iterator[str]:
    from scipy.sparse import tril

    J, h = model.information()
    if h.any() or model.dims.max(initial=1) > 1:
        raise FormatError(
            "the file holds only J, for scalar variables and h = 0; to drop the rest, write "
            "GaussianGraph.from_information(model.information()[0])"
        )
    lower = tril(J.tocsc())
    yield f"%%MatrixMarket matrix coordinate real symmetric\n{len(h)} {len(h)} {lower.nnz}\n"
    columns = lower.row + 1, lower.col + 1, lower.data
    for at in range(0, lower.nnz, CHUNK_ENTRIES):
        parts = (column[at : at + CHUNK_ENTRIES].tolist() for column in columns)
        yield "".join(map("{} {} {!r}\n".format, *parts, strict=True))


def read_vector(path: FilePath, size: int) -> Floats:
    """That many numbers: one row or column of a Matrix Market or .npy file, or plain text."""
    span = load(path)
    if span.data.startswith(np.lib.format.MAGIC_PREFIX):
        try:
            values = finite_array(np.load(io.BytesIO(span.data)), "h")
        except DAMAGE as error:
            raise FormatError(f"cannot read {path}: {error}") from None
    elif _BANNER.search(span.data):
        values = _matrix(span)
    elif len(values := (numbers := Numbers.of_file(span)).values) != size:
        raise numbers.fault(size, _misfit(values, size))
    if values.shape not in ((size,), (size, 1), (1, size)):
        raise FormatError(f"{path}: {_misfit(values, size)}")
    return np.ravel(values if isinstance(values, np.ndarray) else values.toarray())


def write_columns(path: Path, columns: dict[str, Floats]) -> None:
    """A dense matrix, under a comment that names its columns."""
    rows = len(next(iter(columns.values())))
    head = f"%%MatrixMarket matrix array real general\n% {', '.join(columns)}\n"
    bodies = ("".join(map("{!r}\n".format, each.tolist())) for each in columns.values())
    save(path, [f"{head}{rows} {len(columns)}\n", *bodies])


def _misfit(values: Any, size: int) -> str:
    found = " x ".join(map("{:,}".format, values.shape or (1,)))
    return f"it has {found} numbers, but the model needs a column of {size:,}"


def _matrix(span: Span) -> Sparse:
    from scipy.sparse import coo_array

    numbers, (listed, mirrored) = _start(span)
    sizes = numbers.wholes(numbers.take(2 + listed, "the line of sizes"), "a size").tolist()
    height, width = sizes[:2]
    if mirrored and height != width:
        raise numbers.fault(0, f"a symmetric matrix must be square, not {height} x {width}")
    count = sizes[2] if listed else height * (width + 1) // 2 if mirrored else height * width
    places = numbers.take(count * (3 if listed else 1), f"its {count:,} entries")
    numbers.finish(f"its {count:,} entries")
    if max(height, width) > 2 * count + _MOST_UNLISTED:
        cause = f"{count:,} entries leave nearly all of {height:,} x {width:,} empty"
        raise numbers.place(0).fault(cause, TooLarge)
    rows: Any
    columns: Any
    if listed:
        rows, columns = (
            numbers.wholes(slice(places.start + i, places.stop, 3), what, 1, sizes[i]) - 1
            for i, what in enumerate(["a row", "a column"])
        )
    else:
        columns, rows = np.triu_indices(width) if mirrored else np.divmod(np.arange(count), height)
    values = numbers.values[places][2::3] if listed else numbers.values[places]
    if mirrored:
        _require_one_triangle(numbers, places.start, rows, columns, width)
        off = rows != columns
        rows, columns = np.append(rows, columns[off]), np.append(columns, rows[off])
        values = np.append(values, values[off])
    return coo_array((values, (rows, columns)), (height, width))


def _start(span: Span) -> tuple[Numbers, tuple[bool, bool]]:
    """The numbers, whether they list their places, and whether they are one triangle."""
    span.require_text()
    if not (banner := _BANNER.search(span.data)):
        start = quoted(span.content.lstrip()[:20])
        raise span.fault(f"the file must start with %%MatrixMarket, not {start}")
    words = re.findall(r"[\w-]+", banner[1].decode(errors="replace").lower())
    for word, kinds in zip(words + [""] * len(_KINDS), _KINDS, strict=False):
        if word not in kinds:
            cause = f"the heading must go on with {' or '.join(kinds)}, not {word!r}"
            raise span.part(banner.start()).fault(cause)
    body = Numbers.of_file(span.part(banner.end()))
    return body, (words[1] == "coordinate", words[3] == "symmetric")


def _require_one_triangle(numbers: Numbers, start: int, rows: Any, columns: Any, size: int) -> None:
    """An entry that is listed on both sides would count twice."""
    if len(above := np.flatnonzero(rows < columns)):
        twins = np.isin(columns[above] * size + rows[above], rows * size + columns)
        if twins.any():
            i = above[twins.argmax()]
            raise numbers.fault(
                start + 3 * i,
                f"entry ({rows[i] + 1}, {columns[i] + 1}) is listed in both triangles; "
                "list one, or head the file 'general'",
            )
