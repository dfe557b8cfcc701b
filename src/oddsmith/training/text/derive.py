"""From a dataset's text columns to their features, with out-of-fold values for the training rows."""

from dataclasses import dataclass, replace

import numpy as np

from oddsmith.core.arrays import Array, Floats, Integers, UInt8s
from oddsmith.data.table import Table
from oddsmith.engine.bins.derived import Derivation
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.text.characters import END_LENGTH
from oddsmith.engine.text.features import TextFeatures, TextScorer, Vocabulary, read_texts
from oddsmith.engine.text.tokens import TokenisedTexts, find_distinct
from oddsmith.errors import InputError
from oddsmith.training.dataset import Dataset, LabelledRows
from oddsmith.training.local_folds import choose_class_rates
from oddsmith.training.text.fitting import TermFits, fit_terms
from oddsmith.training.text.folds import make_text_folds
from oddsmith.training.text.leaks import warn_of_leak
from oddsmith.training.text.terms import ChosenTerms, choose_terms

# A table with more than this is sampled for the regression.
_MAX_ROWS = 300_000
_MAX_CHARACTERS = 40_000_000
_MAX_SCORES = 4_000_000  # rows times outputs

_MAX_TERMS = 200_000
_MAX_WEIGHTS = 1_500_000  # terms times outputs
_MIN_RARE_SHARE = 0.01  # with fewer rows outside a column's categories, those say all that its words would
_EVEN_SAMPLE_ROWS = 5000


@dataclass(frozen=True, kw_only=True)
class _SampledDerivation(Derivation):
    """For a table that was sampled: each row is scored when it is binned, by the fit for its fold."""

    features: TextFeatures
    scorer: TextScorer
    fold_of_row: UInt8s

    def compute(self, table: Table, rows: Integers) -> Floats:
        fits = self.fold_of_row[rows].astype(np.int64)
        return self.scorer.compute(*read_texts(table, self.features.position), fits)


def derive_text(dataset: Dataset, pool: ThreadPool) -> list[Derivation]:
    """The features of each text column that has more to tell than its categories do."""
    positions = [k for k in dataset.schema.text_positions if not dataset.schema.columns[k].dropped]
    if not positions:
        return []
    even_sample = _take_even_sample(dataset)
    max_rows = {
        k: _count_max_rows(dataset, even_sample.texts(k))
        for k in positions
        if _has_rare_texts(dataset, k, even_sample)
    }
    # Columns are fitted side by side only if together they need no more memory than one alone may.
    max_at_once = max(1, min(max_rows.values(), default=0) // dataset.n_training_rows)
    derivations = pool.map(lambda k: _derive(dataset, k, max_rows[k], pool), max_rows, max_at_once)
    for derivation in derivations:
        warn_of_leak(dataset, derivation)
    return derivations


def continue_text(dataset: Dataset, earlier: TextFeatures, pool: ThreadPool) -> Derivation:
    """For a warm start. Out-of-fold scores are not stored, so the same rows must give them again."""
    if not len(earlier.classes):
        return Derivation(earlier)
    max_rows = _count_max_rows(dataset, _take_even_sample(dataset).texts(earlier.position))
    derivation = _derive(dataset, earlier.position, max_rows, pool)
    again = derivation.features
    assert isinstance(again, TextFeatures)
    if again.vocabulary != earlier.vocabulary or not np.array_equal(again.weights, earlier.weights):
        name = dataset.schema.names[earlier.position]
        raise InputError(
            "warm_start on other rows would change what the fitted trees know of the words in "
            f"{name!r}; fit afresh, or give the first model's scores as offset"
        )
    return derivation


def _take_even_sample(dataset: Dataset) -> Table:
    n_rows = dataset.n_training_rows
    return dataset.table.take(np.arange(n_rows)[sample_rows_evenly(n_rows, _EVEN_SAMPLE_ROWS)])


def _has_rare_texts(dataset: Dataset, position: int, even_sample: Table) -> bool:
    categories = even_sample.column(position)
    n_rare = np.count_nonzero(categories == len(dataset.schema.columns[position].categories))
    return bool(n_rare >= _MIN_RARE_SHARE * np.count_nonzero(categories >= 0))


def _count_max_rows(dataset: Dataset, texts: Array) -> int:
    """The most rows that a regression on texts like these may have."""
    mean_length = np.mean([min(len(text or ""), 2 * END_LENGTH) + 1 for text in texts])
    return int(min(_MAX_ROWS, _MAX_CHARACTERS / mean_length, _MAX_SCORES / dataset.n_outputs))


def _draw_sample(dataset: Dataset, max_rows: int) -> tuple[Integers, LabelledRows]:
    """The rows for a regression: all the training rows, unless they are too many."""
    n_rows = dataset.n_training_rows
    rates = choose_class_rates(dataset.training_class_counts, max_rows)
    rows = dataset.draw_rows(rates)
    rows = rows[rows < n_rows]
    table, metadata = dataset.take(rows)
    if len(rows) < n_rows:
        # The weights restore the prevalence. They keep their mean, since the evidence has not grown.
        weights = metadata.weights_or_ones() / rates[metadata.labels] * (len(rows) / n_rows)
        metadata = replace(metadata, weights=weights)
    return rows, LabelledRows(table, metadata)


def _derive(dataset: Dataset, position: int, max_rows: int, pool: ThreadPool) -> Derivation:
    n_rows = dataset.n_training_rows
    folds = make_text_folds(dataset, position)
    rows, (table, metadata) = _draw_sample(dataset, max_rows)
    row_folds = folds.of_row[rows].astype(np.int64)
    cells, is_missing = read_texts(table, position)
    distinct, numbers = find_distinct(cells)
    texts = TokenisedTexts.from_texts(distinct)

    max_terms = min(_MAX_TERMS, _MAX_WEIGHTS // dataset.n_outputs)
    terms = choose_terms(texts, numbers, metadata.groups, max_terms, pool)
    present = ~is_missing
    fits = fit_terms(
        terms,
        numbers[present],
        metadata.take(present),
        row_folds[present],
        folds.learners,
        dataset.n_outputs,
        pool,
    )
    scorer = _make_scorer(texts, terms, fits) if fits else _make_word_counter(folds.learners.shape[1])
    features = _keep_last_fit(position, scorer)
    if len(rows) < n_rows:
        return _SampledDerivation(features=features, scorer=scorer, fold_of_row=folds.of_row)
    out_of_fold = scorer.compute_tokenised(texts, numbers, is_missing, row_folds)
    return Derivation(features, learnt_rows=rows, out_of_fold=out_of_fold)


def _keep_last_fit(position: int, scorer: TextScorer) -> TextFeatures:
    weights = scorer.values[-1, :, :-1].astype(np.float16)
    squares = scorer.values[-1, :, -1].astype(np.float16)
    intercepts = scorer.intercepts[-1]
    classes = np.array([1]) if len(intercepts) == 1 else np.arange(len(intercepts))
    return TextFeatures(position, scorer.vocabulary, classes, weights, squares, intercepts, scorer.min_square)


def _make_scorer(texts: TokenisedTexts, terms: ChosenTerms, fits: TermFits) -> TextScorer:
    n_outputs, n_terms, n_fits = fits.weights.shape
    n_tokens = len(terms.tokens)
    values = np.empty((n_fits, n_terms, n_outputs + 1), np.float16)
    values[:, :, :-1] = fits.weights.T
    values[:, :, -1] = fits.squares

    # The order in which terms were met would spell out the first notes. So they are sorted.
    tokens = texts.spell_tokens(terms.tokens)
    ngrams = texts.spell_ngrams(terms.ngrams)
    importance = np.abs(values[-1, :n_tokens, :-1]).max(axis=1) * np.sqrt(terms.n_people[:n_tokens])
    alphabetical = np.array(sorted(range(n_tokens), key=tokens.__getitem__), np.intp)
    token_order = alphabetical[np.argsort(-importance[alphabetical], kind="stable")].tolist()
    ngram_order = sorted(range(len(ngrams)), key=ngrams.__getitem__)
    vocabulary = Vocabulary("\n".join(tokens[k] for k in token_order), "\n".join(sorted(ngrams)))
    order = [*token_order, *(n_tokens + k for k in ngram_order)]
    by_fit = values[:, order].astype(np.float32, order="C")
    return TextScorer(vocabulary, by_fit, fits.intercepts.T.astype(float), fits.min_square)


def _make_word_counter(n_fits: int) -> TextScorer:
    """A scorer with no terms and no scores."""
    return TextScorer(Vocabulary("", ""), np.zeros((n_fits, 0, 1), np.float32), np.zeros((n_fits, 0)), 1.0)
