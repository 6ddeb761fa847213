"""What differs between two versions of one model. With no earlier version, everything does."""

import numpy as np

from .compiling import kernel
from .factors import Factors, Flags, Floats, Longs, numbers_of

_STRUCTURE = "states", "starts", "variables", "form", "offsets", "shared", "hard", "forms", "arcs"


def differ_only_in_costs(old: Factors, new: Factors) -> bool:
    pairs = ((getattr(old, name), getattr(new, name)) for name in _STRUCTURE)
    return len(old.costs) == len(new.costs) and all(np.array_equal(*pair) for pair in pairs)


def changed_variables(firsts: Longs, old: Floats | None, new: Floats) -> Flags:
    """Given a cost for each state."""
    changed = np.ones(len(firsts) - 1, bool)
    if old is not None:
        _compare_runs(firsts, old, new, changed)
    return changed


@kernel
def _compare_runs(firsts: Longs, old: Floats, new: Floats, changed: Flags) -> None:
    for v in range(len(changed)):
        differs = False
        for i in range(np.uint64(firsts[v]), np.uint64(firsts[v + 1])):
            differs |= old[i] != new[i]
        changed[v] = differs


def changed_factors(old: Factors | None, new: Factors, lengths: Longs) -> Flags:
    changed = np.full(len(lengths), old is None)
    if old is not None and old is not new:
        _compare_numbers(old, new, lengths, len(old.costs) * (old.costs is new.costs), changed)
    return changed


@kernel
def _compare_numbers(old: Factors, new: Factors, lengths: Longs, same: int, changed: Flags) -> None:
    """The first `same` numbers are known to be."""
    last, differs = -1, False
    for f in range(len(changed)):
        if new.offsets[f] >= same:
            if new.offsets[f] != last:
                ours, theirs, last, differs = (
                    numbers_of(old, f),
                    numbers_of(new, f),
                    new.offsets[f],
                    False,
                )
                for i in range(np.uint64(lengths[f])):
                    differs |= ours[i] != theirs[i]
            changed[f] = differs
