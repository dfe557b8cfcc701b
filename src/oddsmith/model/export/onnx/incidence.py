"""From each cause's hazards to the log odds of an event by a horizon, in ONNX."""

from functools import reduce
from operator import add

import numpy as np

from oddsmith.core.onnx.graph import Graph, Value
from oddsmith.model.components.description import HorizonRiskDescription

_SMALL_HAZARD = 1e-5  # below this, 1 − exp(−h) loses digits, and two terms of its series lose fewer


def add_horizon_log_odds(graph: Graph, risk: HorizonRiskDescription, scores: Value) -> Value:
    """Add the nodes from (n_rows, n_causes · n_periods) scores to (n_rows, 1) log odds."""
    n_periods = risk.scores.n_periods

    def add_batch(batch: Value) -> Value:
        log_ratios = graph.Clip(batch * risk.slopes.ravel(), -risk.max_log_ratio, risk.max_log_ratio)
        ratios = graph.Exp(log_ratios)
        hazards = [
            graph.Gather(ratios, cause * n_periods + risk.periods, axis=1) * baseline
            for cause, baseline in enumerate(risk.baseline)
        ]
        total = reduce(add, hazards)
        event_free = graph.Exp(-graph.CumSum(total, np.int64(1), exclusive=1))  # at the start of each step
        per_hazard = event_free * _add_chance_per_hazard(graph, total)
        incidences = graph.Concat(*(graph.ReduceSum(per_hazard * each, [1]) for each in hazards), axis=1)
        counted = graph.ReduceSum(incidences * risk.is_counted.astype(float), [1])
        competing = graph.ReduceSum(incidences * (~risk.is_counted).astype(float), [1])
        others = competing + graph.Exp(-graph.ReduceSum(total, [1]))
        return graph.Log(graph.Max(counted, risk.min_probability) / graph.Max(others, risk.min_probability))

    return graph.map_batches(add_batch, scores, risk.baseline.size, 1)


def _add_chance_per_hazard(graph: Graph, hazard: Value) -> Value:
    """Compute (1 − exp(−h)) / h, which is 1 at 0."""
    exact = graph.Sub(1.0, graph.Exp(-hazard)) / hazard
    return graph.Where(hazard <= _SMALL_HAZARD, graph.Sub(1.0, hazard / 2.0), exact)
