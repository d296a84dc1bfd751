"""A watchdog process, which kills the commands that mltool started if mltool itself is killed outright.

It reads a process group's id when the group starts, and again when it ends. Its input closes when mltool ends, however
that comes.
"""

import os
import signal
import sys
from contextlib import suppress


def end_group(group: int) -> None:
    """Kill a process group, if it is still there."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    running: set[int] = set()
    for line in sys.stdin:
        running ^= {int(line)}
    for leader in running:
        end_group(leader)
