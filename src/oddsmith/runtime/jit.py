"""The one way to compile: no GIL, no `fastmath` (it breaks NaN), and a cache that cannot go stale.

Kernels allocate nothing unless they say so. That frees Numba from counting references to arrays.
"""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numba
from numba.core.caching import FunctionCache

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (oddsmith[\w.]*) import", re.MULTILINE)
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any], allocates: bool = False, notice: str = "") -> Any:
    """Compile a function that Python calls. Give it the same array types every time."""
    options: dict[str, Any] = _OPTIONS | {"nogil": True, "_nrt": allocates}
    dispatcher: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # Numba found no writable folder, so each process compiles afresh
        dispatcher._cache = _SourceCache(function, notice)
    return dispatcher


def slow_kernel(notice: str) -> Callable[[Callable[..., Any]], Any]:
    """A kernel that takes long enough to compile that users are told why they wait."""
    return lambda function: kernel(function, notice=notice)


def kernel_for(*signatures: tuple[Any, ...], allocates: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """A kernel that meets users' own arrays. It is compiled for these types at once, and never again."""

    def compile_now(function: Callable[..., Any]) -> Any:
        dispatcher = kernel(function, allocates)
        for signature in signatures:
            dispatcher.compile(signature)
        dispatcher.disable_compile()
        return dispatcher

    return compile_now


def readable(dtype: Any, dimensions: int = 1, layout: Literal["C", "A"] = "C") -> Any:
    """For `kernel_for`: an array that is only read, as a user's or a memory-mapped one may have to be."""
    return numba.types.Array(dtype, dimensions, layout, readonly=True)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call. It has no entry from Python, so it compiles sooner."""
    return numba.extending.register_jitable(**_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A helper that is copied into its callers. Only such a helper may return a view of an array."""
    return numba.njit(inline="always", **_OPTIONS)(function)


class _SourceCache(FunctionCache):
    """Numba watches only a kernel's own file; this also watches what it imports, and the bounds checks."""

    def __init__(self, function: Callable[..., Any], notice: str) -> None:
        super().__init__(function)
        self._notice = notice
        # Numba compares the version before it unpickles the rest, which may name a class that has gone.
        checked = bool(numba.config.BOUNDSCHECK)  # type: ignore[attr-defined]
        stamp = numba.__version__, _fingerprint(function.__module__), checked
        self._cache_file._version = self._cache_file._source_stamp = stamp

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        compiled = super().load_overload(sig, target_context)
        if compiled is None and self._notice:
            logging.getLogger("oddsmith").warning(self._notice)
        return compiled

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs the cache, not the result
            super().save_overload(sig, data)


@cache
def _fingerprint(module: str) -> str:
    modules = [module]
    for name in modules:
        modules += [found for found in dict.fromkeys(_IMPORT.findall(_source(name))) if found not in modules]
    return hashlib.sha256("".join(map(_source, modules)).encode()).hexdigest()


@cache
def _source(module: str) -> str:
    """Of a package, that of all its files, since `from package import module` names none of them."""
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    files = path.glob("*.py") if path.is_dir() else path.parent.glob(f"{path.name}.py")
    return "".join(file.read_text(encoding="utf-8") for file in sorted(files))
