"""A schema's build that `uss build` starts before Dagster's run, in a thread of its own.

Dagster takes two seconds to import and to start a run. The engine and the sources work meanwhile, and the build's one
discovery serves the assets too. This module therefore does not import Dagster. The build publishes nothing until
the run's step has begun, since a run that cannot begin would leave a new star without its history and its record.

Only the run's first schema is started this way. A later one is looked at once for its assets, and again when its turn
comes.
"""

import ctypes
import logging
import threading
import time
from collections.abc import Generator
from contextlib import closing, suppress
from datetime import datetime
from logging.handlers import QueueHandler
from queue import SimpleQueue

from uss_dagster.build.gate import Gate
from uss_dagster.build.run import build_schema
from uss_dagster.gold.run import drop_retired_gold
from uss_dagster.history.run import expecting_load
from uss_dagster.lake.layer import utc_now
from uss_dagster.model.schema import SchemaModel
from uss_dagster.notifications.events import Event, ModelConfirmed
from uss_dagster.project.project import Project
from uss_dagster.settings.schema import Settings

# How long an interrupted build may take to clean up. After that it is left, as a killed one would be.
STOP_SECONDS = 5


class _ToQueue(QueueHandler):
    def prepare(self, record: logging.LogRecord) -> logging.LogRecord:
        # The base class would add a traceback to the message, and that may quote a URL.
        return record


class StartedBuild:
    """A build of a whole schema. Its events and its log wait in a queue until the run's step takes them."""

    def __init__(self, settings: Settings, schema: str, at: datetime | None = None, *, full: bool = False) -> None:
        """`at` is the time of the history's load, if that is not the present."""
        self.schema = schema
        self.model: SchemaModel | None = None
        self._at = at
        self._is_full = full
        self._project = Project(settings)
        # The last item is the build's error, or None.
        self._queue: SimpleQueue[Event | logging.LogRecord | BaseException | None] = SimpleQueue()
        self._log = _ToQueue(self._queue)
        self._log.setLevel(logging.INFO)
        self._has_discovered = threading.Event()
        # A build whose discovery has failed waits at the gate too, before it records that.
        self._gate = Gate(on_wait=self._has_discovered.set)
        self._has_ended = threading.Event()
        self._is_stopped = False
        self._thread = threading.Thread(target=self._work, name=f"build {schema}", daemon=True)

    def start(self) -> None:
        """Start the build, and wait until it has its `model` or has failed. `events` raises the failure."""
        logging.getLogger("uss_dagster").addHandler(self._log)
        self._thread.start()
        # By then the sources' drivers are imported. Two threads that import one library can get half of it.
        self._has_discovered.wait()

    def events(self, run_log: logging.Logger) -> Generator[Event, None, None]:
        """Let the build publish, yield its events as they come, and copy its log to the run's."""
        with closing(self):
            self._gate.open()
            while (item := self._queue.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                if isinstance(item, logging.LogRecord):
                    run_log.log(item.levelno, item.getMessage())
                else:
                    yield item

    def close(self) -> None:
        """Stop the build if it still runs, so that it releases the lock and the sources."""
        logging.getLogger("uss_dagster").removeHandler(self._log)
        if self._is_stopped or self._has_ended.is_set() or not self._thread.ident:
            return
        self._is_stopped = True
        # Only the main thread gets Ctrl-C. This raises it in the build's, as soon as that runs Python again.
        thread, interrupt = ctypes.c_ulong(self._thread.ident), ctypes.py_object(KeyboardInterrupt)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(thread, interrupt)
        deadline = time.monotonic() + STOP_SECONDS
        while self._thread.is_alive() and time.monotonic() < deadline:
            self._project.cancel()
            self._thread.join(0.1)

    def _work(self) -> None:
        # The interrupt may come just as the build ends, and is of no use then.
        with suppress(KeyboardInterrupt):
            failure = None
            try:
                self._build()
            except BaseException as error:
                failure = error
            self._has_ended.set()
            self._queue.put(failure)
            self._has_discovered.set()

    def _build(self) -> None:
        with self._project as project:
            events = build_schema(project, self.schema, full=self._is_full, gate=self._gate)
            if project.entry(self.schema).history:
                events = expecting_load(project, self.schema, lambda: self._at or utc_now(), events, self._gate)
            with closing(events):
                for event in events:
                    self._queue.put(event)
                    if isinstance(event, ModelConfirmed):
                        self.model = event.model
                        self._has_discovered.set()
            drop_retired_gold(project, self.schema)
