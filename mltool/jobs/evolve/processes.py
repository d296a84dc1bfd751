"""Child processes with a time-out, none of which outlives mltool."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import IO, Any, NamedTuple

from mltool.jobs.evolve import guard
from mltool.runtime.environment import users_environment
from mltool.runtime.listener import Listener

TAIL_BYTES = 1 << 16


class Ending(NamedTuple):
    code: int  # Negative for a signal.
    timed_out: bool
    output: list[str]  # The last lines that are not blank.
    errors: list[str]


class Processes:
    """Each command leads a process group, which is ended as a whole when the command ends or times out."""

    def __init__(self, listener: Listener, folder: str | None = None) -> None:
        self._listener, self._folder = listener, folder
        self._lock, self._groups = threading.Lock(), set[int]()
        self._environment = users_environment()
        self._guard: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _OnWorker, (self._listener, os.getcwd())

    @contextmanager
    def guarded(self) -> Iterator[None]:
        script = [sys.executable, "-I", "-S", guard.__file__]
        quiet = subprocess.DEVNULL
        with subprocess.Popen(
            script, bufsize=0, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        ) as process:
            self._guard = process.stdin
            try:
                yield
            finally:
                with self._lock:
                    self._guard = None
                    for group in self._groups:
                        guard.end_group(group)

    def run(self, arguments: list[str], seconds: float) -> Ending | None:
        """None if the job ended first. Output goes to files, where a stray grandchild cannot keep us waiting."""
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            with self._lock:
                if not self._guard:
                    return None
                child = subprocess.Popen(
                    arguments,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=errors,
                    cwd=self._folder,
                    env=self._environment,
                    start_new_session=True,
                )
                self._toggle(child.pid)
            timed_out = _wait(child, seconds)
            with self._lock:
                guard.end_group(child.pid)
                self._toggle(child.pid)
                return Ending(child.returncode, timed_out, _tail(output), _tail(errors)) if self._guard else None

    def _toggle(self, group: int) -> None:
        self._groups ^= {group}
        if self._guard:
            self._guard.write(b"%d\n" % group)


class _OnWorker(Processes):
    """A worker outlives the job, so there each command has its own guard, and looks out for the job's end."""

    def run(self, arguments: list[str], seconds: float) -> Ending | None:
        with ThreadPoolExecutor(1) as pool, self.guarded():
            ending = pool.submit(super().run, arguments, seconds)
            while not wait([ending], 0.25).done:
                if self._listener.is_cancelled():
                    return None
            return ending.result()


def _wait(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    """Whether it timed out. `wait` with a time-out polls, which would slow quick commands down."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        guard.end_group(child.pid)

    timer = threading.Timer(seconds, expire)
    timer.daemon = True
    timer.start()
    try:
        child.wait()
    finally:
        timer.cancel()
    return expired.is_set()


def _tail(file: IO[bytes]) -> list[str]:
    file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL_BYTES))
    return [line.strip() for line in file.read(TAIL_BYTES).decode(errors="replace").splitlines() if line.strip()]
