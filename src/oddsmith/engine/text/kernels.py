"""The compiled arithmetic of a regression on text. Sums run in a fixed order, the same on any processor."""

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int16s, Int32s, Int64s
from oddsmith.engine.boosting.losses import LANES, update_gradients
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.simd import cast, full, load, store

FITS_PER_VECTOR = 8


@kernel
def sum_terms(
    texts: Int64s,
    fits: Int64s,
    token_starts: Int64s,
    tokens: Int32s,
    term_starts: Int64s,
    terms: Int64s,
    values: Float32s,
    sums: Floats,
) -> None:
    """For each of `texts`, add up its fit's (n_fits, n_terms, width) values over the terms of its tokens."""
    for row in range(len(texts)):
        for token_place in range(token_starts[texts[row]], token_starts[texts[row] + 1]):
            token = tokens[token_place]
            for term_place in range(term_starts[token], term_starts[token + 1]):
                for column in range(values.shape[2]):
                    sums[row, column] += values[fits[row], terms[term_place], column]


@kernel
def multiply(starts: Int32s, columns: Int32s, entries: Float32s, dense: Float32s, out: Float32s) -> None:
    """Multiply a CSR matrix by each (n_columns, n_fits) matrix in `dense`."""
    n_outputs, n_columns, n_fits = dense.shape
    n_rows = len(starts) - 1
    for output in range(n_outputs):
        for fit in range(0, n_fits, FITS_PER_VECTOR):
            first = output * n_columns * n_fits + fit
            for row in range(n_rows):
                total = full(np.float32(0), FITS_PER_VECTOR)
                for place in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
                    total += load(dense, first + columns[place] * n_fits, FITS_PER_VECTOR) * entries[place]
                store(out, (output * n_rows + row) * n_fits + fit, total)


@kernel
def sum_products(first: Float32s, second: Float32s, sums: Floats) -> None:
    """Add up the products of two (n_items, n_fits) arrays, for each fit."""
    n_fits = first.shape[1]
    for fit in range(0, n_fits, FITS_PER_VECTOR):
        total = load(sums, fit, FITS_PER_VECTOR)
        for at in range(fit, first.size, n_fits):
            total += cast(load(first, at, FITS_PER_VECTOR) * load(second, at, FITS_PER_VECTOR), np.float64)
        store(sums, fit, total)


@kernel
def compute_losses(code: int, scores: Float32s, labels: Int16s, gradients: Float32s, out: Float32s) -> None:
    """Write the loss and the gradients of (n_outputs, n) scores, where n is a multiple of `LANES`."""
    for at in range(0, len(labels), LANES):
        store(out, at, update_gradients(code, gradients, scores, labels, at))
