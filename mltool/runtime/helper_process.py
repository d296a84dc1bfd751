"""A Python script in a process of its own, which answers pickled requests on its standard input and output."""

import pickle
import select
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Any


class HelperProcess:
    """A running script. It must exit when its input closes, so that it ends with mltool, even after SIGKILL."""

    def __init__(self, arguments: list[str], environment: Mapping[str, str], folder: str | None = None) -> None:
        self._process = subprocess.Popen(
            [sys.executable, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment,
            cwd=folder,
            start_new_session=True,  # Out of reach of signals to mltool's group, so that it can clean up.
        )
        assert self._process.stdin and self._process.stdout
        self._requests = self._process.stdin
        self._replies = self._process.stdout

    def ask(self, request: object, seconds: float | None = None) -> Any:
        """Return the script's reply, or None if it has ended or been closed. After `seconds`, raise `TimeoutError`."""
        try:
            pickle.dump(request, self._requests)
            self._requests.flush()
            if seconds is not None and not select.select([self._replies], [], [], seconds)[0]:
                raise TimeoutError
            return pickle.load(self._replies)
        except (BrokenPipeError, EOFError, ValueError, pickle.UnpicklingError):
            return None

    def close(self) -> None:
        """Close the script's input, and wait for it to exit."""
        with suppress(BrokenPipeError):
            self._requests.close()
        self._process.wait()
        self._replies.close()
