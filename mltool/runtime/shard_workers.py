"""Shards of rows that keep their state between steps. Whoever gives the steps does not know where they are."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, Generic, TypeAlias, TypeVar

from mltool.core.arrays import Array
from mltool.runtime import spill
from mltool.runtime.parallel import Item, Result, ordered_map, shares, team

Member = TypeVar("Member")
Step: TypeAlias = Callable[[Member], Result]


class ShardWorkers(Generic[Member]):
    """A step may change its member and nothing else. It is sent whole, so it should hold little."""

    def each(self, step: Step[Member, Result]) -> list[Result]:
        raise NotImplementedError

    def total(self, step: Step[Member, Array]) -> Array:
        """The sum of the results, which may be left in the first of them."""
        return reduce(operator.iadd, self.each(step))

    def checkpoint_step(self, step: Step[Member, Any] | None) -> None:
        """Say that this step, or none, does to a member all that those since the last recap did.

        A member that is lost with its machine is made again and catches up by the recaps.
        """


class SingleWorker(ShardWorkers[Member]):
    def __init__(self, member: Member) -> None:
        self.member = member

    def each(self, step: Step[Member, Result]) -> list[Result]:
        return [step(self.member)]


class _OnThreads(ShardWorkers[Member]):
    def __init__(self, on_groups: Callable[[Callable[[Sequence[Member]], Any]], list[Any]]) -> None:
        self._on_groups = on_groups

    def each(self, step: Step[Member, Result]) -> list[Result]:
        step = spill.trimming(step)
        return [result for results in self._on_groups(lambda group: list(map(step, group))) for result in results]


@contextmanager
def workers_on_threads(
    make: Callable[[Item], Member], items: Sequence[Item], threads: int
) -> Iterator[ShardWorkers[Member]]:
    members = list(ordered_map(spill.trimming(make), items, threads))
    with team(shares(members, threads)) as on_groups:
        yield SingleWorker(members[0]) if len(members) == 1 else _OnThreads(on_groups)
