"""Partitions on a Dask cluster: tasks prepare them, and an actor on each worker holds them while trees grow.

Dask runs a lost task again by itself. It cannot replace an actor, so that loss is reported to the caller.
Every wait here reports progress twice a second, and checks that its workers are still there.
"""

import asyncio
import concurrent.futures
import operator
import pickle
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from oddsmith.core.arrays import Array, Integers
from oddsmith.core.progress import checkpoint
from oddsmith.data.table import Table
from oddsmith.engine.jit.threads import thread_count
from oddsmith.errors import DataLostError, InputError, MissingExtraError
from oddsmith.training.partitioned.partitions import Item, Partitions, Result, WorkerGroup, WorkerLostError

try:
    import cloudpickle
    import dask
    import distributed
    from dask.sizeof import sizeof
except ImportError:
    raise MissingExtraError("training on Dask", "dask") from None

_POLL_SECONDS = 0.5
_ITEMS_PER_MERGE = 8

# Dask would take a Table for a tiny object, and move it between workers freely.
sizeof.register(Table, lambda table: sizeof([table.matrix, table.arrays]))


def get_active_client() -> distributed.Client:
    try:
        return distributed.get_client()
    except ValueError:
        raise InputError(
            "fitting on a Dask collection needs a client; start dask.distributed.Client() first, "
            "or call .compute() on a table that fits in memory"
        ) from None


def connect(address: str) -> distributed.Client:
    try:
        return distributed.Client(address)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address!r} ({error}); check the address") from None


@contextmanager
def _report_lost_data() -> Iterator[None]:
    """Dask cancels what it cannot compute again, and any call that names such a future can then fail."""
    try:
        yield
    except (concurrent.futures.CancelledError, distributed.KilledWorker) as error:
        raise DataLostError(
            "the cluster lost rows that it cannot make again, as when they were scattered or their workers "
            "keep running out of memory; read the table from files, or add workers, and fit again"
        ) from error


@dataclass(frozen=True)
class DaskPartitions(Partitions[Item]):
    client: distributed.Client
    futures: list[Any]  # a future, a list of futures or a plain value for each partition

    def __len__(self) -> int:
        return len(self.futures)

    @_report_lost_data()
    def map(self, function: Callable[..., Result], *others: Any) -> "DaskPartitions[Result]":
        arguments = [each.futures if isinstance(each, DaskPartitions) else list(each) for each in others]
        # As bytes, the function is not unpacked by the scheduler, and the arrays in it stay writable.
        task = partial(_call_pickled, cloudpickle.dumps(function))
        futures = self.client.map(task, self.futures, *arguments, key="oddsmith", pure=False)
        return DaskPartitions(self.client, futures)

    def persist(self) -> "DaskPartitions[Item]":
        return self  # a future keeps its result

    @_report_lost_data()
    def gather(self) -> list[Item]:
        async def fetch() -> list[Item]:
            return await self.client.gather(self.futures, asynchronous=True)

        _wait_until(partial(_are_done, self.futures), self.client)
        loop: Any = self.client.loop  # Tornado's, which wraps asyncio's
        fetching = asyncio.run_coroutine_threadsafe(fetch(), loop.asyncio_loop)
        _wait_until(lambda: bool(concurrent.futures.wait([fetching], _POLL_SECONDS).done), self.client)
        return fetching.result()

    def combine(self, merge: Callable[[Item, Item], Item]) -> Item:
        if len(self) == 1:
            return self.gather()[0]
        runs = [self.futures[k : k + _ITEMS_PER_MERGE] for k in range(0, len(self), _ITEMS_PER_MERGE)]
        return DaskPartitions(self.client, runs).map(lambda run: reduce(merge, run)).combine(merge)

    @_report_lost_data()
    def start_workers(self, make_worker: Callable[[list[Item], int], object], sizes: Integers) -> WorkerGroup:
        _wait_until(partial(_are_done, self.futures), self.client)
        n_threads = self.client.nthreads()
        if not n_threads:
            raise WorkerLostError
        factory = cloudpickle.dumps(make_worker)
        futures = {
            address: self.client.submit(
                _Actor, factory, items, n_threads[address], actor=True, workers=[address], pure=False
            )
            for address, items in self._assign_to_workers(n_threads, sizes).items()
        }
        return _ActorGroup(self.client, futures)

    def _assign_to_workers(self, n_threads: dict[str, int], sizes: Integers) -> dict[str, list[Any]]:
        """Largest first, each partition stays where it is, unless most of it would overfill that worker."""
        room = {address: sizes.sum() * n / sum(n_threads.values()) for address, n in n_threads.items()}
        locations = self.client.who_has(self.futures)
        assigned: dict[str, list[Any]] = {}
        for k in np.argsort(-sizes, kind="stable").tolist():
            if sizes[k] == 0:
                break
            holders = [each for each in locations[self.futures[k].key] if room.get(each, 0) > sizes[k] / 2]
            address = max(holders or room, key=room.__getitem__)
            room[address] -= sizes[k]
            assigned.setdefault(address, []).append(self.futures[k])
        return assigned


def _call_pickled(function: bytes, *arguments: object) -> object:
    return pickle.loads(function)(*arguments)


def _wait_until(is_done: Callable[[], bool], client: distributed.Client, needed: Sequence[str] = ()) -> None:
    """Raise an error instead if one of the `needed` workers has gone, or if all have for too long."""
    timeout = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    last_seen = time.monotonic()
    while not is_done():
        checkpoint()
        workers = client.nthreads()
        if not workers.keys() >= set(needed):
            raise WorkerLostError
        if workers:
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > timeout:
            raise DataLostError(f"the cluster has had no workers for {timeout:g} s; start some and fit again")


def _are_done(futures: list[distributed.Future]) -> bool:
    with suppress(TimeoutError):
        distributed.wait(futures, _POLL_SECONDS)
    for future in futures:
        if future.status in ("error", "cancelled"):
            future.result()  # raises the task's error
    return all(future.status == "finished" for future in futures)


class _Actor:
    """Holds one worker object. A call comes as bytes, which Dask passes on faster than several objects."""

    def __init__(self, factory: bytes, items: list[object], n_threads: int) -> None:
        self._worker = pickle.loads(factory)(items, thread_count(n_threads))

    def call(self, request: bytes) -> Array:
        method, arguments = pickle.loads(request)
        return method(self._worker, *arguments)


class _ActorGroup:
    """The `WorkerGroup` of a cluster. `futures` has the actor at each worker's address."""

    def __init__(self, client: distributed.Client, futures: dict[str, distributed.Future]) -> None:
        self._client = client
        self._futures = futures
        try:
            _wait_until(partial(_are_done, list(futures.values())), client, needed=list(futures))
        except RuntimeError as error:  # how Dask reports an actor that was made and then lost
            if client.nthreads().keys() >= futures.keys():
                raise
            raise WorkerLostError from error
        with client.as_current():  # gathering the handles could wait for ever on a worker that has just gone
            self._actors = [distributed.Actor(_Actor, address, each.key) for address, each in futures.items()]
        # Each call leaves its handle in a reference cycle, which would keep the rows on the cluster until
        # Python next collects garbage. Dask has no public way to release a handle.
        for actor in self._actors:
            weakref.finalize(self, actor._future.release)

    def reduce_sum(self, method: Callable[..., Array], *arguments: object) -> Array:
        request = pickle.dumps((method, arguments))
        try:
            calls = [actor.call(request) for actor in self._actors]
            return reduce(operator.add, map(self._wait_for_result, calls))
        except Exception as error:
            if isinstance(error, OSError) or not self._are_all_alive():
                raise WorkerLostError from error
            raise

    def _wait_for_result(self, call: distributed.BaseActorFuture) -> Array:
        while True:
            checkpoint()
            with suppress(TimeoutError):
                return call.result(_POLL_SECONDS)
            if not self._are_all_alive():
                raise WorkerLostError

    def _are_all_alive(self) -> bool:
        are_held = all(future.status == "finished" for future in self._futures.values())
        return are_held and self._client.nthreads().keys() >= self._futures.keys()
