"""Columns and times that give the follow-up away, and so were not known when it began."""

import numpy as np

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.follow_up import CENSORED, FollowUp
from oddsmith.errors import InputError

_MIN_ROWS = 20  # fewer could agree by chance
_MIN_VALUES = 10  # a column with fewer may just split the early from the late
_MIN_NEAR_COPY_CORRELATION = 0.98  # of ranks
_MIN_EQUAL_SHARE = 0.25  # of the events
_MIN_EQUAL_VALUES = 20
_MAX_TERMS = 100
_N_EARLIEST = 40
_MIN_OUTLASTING_SHARE = 0.25  # so many others outlast all the earliest with a chance of about 1 in 100,000
_EARLY_SHARE = 0.2
_MIN_EARLY_CORRELATION = 0.1


def check_start_time(time: Floats, follow_up: FollowUp) -> None:
    """Refuse a `time` that is the length or the end of each subject's follow-up, and not its start."""
    if repeats_duration(time, follow_up):
        raise InputError(
            "time is the follow-up time, which belongs in y as duration. time is for the date on which each "
            "subject's follow-up began; give that, or leave it out"
        )
    if _is_end_date(time, follow_up):
        raise InputError(
            "time seems to be the date on which follow-up ended, since the earliest rows all have short "
            "durations. That would bias the risks; give the date on which it began, or leave time out"
        )


def repeats_duration(values: Floats, follow_up: FollowUp) -> bool:
    """Whether the values are the duration, or the time since entry, in other units or nearly so."""
    present = np.flatnonzero(~np.isnan(values))
    if len(present) < _MIN_ROWS:
        return False
    values = values[present]
    follow_up = follow_up.take(present)
    followed = _count_time_at_risk(follow_up)
    if _rises_with(values, follow_up.durations) or _rises_with(values, followed):
        return True
    is_censored = follow_up.events == CENSORED
    if _is_last_contact(values[is_censored], followed[is_censored]):
        return True
    # A loan's term says when it is repaid or censored, so a near copy must hold for every cause.
    by_cause = [follow_up.events == cause for cause in np.setdiff1d(follow_up.events, CENSORED)]
    return bool(by_cause) and all(
        _is_near_copy(values[rows], followed[rows]) or _often_equals(values[rows], followed[rows])
        for rows in by_cause
    )


def _rises_with(values: Floats, times: Floats) -> bool:
    """Whether the values never fall as the times rise."""
    n_times = len(np.unique(times))
    if n_times < 2:
        return False
    rounded = (times / times.max()).astype(np.float32)  # so that rounding errors break no ties
    rises = np.diff(values[np.lexsort((values, rounded))])
    return bool((rises >= 0).all() and np.count_nonzero(rises) + 1 >= min(_MIN_VALUES, n_times))


def _often_equals(values: Floats, times: Floats) -> bool:
    """As the time to death often equals the time to relapse or death."""
    equal = values[values == times]
    return len(equal) >= _MIN_EQUAL_SHARE * len(times) and len(np.unique(equal)) >= _MIN_EQUAL_VALUES


def _is_last_contact(values: Floats, censored_times: Floats) -> bool:
    """The time to any other event equals the censored subjects' durations. Loans' terms have fewer values."""
    equal = values[values == censored_times]
    n_needed = np.clip(len(equal) / 2, _MIN_EQUAL_VALUES, _MAX_TERMS)
    return bool(2 * len(equal) >= len(values) and len(np.unique(equal)) >= n_needed)


def _is_near_copy(values: Floats, times: Floats) -> bool:
    if len(values) < _MIN_ROWS or len(np.unique(values)) < _MIN_VALUES:
        return False
    return abs(_correlate_ranks(values, times)) >= _MIN_NEAR_COPY_CORRELATION


def _is_end_date(time: Floats, follow_up: FollowUp) -> bool:
    """A follow-up that ended soon after the study began must be short. One that began then need not be."""
    if len(time) <= _N_EARLIEST:
        return False
    followed = _count_time_at_risk(follow_up)
    is_earliest = time <= np.sort(time)[_N_EARLIEST - 1]
    if np.mean(followed > followed[is_earliest].max()) < _MIN_OUTLASTING_SHARE:
        return False
    # The first loans may just have had shorter terms. After end dates, the durations grow from the start.
    is_early = time <= np.quantile(time, _EARLY_SHARE)
    return _correlate_ranks(time[is_early], followed[is_early]) > _MIN_EARLY_CORRELATION


def _correlate_ranks(first: Floats, second: Floats) -> float:
    from scipy.stats import rankdata  # it is slow to import, and plain labels do not need it

    if first.min() == first.max() or second.min() == second.max():
        return 0.0
    return float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])


def repeats_event(values: Floats, causes: Integers) -> bool:
    """Whether the values are the causes under other names, or say just who was censored."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(values) < _MIN_ROWS or not 1 < len(distinct) <= causes.max() + 1:
        return False
    return _is_renaming(codes, causes) or _is_renaming(codes, causes > 0)


def _is_renaming(first: Array, second: Array) -> bool:
    n_pairs = len(np.unique(np.column_stack([first, second]), axis=0))
    return n_pairs == len(np.unique(first)) == len(np.unique(second))


def _count_time_at_risk(follow_up: FollowUp) -> Floats:
    return follow_up.durations if follow_up.entries is None else follow_up.durations - follow_up.entries
