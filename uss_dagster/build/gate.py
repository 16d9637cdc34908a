"""Holds back what a build publishes, while its work goes on.

`uss build` starts a build before it knows that Dagster can begin a run. If it cannot, the build's gate is never opened,
and readers see no change.
"""

import threading
from collections.abc import Callable

_WAKE_SECONDS = 0.05


class Gate:
    """Shared by a build's thread, which defers and waits, and another thread, which opens it."""

    def __init__(self, on_wait: Callable[[], None] = lambda: None) -> None:
        """The gate is closed at first. `on_wait` is called when the build can go no further without it."""
        self._on_wait = on_wait
        self._opened = threading.Event()
        self._mutex = threading.Lock()
        self._deferred: list[Callable[[], object]] = []
        self._failure: Exception | None = None

    @property
    def is_open(self) -> bool:
        """Whether the build may publish."""
        return self._opened.is_set()

    def defer(self, write: Callable[[], object]) -> None:
        """Make a write now if the gate is open, and else leave it to `open`. The build must `wait` within its lock."""
        with self._mutex:
            if not self.is_open:
                self._deferred.append(write)
                return
        write()

    def wait(self) -> None:
        """Return once the gate is open. If a deferred write has failed, the first call raises its error."""
        self._on_wait()
        # An interrupt from another thread arrives only while this one runs Python.
        while not self._opened.wait(_WAKE_SECONDS):
            pass
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def open(self) -> None:
        """Make the deferred writes in their order, and let the build go on. If one fails, the rest are dropped."""
        with self._mutex:
            try:
                while self._deferred:
                    self._deferred.pop(0)()
            except Exception as error:
                # The build's own thread must fail, since it records the failure and keeps what it has finished.
                self._failure = error
            self._opened.set()


# This is the gate of every build that has nothing to wait for.
OPEN = Gate()
OPEN.open()
