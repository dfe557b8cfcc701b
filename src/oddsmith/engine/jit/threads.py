"""Threads for kernels, which release the GIL.

A pool lives only as long as one call, so forked children and concurrent callers share nothing.
Numba's `parallel=True` would kill a forked child, and abort on a concurrent caller.
"""

import contextvars
import math
import operator
import sys
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from functools import cache
from typing import Any, Generic, Self, TypeVar

import numba
import numpy as np

from oddsmith.core.arrays import Int64s
from oddsmith.core.inputs import check_number
from oddsmith.core.progress import checkpoint
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.intrinsics import atomic_add, atomic_read, yield_cpu
from oddsmith.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_SPINS = 50_000  # some 20 µs at a barrier, after which another thread may be waiting for this very core
_MIN_SHARED_ARRAY_SIZE = 16_000
_POLL_SECONDS = 0.05  # a wait must report progress, and on Windows Ctrl-C does not end it
_START_SECONDS = 0.002  # what starting threads may cost
_MAX_IDLE_FRACTION = 0.2  # threads that are off their cores for longer show that the machine is busy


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


class _Job(Generic[Item, Result]):
    """The tasks of one call of `ThreadPool.map`."""

    def __init__(self, task: Callable[[Item], Result], items: list[Item], max_at_once: int) -> None:
        self.task = task
        self.items = items
        self.max_at_once = max_at_once
        self.context = contextvars.copy_context()  # tasks report progress and warn as their caller does
        self.n_started = 0
        self.n_ended = 0
        self.is_awaited = False
        self.has_ended = threading.Event()
        self.results: dict[int, Result] = {}
        self.errors: dict[int, BaseException] = {}

    @property
    def n_ready(self) -> int:
        """The tasks that may start now."""
        return min(len(self.items), self.n_ended + self.max_at_once) - self.n_started

    def take_next(self) -> int | None:
        """The number of a task that the caller must now run, if any is ready."""
        if not self.n_ready:
            return None
        self.n_started += 1
        return self.n_started - 1

    def get_results(self) -> list[Result]:
        """Or raise the first item's error, unless that task was only cancelled."""
        if self.errors:
            raise self.errors[min(self.errors, key=lambda k: (isinstance(self.errors[k], CancelledError), k))]
        return [self.results[k] for k in range(len(self.items))]


class ThreadPool:
    """Keeps up to `size` threads at work, of which the caller's is one.

    A task may use the pool too. A thread that waits for tasks does not count, so another works in its place.
    After an error or Ctrl-C, the other tasks end at their next call of `map`.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._executor = ThreadPoolExecutor(sys.maxsize)  # it starts a thread only if none is idle
        self._lock = threading.Lock()  # for the jobs and the counts
        self._jobs: list[_Job[Any, Any]] = []  # oldest first
        self._n_working = 1
        self._n_starting = 0  # of those, the threads that have not yet taken a task
        self._n_in_teams = 0  # and those that teams have added
        self._is_cancelled = False
        self._is_closed = False
        self._busy_until = 0.0  # till then, other programs are taken to leave a team only `_max_team` cores
        self._max_team = size
        self._n_slow_runs = 0  # in a row

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._is_cancelled = True
            self._is_closed = True
        self._executor.shutdown()

    def map(
        self, task: Callable[[Item], Result], items: Iterable[Item], max_at_once: int = sys.maxsize
    ) -> list[Result]:
        """The caller runs the first task, and shares the rest."""
        queued = list(items)
        if self.size > 1 and self._is_cancelled:
            raise CancelledError
        if min(self.size, len(queued), max_at_once) <= 1:
            return [_run_after_checkpoint(task, item) for item in queued]
        job = _Job(task, queued, max_at_once)
        with self._lock:
            self._jobs.append(job)
            k = job.take_next()
            self._add_threads()
        while k is not None:
            self._run_task(job, k)
            with self._lock:
                k = job.take_next()
        self._wait_for(job)
        return job.get_results()

    def run(self, *calls: Callable[[], Any]) -> list[Any]:
        """Make some calls side by side, and list their results. The first is made in this thread."""
        return self.map(operator.call, calls)

    def for_arrays(self, size: int) -> "ThreadPool":
        """The pool for tasks that make many NumPy calls on arrays of this size.

        Each call hands the GIL over. On short arrays, that makes two threads far slower than one.
        """
        return self if size >= _MIN_SHARED_ARRAY_SIZE else ThreadPool(1)

    def choose_n_threads(self, max_threads: int) -> int:
        """How many tasks to give `run_parallel` at this moment. Results must not depend on the count."""
        if time.perf_counter() < self._busy_until:
            max_threads = min(max_threads, self._max_team)
        with self._lock:
            n_taken = self._n_working - self._n_starting + self._count_ready()
            even_share = math.ceil(self.size / max(1, n_taken - self._n_in_teams))
        return max(1, min(max_threads, even_share, self.size - n_taken + 1))

    def run_parallel(self, tasks: Sequence[Callable[[], None]]) -> None:
        """Run a team, which shares a barrier: all or none, since a task alone would wait for ever."""
        checkpoint()
        if len(tasks) == 1:
            return tasks[0]()
        submitting_ended = threading.Event()
        futures: list[Future[float]] = []

        def run_if_all_submitted(task: Callable[[], None]) -> float:
            submitting_ended.wait()
            started = time.thread_time()
            if len(futures) == len(tasks):
                task()
            return time.thread_time() - started

        self._count_team(len(tasks) - 1)
        try:
            for task in tasks:
                futures.append(self._executor.submit(run_if_all_submitted, task))
        finally:
            submitting_ended.set()
        started = time.perf_counter()
        while wait(futures, _POLL_SECONDS).not_done:
            checkpoint()
        cpu_seconds = sum(future.result() for future in futures)
        self._adapt_to_load(len(tasks), cpu_seconds, time.perf_counter() - started)
        self._count_team(1 - len(tasks))

    def _count_team(self, n_added: int) -> None:
        with self._lock:
            self._n_working += n_added
            self._n_in_teams += n_added
            self._add_threads()

    def _count_ready(self) -> int:
        return sum(job.n_ready for job in self._jobs)

    def _add_threads(self) -> None:
        """Start a thread for each ready task, while cores are free. The caller must hold the lock."""
        n_wanted = self._count_ready() - self._n_starting
        for _ in range(0 if self._is_closed else min(n_wanted, self.size - self._n_working)):
            self._n_working += 1
            self._n_starting += 1
            self._executor.submit(self._work)

    def _work(self) -> None:
        """Run the oldest ready tasks, until there are none, or a thread that waited has this one's place."""
        n_starting = 1
        while True:
            with self._lock:
                self._n_starting -= n_starting
                n_starting = 0
                jobs = self._jobs if self._n_working <= self.size else []
                for job in jobs:
                    if (k := job.take_next()) is not None:
                        break
                else:
                    self._n_working -= 1
                    return
            self._run_task(job, k)

    def _run_task(self, job: _Job[Item, Result], k: int) -> None:
        try:
            if self._is_cancelled:
                raise CancelledError
            job.results[k] = job.context.copy().run(_run_after_checkpoint, job.task, job.items[k])
        except BaseException as error:
            job.errors[k] = error
            self._is_cancelled = True
        with self._lock:
            job.n_ended += 1
            if job.n_ended == len(job.items):
                self._jobs.remove(job)
                self._n_working += job.is_awaited  # the waiting thread takes this one's place
                job.has_ended.set()

    def _wait_for(self, job: _Job[Item, Result]) -> None:
        with self._lock:
            if job.has_ended.is_set():
                return
            job.is_awaited = True
            self._n_working -= 1
            self._add_threads()
        while not job.has_ended.wait(_POLL_SECONDS):
            checkpoint()

    def _adapt_to_load(self, n_threads: int, cpu_seconds: float, seconds: float) -> None:
        """Use fewer threads on a busy machine, where all wait at each barrier for one that lost its core."""
        min_cpu_seconds = (1 - _MAX_IDLE_FRACTION) * n_threads * seconds - _START_SECONDS
        if cpu_seconds > min_cpu_seconds:
            self._n_slow_runs = 0
            return
        cpu_seconds += n_threads * _measure_clock_tick()  # each thread may have had so much more
        if cpu_seconds > min_cpu_seconds:
            return
        self._max_team = max(1, min(n_threads - 1, int(cpu_seconds / seconds)))
        # One slow run may be chance. After more, back off for 3, 15 and then 63 times a run's length.
        self._busy_until = time.perf_counter() + seconds * (4 ** min(self._n_slow_runs, 3) - 1)
        self._n_slow_runs += 1


def _run_after_checkpoint(task: Callable[[Item], Result], item: Item) -> Result:
    checkpoint()
    return task(item)


@cache
def _measure_clock_tick() -> float:
    """The step of a thread's processor time. On Windows it is 15.6 ms, though Python reports far less."""
    started = time.thread_time()
    while (now := time.thread_time()) == started:
        pass
    return now - started


def make_barrier() -> Int64s:
    """A counter of arrivals, padded so that it shares its cache line with nothing."""
    return np.zeros(16, np.int64)[8:]


@helper
def barrier_wait(barrier: Int64s, n_threads: int) -> None:
    """Spin, inside a kernel, until all threads have come this far."""
    if n_threads == 1:
        return
    # The counter only rises. With 3 threads, the first wait ends when it is 3, the second when it is 6.
    goal = (atomic_add(barrier, 0, 1) // n_threads + 1) * n_threads
    n_spins = 0
    while atomic_read(barrier, 0) < goal:
        n_spins += 1
        if n_spins > _MAX_SPINS:
            yield_cpu()
