"""The decorators that compile code with Numba.

A *kernel* is a compiled function that Python calls, and a *helper* one that only compiled code calls.
Kernels release the GIL and are cached on disk. `fastmath` is off, because it breaks NaN. Kernels allocate
nothing unless they say so, which frees Numba from counting references to arrays.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, TypeVar

import numba
from numba import types

from oddsmith.engine.jit.cache import KernelCache
from oddsmith.engine.jit.compiler import HelperCompiler, Kernel, Signature

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

KERNELS: list[Kernel] = []  # of the modules that have been imported


def kernel(
    function: Function, allocates: bool = False, notice: str = "", signatures: Sequence[Signature] = ()
) -> Function:
    """Compile a function on its first call. Give it the same types every time, or it compiles again."""
    compiled: Any = Kernel(function, _OPTIONS | {"nogil": True, "_nrt": allocates}, signatures)
    compiled._cache = KernelCache(function, notice)  # Numba has no public way to give a function a cache
    KERNELS.append(compiled)
    return compiled


def slow_kernel(notice: str) -> Callable[[Function], Function]:
    """A kernel that takes so long to compile that `notice` is logged first."""
    return partial(kernel, notice=notice)


def kernel_for(*signatures: Signature, allocates: bool = False) -> Callable[[Function], Function]:
    """A kernel for users' own arrays. Each signature is compiled when a call needs it, and no other is."""
    return partial(kernel, allocates=allocates, signatures=signatures)


def compile_other_signatures() -> None:
    """Compile the remaining signatures of each `kernel_for` that has been called."""
    for each in KERNELS:
        for signature in each.declared if each.overloads else ():
            each.compile(signature)


def readable(dtype: types.Type, n_dimensions: int = 1, layout: Literal["C", "A"] = "C") -> types.Array:
    """For `kernel_for`: the type of an array that may be read-only, as a memory-mapped one is."""
    return types.Array(dtype, n_dimensions, layout, readonly=True)


def helper(function: Function) -> Function:
    """Compile a function for kernels to call. It has no entry from Python, so it compiles sooner."""
    return numba.extending.register_jitable(pipeline_class=HelperCompiler, **_OPTIONS)(function)


def inline(function: Function) -> Function:
    """A helper that is copied into its callers. Only such a helper may return a view of an array."""
    compiled: Any = Kernel(function, _OPTIONS | {"inline": "always"})
    return compiled
