"""Each calibration map in ONNX, on (n_rows, 1) log odds or on (n_rows, n_classes) logits."""

import numpy as np

from oddsmith.calibration.maps import Affine, Beta, Curve, Map, Matrix, OneVsRest
from oddsmith.core.arrays import Floats
from oddsmith.core.onnx.graph import INT64, Graph, Value
from oddsmith.errors import InputError

_ROUNDING = 1e-12


def apply_map(graph: Graph, calibration: Map, scores: Value) -> Value:
    match calibration:
        case Affine(slope, intercept):
            return scores * float(slope) + float(intercept)
        case Curve(knots, values, are_probabilities):
            value = _interpolate(graph, scores, knots, values)
            return graph.Log(value / graph.Sub(1.0, value)) if are_probabilities else value
        case Beta(first, a, b, c):
            z = apply_map(graph, first, scores)
            return log_sigmoid(graph, z) * float(a) - log_sigmoid(graph, -z) * float(b) + float(c)
        case OneVsRest(maps, takes_logits):
            by_class = _to_log_odds_against_rest(graph, scores) if takes_logits else scores
            if len(maps) == 1:  # it serves every class
                return log_sigmoid(graph, apply_map(graph, maps[0], by_class))
            columns = [graph.Gather(by_class, [k], axis=1) for k in range(len(maps))]
            mapped = [apply_map(graph, each, column) for each, column in zip(maps, columns, strict=True)]
            return log_sigmoid(graph, graph.Concat(*mapped, axis=1))
        case Matrix(first, matrix, intercept):
            return graph.MatMul(graph.LogSoftmax(apply_map(graph, first, scores)), matrix.T) + intercept
    raise InputError(
        f"the calibration map {type(calibration).__name__} cannot be exported; choose another method"
    )


def log_sigmoid(graph: Graph, z: Value) -> Value:
    return graph.Min(z, 0.0) - graph.Log(graph.Exp(-graph.Abs(z)) + 1.0)


def _interpolate(graph: Graph, scores: Value, knots: Floats, values: Floats) -> Value:
    """Compute `np.interp(scores, knots, values)`."""
    clipped = graph.Clip(_snap_to_jumps(graph, scores, knots), knots[0], knots[-1])
    segment = find_last_at_most(graph, knots, clipped)
    fraction = (clipped - graph.Gather(knots, segment)) / graph.Gather(np.append(np.diff(knots), 1), segment)
    value = graph.Gather(values, segment) + fraction * graph.Gather(np.append(np.diff(values), 0), segment)
    return graph.Clip(value, values.min(), values.max())  # rounding must not carry a probability to 1


def _snap_to_jumps(graph: Graph, scores: Value, knots: Floats) -> Value:
    """Move a score that is within rounding of a jump onto it.

    Venn-Abers can have a value of its own exactly at a calibration score, as the middle one of three adjacent
    floats. A runtime that adds in another order must not miss it.
    """
    touches_next = np.nextafter(knots[:-1], np.inf) == knots[1:]
    jumps = knots[1:-1][touches_next[:-1] & touches_next[1:]]
    if not len(jumps):
        return scores
    rounding = _ROUNDING * min(1.0, float(np.abs(jumps).max()))  # a calibrator's scores may all be tiny
    nearest = graph.Gather(jumps, find_last_at_most(graph, jumps, scores + rounding))
    return graph.Where(graph.Abs(scores - nearest) <= rounding, nearest, scores)


def find_last_at_most(graph: Graph, rising: Floats, scores: Value) -> Value:
    """Find by binary search the last entry at or below each score; the first, if there is none."""
    n_steps = (len(rising) - 1).bit_length()
    padded = graph.constant(np.pad(rising, (0, 2**n_steps - len(rising)), constant_values=np.inf))
    place = graph.Expand(0, graph.Shape(scores))
    for stride in 2 ** np.arange(n_steps, dtype=np.int64)[::-1]:
        place += graph.Cast(graph.Gather(padded, place + stride) <= scores, to=INT64) * stride
    return place


def _to_log_odds_against_rest(graph: Graph, logits: Value) -> Value:
    """Compute each class's logit less the log-sum-exp of the others.

    For the likeliest class the others are summed apart, since taking it from the total would lose digits.
    """
    classes = graph.Range(0, graph.Gather(graph.Shape(logits), 1), 1)
    is_likeliest = graph.Equal(graph.ArgMax(logits, axis=1), classes)
    shifted = logits - graph.ReduceMax(logits, [1])
    others = graph.Where(is_likeliest, -np.inf, shifted)
    second = graph.ReduceMax(others, [1])
    rest_of_likeliest = second + graph.Log(graph.ReduceSum(graph.Exp(others - second), [1]))
    masses = graph.Exp(shifted)
    rest_of_each = graph.Log(graph.ReduceSum(masses, [1]) - masses)
    return shifted - graph.Where(is_likeliest, rest_of_likeliest, rest_of_each)
