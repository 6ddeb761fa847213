"""Ctrl-C as a request to stop after the current round. A second one stops at once."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("beliefmesh.interrupts")


class Interrupt:
    pressed = False

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """A program that has its own handler keeps it."""
        in_main = threading.current_thread() is threading.main_thread()
        if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, self._press)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def _press(self, *_: object) -> None:
        if self.pressed:
            raise KeyboardInterrupt
        self.pressed = True
        log.warning("Stopping after this round. Ctrl-C again stops at once.")
