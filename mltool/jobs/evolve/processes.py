"""Running child processes with a time-out, so that none outlives mltool."""

import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, NamedTuple

from mltool.jobs.evolve import guard
from mltool.runtime.environment import users_environment
from mltool.runtime.helper_process import HelperProcess
from mltool.runtime.listener import Listener


class ProcessResult(NamedTuple):
    """How a command ended, and the end of what it printed."""

    code: int  # Negative for a signal.
    timed_out: bool
    output: list[str]  # The last lines that are not blank.
    errors: list[str]


class ProcessRunner:
    """Runs commands, each under a supervisor that kills all that is left of it when it ends or times out."""

    def __init__(self, listener: Listener, folder: str | None = None) -> None:
        self._listener = listener
        self._folder = folder
        self._lock = threading.Lock()
        self._environment = users_environment()
        self._is_open = False
        self._supervisors: list[HelperProcess] = []
        self._idle: list[HelperProcess] = []  # They are reused, since one takes longer to start than a quick command.

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickle on a cluster's worker as the runner for workers, in the same working folder."""
        return _WorkerProcessRunner, (self._listener, os.getcwd())

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Allow commands to run, and kill any that are left on exit. `run` needs this context."""
        self._is_open = True
        try:
            yield
        finally:
            with self._lock:
                self._is_open = False
                self._idle.clear()
                while self._supervisors:
                    self._supervisors.pop().close()

    def run(self, arguments: list[str], seconds: float) -> ProcessResult | None:
        """Run a command for at most `seconds`. Return None if the job ended first."""
        with self._lock:
            if not self._is_open:
                return None
            if not self._idle:
                self._supervisors.append(HelperProcess(["-I", "-S", guard.__file__], self._environment, self._folder))
                self._idle.append(self._supervisors[-1])
            supervisor = self._idle.pop()
        reply = supervisor.ask((list(map(os.fsencode, arguments)), seconds))
        with self._lock:
            if not self._is_open:
                return None
            if reply is None:  # The supervisor itself was killed.
                return ProcessResult(code=-signal.SIGKILL, timed_out=False, output=[], errors=[])
            self._idle.append(supervisor)
        if isinstance(reply, Exception):
            raise reply
        return ProcessResult(*reply)


class _WorkerProcessRunner(ProcessRunner):
    """The runner on a cluster's worker, which outlives the job: each command has its own supervisor, and can be
    cancelled.
    """

    def run(self, arguments: list[str], seconds: float) -> ProcessResult | None:
        with ThreadPoolExecutor(1) as pool, self.guarded():
            future = pool.submit(super().run, arguments, seconds)
            while not wait([future], 0.25).done:
                if self._listener.is_cancelled():
                    return None
            return future.result()
