"""Which way a table goes: into memory, or partition by partition."""

import copy
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast

from oddsmith.distributed.examples import SpreadExamples
from oddsmith.distributed.parquet import ParquetTable
from oddsmith.distributed.table import no_rows
from oddsmith.distributed.workshop import SpreadWorkshop
from oddsmith.errors import InputError
from oddsmith.model.model import Model
from oddsmith.runtime.threads import thread_count
from oddsmith.training.examples import Material, gather, with_validation
from oddsmith.training.workshop import Shop, Workshop

Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "npartitions")


def take_in(
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
    time: Any,
    offset: Any,
    validation: Any,
    n_jobs: int | None,
    earlier: Model | None = None,
) -> Material:
    if not (is_dask(X) or isinstance(X, ParquetTable)):
        return with_validation(gather(X, y, weights, groups, time, offset, earlier), validation)
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    for name, given in {"offset": offset, "validation": validation, "warm_start": earlier}.items():
        if given is not None:
            raise InputError(f"{name} needs a table in memory; leave it out, or load the rows")
    beside = {"y": y, "sample_weight": weights, "groups": groups, "time": time}
    if isinstance(X, ParquetTable):
        return SpreadExamples.of(*X.partitions(beside, thread_count(n_jobs)))
    from oddsmith.distributed.collections import partitions

    return SpreadExamples.of(*partitions(X, beside))


def open_shop(examples: Material, *arguments: Any) -> Shop:
    if isinstance(examples, SpreadExamples):
        return SpreadWorkshop(examples, *arguments)
    return Workshop(examples, *arguments)


def by_partition(method: Method) -> Method:
    """Let a method from rows to an array take a Dask collection too, and return a lazy array."""

    @wraps(method)
    def lazy_on_dask(self: Any, X: Any, offset: Any = None) -> Any:
        if not is_dask(X):
            return method(self, X, offset)
        from oddsmith.distributed.collections import map_rows

        if offset is not None or self._model.needs_offset:
            raise InputError("offset needs a table in memory; load the rows, or use map_partitions")
        alone = copy.copy(self).set_params(n_jobs=1)  # Dask runs the partitions side by side
        empty = method(self, no_rows(self._model.schema))
        return map_rows(partial(getattr(type(self), method.__name__), alone), X, empty)

    return cast(Method, lazy_on_dask)
