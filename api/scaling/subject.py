"""What is scaled: a generated model at any size, or the user's at its own."""

import os
from collections.abc import Sequence
from pathlib import Path

from beliefmesh.graphs.errors import OptionError
from beliefmesh.graphs.formats import read
from beliefmesh.graphs.grid import Grid
from beliefmesh.runtime.families import Model
from beliefmesh.runtime.options import whole_option
from beliefmesh.solver import Solver

from .models import FAMILIES, side_of, variables_of

Source = str | os.PathLike[str] | Model

_STATES = 8
_SMALLEST = 16
_SAMPLE = 1 << 16  # variables


class Subject:
    """Its `sample` is the user's model, or a generated one that is cheap to plan and survey."""

    def __init__(
        self, source: Source, sizes: Sequence[int] | None, states: int | None, format: str | None
    ) -> None:
        self._family = FAMILIES.get(source) if isinstance(source, str) else None
        self.generated = self._family is not None
        if self._family:
            self._states = whole_option("states", _STATES if states is None else states, least=2)
            sizes = self._family.sizes if sizes is None else sizes
            self.sizes = sorted({whole_option("a size", size, _SMALLEST) for size in sizes})
            self.name, self.sample = str(source), self.at(min(self.sizes[-1], _SAMPLE))
            return
        if sizes is not None or states is not None:
            raise OptionError(f"sizes and states are only for {' and '.join(FAMILIES)}")
        if isinstance(source, str | os.PathLike):
            if not os.path.exists(source):
                raise OptionError(f"{source} is neither a file nor one of {', '.join(FAMILIES)}")
            name, self.sample = Path(source).name, read(source, format)
            self.name = name if name.isprintable() else repr(name)[1:-1]
        else:
            self.name, self.sample = type(source).__name__, Solver(source).model
        if getattr(self.sample, "family", None) != "discrete":
            raise OptionError("scaling experiments are for discrete models")
        self.sizes = [variables_of(self.sample)]

    def at(self, size: int) -> Model:
        return self._family.generate(size, self._states) if self._family else self.sample

    def shape(self, size: int) -> tuple[int, int, int] | None:
        """Of the model of that size, if it is a grid."""
        if not isinstance(self.sample, Grid):
            return None
        return (side_of(size), side_of(size), self._states) if self.generated else self.sample.shape

    def variables(self, size: int) -> int:
        """A generated grid is the nearest square."""
        return shape[0] * shape[1] if (shape := self.shape(size)) else size
