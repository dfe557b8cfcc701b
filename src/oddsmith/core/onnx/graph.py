"""Writing an ONNX graph as one writes NumPy: `graph.Exp(-x) + 1.0` adds three nodes and a constant."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, partialmethod
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from oddsmith.core.onnx import make_unique

ML_DOMAIN = "ai.onnx.ml"
RUNTIME_DOMAIN = "com.microsoft"  # the operators of onnxruntime, which only free text needs
DOUBLE = TensorProto.DOUBLE
INT64 = TensorProto.INT64
_OPSETS = {"": 21, ML_DOMAIN: 5}
_FLOATS_PER_BATCH = 1 << 20
_MIN_BATCH_ROWS = 16


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. ONNX converts no types, so write 1.0 beside floats and 1 beside integers."""

    graph: "Graph"
    name: str

    def _apply(self, operator: str, *others: "Value | ArrayLike") -> "Value":
        return self.graph.add_node(operator, self, *others)

    __add__ = partialmethod(_apply, "Add")
    __sub__ = partialmethod(_apply, "Sub")
    __mul__ = partialmethod(_apply, "Mul")
    __truediv__ = partialmethod(_apply, "Div")
    __neg__ = partialmethod(_apply, "Neg")
    __and__ = partialmethod(_apply, "And")
    __or__ = partialmethod(_apply, "Or")
    __le__ = partialmethod(_apply, "LessOrEqual")
    __ge__ = partialmethod(_apply, "GreaterOrEqual")


class Graph:
    """Any capitalised attribute adds that operator. Operands that are not a `Value` become constants."""

    def __init__(self, reserved_names: Iterable[str]) -> None:
        self._reserved_names = set(reserved_names)
        self.opsets = dict(_OPSETS)
        self._counter = count()
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._used_names: set[str] = set()

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return partial(self.add_node, operator)

    def add_node(
        self,
        operator: str,
        *operands: Value | ArrayLike,
        output: str | None = None,
        n_unused_outputs: int = 0,
        **attributes: Any,
    ) -> Value:
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in operands]
        self._used_names.update(names)
        for key, attribute in attributes.items():
            if isinstance(attribute, np.ndarray):
                attributes[key] = numpy_helper.from_array(attribute)
        result = Value(self, output) if output else self._name_value(operator)
        unused = [self._name_value("unused").name for _ in range(n_unused_outputs)]
        self._nodes.append(helper.make_node(operator, names, [result.name, *unused], **attributes))
        self.opsets.setdefault(attributes.get("domain", ""), 1)
        return result

    def constant(self, values: ArrayLike) -> Value:
        value = self._name_value("constant")
        self._constants.append(numpy_helper.from_array(np.asarray(values), value.name))
        return value

    def count_rows(self, matrix: Value) -> Value:
        return self.Gather(self.Shape(matrix), 0)

    def make_vector(self, *scalars: Value | int) -> Value:
        return self.Concat(*(self.Unsqueeze(scalar, [0]) for scalar in scalars), axis=0)

    def map_batches(
        self, function: Callable[[Value], Value], matrix: Value, floats_per_row: int, n_outputs: int
    ) -> Value:
        """Apply `function` to a few rows at a time, so that memory stays level however many rows come.

        It needs `floats_per_row` on the way, and gives `n_outputs` for each row. A loop's results must be of
        one size, so the last batch is filled with repeats of the last row.
        """
        n_rows = self.count_rows(matrix)
        max_rows = max(_MIN_BATCH_ROWS, _FLOATS_PER_BATCH // floats_per_row)
        n_batches = (n_rows + (max_rows - 1)) / max_rows  # integer division, rounded up
        size = (n_rows + n_batches - 1) / self.Max(n_batches, 1)

        def apply_to_batch(number: Value) -> Value:
            rows = self.Min(self.Range(0, size, 1) + number * size, n_rows - 1)
            return function(self.Gather(matrix, rows))

        return self.Slice(self.loop(apply_to_batch, n_batches, n_outputs), [0], self.make_vector(n_rows))

    def loop(self, function: Callable[[Value], Value], n_iterations: Value, n_outputs: int) -> Value:
        """Stack the matrices that `function` makes of 0, 1 and so on. They must be of one size."""
        stacked = self.Loop(n_iterations, True, body=self._make_loop_body(function, n_outputs))
        return self.Reshape(stacked, [-1, n_outputs])

    def choose(self, condition: Value, function: Callable[[], Value], otherwise: Value) -> Value:
        """Choose between two vectors of integers. The nodes of `function` run only if `condition` holds."""

        def make_branch(compute: Callable[[], Value]) -> GraphProto:
            with self._collecting_apart():
                result = declare(self.Identity(compute()).name, np.int64, [None])
                return self.finish(self._name_value("branch").name, [], [result])

        return self.If(
            condition, then_branch=make_branch(function), else_branch=make_branch(lambda: otherwise)
        )

    def finish(
        self, name: str, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
    ) -> GraphProto:
        constants = [each for each in self._constants if each.name in self._used_names]  # or runtimes warn
        return helper.make_graph(self._nodes, name, inputs, outputs, constants)

    def _make_loop_body(self, function: Callable[[Value], Value], n_outputs: int) -> GraphProto:
        """Collect the nodes that `function` adds in a graph whose input is the iteration's number."""
        number = self._name_value("batch")
        keep_going = self._name_value("keep_going")
        inputs = [declare(number.name, np.int64, []), declare(keep_going.name, bool, [])]
        with self._collecting_apart():
            result = declare(function(number).name, float, [None, n_outputs])
            outputs = [declare(self.Identity(keep_going).name, bool, []), result]
            return self.finish(self._name_value("body").name, inputs, outputs)

    @contextmanager
    def _collecting_apart(self) -> Iterator[None]:
        """Keep the nodes and constants that are added meanwhile for an inner graph."""
        outer = (self._nodes, self._constants)
        self._nodes = []
        self._constants = []
        yield
        self._nodes, self._constants = outer

    def _name_value(self, hint: str) -> Value:
        return Value(self, make_unique(f"{hint}_{next(self._counter)}", self._reserved_names))


def declare(
    name: str, dtype: DTypeLike, shape: Sequence[int | str | None], meaning: str = ""
) -> ValueInfoProto:
    """Declare an input or output of a graph."""
    element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, element_type, shape, meaning)
