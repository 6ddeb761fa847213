"""The answers of a batch's shares, as one `Result`."""

from collections.abc import Mapping, Sequence
from itertools import chain as joined
from typing import Any

import numpy as np

from ...graphs.chain.chain import Chain
from ...graphs.chain.ragged import Ragged
from ...graphs.chain.segments import segment_counts
from ...graphs.chain.steps import pooled
from ...graphs.factors import Floats
from ..result import Components, Result
from .verbs import Answers

_SUMMED = "log_z", "energy", "lower_bound", "entropy"


def result_of(chain: Chain, shares: list[Answers], decoder: str) -> Result:
    answers = {name: _joined([share[name] for share in shares]) for name in shares[0]}
    notes: dict[str, Any] = {} if decoder == "exact" else {"decoder": decoder}
    counts = (
        _counts(chain, answers.pop("states"), answers.pop("moves")) if "moves" in answers else None
    )
    answers.setdefault("exact", np.full(len(chain.lengths), not notes))
    if "energy" in answers and not notes:
        answers.setdefault("lower_bound", answers["energy"])
    for name, value in answers.items():
        if isinstance(value, np.ndarray) and name not in (*_SUMMED, "exact"):
            cut = Ragged(value, chain.steps.starts)
            answers[name] = [each.T for each in cut] if "samples" in answers else cut
    batch = _Batch(chain, answers, notes)
    if not chain.batched:
        return batch.result(0, counts=counts)
    whole = answers | {name: float(answers[name].sum()) for name in _SUMMED if name in answers}
    whole["exact"] = answers["exact"].all()
    whole["stopped_by"] = next(filter(None, answers.get("stopped_by", ())), None)
    return _result(chain.lengths, whole | notes | {"counts": counts, "batch": batch})


def _joined(parts: list[Any]) -> Any:
    if len(parts) == 1:
        return parts[0]
    return list(joined(*parts)) if isinstance(parts[0], list) else np.concatenate(parts)


def _result(lengths: Any, fields: dict[str, Any]) -> Result:
    exact = bool(fields.pop("exact"))
    if fields.get("stopped_by"):
        fields["trouble"] = "unproved"
    if "log_z" in fields:
        fields["log_z_bounds"] = fields["log_z"], fields["log_z"]
    components = Components(lengths, np.minimum(lengths - 1, 1).clip(0), 0, "exact")
    return Result(exact, exact, components, **fields)


class _Batch(Sequence[Result]):
    """Made when they are read, since there may be millions."""

    def __init__(self, chain: Chain, answers: Answers, notes: Mapping[str, Any]) -> None:
        self._lengths, self._answers, self._notes = chain.lengths, answers, notes

    def __len__(self) -> int:
        return len(self._lengths)

    def __getitem__(self, index: Any) -> Any:
        i = range(len(self))[index]
        return [self.result(each) for each in i] if isinstance(i, range) else self.result(i)

    def result(self, i: int, **more: Any) -> Result:
        fields = {
            name: float(value[i]) + 0.0 if name in _SUMMED else value[i]
            for name, value in self._answers.items()
        }
        return _result(self._lengths[i : i + 1], fields | more | dict(self._notes))


def _counts(chain: Chain, states: Floats, moves: Floats) -> dict[str, Any]:
    """In the shapes that the chain was given, but with a batch as a list."""
    steps, counts = chain.steps, dict[str, Any]()

    def by_chain(flat: Floats) -> Any:
        return Ragged(flat, steps.starts) if chain.batched else flat

    if (segments := chain.segments) is not None:
        found = segment_counts(states, segments)
        counts["segments"] = by_chain(found) if segments.ndim == 3 else found
        states = pooled(states, np.arange(states.shape[1]) % chain.states)
    if chain.symbols is None:
        counts["unary"] = by_chain(states)
    else:
        counts["unary"] = steps.by_row(states)[: chain.symbols]
    tables = moves.sum(axis=0)
    counts["transitions"] = chain.like_transitions(tables)
    counts["initial"], counts["final"] = (states[end].sum(axis=0) for end in steps.ends())
    return counts
