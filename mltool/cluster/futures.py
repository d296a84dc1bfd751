"""Waiting for a Dask task, and cleaning up after it."""

import itertools
import os
import time
from concurrent.futures import CancelledError
from contextlib import suppress
from threading import Event
from typing import Any

from distributed import KilledWorker

from mltool.cluster.payloads import Payload
from mltool.core.errors import MltoolError
from mltool.core.option_names import option
from mltool.runtime.listener import Listener

POLL_SECONDS = 0.25
POLLS_PER_WORKER_CHECK = 8
NO_WORKER_SECONDS = 30  # With no worker at all.


def delete_file_of(payload: Payload) -> None:
    """Delete the payload's file in the shared folder, if it has one."""
    if payload.file:
        with suppress(OSError):
            os.unlink(payload.file)


def wait_for(future: Any, listener: Listener) -> Any:
    """The result of a future. It gives up on a cluster with no workers, for which Dask would wait for ever."""
    last_seen = time.monotonic()
    is_done = Event()
    future.add_done_callback(lambda _: is_done.set())  # A time-out on `result` would break off its download.
    try:
        for polls in itertools.count(1):
            if is_done.wait(POLL_SECONDS):
                return future.result()
            if listener.is_cancelled():
                raise KeyboardInterrupt
            if polls % POLLS_PER_WORKER_CHECK == 0 and future.client.nthreads():
                last_seen = time.monotonic()
            if time.monotonic() - last_seen > NO_WORKER_SECONDS:
                raise MltoolError(f"the cluster has had no worker for {NO_WORKER_SECONDS} s")
    except KilledWorker:
        raise MltoolError(
            f"the same work killed several workers. Give them more memory, or lower {option('memory')}."
        ) from None
    except (CancelledError, OSError):
        raise MltoolError("lost the connection to the scheduler") from None
