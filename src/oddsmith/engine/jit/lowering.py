"""Translating kernels to less LLVM IR than Numba would, which is then quicker to compile.

Kernels hand each other named tuples of dozens of arrays. Numba passes such a tuple as hundreds of numbers,
and copies them all into and out of a stack slot for each variable. Here it is passed as one address, and a
variable that is assigned once has no slot.
"""

from collections import Counter
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core import ir as numba_ir
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs, must_use_alloca
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering
from numba.extending import models, register_model

_INT32 = ir.IntType(32)


class _TupleByAddress(models.TupleModel):
    """A tuple cannot change, so a helper can read its fields from its caller's memory."""

    def get_argument_type(self) -> ir.Type:
        return self.get_value_type().as_pointer()

    def as_argument(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return getattr(value, "address", None) or cgutils.alloca_once_value(builder, value)

    def from_argument(self, builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
        return _load_fields(builder, value)


@register_model(types.NamedTuple)
def _choose_model(manager: Any, numba_type: Any) -> Any:
    """Other programs' tuples are left as Numba has them."""
    is_own = numba_type.instance_class.__module__.startswith("oddsmith.")
    return (_TupleByAddress if is_own else models.TupleModel)(manager, numba_type)


def _load_fields(builder: ir.IRBuilder, address: ir.Value) -> ir.Value:
    """Load a value that remembers its address. If only its fields are used, LLVM drops this load."""
    value = builder.load(address)
    value.address = address
    return value


class _Builder(ir.IRBuilder):
    def extract_value(self, agg: ir.Value, idx: Any, name: str = "") -> ir.Value:
        """Load a field from its address, on entry to the function, so that no loop repeats the load."""
        if not hasattr(agg, "address") or not isinstance(idx, int):
            return super().extract_value(agg, idx, name)
        fields = vars(agg).setdefault("fields", {})
        if idx not in fields:
            with self.goto_entry_block():
                address = self.gep(agg.address, [_INT32(0), _INT32(idx)], inbounds=True)
                fields[idx] = _load_fields(self, address)
        return fields[idx]


class _Lower(Lower):
    def setup_function(self, fndesc: Any) -> None:
        super().setup_function(fndesc)
        self.builder.__class__ = _Builder

    def _find_singly_assigned_variable(self) -> None:
        """Numba gives no slot to those used within one block. Add all that are assigned before every use."""
        super()._find_singly_assigned_variable()
        if self.context.enable_nrt:  # references are released through the slots
            return
        blocks = self.func_ir.blocks
        assignments = [
            (statement.target.name, label)
            for label, block in blocks.items()
            for statement in block.find_insts(numba_ir.Assign)
        ]
        counts = Counter(name for name, _ in assignments)
        homes = {name: label for name, label in assignments if counts[name] == 1}
        dominators = compute_cfg_from_blocks(blocks).dominators()
        for label, used in compute_use_defs(blocks).usemap.items():
            for name in used & homes.keys():
                if not (homes[name] < label and homes[name] in dominators.get(label, ())):
                    del homes[name]  # blocks are translated in the order of their labels
        self._singly_assigned_vars |= homes.keys() - must_use_alloca(blocks)


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(NativeLowering):
    _name = "lean_lowering"
    lowering_class = _Lower
