"""Batches as msgpack: a map from each name to [dtype, shape, bytes]."""

import msgpack
import numpy as np

from ..protocols.shard import Batch


def pack(batch: Batch) -> bytes:
    packed: bytes = msgpack.packb(
        {
            name: [array.dtype.str, array.shape, array.ravel().view(np.uint8).data]
            for name, array in batch.items()
        }
    )
    return packed


def unpack(packed: bytes) -> Batch:
    """The arrays are read-only."""
    return {
        name: np.frombuffer(data, dtype).reshape(shape)
        for name, (dtype, shape, data) in msgpack.unpackb(packed).items()
    }
