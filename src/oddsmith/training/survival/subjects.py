"""From the arguments of `fit` to `Subjects`: a dataset with a row for each, and their follow-up."""

from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.follow_up import (
    ANY_CAUSE,
    CENSORED,
    FollowUpLike,
    as_follow_up,
    check_not_swapped,
    factorize_events,
    find_fields,
)
from oddsmith.core.inputs import as_vector
from oddsmith.core.rows import RowMetadata
from oddsmith.data.duplicates import check_duplicates
from oddsmith.data.frame import TableLike, as_frame
from oddsmith.data.table import Table
from oddsmith.engine.bins.edges import sample_rows_evenly
from oddsmith.engine.jit.threads import Item
from oddsmith.errors import InputError
from oddsmith.training.blas import on_one_blas_thread
from oddsmith.training.dataset import LabelledRows
from oddsmith.training.in_memory import InMemoryDataset
from oddsmith.training.inputs import check_dataset, collect_vectors, is_partitioned, split_partitions
from oddsmith.training.intake import IntakeOptions
from oddsmith.training.local_folds import choose_class_rates
from oddsmith.training.metadata import RawMetadata, Vectors, check_target_given, explain_no_rows
from oddsmith.training.partitioned.dataset import PartitionedDataset
from oddsmith.training.partitioned.metadata import naming_partition
from oddsmith.training.partitioned.partitions import LocalPartitions, Partitions, find_order_statistics
from oddsmith.training.survival.baseline import Spells
from oddsmith.training.survival.mistakes import refuse_outcome_among_inputs

_ROWS_FOR_MISTAKES = 2000


@dataclass(frozen=True)
class Subjects:
    """The labels of `dataset` serve only to screen its columns. In memory, `spells` has one partition."""

    dataset: InMemoryDataset | PartitionedDataset
    causes: Array
    spells: Partitions[Spells]

    @property
    def metadata(self) -> Partitions[RowMetadata]:
        metadata = self.dataset.metadata
        return _as_one_partition(metadata) if isinstance(metadata, RowMetadata) else metadata

    @property
    def tables(self) -> Partitions[Table]:
        table = self.dataset.table
        return _as_one_partition(table) if isinstance(table, Table) else table.parts

    def merge_causes(self) -> "Subjects":
        return Subjects(self.dataset, np.array([ANY_CAUSE]), self.spells.map(Spells.merge_causes))

    def take(self, rows: Integers | slice) -> tuple[LabelledRows, Spells]:
        """Fetch some subjects, given in rising order. Their labels are their causes."""
        located = [rows] if isinstance(self.dataset, InMemoryDataset) else self.dataset.table.locate(rows)
        parts = self.spells.map(Spells.take, located).gather()
        spells = Spells(*map(np.concatenate, zip(*parts, strict=True)))
        table, metadata = self.dataset.take(rows)
        return LabelledRows(table, replace(metadata, labels=spells.causes)), spells

    def sample(self, max_rows: int) -> tuple[LabelledRows, Spells]:
        return self.take(sample_rows_evenly(self.dataset.n_rows, max_rows))


@on_one_blas_thread
def read_subjects(
    X: TableLike,
    y: FollowUpLike,
    sample_weight: ArrayLike | None,
    groups: ArrayLike | None,
    time: ArrayLike | None,
    n_jobs: int | None,
    options: IntakeOptions,
) -> Subjects:
    """Check the arguments of `fit`, and type and screen the columns as a classifier does."""
    check_duplicates(options.duplicates)
    check_target_given(y)
    if is_partitioned(X) and isinstance(y, list | tuple) and all(isinstance(name, str) for name in y):
        y = {name: name for name in y}
    fields = dict(find_fields(y))
    vectors = collect_vectors(fields.pop("event"), sample_weight=sample_weight, groups=groups, time=time)
    given = frozenset(vectors)
    dataset: Any  # in memory or in partitions
    if is_partitioned(X):
        tables, parts = split_partitions(X, vectors | fields, n_jobs)
        causes, spells, parts = _read_follow_up(parts, given)
        dataset = PartitionedDataset.from_partitions(tables, parts, given, options)
    else:
        frame = as_frame(X)
        as_vector(vectors["y"], "y", frame.n_rows)
        causes, spells, parts = _read_follow_up(_as_one_partition(vectors | fields), given)
        dataset = InMemoryDataset.from_table(frame, parts.gather()[0], None, options, like=None)

    rows = dataset.draw_rows(choose_class_rates(dataset.class_counts, _ROWS_FOR_MISTAKES))
    refuse_outcome_among_inputs(dataset.schema, *Subjects(dataset, causes, spells).take(rows))
    return Subjects(check_dataset(dataset, options).with_duplicates_grouped(), causes, spells)


def _as_one_partition(item: Item) -> Partitions[Item]:
    return LocalPartitions([item].__getitem__, n_items=1, n_threads=1)


def _read_follow_up(
    parts: Partitions[Vectors], given: frozenset[str]
) -> tuple[Array, Partitions[Spells], Partitions[Vectors]]:
    """The causes, the spells of the subjects whose weight is above 0, and the vectors for a dataset."""
    raw = parts.map(partial(_check_partition, len(parts)), range(len(parts))).persist()
    found = [labels for labels in raw.map(attrgetter("event_labels")).gather() if len(labels)]
    if not found:
        raise explain_no_rows(given)
    labels, _ = factorize_events(np.concatenate(found))
    coding = as_follow_up({"event": labels, "duration": np.zeros(len(labels))})
    if not len(coding.causes):
        raise InputError("y's event is 0 in every row, so there is nothing to learn; give some with an event")
    shortest = raw.map(lambda part: np.unique(part.exits)[:3]).gather()  # enough to tell flags from times
    check_not_swapped(coding.causes, np.concatenate(shortest))
    spells = raw.map(partial(_make_spells, labels, coding.events)).persist()

    # Screening needs two classes. Those with an event are one; or, if nobody was censored, the earlier half.
    last_early = np.inf
    if CENSORED not in coding.events:
        last_early = _find_middle_time(spells)
    return coding.causes, spells, parts.map(partial(_label, labels, coding.events, last_early), raw)


class _RawPartition(NamedTuple):
    """Each row's follow-up, including the rows of weight 0."""

    event_labels: Array  # the distinct ones
    event_codes: Integers  # positions among those
    entries: Floats
    exits: Floats
    kept_rows: Integers | slice


def _check_partition(n_partitions: int, vectors: Vectors, partition: int) -> _RawPartition:
    with naming_partition(partition) if n_partitions > 1 else nullcontext():
        raw = RawMetadata(vectors, len(vectors["y"]))
        labels, codes = factorize_events(raw["y"])
        # The events are coded later, since one partition may lack some of their labels.
        times = {name: raw[name] for name in ("duration", "entry") if name in vectors}
        follow_up = as_follow_up({"event": np.zeros(len(codes), np.int8), **times})
    entries = np.zeros(len(codes)) if follow_up.entries is None else follow_up.entries
    return _RawPartition(labels, codes, entries, follow_up.durations, raw.kept_rows)


def _encode_events(labels: Array, numbers: Integers, raw: _RawPartition) -> Integers:
    if not len(raw.event_labels):  # an empty partition's type may be only Dask's guess
        return np.zeros(0, np.int8)
    return numbers.astype(np.int8)[np.searchsorted(labels, raw.event_labels)][raw.event_codes]


def _make_spells(labels: Array, numbers: Integers, raw: _RawPartition) -> Spells:
    return Spells(_encode_events(labels, numbers, raw), raw.entries, raw.exits).take(raw.kept_rows)


def _find_middle_time(spells: Partitions[Spells]) -> float:
    """A time by which some subjects have left, about half if ties allow it, but not all."""
    exits = spells.map(attrgetter("exits"))
    n_subjects = exits.map(len).combine(np.add)
    first, middle, last = find_order_statistics(exits, [0, n_subjects // 2, n_subjects - 1])
    if first == last:
        raise InputError(
            "everyone has an event at the same time, so there is no time to model; check y's duration, "
            "or fit CalibratedBoostingClassifier on the causes"
        )
    return float(min(middle, np.nextafter(last, -np.inf)))


def _label(
    labels: Array, numbers: Integers, last_early: float, vectors: Vectors, raw: _RawPartition
) -> Vectors:
    if not len(raw.exits):  # every row has a weight of 0
        return vectors
    return vectors | {"y": (_encode_events(labels, numbers, raw) != CENSORED) & (raw.exits <= last_early)}
