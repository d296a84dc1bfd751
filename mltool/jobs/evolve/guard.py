"""A supervisor process, which runs one command at a time and then kills all that the command started.

On Linux it is a subreaper: an orphan among its descendants becomes its child, whatever group or session it has made.
Its input closes when mltool ends, however that comes. It imports only the standard library.
"""

import ctypes
import os
import pickle
import select
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

PR_SET_CHILD_SUBREAPER = 36
TAIL_BYTES = 1 << 16


def run(arguments: list[bytes], seconds: float, signals: int) -> tuple[int, bool, list[str], list[str]]:
    """Run a command, and return the fields of a `ProcessResult`.

    Output goes to files, which unlike pipes need no reader.
    """
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams: list[tuple[int | str, ...]] = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, output.fileno(), 1),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2),
        ]
        ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
        deadline = time.monotonic() + seconds
        command = os.posix_spawnp(
            arguments[0], arguments, os.environb, file_actions=streams, setsid=True, setsigdef=ignored_by_python
        )
        try:
            code = _wait(command, deadline, signals)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(command, signal.SIGKILL)
            _kill_descendants()
        timed_out = code is None and time.monotonic() >= deadline
        return -signal.SIGKILL.value if code is None else code, timed_out, _last_lines(output), _last_lines(errors)


def _wait(command: int, deadline: float, signals: int) -> int | None:
    """Return the command's exit code, or None if the deadline, the end of mltool or SIGTERM comes first."""
    while (seconds := deadline - time.monotonic()) > 0:
        ready, _, _ = select.select([sys.stdin, signals], [], [], seconds)
        if ready != [signals] or signal.SIGTERM in os.read(signals, 4096):
            return None
        # Orphans are reaped as they end, since the command may be waiting for one to be gone.
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == command:
                return os.waitstatus_to_exitcode(ended[1])
    return None


def _kill_descendants() -> None:
    """Kill this process's children, then theirs as it inherits them. A child's id is not reused until it is reaped."""
    with suppress(ChildProcessError):  # None is left, as is usual.
        while True:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
            if not (killed := list(filter(_kill, _children()))):
                return
            for child in killed:
                os.waitpid(child, 0)


def _kill(child: int) -> bool:
    """Kill a process, and return whether that was allowed. One that sudo started belongs to another user."""
    with suppress(PermissionError):
        os.kill(child, signal.SIGKILL)
        return True
    return False


def _children() -> Iterator[int]:
    for name in filter(str.isdecimal, os.listdir("/proc") if os.path.isdir("/proc") else []):
        with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as status:
            _, parent, *_ = status.read().rpartition(b")")[2].split()
            if int(parent) == os.getpid():
                yield int(name)


def _last_lines(file: IO[bytes]) -> list[str]:
    file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL_BYTES))
    return [line.strip() for line in file.read(TAIL_BYTES).decode(errors="replace").splitlines() if line.strip()]


def serve() -> None:
    """Answer requests to run a command, until the input closes."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    signals, wakeup = os.pipe()  # The number of each signal arrives here.
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    with suppress(EOFError, BrokenPipeError):
        while True:
            arguments, seconds = pickle.load(sys.stdin.buffer)
            try:
                reply = pickle.dumps(run(arguments, seconds, signals))
            except (OSError, ValueError) as error:
                reply = pickle.dumps(error)
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
