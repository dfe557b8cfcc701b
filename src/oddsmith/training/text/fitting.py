"""Fit the regression on a text's terms for every fold, and choose its penalty by the out-of-fold loss.

A rare word takes part only through its significant n-grams. Otherwise its label would move the weights of
all its n-grams a little, and their sum would show that the word had been in training.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array, diags_array, hstack

from oddsmith.core.arrays import Bools, Float32s, Floats, Integers
from oddsmith.core.rows import RowMetadata
from oddsmith.data.table import Matrix
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.text.regression import Regressions, SparseProduct, mark_classes, measure_losses
from oddsmith.training.text.priors import (
    WeightSums,
    compute_base_scores,
    compute_variances,
    find_significant_ngrams,
)
from oddsmith.training.text.terms import ChosenTerms

_VARIANCES = (0.5, 1.5, 4.5, 13.0, 40.0, 120.0)  # tried in turn, each starting from the solution before
_STEPS_PER_VARIANCE = 8
_MIN_IMPROVEMENT = 0.01  # the share by which a variance must add to the gain, for the next to be tried
_SLOPES = (0.25, 0.5, 0.75, 1.0, 1.3, 1.7, 2.2)  # a strong penalty often ranks best, but shrinks too much
_MIN_GAIN = 3.0  # in log loss over all rows. About this much can arise by chance
_INTERCEPT_VARIANCE = 1.0
_BARRED = np.float32(1e-14)  # a factor on a variance that leaves the weight at 0 in float16
_MIN_SQUARE_SHARE = 0.1  # of the mean square. It keeps a text's only known term from counting in full


class TermFits(NamedTuple):
    """A token's numbers take in those of its n-grams. An n-gram's own are for unknown words."""

    weights: Float32s  # (n_outputs, n_terms, n_fits)
    squares: Floats  # (n_terms,)
    intercepts: Float32s  # (n_outputs, n_fits)
    min_square: float


def fit_terms(
    terms: ChosenTerms,
    text_of_row: Integers,
    metadata: RowMetadata,
    folds: Integers,
    learners: Bools,
    n_outputs: int,
    pool: ThreadPool,
) -> TermFits | None:
    """Fit to rows that have a text. Return None if the terms tell no more than chance would."""
    if not len(terms.scales):
        return None
    n_tokens = len(terms.tokens)
    n_terms = len(terms.scales)
    n_rows = len(text_of_row)
    squares = terms.scales**2
    token_squares = terms.token_terms @ squares
    rare_squares = terms.rare_ngrams @ squares[n_tokens:]
    text_squares = terms.text_tokens @ token_squares + terms.text_rare_words @ rare_squares
    min_square = float(np.float32(_MIN_SQUARE_SHARE * text_squares[text_of_row].mean()))
    lengths = np.sqrt(text_squares + min_square)[text_of_row].astype(np.float32)

    row_texts = csr_array((np.ones(n_rows), text_of_row, np.arange(n_rows + 1)), (n_rows, len(text_squares)))
    weights = learners[folds] * metadata.weights_or_ones().astype(np.float32)[:, None]
    by_row = WeightSums(mark_classes(metadata.labels, n_outputs)[:, :, None] * weights, weights[None])
    row_rare_words = SparseProduct([row_texts, terms.text_rare_words], pool)
    is_significant = find_significant_ngrams(by_row, row_rare_words, SparseProduct([terms.rare_ngrams], pool))
    (significant,) = np.nonzero(is_significant.any(axis=(0, 2)))
    design = _make_design(terms, significant, diags_array(1 / lengths) @ row_texts, pool)

    column_squares = np.append(squares, squares[n_tokens + significant]).astype(np.float32)
    variances = compute_variances(by_row, design, lengths, column_squares)
    variances[:, n_terms:] *= np.where(is_significant[:, significant], 1, _BARRED)
    base_scores = compute_base_scores(by_row)
    del by_row  # free its memory
    coefficients = _follow_path(design, metadata, weights, folds, base_scores, variances)
    if coefficients is None:
        return None

    term_weights = coefficients[:, :n_terms]
    term_weights[:, :n_tokens] = SparseProduct([terms.token_terms], pool).multiply(term_weights)
    term_weights[:, n_tokens + significant] += coefficients[:, n_terms:-1]
    squares[:n_tokens] = token_squares
    return TermFits(term_weights, squares, coefficients[:, -1], min_square)


def _make_design(
    terms: ChosenTerms, significant: Integers, row_texts: Matrix, pool: ThreadPool
) -> SparseProduct:
    """Its columns are the terms, then the significant n-grams of rare words, and last the intercept."""
    rare_ngrams = terms.rare_ngrams[:, significant]
    (rare_words,) = np.nonzero(np.diff(rare_ngrams.indptr))
    # The intercept passes through the three factors as one more text, which is one more token.
    one = csr_array([[1]])
    row_texts = hstack([row_texts, csr_array(np.ones((row_texts.shape[0], 1)))])
    text_tokens = block_diag([hstack([terms.text_tokens, terms.text_rare_words[:, rare_words]]), one])
    token_columns = block_diag([terms.token_terms, rare_ngrams[rare_words], one])
    return SparseProduct([row_texts, text_tokens, token_columns], pool)


def _follow_path(
    design: SparseProduct,
    metadata: RowMetadata,
    weights: Float32s,
    folds: Integers,
    base_scores: Float32s,
    variances: Float32s,
) -> Float32s | None:
    """Loosen the penalty for as long as that pays. Return the best coefficients, if any beat chance."""
    offsets = np.zeros((1, metadata.n_rows)) if metadata.offset is None else metadata.offset.T
    start = base_scores + (offsets - offsets.mean(axis=1, keepdims=True)).astype(np.float32)[:, :, None]
    regressions = Regressions(design, metadata.labels, weights, start)
    own_fit = (slice(None), np.arange(len(folds)), folds)
    # The last fit has all the rows. Uneven weights are less evidence than their sum.
    evidence = weights[:, -1] * (metadata.count_effective_rows() / weights[:, -1].sum(dtype=float))
    best = None
    best_gain = 0.0
    for variance in _VARIANCES:
        scaled = np.pad(variances * variance, [(0, 0), (0, 1), (0, 0)], constant_values=_INTERCEPT_VARIANCE)
        regressions.improve(scaled, _STEPS_PER_VARIANCE)
        out_of_fold = regressions.scores[own_fit] - start[own_fit]
        gain, slope = _choose_slope(start[:, :, -1], out_of_fold, metadata.labels, evidence)
        if gain > max(best_gain, _MIN_GAIN):
            best = regressions.coefficients * slope
        if gain <= best_gain * (1 + _MIN_IMPROVEMENT):
            break
        best_gain = gain
    return best


def _choose_slope(
    constant: Float32s, scores: Float32s, labels: Integers, weights: Float32s
) -> tuple[float, float]:
    """The most log loss that a multiple of the scores saves when added to `constant`, and that multiple."""

    def sum_losses(slope: float) -> float:
        return float((measure_losses(constant + slope * scores, labels)[0] * weights).sum(dtype=float))

    loss, slope = min((sum_losses(slope), slope) for slope in _SLOPES)
    return sum_losses(0) - loss, slope
