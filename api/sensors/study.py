"""What running a scenario returns, and the files that it writes."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import getitem
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefmesh.graphs.atomic import require_folder
from beliefmesh.graphs.errors import FormatError, OptionError
from beliefmesh.graphs.formats.tables import write_table
from beliefmesh.runtime.display import Block, Shown
from beliefmesh.runtime.network.history import History

from .trial import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = "runs.csv", "history.csv", "nodes.csv", "error.png", "traffic.png", "map.png"

_DIGITS = 10
_COLUMNS = {
    "time": ("seconds", "{:,.6g}"),
    "error": ("error", "{:.2g}"),
    "worst_error": ("worst", "{:.2g}"),
    "truth_error": ("from truth", "{:.3g}"),
    "packets": ("packets", "{:,.0f}"),
    "bytes": ("bytes", "{:,.0f}"),
    "energy": ("joules", "{:.3g}"),
}
_MOST_MAPS = 4


@dataclass(frozen=True, repr=False)
class Study(Shown):
    """The `runs` of a scenario: every seed of the first combination of values, then of the next."""

    name: str
    runs: tuple[Outcome, ...]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Those of runs.csv: how each run ended."""
        names = next((run.curves for run in self.runs if run.curves), {})
        return [
            _identity(number, run)
            | {name: run.curves[name][-1].item() if run.curves else math.nan for name in names}
            | {"converged": run.converged, "exact": run.exact, "status": run.status}
            for number, run in enumerate(self.runs, 1)
        ]

    @property
    def notes(self) -> list[str]:
        """What a reader must know to trust the figures."""
        notes = [
            f"Run {n} was {run.status}" for n, run in enumerate(self.runs, 1) if not run.curves
        ]
        if unsettled := sum(bool(run.curves) and not run.converged for run in self.runs):
            notes.append(
                f"{unsettled:,} of {len(self.runs):,} runs did not converge; each has a status."
            )
        if not all(run.proved for run in self.runs):
            notes.append(
                "The central solve, from which errors are measured, is itself approximate."
            )
        if any(run.curves and run.curves["improper"].any() for run in self.runs):
            notes.append("At times some nodes had no proper belief. Errors leave them out.")
        return notes

    def groups(self) -> dict[str, list[Outcome]]:
        """The runs that differ only in their seed, by a label."""
        groups: dict[str, list[Outcome]] = {}
        for run in self.runs:
            words = (v if n == "method" else f"{n} {v}" for n, v in run.parameters.items())
            groups.setdefault(", ".join(words) or self.name, []).append(run)
        return groups

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "runs": self.rows, "notes": self.notes}

    def write(self, folder: str | PathLike[str]) -> None:
        """The tables and plots, each atomically. The folder is made if need be."""
        require_output(folder := Path(folder), ())
        try:
            folder.mkdir(exist_ok=True)
        except OSError as error:
            raise FormatError(f"cannot make the folder {folder}: {error.strerror}") from None
        runs, history, nodes, error_plot, traffic, places = (folder / name for name in FILES)
        rows = self.rows
        write_table(runs, [rows[0], *(row.values() for row in rows)], _DIGITS)
        write_table(history, self._table(lambda run: run.curves), _DIGITS)
        write_table(nodes, self._table(_node_columns), _DIGITS)
        self.plot_errors(error_plot)
        self.plot_traffic(traffic)
        self.plot_map(places)

    def plot_errors(self, path: str | PathLike[str] | None = None) -> Figure:
        """Against time: the median over the seeds, in a band from the least to the most."""
        from .plots import ERRORS, plot_curves

        return plot_curves(self._curves(), ERRORS, "the central solve", path)

    def plot_traffic(self, path: str | PathLike[str] | None = None) -> Figure:
        from .plots import TRAFFIC, plot_curves

        return plot_curves(self._curves(), TRAFFIC, "", path)

    def plot_map(self, path: str | PathLike[str] | None = None) -> Figure:
        """How the first seed ended, for the first few combinations."""
        from .maps import Scene, plot_scenes

        scenes = [
            Scene(f"{label}, seed {run.seed}", run.history, -1, run.errors, run.held_out)
            for label, (run, *_) in self._answered().items()
            if run.history
        ]
        return plot_scenes(scenes[:_MOST_MAPS], "the central solve", path)

    def _blocks(self) -> Iterator[Block]:
        rows = [[label, *_medians(runs)] for label, runs in self.groups().items()]
        yield Block("", rows, ["", *(heading for heading, _ in _COLUMNS.values()), "converged"])
        yield Block(
            "Medians over the seeds, at the end. "
            "The error is the RMS distance from a central solve."
        )
        if notes := self.notes:
            yield Block("", [("note", note) for note in notes])

    def __repr__(self) -> str:
        return f"Study({self.name!r}, {len(self.runs):,} runs)"

    def _answered(self) -> dict[str, list[Outcome]]:
        groups = {label: [r for r in runs if r.curves] for label, runs in self.groups().items()}
        return {label: runs for label, runs in groups.items() if runs}

    def _curves(self) -> dict[str, list[Any]]:
        return {label: [run.curves for run in runs] for label, runs in self._answered().items()}

    def _table(self, columns_of: Any) -> Iterator[Iterable[Any]]:
        answered = [(_identity(n, run), run) for n, run in enumerate(self.runs, 1) if run.curves]
        for identity, run in answered:
            columns = columns_of(run)
            if run is answered[0][1]:
                yield [*identity, *columns]
            for row in zip(*(column.ravel().tolist() for column in columns.values()), strict=True):
                yield [*identity.values(), *row]


def require_output(folder: Path, inputs: Iterable[Path]) -> None:
    """Check, before any long work, that the files could go here and would replace no input."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise FormatError(f"cannot write in {folder}: it is not a folder")
    taken = {path.resolve() for path in inputs}
    for path in [folder / name for name in FILES] if folder.is_dir() else [folder]:
        require_folder(path)
        if path.resolve() in taken:
            raise OptionError(f"{path} is an input of the scenario; choose another output folder")


def _medians(runs: list[Outcome]) -> list[str]:
    cells = []
    for name, (_, form) in _COLUMNS.items():
        values = [run.curves[name][-1] for run in runs if run.curves]
        known = [value for value in values if not np.isnan(value)]
        cells.append(form.format(np.median(known)) if known else "-")
    return [*cells, f"{sum(run.converged for run in runs)} of {len(runs)}"]


def _identity(number: int, run: Outcome) -> dict[str, Any]:
    return {"run": number, **run.parameters, "seed": run.seed}


def _node_columns(run: Outcome) -> dict[str, Any]:
    """A row for each moment and variable, and for each node that has none."""
    history = run.history
    assert history
    nodes, count = history.topology.nodes, len(history.homes)
    homes = np.append(history.homes, np.setdiff1d(np.arange(len(nodes)), history.homes))

    def spread(values: Any, width: int) -> Any:
        column = np.full((len(history.times), len(homes)), None)
        column[:, :width] = values
        return column

    of_nodes = {"time": history.times[:, None], "node": list(map(nodes.name, homes.tolist()))}
    own = {"variable": list(map(history.variables.name, range(count))), **_estimates(history)}
    own |= {"error": run.errors, "truth_error": run.truth_errors}
    own["held_out"] = np.isin(np.arange(count), run.held_out)
    costs = "alive", "packets", "bytes", "received", "energy"
    return (
        {name: spread(values, len(homes)) for name, values in of_nodes.items()}
        | {name: spread(values, count) for name, values in own.items()}
        | {name: getattr(history, name)[:, homes] for name in costs}
    )


def _estimates(history: History) -> dict[str, Any]:
    if history.marginals is None:
        return {"estimate": history.mean, "variance": history.variance, "probability": None}
    states = list(map(history.variables.state_names, range(len(history.homes))))
    best = [
        list(map(getitem, states, row, strict=True)) for row in history.marginals.argmax(axis=2)
    ]
    chance = history.marginals.max(axis=2)
    named = np.where(np.isnan(chance), "", best)
    return {"estimate": named, "variance": None, "probability": chance}
