"""The `beliefmesh` command. Nothing heavy is imported until a command runs."""

import atexit
import gc
import logging
import sys
import warnings

import typer

from beliefmesh.graphs.errors import BeliefMeshError, ClusterError

from . import convert, demo, denoise, parse, scale, segment, sensors, solve, stereo

# Plain help, because loading Rich would double the time that `--help` takes.
app = typer.Typer(
    help="Message passing on graphical models, in one process or on Ray.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_MODEL_COMMANDS = solve.solve, solve.plan, parse.parse, convert.convert, scale.scale
_IMAGE_COMMANDS = stereo.stereo, denoise.denoise, segment.segment
for command in *_MODEL_COMMANDS, sensors.sensors, *_IMAGE_COMMANDS, demo.demo:
    app.command()(command)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since the progress bar swaps it to keep its own line last.
        print(record.getMessage(), file=sys.stderr)


def main() -> None:
    """Exit with 0 for an answer, 2 for bad input and 1 for any other failure."""
    # Searching Numba's objects for cycles, as they load and at exit, is a third of a short run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    log = logging.getLogger("beliefmesh")
    log.setLevel(logging.INFO)
    log.addHandler(_Notices())
    logging.getLogger("tifffile").disabled = True  # it logs what it then raises
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_: log.warning("beliefmesh: warning: %s", text)
            app(prog_name="beliefmesh")
    except (BeliefMeshError, MemoryError) as error:
        print(f"beliefmesh: {str(error) or 'out of memory'}", file=sys.stderr)
        failed = isinstance(error, ClusterError | MemoryError) or type(error) is BeliefMeshError
        sys.exit(1 if failed else 2)
