"""`bm.run_scenario`"""

import logging
import pickle
from collections.abc import Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from beliefmesh.graphs.errors import BeliefMeshError, OptionError
from beliefmesh.runtime.methods import NETWORK_METHODS_OF
from beliefmesh.runtime.options import Options
from beliefmesh.runtime.progress import progress_bar

from .scenario import Case, Scenario, Settings
from .sharing import run_jobs
from .staging import Stage
from .study import Study, require_output
from .trial import Outcome

log = logging.getLogger("beliefmesh.sensors")

_CELLS = 300_000  # the moments of single nodes that a study keeps


def run_scenario(
    scenario: str | PathLike[str] | Mapping[str, Any],
    output: str | PathLike[str] | None = None,
    *,
    workers: int | None = None,
    address: str | None = None,
    progress: bool = False,
) -> Study:
    """Simulate a sensor network for each seed and each combination of the values that are swept.

    Args:
        scenario: a TOML file, or a dictionary with the same contents.
        output: a folder for the tables and plots. After a failure it gets the runs so far.
        workers: how many Ray actors share the runs, whose results do not depend on that.
    """
    place = Options(workers=workers, address=address)
    study, stage = Scenario(scenario), Stage()
    if output is not None:
        require_output(Path(output), study.files)
    cases = list(study.cases())
    methods = {case.settings["run"].get("method", "bp") for case in cases}
    for case in cases:  # so that a mistake in the last does not wait for the others to run
        stage.trial(case.settings, study.seeds[0], _options(case, methods))
    count = len(cases) * len(study.seeds)
    alone = progress and count == 1 and not workers  # so it is the run that shows progress

    def jobs() -> Iterator[Any]:
        for case in cases:
            for seed in study.seeds:
                trial = stage.trial(case.settings, seed, _options(case, methods))
                trial = trial._replace(options=trial.options | {"progress": alone})
                # As bytes, since Ray would make its arrays read-only.
                blank = Outcome(case.parameters, seed, "")
                yield partial(_attempt, pickle.dumps(trial, 5), blank, _CELLS // count)

    runs: list[Outcome] = []
    refusals = []
    try:
        with progress_bar(progress and not alone) as report:
            report("Simulating (and compiling, the first time)", 0, count)
            for outcome, refusal in run_jobs(jobs(), count, place):
                runs.append(outcome)
                refusals.append(refusal)
                report("Simulating", len(runs), count)
    except BaseException:
        if output is not None and not all(refusals):
            Study(study.name, tuple(runs)).write(output)
            log.warning("Stopped early. The runs so far are in %s", output)
        raise
    if all(refusals):
        raise refusals[0]
    found = Study(study.name, tuple(runs))
    if output is not None:
        with progress_bar(progress) as report:
            report("Writing the tables and plots", 0, None)
            found.write(output)
    return found


def _options(case: Case, methods: set[str]) -> Settings:
    """In a sweep of methods, an option goes only to those that have a use for it."""
    options = dict(case.settings["run"])
    for name, users in NETWORK_METHODS_OF.items():
        if name in options and options.get("method", "bp") not in users:
            if not methods & users:
                raise OptionError(f"run.{name} is for the method {max(users)!r}")
            del options[name]
    Options().changed(options)
    return options


def _attempt(trial: bytes, blank: Outcome, cells: int) -> tuple[Outcome, BeliefMeshError | None]:
    """One range that is too short, say, should not lose the rest of a sweep."""
    try:
        return pickle.loads(trial).run(blank, cells), None
    except BeliefMeshError as error:
        return blank._replace(status=f"refused: {error}"), error
