"""How common each class is among rows that have no labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.drift.histograms import Histogram
from oddsmith.drift.scores import ScoreProfile
from oddsmith.errors import warn
from oddsmith.inputs import Floats, as_class_probabilities, check_any_rows, class_count
from oddsmith.pooling import pool
from oddsmith.results import Estimate, ResultTable
from oddsmith.shift.prevalence import as_profile, as_shares, check_spread
from oddsmith.shift.update import ASSUMPTIONS

_CHI_SQUARE = 3.841458820694124  # the 95% point, with one degree of freedom
_TINY = 1e-12
_MOST_STEPS = 200
_VERDICTS = {
    True: "The rows contradict that.",
    False: "The rows are consistent with that.",
    None: (
        "That is unchecked, and the interval is too narrow unless the calibration is exact. "
        "Both need held-out probabilities, as reference= or from a CalibratedBoostingClassifier."
    ),
}


@dataclass(frozen=True, eq=False)
class PrevalenceEstimate:
    """The positive class's share with its 95% interval; among more classes, arrays of each one's.

    `contradicted` and its `p_value` are None where there was no reference to check against. The
    interval then takes the calibration as exact, and can be far too narrow.
    """

    value: Any
    low: Any
    high: Any
    contradicted: bool | None = None
    p_value: float | None = None
    assumption: str = ASSUMPTIONS["prevalence"]

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.value, dtype=dtype)

    def __repr__(self) -> str:
        note = f"{self.assumption} {_VERDICTS[self.contradicted]}"
        if np.ndim(self.value) == 0:
            return f"prevalence {Estimate(self.value, self.low, self.high)}\n{note}"
        ends = {"prevalence": self.value, "low": self.low, "high": self.high}
        return repr(ResultTable({"class": np.arange(len(self.value)), **ends}, note))


def estimate_prevalence(
    p: ArrayLike, old: ArrayLike, *, reference: ScoreProfile | ArrayLike | None = None
) -> PrevalenceEstimate:
    """The shares π that maximise Σ log Σₖ πₖ · pₖ / oldₖ, with a likelihood-ratio interval.

    `p` must be calibrated at the `old` prevalence. This is the fixed point of Saerens, Latinne and
    Decaestecker's (2002) EM, reached by Newton's method. The mean of `p` would be biased toward `old`.

    `reference` is the held-out probabilities of the rows that calibrated the model, or their profile.
    With it, the interval also allows for those rows being finite, and a warning is given if the new
    rows contradict a pure change of prevalence. Without it, nothing in `p` can reveal that.

    >>> round(estimate_prevalence([0.2] * 65 + [0.8] * 35, old=0.5).value, 4)
    0.25
    """
    checked = as_class_probabilities(p)
    check_any_rows(checked)
    before = as_shares(old, "the old prevalence", class_count(checked))
    profile = None if reference is None else as_profile(reference)
    mixture = _Mixture.of(checked, before)
    shares = mixture.most_likely(before)
    labelled = np.inf if profile is None else Histogram(profile.counts, profile.independence).rows
    variances = mixture.variances(shares, labelled * before)
    ends = np.array([mixture.interval(shares, k, variances[k]) for k in range(len(shares))])
    figures = np.array([np.clip(shares.round(10), *ends.T), *ends.T])
    if (absent := figures[0] == 0).any():
        warn(
            f"the share of class {absent.argmax()} is estimated at 0: either it is too rare to show in "
            f"{len(checked):,} rows, or more than the prevalence has changed; rely on the interval"
        )
    value, low, high = figures[:, 1].tolist() if checked.ndim == 1 else figures
    if profile is None:
        return PrevalenceEstimate(value, low, high)
    check = check_spread(Histogram(profile.count(checked)), profile, shares / before)
    return PrevalenceEstimate(value, low, high, *check)


@dataclass(frozen=True)
class _Mixture:
    """`densities[k, i]` is class k's density at point i, relative to the old population's."""

    densities: Floats
    weights: Floats
    rows: int

    @classmethod
    def of(cls, p: Floats, old: Floats) -> "_Mixture":
        if p.ndim == 2:
            return cls(np.divide(p.T, old[:, None], order="C"), np.full(len(p), 1 / len(p)), len(p))
        values, counts = pool(p)
        return cls(np.array([1 - values, values]) / old[:, None], counts / len(p), len(p))

    def most_likely(self, shares: Floats) -> Floats:
        """Sequential quadratic programming (Kim et al., 2020), with an EM step after each."""
        from scipy.optimize import nnls

        for _ in range(_MOST_STEPS):
            ratios = self._ratios(shares)
            curvature = (ratios * self.weights) @ ratios.T
            ridge = 1e-10 * (1 + curvature.diagonal())
            root = np.linalg.cholesky(curvature + np.diag(ridge))
            target = nnls(root.T, np.linalg.solve(root, 2 * ratios @ self.weights - 1 + ridge * shares))[0]
            target = np.maximum(target, shares / 100)  # at exactly 0, a class could never return
            previous, shares = shares, np.maximum(target * (self._ratios(target) @ self.weights), _TINY)
            if np.abs(shares - previous).max() < 1e-11:
                break
        return shares / shares.sum()

    def variances(self, shares: Floats, labelled: Floats) -> Floats:
        """The sandwich, with each class's score known only as well as its `labelled` rows allow."""
        ratios = self._ratios(shares)
        scores = ratios[1:] - ratios[0]
        information = (scores * self.weights) @ scores.T + _TINY * np.eye(len(scores))
        of_class = ratios * self.weights / np.maximum(ratios @ self.weights, _TINY)[:, None]
        means, doubt = scores @ of_class.T, shares**2 / labelled
        from_labels = (scores * (doubt @ of_class)) @ scores.T - (means * doubt) @ means.T
        to_shares = np.vstack([-np.ones(len(scores)), np.eye(len(scores))]) @ np.linalg.inv(information)
        return np.diag(to_shares @ (information / self.rows + from_labels) @ to_shares.T)

    def interval(self, shares: Floats, k: int, variance: float) -> tuple[float, float]:
        """Follow the likelihood as class k trades with the rest, scaled to that class's `variance`."""
        from scipy.optimize import brentq

        others = np.where(np.arange(len(shares)) == k, 0, shares)
        rest = others @ self.densities / others.sum()
        rise = self.densities[k] - rest
        rise /= rest + shares[k] * rise
        allowed = _CHI_SQUARE / 2 * max(1 / self.rows, variance * (self.weights @ rise**2))

        def excess(share: float) -> float:
            return float(-allowed - self.weights @ np.log(np.maximum(1 + (share - shares[k]) * rise, 1e-300)))

        low, high = (
            brentq(excess, shares[k], end, xtol=1e-10) if excess(end) > 0 else end for end in (0.0, 1.0)
        )
        return low, high

    def _ratios(self, shares: Floats) -> Floats:
        return self.densities / (shares @ self.densities)
