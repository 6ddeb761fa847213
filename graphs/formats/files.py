"""Moves whole files to and from the disk, through gzip if their names end in .gz."""

import codecs
import gzip
import io
import os
import zlib
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from ..atomic import atomic_write
from ..errors import FormatError, TooLarge
from .spans import Span

MAX_UNPACKED_BYTES = 1 << 31
_PIECE_BYTES = 1 << 22

FilePath = str | os.PathLike[str]


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def load(path: FilePath, most: int | None = None) -> Span:
    """`most` limits its bytes, whether it is packed or not."""
    path = Path(path)
    try:
        data = _limited(path, most) if most or is_gzip(path) else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise FormatError(f"cannot read {path}: {_cause(error)}") from error
    if not (data := data.removeprefix(codecs.BOM_UTF8)):
        raise FormatError(f"cannot read {path}: the file is empty")
    return Span.of(path, data)


def save(path: Path, pieces: Iterable[str | bytes]) -> None:
    """Write all the pieces, or nothing if they raise an error."""
    try:
        with (
            atomic_write(path) as file,
            gzip.GzipFile("", "wb", 6, file, mtime=0)
            if is_gzip(path)
            else nullcontext(file) as out,
        ):
            for piece in pieces:
                out.write(piece.encode() if isinstance(piece, str) else piece)
    except (OSError, UnicodeError, FormatError, TooLarge) as error:
        kind = TooLarge if isinstance(error, TooLarge) else FormatError
        raise kind(f"cannot write {path}: {_cause(error)}") from error


def _limited(path: Path, most: int | None) -> bytes:
    data, limit = io.BytesIO(), most or MAX_UNPACKED_BYTES
    with gzip.open(path) if is_gzip(path) else path.open("rb") as file:
        while piece := file.read(_PIECE_BYTES):
            if data.tell() + len(piece) > limit:
                cure = "" if most else "; if that is intended, gunzip it first"
                raise TooLarge(f"{path} holds more than the limit of {limit:,} bytes{cure}")
            data.write(piece)
    return data.getvalue()


def _cause(error: Exception) -> object:
    return getattr(error, "strerror", None) or error
