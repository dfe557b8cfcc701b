"""A lone text's features, by one call that chains the kernels which a batch calls one by one."""

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int32s, Int64s, UInt8s, UInt32s, UInt64s
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.text.characters import LAST_KIND, list_kinds, normalise
from oddsmith.engine.text.kernels import UNKNOWN, look_up_keys, scale_score
from oddsmith.engine.text.tokens import count_ngrams, hash_ngrams, number_keys, split_words, to_points

Index = tuple[Int64s, UInt64s, Int64s]  # as `look_up_keys` takes it

_MAX_LENGTH = 4096  # of a text that fits the buffers. It has at most as many words


class RowTextScorer:
    """Writes a text's scores and its number of words into `out`. It serves one thread at a time."""

    def __init__(
        self,
        out: Floats,
        tokens: Index,
        ngrams: Index,
        values: Float32s,
        intercepts: Floats,
        min_square: float,
    ) -> None:
        n_keys = 2 * _MAX_LENGTH
        buffers = (
            np.zeros(_MAX_LENGTH + 1, np.uint8),
            np.zeros((_MAX_LENGTH, 2), np.int64),
            np.zeros((3, n_keys), np.uint64),
            np.zeros((3, 2 * n_keys), np.int32),
            np.zeros((4, n_keys), np.int64),
        )
        self._arguments = out, list_kinds(), tokens, ngrams, values, intercepts, min_square, *buffers

    def write(self, text: str) -> bool:
        """Return False, and write nothing, if the text is too long."""
        folded = normalise(text)
        if len(folded) > _MAX_LENGTH:
            return False
        _write_features(to_points(f"{folded} "), *self._arguments)
        return True


@kernel
def _write_features(
    points: UInt32s,
    out: Floats,
    all_kinds: UInt8s,
    token_index: Index,
    ngram_index: Index,
    values: Float32s,
    intercepts: Floats,
    min_square: float,
    kinds: UInt8s,
    spans: Int64s,
    key_buffers: UInt64s,
    number_buffers: Int32s,
    place_buffers: Int64s,
) -> None:
    for at in range(len(points)):
        kinds[at] = all_kinds[min(points[at], LAST_KIND)]
    keys = key_buffers[0]
    tokens = key_buffers[1]
    first_places = place_buffers[0]
    terms = place_buffers[1]
    # A batch has these for each of its texts.
    ends = place_buffers[2][0:1]
    n_words = place_buffers[2][1:2]
    n_keys = place_buffers[2][2:3]
    ends[0] = len(points) - 1
    n_words[0] = 0
    split_words(points, kinds, ends, spans, keys, n_words, key_buffers[2])
    n_keys[0] = 2 * n_words[0]
    n_slots = 1
    while n_slots < 2 * n_keys[0]:
        n_slots *= 2
    slots = number_buffers[0][:n_slots]
    for slot in range(n_slots):
        slots[slot] = 0
    n_tokens = number_keys(
        n_keys,
        keys,
        np.bool_(True),
        slots,
        number_buffers[1],
        place_buffers[3],
        number_buffers[2],
        tokens,
        first_places,
    )

    for column in range(len(out)):
        out[column] = 0
    for token in range(n_tokens):
        word, is_pair = divmod(first_places[token], 2)
        if not _add_terms(out, tokens[token : token + 1], token_index, values, terms) and not is_pair:
            hash_ngrams(points, spans[word : word + 1], keys)
            _add_terms(out, keys[: count_ngrams(spans[word, 1] - spans[word, 0])], ngram_index, values, terms)
    for score in range(len(intercepts)):
        out[score] = scale_score(out[score], out[-1], min_square, intercepts[score])
    out[-1] = n_words[0]


@helper
def _add_terms(sums: Floats, keys: UInt64s, index: Index, values: Float32s, terms: Int64s) -> bool:
    """Add the values of the keys that are in the vocabulary, and tell whether any is."""
    for k in range(len(keys)):
        terms[k] = UNKNOWN
    look_up_keys(keys, index[0], index[1], index[2], terms)
    is_found = False
    for k in range(len(keys)):
        if terms[k] != UNKNOWN:
            is_found = True
            for column in range(len(sums)):
                sums[column] += values[terms[k], column]
    return is_found
