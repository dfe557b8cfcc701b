"""A calibrator's ONNX graph. It reads scores as `reading.read_scores` does, and gives NaN for an error."""

from functools import partial

import numpy as np

from oddsmith.calibration.logits import WIDEST_LIMITS
from oddsmith.calibration.onnx_maps import apply_map
from oddsmith.calibration.record import Calibration
from oddsmith.calibration.saved import ONNX_INPUT, SavedCalibrator
from oddsmith.core.inputs import ROUNDING_TOLERANCE, find_sum_tolerance
from oddsmith.core.onnx.classifier import Outputs, write_classifier
from oddsmith.core.onnx.graph import DOUBLE, Graph, Value, declare
from oddsmith.core.storage import PathLike
from oddsmith.odds import TIE_TOLERANCE


def write_calibrator(path: PathLike, saved: SavedCalibrator) -> None:
    n_classes = len(saved.classes)
    shape: list[int | str] = ["rows"] if n_classes == 2 else ["rows", n_classes]
    given = declare(ONNX_INPUT, float, shape, saved.input_meaning)
    outputs = Outputs(saved.classes, saved.is_event_first, 0.5 * (1 - TIE_TOLERANCE))
    write_classifier(path, [given], partial(_add_log_odds, saved), outputs)


def _add_log_odds(saved: SavedCalibrator, graph: Graph) -> Value:
    calibration = saved.calibration
    n_classes = len(saved.classes)
    given = Value(graph, ONNX_INPUT)
    if n_classes == 2:
        values = graph.Unsqueeze(given, [1])
    else:
        columns = saved.input_columns.tolist()
        values = graph.Gather(given, list(map(columns.index, saved.classes.tolist())), axis=1)
    if calibration.kind == "probability":
        scores, is_valid = _read_probabilities(graph, calibration, values, n_classes)
    elif calibration.kind == "log_odds":
        scores, is_valid = _read_log_odds(graph, calibration, values, n_classes)
    else:
        scores, is_valid = values, _is_finite(graph, values)
    log_odds = apply_map(graph, calibration.map, graph.Where(is_valid, scores, 0.0))
    is_valid_row = graph.ReduceMin(graph.Cast(is_valid, to=DOUBLE), [1]) >= 1.0
    return graph.Where(is_valid_row, log_odds, np.nan)


def _read_probabilities(
    graph: Graph, calibration: Calibration, values: Value, n_classes: int
) -> tuple[Value, Value]:
    is_valid = (values >= -ROUNDING_TOLERANCE) & (values <= 1 + ROUNDING_TOLERANCE)
    p = graph.Clip(values, 0.0, 1.0)
    if n_classes == 2:
        scores = graph.Log(p / graph.Sub(1.0, p))
    else:
        totals = graph.ReduceSum(p, [1])
        is_valid &= graph.Abs(totals - 1.0) <= find_sum_tolerance(n_classes, decimals=2)
        scores = graph.Log(p / totals)
    return graph.Clip(scores, *map(float, calibration.limits)), is_valid


def _read_log_odds(
    graph: Graph, calibration: Calibration, values: Value, n_classes: int
) -> tuple[Value, Value]:
    """As `logits.replace_infinities`, and then `logits.clip_log_odds`."""
    is_valid = graph.Not(graph.IsNaN(values))
    if n_classes == 2:
        scores = graph.Where(graph.IsInf(values), graph.Sign(values) * -WIDEST_LIMITS[0], values)
    else:
        highest = graph.ReduceMax(values, [1])
        is_valid &= _is_finite(graph, highest)
        scores = graph.Where(graph.IsInf(values), highest + WIDEST_LIMITS[0], values)
    if calibration.limits != WIDEST_LIMITS:
        scores = scores if n_classes == 2 else graph.LogSoftmax(scores)
        scores = graph.Clip(scores, *map(float, calibration.limits))
    return scores, is_valid


def _is_finite(graph: Graph, values: Value) -> Value:
    return graph.Abs(values) <= np.finfo(np.float64).max
