"""Runs a command, and prints its seconds, its peak memory in megabytes and its CPU time. Its output goes to stderr.

A process inherits the peak memory of the one that starts it, so commands are started by this small one.
"""

import os
import sys
import time

if __name__ == "__main__":
    started = time.perf_counter()
    process = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_DUP2, 2, 1)])
    _, status, usage = os.wait4(process, 0)
    megabytes = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    sys.stdout.write(f"{time.perf_counter() - started} {megabytes} {usage.ru_utime + usage.ru_stime}")
    sys.exit(os.waitstatus_to_exitcode(status))
