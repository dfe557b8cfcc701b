"""Choose the terms of a regression on text, so that none gives away one person's note."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack

from oddsmith.core.arrays import Floats, Int32s, Int64s, Integers
from oddsmith.data.table import Matrix
from oddsmith.data.text.free_text import MIN_PEOPLE
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.text.kernels import count_users
from oddsmith.engine.text.tokens import Lists, TokenisedTexts

# More than for a word, so that a rare word's n-grams cannot be kept through a few chance matches.
MIN_PEOPLE_FOR_NGRAM = 20
# A few groups are sites or periods, which each hold many people. Not all of them need use a term.
_MAX_SHARE_OF_GROUPS = 0.25
_MIN_SITES = 2
_NGRAM_SCALE = 0.35  # a word has many n-grams, which would otherwise drown it
_MAX_NGRAM_SHARE = 0.5  # of the terms, where they must be limited
_MIN_USERS_PER_TASK = 10_000
_MAX_TOKEN_LENGTH = 200  # of a word; this keeps its weight and its square within float16


class ChosenTerms(NamedTuple):
    """The terms are some tokens, and then some n-grams."""

    tokens: Integers  # their numbers in the `TokenisedTexts`
    ngrams: Integers
    scales: Floats  # by term: its inverse document frequency, and less for an n-gram
    n_people: Integers  # by term
    text_tokens: Matrix  # (n_texts, n_tokens)
    token_terms: Matrix  # (n_tokens, n_terms): a token counts itself and each of its n-grams
    text_rare_words: Matrix  # (n_texts, n_rare_words), for the words that are not terms but have some
    rare_ngrams: Matrix  # (n_rare_words, n_ngrams)


def choose_terms(
    texts: TokenisedTexts, text_of_row: Integers, groups: Integers | None, max_terms: int, pool: ThreadPool
) -> ChosenTerms:
    """Keep the commonest terms among those that many people use. No label has a part in it.

    Copies of a text count once, and so do the texts of one group.
    """
    text_tokens = _as_matrix(texts.tokens)
    _, originals = np.unique(texts.fingerprints, return_index=True)
    token_people, ngram_people = _count_users(text_tokens[np.sort(originals)], texts.ngrams, pool)
    token_people[np.diff(texts.ngrams.starts) > 2 * _MAX_TOKEN_LENGTH] = 0
    if groups is not None:
        group_texts = csr_array((np.ones(len(groups), np.float32), (groups, text_of_row)))
        token_groups, ngram_groups = _count_users(group_texts @ text_tokens, texts.ngrams, pool)
        n_groups = np.count_nonzero(np.diff(group_texts.indptr))
        most_needed = max(_MIN_SITES, int(_MAX_SHARE_OF_GROUPS * n_groups))
        token_people[token_groups < min(MIN_PEOPLE, most_needed)] = 0
        ngram_people[ngram_groups < min(MIN_PEOPLE_FOR_NGRAM, most_needed)] = 0

    ngrams = _choose_commonest(ngram_people, MIN_PEOPLE_FOR_NGRAM, int(_MAX_NGRAM_SHARE * max_terms))
    tokens = _choose_commonest(token_people, MIN_PEOPLE, max_terms - len(ngrams))
    n_people = np.append(token_people[tokens], ngram_people[ngrams])
    scales = 1 + np.log(len(originals) / n_people)
    scales[len(tokens) :] *= _NGRAM_SCALE

    token_ngrams = _as_matrix(texts.ngrams)[:, ngrams]
    is_rare = np.diff(token_ngrams.indptr) > 0
    is_rare[tokens] = False
    (rare,) = np.nonzero(is_rare)
    token_terms = hstack([eye_array(len(tokens)), token_ngrams[tokens]], format="csr")
    with_common, with_rare = pool.map(lambda chosen: text_tokens[:, chosen], [tokens, rare])
    return ChosenTerms(
        tokens, ngrams, scales, n_people, with_common, token_terms, with_rare, token_ngrams[rare]
    )


def _as_matrix(lists: Lists) -> Matrix:
    shape = (len(lists.starts) - 1, len(lists.keys))
    ones = np.ones(len(lists.items), np.float32)
    return csr_array((ones, lists.items, lists.starts.astype(np.int32)), shape)


def _count_users(user_tokens: Matrix, ngrams: Lists, pool: ThreadPool) -> tuple[Integers, Integers]:
    """How many rows of the matrix have each token, and how many have each of the tokens' n-grams."""
    starts = user_tokens.indptr.astype(np.int32, copy=False)
    tokens = user_tokens.indices.astype(np.int32, copy=False)

    def count(own_starts: Int32s) -> Int64s:
        counts = np.zeros(len(ngrams.keys), np.int64)
        count_users(own_starts, tokens, ngrams.starts, ngrams.items, np.zeros(len(counts), np.int32), counts)
        return counts

    size = max(_MIN_USERS_PER_TASK, math.ceil(len(starts) / pool.size))
    by_task = pool.map(count, [starts[first : first + size + 1] for first in range(0, len(starts), size)])
    return np.bincount(tokens, minlength=user_tokens.shape[1]), np.sum(by_task, axis=0)


def _choose_commonest(n_people: Integers, min_people: int, max_count: int) -> Integers:
    (allowed,) = np.nonzero(n_people >= min_people)
    return allowed[np.argsort(-n_people[allowed], kind="stable")[:max_count]]
