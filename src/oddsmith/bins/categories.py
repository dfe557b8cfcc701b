"""Features made from categories: the category itself, its class rates and its frequency.

A row's class rates never include its own label. Rows are dealt into blocks, at random or by time, and each
block is described by those before it. All the other blocks would not do: their rate is low just when the
block's own is high, and trees learn to read that.
"""

from dataclasses import dataclass

import numpy as np

from oddsmith.bins.binning import Encoding, pair_keys
from oddsmith.bins.codes import MOST_BINS, UNKNOWN
from oddsmith.inputs import Array, Floats
from oddsmith.table.schema import Column, Table

_RATE_BINS = 63
_FREQUENCY_BINS = 31
_MOST_RATES = 8  # of the commonest classes
_ENOUGH_STRANGERS = 20  # rows of one-off categories, from which trees can learn what a new one means


@dataclass(frozen=True)
class Plan:
    """How much to make of a table's columns."""

    bins: int = MOST_BINS
    own_splits_up_to: int = 32  # categories, for splits of one against the rest
    rates_from: int = 25  # categories
    frequency_from: int = 16
    smoothing: float = 6.0  # rows' worth of the base rate in every class rate
    paired_columns: int = 0  # the category columns with most levels, whose pairs get class rates
    most_pairs: int = 0  # counting each class's rate
    contrasts: int = 0


@dataclass(frozen=True)
class Evidence:
    """The labels that encodings may learn from."""

    weights: Floats  # zero for held-out rows
    events: Floats  # (rates, rows): the weight where the row is of that rate's class
    blocks: Array
    block_count: int

    @classmethod
    def of(cls, labels: Array, rated: Array, weights: Floats, blocks: Array) -> "Evidence":
        weights = np.round(weights * 2.0**16) * 2.0**-16  # so that sums are exact in any order
        count = int(blocks.max()) + 1
        blocks = np.where(weights > 0, blocks, count)  # held-out rows form a last block, which sees all
        return cls(weights, (labels == rated[:, None]) * weights, blocks, count + 1)


def rated_classes(labels: Array) -> Array:
    counts = np.bincount(labels)
    return np.array([1]) if len(counts) == 2 else np.sort(np.argsort(-counts, kind="stable")[:_MOST_RATES])


@dataclass(frozen=True)
class Encoder:
    """Makes the features of one column or pair. `entries` places each training row in an `Encoding`."""

    columns: tuple[int, ...]
    entries: Array
    sizes: Array  # the rows in each entry
    keys: Array
    own_splits: bool
    rates: int
    frequency: bool
    smoothing: float

    @classmethod
    def for_column(cls, table: Table, position: int, column: Column, rates: int, plan: Plan) -> "Encoder":
        count = len(column.categories) + 2
        entries = table.column(position).astype(np.intp) % count
        sizes = np.bincount(entries, minlength=count)
        levels = int(np.count_nonzero(sizes))
        wanted = (
            levels <= plan.own_splits_up_to,
            rates * (levels >= plan.rates_from),
            levels >= plan.frequency_from,
        )
        return cls((position,), entries, sizes, np.zeros(0, np.int64), *wanted, plan.smoothing)

    @classmethod
    def for_pair(cls, table: Table, columns: tuple[int, int], rates: int, plan: Plan) -> "Encoder":
        keys, entries = np.unique(pair_keys(*map(table.column, columns)), return_inverse=True)
        sizes = np.bincount(entries, minlength=len(keys) + 1)
        return cls(
            columns, entries, sizes, keys, False, rates, len(keys) >= plan.frequency_from, plan.smoothing
        )

    @property
    def levels(self) -> int:
        return int(np.count_nonzero(self.sizes))

    @property
    def bins(self) -> list[int]:
        own = [len(self.sizes) + 1] * self.own_splits
        return own + [_RATE_BINS + 1] * self.rates + [_FREQUENCY_BINS + 1] * self.frequency

    @property
    def ordered(self) -> list[bool]:
        return [False] * self.own_splits + [True] * (self.rates + self.frequency)

    def write(self, evidence: Evidence, codes: Array) -> None:
        """Write the training rows' codes, each from what its block may see."""
        rows, size = len(self.entries), len(self.sizes)
        if self.own_splits:
            codes[0, :rows] = self.entries + 1
        if not (self.rates or self.frequency):
            return
        cells = evidence.blocks * size + self.entries
        sums = (
            np.bincount(cells, values, evidence.block_count * size).reshape(-1, size)
            for values in [evidence.weights, *evidence.events[: self.rates]]
        )
        visible = (own.cumsum(axis=0) - own for own in sums)
        if evidence.block_count * size < rows:  # code whichever is smaller: the table, or the rows
            features = [
                line.take(cells) for line in self._code([(v, v.sum(axis=1)[:, None]) for v in visible])
            ]
        else:
            features = self._code([(v.take(cells), v.sum(axis=1)[evidence.blocks]) for v in visible])
        codes[int(self.own_splits) :, :rows] = features

    def freeze(self, evidence: Evidence) -> Encoding:
        """The codes for new rows, which see every training row."""
        size, wanted = len(self.sizes), [evidence.weights, *evidence.events[: self.rates]]
        sums = [np.bincount(self.entries, values, size) for values in wanted]
        own = [np.arange(1, size + 1, dtype=np.uint8)] if self.own_splits else []
        codes = np.array(own + self._code([(each, each.sum()) for each in sums]))
        learnt = not self.own_splits and np.count_nonzero(self.sizes == 1) >= _ENOUGH_STRANGERS
        if len(self.columns) == 1 and not learnt:
            codes[:, sums[0] == 0] = UNKNOWN
        return Encoding(self.columns, self.keys, codes)

    def _code(self, sums: list[tuple[Floats, Floats]]) -> list[Array]:
        """Rate and frequency codes, from (an entry's sum, the whole sum) of weights and of each event."""
        (weight, all_weight), *events = sums
        features = []
        for event, all_events in events:
            base = (all_events + 0.5) / (all_weight + 1)
            odds_ratio = (event / base + self.smoothing) / ((weight - event) / (1 - base) + self.smoothing)
            root = np.sqrt(odds_ratio)
            features.append(1 + root / (1 + root) * _RATE_BINS)
        if self.frequency:
            rows = len(self.entries)
            share = np.log1p(weight * (rows / np.maximum(all_weight, 1))) / np.log1p(rows + 1)
            features.append(1 + share * _FREQUENCY_BINS)
        return [feature.astype(np.uint8) for feature in features]
