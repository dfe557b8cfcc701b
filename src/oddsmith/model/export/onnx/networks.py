"""The sum of neural networks, in ONNX."""

import numpy as np

from oddsmith.core.onnx.graph import DOUBLE, Graph, Value
from oddsmith.model.components.description import NetworksDescription
from oddsmith.model.export.onnx.terms import make_term_reader


def add_network_scores(graph: Graph, networks: NetworksDescription, features: Value) -> Value:
    """Add the nodes from (n_rows, n_features) values to (n_rows, n_outputs) scores, without the base."""
    read_terms = make_term_reader(graph, networks.features, networks.terms)
    n_networks, n_inputs, width = networks.first_weights.shape
    n_outputs = len(networks.base_score)
    stored = networks.biases[:, None], networks.first_weights, *networks.hidden_weights.swapaxes(0, 1)
    biases, first, *later = (
        graph.Cast(np.ascontiguousarray(each), to=DOUBLE) for each in (*stored, networks.output_weights)
    )

    def round_units(values: Value) -> Value:
        return graph.Floor(values * (1 / networks.unit_step) + 0.5) * networks.unit_step

    def score_batch(batch: Value) -> Value:
        sums = graph.MatMul(read_terms(batch), first) + biases  # (n_networks, n_rows, width)
        for weights in later:
            sums = round_units(graph.Min(sums, networks.max_unit))
            gates = graph.Min(graph.Max(sums * networks.gate_slope + 0.5, 0.0), 1.0)
            sums = graph.MatMul(round_units(sums * gates), weights)
        return graph.ReduceSum(sums, [0], keepdims=0) * networks.factor

    return graph.map_batches(score_batch, features, n_inputs + n_networks * (width + n_outputs), n_outputs)
