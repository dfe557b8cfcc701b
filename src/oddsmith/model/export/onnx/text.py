"""The features of a text column, as `engine/text` computes them, from operators on strings.

One row is read at a time, so that a long text does not pad all the others to its length.
"""

import sys
from functools import cache, reduce

import numpy as np

from oddsmith.core.arrays import Bools
from oddsmith.core.onnx.graph import DOUBLE, ML_DOMAIN, RUNTIME_DOMAIN, Graph, Value
from oddsmith.engine.text import characters
from oddsmith.engine.text.features import TextFeatures
from oddsmith.engine.text.tokens import NGRAM_LENGTHS

_END = np.iinfo(np.int64).max
_SPACE = np.array([" "], object)
_EMPTY = np.array([""], object)
_JOIN_WIDTH = 4  # strings are joined so many at a time


def add_text_features(graph: Graph, features: TextFeatures, texts: Value, categories: Value) -> Value:
    """Compute (n_rows, n_features) doubles from a column's texts. A category of −1 marks a missing one."""

    def score_row(row: Value) -> Value:
        words = _split_words(graph, graph.Gather(texts, graph.make_vector(row)))
        n_words = graph.Cast(graph.Shape(words), to=DOUBLE)
        parts = [_add_scores(graph, features, words), n_words] if len(features.classes) else [n_words]
        return graph.Unsqueeze(graph.Concat(*parts, axis=0), [0])

    values = graph.loop(score_row, graph.count_rows(texts), len(features.sources))
    return graph.Where(graph.Unsqueeze(categories >= 0, [1]), values, np.nan)


def _split_words(graph: Graph, text: Value) -> Value:
    """From a vector of one text to a vector of its words."""
    given = graph.Reshape(_split_characters(graph, graph.StringConcat(text, _SPACE)), [-1])
    # The space that was added makes sure of one character. It also parts the two ends of a long text.
    length = graph.count_rows(given) - 1
    is_long = length >= 2 * characters.END_LENGTH + 1
    head = graph.Range(0, graph.Where(is_long, characters.END_LENGTH, length), 1)
    tail = graph.Range(graph.Where(is_long, length - characters.END_LENGTH, length), length, 1)
    read = graph.Gather(given, graph.Concat(head, graph.make_vector(length), tail, axis=0))

    replacements = _list_replacements()
    pieces = graph.LabelEncoder(
        read,
        domain=ML_DOMAIN,
        keys_strings=list(replacements),
        values_strings=list(replacements.values()),
        default_string="",
    )
    kinds = characters.list_kinds()
    is_letter = graph.RegexFullMatch(read, pattern=_match_any(kinds == characters.LETTER))
    is_alone = graph.RegexFullMatch(read, pattern=_match_any(kinds == characters.ALONE))
    unchanged = graph.Where(is_letter, read, graph.Where(is_alone, _surround(graph, read), _SPACE))
    spaced = _join(graph, graph.Where(graph.Equal(pieces, _EMPTY), unchanged, pieces))
    return graph.Reshape(graph.StringSplit(spaced, n_unused_outputs=1), [-1])


def _add_scores(graph: Graph, features: TextFeatures, words: Value) -> Value:
    vocabulary = features.vocabulary
    unknown = len(vocabulary)

    def find_terms(strings: Value, terms: list[str], first: int) -> Value:
        return graph.LabelEncoder(
            graph.Reshape(strings, [-1]),
            domain=ML_DOMAIN,
            keys_strings=[*terms, ""],  # the list must not be empty
            values_int64s=[*range(first, first + len(terms)), unknown],
            default_int64=unknown,
        )

    # Operators differ on empty tensors, so there is always one more word, which has no term and no n-gram.
    words = graph.Concat(words, _EMPTY, axis=0)
    pairs = graph.StringConcat(
        graph.StringConcat(graph.Slice(words, [0], [-1]), _SPACE), graph.Slice(words, [1], [_END])
    )
    distinct = graph.Unique(words)
    tokens = graph.Concat(distinct, graph.Unique(graph.Concat(pairs, _EMPTY, axis=0)), axis=0)
    token_terms = find_terms(tokens, vocabulary.tokens, 0)
    is_unknown = graph.Equal(graph.Slice(token_terms, [0], graph.Shape(distinct)), unknown)
    ngrams = _list_ngrams(graph, graph.Compress(distinct, is_unknown))
    terms = graph.Concat(token_terms, find_terms(ngrams, vocabulary.ngrams, len(vocabulary.tokens)), axis=0)

    table = np.pad(np.column_stack([features.weights, features.squares]), [(0, 1), (0, 0)])
    sums = graph.ReduceSum(graph.Cast(graph.Gather(table, terms), to=DOUBLE), [0], keepdims=0)
    length = graph.Sqrt(graph.Slice(sums, [-1], [_END]) + features.min_square)
    return graph.Slice(sums, [0], [-1]) / length + features.intercepts


def _list_ngrams(graph: Graph, words: Value) -> Value:
    """List the n-grams of the words, among other strings that have a comma and so match no term."""
    comma = np.array([","], object)
    letters = graph.Reshape(
        _split_characters(graph, graph.StringConcat(_surround(graph, words), comma)), [-1]
    )
    letters = graph.Compress(letters, graph.Not(graph.Equal(letters, _EMPTY)))
    by_length = [letters]
    for length in range(1, max(NGRAM_LENGTHS)):
        by_length.append(
            graph.StringConcat(graph.Slice(by_length[-1], [0], [-1]), graph.Slice(letters, [length], [_END]))
        )
    return graph.Concat(*(by_length[length - 1] for length in NGRAM_LENGTHS), axis=0)


def _split_characters(graph: Graph, strings: Value) -> Value:
    """(n_strings, the longest length), padded with empty strings. No standard operator does this."""
    return graph.Tokenizer(
        strings, domain=RUNTIME_DOMAIN, mark=0, mincharnum=1, pad_value="", separators=[""]
    )


def _surround(graph: Graph, strings: Value) -> Value:
    return graph.StringConcat(graph.StringConcat(_SPACE, strings), _SPACE)


def _join(graph: Graph, pieces: Value) -> Value:
    """Join the pieces of one text into a vector of one string."""
    padding = np.repeat(_EMPTY, _JOIN_WIDTH - 1)
    capacity = 1
    while capacity <= 2 * characters.END_LENGTH:
        size = (graph.Shape(pieces) + len(padding)) / _JOIN_WIDTH * _JOIN_WIDTH  # rounded up
        padded = graph.Concat(pieces, padding, axis=0)
        parts = [graph.Slice(padded, [first], size, [0], [_JOIN_WIDTH]) for first in range(_JOIN_WIDTH)]
        pieces = reduce(graph.StringConcat, parts)
        capacity *= _JOIN_WIDTH
    return pieces


@cache
def _list_replacements() -> dict[str, str]:
    """For each character that folding changes: what it becomes, with spaces where words end."""
    kinds = characters.list_kinds()
    forms = {characters.SEPARATOR: " ", characters.LETTER: "{}", characters.ALONE: " {} "}
    replacements = {}
    for character in filter(str.isprintable, map(chr, range(sys.maxunicode + 1))):
        folded = characters.fold(character)
        if folded != character:
            folded_kinds = kinds.take(list(map(ord, folded)), mode="clip")
            replacements[character] = "".join(map(str.format, map(forms.__getitem__, folded_kinds), folded))
    return replacements


def _match_any(is_matched: Bools) -> str:
    """A pattern for one of these code points. The last stands for all later ones too."""
    bounds = np.flatnonzero(np.diff(is_matched, prepend=False, append=False))
    bounds[bounds == len(is_matched)] = sys.maxunicode + 1
    ranges = "".join(rf"\x{{{start:x}}}-\x{{{stop - 1:x}}}" for start, stop in bounds.reshape(-1, 2).tolist())
    return f"[{ranges}]"
