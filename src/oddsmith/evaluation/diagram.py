"""Everything that a reliability diagram draws, as data."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from oddsmith.inputs import Floats, effective_rows
from oddsmith.metrics.binned import gather
from oddsmith.metrics.reliability import curve_of
from oddsmith.metrics.sample import Forecasts
from oddsmith.results import ResultTable

_EVENTS_PER_POINT = 15
_FEWEST_POINTS, _MOST_POINTS = 4, 14
_BARS = 40
_LOPSIDED = 0.1  # when the mean probability is this near 0 or 1, a linear axis would crowd every point


@dataclass(frozen=True)
class Diagram:
    """`scale` is "linear" or "logit", and the histogram's outer edges are the ends of the axes.

    `before` is the curve before calibration, and `fitted_map` what calibration made of each probability.
    """

    scale: str
    curve: ResultTable
    histogram: ResultTable
    before: ResultTable | None = None
    fitted_map: ResultTable | None = None


def diagram_of(forecasts: Forecasts, before: Forecasts | None = None) -> Diagram:
    rows = effective_rows(forecasts.weights, len(forecasts.p))
    rarer = min(forecasts.rate, 1 - forecasts.rate)
    points = int(np.clip(rows * rarer / _EVENTS_PER_POINT, _FEWEST_POINTS, _MOST_POINTS))
    curves = [curve_of(view, points) for view in (forecasts, before) if view is not None]
    scale = "logit" if rarer < _LOPSIDED else "linear"
    edges = _logit_edges(curves, forecasts, rows) if scale == "logit" else np.linspace(0, 1, _BARS + 1)
    diagram = Diagram(scale, curves[0], _histogram(forecasts, edges))
    if before is None:
        return diagram
    pairs = gather(replace(before, outcomes=forecasts.p), _BARS, "information")
    fitted_map = ResultTable({"before": pairs.predicted, "after": pairs.observed})
    return replace(diagram, before=curves[1], fitted_map=fitted_map)


def _logit_edges(curves: list[ResultTable], forecasts: Forecasts, rows: float) -> Floats:
    """Wide enough for every point and most rows, but not for probabilities that no sample this size tests."""
    points = np.concatenate([curve[name] for curve in curves for name in ("predicted", "observed")])
    shown = np.concatenate([points[(points > 0) & (points < 1)], np.quantile(forecasts.inside, [0.05, 0.95])])
    reach = np.log(10 * rows)
    low, high = np.clip(logit([shown.min(), shown.max()]), -reach, reach)
    return expit(np.linspace(low - 0.7, high + 0.7, _BARS + 1))


def _histogram(forecasts: Forecasts, edges: Floats) -> ResultTable:
    """Rows beyond the axis are counted in the end bars."""
    bars = np.searchsorted(edges[1:-1], forecasts.p)
    events = np.bincount(bars, forecasts.weights * forecasts.outcomes, _BARS)
    others = np.bincount(bars, forecasts.weights * (1 - forecasts.outcomes), _BARS)
    return ResultTable({"low": edges[:-1], "high": edges[1:], "events": events, "others": others})
