"""Temperature scaling, structured matrix scaling and one-vs-rest splines for three classes or more."""

from dataclasses import replace

import numpy as np

from oddsmith.calibration.logistic import MAX_EXPONENT
from oddsmith.calibration.logits import log_softmax, one_vs_rest_log_odds
from oddsmith.calibration.maps import Affine, Matrix, OneVsRest
from oddsmith.calibration.parametric import MIN_MISTAKES
from oddsmith.calibration.scored import ScoredRows
from oddsmith.calibration.spline import fit_spline
from oddsmith.core.arrays import Floats
from oddsmith.core.newton import minimise
from oddsmith.core.rows import chunk_slices

_MAX_PLAUSIBLE_GAP = 60  # between two logits of one row
_MAX_MATRIX_STEPS = 200
TIE_STEP = 2.0**-30  # in log odds


def fit_shared_temperature(sample: ScoredRows) -> Affine:
    """softmax(s / T) with T > 0, by maximum likelihood."""
    # (n_classes, n_rows): how far each score is below its row's highest, scaled to lie from −1 to 0.
    gaps = np.ascontiguousarray(sample.scores.T)
    gaps = gaps - gaps.max(axis=0)
    scale = -gaps.min() or 1.0
    gaps /= scale
    weights = sample.weights_or_ones()
    true_gaps = gaps[sample.labels, np.arange(sample.n_rows)]
    if sample.total_weight(true_gaps < 0) < MIN_MISTAKES:  # smooth the labels by 1 / (n_rows + 2)
        toward_other_classes = (gaps.sum(axis=0) - sample.n_classes * true_gaps) / (sample.n_classes - 1)
        true_gaps = true_gaps + toward_other_classes / (sample.total_weight() + 2)
    true_total = true_gaps @ weights

    def objective(slope: Floats) -> tuple[float, Floats, Floats]:
        loss = -slope[0] * true_total
        gradient = -true_total
        hessian = 0.0
        for rows in chunk_slices(sample.n_rows, sample.n_classes):
            masses = np.exp(np.maximum(gaps[:, rows] * slope[0], -MAX_EXPONENT))
            total = masses.sum(axis=0)
            masses *= gaps[:, rows]
            mean = masses.sum(axis=0) / total
            variance = np.einsum("kn,kn->n", masses, gaps[:, rows]) / total - mean**2
            loss += np.log(total) @ weights[rows]
            gradient += mean @ weights[rows]
            hessian += np.maximum(variance, 0) @ weights[rows]
        return loss, np.array([gradient]), np.array([[hessian]])

    # Logits usually need little change. Other scales start from equal probabilities.
    start = scale if sample.are_log_odds and scale < _MAX_PLAUSIBLE_GAP else 0.0
    slope, _ = minimise(objective, np.array([start]), non_negative=np.array([True]))
    return Affine(float(slope[0] / scale))


def fit_matrix(sample: ScoredRows, first: Affine | OneVsRest, tolerance: float = 1e-4) -> Matrix:
    """softmax((I + D)z + b), where z are the log probabilities that `first` gives.

    With k classes, the total log loss is penalised by k·|b|², k·|diag D|² and k(k − 1)·|the rest of D|²
    (after Berta, Holzmüller, Jordan and Bach, 2025). It is minimised to within about `tolerance`.
    """
    from scipy.optimize import minimize

    k = sample.n_classes
    weights = sample.weights_or_ones()
    true_class = (sample.labels, np.arange(sample.n_rows))
    # A last feature of ones makes b the last column of the (k, k + 1) coefficients.
    features = np.ones((k + 1, sample.n_rows))
    features[:k] = log_softmax(first.apply(sample.scores)).T
    identity = np.eye(k, k + 1)
    penalty = np.where(identity == 1, k, k * (k - 1.0))
    penalty[:, k] = k
    # Preconditioning: each class sees the features centred and scaled by its hessians. It saves most steps.
    p = np.exp(features[:k])
    hessians = p * (1 - p) * weights
    sums = hessians @ features.T
    centres = sums[:, :k] / (sums[:, k:] + 2 * k)
    diagonal = hessians @ (features**2).T + 2 * penalty
    diagonal[:, :k] -= centres * sums[:, :k]
    scales = 1 / np.sqrt(diagonal)

    def to_coefficients(point: Floats) -> Floats:
        """[D, b] from the optimiser's preconditioned vector."""
        coefficients = point.reshape(k, k + 1) * scales
        coefficients[:, k] -= (coefficients[:, :k] * centres).sum(axis=1)
        return coefficients

    def objective(point: Floats) -> tuple[float, Floats]:
        coefficients = to_coefficients(point)
        logits = (identity + coefficients) @ features
        logits -= logits.max(axis=0)
        true_logits = logits[true_class]
        residuals = np.exp(logits, out=logits)  # it becomes weight · (p − one-hot label), in place
        total = residuals.sum(axis=0)
        residuals *= weights / total
        residuals[true_class] -= weights
        loss = (np.log(total) - true_logits) @ weights + (penalty * coefficients * coefficients).sum()
        gradient = residuals @ features.T + 2 * penalty * coefficients
        gradient[:, :k] -= gradient[:, k:] * centres
        return float(loss), (gradient * scales).ravel()

    start = np.zeros(k * (k + 1))
    options = {"maxiter": _MAX_MATRIX_STEPS, "gtol": 0, "ftol": tolerance / (objective(start)[0] + 1)}
    result = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    fitted = identity + to_coefficients(result.x)
    return Matrix(first, fitted[:, :k].copy(), fitted[:, k].copy())


def split_one_vs_rest(sample: ScoredRows) -> list[ScoredRows]:
    """A two-class sample for each class against the rest."""
    scores = one_vs_rest_log_odds(sample.scores) if sample.are_log_odds else sample.scores
    return [replace(sample, scores=column, labels=sample.labels == k) for k, column in enumerate(scores.T)]


def split_keeping_ties(sample: ScoredRows) -> list[ScoredRows]:
    """As `split_one_vs_rest`, with log odds rounded to multiples of `TIE_STEP`.

    Rows that have the same probability for a class would otherwise differ by rounding errors.
    """
    parts = split_one_vs_rest(sample)
    shift = 1.5 * 2**52 * TIE_STEP  # floats of this size are one step apart
    return (
        [replace(part, scores=part.scores + shift - shift) for part in parts]
        if sample.are_log_odds
        else parts
    )


def fit_shared_spline(sample: ScoredRows) -> OneVsRest:
    """One rising spline for every class against the rest, so that rare classes learn from the others."""
    parts = split_one_vs_rest(sample)
    labels = np.concatenate([part.labels for part in parts])
    scores = np.concatenate([part.scores for part in parts])
    weights = None if sample.weights is None else np.tile(sample.weights, len(parts))
    stacked = ScoredRows(labels, weights, scores=scores, are_log_odds=sample.are_log_odds)
    return OneVsRest((fit_spline(stacked, monotone=True),), sample.are_log_odds)
