"""Running child processes with a time-out, so that none outlives mltool."""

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


class ProcessResult(NamedTuple):
    """How a command ended, and the end of what it printed."""

    code: int  # Negative for a signal.
    timed_out: bool
    output: list[str]  # The last lines that are not blank.
    errors: list[str]


class ProcessRunner:
    """Runs commands, each in a process group that is killed as a whole when the command ends or times out."""

    def __init__(self, listener: Listener, folder: str | None = None) -> None:
        self._listener = listener
        self._folder = folder
        self._lock = threading.Lock()
        self._groups = set[int]()
        self._environment = users_environment()
        self._guard_input: IO[bytes] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle on a cluster's worker as the runner for workers, in the same working folder."""
        return _WorkerProcessRunner, (self._listener, os.getcwd())

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Keep the watchdog process running, and kill any commands that are left on exit. `run` needs this context."""
        script = [sys.executable, "-I", "-S", guard.__file__]
        devnull = subprocess.DEVNULL
        with subprocess.Popen(
            script, bufsize=0, stdin=subprocess.PIPE, stdout=devnull, stderr=devnull, start_new_session=True
        ) as process:
            self._guard_input = process.stdin
            try:
                yield
            finally:
                with self._lock:
                    self._guard_input = None
                    for group in self._groups:
                        guard.end_group(group)

    def run(self, arguments: list[str], seconds: float) -> ProcessResult | None:
        """Run a command for at most `seconds`. Return None if the job ended first.

        Output goes to files, not pipes, which a stray grandchild process could hold open.
        """
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            with self._lock:
                if not self._guard_input:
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
                self._toggle_group(child.pid)
            timed_out = _wait(child, seconds)
            with self._lock:
                guard.end_group(child.pid)
                self._toggle_group(child.pid)
                if not self._guard_input:
                    return None
                return ProcessResult(
                    code=child.returncode, timed_out=timed_out, output=_last_lines(output), errors=_last_lines(errors)
                )

    def _toggle_group(self, group: int) -> None:
        """Record that a process group has started, or that it has ended, here and with the watchdog."""
        self._groups ^= {group}
        if self._guard_input:
            self._guard_input.write(b"%d\n" % group)


class _WorkerProcessRunner(ProcessRunner):
    """The runner on a cluster's worker, which outlives the job: each command has its own watchdog, and can be
    cancelled.
    """

    def run(self, arguments: list[str], seconds: float) -> ProcessResult | None:
        with ThreadPoolExecutor(1) as pool, self.guarded():
            future = pool.submit(super().run, arguments, seconds)
            while not wait([future], 0.25).done:
                if self._listener.is_cancelled():
                    return None
            return future.result()


def _wait(child: "subprocess.Popen[bytes]", seconds: float) -> bool:
    """Wait for a process, and return whether it timed out. `wait(timeout)` polls, which would slow quick commands."""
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


def _last_lines(file: IO[bytes]) -> list[str]:
    file.seek(max(0, os.fstat(file.fileno()).st_size - TAIL_BYTES))
    return [line.strip() for line in file.read(TAIL_BYTES).decode(errors="replace").splitlines() if line.strip()]
