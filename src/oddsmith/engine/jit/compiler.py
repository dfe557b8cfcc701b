"""Numba's compiler, without the work that kernels do not need.

Numba optimises each function and makes machine code of it, and then does both again in every caller. Here a
helper is only translated to LLVM's IR. It is optimised once, with the kernel that calls it. Some of Numba's
passes are left out, and `lowering.py` writes less IR.

Numba has no public way to arrange that, which is why its version has an upper bound. `Kernel` aside, all of
this only saves time: kernels give the same results with Numba's own `Compiler`.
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
from numba.core.typed_passes import IRLegalization, NativeLowering, NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes, IRProcessing, WithLifting

from oddsmith.engine.jit.lowering import LeanLowering

Signature = tuple[numba.types.Type, ...]

# Passes for what kernels do not use: `with`, inner functions, comprehensions and arithmetic on whole arrays.
# `IRProcessing` only works out when variables are live, which later passes do again.
_UNUSED_PASSES = {IRProcessing, WithLifting, InlineClosureLikes, NopythonRewrites}


class _KernelLibrary(JITCodeLibrary):
    """Holds a function's LLVM IR. It runs LLVM's passes once, where Numba runs most of them three times."""

    def add_linking_library(self, library: Any) -> None:
        super().add_linking_library(library)
        if isinstance(library, _HelperLibrary):
            self._linking_libraries += library.callees

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self.codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self.codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    """Keeps a helper's IR as it is. A kernel links it, and that of its `callees`, once each."""

    def finalize(self) -> None:
        self.callees = list(dict.fromkeys(self._linking_libraries))
        self._finalized = True
        self._get_module_for_linking()  # makes the copy that kernels link
        # Numba needs the module's global variables in memory. Without its functions, that costs little.
        for function in self.get_defined_functions():
            function.linkage = "internal"
        passes = binding.create_new_module_pass_manager()
        passes.add_global_dead_code_eliminate_pass()
        passes.run(self._final_module, self.codegen._pass_builder())
        self._finalize_final_module()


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

        # `IRLegalization` marks where to release each array, which only a kernel that allocates must do.
        skipped = _UNUSED_PASSES if state.flags.nrt else _UNUSED_PASSES | {IRLegalization}
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (LeanLowering if step is NativeLowering else step, description)
            for step, description in pipeline.passes
            if step not in skipped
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
