"""Forces files to disk, so that a power cut cannot leave a manifest without the files that it names."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

SECONDS_BETWEEN_FLUSHES = 0.5


def flush(path: Path) -> None:
    """Force a file or a folder to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def flushing_as_it_grows(path: Path) -> Iterator[None]:
    """Flush a file, or a folder's files, while the block writes them. Then little is left to wait for at the end."""
    has_ended = threading.Event()

    def keep_flushing() -> None:
        while not has_ended.wait(SECONDS_BETWEEN_FLUSHES):
            # The writer may not have begun yet, or may have moved a file on.
            with suppress(FileNotFoundError):
                for each in (path, *path.rglob("*")):
                    flush(each)

    with ThreadPoolExecutor(1) as pool:
        try:
            flushes = pool.submit(keep_flushing)
            yield
        finally:
            has_ended.set()
    # The system reports a failed write only once, so the last flush would not see it.
    flushes.result()
