"""Columns that a model should not learn from, or that its user should know about.

Screening reads a sample of the typed table, so it is the same for frames, arrays, files and partitions.
"""

from collections.abc import Callable, Collection, Set
from dataclasses import dataclass, field, replace

import numpy as np

from oddsmith.core.arrays import Bools, Floats, Integers
from oddsmith.data import leaks
from oddsmith.data.identifiers import PERSON_ID, find_identifiers
from oddsmith.data.ranks import RankedSample
from oddsmith.data.schema import TEXT, Schema
from oddsmith.data.sorted_columns import as_numbers
from oddsmith.data.table import Table
from oddsmith.errors import listed, warn

CONSTANT = "constant"
EMPTY = "empty"

_COUNTS_ROWS = "counts up as a row number does, but was kept since the risk changes gradually along it"
_RECURS = "looks like an id that several rows share"
_MAX_LEAKS_SHOWN = 5

# For some columns, by position, and a value for each: whether any row of the whole table has another value.
FindVarying = Callable[[list[int], Floats], Bools]


@dataclass(frozen=True)
class Findings:
    """Columns, by their positions in the table."""

    identifiers: dict[int, str] = field(default_factory=dict)  # to drop, each with the reason
    constants: dict[int, str] = field(default_factory=dict)  # each is `CONSTANT` or `EMPTY`
    leaks: dict[int, str] = field(default_factory=dict)  # each with the evidence
    doubtful: list[int] = field(default_factory=list)  # these three are as in `Identifiers`
    recurring: list[int] = field(default_factory=list)
    row_specific: list[int] = field(default_factory=list)
    person_id: int | None = None  # it is among the `identifiers`, and each person's rows are a group

    def apply(self, schema: Schema, drops_constants: bool) -> Schema:
        """The schema with these findings recorded, and with the useless columns dropped."""
        columns = list(schema.columns)
        notes = dict.fromkeys(self.doubtful, _COUNTS_ROWS) | dict.fromkeys(self.recurring, _RECURS)
        notes |= {
            position: f"is {kind}, so nothing was learnt from it" for position, kind in self.constants.items()
        }
        for position, note in notes.items():
            columns[position] = replace(columns[position], notes=(*columns[position].notes, note))
        for position, evidence in self.leaks.items():
            columns[position] = replace(columns[position], suspected_leak=evidence)
        reasons = self.identifiers | (self.constants if drops_constants else {})
        if notes or self.leaks:
            schema = replace(schema, columns=tuple(columns))
        return schema.drop(reasons)

    def warn(self, schema: Schema, has_groups: bool) -> None:
        names = schema.names
        if self.identifiers:
            shown = ", ".join(f"{names[k]!r} ({reason})" for k, reason in self.identifiers.items())
            cure = _advise(schema, self.identifiers, "keep")
            condition = "if that is a real measurement"
            if list(self.identifiers) == [self.person_id]:
                condition = "if you will only predict for these same people"
            warn(f"left out {shown}; {condition}, {cure}")
        if self.doubtful:
            cure = _advise(schema, self.doubtful, "drop")
            warn(f"{listed(names[k] for k in self.doubtful)} {_COUNTS_ROWS}; if it numbers the rows, {cure}")
        if self.leaks:
            described = [f"{names[position]!r} ({evidence})" for position, evidence in self.leaks.items()]
            n_more = len(described) - _MAX_LEAKS_SHOWN
            shown = ", ".join(described[:_MAX_LEAKS_SHOWN]) + (f" and {n_more} more" if n_more > 0 else "")
            warn(
                f"possible leak: {shown} may reveal the label. If it is not known when a prediction is made, "
                f"{_advise(schema, self.leaks, 'drop')}"
            )
        if self.recurring and not has_groups:
            shown = listed(names[position] for position in self.recurring)
            cure = "if new rows will have new ids, give it as groups and leave it out of X"
            if all(schema.columns[position].kind == TEXT for position in self.recurring):
                cure = "if the rows with one text are one person's, say who each row belongs to with groups"
            warn(f"{shown} {_RECURS}; {cure}")


def screen(
    sample: RankedSample,
    find_varying: FindVarying,
    exempt: Collection[int] = (),
    given: Set[str] = frozenset(),
) -> Findings:
    """Screen the columns, except those that are `exempt` or that the user asked to keep.

    `given` names the arguments of `fit` that were given, such as "counts".
    """
    columns = sample.schema.columns
    is_open = {position for position in sample.positions if not columns[position].kept} - set(exempt)
    aucs = leaks.compute_aucs(sample)
    found = find_identifiers(sample, leaks.find_signal(sample, aucs), "counts" in given)
    identifiers = {position: reason for position, reason in found.to_drop.items() if position in is_open}
    # With `time` or `validation`, the validation rows show what a person's id is worth in later rows.
    people = [] if given & {"time", "validation"} else [k for k in found.people if k in is_open]
    identifiers |= dict.fromkeys(people, PERSON_ID)
    constants = _find_constants(sample, find_varying, is_open)
    n_used = len(columns) - len(sample.schema.dropped_positions)
    if len(identifiers) + len(constants) == n_used:  # a toy example; something must be left to fit on
        return Findings()
    is_used = np.array([k not in identifiers and k not in constants for k in sample.positions], bool)
    suspects = leaks.find_leaks(sample, aucs, is_used)
    return Findings(
        identifiers,
        constants,
        {position: evidence for position, evidence in suspects.items() if not columns[position].kept},
        [position for position in found.doubtful if position in is_open and is_used.sum() > 1],
        [position for position in found.recurring if position in is_open and position not in people],
        found.row_specific,
        people[0] if people else None,
    )


def screen_table(schema: Schema, table: Table, labels: Integers, given: Set[str] = frozenset()) -> Findings:
    """Screen a table that is in memory."""
    sample = RankedSample.from_table(schema, table, labels)
    return screen(sample, lambda positions, values: find_other_values(positions, values, table), (), given)


def find_other_values(positions: list[int], values: Floats, table: Table) -> Bools:
    """`FindVarying`, for the rows of one table or partition."""

    def has_another(position: int, value: float) -> bool:
        column = as_numbers(table.cells(position))
        return bool((~np.isnan(column) if np.isnan(value) else column != value).any())

    return np.array(list(map(has_another, positions, values)), bool)


def _find_constants(sample: RankedSample, find_varying: FindVarying, is_open: set[int]) -> dict[int, str]:
    if sample.table.sparse:  # empty columns are usual there
        return {}
    facts = sample.facts
    is_constant = (facts.n_values == 0) | ((facts.n_values == 1) & (facts.n_present == sample.table.n_rows))
    kinds = {
        sample.positions[k]: CONSTANT if facts.n_values[k] else EMPTY for k in np.flatnonzero(is_constant)
    }
    positions = [position for position in kinds if position in is_open]
    if positions and sample.rate < 1:
        values = np.array([as_numbers(sample.table.cells(position)[:1])[0] for position in positions], float)
        positions = np.array(positions)[~find_varying(positions, values)].tolist()
    return {position: kinds[position] for position in positions}


def _advise(schema: Schema, positions: Collection[int], column_type: str) -> str:
    position = next(iter(positions))
    key = schema.columns[position].name if schema.named else position
    return f"use column_types={{{key!r}: {column_type!r}}}"
