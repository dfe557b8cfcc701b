"""Follow-up: for how long each subject was observed, and whether an event ended that."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from typing import Any, Final, Self

import numpy as np

from oddsmith.core.arrays import Array, Bools, Floats, Integers, RowIndex
from oddsmith.core.inputs import as_floats, as_vector, check_same_index, column_names, factorize, is_missing
from oddsmith.errors import InputError, listed

CENSORED: Final = 0
ANY_CAUSE: Final = "any"

_CENSORED_WORDS = frozenset({"0", "censored", "censor", "alive", "no", "none", "no event", "false"})
MAX_CAUSES = 32  # more distinct values than this are durations or ids
_MAX_NAMED_ROWS = 5
_EVENT_ADVICE = (
    "give 0 if censored, and otherwise 1, or the number or name of the cause. If event and duration are "
    "swapped, swap them back"
)

FollowUpLike = Any  # a data frame, a dict of columns, or a structured array
Fields = Mapping[str, Any]


@dataclass(frozen=True)
class FollowUp:
    """Checked follow-up. A subject is at risk after their `entry`, up to and including their `duration`."""

    causes: Array  # the sorted labels of the events
    events: Integers  # `CENSORED`, or else 1 + the position among `causes`
    durations: Floats
    entries: Floats | None = None  # None if everyone is followed from time 0

    @property
    def n_rows(self) -> int:
        return len(self.events)

    def take(self, rows: RowIndex) -> Self:
        entries = None if self.entries is None else self.entries[rows]
        return replace(self, events=self.events[rows], durations=self.durations[rows], entries=entries)


def is_follow_up(y: object) -> bool:
    """Whether `y` has several named fields, as follow-up does and labels do not."""
    return isinstance(y, FollowUp) or len(_list_fields(y)) > 1


def refuse_follow_up(y: object) -> None:
    """For whatever takes labels and has no horizon."""
    if is_follow_up(y):
        raise InputError(
            "y has several columns, and this takes one label a row. If they are follow-up (time-to-event "
            "outcomes), use evaluate or another function that takes horizon="
        )


def as_follow_up(y: FollowUpLike, n_rows: int | None = None) -> FollowUp:
    """Read `event`, `duration` and any `entry`. Time differences are counted in days."""
    if isinstance(y, FollowUp):
        return y
    fields = find_fields(y)
    check_same_index(**fields)
    causes, events = _encode_events(as_vector(fields["event"], "y's event", n_rows))
    durations = _read_times(fields["duration"], "y's duration", len(events))
    check_not_swapped(causes, durations)
    if "entry" not in fields:
        return FollowUp(causes, events, durations)
    entries = _read_times(fields["entry"], "y's entry", len(events))
    is_late = (entries > 0) & (entries >= durations)
    if is_late.any():
        raise InputError(
            f"y's entry is not before its duration in {_name_rows(is_late)}; count both from the same "
            "start, and drop the rows that were never at risk"
        )
    return FollowUp(causes, events, durations, entries if entries.any() else None)


def check_not_swapped(causes: Array, durations: Floats) -> None:
    """A few whole months could pass for causes, and flags for times."""
    if len(causes) > 2 and np.array_equal(np.unique(durations), [0, 1]):
        raise InputError(f"y's duration is only ever 0 or 1, and its event is {listed(causes, 4)}; swap them")


def means_censored(label: object) -> bool:
    """Whether an event's label plainly says that none was seen."""
    return str(label).strip().casefold() in _CENSORED_WORDS


def mark_causes(causes: Array, cause: object) -> Bools:
    """Mark the causes that a risk counts: the one that is named, or all of them for "any"."""
    labels = causes.tolist()
    is_named = np.array([label == cause or str(label) == str(cause) for label in labels], bool)
    if is_named.any():
        return is_named
    if cause == ANY_CAUSE or (cause is None and len(labels) <= 1):
        return np.ones(len(labels), bool)
    problem = "the causes compete" if cause is None else f"there is no cause {cause!r}"
    raise InputError(f"{problem}; give one of {listed(labels)} as cause=, or cause='any' for any event")


def check_within_follow_up(horizon: float, end: float) -> None:
    if horizon > end:
        raise InputError(
            f"a horizon of {horizon:.15g} is beyond the follow-up, which ends at {end!r}; "
            "give one up to that, in the units of the durations"
        )


def name_outcome(is_counted: Bools, cause: object, horizon: float) -> str:
    """What a risk is of, in words. `is_counted` is from `mark_causes`."""
    if is_counted.all():
        return f"{'any' if len(is_counted) > 1 else 'an'} event by {horizon:g}"
    return f"a first event of cause {cause!r} by {horizon:g}"


def _list_fields(y: object) -> list[Any]:
    if isinstance(y, Mapping):
        return list(y)
    return list(y.dtype.names or ()) if isinstance(y, np.ndarray) else column_names(y)


def find_fields(y: FollowUpLike) -> Fields:
    """The columns of follow-up, unread."""
    names = _list_fields(y)
    if {"event", "duration"} <= set(names):
        if others := [name for name in names if name not in ("event", "duration", "entry")]:
            raise InputError(f"y has the column {listed(others)}; keep only event, duration and any entry")
        return {name: y[name] for name in names}
    # scikit-survival's arrays have any two names, and a flag for the event comes first.
    if isinstance(y, np.ndarray) and len(names) == 2 and y.dtype[0].kind == "b":
        return {"event": y[names[0]], "duration": y[names[1]]}
    raise InputError(
        "y must be follow-up: a table with the columns event (0 if censored) and duration, "
        "or a structured array of scikit-survival"
    )


def factorize_events(values: Array) -> tuple[Array, Integers]:
    """The distinct labels, sorted, and each row's position among them."""
    if values.dtype.kind == "O" and any(isinstance(value, str) for value in values):
        is_zero = [not is_missing(value) and value == CENSORED for value in values]
        values = np.where(is_zero, "0", values)  # so that 0 may stand among the names of causes
    return factorize(values, "y's event")


def _encode_events(values: Array) -> tuple[Array, Integers]:
    labels, codes = factorize_events(values)
    if len(labels) and isinstance(labels[0], str):
        is_censored = np.array([means_censored(label) for label in labels.tolist()])
        is_unclear = len(labels) > 1 and not is_censored.any()
    else:
        labels = _as_cause_numbers(labels)
        is_censored = labels == CENSORED
        is_unclear = labels.tolist() == [1, 2]  # which in R means "censored, event", and not two causes
    if (n_causes := np.count_nonzero(~is_censored)) > MAX_CAUSES:
        raise InputError(
            f"y's event has {n_causes:,} causes, past the limit of {MAX_CAUSES}; {_EVENT_ADVICE}"
        )
    if is_unclear:
        raise InputError(
            f"y's event holds {listed(labels)}, so it is unclear who was censored; write 0 for those "
            "subjects. If these are all causes and nobody was censored, number them from 2"
        )
    numbers = np.where(is_censored, CENSORED, np.cumsum(~is_censored))
    return labels[~is_censored], numbers[codes]


def _as_cause_numbers(labels: Array) -> Integers:
    if labels.dtype.kind in "mM" or any(isinstance(label, timedelta) for label in labels[:1]):
        raise InputError(f"y's event holds times; {_EVENT_ADVICE}")
    numbers = as_floats(labels, "y's event")
    is_wrong = ~np.isfinite(numbers) | (numbers < 0) | (numbers != np.round(numbers))
    if is_wrong.any():
        raise InputError(f"y's event holds {listed(labels[is_wrong], 4)}; {_EVENT_ADVICE}")
    return numbers.astype(int)


def _read_times(values: Any, name: str, n_rows: int) -> Floats:
    vector = as_vector(values, name, n_rows)
    if vector.dtype.kind == "O":
        vector = np.array([_count_days(value) for value in vector])
    if vector.dtype.kind == "M" or any(isinstance(value, date) for value in vector[:1]):
        raise InputError(f"{name} holds dates; subtract the date on which each subject's follow-up began")
    if vector.dtype.kind == "b":
        raise InputError(f"{name} holds True and False; give times there, and those flags as the event")
    times = as_floats(vector / np.timedelta64(1, "D") if vector.dtype.kind == "m" else vector, name)
    if (is_unknown := ~np.isfinite(times)).any():
        raise InputError(
            f"{name} is missing or infinite in {_name_rows(is_unknown)}; for a subject without an event, "
            "give the time at which they were last seen"
        )
    if (times < 0).any():
        raise InputError(f"{name} is negative in {_name_rows(times < 0)}; correct or drop those rows")
    return times


def _count_days(value: Any) -> Any:
    if is_missing(value):
        return np.nan
    return value / timedelta(days=1) if isinstance(value, timedelta) else value


def _name_rows(flags: Bools) -> str:
    rows = np.flatnonzero(flags)
    return f"{'row' if len(rows) == 1 else 'rows'} {listed(rows, _MAX_NAMED_ROWS)}"
