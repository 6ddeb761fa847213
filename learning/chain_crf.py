"""Linear-chain CRFs, and latent-dynamic ones (Morency, Quattoni and Darrell, 2007)."""

import copy
from collections.abc import Callable
from itertools import chain
from typing import Any, Self

import numpy as np

from ..graphs.arrays import frozen, whole_number
from ..graphs.chain.chain import Chain
from ..graphs.chain.latent import LatentChain
from ..graphs.chain.ragged import Ragged
from ..graphs.columns import starts_of
from ..graphs.errors import ModelError
from ..graphs.factors import Flags, Longs
from ..runtime.options import Options
from ..runtime.plan import require_memory
from ..runtime.site import allowance
from ..runtime.solver import LocalSolver
from .attributes import Columns, Tokens, charge, encoded
from .interface import Examples, Trainable
from .sentences import Sentences
from .wiring import Wiring

type Label = str | int

_FIRST_SPREAD = 0.1  # of the random weights that tell a label's hidden states apart
_BYTES_PER_WEIGHT = 250  # L-BFGS keeps about 30 copies


def bio(previous: str | None, label: str) -> bool:
    """I-X may follow only B-X or I-X."""
    return not str(label).startswith("I-") or previous in (f"B-{label[2:]}", label)


class ChainCRF(Trainable):
    """Labels the tokens of sentences. It takes its labels and attributes from the first data.

    A token is a list of attribute names, a dictionary from those to numbers or strings, or an
    array of numbers. An answer is a label for each token, or None where that is unknown.

    Args:
        hidden: how many hidden states each label owns.
        allowed: says whether a label may follow another, or None at the start. See `bio`.
        all_pairs: give every attribute a weight for every label, and not only for those that it
            is seen with.
        seed: for the first weights of hidden states.
    """

    def __init__(
        self,
        hidden: int = 1,
        *,
        allowed: Callable[[Any, Any], bool] | None = None,
        all_pairs: bool = False,
        seed: int = 0,
    ) -> None:
        self.hidden, self.weights = whole_number(hidden, "hidden", 1), np.zeros(0)
        self.labels: list[Label] = []
        self._ids: dict[str, int] = {}
        self._rule, self._all_pairs, self._seed = allowed, all_pairs, seed

    def chain(self, sentences: Any) -> Chain | LatentChain:
        """A batch, for the verbs. Its states are places in `labels`."""
        if not self.labels:
            raise ModelError("the ChainCRF is not trained; use the model that a trainer returns")
        bounds, tokens, _ = encoded(sentences, self._ids)
        costs = np.zeros((bounds[-1], len(self._wiring.owners)))
        charge(tokens, self._wiring.columns, self.weights, 0, costs)
        moves = self._wiring.moves(self.weights)
        given = Ragged(costs, bounds), moves[:-2]
        if self.hidden == 1:
            return Chain(*given, initial=moves[-2], final=moves[-1])
        return LatentChain(*given, initial=moves[-2], final=moves[-1], labels=self._wiring.owners)

    def predict(self, sentences: Any, **options: Any) -> list[list[Label]]:
        """The labels that `most_probable` finds, with its options."""
        with LocalSolver(self.chain(sentences), **options) as solver:
            paths: Any = solver.most_probable().assignment
        return [[self.labels[label] for label in path.tolist()] for path in paths]

    def examples(self, inputs: Any, answers: Any, inference: str) -> Examples:
        model = copy.copy(self)
        bounds, tokens, model._ids = encoded(inputs, self._ids if self.labels else None)
        known = model._numbered(answers, np.diff(bounds))
        if not self.labels:
            model._grow(tokens, known)
        wiring = model._wiring.relaxed(inference)
        _require_allowed(model, wiring.allowed, bounds, known)
        return Sentences(model, wiring, bounds, tokens, known)

    def _numbered(self, answers: Any, lengths: Longs) -> Longs:
        if answers is None or len(answers) != len(lengths):
            raise ModelError(f"there are {len(lengths):,} sentences, which need as many answers")
        for number, (answer, length) in enumerate(zip(answers, lengths.tolist(), strict=True)):
            if not hasattr(answer, "__len__") or len(answer) != length:
                raise ModelError(f"sentence {number} needs a label for each of {length} tokens")
        flat = list(chain.from_iterable(answers))
        if not all(
            issubclass(kind, str | int | np.integer | None) for kind in set(map(type, flat))
        ):
            raise ModelError("a label is a string or a whole number, or None if it is unknown")
        seen = sorted(set(flat) - {None}, key=lambda label: (isinstance(label, str), label))
        self.labels = self.labels or [x.item() if isinstance(x, np.generic) else x for x in seen]
        ids = {None: -1} | {label: number for number, label in enumerate(self.labels)}
        if not self.labels or (strange := [label for label in seen if label not in ids]):
            raise ModelError(
                f"the model has no label {strange[0]!r}" if self.labels else "no token has a label"
            )
        return np.fromiter(map(ids.__getitem__, flat), np.int64, len(flat))

    def _grow(self, tokens: Tokens, known: Longs) -> None:
        labels, rule = len(self.labels), self._rule or (lambda *_: True)
        pairs = len(self._ids) * labels if self._all_pairs else len(tokens.attributes)
        self._require_room(pairs * self._all_pairs)
        if self._all_pairs:
            seen = np.arange(pairs)
        else:
            of_entry = np.repeat(known, np.diff(tokens.starts))
            codes = (tokens.attributes.astype(np.int64) * labels + of_entry)[of_entry >= 0]
            seen = np.unique_counts(codes).values  # which sorts, and so is faster than hashing
        allowed = [[rule(a, b) for b in self.labels] for a in [*self.labels, None]]
        self._wire(
            np.bincount(seen // labels, minlength=len(self._ids)),
            seen % labels,
            np.array(allowed, bool),
        )
        if self.hidden > 1:
            spread = np.random.default_rng(self._seed).normal(0, _FIRST_SPREAD, len(self.weights))
            self.weights = frozen(spread, np.float64)
        self._rule = None  # which may not survive pickling

    def _wire(self, counts: Longs, labels: Longs, allowed: Flags) -> None:
        """Each attribute has weights for that many of the `labels`."""
        self._require_room(len(labels))
        states = (labels[:, None] * self.hidden + np.arange(self.hidden)).ravel()
        starts = starts_of(np.append(counts, 0) * self.hidden)
        owners = np.arange(len(self.labels)).repeat(self.hidden)
        columns = Columns(frozen(starts, np.int64), frozen(states, np.int32))
        self._wiring = Wiring(columns, owners, allowed)
        self.weights = frozen(np.zeros(len(states) + (len(owners) + 2) * len(owners)), np.float64)

    def _require_room(self, pairs: int) -> None:
        count = pairs * self.hidden + (len(self.labels) * self.hidden) ** 2
        needed = _BYTES_PER_WEIGHT * count
        require_memory(needed, f"a ChainCRF of {count:,} weights", allowance(Options(), needed))

    def record(self) -> dict[str, Any]:
        columns, hidden = self._wiring.columns, self.hidden
        return {
            "hidden": hidden,
            "labels": self.labels,
            "allowed": self._wiring.allowed.tolist(),
            "attributes": list(map(str, self._ids)),
            "counts": (np.diff(columns.starts[:-1]) // hidden).tolist(),
            "pairs": (columns.states[::hidden] // hidden).tolist(),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        model = cls(record["hidden"])
        model.labels, names = list(record["labels"]), record["attributes"]
        model._ids = dict(zip(names, range(len(names)), strict=True))
        counts, pairs = (np.array(record[name], np.int64).ravel() for name in ("counts", "pairs"))
        allowed, labels = np.array(record["allowed"], bool), len(set(model.labels))
        if not (
            len(counts) == len(model._ids) == len(names)
            and allowed.shape == (labels + 1, len(model.labels))
            and 0 <= counts.min(initial=0) <= counts.max(initial=0) <= labels
            and counts.sum() == len(pairs)
            and 0 <= pairs.min(initial=0) <= pairs.max(initial=0) < labels
            # Kernels count on each attribute's labels rising.
            and (np.diff(np.arange(len(counts)).repeat(counts) * labels + pairs) > 0).all()
        ):
            raise ModelError("its attributes and labels do not fit together")
        states = labels * model.hidden
        if len(record["weights"]) != len(pairs) * model.hidden + (states + 2) * states:
            raise ModelError("its weights do not fit it")
        model._wire(counts, pairs, allowed)
        return model

    def __repr__(self) -> str:
        hidden = f" of {self.hidden} hidden states" * (self.hidden > 1)
        return f"ChainCRF({len(self.labels):,} labels{hidden}, {len(self.weights):,} weights)"


def _require_allowed(model: ChainCRF, allowed: Flags, bounds: Longs, known: Longs) -> None:
    before = np.roll(known, 1)
    checked = (known >= 0) & (before >= 0)
    firsts = bounds[:-1][np.diff(bounds) > 0]
    before[firsts], checked[firsts] = -1, known[firsts] >= 0
    if len(broken := np.flatnonzero(checked & ~allowed[before, known])):
        t, names = broken[0], [*map(repr, model.labels), "the start"]
        raise ModelError(
            f"sentence {bounds.searchsorted(t, 'right') - 1} has {names[known[t]]} after "
            f"{names[before[t]]}, which is not allowed"
        )
