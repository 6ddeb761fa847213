"""Large arrays end to end in one file, which is written without a copy and read in part.

Their index and checksum are kept elsewhere, in whatever record lists the file.
"""

import os
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .envelope import Damaged

_ALIGNMENT, _PIECE_BYTES = 64, 1 << 22


class Bundle(NamedTuple):
    name: str  # of the file
    checksum: int  # CRC-32
    arrays: dict[str, Any]  # the [dtype, shape, offset] of each

    @classmethod
    def write(cls, path: Path, arrays: dict[str, NDArray[Any]]) -> Bundle:
        index, checksum = {}, 0
        with path.open("wb") as file:
            for name, array in arrays.items():
                index[name] = [array.dtype.str, array.shape, file.tell()]
                for data in array.ravel().view(np.uint8).data, bytes(-array.nbytes % _ALIGNMENT):
                    file.write(data)
                    checksum = zlib.crc32(data, checksum)
            file.flush()
            os.fsync(file.fileno())
        return cls(path.name, checksum, index)

    def verify(self, folder: Path) -> None:
        path, checksum = folder / self.name, 0
        try:
            with path.open("rb") as file:
                while piece := file.read(_PIECE_BYTES):
                    checksum = zlib.crc32(piece, checksum)
        except OSError as error:
            raise Damaged(f"cannot read {path}: {error.strerror}") from None
        if checksum != self.checksum:
            raise Damaged(f"{path} is cut short or damaged: its checksum is wrong")

    def read(self, folder: Path) -> dict[str, NDArray[Any]]:
        """Mapped and read-only."""
        path = folder / self.name
        data = np.memmap(path, mode="r") if path.stat().st_size else np.empty(0, np.uint8)
        try:
            return {
                name: np.frombuffer(data, dtype, int(np.prod(shape)), offset).reshape(shape)
                for name, (dtype, shape, offset) in self.arrays.items()
            }
        except ValueError, TypeError, OverflowError:
            raise Damaged(f"{path} does not hold the arrays that are listed for it") from None
