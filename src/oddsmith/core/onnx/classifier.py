"""The end of every exported graph: from log odds to `probabilities` and `label`, and then to a file."""

import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version

import numpy as np
from google.protobuf.message import EncodeError
from onnx import ModelProto, ValueInfoProto, checker, helper

from oddsmith.core.arrays import Array
from oddsmith.core.onnx.graph import INT64, Graph, Value, declare
from oddsmith.core.outputs import PathLike, replacing
from oddsmith.errors import InputError, listed

_IR_VERSION = 10  # the first with these operator sets


@dataclass(frozen=True)
class Outputs:
    classes: Array  # of two, the event is the last
    is_event_first: bool  # if so, users get the classes and their probabilities in reverse
    min_event_probability: float  # for two classes; among more, the label is the likeliest
    probabilities_name: str = "probabilities"
    label_name: str = "label"


def write_classifier(
    path: PathLike, inputs: Sequence[ValueInfoProto], add_log_odds: Callable[[Graph], Value], outputs: Outputs
) -> None:
    """Write a file. `add_log_odds` adds the nodes from the inputs to (n_rows, 1) log odds, or to logits."""
    content = _serialise(inputs, add_log_odds, outputs)
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def check_unicode(place: str, texts: Iterable[str]) -> None:
    if broken := [text for text in texts if text.encode(errors="replace").decode() != text]:
        raise InputError(
            f"{place} cannot be exported, since {listed(broken)} is not Unicode; correct it and fit again"
        )


def _serialise(
    inputs: Sequence[ValueInfoProto], add_log_odds: Callable[[Graph], Value], outputs: Outputs
) -> bytes:
    with suppress(EncodeError):  # which is how some versions of protobuf refuse too large a message
        content = _assemble(inputs, add_log_odds, outputs).SerializeToString()
        if len(content) <= checker.MAXIMUM_PROTOBUF:
            return content
    raise InputError("this model cannot be exported, since an ONNX file holds 2 GiB at most; fit fewer trees")


def _assemble(
    inputs: Sequence[ValueInfoProto], add_log_odds: Callable[[Graph], Value], outputs: Outputs
) -> ModelProto:
    labels = _as_onnx_labels(outputs.classes)
    check_unicode("the labels", map(str, labels))
    graph = Graph([*(each.name for each in inputs), outputs.probabilities_name, outputs.label_name])
    log_odds = add_log_odds(graph)
    if len(labels) == 2:
        probabilities = graph.Softmax(graph.Pad(log_odds, [0, 1, 0, 0]))  # the other class's logit is zero
        is_event = graph.Gather(probabilities, 1, axis=1) >= outputs.min_event_probability
        codes = graph.Cast(is_event, to=INT64)
    else:
        probabilities = graph.Softmax(log_odds)
        codes = graph.ArgMax(probabilities, axis=1, keepdims=0)
    order = np.arange(len(labels))[:: -1 if outputs.is_event_first else 1]
    graph.Gather(probabilities, order, axis=1, output=outputs.probabilities_name)
    graph.Gather(labels, codes, output=outputs.label_name)

    class_order = "in the order of the metadata's classes"
    declared = [
        declare(outputs.probabilities_name, float, ["rows", len(labels)], class_order),
        declare(outputs.label_name, labels.dtype, ["rows"], "the predicted class"),
    ]
    onnx_model = helper.make_model(
        graph.finish("oddsmith", inputs, declared),
        opset_imports=[helper.make_opsetid(*opset) for opset in graph.opsets.items()],
        ir_version=_IR_VERSION,
        producer_name="oddsmith",
        producer_version=version("oddsmith"),
    )
    helper.set_model_props(onnx_model, {"classes": json.dumps(labels[order].tolist())})
    return onnx_model


def _as_onnx_labels(classes: Array) -> Array:
    """Numbers and booleans stay what they are; any other label becomes text."""
    labels = np.array(classes.tolist())
    is_time = classes.dtype.kind in "mM"  # `tolist` makes integers of some times
    if labels.dtype.kind in "biuf" and not is_time:
        return labels
    return np.array([str(label) for label in classes], object)
