"""One .npy file, of which several processes each write some rows."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.format import write_array_header_1_0
from numpy.typing import DTypeLike, NDArray

from ..arrays import row_chunks
from ..atomic import atomic_write
from ..errors import FormatError

# What NumPy raises for a damaged file, whose header it parses as Python.
DAMAGE = ValueError, EOFError, SyntaxError, TokenError, TypeError, OverflowError, MemoryError


class Target(NamedTuple):
    draft: Path
    offset: int  # of the first row
    dtype: np.dtype[Any]

    def write(self, rows: NDArray[np.int64], values: NDArray[Any]) -> None:
        """By plain writes: through a map, machines that share a page would undo each other's."""
        size = math.prod(values.shape[1:])
        try:
            with self.draft.open("r+b") as file:
                for start, stop in row_chunks(0, len(rows), max(size, 1)):
                    part, places = (
                        values[start:stop].astype(self.dtype, order="C"),
                        rows[start:stop],
                    )
                    cuts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
                    for first, run in zip(
                        places[cuts].tolist(), np.split(part, cuts[1:]), strict=True
                    ):
                        file.seek(self.offset + first * size * self.dtype.itemsize)
                        file.write(run.data)
                file.flush()
                os.fsync(file.fileno())
        except FileNotFoundError:
            raise FormatError(
                f"a worker cannot see {self.draft.parent}; output must go to storage that every "
                "node shares"
            ) from None
        except OSError as error:
            raise FormatError(f"cannot write in {self.draft.parent}: {error.strerror}") from None


@contextmanager
def drafted(path: Path, shape: tuple[int, ...], dtype: DTypeLike) -> Iterator[Target]:
    """The file takes its name once the block has written every row."""
    kind = np.dtype(dtype)
    try:
        with atomic_write(path) as file:
            header = {"descr": kind.str, "fortran_order": False, "shape": shape}
            write_array_header_1_0(file, header)
            file.flush()
            yield Target(Path(file.name), file.tell(), kind)
    except OSError as error:
        raise FormatError(f"cannot write {path}: {error.strerror}") from None


def save_array(path: Path, array: NDArray[Any]) -> None:
    with drafted(path, array.shape, array.dtype) as target:
        target.write(np.arange(len(rows := np.atleast_1d(array))), rows)
