"""The weights of the members, fitted out of fold: never negative, and drawn toward equal."""

import numpy as np

from oddsmith.bins.edges import spread_rows
from oddsmith.calibration.newton import minimise
from oddsmith.inputs import Array, Floats

_PULL = 6.0  # rows' worth of evidence for equal weights that sum to 1
_LEAST_WEIGHT = 0.04  # a lighter member is not worth its time at prediction
_MOST_SCORES = 400_000


def blend(base: Floats, members: Floats, labels: Array, weights: Floats | None) -> tuple[Floats, float]:
    """Weights for (members, rows, outputs) additions to (rows, outputs) scores, and a two-class intercept."""
    rows = spread_rows(len(base), _MOST_SCORES // base.shape[1])
    base, members, labels = base[rows], members[:, rows], labels[rows]
    weights = np.ones(len(labels)) if weights is None else weights[rows]
    weights = weights * weights.sum() / (weights**2).sum()  # they now sum to the effective sample size
    shares, intercept = _fit(base, members, labels, weights)
    kept = shares >= min(_LEAST_WEIGHT, shares.max())
    if not kept.all():
        shares[~kept] = 0
        shares[kept], intercept = _fit(base, members[kept], labels, weights)
    return shares, intercept


def _fit(base: Floats, members: Floats, labels: Array, weights: Floats) -> tuple[Floats, float]:
    count, binary = len(members), base.shape[1] == 1
    terms = np.concatenate([members, np.full((1, *base.shape), float(binary))]).transpose(0, 2, 1)
    base = base.T
    if binary:  # as two logits, of which the first is 0
        terms, base = np.insert(terms, 0, 0, axis=1), np.insert(base, 0, 0, axis=0)
    terms, rows = np.ascontiguousarray(terms), np.arange(len(labels))
    own, centre = terms[:, labels, rows], np.append(np.full(count, 1 / count), 0)
    pull = np.append(np.full(count, _PULL), 1)

    def objective(point: Floats) -> tuple[float, Floats, Floats]:
        logits = base + np.einsum("m,mkr->kr", point, terms)
        logits -= logits.max(axis=0)
        p = np.exp(logits)
        total = p.sum(axis=0)
        p /= total
        mean = np.einsum("mkr,kr->mr", terms, p)
        spread = (terms - mean[:, None]) * np.sqrt(p * weights)
        loss = (weights * (np.log(total) - logits[labels, rows])).sum() + (
            pull * (point - centre) ** 2
        ).sum() / 2
        gradient = ((mean - own) * weights).sum(axis=1) + pull * (point - centre)
        return loss, gradient, np.einsum("mkr,nkr->mn", spread, spread) + np.diag(pull)

    point = minimise(objective, centre, non_negative=np.arange(count + 1) < count)[0]
    return np.maximum(point[:count], 0), float(point[count])
