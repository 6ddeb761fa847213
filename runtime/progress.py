"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# report(what is happening, iterations done, the most there will be)
Report = Callable[[str, int, int | None], None]


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report]:
    if not shown:
        yield lambda *_: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("Planning", total=None)
        yield lambda text, done, most: bar.update(
            task, description=text, completed=done, total=most
        )
