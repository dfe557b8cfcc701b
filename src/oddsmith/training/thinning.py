"""Thinning: where events are rare, fit on all of them and on a weighted sample of the commonest class.

A row that is drawn with the chance 1/k stands for k rows, so every weighted sum estimates that of the whole
table, and probabilities need no correction. Half of the sample is spread evenly. The other half goes to the
rows that a quick pilot model takes for events, since those few decide the highest risks. That is the idea of
local case-control sampling (Fithian and Hastie, 2014).
"""

from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from oddsmith.core.arrays import Bools, Floats, Integers
from oddsmith.core.splits import encode_groups, rank_times
from oddsmith.data.codes import find_codes
from oddsmith.data.schema import Schema
from oddsmith.data.table import Table
from oddsmith.engine.boosting.losses import SOFTMAX
from oddsmith.engine.boosting.params import BoosterParams
from oddsmith.engine.jit.random import hash_keys
from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.model.components.base import Component
from oddsmith.model.components.summation import ComponentSum, slice_rows
from oddsmith.model.link import to_probabilities
from oddsmith.training.constraints import Constraints
from oddsmith.training.dataset import Dataset, LabelledRows
from oddsmith.training.in_memory import InMemoryDataset
from oddsmith.training.plain import PlainRecipe
from oddsmith.training.progress import FitMonitor
from oddsmith.training.stopping import StoppingRule
from oddsmith.training.train import RowChoice

ROWS_PER_EVENT = 16  # they add about a sixteenth to the variance that the events leave
_MIN_ROWS_PER_EVENT = 4  # where partitions may not send more
_MIN_DRAWN_ROWS = 30_000
_MIN_ROWS_PER_LEVEL = 8  # so that a rare category keeps its frequency, and none becomes unseen
_MAX_KEPT_FRACTION = 0.5  # a larger sample would save too little
MAX_FETCHED_ROWS = 1_000_000  # from partitions
_MIN_CHANCE = 1e-9  # so that its inverse fits an integer
_ROWS_PER_BATCH = 1 << 16
_PILOT = BoosterParams(learning_rate=0.3, max_leaves=8, l2=2, min_hessian=0.5)
_PILOT_ROUNDS = 30


@dataclass(frozen=True)
class Thinning(RowChoice):
    """How many rows of the commonest class to draw. It holds no rows, so it can be sent to the partitions."""

    schema: Schema
    common_class: int
    class_totals: Floats
    n_drawn: int
    min_chances: dict[int, Floats]  # by column, for each of its levels
    n_rows: int  # that the thinned table is expected to have, at most
    seed: int

    def apply(self, dataset: Dataset, pool: ThreadPool) -> Dataset:
        pilot = _fit_pilot(self._draw(dataset, (), pool), pool)
        return self._draw(dataset, pilot, pool)

    def _draw(self, dataset: Dataset, pilot: tuple[Component, ...], pool: ThreadPool) -> InMemoryDataset:
        map_batches = pool.map if dataset.is_local else map  # a pool cannot be sent to the partitions

        def draw_partition(rows: LabelledRows, first_row: int) -> list[tuple[Integers, Integers]]:
            def draw(batch: slice) -> tuple[Integers, Integers]:
                return self._draw_batch(pilot, rows.take(batch), first_row + batch.start)

            return list(map_batches(draw, slice_rows(rows.table.n_rows, _ROWS_PER_BATCH)))

        by_batch = chain.from_iterable(dataset.map_numbered_rows(draw_partition))
        rows, factors = map(np.concatenate, zip(*by_batch, strict=True))
        table, metadata = dataset.take(rows)
        counts = factors if metadata.counts is None else factors * metadata.counts
        metadata = replace(metadata, weights=factors * metadata.weights_or_ones(), counts=counts)
        note = (
            "events are rare, so the model was fitted on all of them and on a weighted sample of the other "
            f"rows: {len(rows):,} of {dataset.n_rows:,} in all"
        )
        return stand_in_for(dataset, LabelledRows(table, metadata), note)

    def _draw_batch(
        self, pilot: tuple[Component, ...], rows: LabelledRows, first_row: int
    ) -> tuple[Integers, Integers]:
        """The numbers of the drawn rows, and how many rows each stands for."""
        table, metadata = rows
        common_total = self.class_totals[self.common_class]
        shares = np.full(table.n_rows, 1 / common_total)
        if pilot:
            event_total = self.class_totals.sum() - common_total
            shares = (shares + self._predict_risks(pilot, rows) / event_total) / 2
        chances = self.n_drawn * shares * metadata.weights_or_ones()
        for position, min_chances in self.min_chances.items():
            np.maximum(chances, min_chances[_find_levels(self.schema, table, position)], out=chances)
        chances[metadata.labels != self.common_class] = 1
        factors = (1 / np.clip(chances, _MIN_CHANCE, 1)).astype(np.int64)
        # The pilot has seen its own sample, so the final one must be drawn independently of it.
        hashes = hash_keys(hash_keys(self.seed, len(pilot)), first_row + np.arange(table.n_rows))
        drawn = np.flatnonzero(hashes <= 2.0**64 / factors)
        return first_row + drawn, factors[drawn]

    def _predict_risks(self, pilot: tuple[Component, ...], rows: LabelledRows) -> Floats:
        """Each row's probability of any class but the commonest."""
        offset = rows.metadata.offset
        risks = np.empty(rows.table.n_rows)

        def receive(batch: slice, scores: Floats) -> None:
            scores = scores.T if offset is None else scores.T + offset[batch]
            p = to_probabilities(scores[:, 0] if scores.shape[1] == 1 else scores)
            risks[batch] = 1 - p[:, self.common_class]

        ComponentSum(pilot).score(rows.table, self.schema, 1, receive)
        return risks


def stand_in_for(dataset: Dataset, sample: LabelledRows, *notes: str) -> InMemoryDataset:
    """The dataset of a sample whose weights make it stand for all of `dataset`."""
    table, metadata = sample
    groups = encode_groups(metadata.groups, table.n_rows)
    return InMemoryDataset(
        dataset.schema,
        table,
        dataset.classes,
        np.bincount(metadata.labels, minlength=dataset.n_classes),
        dataset.class_totals,
        dataset.given,
        dataset.mean_weight,
        replace(metadata, groups=groups, time=rank_times(metadata.time, table.n_rows)),
        notes=dataset.notes + notes,
        copy_factor=dataset.copy_factor,
        groups_are_copies=dataset.groups_are_copies,
    )


def plan_thinning(dataset: Dataset, seed: int) -> Thinning | None:
    """None if the events need more than half of the rows, or if the user has chosen the validation rows."""
    common_class, n_events = count_events(dataset)
    n_event_rows = dataset.n_rows - int(dataset.class_counts[common_class])
    n_drawn = max(_MIN_DRAWN_ROWS, ROWS_PER_EVENT * n_events)
    max_rows = _MAX_KEPT_FRACTION * dataset.n_rows
    if "validation" in dataset.given or n_event_rows + n_drawn > max_rows:
        return None
    level_counts = _count_levels(dataset)
    min_chances = {k: _MIN_ROWS_PER_LEVEL / np.maximum(counts, 1) for k, counts in level_counts.items()}
    n_for_levels = sum(int(np.minimum(counts, _MIN_ROWS_PER_LEVEL).sum()) for counts in level_counts.values())
    n_needed = n_event_rows + n_for_levels
    if not dataset.is_local:
        n_drawn = min(n_drawn, MAX_FETCHED_ROWS - n_needed)
    if n_needed + n_drawn > max_rows or n_drawn < max(_MIN_DRAWN_ROWS, _MIN_ROWS_PER_EVENT * n_events):
        return None
    totals = dataset.class_totals
    return Thinning(dataset.schema, common_class, totals, n_drawn, min_chances, n_needed + n_drawn, seed)


def count_events(dataset: Dataset) -> tuple[int, int]:
    """The commonest class, and the people in all others. They hold nearly all that a table can tell."""
    sizes = count_people_by_class(dataset)
    return int(sizes.argmax()), round(sizes.sum() - sizes.max())


def count_people_by_class(dataset: Dataset) -> Floats:
    return dataset.class_totals if "counts" in dataset.given else dataset.class_counts.astype(float)


def _count_levels(dataset: Dataset) -> dict[int, Integers]:
    """For each column that has more than one level, the rows at each."""
    schema = dataset.schema
    has_missing = np.any(dataset.map_rows(lambda rows: _find_missing_numbers(rows.table)), axis=0)
    sizes = {
        position: max(len(column.categories), len(column.special_values)) + 2
        for position, column in enumerate(schema.columns)
        if not column.dropped and (column.is_categorical or column.special_values or has_missing[position])
    }

    def count(rows: LabelledRows) -> list[Integers]:
        return [np.bincount(_find_levels(schema, rows.table, k), minlength=size) for k, size in sizes.items()]

    by_column = zip(*dataset.map_rows(count), strict=True)
    return {position: np.sum(parts, axis=0) for position, parts in zip(sizes, by_column, strict=True)}


def _find_missing_numbers(table: Table) -> Bools:
    """Whether each column has a NaN. A sparse table's columns are too many to keep rows for."""
    if table.sparse:
        return np.zeros(table.n_columns, bool)
    if table.matrix is not None:
        is_missing = np.isnan(table.matrix)
        return is_missing.any(axis=0) if is_missing.any() else np.zeros(table.n_columns, bool)  # far quicker
    return np.array([np.isnan(table.column(k)).any() for k in range(table.n_columns)])


def _find_levels(schema: Schema, table: Table, position: int) -> Integers:
    """Each row's category, or whether its number is missing, special or ordinary, as an index from 0."""
    column = schema.columns[position]
    values = table.column(position)
    return (values if column.is_categorical else find_codes(values, column.special_values)) + 1


def _fit_pilot(sample: Dataset, pool: ThreadPool) -> tuple[Component, ...]:
    params = _PILOT if sample.n_classes == 2 else replace(_PILOT, loss=SOFTMAX, shared_trees=True)
    recipe = PlainRecipe(params=params, stopping=StoppingRule(_PILOT_ROUNDS))
    no_constraints = Constraints.from_options(sample.schema, sample.n_classes)
    binned = sample.bin(recipe.encoding, no_constraints, np.ones(sample.n_classes), pool)
    return recipe.fit(binned, FitMonitor()).components
