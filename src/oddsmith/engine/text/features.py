"""The features of a text column: the scores of a regression on its words, and the number of words."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Bools, Float32s, Floats, Int64s, UInt64s
from oddsmith.core.storage import require, stored
from oddsmith.data.row import Row, Step
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.derived import DerivedFeatures
from oddsmith.engine.text.characters import END_LENGTH
from oddsmith.engine.text.kernels import INDEX_BITS, UNKNOWN, look_up_keys, scale_score, sum_terms
from oddsmith.engine.text.one_row import Index, RowTextScorer
from oddsmith.engine.text.tokens import TokenisedTexts, compute_keys, find_distinct

_CHARACTERS_PER_BATCH = 1 << 20


class TokenTerms(NamedTuple):
    """The terms of each token: itself if it is in the vocabulary, or else those of its n-grams that are."""

    starts: Int64s
    numbers: Int64s


@stored("vocabulary")
@dataclass(frozen=True)
class Vocabulary:
    """The terms that have weights, as lines of text. The tokens are numbered first, and then the n-grams."""

    token_lines: str
    ngram_lines: str

    def __post_init__(self) -> None:
        require(isinstance(self.token_lines, str) and isinstance(self.ngram_lines, str), "lines of terms")

    def __len__(self) -> int:
        return len(self.tokens) + len(self.ngrams)

    @cached_property
    def tokens(self) -> list[str]:
        return self.token_lines.splitlines()

    @cached_property
    def ngrams(self) -> list[str]:
        return self.ngram_lines.splitlines()

    def find_terms(self, texts: TokenisedTexts) -> TokenTerms:
        own = self._token_index.find(texts.tokens.keys)
        ngrams = self._ngram_index.find(texts.ngrams.keys)[texts.ngrams.items]
        # Each token has a place for itself and then one for each n-gram. The empty places are left out.
        starts = texts.ngrams.starts + np.arange(len(own) + 1)
        terms = np.full(starts[-1], UNKNOWN)
        owners = np.repeat(np.arange(len(own)), np.diff(texts.ngrams.starts))
        terms[np.arange(len(ngrams)) + owners + 1] = np.where(own[owners] == UNKNOWN, ngrams, UNKNOWN)
        terms[starts[:-1]] = own
        (places,) = np.nonzero(terms != UNKNOWN)
        return TokenTerms(np.searchsorted(places, starts), terms[places])

    @property
    def indices(self) -> tuple[Index, Index]:
        """The index of the tokens, and that of the n-grams."""
        return self._token_index.arrays, self._ngram_index.arrays

    @cached_property
    def _token_index(self) -> "_Index":
        return _Index(compute_keys(self.tokens), first_term=0)

    @cached_property
    def _ngram_index(self) -> "_Index":
        return _Index(compute_keys(self.ngrams), first_term=len(self.tokens))


class _Index:
    """Finds terms by their keys."""

    def __init__(self, keys: UInt64s, first_term: int) -> None:
        order = np.argsort(keys, kind="stable")
        known = np.append(keys[order], np.uint64(2**64 - 1))  # so that every search ends on a key
        first_places = known.searchsorted(np.arange(1 << INDEX_BITS, dtype=np.uint64) << 64 - INDEX_BITS)
        self.arrays: Index = first_places, known, np.append(first_term + order, UNKNOWN)

    def find(self, keys: UInt64s) -> Int64s:
        terms = np.full(len(keys), UNKNOWN)
        look_up_keys(keys, *self.arrays, terms)
        return terms


@dataclass(frozen=True)
class TextScorer:
    """One or more fits on one vocabulary. `TextFeatures` explains the numbers."""

    vocabulary: Vocabulary
    values: Float32s  # (n_fits, n_terms, n_scores + 1): each term's weights, and then its square
    intercepts: Floats  # (n_fits, n_scores)
    min_square: float

    def compute(self, texts: Array, is_missing: Bools, fits: Int64s) -> Floats:
        """Compute the (n_features, n_rows) features of some texts, each by the fit that is given for it."""
        distinct, numbers = find_distinct(texts)
        lengths = np.minimum(np.fromiter(map(len, distinct), np.int64, len(distinct)), 2 * END_LENGTH)
        if len(distinct) > 1 and lengths.sum() > _CHARACTERS_PER_BATCH:  # halve, to bound the memory
            features = np.empty((self.values.shape[2], len(texts)))
            is_early = numbers < len(distinct) // 2
            for rows in is_early, ~is_early:
                features[:, rows] = self.compute(texts[rows], is_missing[rows], fits[rows])
            return features
        return self.compute_tokenised(TokenisedTexts.from_texts(distinct), numbers, is_missing, fits)

    def compute_tokenised(
        self, texts: TokenisedTexts, numbers: Int64s, is_missing: Bools, fits: Int64s
    ) -> Floats:
        """As `compute`, for rows that have these numbers among `texts`."""
        sums = np.zeros((len(numbers), self.values.shape[2]))
        terms = self.vocabulary.find_terms(texts)
        sum_terms(numbers, fits, texts.tokens.starts, texts.tokens.items, *terms, self.values, sums)
        sums[:, :-1] = scale_score(sums[:, :-1], sums[:, -1:], self.min_square, self.intercepts[fits])
        sums[:, -1] = texts.n_words[numbers]
        sums[is_missing] = np.nan
        return sums.T


@stored("text_features")
@dataclass(frozen=True)
class TextFeatures(DerivedFeatures):
    """Some scores, and then the number of words. All are missing where the text is.

    A score is intercept + Σ weights / √(min_square + Σ squares), summed over the terms of the text's distinct
    tokens. Sums of float16 numbers are exact in float64, so an exported graph gets the very same scores.
    """

    position: int
    vocabulary: Vocabulary  # its tokens are in falling order of importance
    classes: Int64s  # the class of each score. There are none if the words told nothing of the label
    weights: Array  # (n_terms, n_scores) float16
    squares: Array  # (n_terms,) float16: what the term adds to the squared length of a text's vector
    intercepts: Floats  # (n_scores,)
    min_square: float

    def __post_init__(self) -> None:
        require(isinstance(self.position, int) and isinstance(self.vocabulary, Vocabulary), "a text's terms")
        require(self.classes.dtype == np.int64 and self.classes.ndim == 1, "a class for each text score")
        require(self.weights.shape == (len(self.vocabulary), len(self.classes)), "weights for each term")
        require(self.squares.shape == (len(self.vocabulary),), "a square for each term")
        require(self.weights.dtype == self.squares.dtype == np.float16, "float16 weights and squares")
        require(self.intercepts.shape == self.classes.shape, "an intercept for each text score")
        numbers = (self.weights, self.squares, self.intercepts, self.min_square)
        require(all(np.isfinite(each).all() for each in numbers), "finite weights of terms")
        require(self.min_square > 0 and (self.squares >= 0).all(), "positive squares of terms")

    @property
    def sources(self) -> list[tuple[int, ...]]:
        return [(self.position,)] * (len(self.classes) + 1)

    def check_against(self, schema: Schema) -> None:
        require(self.position in schema.text_positions, "words from a text column")

    def compute(self, table: Table) -> Floats:
        return self._scorer.compute(*read_texts(table, self.position), np.zeros(table.n_rows, np.int64))

    def bind_row(self, row: Row, out: Floats) -> Step:
        """A common text is stored in the model anyway, so its features are remembered."""
        rare = len(row.schema.columns[self.position].categories)
        by_category = {-1.0: np.full(len(out), np.nan)}
        indices = self.vocabulary.indices
        scorer = RowTextScorer(out, *indices, self._scorer.values[0], self.intercepts, self.min_square)

        def write() -> None:
            category = row.values.item(self.position)
            if category in by_category:
                out[:] = by_category[category]
                return
            text = row.texts[self.position] or ""
            if not scorer.write(text):
                out[:] = self._scorer.compute(
                    np.array([text], object), np.zeros(1, bool), np.zeros(1, np.int64)
                ).T
            if category != rare:
                by_category[category] = out.copy()

        return write

    def weigh_tokens(self, text: str) -> tuple[list[str], Floats]:
        """The tokens of a text that have terms, and the (n_tokens, n_scores) parts of the scores of each."""
        tokenised = TokenisedTexts.from_texts([text])
        terms = self.vocabulary.find_terms(tokenised)
        (known,) = np.nonzero(np.diff(terms.starts))
        sums = np.add.reduceat(self._scorer.values[0, terms.numbers].astype(float), terms.starts[known])
        return tokenised.spell_tokens(known), sums[:, :-1] / np.sqrt(sums[:, -1].sum() + self.min_square)

    @cached_property
    def _scorer(self) -> TextScorer:
        values = np.column_stack([self.weights, self.squares]).astype(np.float32, order="C")
        return TextScorer(self.vocabulary, values[None], self.intercepts[None], self.min_square)


def find_score_features(binning: Binning) -> list[tuple[TextFeatures, Int64s]]:
    """Each text column's regression, if it has one, and the numbers of its scores among all features."""
    found = []
    first = binning.first_derived
    for features in binning.derived:
        if isinstance(features, TextFeatures) and len(features.classes):
            found.append((features, first + np.arange(len(features.classes))))
        first += len(features.sources)
    return found


def read_texts(table: Table, position: int) -> tuple[Array, Bools]:
    """A column's texts, and which are missing. A simulated row has no words, but is not missing."""
    return table.texts(position), table.column(position) < 0
