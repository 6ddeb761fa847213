"""How much of this machine other programs take while a run is timed."""

import time
from contextlib import suppress

import psutil

_SHORTEST = 0.2  # seconds; processor time is counted in hundredths


class Neighbours:
    """Ours are this process and those under it, as a private Ray's are."""

    def __init__(self) -> None:
        self._ours = [me := psutil.Process(), *me.children(recursive=True)]
        self._before, self._began = self._their_seconds(), time.perf_counter()

    def cores_taken(self, threads: int) -> float | None:
        """From a run on that many threads, which a large machine may have room for besides."""
        if (seconds := time.perf_counter() - self._began) < _SHORTEST:
            return None
        theirs, cores = (self._their_seconds() - self._before) / seconds, psutil.cpu_count() or 1
        return round(max(0.0, float(theirs - max(0, cores - threads))), 2)

    def _their_seconds(self) -> float:
        times = psutil.cpu_times()
        seconds = float(times.user + times.system + getattr(times, "nice", 0))
        for process in self._ours:
            with suppress(psutil.Error):
                seconds -= sum(process.cpu_times()[:2])
        return seconds
