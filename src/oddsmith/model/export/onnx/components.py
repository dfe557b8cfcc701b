"""Each kind of component's scores, in ONNX."""

from dataclasses import replace
from functools import reduce
from operator import add
from typing import assert_never

import numpy as np

from oddsmith.core.onnx.graph import DOUBLE, Graph, Value
from oddsmith.model.components.description import (
    AdditiveDescription,
    BinnedDescription,
    ComponentDescription,
    HazardsDescription,
    HorizonRiskDescription,
    LinearDescription,
    NetworksDescription,
    TreesDescription,
)
from oddsmith.model.export.onnx.additive import add_additive_scores
from oddsmith.model.export.onnx.features import FeatureReader
from oddsmith.model.export.onnx.incidence import add_horizon_log_odds
from oddsmith.model.export.onnx.linear import add_linear_scores
from oddsmith.model.export.onnx.networks import add_network_scores
from oddsmith.model.export.onnx.trees import TreeScorer


def add_component(graph: Graph, component: ComponentDescription, reader: FeatureReader) -> Value:
    """Add the nodes that give one component's (n_rows, n_outputs) scores."""
    if isinstance(component, AdditiveDescription):
        return add_additive_scores(graph, component, reader)
    if isinstance(component, HorizonRiskDescription):
        return add_horizon_log_odds(graph, component, add_component(graph, component.scores, reader))
    if isinstance(component, HazardsDescription):
        by_cause = [
            reduce(add, [_add_by_period(graph, part, component, reader) for part in parts])
            for parts in component.by_cause
        ]
        return graph.Concat(*by_cause, axis=1)
    if not len(component.features.is_encoded):  # it reads no feature, so it is a constant
        shape = graph.make_vector(graph.count_rows(reader.first_input), len(component.base_score))
        return graph.Expand(component.base_score, shape)
    return _add_scores(graph, component, reader.read(component.features))


def _add_scores(graph: Graph, component: BinnedDescription, features: Value) -> Value:
    match component:
        case TreesDescription():
            return TreeScorer(graph, component).add_scores(features) + component.base_score
        case LinearDescription():
            return add_linear_scores(graph, component, features) + component.base_score
        case NetworksDescription():
            return add_network_scores(graph, component, features) + component.base_score
    assert_never(component)


def _add_by_period(
    graph: Graph, part: BinnedDescription, hazards: HazardsDescription, reader: FeatureReader
) -> Value:
    """Give (n_rows, n_periods) scores. A loop goes over the periods, so that the trees are written once."""
    n_rows = graph.count_rows(reader.first_input)
    numeric_columns = part.features.numeric_columns
    if hazards.period_position not in numeric_columns:
        return graph.Expand(add_component(graph, part, reader), graph.make_vector(n_rows, hazards.n_periods))

    n_features = len(part.features.is_encoded)
    place = len(numeric_columns) - 1  # the period is the last of the numbers
    others = []
    if n_features > 1:
        others.append(reader.read(replace(part.features, numeric_columns=numeric_columns[:place])))
    order = np.insert(np.arange(n_features - 1), place, n_features - 1)

    def score_period(period: Value) -> Value:
        periods = graph.Expand(graph.Cast(period, to=DOUBLE), graph.make_vector(n_rows, 1))
        return _add_scores(graph, part, graph.Gather(graph.Concat(*others, periods, axis=1), order, axis=1))

    stacked = graph.loop(score_period, graph.constant(hazards.n_periods), 1)
    return graph.Transpose(graph.Reshape(stacked, graph.make_vector(hazards.n_periods, n_rows), allowzero=1))
