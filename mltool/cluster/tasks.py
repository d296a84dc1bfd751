"""One task on a worker: its payloads are unpacked and run, and its result, warnings and notes are sent back."""

import ctypes
import json
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from distributed import get_client, get_worker, secede
from msgspec import Struct
from threadpoolctl import threadpool_limits

import mltool
from mltool.cluster.payloads import PackOptions, Payload, pack, unpack
from mltool.core.errors import MltoolError
from mltool.runtime import spill
from mltool.runtime.environment import configure_libraries
from mltool.runtime.listener import Listener
from mltool.runtime.memory import M_MMAP_THRESHOLD, M_TRIM_THRESHOLD

PROGRESS_SECONDS = 0.2
MALLOC_LIMITS = {M_TRIM_THRESHOLD: 64 << 20, M_MMAP_THRESHOLD: 32 << 20}  # As high as glibc takes them.


class TaskSettings(NamedTuple):
    """What a worker must know of a task besides its work."""

    version: str
    job: str  # Unique to the job. It is also the topic on which the client listens for progress and warnings.
    spill_cap: int  # The sender's memory cap if it is spilling, so that the worker does too, and otherwise 0.
    reply_options: PackOptions
    submits_tasks: bool  # The task has tasks of its own.


class ListenerReference(NamedTuple):
    """What is sent in place of a listener."""

    number: int
    strict: bool
    is_shown: bool  # It shows warnings as they happen.


class ListenerCall(NamedTuple):
    """A call that a task made on a listener's proxy, to be repeated on the listener itself."""

    number: int  # Of the listener.
    method: str
    message: str


class Reply(NamedTuple):
    """What a task sends back."""

    outcome: Payload  # A result and a failure, one of which is None.
    messages: list[ListenerCall]


class TaskSender:
    """The submitting side of some tasks. It keeps their listeners, which cannot be sent."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def pack(self, value: object, options: PackOptions) -> Payload:
        """The value as a payload, with a reference in place of each listener."""
        return pack(value, options, self._reference_of)

    def _reference_of(self, listener: Listener) -> ListenerReference:
        if listener not in self._listeners:
            self._listeners.append(listener)
        is_shown = type(listener).show_warning is not Listener.show_warning
        return ListenerReference(self._listeners.index(listener), listener.strict, is_shown)

    def result_of(self, reply: Reply) -> Any:
        """Pass a reply's messages on to their listeners, and return its result or raise its failure."""
        for number, method, message in reply.messages:
            getattr(self._listeners[number], method)(message)
        result, failure = unpack(reply.outcome, self._listeners.__getitem__)
        if failure:
            raise failure
        return result


class TaskContext:
    """The worker's side of a task: it runs work, and carries progress and messages back to the sender."""

    def __init__(self, settings: TaskSettings, spill_store: spill.SpillStore) -> None:
        self._spill_store = spill_store
        self._settings = settings
        self._worker = get_worker()
        self._task = self._worker.state.tasks.get(self._worker.get_current_task())
        self._proxies: dict[int, _ListenerProxy] = {}
        self._progress = 0.0
        self._status = ""
        self._next_report = 0.0
        self.messages: list[ListenerCall] = []

    def unpack(self, payload: Payload) -> Any:
        """The value in a payload, with a proxy in place of each listener."""
        return unpack(payload, self._proxy_of)

    def reply(self, work: Callable[[], object]) -> Reply:
        """Run the work with the job's spill store bound, and pack its result or its failure."""
        try:
            if self._settings.version != mltool.__version__:  # It joined after the client checked the versions.
                raise version_mismatch(f"the worker {self._worker.address}", mltool.__version__, self._settings.version)
            with self._spill_store.bound():
                outcome = pack((work(), None), self._settings.reply_options, self._number_of)
        except (Exception, KeyboardInterrupt) as failure:
            failure.add_note(f"On {self._worker.address}:\n{traceback.format_exc()}")
            outcome = pack((None, failure), PackOptions(), self._number_of)
        self._send_progress()
        messages = self.messages
        self.messages = []
        return Reply(outcome, messages)

    def is_cancelled(self) -> bool:
        """Whether nobody waits for the task any more. Dask marks such a task, but cannot stop it."""
        return bool(self._task and self._task.state == "cancelled")

    def report_progress(self, fraction: float = 0, status: str = "") -> None:
        """Add to the progress, which is sent to the client only a few times a second."""
        self._progress += fraction
        self._status = status or self._status
        if time.monotonic() >= self._next_report:
            self._send_progress()

    def publish(self, method: str, value: object) -> None:
        """Call a method of the client's listener now, without waiting for the reply."""
        # As JSON, since Dask's events must be valid UTF-8, which the mention of an option is not.
        self._worker.log_event(self._settings.job, json.dumps([method, value]))

    def _send_progress(self) -> None:
        updates = {"advance": self._progress, "status": self._status}
        self._progress = 0.0
        self._status = ""
        self._next_report = time.monotonic() + PROGRESS_SECONDS
        for method in filter(updates.get, updates):
            self.publish(method, updates[method])

    def _proxy_of(self, reference: ListenerReference) -> Listener:
        return self._proxies.setdefault(
            reference.number, (_LiveListenerProxy if reference.is_shown else _ListenerProxy)(self, reference)
        )

    def _number_of(self, listener: Listener) -> int | None:
        return listener.number if isinstance(listener, _ListenerProxy) else None


class _ListenerProxy(Listener):
    """Stands for a listener in another process."""

    def __init__(self, context: TaskContext, reference: ListenerReference) -> None:
        super().__init__(reference.strict)
        self._context = context
        self.number = reference.number

    def caution(self, message: str) -> None:
        self._context.messages.append(ListenerCall(self.number, "caution", message))
        super().caution(message)

    def note(self, message: str) -> None:
        self._context.messages.append(ListenerCall(self.number, "note", message))
        super().note(message)

    def found_label(self, old: str) -> None:
        self._context.messages.append(ListenerCall(self.number, "found_label", old))

    def is_cancelled(self) -> bool:
        return self._context.is_cancelled()

    def advance(self, fraction: float) -> None:
        self._context.report_progress(fraction)


class _LiveListenerProxy(_ListenerProxy):
    """Stands for the listener that the user sees, whose warnings should not wait for the reply."""

    def show_warning(self, message: str) -> None:
        self._context.publish("caution", message)

    def status(self, text: str) -> None:
        self._context.report_progress(status=text)


def version_mismatch(who: str, theirs: str | None, ours: str) -> MltoolError:
    """The error for a machine that has another version of mltool, or none."""
    found = f"mltool {theirs}" if theirs else "no mltool"
    return MltoolError(f"{who} has {found}, and this is mltool {ours}. Install the same version everywhere.")


@cache
def _prepare_process() -> None:
    import resource

    configure_libraries()
    threadpool_limits(1, "blas")
    # Dask's nanny has glibc give back freed memory at once, so that each temporary array costs page faults.
    with suppress(AttributeError):
        for setting, size in MALLOC_LIMITS.items():
            ctypes.CDLL(None).mallopt(setting, size)
    with suppress(ValueError):  # Each mapped file stays open.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


class _JobStores:
    """The spill store of each job that has tasks running in this worker process."""

    def __init__(self) -> None:
        self._stores: dict[str, spill.SpillStore] = {}
        self._running_tasks: Counter[str] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def borrowed(self, job: str, spill_cap: int) -> Iterator[spill.SpillStore]:
        """Yield the job's store. Its tasks share it, and the last of them to end closes it."""
        with self._lock:
            store = self._stores.setdefault(job, spill.SpillStore())
            self._running_tasks[job] += 1
            if spill_cap:
                store.open(spill_cap)
        try:
            yield store
        finally:
            with self._lock:
                self._running_tasks[job] -= 1
                if not self._running_tasks[job]:
                    del self._running_tasks[job]
                    self._stores.pop(job).close()


_job_stores = _JobStores()


@contextmanager
def task_context(settings: TaskSettings) -> Iterator[TaskContext]:
    """Prepare this worker for a task, and yield the task's context."""
    _prepare_process()
    with _job_stores.borrowed(settings.job, settings.spill_cap) as store:
        yield TaskContext(settings, store)


class RemoteCall(Struct, frozen=True):
    """A function and its argument. It is no tuple, since Dask searches a task's tuples for keys and tasks."""

    settings: TaskSettings
    work: Payload
    item: Payload


def run_task(call: RemoteCall) -> Reply:
    """Make the call on a worker. This is the function that Dask is given."""
    if call.settings.submits_tasks:
        get_client()  # Other threads can then find it.
        secede()  # It mostly waits, and must not hold the thread that its own tasks need.
    with task_context(call.settings) as context:
        return context.reply(lambda: context.unpack(call.work)(context.unpack(call.item)))
