"""A small process of its own, which ends the commands that mltool started if mltool is killed outright.

It reads a line as each process group starts or ends. Its input closes when mltool ends, however that comes.
"""

import os
import signal
import sys
from contextlib import suppress


def end_group(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    running: set[int] = set()
    for line in sys.stdin:
        running ^= {int(line)}
    for leader in running:
        end_group(leader)
