"""The parts of dates, in ONNX."""

import numpy as np

from oddsmith.core.onnx.graph import INT64, Graph, Value
from oddsmith.engine.bins.dates import PARTS, DateFeatures


def add_date_parts(graph: Graph, features: DateFeatures, times: Value) -> Value:
    """Add the nodes from (n_rows, 1) times since the origin to (n_rows, n_parts) values."""
    is_missing = graph.IsNaN(times)
    local_times = graph.Where(is_missing, 0.0, times + _find_utc_offsets(graph, features, times))
    values = []
    for part in map(PARTS.__getitem__, features.parts):
        steps = graph.Floor(local_times / part.step) + features.count_steps_to_origin(part)
        values.append(graph.Gather(part.values, graph.Mod(graph.Cast(steps, to=INT64), len(part.values))))
    return graph.Where(is_missing, np.nan, graph.Concat(*values, axis=1))


def _find_utc_offsets(graph: Graph, features: DateFeatures, times: Value) -> Value:
    """Count the changes of the clock up to each time, by a binary search."""
    n_changes = len(features.clock_changes)
    n_steps = n_changes.bit_length()
    changes = graph.constant(np.append(features.clock_changes, np.full(2**n_steps - n_changes, np.inf)))
    places = graph.Expand(0, graph.Shape(times))
    for stride in (2**step for step in reversed(range(n_steps))):
        places += graph.Cast(graph.Gather(changes, places + (stride - 1)) <= times, to=INT64) * stride
    return graph.Gather(features.utc_offsets, places)
