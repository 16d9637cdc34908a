"""Files are forced to disk while they are written."""

import errno
import os
import threading

import pytest

from uss_dagster import UssError
from uss_dagster.lake.folder import FolderLake


def test_a_failure_that_only_an_early_flush_sees_fails_the_write(tmp_path, monkeypatch):
    has_failed = threading.Event()

    def fail_once(descriptor):
        if not has_failed.is_set():
            has_failed.set()
            raise OSError(errno.EIO, os.strerror(errno.EIO))

    def write():
        with FolderLake(tmp_path).creating("silver/shop/orders/part-0.parquet") as file:
            file.write_bytes(b"rows")
            assert has_failed.wait(30)

    monkeypatch.setattr("uss_dagster.lake.flushing.SECONDS_BETWEEN_FLUSHES", 0.01)
    monkeypatch.setattr(os, "fsync", fail_once)

    with pytest.raises(UssError, match="Input/output error"):
        write()
