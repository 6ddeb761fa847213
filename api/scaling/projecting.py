"""From measured runs to runs on more workers than there are."""

from dataclasses import replace

from beliefmesh.graphs.errors import TooLarge
from beliefmesh.runtime.options import Options
from beliefmesh.runtime.progress import Report

from .costs import Fit, fit, predict
from .experiment import Experiment, Series
from .loads import Loads, loads_of
from .network import Network, probe
from .outcome import Scaling
from .rows import Row, grouped, new_row, rated


def project(experiment: Experiment, measured: Scaling, most: int, report: Report) -> Scaling:
    """With a cost model for each variant that had a run with a core for each shard."""
    fair = [row for row in measured.runs if not row.oversubscribed]
    if not fair:
        return replace(measured, unprojected="every run had more workers than cores")
    report("Measuring latency and bandwidth", 0, None)
    network = probe(Options(**experiment.on(max(2, *(row.workers for row in fair)))))
    first = experiment.workers[0]
    powers = (1 << power for power in range(first.bit_length(), most.bit_length()))
    counts = sorted({first, *powers, max(first, most)})
    fits, rows, predicted = [], [], dict[Row, float]()
    for variant, own in grouped(fair, lambda row: row.variant).items():
        report(f"Fitting the cost model of {', '.join(variant)}", 0, None)
        try:
            loads = loads_of(experiment, variant)
        except TooLarge as error:  # a cluster may hold what this process cannot
            return replace(measured, unprojected=f"its traffic is counted here, and {error}")
        found, tested = fit(own, loads, network)
        fits.append(found)
        predicted |= tested
        rows += [
            _projected(experiment, series, workers, loads, found, network)
            for series in experiment.series
            if series.variant == variant
            for workers in counts
        ]
    runs = tuple(row._replace(predicted=predicted.get(row)) for row in measured.runs)
    return Scaling(runs, tuple(rated(rows)), tuple(fits), network)


def _projected(
    experiment: Experiment, series: Series, workers: int, loads: Loads, found: Fit, network: Network
) -> Row:
    size = experiment.subject.variables(series.size_on(workers))
    load = loads(size, workers * experiment.threads)
    times = predict(load, workers, found.update_seconds, network)
    row = new_row("projection", experiment, series, workers, load.shards, times)
    return row._replace(held_out_error=found.worst_error)
