"""Progress on stderr: a bar on a terminal, and now and then a line in a log or a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import timedelta

# report(what is happening, iterations done, the most there will be)
Report = Callable[[str, int, int | None], None]

_LEAST_PAUSE = 10.0  # seconds between lines by the clock
_PAUSE_SHARE = 0.1  # of the time so far, if that is more, so that a day's log stays short


@contextmanager
def progress_bar(shown: bool, animated: bool = True) -> Iterator[Report]:
    """If it is not `animated` it takes no time worth measuring."""
    if not shown:
        yield lambda *_: None
    elif animated and sys.stderr.isatty():
        yield from _bar()
    else:
        with closing(_Lines()) as lines:
            yield lines.report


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
    """Prints each stage, known by its first word, as it begins and ends, and also by the clock."""

    def __init__(self) -> None:
        self._began, self._over, self._lock = time.monotonic(), threading.Event(), threading.Lock()
        self._stages: set[str] = set()
        self._latest: tuple[str, int, int | None] = "Planning", 0, None
        self._printed: tuple[str, int, int | None] = self._latest
        self._clock = threading.Thread(target=self._tick, name="progress", daemon=True)
        self._clock.start()

    def report(self, text: str, done: int, most: int | None) -> None:
        if fresh := (stage := text.partition(" ")[0]) not in self._stages:
            self._stages.add(stage)
            self._catch_up()
        self._latest = text, done, most
        if fresh:
            self._print()

    def close(self) -> None:
        self._over.set()
        self._clock.join()
        self._catch_up()

    def _tick(self) -> None:
        while not self._over.wait(max(_LEAST_PAUSE, _PAUSE_SHARE * self._seconds())):
            self._print()

    def _catch_up(self) -> None:
        if self._latest != self._printed:
            self._print()

    def _print(self) -> None:
        with self._lock, suppress(OSError):  # a closed pipe should not end the work
            text, done, most = self._printed = self._latest
            count = f" ({done}/{most})" if most else f" ({done})" * (done > 0)
            sys.stderr.write(f"{timedelta(seconds=int(self._seconds()))} {text}{count}\n")
            sys.stderr.flush()

    def _seconds(self) -> float:
        return time.monotonic() - self._began
