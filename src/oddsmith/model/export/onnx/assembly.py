"""A model's whole graph: columns, features, scores and log odds."""

from functools import partial, reduce
from operator import add

from onnx import ValueInfoProto

from oddsmith.calibration.onnx_maps import apply_map, log_sigmoid
from oddsmith.core.onnx.classifier import Outputs, check_unicode, write_classifier
from oddsmith.core.onnx.graph import Graph, Value, declare
from oddsmith.core.storage import PathLike
from oddsmith.model.export.description import ModelDescription
from oddsmith.model.export.onnx.components import add_component
from oddsmith.model.export.onnx.features import FeatureReader
from oddsmith.model.export.onnx.interface import Input, Interface, list_names


def write_model(path: PathLike, model: ModelDescription) -> None:
    for column in model.schema.columns:
        if not column.dropped:
            check_unicode(f"column {column.name!r}", [column.name, *list_names(column)])
    interface = Interface.from_model(model)
    inputs = list(map(_declare_input, interface.inputs))
    outputs = Outputs(
        model.classes,
        model.is_event_first,
        model.min_positive_probability,
        interface.probabilities,
        interface.label,
    )
    write_classifier(path, inputs, partial(_add_log_odds, model, interface), outputs)


def _add_log_odds(model: ModelDescription, interface: Interface, graph: Graph) -> Value:
    reader = FeatureReader(graph, model, interface)
    scores = reduce(add, [add_component(graph, component, reader) for component in model.components])
    if interface.offset is not None:
        scores += graph.Reshape(Value(graph, interface.offset.name), graph.Shape(scores), allowzero=1)
    log_odds = log_sigmoid(graph, scores) if model.is_one_vs_rest else scores
    if model.calibration is not None:
        log_odds = apply_map(graph, model.calibration, log_odds)
    for update in model.updates:
        log_odds = log_odds * float(update.slope) + update.intercepts[-model.n_outputs :].astype(float)
    return log_odds


def _declare_input(given: Input) -> ValueInfoProto:
    shape: list[int | str] = ["rows", given.width] if given.width else ["rows"]
    return declare(given.name, given.dtype, shape, given.meaning)
