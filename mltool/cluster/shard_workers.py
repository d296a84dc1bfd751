"""Shard workers on a cluster. Shards stay in the workers' memory, in Dask actors, so a step is one round trip."""

import asyncio
import operator
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from typing import Any

from distributed import get_client
from msgspec import Struct

from mltool.cluster.futures import POLL_SECONDS, delete_file_of, wait_for
from mltool.cluster.payloads import PackOptions, Payload
from mltool.cluster.tasks import Reply, TaskSender, TaskSettings, task_context
from mltool.core.arrays import Array
from mltool.core.errors import MltoolError
from mltool.core.option_names import option
from mltool.runtime.listener import Listener
from mltool.runtime.parallel import Item, Result, split_evenly
from mltool.runtime.shard_workers import ShardState, ShardWorkers, Step, workers_on_threads

MAX_RESTARTS = 5  # Of one actor, in a row.


class ActorSetup(Struct, frozen=True):
    """What an actor makes its shards from. It is no tuple, since Dask searches a task's tuples for keys and tasks."""

    settings: TaskSettings
    make: Payload  # The function from an item to a shard's state.
    items: Sequence[Any]
    threads: int


class StepRequest(Struct, frozen=True):
    """Steps for an actor to run in order. Only the last one's result is sent back."""

    sequence_number: int  # How many requests the actor should have had before this one.
    steps: list[Payload]
    method: str  # The method of `ShardWorkers` that runs the last step.


class ShardActor:
    """Holds some of the shards on one worker, and runs steps on that worker's threads."""

    def __init__(self, setup: ActorSetup) -> None:
        self._setup = setup
        self._stack = ExitStack()
        self._requests = 0
        self._context = self._stack.enter_context(task_context(setup.settings))
        self._shards: ShardWorkers[Any] | None = None
        weakref.finalize(self, self._stack.close)

    def handle(self, request: StepRequest) -> Reply | None:
        """The reply to the request's last step, or None if Dask has put a blank actor in the place of a lost one."""
        if request.sequence_number != self._requests:
            return None
        self._requests += 1
        return self._context.reply(lambda: self._run_steps(request.steps, request.method))

    def _run_steps(self, steps: list[Payload], method: str) -> object:
        if self._shards is None:
            shards = workers_on_threads(self._context.unpack(self._setup.make), self._setup.items, self._setup.threads)
            self._shards = self._stack.enter_context(shards)
        for step in steps[:-1]:
            self._shards.each(self._context.unpack(step))
        return getattr(self._shards, method)(self._context.unpack(steps[-1]))


async def _value_of(answer: Awaitable[Reply | None]) -> Reply | None:
    return await answer


class _ActorHandle:
    """The sender's handle on one actor, which it restarts if it is lost."""

    def __init__(self, setup: ActorSetup, worker: str, listener: Listener) -> None:
        self._setup = setup
        self._listener = listener
        self._start([worker])

    def _start(self, workers: list[str] | None) -> None:
        self._future = get_client().submit(
            ShardActor, self._setup, actor=True, pure=False, workers=workers, allow_other_workers=bool(workers)
        )
        self._actor = None
        self._requests = 0

    def stop(self) -> None:
        """Cancel the actor. Releasing would not be enough, since its handles hold it until they are collected."""
        with suppress(OSError):
            self._future.cancel()

    def send(self, steps: list[Payload], method: str) -> None:
        """Start the steps on the actor, without waiting."""
        self._actor = self._actor or wait_for(self._future, self._listener)
        self._answer = None
        with suppress(RuntimeError):  # Dask knows already that the worker is gone.
            answer = self._actor.handle(StepRequest(self._requests, steps, method))
            self._answer = asyncio.run_coroutine_threadsafe(_value_of(answer), self._future.client.loop.asyncio_loop)
        self._requests += 1

    def receive(self, history: list[Payload], method: str) -> Reply:
        """Wait for the reply. A lost actor is restarted, and replays the history."""
        for _ in range(MAX_RESTARTS):
            if reply := self._reply():
                return reply
            self.stop()
            self._start(None)
            self.send(history, method)
        raise MltoolError(
            f"the same rows were lost with several workers. Give them more memory, or lower {option('memory')}."
        )

    def _reply(self) -> Reply | None:
        while self._answer:
            try:
                return self._answer.result(POLL_SECONDS)
            except TimeoutError:
                if self._listener.is_cancelled():
                    raise KeyboardInterrupt from None
                if self._actor and self._actor._address not in get_client().nthreads():
                    break
            except (OSError, KeyError):  # No worker at its address, or one that does not know it.
                break
        return None


class _ClusterShardWorkers(ShardWorkers[ShardState]):
    def __init__(self, actors: list[_ActorHandle], sender: TaskSender) -> None:
        self._actors = actors
        self._sender = sender
        self._history: list[Payload] = []  # The steps that bring a rebuilt shard up to date.
        self._checkpoints = 0  # How many of them are checkpoints.

    def each(self, step: Step[ShardState, Result]) -> list[Result]:
        return [result for results in self._broadcast(step, "each") for result in results]

    def total(self, step: Step[ShardState, Array]) -> Array:
        return reduce(operator.iadd, self._broadcast(step, "total"))

    def checkpoint_step(self, step: Step[ShardState, Any] | None) -> None:
        self._history[self._checkpoints :] = [self._sender.pack(step, PackOptions())] if step else []
        self._checkpoints = len(self._history)

    def _broadcast(self, step: Step[ShardState, Any], method: str) -> list[Any]:
        self._history.append(self._sender.pack(step, PackOptions()))
        for actor in self._actors:
            actor.send(self._history[-1:], method)
        return [self._sender.result_of(actor.receive(self._history, method)) for actor in self._actors]


@contextmanager
def workers_on_cluster(
    make: Callable[[Item], ShardState],
    items: Sequence[Item],
    *,
    size: int,
    settings: TaskSettings,
    threads: int,
    listener: Listener,
) -> Iterator[ShardWorkers[ShardState]]:
    """Make a shard's state from each item, and yield workers that run steps on `size` of the cluster's workers."""
    sender = TaskSender()
    actors = list[_ActorHandle]()
    make_payload = sender.pack(make, PackOptions(settings.job, keeps_cluster=False))
    workers = _idlest_first()
    try:
        for index, own_items in enumerate(split_evenly(items, size)):
            setup = ActorSetup(settings=settings, make=make_payload, items=own_items, threads=threads)
            actors.append(_ActorHandle(setup, workers[index % len(workers)], listener))
        yield _ClusterShardWorkers(actors, sender)
    finally:
        for actor in actors:
            actor.stop()
        delete_file_of(make_payload)


def _idlest_first() -> list[str]:
    """The workers, those with the fewest actors first, since fits that run side by side each take some."""
    held = get_client().has_what()
    return sorted(held, key=lambda worker: sum(str(key).startswith(ShardActor.__name__) for key in held[worker]))
