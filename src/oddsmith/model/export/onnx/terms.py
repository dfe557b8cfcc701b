"""The values of terms, in ONNX."""

from collections.abc import Callable

import numpy as np

from oddsmith.core.onnx.graph import DOUBLE, INT64, Graph, Value
from oddsmith.model.components.description import FeaturesDescription, TermsDescription
from oddsmith.model.export.onnx.features import find_unseen


def make_term_reader(
    graph: Graph, features: FeaturesDescription, terms: TermsDescription
) -> Callable[[Value], Value]:
    """Add the tables. The result adds the nodes from (n_rows, n_features) values to (n_rows, n_terms)."""
    # All tables lie end to end, each padded to a power of two, so that one binary search serves them all.
    n_steps = max(map(len, terms.thresholds)).bit_length()
    size = 2**n_steps
    n_terms = len(terms.features)
    thresholds = np.full((n_terms, size), np.inf)
    values = np.zeros((n_terms, size), np.float32)
    for term, steps in enumerate(terms.values):
        thresholds[term, : len(steps) - 1] = terms.thresholds[term]
        values[term, : len(steps)] = steps
    all_thresholds = graph.constant(thresholds.ravel())
    all_values = graph.constant(values.ravel())

    def read_terms(batch: Value) -> Value:
        inputs = graph.Gather(batch, terms.features, axis=1)
        places = graph.Expand(size * np.arange(n_terms, dtype=np.int64), graph.Shape(inputs))
        for stride in 2 ** np.arange(n_steps, dtype=np.int64)[::-1]:
            is_above = graph.Less(graph.Gather(all_thresholds, places + (stride - 1)), inputs)
            places += graph.Cast(is_above, to=INT64) * stride
        found = graph.Where(graph.IsNaN(inputs), terms.if_missing, graph.Gather(all_values, places))
        is_unseen = graph.Gather(find_unseen(graph, features, batch), terms.features, axis=1)
        return graph.Where(is_unseen, 0.0, graph.Cast(found, to=DOUBLE))

    return read_terms
