"""From checked scores and labels to a fitted `Calibration`, by any method."""

from dataclasses import replace

import numpy as np

from oddsmith.calibration import multiclass, parametric, selection
from oddsmith.calibration.certainty import fit_limits, select_line_rows
from oddsmith.calibration.diagnostics import REVERSED, diagnose
from oddsmith.calibration.isotonic import fit_isotonic
from oddsmith.calibration.logits import WIDEST_LIMITS, Limits, replace_infinities, to_scores
from oddsmith.calibration.maps import Affine, Beta, BinaryMap, Map, OneVsRest
from oddsmith.calibration.record import KINDS, Calibration
from oddsmith.calibration.scored import BinnedScores, ScoredRows
from oddsmith.calibration.spline import fit_spline
from oddsmith.core.arrays import Floats, RowIndex
from oddsmith.core.inputs import check_choice, drop_zero_weights, normalise_weights
from oddsmith.core.rows import RowMetadata
from oddsmith.core.splits import encode_groups
from oddsmith.errors import InputError
from oddsmith.odds import softmax, to_probability

METHODS = ("auto", "none", "platt", "temperature", "isotonic", "beta", "spline", "venn_abers", "matrix")


def check_method(kind: str, method: str) -> None:
    check_choice("kind", kind, KINDS)
    check_choice("method", method, METHODS)
    if kind == "score" and method == "none":
        raise InputError(
            'method="none" cannot turn kind="score" into probabilities; choose another method, '
            'or say kind="log_odds" if that is what the scores are'
        )


def fit_calibration(
    scores: Floats,
    rows: RowMetadata,
    *,
    kind: str,
    method: str,
    seed: int = 0,
    monotone: bool = False,
    min_design_effect: float = 1.0,
) -> Calibration:
    """Calibrate scores: (n_rows,) for two classes, else (n_rows, n_classes). Only log odds may be infinite.

    The caller has checked `scores` and `rows`. With `monotone`, a higher score never gets a lower
    probability. Failed assumptions become notes in the result, not warnings. "auto" takes the rows to be
    worth at most 1 / `min_design_effect` as many independent ones, as when they are known to be copies.

    >>> import numpy as np
    >>> rows = RowMetadata(np.array([0, 1, 0, 1]))
    >>> fit_calibration(np.array([0.0, 1, 2, 3]), rows, kind="score", method="platt").method
    'platt'
    """
    check_method(kind, method)
    if monotone and method == "matrix":
        raise InputError('method="matrix" cannot be kept monotone; use "auto" or "temperature"')
    rows, kept = _tidy_rows(rows)
    scores = scores[kept]
    if method == "none":
        scores = to_scores(scores, WIDEST_LIMITS) if kind == "probability" else replace_infinities(scores)
        limits = WIDEST_LIMITS
        line_rows: RowIndex = slice(None)
    else:
        scores, limits, line_rows = _read_certainties(scores, rows, kind)
    labels = rows.labels.astype(bool) if scores.ndim == 1 else rows.labels
    scores = np.asfortranarray(scores)  # contiguous columns make sums across classes fast
    sample = ScoredRows(**vars(replace(rows, labels=labels)), scores=scores, are_log_odds=kind != "score")
    line_sample = sample if isinstance(line_rows, slice) else sample.take(line_rows)
    if method == "auto":
        fitted = _fit_best_method(sample, line_sample, kind, seed, monotone, min_design_effect)
    else:
        fitted = _fit_method(line_sample if method == "platt" else sample, kind, method, monotone)
        platt = fitted.map if method == "platt" and isinstance(fitted.map, Affine) else None
        fitted.notes.update(diagnose(sample, platt))
    if fitted.map.direction < 0 and "not_monotone" not in fitted.notes:
        fitted.notes.setdefault("reversed", REVERSED)
    return replace(fitted, limits=limits)


def _tidy_rows(rows: RowMetadata) -> tuple[RowMetadata, RowIndex]:
    """The rows that have weight, and which they are.

    They may be a subset of the caller's, so groups are numbered afresh, and weights are scaled to add up to
    the number of people.
    """
    groups = encode_groups(rows.groups, rows.n_rows)
    tidy = RowMetadata(
        rows.labels, groups=groups, time=rows.time, counts=rows.counts, subsamples=rows.subsamples
    )
    if rows.counts is None:
        weights, kept = drop_zero_weights(None if rows.weights is None else normalise_weights(rows.weights))
        return replace(tidy.take(kept), weights=weights), kept
    kept = np.flatnonzero(rows.weights_or_ones())
    weights = rows.weights_or_ones()[kept]
    return replace(tidy.take(kept), weights=weights * (rows.counts[kept].sum() / weights.sum())), kept


def _read_certainties(values: Floats, rows: RowMetadata, kind: str) -> tuple[Floats, Limits, RowIndex]:
    """Finite scores, the limits that stand for 0 and 1, and the rows that Platt's line is fitted to."""
    if kind == "probability":
        p = values
    elif kind == "log_odds" and np.isinf(values).any():
        p = to_probability(values) if values.ndim == 1 else softmax(values)
    else:
        return values, WIDEST_LIMITS, slice(None)
    limits = fit_limits(p, rows.labels, rows.weights)
    if p.ndim == 2:
        return to_scores(p, limits), limits, slice(None)
    # Only 0 and 1 are moved, so that the other rows give the same slope as they do in the metrics.
    scores = to_scores(p, WIDEST_LIMITS) if kind == "probability" else values.copy()
    scores[p == 0], scores[p == 1] = limits
    return scores, limits, select_line_rows(p, rows.labels)


def _fit_best_method(
    sample: ScoredRows,
    line_sample: ScoredRows,
    kind: str,
    seed: int,
    monotone: bool,
    min_design_effect: float,
) -> Calibration:
    points = BinnedScores(sample).summarise() if sample.n_classes == 2 else sample
    notes = diagnose(sample, parametric.fit_platt(points, monotone=False) if sample.n_classes == 2 else None)
    candidates = selection.list_candidates(sample, notes, monotone)
    try:
        method, losses = selection.cross_validate(sample, candidates, seed, min_design_effect)
    except InputError:
        method = next(iter(candidates))
        losses = {}
        notes["not_compared"] = (
            f'the rows cannot be split so that each class is both fitted and tested, so "{method}" was '
            "used without comparing methods; add rows or groups of the rarest class"
        )
    if method == "platt":  # its intervals need the rows themselves, not their bins
        return replace(_fit_method(line_sample, kind, method, monotone), notes=notes, losses=losses)
    return Calibration(candidates[method](points), kind, method, notes, losses)


def _fit_method(sample: ScoredRows, kind: str, method: str, monotone: bool) -> Calibration:
    if method == "none":
        return Calibration(Affine(), kind, method)
    if method == "platt" and sample.n_classes == 2:
        line = parametric.fit_platt_line(sample, monotone)
        return Calibration(
            line.map, kind, method, intervals=line.compute_intervals(sample.groups, sample.counts)
        )
    if method == "venn_abers":
        from oddsmith.calibration.venn_abers import fit_venn_abers  # the one method that needs Numba

        parts = [sample] if sample.n_classes == 2 else multiclass.split_keeping_ties(sample)
        margin = multiclass.TIE_STEP / 2 if sample.n_classes > 2 and sample.are_log_odds else 0.0
        curves, bounds = zip(*(fit_venn_abers(part, margin) for part in parts), strict=True)
        fitted = curves[0] if sample.n_classes == 2 else OneVsRest(curves, sample.are_log_odds)
        return Calibration(fitted, kind, method, bounds=bounds)
    fit = _fit_binary_map if sample.n_classes == 2 else _fit_multiclass_map
    return Calibration(fit(sample, method, monotone), kind, method)


def _fit_binary_map(sample: ScoredRows, method: str, monotone: bool) -> BinaryMap:
    if method == "isotonic":
        return fit_isotonic(sample)
    if method == "spline":
        return fit_spline(sample, monotone)
    if method == "matrix":
        return _fit_binary_matrix(sample)
    if method == "beta":
        return parametric.fit_beta(sample, monotone)
    return (parametric.fit_platt if method == "platt" else parametric.fit_temperature)(sample, monotone)


def _fit_multiclass_map(sample: ScoredRows, method: str, monotone: bool) -> Map:
    if method == "temperature":
        return multiclass.fit_shared_temperature(sample)
    if method == "matrix":
        return multiclass.fit_matrix(sample, multiclass.fit_shared_temperature(sample))
    if method == "spline":
        return multiclass.fit_shared_spline(sample)
    parts = tuple(_fit_binary_map(part, method, monotone) for part in multiclass.split_keeping_ties(sample))
    return OneVsRest(parts, sample.are_log_odds)


def _fit_binary_matrix(sample: ScoredRows) -> Beta:
    """With two classes, the difference of matrix scaling's two logits is a beta map."""
    first = parametric.fit_temperature(sample, monotone=False)
    logits = np.array([np.zeros(sample.n_rows), sample.scores]).T
    two_columns = replace(sample, scores=logits, labels=sample.labels.astype(np.intp))
    fitted = multiclass.fit_matrix(two_columns, first)
    minus_b, a = (fitted.matrix[1] - fitted.matrix[0]).tolist()
    return Beta(first, a, -minus_b, float(fitted.intercept[1] - fitted.intercept[0]))
