"""What happens on a worker: an order is unpacked and carried out, and what its listeners heard goes back."""

import ctypes
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple

from distributed import get_client, get_worker, secede
from threadpoolctl import threadpool_limits

import mltool
from mltool.cluster.payloads import Packing, Parcel, pack, unpack
from mltool.core.errors import MltoolError
from mltool.runtime import spill
from mltool.runtime.environment import configure_libraries
from mltool.runtime.listener import Listener

NEWS_SECONDS = 0.2
MALLOC_LIMITS = {-1: 64 << 20, -3: 32 << 20}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, as high as glibc takes them.


class Terms(NamedTuple):
    version: str
    topic: str  # Where the client listens for progress and warnings.
    cap: int  # If the sender works from the spool, so does the worker.
    reply: Packing
    leads: bool  # The work hands out work of its own.


class Ticket(NamedTuple):
    number: int
    strict: bool
    is_shown: bool


class Reply(NamedTuple):
    outcome: Parcel  # A result and a failure, one of which is None.
    heard: list[tuple[int, str, str]]  # A ticket's number, a listener's method, and the message.


class Sender:
    """The listeners that were left behind by some work."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def pack(self, value: object, packing: Packing) -> Parcel:
        return pack(value, packing, self._ticket_of)

    def _ticket_of(self, listener: Listener) -> Ticket:
        if listener not in self._listeners:
            self._listeners.append(listener)
        is_shown = type(listener).show_warning is not Listener.show_warning
        return Ticket(self._listeners.index(listener), listener.strict, is_shown)

    def result_of(self, reply: Reply) -> Any:
        for number, method, message in reply.heard:
            getattr(self._listeners[number], method)(message)
        result, failure = unpack(reply.outcome, self._listeners.__getitem__)
        if failure:
            raise failure
        return result


class Visit:
    def __init__(self, terms: Terms) -> None:
        self._terms, self._worker = terms, get_worker()
        self._task = self._worker.state.tasks.get(self._worker.get_current_task())
        self._echoes: dict[int, _Echo] = {}
        self._progress, self._status, self._due = 0.0, "", 0.0
        self.heard: list[tuple[int, str, str]] = []

    def unpack(self, parcel: Parcel) -> Any:
        return unpack(parcel, self._echo_of)

    def reply(self, work: Callable[[], object]) -> Reply:
        try:
            if self._terms.version != mltool.__version__:  # It joined after the client had looked.
                raise other_version(f"the worker {self._worker.address}", mltool.__version__, self._terms.version)
            outcome = pack((work(), None), self._terms.reply, self._number_of)
        except (Exception, KeyboardInterrupt) as failure:
            failure.add_note(f"On {self._worker.address}:\n{traceback.format_exc()}")
            outcome = pack((None, failure), Packing(), self._number_of)
        self._send_progress()
        heard, self.heard = self.heard, []
        return Reply(outcome, heard)

    def is_cancelled(self) -> bool:
        """Dask marks a task that nobody waits for any more, but cannot stop it."""
        return bool(self._task and self._task.state == "cancelled")

    def show(self, fraction: float = 0, status: str = "") -> None:
        self._progress, self._status = self._progress + fraction, status or self._status
        if time.monotonic() >= self._due:
            self._send_progress()

    def tell(self, method: str, value: object) -> None:
        self._worker.log_event(self._terms.topic, (method, value))

    def _send_progress(self) -> None:
        news = {"advance": self._progress, "status": self._status}
        self._progress, self._status, self._due = 0.0, "", time.monotonic() + NEWS_SECONDS
        for method in filter(news.get, news):
            self.tell(method, news[method])

    def _echo_of(self, ticket: Ticket) -> Listener:
        return self._echoes.setdefault(ticket.number, (_ShownEcho if ticket.is_shown else _Echo)(self, ticket))

    def _number_of(self, listener: Listener) -> int | None:
        return listener.number if isinstance(listener, _Echo) else None


class _Echo(Listener):
    """Stands for a listener in another process."""

    def __init__(self, visit: Visit, ticket: Ticket) -> None:
        super().__init__(ticket.strict)
        self._visit, self.number = visit, ticket.number

    def caution(self, message: str) -> None:
        self._visit.heard.append((self.number, "caution", message))
        super().caution(message)

    def note(self, message: str) -> None:
        self._visit.heard.append((self.number, "note", message))
        super().note(message)

    def found_label(self, old: str) -> None:
        self._visit.heard.append((self.number, "found_label", old))

    def is_cancelled(self) -> bool:
        return self._visit.is_cancelled()

    def advance(self, fraction: float) -> None:
        self._visit.show(fraction)


class _ShownEcho(_Echo):
    """For the user's own, which should not wait for the reply."""

    def show_warning(self, message: str) -> None:
        self._visit.tell("caution", message)

    def status(self, text: str) -> None:
        self._visit.show(status=text)


def other_version(who: str, theirs: str | None, ours: str) -> MltoolError:
    found = f"mltool {theirs}" if theirs else "no mltool"
    return MltoolError(f"{who} has {found}, and this is mltool {ours}. Install the same version everywhere.")


_visitors: list[object] = []
_lock = threading.Lock()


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


@contextmanager
def visiting(terms: Terms) -> Iterator[Visit]:
    """The spool is the whole process's, so the last to leave closes it."""
    _prepare_process()
    with _lock:
        _visitors.append(visit := Visit(terms))
        if terms.cap:
            spill.begin(terms.cap)
    try:
        yield visit
    finally:
        with _lock:
            _visitors.remove(visit)
            if not _visitors:
                spill.end()


def perform(order: "Sealed") -> Reply:
    terms, work, item = order.contents
    if terms.leads:
        get_client()  # Other threads can then find it.
        secede()  # It mostly waits, and must not hold the thread that its own tasks need.
    with visiting(terms) as visit:
        return visit.reply(lambda: visit.unpack(work)(visit.unpack(item)))


class Sealed:
    """Dask searches a task's tuples and lists for keys and tasks, but leaves other objects alone."""

    def __init__(self, *contents: Any) -> None:
        self.contents = contents
