"""Real servers, which `tools/stack` starts when a test first needs them."""

import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from filelock import FileLock

REPOSITORY = Path(__file__).parents[2]


def stack(*arguments, env=None):
    with FileLock(Path(tempfile.gettempdir()) / f"uss-stack-{os.getuid()}.lock"):
        done = subprocess.run(
            [REPOSITORY / "tools" / "stack", *arguments], capture_output=True, text=True, env=os.environ | (env or {})
        )
    assert done.returncode == 0, done.stderr
    return done.stdout


def addresses(env=None):
    return dict(line.removeprefix("export ").split("=", 1) for line in stack("env", env=env).splitlines())


@cache
def running(*names):
    stack("up", *names)
    return addresses()
