"""What a scaling experiment returns."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from beliefmesh.graphs.formats.tables import write_table
from beliefmesh.runtime.display import Block, Shown
from beliefmesh.runtime.plan import size_text
from beliefmesh.runtime.result import plain

from .costs import Fit
from .network import Network
from .rows import Row, by_series, repeats_of, typical

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEADINGS = "workers", "seconds", "speed-up", "efficiency", "compute", "exchange", "wait", "solve"
_CROWDED = 0.3  # cores
_ALIKE = 1.05  # the most messages for each variable over the least


@dataclass(frozen=True, repr=False)
class Scaling(Shown):
    """Measured runs, and what a cost model makes of them.

    Attributes:
        runs: a row for each repeat.
        projection: rows that were computed from the cost model, not measured.
        fits: the cost model of each schedule and partition, with its error on held-out runs.
        network: the measured costs of batches and rounds.
        unprojected: why there is no projection, if one was asked for.
    """

    runs: tuple[Row, ...]
    projection: tuple[Row, ...] = ()
    fits: tuple[Fit, ...] = ()
    network: Network | None = None
    unprojected: str | None = None

    @property
    def notes(self) -> list[str]:
        """What a reader must know to trust the figures."""
        return [*self._on_runs(), *self._on_projection()]

    def to_dict(self) -> dict[str, Any]:
        return {name: plain(value) for name, value in vars(self).items()} | {"notes": self.notes}

    def write_csv(self, path: str | PathLike[str]) -> None:
        write_table(Path(path), [Row._fields, *self.runs, *self.projection])

    def plot(self, path: str | PathLike[str] | None = None) -> Figure:
        """Draw speed-up, efficiency, where the time went and the projection, and save to `path`."""
        from .plot import plot_scaling

        return plot_scaling(self.runs, self.projection, self.notes, path)

    def _blocks(self) -> Iterator[Block]:
        """The medians of each series, and the end and the peak of its projection."""
        projections = by_series(self.projection)
        for series, rows in by_series(self.runs).items():
            size = f"{series.size:,} variables" + " for each worker" * (series.mode == "weak")
            shown = list(map(typical, repeats_of(rows)))
            if beyond := projections.get(series):
                ends = max(beyond, key=lambda row: row.speedup), beyond[-1]
                shown += {row.workers: row for row in ends if row is not beyond[0]}.values()
            name = f"{series.mode} scaling of {rows[0].model}, {size}, {', '.join(series.variant)}"
            yield Block(name, list(map(_cells, shown)), _HEADINGS)
            yield Block("")
        yield from map(Block, self.notes)

    def __repr__(self) -> str:
        return f"Scaling({len(self.runs)} measured rows, {len(self.projection)} projected)"

    def _on_runs(self) -> Iterator[str]:
        first = self.runs[0]
        yield (
            f"Times are for {first.iterations:,} iterations of message passing. They leave out "
            "starting Ray, partitioning, loading, a warm-up solve and reading the answer."
        )
        if (fewest := min(row.workers_asked for row in self.runs)) > 1:
            yield f"Speed-up takes the runs on {fewest} workers to be fully efficient."
        if any(row.oversubscribed for row in self.runs):
            who = "workers" if all(r.shards == r.workers for r in self.runs) else "worker threads"
            yield (
                f"* marks more {who} than cores ({first.cores}). Such runs show contention rather "
                "than scaling, and the cost model ignores them."
            )
        if taken := [cores for row in self.runs if (cores := row.cores_taken or 0) > _CROWDED]:
            yield (
                f"Other programs took up to {max(taken):.1f} cores from {len(taken)} of the "
                f"{len(self.runs)} rows. Repeat the experiment on a quiet machine."
            )
        if any(row.workers < row.workers_asked for row in self.runs):
            yield "Some models could not fill every worker. Figures are for the workers used."
        uneven = set()
        for series, rows in by_series(self.runs).items():
            work = [(row.messages or 0) / row.variables for row in rows]
            if max(work) > _ALIKE * min(work):
                uneven.add(series.variant.schedule)
        if uneven:
            yield (
                f"Under {' and '.join(sorted(uneven))}, compared runs differ by over "
                f"{_ALIKE - 1:.0%} in the messages computed for each variable."
            )

    def _on_projection(self) -> Iterator[str]:
        if self.unprojected:
            yield f"There is no projection: {self.unprojected}."
        if not (network := self.network):
            return
        place = "within one machine; a network is likely to be slower"
        yield (
            "The projection is not a measurement. It assumes a core for each thread, and on every "
            f"link the latency ({1e3 * network.latency:.2g} ms) and bandwidth "
            f"({size_text(int(network.bandwidth))}/s) measured "
            f"{place if network.one_machine else 'between two machines'}."
            + " Both ends shared one core."
            * (self.runs[0].cores == 1)
        )
        if any(row.workers < row.workers_asked for row in self.projection):
            yield "A projection ends early where its model cannot be divided further."
        for fit in self.fits:
            name = f"The cost model of {fit.schedule}, {fit.partition}"
            fitted = f"{name} was fitted to workers = {', '.join(map(str, fit.fitted_workers))}."
            if fit.errors:
                errors = ", ".join(f"{error:+.0%}" for error in fit.errors)
                held_out = f"On held-out runs with {fit.held_out_workers} workers"
                yield f"{fitted} {held_out}, its times are off by {errors}."
            else:
                yield f"{fitted} There were too few runs to hold any out: its error is unknown."


def _cells(row: Row) -> list[str]:
    used = f"{row.workers:,}" + f" of {row.workers_asked:,}" * (row.workers < row.workers_asked)
    times = row.compute, row.exchange, row.wait
    return [
        "*" * row.oversubscribed + used,
        f"{row.seconds:.3g}",
        f"{row.speedup:.2f}",
        f"{row.efficiency:.0%}",
        *(f"{each / sum(times):.0%}" for each in times),
        row.kind if row.solve_seconds is None else f"{row.solve_seconds:.3g}",
    ]
