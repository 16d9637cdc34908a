"""Real servers, which `tools/stack` starts when a test first needs them."""

import os
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

from filelock import FileLock

REPOSITORY = Path(__file__).parents[2]


# Short queries on two cores are faster without the optimising compiler.
QUICK_JAVA = {"STACK_JAVA_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=400M -XX:+UseParallelGC"}
STACK = Path(os.environ.get("STACK_DIR", Path(tempfile.gettempdir()) / "uss-stack"))


def stack(*arguments, env=None):
    env = QUICK_JAVA | os.environ | (env or {})
    with FileLock(f"{env.get('STACK_DIR', STACK)}.lock"):
        done = subprocess.run([REPOSITORY / "tools" / "stack", *arguments], capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    return done.stdout


def addresses(env=None):
    return dict(line.removeprefix("export ").split("=", 1) for line in stack("env", env=env).splitlines())


@cache
def running(*names):
    stack("up", *names)
    return addresses()


class PrivateStack:
    """Servers that a test may set up as it likes, and stop. `number` picks their ports."""

    def __init__(self, folder, number):
        self.folder = folder
        self.port = int(os.environ.get("STACK_PORT", 15440)) + 10 * number
        programs = os.environ.get("STACK_PROGRAMS", str(STACK / "programs"))
        self.env = {"STACK_DIR": str(folder), "STACK_PORT": str(self.port), "STACK_PROGRAMS": programs}
        self.addresses = addresses(self.env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self("down")

    def __call__(self, *arguments):
        stack(*arguments, env=self.env)

    def add(self, path, text):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)

    def signal(self, name, number):
        os.kill(int((self.folder / f"{name}.pid").read_text()), number)


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.1)
    return result
