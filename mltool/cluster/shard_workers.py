"""A crew whose members stay in workers' memory, as Dask actors, so that a step is one direct round trip."""

import asyncio
import operator
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from typing import Any

from distributed import get_client

from mltool.cluster.payloads import Packing, Parcel
from mltool.cluster.tasks import Reply, Sealed, Sender, visiting
from mltool.cluster.workers import POLL_SECONDS, Workers, awaited, discard
from mltool.core.arrays import Array
from mltool.core.errors import MltoolError
from mltool.runtime.listener import Listener
from mltool.runtime.parallel import Item, Result, shares
from mltool.runtime.shard_workers import Member, ShardWorkers, Step, workers_on_threads

MOST_LOSSES = 5  # In a row, of the same members.


class Host:
    """Some of the members, on one worker's threads."""

    def __init__(self, order: Sealed) -> None:
        terms, self._make, self._items, self._threads = order.contents
        self._stack, self._done = ExitStack(), 0
        self._visit = self._stack.enter_context(visiting(terms))
        self._crew: ShardWorkers[Any] | None = None
        weakref.finalize(self, self._stack.close)

    def perform(self, order: Sealed) -> Reply | None:
        """The reply to the last of some steps. None if Dask has put a blank host in the place of a lost one."""
        done, steps, method = order.contents
        if done != self._done:
            return None
        self._done += 1
        return self._visit.reply(lambda: self._after(steps, method))

    def _after(self, steps: list[Parcel], method: str) -> object:
        if self._crew is None:
            members = workers_on_threads(self._visit.unpack(self._make), self._items, self._threads)
            self._crew = self._stack.enter_context(members)
        for step in steps[:-1]:
            self._crew.each(self._visit.unpack(step))
        return getattr(self._crew, method)(self._visit.unpack(steps[-1]))


async def _value_of(answer: Awaitable[Reply | None]) -> Reply | None:
    return await answer


class _Post:
    """The line to one host, which is replaced if it is lost."""

    def __init__(self, order: Sealed, worker: str, listener: Listener) -> None:
        self._order, self._listener = order, listener
        self._hire([worker])

    def _hire(self, workers: list[str] | None) -> None:
        self._future = get_client().submit(
            Host, self._order, actor=True, pure=False, workers=workers, allow_other_workers=bool(workers)
        )
        self._host, self._done = None, 0

    def dismiss(self) -> None:
        """Releasing would not be enough, since an actor's handles hold it until they are collected."""
        with suppress(OSError):
            self._future.cancel()

    def send(self, steps: list[Parcel], method: str) -> None:
        self._host = self._host or awaited(self._future, self._listener)
        self._answer = None
        with suppress(RuntimeError):  # Dask knows already that the worker is gone.
            answer = self._host.perform(Sealed(self._done, steps, method))
            self._answer = asyncio.run_coroutine_threadsafe(_value_of(answer), self._future.client.loop.asyncio_loop)
        self._done += 1

    def receive(self, history: list[Parcel], method: str) -> Reply:
        for _ in range(MOST_LOSSES):
            if reply := self._reply():
                return reply
            self.dismiss()
            self._hire(None)
            self.send(history, method)
        raise MltoolError("the same rows were lost with several workers. Give them more memory, or lower --memory.")

    def _reply(self) -> Reply | None:
        while self._answer:
            try:
                return self._answer.result(POLL_SECONDS)
            except TimeoutError:
                if self._listener.is_cancelled():
                    raise KeyboardInterrupt from None
                if self._host and self._host._address not in get_client().nthreads():
                    break
            except (OSError, KeyError):  # No worker at its address, or one that does not know it.
                break
        return None


class _OnWorkers(ShardWorkers[Member]):
    def __init__(self, posts: list[_Post], sender: Sender) -> None:
        self._posts, self._sender = posts, sender
        self._history: list[Parcel] = []  # What brings a new member up to date.
        self._recapped = 0

    def each(self, step: Step[Member, Result]) -> list[Result]:
        return [result for results in self._ask(step, "each") for result in results]

    def total(self, step: Step[Member, Array]) -> Array:
        return reduce(operator.iadd, self._ask(step, "total"))

    def checkpoint_step(self, step: Step[Member, Any] | None) -> None:
        self._history[self._recapped :] = [self._sender.pack(step, Packing())] if step else []
        self._recapped = len(self._history)

    def _ask(self, step: Step[Member, Any], method: str) -> list[Any]:
        self._history.append(self._sender.pack(step, Packing()))
        for post in self._posts:
            post.send(self._history[-1:], method)
        return [self._sender.result_of(post.receive(self._history, method)) for post in self._posts]


@contextmanager
def crew_on_workers(
    cluster: Workers, make: Callable[[Item], Member], items: Sequence[Item], threads: int, listener: Listener
) -> Iterator[ShardWorkers[Member]]:
    sender, posts = Sender(), list[_Post]()
    packed, workers = sender.pack(make, Packing(cluster.folder, keeps_cluster=False)), _idlest_first()
    try:
        for index, own in enumerate(shares(items, cluster.size)):
            posts.append(_Post(Sealed(cluster.terms(), packed, own, threads), workers[index % len(workers)], listener))
        yield _OnWorkers(posts, sender)
    finally:
        for post in posts:
            post.dismiss()
        discard(packed)


def _idlest_first() -> list[str]:
    """By the hosts that they have, since fits that run side by side each take some of the workers."""
    held = get_client().has_what()
    return sorted(held, key=lambda worker: sum(str(key).startswith(Host.__name__) for key in held[worker]))
