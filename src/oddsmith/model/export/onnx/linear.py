"""The sum of linear terms, in ONNX."""

from oddsmith.core.onnx.graph import DOUBLE, Graph, Value
from oddsmith.model.components.description import LinearDescription
from oddsmith.model.export.onnx.terms import make_term_reader


def add_linear_scores(graph: Graph, linear: LinearDescription, features: Value) -> Value:
    """Add the nodes from (n_rows, n_features) values to (n_rows, n_outputs) scores, without the base."""
    read_terms = make_term_reader(graph, linear.features, linear.terms)
    n_terms, n_outputs = linear.coefficients.shape
    coefficients = graph.Cast(linear.coefficients, to=DOUBLE)

    def score_batch(batch: Value) -> Value:
        return graph.MatMul(read_terms(batch), coefficients)

    return graph.map_batches(score_batch, features, n_terms + n_outputs, n_outputs)
