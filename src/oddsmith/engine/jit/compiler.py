"""Numba's compiler, without the work that kernels do not need.

Numba optimises each function and makes machine code of it, and then does both again in every caller. Here a
helper is only translated to LLVM's IR. It is optimised once, with the kernel that calls it.

Numba has no public way to arrange that, which is why its version has an upper bound.
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba
from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import NativeLowering, NopythonRewrites

from oddsmith.engine.jit.lowering import LeanLowering

Signature = tuple[numba.types.Type, ...]


class _KernelLibrary(JITCodeLibrary):
    """Runs LLVM's full set of passes once. Numba would run most of them three times."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Keeps a helper's IR for its callers, and leaves no function to make machine code of."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # makes the callers' copy
        for function in self.get_defined_functions():
            function.linkage = "internal"
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self.codegen._pass_builder())


class KernelCompiler(Compiler):
    library_class = _KernelLibrary

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = self.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        # Numba compiles a helper again for each set of its callers' flags. These two do not affect it.
        flags_for_helpers = ConfigStack().top()
        flags_for_helpers.release_gil = False
        flags_for_helpers.no_cpython_wrapper = True
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (LeanLowering if step is NativeLowering else step, description)
            for step, description in pipeline.passes
            if step is not NopythonRewrites  # which fuses expressions of whole arrays, and kernels have none
        ]
        return [pipeline]


class HelperCompiler(KernelCompiler):
    library_class = _HelperLibrary


class Kernel(CPUDispatcher):
    """A function that is compiled when it is first called with arguments of new types.

    If there are `declared` signatures, it is compiled only for the one that those types convert to.
    """

    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], declared: Sequence[Signature] = ()
    ) -> None:
        super().__init__(function, {}, options | {"nopython": True}, KernelCompiler)
        self.declared = declared
        self._converted: set[Signature] = set()

    def compile(self, sig: Any) -> Any:
        with _compiling():
            if not self.declared or sig in self.declared:
                return super().compile(sig)
            cases = [numba.types.void(*signature) for signature in self.declared]
            case = self.typingctx.resolve_overload(self.py_func, cases, sig, {})
            if case is None:
                raise TypeError(f"{self.py_func.__name__} is not declared for the types {sig}")
            entry_point = super().compile(case.args)
            if sig not in self._converted:  # so that the next such call goes straight to the code
                self._converted.add(sig)
                self._insert([argument._code for argument in sig], entry_point, False)  # type: ignore[attr-defined]
            return entry_point


@contextmanager
def _compiling() -> Iterator[None]:
    """Pause the garbage collector, which would take a tenth of the time, and ignore `NUMBA_DISABLE_JIT`.

    That variable lets users debug their own functions as Python. Vector operations have no Python form.
    """
    config: Any = numba.config
    with global_compiler_lock:
        was_collecting = gc.isenabled()
        was_disabled = config.DISABLE_JIT
        try:
            gc.disable()
            config.DISABLE_JIT = False
            yield
        finally:
            config.DISABLE_JIT = was_disabled
            if was_collecting:
                gc.enable()
