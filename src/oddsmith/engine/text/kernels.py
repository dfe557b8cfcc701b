"""The compiled arithmetic of a regression on text. Sums run in a fixed order, the same on any processor."""

from typing import Any

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int16s, Int32s, Int64s, UInt64s
from oddsmith.engine.boosting.losses import LANES, update_gradients
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.simd import cast, full, load, store

FITS_PER_VECTOR = 8
UNKNOWN = -1  # in place of a term
INDEX_BITS = 14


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
def look_up_keys(keys: UInt64s, first_places: Int64s, known: UInt64s, terms: Int64s, out: Int64s) -> None:
    """Where a key is among the sorted `known` ones, write its term. A search starts by the key's top bits."""
    for k in range(len(keys)):
        place = first_places[np.int64(keys[k] >> np.uint64(64 - INDEX_BITS))]
        while known[place] < keys[k]:
            place += 1
        if known[place] == keys[k]:
            out[k] = terms[place]


@kernel
def count_users(
    token_starts: Int32s,
    tokens: Int32s,
    ngram_starts: Int64s,
    ngrams: Int32s,
    last_users: Int32s,
    out: Int64s,
) -> None:
    """Count the users that have each n-gram in any of their tokens. `last_users` starts as zeros."""
    for user in range(1, len(token_starts)):
        for token_place in range(token_starts[user - 1], token_starts[user]):
            token = peek(tokens, token_place)
            for place in range(peek(ngram_starts, token), peek(ngram_starts, token + 1)):
                ngram = peek(ngrams, place)
                poke(out, ngram, peek(out, ngram) + (peek(last_users, ngram) != user))
                poke(last_users, ngram, user)


@helper
def scale_score(weights: Any, squares: Any, min_square: float, intercept: Any) -> Any:
    """From a text's sums of weights and of squares to its score, for numbers or arrays."""
    return weights / np.sqrt(squares + min_square) + intercept


@kernel
def multiply(
    starts: Int32s, columns: Int32s, entries: Float32s, dense: Float32s, out: Float32s, start: int, stop: int
) -> None:
    """Multiply the rows from `start` to `stop` of a CSR matrix by each (n_columns, n_fits) one in `dense`."""
    n_outputs, n_columns, n_fits = dense.shape
    n_rows = len(starts) - 1
    for output in range(n_outputs):
        for fit in range(0, n_fits, FITS_PER_VECTOR):
            first = output * n_columns * n_fits + fit
            for row in range(start, stop):
                total = full(np.float32(0), FITS_PER_VECTOR)
                for place in range(peek(starts, row), peek(starts, row + 1)):
                    factors = load(dense, first + peek(columns, place) * n_fits, FITS_PER_VECTOR)
                    total += factors * peek(entries, place)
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
