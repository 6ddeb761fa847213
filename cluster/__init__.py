"""The only code that imports Ray: starting or joining it, and the actors."""

from ..runtime.driver import Run
from ..runtime.site import Site, local_site


def site_of(run: Run) -> Site:
    """This process, unless workers are asked for. Only then is Ray imported."""
    if not run.options.workers:
        return local_site(run.options)
    run.report("Starting Ray", 0, None)
    from .site import ray_site

    return ray_site(run.options)
