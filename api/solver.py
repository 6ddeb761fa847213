"""The verbs, and the `Solver` that keeps their plan, buffers and actors between solves."""

import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Self

from beliefmesh.graphs.errors import ModelError
from beliefmesh.graphs.grid import Evidence, Grid
from beliefmesh.runtime import machine
from beliefmesh.runtime.driver import Driver
from beliefmesh.runtime.options import Options
from beliefmesh.runtime.planner import SAFE_SHARE, Plan, make_plan
from beliefmesh.runtime.progress import Report, progress_bar
from beliefmesh.runtime.result import Result
from beliefmesh.runtime.threads import ThreadTransport
from beliefmesh.runtime.transport import OpenTransport


class Solver:
    """Solves one model again and again, or a run of models of one shape.

    The keyword arguments are `Options`; each solve may override them. Use it in a `with` block,
    or call `close`, to free its memory and actors.
    """

    def __init__(self, model: Grid, **options: Any) -> None:
        self.model = _require_model(model)
        self.options = Options().changed(options)
        self._driver: Driver | None = None
        self._close_driver: Callable[[], Any] = lambda: None

    def most_probable(self, evidence: Evidence | None = None, **options: Any) -> Result:
        """The labelling of lowest energy that min-sum message passing finds."""
        return self._solve(True, evidence, options)

    def marginals(self, evidence: Evidence | None = None, **options: Any) -> Result:
        """Each pixel's distribution, and the Bethe log Z, by sum-product message passing."""
        return self._solve(False, evidence, options)

    def update(self, model: Grid | None = None, **changes: Any) -> None:
        """Take another model, or change some of `Grid`'s arguments, such as `costs=`.

        Call it too after changing one of the model's arrays in place.
        """
        if model is None or model is self.model or changes:
            model = _require_model(model or self.model).replace(**changes)
        self.model = _require_model(model)

    def close(self) -> None:
        self._driver = None
        self._close_driver()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _solve(self, maximise: bool, evidence: Evidence | None, changes: dict[str, Any]) -> Result:
        options = self.options.changed(changes)
        model = self.model if evidence is None else self.model.observe(evidence)
        with progress_bar(options.progress) as report:
            driver = self._prepare(maximise, options, report)
            try:
                return driver.solve(model, maximise, options, report)
            except BaseException:
                self.close()  # the shards stopped at different points
                raise

    def _prepare(self, maximise: bool, options: Options, report: Report) -> Driver:
        on_cluster = False
        if options.workers:
            report("Starting Ray", 0, None)
            from beliefmesh.cluster import actors, placement, session

            on_cluster = session.find(options.address)
        if on_cluster and options.workers:
            wanted = make_plan(self.model, options, placement.cores_per_worker(options.workers))
        else:
            wanted = _local_plan(self.model, options)
        if self._driver is not None and not self._driver.serves(wanted):
            self.close()

        if (allowed := options.memory_bytes()) is not None:
            wanted.require_fit(maximise, allowed, "the memory allowed")
        elif on_cluster:
            wanted.require_fit(maximise, placement.cluster_memory(), "the cluster's memory")
        elif self._driver is None or not maximise:
            held = 0 if self._driver is None else wanted.bytes
            room = int(SAFE_SHARE * machine.free_memory()) + held
            wanted.require_fit(maximise, room, "the memory that can be spared")

        if self._driver is None:
            transport: OpenTransport = ThreadTransport
            if wanted.workers:
                session.start_private()
                transport = partial(actors.RayTransport, wanted.workers)
            self._driver = Driver(wanted, transport)
            # Actors hold handles to each other, so Ray would keep those of a forgotten Solver.
            self._close_driver = weakref.finalize(self, self._driver.close)
        return self._driver


def most_probable(model: Grid, evidence: Evidence | None = None, **options: Any) -> Result:
    """The labelling of lowest energy that min-sum message passing finds. See `Options`."""
    with Solver(model, **options) as solver:
        return solver.most_probable(evidence)


def marginals(model: Grid, evidence: Evidence | None = None, **options: Any) -> Result:
    """Each pixel's distribution, and the Bethe log Z, by sum-product. See `Options`."""
    with Solver(model, **options) as solver:
        return solver.marginals(evidence)


def plan(model: Grid, **options: Any) -> Plan:
    """How a model would be solved with this machine's cores, and in how much memory.

    It allocates nothing and starts no Ray.
    """
    return _local_plan(_require_model(model), Options().changed(options))


def shutdown() -> None:
    """Stop the private Ray now rather than at exit. A Ray that the user started is left running."""
    if "ray" in sys.modules:
        from beliefmesh.cluster import session

        session.shutdown()


def _local_plan(model: Grid, options: Options) -> Plan:
    return make_plan(model, options, max(1, machine.cores() // (options.workers or 1)))


def _require_model(model: Any) -> Grid:
    if not isinstance(model, Grid):
        raise ModelError(f"the model must be a Grid, not {type(model).__name__}")
    return model
