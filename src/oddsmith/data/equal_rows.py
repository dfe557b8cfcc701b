"""Sets of equal rows, and the three signs that they are copies. docs/methods/leaks.md explains each."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Bools, Floats, Integers, UInt64s
from oddsmith.core.rows import chunk_slices
from oddsmith.data.ranks import scramble

MAX_JUDGED_ROWS = 100_000  # of a larger table, a sample is judged
MIN_NOTABLE_FACTOR = 4 / 3  # from this copy factor on, the user is warned of what was assumed

_MAX_EXPECTED_MATCHES = 0.1  # a repeated row is a copy if chance would give it fewer matches than this
# With this many distinct rows there is enough to learn from, so doubtful rows are safer taken for copies.
_MANY_DISTINCT_ROWS = 100
_MAX_EXPECTED_DISTINCT_MATCHES = 0.5
_MAX_DISAGREEMENT = 0.25  # sets of copies whose labels differ, as a fraction of what chance would give
_MAX_SENTINELS = 10  # values such as 99.9, which do repeat among continuous measurements
# A row that chance matches more often than this is too common to be memorised, or to be held out whole.
_MAX_RARE_MATCHES = 10
_MAX_DOUBTFUL_MATCHES = 50  # past this, there is no doubt to warn of either
_MIN_SETS = 20
_MIN_EXCESS = 0.25  # in the log of the set sizes, of an oversampled class over another
_MIN_Z = 4.0
_MAX_SINGLES_RATIO = 0.5  # the share of rows that are alone, in an oversampled class relative to another
_MIN_MULTIPLES_FRACTION = 0.95
_MIN_SETS_PER_CLASS = 3  # with fewer, folds within folds could not be made


class _Matches(NamedTuple):
    """How often the rare rows of one class are matched."""

    n_sets: int
    n_singles: int  # rows with no match
    single_share: float
    excess: float  # the mean log ratio of the size of a row's set to what independent columns would give
    variance: float  # of that mean

    def exceed(self, other: "_Matches") -> bool:
        if self.single_share > _MAX_SINGLES_RATIO * other.single_share:
            return False
        expected_singles = self.n_sets * other.single_share  # each set came from one row at least
        shortfall = expected_singles - self.n_singles
        if shortfall > max(_MIN_Z * expected_singles**0.5, _MAX_SINGLES_RATIO * expected_singles):
            return True
        return self.excess - other.excess > max(_MIN_EXCESS, _MIN_Z * (self.variance + other.variance) ** 0.5)


class EqualRows:
    """The sets of equal rows in a sample. Arrays and flags have an entry for each set."""

    def __init__(
        self, columns: Iterable[Array], labels: Integers, hashes: UInt64s, n_table_rows: int
    ) -> None:
        found = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
        self.hashes, first, sets, self.sizes = found
        self.is_whole = is_drawn(n_table_rows, self.hashes)  # the sample has all of the set's rows
        self.is_repeated = self.is_whole & (self.sizes > 1)
        # A part is a set's rows of one class. Only whole sets have parts.
        n_classes = int(labels.max()) + 1
        keys = sets * n_classes + labels
        parts, self._part_sizes = np.unique(keys[self.is_whole[sets]], return_counts=True)
        self._part_sets, self._part_labels = np.divmod(parts, n_classes)
        self._is_mixed = np.bincount(sets, labels != labels[first][sets]) > 0
        self._all_sets = sets
        self._all_labels = labels
        self._class_counts = np.bincount(self._part_labels, self._part_sizes, n_classes)
        self._prevalence = (self._class_counts / self._class_counts.sum())[labels[first]]
        self._n_table_rows = n_table_rows
        self._n_distinct = self.is_whole.sum() * n_table_rows / self._class_counts.sum()
        # The log of the chance that another distinct row, or another row, matches if columns are independent.
        chances = sum(self._compute_log_chances(column[first]) for column in columns)
        self._distinct_chance, row_chance = np.exp(chances)
        self.expected_matches = n_table_rows * row_chance

    def _compute_log_chances(self, column: Array) -> Floats:
        _, indices, counts = np.unique(column, return_inverse=True, return_counts=True)
        shares = np.array([counts / len(column), np.bincount(indices, self.sizes) / self.sizes.sum()])
        log_chances = np.log(shares)[:, indices]
        # A unique fraction in a column of mostly unique values is a measurement, which chance never repeats.
        is_unique_fraction = (counts[indices] == 1) & (column != np.floor(column))
        is_continuous = is_unique_fraction & (2 * len(counts) >= len(column))
        if (is_continuous & self.is_repeated).sum() > _MAX_SENTINELS:
            log_chances[0, is_continuous] = -np.inf
        return log_chances

    def find_unlikely(self) -> Bools:
        """Rows that chance would not repeat, if the labels of their repeats agree."""
        is_unlikely = self._distinct_chance * self._n_table_rows < _MAX_EXPECTED_MATCHES
        if self._n_distinct >= _MANY_DISTINCT_ROWS:
            is_unlikely |= self._distinct_chance * self._n_distinct < _MAX_EXPECTED_DISTINCT_MATCHES
        is_unlikely &= self._labels_agree(is_unlikely & self.is_repeated)
        # A very common row with mixed labels, such as one of nothing but zeros, is no copy.
        return is_unlikely & ~(self._is_mixed & (self.expected_matches > _MAX_RARE_MATCHES))

    def find_oversampled(self) -> Bools:
        """The rare rows, if those of one class are matched far more than those of another.

        Matches of any label count. So the way that the label depends on the columns cannot give this sign.
        """
        is_rare = self.expected_matches <= _MAX_RARE_MATCHES
        is_used = is_rare[self._part_sets]
        classes = np.flatnonzero(np.bincount(self._part_labels[is_used]) >= _MIN_SETS)
        matches = [self._count_matches(is_used & (self._part_labels == label)) for label in classes]
        references = sorted(matches, key=lambda each: each.excess)[:1]
        references += sorted(matches, key=lambda each: each.single_share)[-1:]
        return is_rare & any(each.exceed(reference) for each in matches for reference in references)

    def _count_matches(self, parts: Bools) -> _Matches:
        sets = self._part_sets[parts]
        shares = self._part_sizes[parts] / self._part_sizes[parts].sum()
        excess = np.log(self.sizes[sets] / (1 + self.expected_matches[sets]))
        mean = shares @ excess
        is_single = self.sizes[sets] == 1
        variance = ((shares * (excess - mean)) ** 2).sum()
        return _Matches(len(sets), int(is_single.sum()), float(shares @ is_single), float(mean), variance)

    def find_multiplied(self) -> Bools:
        """The rare rows, if nearly every row of some class occurs a multiple of some number of times."""
        for label in np.flatnonzero(np.bincount(self._part_labels) >= _MIN_SETS):
            sizes = self._part_sizes[self._part_labels == label]
            factor = int(np.quantile(sizes, 1 - _MIN_MULTIPLES_FRACTION, method="lower"))
            if factor < 2 or (sizes % factor == 0).mean() < _MIN_MULTIPLES_FRACTION:
                continue
            # A balanced design repeats each row equally often, where a sample would have met some twice.
            if np.ptp(self.sizes[self.is_whole]) or np.median(self.expected_matches) < factor / _MIN_SETS:
                return self.expected_matches <= _MAX_RARE_MATCHES * factor / 2
        return np.zeros(len(self.sizes), bool)

    def _labels_agree(self, flags: Bools) -> bool:
        """Whether the flagged sets have mixed labels far less often than chance would give."""
        by_chance = 1 - self._prevalence[flags] ** (self.sizes[flags] - 1)
        return bool(self._is_mixed[flags].sum() < _MAX_DISAGREEMENT * by_chance.sum())

    def spare_small_classes(self, is_grouped: Bools) -> Bools:
        """Leave a class's rows ungrouped if its groups would be too few to split."""
        keys = np.where(is_grouped[self._all_sets], self._all_sets, -1 - np.arange(len(self._all_sets)))
        n_classes = len(self._class_counts)
        n_groups = np.bincount(np.unique(keys * n_classes + self._all_labels) % n_classes)
        is_small = (n_groups < _MIN_SETS_PER_CLASS)[self._all_labels]
        return is_grouped & (np.bincount(self._all_sets, is_small) == 0)

    def could_hide_copies(self) -> bool:
        """Whether many repeats that chance could explain have a lesser sign of copies.

        One sign is that their labels agree. The other is classes of exactly one size, as oversampling makes.
        """
        flags = self.is_repeated & (self.expected_matches <= _MAX_DOUBTFUL_MATCHES)
        if flags.sum() < _MIN_SETS or self.compute_copy_factor(flags) < MIN_NOTABLE_FACTOR:
            return False
        return self._labels_agree(flags) or bool(np.ptp(self._class_counts) == 0)

    def compute_copy_factor(self, flags: Bools) -> float:
        """`DuplicateDecision.copy_factor`, if the flagged sets are copies."""
        is_commonest = self._part_labels == self._class_counts.argmax()
        n_originals = np.where(flags[self._part_sets], 1, self._part_sizes)
        n_rows = np.bincount(is_commonest, self._part_sizes)
        return float((n_rows / np.maximum(np.bincount(is_commonest, n_originals), 1)).max())


def is_drawn(n_table_rows: int, keys: UInt64s) -> Bools:
    """Flag the keys that fall in a sample of half `MAX_JUDGED_ROWS`. Of a smaller table, all do."""
    if n_table_rows <= MAX_JUDGED_ROWS:
        return np.ones(len(keys), bool)
    limit = np.uint64(2**64 * MAX_JUDGED_ROWS // (2 * n_table_rows))
    return np.concatenate([scramble(keys[rows]) < limit for rows in chunk_slices(max(len(keys), 1))])
