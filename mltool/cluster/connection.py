"""Connecting to a Dask scheduler, or starting a local one, and checking that its workers can do the job."""

import json
import logging
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import dask
from distributed import Client, LocalCluster
from distributed.comm.addressing import get_address_host_port
from msgspec.structs import replace

import mltool
from mltool.cluster.tasks import version_mismatch
from mltool.cluster.workers import DaskCluster
from mltool.core.errors import MltoolError, UsageError, quoted
from mltool.core.option_names import option
from mltool.runtime.memory import DEFAULT_CAP_FRACTION, MIN_CAP, default_cap
from mltool.runtime.run import Run

CONNECT_SECONDS = 3
WORKER_SECONDS = 10  # For a cluster that was started a moment ago.
# Dask always opens an HTTP port. With these, it serves nothing.
LOCAL_SETTINGS: dict[str, object] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}


@contextmanager
def connected(run: Run, address: str, scratch: str | None, threads: int | None, has_cap: bool) -> Iterator[Run]:
    """Yield the run with a cluster to do its work.

    `threads` and `has_cap` say what the user chose. What they left open follows the smallest worker.
    """

    def relay(event: tuple[float, str]) -> None:
        _time, message = event
        method, value = json.loads(message)
        getattr(run.listener, method)(value)

    with ExitStack() as stack:
        stack.enter_context(run.spill_store.for_job())  # It keeps track of the shared files that get mapped.
        stack.enter_context(_quiet())
        if address == "local":
            folder = stack.enter_context(_shared_folder(scratch or tempfile.gettempdir()))
            client = stack.enter_context(Client(stack.enter_context(_local_cluster(run.threads, folder))))
            client.run(os.setpgrp)  # Ctrl-C is then for this process alone, which ends the workers.
        else:
            client = stack.enter_context(_client_of(address))
            folder = stack.enter_context(_shared_folder(scratch or os.curdir))
        _check_versions(client)
        found = client.run(_worker_resources, folder)
        if cut_off := [worker for worker, resources in found.items() if not resources.can_write]:
            raise MltoolError(
                f"the worker {cut_off[0]} cannot write in {folder}. "
                f"Name a folder that every machine has at the same path, with {option('scratch', 'DIR')}."
            )
        client.subscribe_topic(folder, relay)
        yield replace(
            run,
            cluster=DaskCluster(len(found), folder),
            threads=min(*(resources.threads for resources in found.values()), threads or sys.maxsize),
            memory=run.memory if has_cap else min(resources.memory_cap for resources in found.values()),
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """Silence Dask's logs and warnings, since failures reach the user as errors of our own."""
    logging.disable(logging.NOTSET if os.environ.get("MLTOOL_DEBUG") else logging.CRITICAL)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="distributed")
            yield
    finally:
        logging.disable(logging.NOTSET)


@contextmanager
def _shared_folder(parent: str) -> Iterator[str]:
    """Yield a new folder for the job's payloads, and remove it at the end."""
    try:
        folder = tempfile.mkdtemp(prefix=".mltool-", dir=os.path.realpath(parent))
    except OSError as error:
        raise MltoolError(
            f"cannot make a folder in {parent}: {error.strerror}. Try {option('scratch', 'DIR')}."
        ) from None
    try:
        yield folder
    finally:  # Under another name, it gets no more files from tasks that are still running.
        with suppress(OSError):
            os.rename(folder, ended := f"{folder}-ended")
            shutil.rmtree(ended, ignore_errors=True)


@contextmanager
def _local_cluster(workers: int, folder: str) -> Iterator[Any]:
    with (
        dask.config.set({**LOCAL_SETTINGS, "temporary-directory": folder}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


@contextmanager
def _client_of(address: str) -> Iterator[Any]:
    try:
        get_address_host_port(address)
    except (ValueError, NotImplementedError):
        raise UsageError(
            f"{option('scheduler')} takes local or an address such as HOST:8786, not {quoted(address)}"
        ) from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, TypeError) as error:  # The second is for tls:// with no keys.
        cause = f"within {CONNECT_SECONDS} s" if isinstance(error, OSError) else "with Dask's TLS settings as they are"
        raise MltoolError(f"cannot reach a Dask scheduler at {address} {cause}") from None
    with client:
        try:
            client.wait_for_workers(1, WORKER_SECONDS)
        except TimeoutError:
            raise MltoolError(f"the scheduler has no workers. Start some with `dask worker {address}`.") from None
        yield client


def _check_versions(client: Any) -> None:
    """Require the same Python and mltool everywhere. Python's comes first, since code sent by value needs it."""

    def version() -> str | None:  # Sent by value, for a machine that has no mltool.
        try:
            return __import__("mltool").__version__
        except ImportError:
            return None

    ours = ".".join(map(str, sys.version_info[:2]))
    for worker, about in client.get_versions()["workers"].items():
        if (theirs := ".".join(about["packages"]["python"].split(".")[:2])) != ours:
            raise MltoolError(f"the worker {worker} has Python {theirs}, and this is Python {ours}. They must agree.")
    versions = {f"the worker {worker}": found for worker, found in client.run(version).items()}
    for who, found in (versions | {"the scheduler": client.run_on_scheduler(version)}).items():
        if found != mltool.__version__:
            raise version_mismatch(who, found, mltool.__version__)


class _WorkerResources(NamedTuple):
    can_write: bool  # In the shared folder.
    threads: int
    memory_cap: int  # Below the limit at which Dask stops the worker.


def _worker_resources(folder: str, dask_worker: Any) -> _WorkerResources:
    allowed = int(DEFAULT_CAP_FRACTION * (dask_worker.memory_manager.memory_limit or sys.maxsize))
    return _WorkerResources(
        can_write=os.access(folder, os.W_OK),
        threads=dask_worker.state.nthreads,
        memory_cap=max(min(default_cap(), allowed), MIN_CAP),
    )
