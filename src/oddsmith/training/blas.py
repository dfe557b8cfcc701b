"""Hold BLAS to one thread during a fit.

A fit's matrix products are small. After each, BLAS's threads would spin for a tenth of a second on the cores
that the fit needs, whatever `n_jobs` is. Their number would also change the last digits of sums.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, wraps
from typing import ParamSpec

from threadpoolctl import ThreadpoolController

from oddsmith.engine.jit.threads import Result

Arguments = ParamSpec("Arguments")


class _SharedLimit:
    """The limit is the whole process's. So of fits that overlap, the first sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0
        self._limit = ExitStack()

    @cached_property
    def _libraries(self) -> ThreadpoolController:
        return ThreadpoolController().select(user_api="blas")  # the search takes milliseconds

    @contextmanager
    def hold(self) -> Iterator[None]:
        with self._lock:
            if not self._n_holders:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._n_holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_holders -= 1
                if not self._n_holders:
                    self._limit.close()


_LIMIT = _SharedLimit()


def on_one_blas_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A decorator. With `contextlib`'s own, warnings would point there, and not at the user's line."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with _LIMIT.hold():
            return function(*arguments, **keywords)

    return call
