"""Choose the derived features of a dataset. `engine/bins/derived.py` says what a set of them must do."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from oddsmith.data.codes import blank_special_values
from oddsmith.data.schema import DATE, NUMBER
from oddsmith.data.table import Table
from oddsmith.engine.bins.binner import ROWS_FOR_EDGES
from oddsmith.engine.bins.binning import Binning
from oddsmith.engine.bins.categories import EncodingParams
from oddsmith.engine.bins.derived import Derivation, DerivedFeatures, DerivedPlan
from oddsmith.engine.bins.differences import choose_differences
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.text.features import TextFeatures
from oddsmith.training.combinations import choose_combinations
from oddsmith.training.constraints import Constraints
from oddsmith.training.dataset import Dataset, LabelledRows
from oddsmith.training.date_features import DateChoice, choose_date_features
from oddsmith.training.local_folds import choose_class_rates
from oddsmith.training.screen import MAX_SCREENED_CLASSES
from oddsmith.training.text.derive import continue_text, derive_text

_ROWS_FOR_CORRELATIONS = 2000
_SCREENED_SHARE = 0.2  # of the rows, between the next two limits
_MIN_SCREENED_ROWS = 6000
_MAX_SCREENED_ROWS = 40_000
_MIN_PEOPLE_FOR_COMBINATIONS = 200  # with fewer, next to nothing could pass the screen
_MAX_NUMBERS_FOR_COMBINATIONS = 500


def derive_features(
    dataset: Dataset,
    params: EncodingParams,
    constraints: Constraints,
    pool: ThreadPool,
    earlier: Binning | None = None,
) -> DerivedPlan:
    """In a warm start, `earlier` is the fitted binning, whose features are kept."""
    samples = _Samples(dataset)
    dates = _choose_dates(dataset, samples, constraints)
    if earlier:
        return DerivedPlan(
            [_continue(dataset, features, pool) for features in earlier.derived], dates.edge_limits
        )
    of_text, combinations, differences = dataset.choose_pool(pool).run(
        partial(derive_text, dataset, pool),
        partial(_combine_numbers, dataset, samples, params, constraints, pool),
        partial(_subtract_numbers, dataset, samples, params),
    )
    derivations = [*map(Derivation, dates.features), *of_text, *combinations, *differences]
    return DerivedPlan([each for each in derivations if each.features.sources], dates.edge_limits)


class _Samples:
    """Samples of the training rows, fetched when first needed. Special values are missing in them."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    def take_evenly(self, max_rows: int) -> Table:
        n_rows = self._dataset.n_training_rows
        rows = sample_rows_evenly(n_rows, min(n_rows, max_rows))
        return self._blank(self._dataset.table.take(rows))

    @cached_property
    def unlabelled(self) -> Table:
        return self.take_evenly(ROWS_FOR_EDGES)

    @cached_property
    def labelled(self) -> LabelledRows:
        """For the screen: rows of the commonest classes, of which the largest are thinned."""
        dataset = self._dataset
        class_counts = dataset.training_class_counts
        n_rows = dataset.n_training_rows
        classes = np.argsort(-class_counts, kind="stable")[:MAX_SCREENED_CLASSES]
        max_rows = int(np.clip(_SCREENED_SHARE * n_rows, _MIN_SCREENED_ROWS, _MAX_SCREENED_ROWS))
        rates = np.zeros(dataset.n_classes)
        rates[classes] = choose_class_rates(class_counts[classes], max_rows)
        rows = dataset.draw_rows(rates)
        table, metadata = dataset.take(rows[rows < n_rows])
        # Counts are evidence only if no row was left out by chance. A class's scale of weights never is.
        keeps_counts = "counts" in dataset.given and rates[classes].min() == 1
        if metadata.weights is not None and not keeps_counts:
            labels = metadata.labels
            mean_weights = np.bincount(labels, metadata.weights)[labels] / np.bincount(labels)[labels]
            metadata = replace(metadata, weights=metadata.weights / mean_weights, counts=None)
        return LabelledRows(self._blank(table), metadata)

    def _blank(self, table: Table) -> Table:
        columns = enumerate(self._dataset.schema.columns)
        return blank_special_values(table, {k: c.special_values for k, c in columns if c.special_values})


def _continue(dataset: Dataset, features: DerivedFeatures, pool: ThreadPool) -> Derivation:
    return (
        continue_text(dataset, features, pool) if isinstance(features, TextFeatures) else Derivation(features)
    )


def _choose_dates(dataset: Dataset, samples: _Samples, constraints: Constraints) -> DateChoice:
    if not any(column.kind == DATE for column in dataset.schema.columns):
        return DateChoice([], {})
    return choose_date_features(dataset, samples.unlabelled, samples.labelled, constraints)


def _list_dense_numbers(dataset: Dataset) -> list[int]:
    if isinstance(dataset.table, Table) and dataset.table.sparse:
        return []
    return [
        k for k, column in enumerate(dataset.schema.columns) if column.kind == NUMBER and not column.dropped
    ]


def _combine_numbers(
    dataset: Dataset, samples: _Samples, params: EncodingParams, constraints: Constraints, pool: ThreadPool
) -> list[Derivation]:
    schema = dataset.schema
    has_enough_rows = dataset.n_people >= _MIN_PEOPLE_FOR_COMBINATIONS
    n_numbers = len(_list_dense_numbers(dataset))
    if not (params.max_combinations and has_enough_rows and 0 < n_numbers <= _MAX_NUMBERS_FOR_COMBINATIONS):
        return []
    labelled = samples.labelled
    # Only categories' typical values need the larger sample.
    has_categories = any(column.categories for column in schema.columns)
    sample = samples.unlabelled if has_categories else labelled.table
    return choose_combinations(schema, sample, labelled, constraints, params.max_combinations, pool)


def _subtract_numbers(dataset: Dataset, samples: _Samples, params: EncodingParams) -> list[Derivation]:
    numbers = _list_dense_numbers(dataset)
    if not (params.max_differences and numbers):
        return []
    sample = samples.take_evenly(_ROWS_FOR_CORRELATIONS)
    return [Derivation(choose_differences(sample, numbers, params.max_differences), for_all_members=False)]
