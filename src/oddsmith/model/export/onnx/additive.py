"""The scores of an additive model, in ONNX."""

import numpy as np

from oddsmith.calibration.onnx_maps import find_last_at_most
from oddsmith.core.onnx.graph import Graph, Value
from oddsmith.model.components.description import AdditiveDescription
from oddsmith.model.components.steps import Axis, CategoryAxis
from oddsmith.model.export.onnx.features import FeatureReader


def add_additive_scores(graph: Graph, component: AdditiveDescription, reader: FeatureReader) -> Value:
    shape = graph.make_vector(graph.count_rows(reader.first_input), len(component.base_score))
    scores = graph.Expand(component.base_score, shape)
    for term in component.terms:
        cells = _find_steps(graph, term.axes[0], reader)
        for axis in term.axes[1:]:
            cells = cells * axis.n_steps + _find_steps(graph, axis, reader)
        scores += graph.Gather(term.values.reshape(-1, len(component.base_score)), cells)
    return scores


def _find_steps(graph: Graph, axis: Axis, reader: FeatureReader) -> Value:
    """Give each row's step, as `axis.find_steps` does."""
    if isinstance(axis, CategoryAxis):
        return graph.Gather(axis.steps_by_index, reader.read_category(axis.position))
    amounts = graph.Reshape(reader.read_amounts(np.array([axis.position])), [-1])
    range_starts = np.append(-np.inf, np.nextafter(axis.cuts, np.inf))
    is_no_amount = graph.IsNaN(amounts)
    ranges = graph.Min(find_last_at_most(graph, range_starts, amounts), len(axis.cuts))  # infinity overshoots
    if not axis.special_values:
        return graph.Where(is_no_amount, axis.missing_step, ranges)
    other_steps = np.arange(axis.n_ranges, axis.n_steps, dtype=np.int64)  # the last is for the index −1
    return graph.Where(is_no_amount, graph.Gather(other_steps, reader.read_category(axis.position)), ranges)
