"""The UAI result files: MAR for marginals, PR for log Z, MAP and MMAP for assignments."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import real_array, real_number, require
from ..atomic import require_folder
from ..columns import starts_of
from ..errors import FormatError, ModelError
from ..factors import Floats, Longs
from ..suggestions import suggestion
from .files import FilePath, load, save
from .numerals import Numbers
from .printing import joined

_TASKS = "MAR", "PR", "MAP", "MMAP"
_IMPOSSIBLE = re.compile(rb"\s*+PR\s++-inf(inity)?\s*+", re.IGNORECASE)


def read_answer(path: FilePath) -> tuple[str, Any]:
    """Read ("MAR", a list of arrays), ("PR", ln Z), ("MAP", an array) or ("MMAP", {v: x})."""
    span = load(path)
    if _IMPOSSIBLE.fullmatch(span.data):
        return "PR", -math.inf
    task, numbers = Numbers.under(span, (*_TASKS, "MPE"))
    task = task.replace("MPE", "MAP")  # its older name
    readers = {"MAR": _read_marginals, "PR": _read_log_z, "MAP": _read_states, "MMAP": _read_pairs}
    value = readers[task](numbers)
    numbers.finish("the answer")
    return task, value


def write_answer(path: FilePath, task: str, value: Any) -> None:
    """Write what `read_answer` returns, atomically. The task may be in either case."""
    path, task = Path(path), task.upper()
    if task not in _TASKS:
        raise FormatError(f"cannot write {path}: no task is {task!r}; {suggestion(task, _TASKS)}")
    require_folder(path)
    writers = {"MAR": _marginal_words, "PR": _log_z_words, "MAP": _state_words, "MMAP": _pair_words}
    save(path, [f"{task}\n{joined(writers[task](value))}\n"])


def _read_marginals(numbers: Numbers) -> list[Floats]:
    _, sizes, places = numbers.lists(numbers.count("variables"), "states of variable")
    values = numbers.not_negative(places, "a probability")
    return [values[start:stop] for start, stop in pairwise(starts_of(sizes).tolist())]


def _read_log_z(numbers: Numbers) -> float:
    return float(numbers.values[numbers.take(1, "the answer")][0]) * math.log(10)


def _read_states(numbers: Numbers) -> Longs:
    return numbers.wholes(numbers.take(numbers.count("variables"), "the states"), "a state")


def _read_pairs(numbers: Numbers) -> dict[int, int]:
    pairs = numbers.take(2 * numbers.count("variables"), "the variables and their states")
    words = numbers.wholes(pairs, "a variable or its state").tolist()
    return dict(zip(words[::2], words[1::2], strict=True))


def _marginal_words(marginals: Any) -> Iterable[object]:
    rows = [_vector(marginal, "a marginal") for marginal in marginals]
    entries = np.concatenate([np.empty(0), *rows])
    require(np.isfinite(entries) & (entries >= 0), entries, "marginals", "it is no probability")
    sizes = np.fromiter(map(len, rows), np.int64)
    return [len(rows), *np.insert(entries.astype(object), starts_of(sizes)[:-1], sizes)]


def _log_z_words(log_z: Any) -> Iterator[object]:
    yield -math.inf if log_z == -math.inf else real_number(log_z, "log Z") / math.log(10)


def _state_words(assignment: Any) -> Iterator[object]:
    states = _vector(assignment, "the assignment")
    whole = np.isfinite(states) & (states >= 0) & (states == np.floor(states))
    require(whole, states, "assignment", "a state is a whole number from 0 up")
    yield len(states)
    yield from states.astype(np.int64).tolist()


def _pair_words(states: Any) -> Iterable[object]:
    if not isinstance(states, Mapping):
        raise ModelError("a marginal MAP answer must be a mapping from variable to state")
    _, *words = _state_words([number for pair in states.items() for number in pair])
    return [len(states), *words]


def _vector(value: Any, name: str) -> Any:
    if (array := real_array(value, name)).ndim != 1:
        raise ModelError(f"{name} must have one axis, not the shape {array.shape}")
    return array
