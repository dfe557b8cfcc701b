"""Which of a training file's columns are offered to `fit`."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import polars as pl

from oddsmith.core.arrays import Floats
from oddsmith.core.facts import group_by_description
from oddsmith.data.column_options import ColumnType
from oddsmith.data.columns import Dates, Numbers
from oddsmith.data.files.casting import to_series
from oddsmith.data.files.roles import ColumnRoles
from oddsmith.data.files.table_file import TableFile
from oddsmith.data.frame import Frame
from oddsmith.data.identifiers import IDENTIFIER, PERSON_ID
from oddsmith.data.inference import type_columns
from oddsmith.data.schema import AS_ASKED, TEXT, Schema
from oddsmith.errors import InputError

_RARE = "(rare)"
_REASONS = {"group": "the groups", "time": "the time", "weight": "the weights", "counts": "the counts"}
_REASONS |= {"duration": "the follow-up time", "entry": "the time of entry"}


def choose_features(
    file: TableFile,
    roles: ColumnRoles,
    types: Mapping[str, ColumnType],
    offset: str | None = None,
    only: Collection[str] = (),
) -> tuple[list[str], dict[str, str]]:
    """The columns for X, and why each of the others is left out. A type keeps a column that has a role."""
    if roles.target in types:
        raise InputError(f"{roles.target!r} is the target; leave it out of the columns to learn from")
    if offset == roles.target:
        raise InputError(f"{offset!r} is the target, and so can have no other role")
    if types.get(roles.duration or "", "drop") != "drop":
        raise InputError(
            f"{roles.duration!r} is the --duration, which is not known when a risk is wanted; leave it out "
            "of the columns to learn from"
        )
    reasons = dict.fromkeys(file.index_names, "a saved index")
    reasons |= {name: _REASONS[role] for role, name in roles.given.items()}
    reasons |= {offset: "the offset"} if offset else {}
    left_out = {
        name: reason for name, reason in reasons.items() if name not in types and name != roles.target
    }
    left_out |= {name: AS_ASKED for name, column_type in types.items() if column_type == "drop"}
    names = [name for name in file.names if name != roles.target and name not in left_out]
    if only:
        if unusable := [name for name in only if name not in names]:
            reason = left_out.get(unusable[0], "the target")
            raise InputError(
                f"--only names {unusable[0]!r}, which is left out ({reason}); take it off that list"
            )
        left_out |= {name: AS_ASKED for name in names if name not in only and name not in types}
        names = [name for name in names if name not in left_out]
    if not names:
        raise InputError("; ".join(["no column is left to learn from", *group_by_description(left_out)]))
    return names, left_out


def refuse_follow_up_times(
    is_follow_up_time: Callable[[str], bool], roles: ColumnRoles, names: list[str], types: Collection[str]
) -> None:
    """A follow-up time is part of the outcome, so a model that reads it looks good and cannot be used."""
    for name in names:
        if name not in types and is_follow_up_time(name):
            role = "give it to --duration" if roles.duration is None else "give it to --drop"
            raise InputError(
                f"{name!r} seems to be a follow-up time, which is not known when a risk is wanted; {role}. "
                "If it is known from the start, give it to --use"
            )


def _read_ids(frame: Frame, position: int) -> Floats:
    """The ids as numbers, with NaN for a row that belongs with no other."""
    ((column, cells),) = type_columns(frame, [position], {})
    if not column.is_categorical:
        return cells
    return np.where((cells < 0) | (cells == len(column.categories)), np.nan, cells)


def convert_features(frame: Frame, schema: Schema) -> tuple[pl.DataFrame, dict[str, ColumnType]]:
    """X with the types that a fit found, and the `column_types` under which any part of it keeps them."""
    columns = []
    types: dict[str, ColumnType] = {}
    for position, column in enumerate(schema.columns):
        if column.dropped in (PERSON_ID, IDENTIFIER):
            ids = pl.Series(column.name, _read_ids(frame, position), nan_to_null=True)
            if ids.drop_nulls().is_duplicated().any():  # it shows each fit which rows belong together
                columns.append(ids)
                continue
        if column.dropped:
            values = pl.repeat(None, frame.n_rows, dtype=pl.Float64, eager=True)
        elif isinstance(raw := column.convert(frame.column(position)), Numbers | Dates):
            values = to_series(column.name, raw)
        elif column.levels:
            values = pl.Series(column.read(raw))
        elif column.kind == TEXT:
            values = pl.Series(column.read(raw)["text"].tolist(), dtype=pl.String)
        else:
            values = pl.Series([*column.categories, _RARE, None], dtype=pl.String).gather(column.read(raw))
        columns.append(values.alias(column.name))
        types[column.name] = "drop" if column.dropped else column.kind
    return pl.DataFrame(columns), types
