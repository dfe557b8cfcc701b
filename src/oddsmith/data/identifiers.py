"""Row counters and ids, recognised by how they behave. docs/methods/leaks.md gives the reasons.

Measurements tie about half as often as they fall one step apart. Numbers that were issued in turn do not,
however they are shuffled, thinned or scaled. Such a column is called a sequence here. A ladder of doses is
one too, so the label's order along a sequence, and last its name, decide whether it is left out.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oddsmith.core.arrays import Bools, Floats, Integers, UInt64s
from oddsmith.data.label_order import LabelOrder, find_label_order
from oddsmith.data.ranks import RankedSample, scramble
from oddsmith.data.schema import CATEGORY, DATE, NUMBER, TEXT, Column

ROW_COUNTER = "a row counter"
IDENTIFIER = "an identifier"
PERSON_ID = "a person's id"

_ID_WORDS = re.compile(r"(.* )?(id|uuid|guid|key|mrn|idx|rowid|rownames?)|id .*|unnamed \d+|index|row|#")
_NUMBERING_WORDS = re.compile(r"(.* )?(no|nr|number|serial|seq)")
_PERSON_WORDS = re.compile(
    r"id|mrn|u?subjid|(.* )?(patient|pat|pt|subject|subj|person|participant|respondent|individual|child"
    r"|student|employee|customer|cust|client|borrower|applicant|member) ?(id|key|uuid|no|nr|nbr|num|number)"
)
_MEASUREMENT_WORDS = re.compile(
    r"\b(age|amount|balance|concentration|cost|date|day|depth|distance|dosage|dose|duration|height|hour|income"
    r"|length|minute|month|price|rank|salary|score|size|temperature|time|timestamp|week|weight|year)s?\b"
)
_NAMELESS = re.compile(r"(x|v|f|col|column|feature)? ?\d*")

_MIN_VALUES = 20
_MIN_VALUES_IF_NAMED = 8
_MIN_SEQUENCE_Z = 4.0
_MAX_UNIQUE_ROWS = 1.1  # to a value, in a column that has a value for each row
_MAX_ROW_SPECIFIC_ROWS = 1.005  # lower, since a few copies must not make a measurement look unique
_MAX_RESTARTS = 10
_MAX_COPIES = 20
_MAX_CHANCE_MATCHES = 5  # of a row; past this, copies cannot be seen among the chance repeats
_MAX_FIRST_GAPS = 5
_MAX_COMPARED_COLUMNS = 20
_MAX_ROWS_PER_GROUP = 50
_MAX_STRAY_TIES = 0.01  # the share of a copied id's ties that may be between different rows
_MIN_VARYING_SHARE = 0.25  # of successive ids, whose rows differ in another column
_MIN_ORDERED_SHARE = 0.9  # of the moves from row to row, that go the same way
_MAX_UNEVENNESS = 1.7  # Kolmogorov's statistic against a uniform spread, which chance exceeds once in 160
_MAX_IDS = 3  # more sequences than this are ranks, or the factors of a design
_MIN_ROWS_FOR_NO_EFFECT = 500  # with fewer, the effect of a dose could well go unseen
_MAX_TIED_CHANGES = 0.25  # how often the label changes within a recurring id, relative to between ids
_MIN_EXPECTED_CHANGES = 20
_MIN_CHANGES = 5
_MIN_PEOPLE_PER_CLASS = 3  # with fewer, keeping each one's rows together could prevent a fit


class Identifiers(NamedTuple):
    """Columns, by their positions in the table."""

    to_drop: dict[int, str]  # each with the reason
    doubtful: list[int]  # they count up as row numbers do, but the risk changes gradually along them
    recurring: list[int]  # ids of which several rows share each value
    row_specific: list[int]  # they would differ between copies of a row, whether or not they are dropped
    people: list[int]  # ids that say which person each row belongs to, where people have several rows


def find_identifiers(sample: RankedSample, has_signal: Bools, has_counts: bool = False) -> Identifiers:
    """`has_signal` flags the columns that say something of the label alone.

    With `has_counts`, the rows were repeated by their counts, so an id may be repeated any number of times.
    """
    traits = _Traits(sample, has_counts)
    to_drop = dict.fromkeys(np.flatnonzero(traits.is_category & traits.is_copied).tolist(), IDENTIFIER)
    n_sequences = int(traits.is_sequence.sum())
    others_have_signal = bool((has_signal & ~traits.is_sequence).any())
    counting = []
    for k in traits.list_suspects():
        suspect = _Suspect(sample, k, traits.is_named[k], traits.is_sequence[k], traits.is_unique[k])
        if suspect.is_id(n_sequences, others_have_signal):
            to_drop[k] = ROW_COUNTER if suspect.is_in_row_order and traits.is_sequence[k] else IDENTIFIER
        elif suspect.counts_rows:
            counting.append(k)
    # An id that was copied with its row is the best evidence of copies. Any other would hide them.
    row_specific = {k for k in [*to_drop, *counting] if not traits.is_copied[k]}
    row_specific |= set(np.flatnonzero(traits.is_row_specific).tolist())
    positions = sample.positions
    return Identifiers(
        to_drop={positions[k]: to_drop[k] for k in sorted(to_drop)},
        doubtful=[positions[k] for k in counting if traits.is_unique[k]],
        recurring=[positions[k] for k in traits.list_recurring() if k not in to_drop],
        row_specific=[positions[k] for k in sorted(row_specific)],
        people=[] if has_counts else [positions[k] for k in traits.list_people()],
    )


class _Traits:
    """Flags for all of a sample's columns at once, so that only a few need a closer look."""

    def __init__(self, sample: RankedSample, has_counts: bool) -> None:
        self._sample = sample
        self._columns = [sample.schema.columns[position] for position in sample.positions]
        self.is_category = self._flag(lambda column: column.kind == CATEGORY)
        self._is_text = self._flag(lambda column: column.kind == TEXT)
        self._is_date = self._flag(lambda column: column.kind == DATE)
        self._is_number = self._flag(lambda column: column.kind == NUMBER and not column.levels)
        self.is_named = self._flag(lambda column: sample.schema.named and _is_named_as_id(column.name))
        min_values = np.where(self.is_named & has_counts, _MIN_VALUES_IF_NAMED, _MIN_VALUES)
        self._is_varied = sample.facts.n_values >= min_values
        self.is_unique = self._is_varied & (sample.rows_per_value <= _MAX_UNIQUE_ROWS)
        self.is_sequence = self._find_sequences(is_copied=False)
        self.is_row_specific = self._find_row_specific()
        self.is_row_specific |= self._find_column_hiding_copies()
        self._hashes = sample.hash_rows(~self.is_row_specific)
        # Where only copies of whole rows repeat a value, the column is judged as if they were not there.
        self.is_copied = self._find_copied(has_counts)
        self.is_unique |= self.is_copied
        self.is_sequence = self._find_sequences(self.is_copied)

    def list_suspects(self) -> list[int]:
        """The columns of numbers that may be ids."""
        is_whole_and_unique = self.is_unique & self._sample.facts.is_whole
        flags = self._is_number & (self.is_sequence | is_whole_and_unique | (self._is_shared & self.is_named))
        return [
            k for k in np.flatnonzero(flags).tolist() if not _is_named_as_measurement(self._columns[k].name)
        ]

    def list_recurring(self) -> list[int]:
        """The columns whose values several rows share, if named as ids or if those rows share a label."""
        candidates = np.flatnonzero(
            self._is_shared & (self.is_named | _holds_one_label(self._sample))
        ).tolist()
        return [
            k
            for k in candidates
            if self.is_named[k] or _labels_agree_within_values(self._sample, k, self._hashes)
        ]

    def list_people(self) -> list[int]:
        """The shared columns that are named as a person's id."""
        if not self._sample.schema.named:
            return []
        return [
            k
            for k in np.flatnonzero(self._is_shared & ~self._is_text).tolist()
            if _PERSON_WORDS.fullmatch(_split_words(self._columns[k].name))
            and _count_values_in_rarest_class(self._sample, k) >= _MIN_PEOPLE_PER_CLASS
        ]

    @property
    def _is_shared(self) -> Bools:
        is_code = self._is_varied & self._sample.facts.is_whole & ~self._is_date
        return is_code & ~self.is_unique & (self._sample.rows_per_value <= _MAX_ROWS_PER_GROUP)

    def _flag(self, test: Callable[[Column], bool]) -> Bools:
        return np.array(list(map(test, self._columns)), bool)

    def _find_sequences(self, is_copied: Bools | bool) -> Bools:
        facts = self._sample.facts
        is_gapless = self.is_unique & (facts.n_steps == facts.n_values - 1)
        is_even = _has_too_few_ties(facts.n_neighbour_pairs, facts.n_tied_pairs)
        is_even &= np.round(self._sample.rows_per_value) <= _MAX_RESTARTS
        is_even |= is_copied & _has_too_few_ties(facts.n_steps, 0)
        return self._is_number & self._is_varied & (is_gapless | is_even)

    def _find_row_specific(self) -> Bools:
        """Columns with a new value in every row, unless they look like continuous measurements."""
        sample = self._sample
        is_new = self._is_varied & (sample.rows_per_value <= _MAX_ROW_SPECIFIC_ROWS)
        is_new &= ~self._is_text  # a copy has the same note
        found = is_new & (sample.facts.is_whole | self._is_date | self.is_sequence)
        fractional = np.flatnonzero(is_new & ~found)
        if len(fractional) <= _MAX_IDS:  # perhaps a time in seconds, or a random key
            is_repeated = self._is_varied & ~is_new & (sample.rows_per_value <= _MAX_RESTARTS)
            are_outnumbered = np.count_nonzero(is_repeated & ~sample.facts.is_whole) >= 2 * len(fractional)
            found[fractional] = [are_outnumbered or _is_in_row_order(sample.ranks[k]) for k in fractional]
        return found

    def _find_column_hiding_copies(self) -> Bools:
        """A column that alone tells copies apart, though it has ties: a short id, or the day of loading."""
        sample = self._sample
        facts = sample.facts
        is_compared = ~self.is_row_specific
        could_be_key = is_compared & self._is_varied & (facts.is_whole | self._is_date | self.is_unique)
        could_be_key &= ~self._is_text
        most_varied = np.argsort(-facts.n_values * could_be_key, kind="stable")[:_MAX_IDS]
        n_missing = len(sample.labels) - facts.n_present
        match_chances = (2 * facts.n_tied_pairs + n_missing**2) / len(sample.labels) ** 2
        found = np.zeros(len(is_compared), bool)
        for k in most_varied[could_be_key[most_varied]]:
            others = is_compared.copy()
            others[k] = False
            n_by_chance = len(sample.labels) * match_chances[others].prod()
            is_rare = n_by_chance <= _MAX_CHANCE_MATCHES * sample.rate
            if is_rare and _shows_copies(sample, others, is_compared, n_by_chance):
                found[k] = True
                break
        return found

    def _find_copied(self, has_counts: bool) -> Bools:
        """Possible ids whose values are repeated only by copies of whole rows."""
        facts = self._sample.facts
        has_few_repeats = self._is_number & (self._sample.rows_per_value <= _MAX_COPIES)
        could_be_id = (facts.is_whole | _has_too_few_ties(facts.n_steps, 0)) & (has_few_repeats | has_counts)
        n_ties = facts.n_present - facts.n_values
        found = (could_be_id | self.is_named) & self._is_varied & ~self._is_date & (n_ties > 0)
        found &= ~self.is_row_specific
        if found.any():
            found &= len(np.unique(self._hashes)) - facts.n_values <= _MAX_STRAY_TIES * n_ties
        found[found] = list(map(self._do_others_vary, np.flatnonzero(found).tolist()))
        return found

    def _do_others_vary(self, k: int) -> bool:
        """If not, the column may be the table's one real measurement, which the others follow from."""
        ranks = self._sample.ranks
        _, rows = np.unique(ranks[k], return_index=True)
        others = np.setdiff1d(np.flatnonzero(~self.is_row_specific), k)[:_MAX_COMPARED_COLUMNS]
        return bool(np.diff(ranks[others][:, rows]).any(axis=0).mean() >= _MIN_VARYING_SHARE)


class _Suspect:
    """A column of numbers that may be an id."""

    def __init__(self, sample: RankedSample, k: int, is_named: bool, is_sequence: bool, is_unique: bool):
        self._is_named = is_named
        self._is_sequence = is_sequence
        self._is_unique = is_unique
        self._is_whole = sample.facts.is_whole[k]
        self._is_nameless = _NAMELESS.fullmatch(_split_words(sample.schema.columns[sample.positions[k]].name))
        self._step = sample.facts.steps[k]
        values = sample.get_values(k)
        # Each value counts once for each label, so that copies and one patient's visits add no evidence.
        pairs = sample.ranks[k].astype(np.int64) * (int(sample.labels.max()) + 1) + sample.labels
        _, rows = np.unique(pairs, return_index=True)
        rows = rows[np.isfinite(values[rows])]
        self._ordered = values[rows]
        self._labels = sample.labels[rows]
        self._values = values[np.isfinite(values)]
        self.is_in_row_order = _is_in_row_order(values[np.sort(rows)] if is_unique else self._values)
        typical_gap = np.ptp(self._ordered) / max(sample.facts.n_values[k] - 1, 1)
        latest_start = 1 + _MAX_FIRST_GAPS * (typical_gap - 1)  # a subsample may lack the first rows
        self._is_from_start = self._step == 1 and 0 <= self._ordered[0] <= latest_start
        self.counts_rows = is_sequence and self._is_whole and self.is_in_row_order and self._is_from_start

    def is_id(self, n_sequences: int, others_have_signal: bool) -> bool:
        """The rows of the table in docs/methods/leaks.md, in turn."""
        is_spread_evenly = self._is_whole and _is_spread_evenly(self._ordered)
        if not (self._is_named or self._is_sequence or (is_spread_evenly and self.is_in_row_order)):
            return False
        order = find_label_order(self._labels)
        if not self._is_unique:
            if order is LabelOrder.BLOCKS:
                return self._is_whole and (self._is_named or self._is_from_start or self.is_in_row_order)
            return self.counts_rows and (self._is_named or order is LabelOrder.UNRELATED)
        if self._is_named:
            return self._is_sequence or is_spread_evenly or order is not LabelOrder.GRADUAL
        if order is LabelOrder.BLOCKS:
            return self._is_whole or others_have_signal or _is_standardised(self._values)
        if order is LabelOrder.UNRELATED:
            is_telling = self._step == 1 or len(self._labels) >= _MIN_ROWS_FOR_NO_EFFECT
            return self._is_sequence and self._is_whole and is_telling and n_sequences <= _MAX_IDS
        return self.counts_rows and bool(self._is_nameless)


def _has_too_few_ties(n_neighbour_pairs: Integers, n_tied_pairs: Integers | int) -> Bools:
    """Of the pairs of measurements that are at most one step apart, a third are tied."""
    deviation = np.sqrt(2 * np.maximum(n_neighbour_pairs + n_tied_pairs, 1))
    return n_neighbour_pairs - 2 * n_tied_pairs >= _MIN_SEQUENCE_Z * deviation


def _shows_copies(sample: RankedSample, fewer: Bools, compared: Bools, n_by_chance: float) -> bool:
    """Whether rows that differ in the `compared` columns are equal in `fewer`, and in their labels.

    `n_by_chance` is how many rows would match a typical one if those columns were independent.
    """
    hashes = sample.hash_rows(fewer)
    n_repeats = len(hashes) - len(np.unique(hashes))
    if n_repeats < _MIN_EXPECTED_CHANGES:
        return False
    if n_repeats < 2 * (len(hashes) - len(np.unique(sample.hash_rows(compared)))):
        return False
    n_same_label = _count_matches(hashes)
    n_any_label = _count_matches(hashes - sample.labels.astype(np.uint64))
    if n_any_label.mean() < 2 * n_by_chance:
        return False
    is_matched = n_any_label > 0
    disagreement = 1 - n_same_label[is_matched] / n_any_label[is_matched]
    by_chance = (1 - np.bincount(sample.labels) / len(hashes))[sample.labels[is_matched]].sum()
    return bool(by_chance >= _MIN_EXPECTED_CHANGES and disagreement.sum() <= _MAX_TIED_CHANGES * by_chance)


def _count_values_in_rarest_class(sample: RankedSample, k: int) -> int:
    labels, _ = np.unique([sample.labels, sample.ranks[k]], axis=1)
    return int(np.unique(labels, return_counts=True)[1].min())


def _count_matches(hashes: UInt64s) -> Integers:
    """How many other rows have each row's hash."""
    _, indices, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[indices] - 1


def _holds_one_label(sample: RankedSample) -> Bools:
    """Whether the label changes far less often between equal values than between neighbouring ones."""
    facts = sample.facts
    expected = (facts.n_present - facts.n_values) * facts.n_other_changes / np.maximum(facts.n_values - 1, 1)
    return (expected >= _MIN_EXPECTED_CHANGES) & (facts.n_tied_changes <= _MAX_TIED_CHANGES * expected)


def _labels_agree_within_values(sample: RankedSample, k: int, hashes: UInt64s) -> bool:
    """`_holds_one_label` for one column, with copies of a row counted once."""
    _, rows = np.unique(scramble(hashes), return_index=True)  # in random order, even in a grid
    rows = rows[np.argsort(sample.ranks[k, rows], kind="stable")]
    is_tied = np.diff(sample.ranks[k, rows]) == 0
    changes = np.diff(sample.labels[rows]) != 0
    if changes[~is_tied].sum() < _MIN_CHANGES:  # as at the threshold of a measurement
        return False
    expected = is_tied.sum() * changes[~is_tied].mean()
    return bool(expected >= _MIN_EXPECTED_CHANGES and changes[is_tied].sum() <= _MAX_TIED_CHANGES * expected)


def _is_in_row_order(values: Floats | Integers) -> bool:
    moves = np.diff(values)
    return bool(max((moves > 0).sum(), (moves < 0).sum()) >= _MIN_ORDERED_SHARE * len(moves))


def _is_spread_evenly(ordered: Floats) -> bool:
    distance = np.abs((ordered - ordered[0]) / np.ptp(ordered) - np.linspace(0, 1, len(ordered))).max()
    return bool(distance * len(ordered) ** 0.5 <= _MAX_UNEVENNESS)


def _is_standardised(values: Floats) -> bool:
    return bool(np.allclose([values.mean(), values.std()], [0, 1], atol=0.1))


def _split_words(name: str) -> str:
    """For example, PatientID gives "patient id"."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def _is_named_as_id(name: str) -> bool:
    words = _split_words(name)
    is_numbering = _NUMBERING_WORDS.fullmatch(words) and not _MEASUREMENT_WORDS.search(words)
    return bool(_ID_WORDS.fullmatch(words) or is_numbering)


def _is_named_as_measurement(name: str) -> bool:
    return bool(_MEASUREMENT_WORDS.search(_split_words(name))) and not _is_named_as_id(name)
