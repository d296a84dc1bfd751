"""How much memory a job may use, and how much the process does."""

import ctypes
import mmap
import os
import re
from contextlib import suppress
from itertools import chain
from pathlib import Path

from mltool.core.errors import UsageError, quoted
from mltool.runtime import cgroups

SAFE_SHARE = 0.75
LEAST_CAP = 250_000_000
RESERVE = 150_000_000  # Python, its libraries, and the blocks that are being worked on.
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # As malloc.h numbers them.
_UNITS = {"m": 2, "g": 3, "t": 4}


def usual_cap() -> int:
    """A share of the machine's memory, or of the least that this process's container or service allows."""
    limits = cgroups.limits("memory.max") + cgroups.limits("memory/memory.limit_in_bytes")
    least = min([os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE, *chain(*limits)])
    return max(int(SAFE_SHARE * least), LEAST_CAP)


def parsed_cap(text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d*)?|\.\d+) *([mgt])(i?)b?", text.strip().lower())
    if not found:
        raise UsageError(f"--memory takes a size such as 500MB, 1.5GB or 2GiB, not {quoted(text)}")
    cap = int(float(found[1]) * (1024 if found[3] else 1000) ** _UNITS[found[2]])
    if cap < LEAST_CAP:
        raise UsageError(f"--memory must be at least {spelled_size(LEAST_CAP)}")
    return cap


def room_within(cap: int) -> int:
    """What is left for the table."""
    return cap - RESERVE


def spelled_size(size: float) -> str:
    return f"{round(size / 1e9, 2):g}GB" if size >= 1e9 else f"{size / 1e6:.0f}MB"


def return_freed_memory() -> None:
    """From now on. Left to itself, glibc keeps freed blocks of up to 32 MB, which still count against a cap."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for setting in (_TRIM_THRESHOLD, _MMAP_THRESHOLD):
            mallopt(setting, 1 << 19)


def resident() -> tuple[int, int]:
    """The bytes in memory now, and those of them that are pages of files. Zeros where the system does not say."""
    with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as file:
        _, total, of_files, *_ = file.read(200).split()
        return int(total) * mmap.PAGESIZE, int(of_files) * mmap.PAGESIZE
    return 0, 0


def peak() -> int:
    """Unlike `ru_maxrss`, this does not start from the peak of whatever launched the process."""
    with suppress(OSError):
        return 1024 * int(Path("/proc/self/status").read_bytes().partition(b"VmHWM:")[2].split()[0])
    return 0
