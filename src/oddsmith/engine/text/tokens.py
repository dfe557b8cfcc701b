"""Texts to tokens, which are words and pairs of adjacent words; and words to their character n-grams.

Tokens and n-grams are told apart by a 64-bit hash of their spelling, their *key*. The n-grams are found once
for each distinct word, however many texts have it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from oddsmith.core.arrays import Array, Int32s, Int64s, Integers, UInt8s, UInt32s, UInt64s
from oddsmith.engine.jit.decorators import helper, kernel
from oddsmith.engine.text.characters import ALONE, LETTER, SEPARATOR, list_kinds, normalise

NGRAM_LENGTHS = (3, 4)  # with a space before and after the word. `hash_ngrams` is written for these

_EMPTY_KEY = np.uint64(0xCBF29CE484222325)
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SPACE = np.uint32(ord(" "))


class Lists(NamedTuple):
    """A list of items for each owner. Equal items have one number."""

    starts: Int64s  # owner k has `items[starts[k] : starts[k + 1]]`
    items: Int32s
    keys: UInt64s  # by number
    first_places: Int64s  # by number: where it first came, before any repeats were left out


@dataclass(frozen=True)
class TokenisedTexts:
    joined: str  # the normalised texts, with a space after each
    spans: Int64s  # (words, 2): where each word of each text starts and ends in `joined`
    n_words: Int64s  # by text
    fingerprints: UInt64s  # by text: equal where the words are, whatever their case and what parts them
    tokens: Lists  # by text, each token once. Place 2k is word k, and 2k + 1 is the pair that it ends
    ngrams: Lists  # by token. A pair has none

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        joined, points, ends = _join(list(map(normalise, texts)))
        kinds = list_kinds().take(points, mode="clip")
        max_words = np.count_nonzero(kinds[1:] < kinds[:-1]) + np.count_nonzero(kinds == ALONE) * 2
        spans = np.empty((max_words, 2), np.int64)
        keys = np.empty(2 * max_words, np.uint64)
        n_words = np.zeros(len(texts), np.int64)
        fingerprints = np.empty(len(texts), np.uint64)
        split_words(points, kinds, ends, spans, keys, n_words, fingerprints)
        tokens = _make_lists(2 * n_words, keys, drops_repeats=True)

        words, is_pair = np.divmod(tokens.first_places, 2)
        token_spans = spans[words]
        n_ngrams = np.where(is_pair, 0, count_ngrams(token_spans[:, 1] - token_spans[:, 0]))
        ngram_keys = np.empty(n_ngrams.sum(), np.uint64)
        hash_ngrams(points, token_spans[is_pair == 0], ngram_keys)
        ngrams = _make_lists(n_ngrams, ngram_keys, drops_repeats=False)
        return cls(joined, spans, n_words, fingerprints, tokens, ngrams)

    def spell_tokens(self, numbers: Integers) -> list[str]:
        words, is_pair = np.divmod(self.tokens.first_places[numbers], 2)
        spelt = zip(
            self._spell_words(words - is_pair), self._spell_words(words), is_pair.tolist(), strict=True
        )
        return [f"{first} {last}" if has_two else last for first, last, has_two in spelt]

    def spell_ngrams(self, numbers: Integers) -> list[str]:
        places = self.ngrams.first_places[numbers]
        tokens = np.searchsorted(self.ngrams.starts, places, side="right") - 1
        starts, sizes = np.divmod(places - self.ngrams.starts[tokens], len(NGRAM_LENGTHS))
        found = zip(self.spell_tokens(tokens), starts.tolist(), sizes.tolist(), strict=True)
        return [f" {word} "[start : start + NGRAM_LENGTHS[size]] for word, start, size in found]

    def _spell_words(self, words: Integers) -> list[str]:
        starts, ends = self.spans[
            words
        ].T.tolist()  # a list for each word would set the garbage collector off
        return [self.joined[start:end] for start, end in zip(starts, ends, strict=True)]


def find_distinct(texts: Array) -> tuple[list[str], Int64s]:
    """The distinct strings among some that may be None, and the number of each. None counts as empty."""
    given = texts.tolist()
    numbers = {text: number for number, text in enumerate(dict.fromkeys(given))}
    return [text or "" for text in numbers], np.fromiter(map(numbers.get, given), np.int64, len(given))


def compute_keys(spellings: Sequence[str]) -> UInt64s:
    """The keys of some tokens or n-grams."""
    _, points, ends = _join(spellings)
    keys = np.empty(len(spellings), np.uint64)
    _hash_strings(points, ends, keys)
    return keys


def to_points(text: str) -> UInt32s:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _join(texts: Sequence[str]) -> tuple[str, UInt32s, Int64s]:
    """The texts with a space after each, the code points of that, and the place of each such space."""
    joined = " ".join([*texts, ""])
    return joined, to_points(joined), np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1) - 1


def _make_lists(sizes: Int64s, keys: UInt64s, drops_repeats: bool) -> Lists:
    """Number consecutive runs of keys, in the order in which they first come."""
    n_keys = int(sizes.sum())
    starts = np.zeros(len(sizes) + 1, np.int64)
    items, last_owners = np.empty((2, n_keys), np.int32)
    lists = Lists(starts, items, np.empty(n_keys, np.uint64), np.empty(n_keys, np.int64))
    slots = np.zeros(1 << (3 * n_keys // 2).bit_length(), np.int32)
    n_distinct = number_keys(sizes, keys, drops_repeats, slots, last_owners, *lists)
    return Lists(starts, items[: starts[-1]], lists.keys[:n_distinct], lists.first_places[:n_distinct])


@helper
def count_ngrams(word_length: Any) -> Any:
    """For one length, or an array of them."""
    return 2 * word_length - 1


@helper
def _extend(key: np.uint64, point: np.uint32 | np.uint64) -> np.uint64:
    """The key of a spelling with one more character."""
    return (key ^ np.uint64(point)) * _MULTIPLIER


@kernel
def split_words(
    points: UInt32s,
    kinds: UInt8s,
    ends: Int64s,
    spans: Int64s,
    keys: UInt64s,
    n_words: Int64s,
    fingerprints: UInt64s,
) -> None:
    """Write each word's span, its key, and the key of the pair that it ends. A first word repeats its key."""
    word = 0
    at = 0
    for text in range(len(ends)):
        fingerprint = _EMPTY_KEY
        before = _EMPTY_KEY  # the key of the last word and a space
        while at < ends[text]:
            if kinds[at] == SEPARATOR:
                at += 1
                continue
            start = at
            key = _EMPTY_KEY
            pair_key = before
            while at == start or kinds[at] == kinds[start] == LETTER:
                key = _extend(key, points[at])
                pair_key = _extend(pair_key, points[at])
                at += 1
            spans[word, 0] = start
            spans[word, 1] = at
            keys[2 * word] = key
            keys[2 * word + 1] = pair_key
            before = _extend(key, _SPACE)
            fingerprint = _extend(fingerprint, key)
            n_words[text] += 1
            word += 1
        fingerprints[text] = fingerprint


@kernel
def hash_ngrams(points: UInt32s, spans: Int64s, keys: UInt64s) -> None:
    """Write the keys of each word's 3-grams and 4-grams, in turn from the left."""
    place = 0
    for word in range(len(spans)):
        start = spans[word, 0]
        end = spans[word, 1]
        for first in range(start - 1, end - 1):
            key = _EMPTY_KEY
            for at in range(first, min(first + 4, end + 1)):
                key = _extend(key, points[at] if start <= at < end else _SPACE)
                if at >= first + 2:
                    keys[place] = key
                    place += 1


@kernel
def _hash_strings(points: UInt32s, ends: Int64s, keys: UInt64s) -> None:
    start = 0
    for string in range(len(ends)):
        key = _EMPTY_KEY
        for at in range(start, ends[string]):
            key = _extend(key, points[at])
        keys[string] = key
        start = ends[string] + 1


@kernel
def number_keys(
    sizes: Int64s,
    keys: UInt64s,
    drops_repeats: bool | np.bool_,
    slots: Int32s,
    last_owners: Int32s,
    starts: Int64s,
    items: Int32s,
    distinct: UInt64s,
    first_places: Int64s,
) -> int:
    """Fill a `Lists`, and count the distinct keys. `slots` is a hash table of numbers, counted from 1."""
    mask = len(slots) - 1
    n_distinct = 0
    n_items = 0
    first = 0
    for owner in range(len(sizes)):
        for place in range(first, first + sizes[owner]):
            key = keys[place]
            slot = np.int64(key >> np.uint64(32)) & mask  # the high bits are the better mixed
            while slots[slot] and distinct[slots[slot] - 1] != key:
                slot = (slot + 1) & mask
            if not slots[slot]:
                distinct[n_distinct] = key
                first_places[n_distinct] = place
                last_owners[n_distinct] = -1
                n_distinct += 1
                slots[slot] = n_distinct
            number = slots[slot] - 1
            if not (drops_repeats and last_owners[number] == owner):
                last_owners[number] = owner
                items[n_items] = number
                n_items += 1
        first += sizes[owner]
        starts[owner + 1] = n_items
    return n_distinct
