"""Batches as msgpack: a map from each name to [dtype, shape, bytes]."""

import msgpack
import numpy as np
from numpy.typing import NDArray

from ..protocols.shard import Batch


class Encoder:
    """Packs into one buffer again and again: fresh pages would cost more than the packing."""

    def __init__(self) -> None:
        self._packer = msgpack.Packer(autoreset=False)

    def pack(self, batch: Batch) -> NDArray[np.uint8]:
        try:
            self._packer.reset()
        except BufferError:  # the last batch is still in use
            self._packer = msgpack.Packer(autoreset=False)
        self._packer.pack(
            {
                name: [array.dtype.str, array.shape, array.ravel().view(np.uint8).data]
                for name, array in batch.items()
            }
        )
        # As an array, because Ray hands those over without a further copy.
        return np.frombuffer(self._packer.getbuffer(), np.uint8)


def unpack(packed: NDArray[np.uint8]) -> Batch:
    """The arrays are read-only."""
    return {
        name: np.frombuffer(data, dtype).reshape(shape)
        for name, (dtype, shape, data) in msgpack.unpackb(packed).items()
    }
