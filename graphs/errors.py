"""The errors and warnings that beliefmesh raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class BeliefMeshError(Exception):
    """Base of every error below. `Interrupted` is not an error."""


class ModelError(BeliefMeshError, ValueError):
    """A model, or evidence for it, is malformed."""


class OptionError(BeliefMeshError, ValueError):
    """An option is unknown, out of range, or cannot be honoured for this model."""


class FormatError(BeliefMeshError, ValueError):
    """A file cannot be read or written in the format that it calls for."""


class CheckpointError(FormatError):
    """A checkpoint folder belongs to another job or run, or cannot be used."""


class ImpossibleEvidence(BeliefMeshError):
    """The evidence and the hard zeros together forbid every assignment."""

    @staticmethod
    def everywhere() -> ImpossibleEvidence:
        """When no one variable is to blame."""
        return ImpossibleEvidence("the evidence and the hard zeros forbid every assignment")


class InfeasibleConstraints(ImpossibleEvidence):
    """No allowed assignment keeps the constraints. `constraints` has ids of some that clash."""

    def __init__(self, message: str, constraints: tuple[int, ...] = ()) -> None:
        super().__init__(message)
        self.constraints = constraints


class UnknownWord(ImpossibleEvidence):
    """A sentence has words that no rule has. `words` maps their positions, from 0, to them."""

    def __init__(self, message: str, words: dict[int, str] | None = None) -> None:
        super().__init__(message)
        self.words = words or {}


class NoParse(ImpossibleEvidence):
    """The grammar has all of a sentence's words, but no tree for it."""


class TooLarge(BeliefMeshError):
    """The job needs more memory than it may use, or passes a stated limit."""


class ClusterError(BeliefMeshError):
    """Ray could not start, has no room for the job, or lost workers too often."""


class Interrupted(KeyboardInterrupt):
    """Ctrl-C stopped message passing. `result` is the best answer so far."""

    def __init__(self, result: Any) -> None:
        super().__init__(f"the answer so far is {result.status}")
        self.result = result


class ConvergenceWarning(UserWarning):
    """Message passing stopped before it had settled."""


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Say, before any `ModelError`'s message, where in the model the fault is."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{place}: {error}") from None
