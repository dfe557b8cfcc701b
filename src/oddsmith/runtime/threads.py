"""Threads for kernels that have released the GIL.

A pool lives only as long as one call, so forked children and concurrent callers share nothing.
Numba's `parallel=True` would kill the first and abort on the second.
"""

import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, Self, TypeVar

import numba
import numpy as np

from oddsmith.errors import InputError
from oddsmith.inputs import Array, check_number
from oddsmith.runtime.intrinsics import atomic_add, atomic_read, give_way
from oddsmith.runtime.jit import helper

Item = TypeVar("Item")
Result = TypeVar("Result")

_SPINS = 200_000  # about 0.1 ms: a team-mate that is running arrives sooner than that


@cache
def usable_cores() -> int:
    """The cores that container quotas, affinity and an enclosing joblib pool leave to this process."""
    from joblib import cpu_count

    return min(cpu_count(), numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def thread_count(n_jobs: int | None) -> int:
    """None or -1 is every usable core, -2 all but one. More threads than cores would only wait."""
    if n_jobs is None:
        return usable_cores()
    check_number("n_jobs", n_jobs, whole=True)
    if n_jobs == 0:
        raise InputError("n_jobs=0 leaves no thread to work; give 1 or more, or None for all cores")
    return min(n_jobs, usable_cores()) if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)


class Pool:
    """Runs tasks on `size` threads, or in the caller's where one is enough."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._executor = ThreadPoolExecutor(size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._executor.shutdown()  # an interrupted `map` has cancelled its own queue; a team must finish

    def map(self, task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        queued = list(items)
        return list((self._executor.map if min(self.size, len(queued)) > 1 else map)(task, queued))

    def together(self, tasks: Sequence[Callable[[], Any]]) -> None:
        """Run tasks that `meet`: all or none, since one that started alone would wait for ever."""
        if len(tasks) == 1:
            tasks[0]()
            return
        decided, futures = threading.Event(), []

        def run_if_all_can(task: Callable[[], Any]) -> None:
            decided.wait()
            if len(futures) == len(tasks):
                task()

        try:
            for task in tasks:
                futures.append(self._executor.submit(run_if_all_can, task))
        finally:
            decided.set()
        for future in futures:
            future.result()


def meeting_point() -> Array:
    return np.zeros(16, np.int64)[8:]  # a cache line of its own


@helper
def meet(point: Array, members: int) -> None:
    """Wait, inside a kernel, until all members of the team have come this far."""
    if members == 1:
        return
    all_here = (atomic_add(point, 0, 1) // members + 1) * members
    spins = 0
    while atomic_read(point, 0) < all_here:
        spins += 1
        if spins > _SPINS:
            give_way()
