"""A shard's messages factor by factor: a form that no partition or vector width changes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...graphs.columns import runs, starts_of
from ...graphs.compiling import kernel
from ...graphs.errors import CheckpointError
from ...graphs.factors import Longs
from ...graphs.lanes import WIDE
from ..shard import Batch
from .banks import Banks
from .layout import Wiring


def saved_messages(banks: Banks, ids: Longs) -> Batch:
    """`ids` are those of its factors in the whole graph, and rise."""
    starts = _starts(banks)
    messages = np.empty(starts[-1], np.float32)
    _copy(banks.blocks, banks.wiring, messages, True)
    return {"factors": ids, "starts": starts, "messages": messages}


def restore_messages(banks: Banks, ids: Longs, saved: Iterable[Batch]) -> None:
    """Take each factor's from whichever shard had it."""
    starts, missing = _starts(banks), len(ids)
    messages = np.empty(starts[-1], np.float32)
    for each in saved:
        if not missing:
            break
        _, ours, theirs = np.intersect1d(ids, each["factors"], True, return_indices=True)
        lengths, missing = starts[ours + 1] - starts[ours], missing - len(ours)
        messages[runs(starts[ours], lengths)] = each["messages"][
            runs(each["starts"][theirs], lengths)
        ]
    if missing:
        raise CheckpointError(f"the checkpoint has no messages for {missing:,} factors")
    _copy(banks.blocks, banks.wiring, messages, False)


def _starts(banks: Banks) -> Longs:
    return starts_of(banks.blocks["entries"][banks.wiring.seats // WIDE])


@kernel
def _copy(blocks: NDArray[Any], wiring: Wiring, flat: NDArray[np.float32], out: bool) -> None:
    place = 0
    for seat in wiring.seats:
        block = blocks[seat // WIDE]
        for entry in range(block["entries"]):
            at = block["messages"] + entry * block["lanes"] + seat % WIDE
            if out:
                flat[place] = wiring.messages[at]
            else:
                wiring.messages[at] = flat[place]
            place += 1
