"""Free text, such as notes, names and job titles: which columns hold it, and what a model may store of them.

A text column is also one of categories. Those are only the values that many people share, such as a common
job title or a stock phrase. All its other values read as one, and differ only in their words.
"""

import zlib
from collections.abc import Sequence
from itertools import compress

import numpy as np

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.spelling import clean_text, normalise_text
from oddsmith.data.table import TEXT_CELL
from oddsmith.data.text import words
from oddsmith.data.text.categories import MISSING_MARKERS

MIN_PEOPLE = 5  # who must share a text before a model may store it

_MIN_ROWS_IF_LONG = 20  # since one person's note is often carried forward from visit to visit
_LONG_TEXT_BYTES = 40
_MIN_RARE_VALUES = 20
_MAX_CATEGORIES = 100  # more values than this are text if they hold words, however common each is
_MAX_PHRASES = 50
_MAX_SENTENCES = 20
_MIN_OWN_PHRASES = 5
_MAX_EXTRA_CHARACTERS = 8  # that quotes, spaces and accents add to another spelling of a category


def is_free_text(texts: Sequence[str], counts: Integers) -> bool:
    """Whether some distinct values, held by `counts` rows, are text, by docs/reference/columns.md."""
    rare = list(compress(texts, (counts < MIN_PEOPLE).tolist()))
    if len(rare) >= _MIN_RARE_VALUES:
        return words.hold_words(rare)
    if len(texts) > _MAX_CATEGORIES:
        return words.hold_words(texts)
    n_own_phrases = sum(map(words.is_phrase, compress(texts, counts == 1)))
    if n_own_phrases >= max(_MIN_OWN_PHRASES, len(texts) / 2):
        return True
    if len(texts) <= _MAX_SENTENCES:
        return False
    n_phrases = sum(map(words.is_phrase, texts))
    n_sentences = sum(map(words.is_sentence, texts))
    return (n_phrases > _MAX_PHRASES or n_sentences > _MAX_SENTENCES) and words.hold_words(texts)


def has_own_sentence(texts: Sequence[str], counts: Integers) -> bool:
    """Whether one row has a sentence to itself, as where "other" may be answered in one's own words."""
    own = list(compress(texts, (counts == 1).tolist()))
    return any(map(words.is_sentence, words.sample_evenly(sorted(own, key=len, reverse=True))))


def is_private(text: str, n_rows: int) -> bool:
    """Whether a cell could be one person's note or name, and so must be neither stored nor quoted."""
    return n_rows < MIN_PEOPLE and words.is_phrase(text)


def name_common_texts(texts: Sequence[str], counts: Integers) -> tuple[str, ...]:
    """The values that enough rows share, each in its commonest spelling."""
    usual: dict[str, str] = {}
    common = [(-int(counts[k]), texts[k]) for k in np.flatnonzero(counts >= MIN_PEOPLE).tolist()]
    for negated_count, text in sorted(common):
        name = clean_text(text)
        if -negated_count >= _MIN_ROWS_IF_LONG or len(_encode(name)) < _LONG_TEXT_BYTES:
            usual.setdefault(normalise_text(name), name)
    return tuple(sorted(name for key, name in usual.items() if key not in MISSING_MARKERS))


class TextReader:
    """Turns strings into cells. A category gets its stored spelling, and a missing marker becomes None."""

    def __init__(self, categories: Sequence[str]) -> None:
        self._names = np.array([*categories, None, None], object)
        self._n_categories = len(categories)
        self._positions = dict.fromkeys(MISSING_MARKERS, -1)
        self._positions |= {normalise_text(name): position for position, name in enumerate(categories)}
        self._max_length = max(map(len, self._positions)) + _MAX_EXTRA_CHARACTERS

    def locate(self, texts: Sequence[str]) -> Integers:
        return np.array(list(map(self.find, texts)), np.int32)

    def find(self, text: str) -> int:
        """A text's category: −1 if it is missing, and the number of categories if it is rare or new."""
        # Normalising takes most of the time, and a long text can be no category.
        key = normalise_text(text) if len(text.strip()) <= self._max_length else text
        return self._positions.get(key, self._n_categories)

    def read_one(self, text: str) -> tuple[int, str | None]:
        """One cell, as `read` would give it."""
        position = self.find(text)
        return position, text if position == self._n_categories else self._names[position]

    def read(self, texts: Sequence[str]) -> Array:
        positions = self.locate(texts)
        cells = self.make_cells(positions)
        is_rare = positions == self._n_categories
        cells["text"][is_rare] = np.array(texts, object)[is_rare]
        return cells

    def make_cells(self, positions: Integers) -> Array:
        """The cells of some categories. The words of a rare text are unknown, so it has none."""
        cells = np.zeros(len(positions), TEXT_CELL)
        cells["category"] = positions
        cells["text"] = self._names[positions]
        return cells


def fingerprint_texts(texts: Array) -> Floats:
    """Numbers that are equal where the texts are, and −1 for a missing one.

    That of a long text is not whole, since chance repeats one as rarely as it does a measurement.
    """
    listed = texts.tolist()
    distinct = list(set(listed) - {None})
    encoded = list(map(_encode, distinct))
    is_long = np.fromiter(map(len, encoded), np.int64) >= _LONG_TEXT_BYTES
    fingerprints = np.fromiter(map(zlib.crc32, encoded), np.float64) + is_long / 2
    numbers = dict(zip([None, *distinct], [-1.0, *fingerprints.tolist()], strict=True))
    return np.fromiter(map(numbers.__getitem__, listed), np.float64, len(listed))


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
