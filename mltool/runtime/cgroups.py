"""The limits that Linux control groups (cgroups) put on a container or a service."""

from contextlib import suppress
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def limits(*names: str) -> list[list[int]]:
    """The numbers in these files, for each cgroup that holds this process and sets them. All of them apply."""
    folders = [ROOT]
    found = []
    with suppress(OSError):
        for part in Path(MEMBERSHIP.read_text().rpartition("::/")[2].strip()).parts:
            folders.append(folders[-1] / part)
    for folder in folders:
        with suppress(OSError, ValueError):
            found.append([int(word) for name in names for word in (folder / name).read_text().split()])
    return found
