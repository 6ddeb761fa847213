"""Progress on stderr: a bar on a terminal, and now and then a line in a log or a notebook."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

# report(what is happening, iterations done, the most there will be)
Report = Callable[[str, int, int | None], None]

_LEAST_PAUSE = 5.0  # seconds between lines on one stage
_PAUSE_SHARE = 0.1  # of the time so far, if that is more, so that a day's log stays short


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report]:
    if not shown:
        yield lambda *_: None
    elif sys.stderr.isatty():
        yield from _bar()
    else:
        try:
            yield (lines := _Lines()).report
        finally:
            lines.flush()


def _bar() -> Iterator[Report]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("Planning", total=None)

        def report(text: str, done: int, most: int | None) -> None:
            # `update` would keep an earlier total, and the clock that stopped when it was reached.
            bar.tasks[0].total, bar.tasks[0].finished_time = most, None
            bar.update(task, description=text, completed=done)

        yield report


class _Lines:
    """A stage is known by its first word, and its first report is never held back."""

    def __init__(self) -> None:
        self._began, self._due = time.monotonic(), -math.inf
        self._stages: set[str] = set()
        self._held: tuple[str, int, int | None] | None = None

    def report(self, text: str, done: int, most: int | None) -> None:
        self._held = text, done, most
        if (stage := text.partition(" ")[0]) not in self._stages or time.monotonic() >= self._due:
            self._stages.add(stage)
            self.flush()

    def flush(self) -> None:
        if self._held:
            (text, done, most), self._held = self._held, None
            spent = (now := time.monotonic()) - self._began
            self._due = now + max(_LEAST_PAUSE, _PAUSE_SHARE * spent)
            count = f" ({done}/{most})" if most else f" ({done})" * (done > 0)
            print(f"{timedelta(seconds=int(spent))} {text}{count}", file=sys.stderr, flush=True)
