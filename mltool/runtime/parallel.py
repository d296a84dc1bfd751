"""The one seam for parallel work. Threads are enough, since kernels, Arrow and BLAS release the GIL."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from mltool.runtime import cgroups

Item = TypeVar("Item")
Result = TypeVar("Result")


def available_cpus() -> int:
    """The CPUs this process may really use: Python's own counts ignore a container's quota."""
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = cgroups.limits("cpu.max") + cgroups.limits("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return min([cpus, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Ctrl-C must not wait for the workers.


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Results in the order of the items, with only a few items in flight, so that memory stays bounded."""
    if threads == 1 or (isinstance(items, Sequence) and len(items) == 1):
        yield from map(work, items)
        return
    with _pool(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def shares(items: Sequence[Item], most: int) -> list[Sequence[Item]]:
    """Consecutive parts of nearly equal length, none of them empty."""
    count = min(most, len(items))
    return [items[index * len(items) // count : (index + 1) * len(items) // count] for index in range(count)]


def interruptible(work: Callable[[], Result]) -> Result:
    """For work whose kernel calls may be long: it runs on another thread, so that Ctrl-C need not wait for one."""
    with _pool(1) as pool:
        return pool.submit(work).result()


@contextmanager
def team(members: Sequence[Item]) -> Iterator[Callable[[Callable[[Item], Result]], list[Result]]]:
    """For many short steps in lockstep: yields a function that runs one step on every member at once."""
    # Bare queues, since a future for each of thousands of steps would cost as much as the steps.
    lines: list[tuple[SimpleQueue[Any], SimpleQueue[Any]]] = [(SimpleQueue(), SimpleQueue()) for _ in members[1:]]

    def step(work: Callable[[Item], Result]) -> list[Result]:
        for orders, _ in lines:
            orders.put(work)
        results = [work(members[0]), *(answers.get() for _, answers in lines)]
        if failure := next((result for result in results if isinstance(result, Exception)), None):
            raise failure
        return results

    for member, line in zip(members[1:], lines, strict=True):
        Thread(target=_serve, args=(member, *line), daemon=True).start()
    try:
        yield step
    finally:
        for orders, _ in lines:
            orders.put(None)


def _serve(member: object, orders: SimpleQueue[Any], answers: SimpleQueue[Any]) -> None:
    while work := orders.get():
        try:
            answers.put(work(member))
        except Exception as failure:
            answers.put(failure)
