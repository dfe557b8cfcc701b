"""Opening a saved model or calibrator, and a file of rows for it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from oddsmith.calibration.saved import SavedCalibrator
from oddsmith.cli.fingerprint import holds_training_rows
from oddsmith.core.follow_up import ANY_CAUSE, name_outcome
from oddsmith.data.files import later
from oddsmith.data.files.follow_up import find_cause
from oddsmith.data.files.labelled import LabelledFile
from oddsmith.data.files.labels import find_label
from oddsmith.data.files.metadata import FileMetadata
from oddsmith.data.files.opening import check_exists, open_table
from oddsmith.data.files.options import ReadOptions
from oddsmith.data.files.parquet import find_files, is_folder_or_pattern
from oddsmith.data.files.roles import ColumnRoles
from oddsmith.data.text.categories import TextMatcher
from oddsmith.errors import InputError, listed
from oddsmith.model.files import read_record
from oddsmith.model.model import Model
from oddsmith.model.survival import SurvivalModel

Saved = Model | SavedCalibrator

_NO_ROLES = ColumnRoles()


def list_files(*inputs: Path | None) -> list[Path]:
    """The files that a command reads, with those in any folder or pattern."""
    paths = [path for path in inputs if path is not None]
    return [file for path in paths for file in (find_files(path) if is_folder_or_pattern(path) else [path])]


def read_file(path: Path) -> Saved | SurvivalModel:
    check_exists(path)
    return read_record(path)


def refuse_survival(path: Path, cure: str) -> None:
    """For a command that no horizon would help, and that so must not ask for one."""
    if isinstance(read_file(path), SurvivalModel):
        raise InputError(f"this is a survival model; {cure}")


def fix_horizon(saved: Saved | SurvivalModel, roles: ColumnRoles) -> Saved:
    """Give what predicts one risk. Any horizon and cause that it has are then in its `file_metadata`."""
    if isinstance(saved, SurvivalModel):
        default = saved.file_metadata
        horizon = default.horizon if roles.horizon is None else roles.horizon
        if horizon is None:
            raise InputError(f"this is a survival model; give a --horizon, up to {saved.max_horizon_:.10g}")
        saved = saved.at(horizon, find_cause(roles.cause or default.cause, saved.causes))
    if isinstance(saved, Model) and (risk := saved.horizon_risk):
        cause = None if risk.cause is None else str(risk.cause)
        saved = replace(saved, file_metadata=replace(saved.file_metadata, horizon=risk.horizon, cause=cause))
    _check_horizon(get_source(saved), roles)
    return saved


def _check_horizon(own: FileMetadata, roles: ColumnRoles) -> None:
    """Any other model may be judged by any horizon, if there is follow-up to judge it on."""
    if own.horizon is None:
        if roles.duration is None and (roles.horizon is not None or roles.cause):
            raise InputError(
                "this model has no horizon; leave out --horizon and --cause, or fit with --duration"
            )
    elif roles.horizon not in (None, own.horizon):
        raise InputError(f"this file gives only the risk by {own.horizon:g}; leave out --horizon")
    elif roles.cause and own.cause and not TextMatcher([own.cause]).get(roles.cause):
        raise InputError(f"this file gives only the risk of cause {own.cause!r}; leave out --cause")


def read_model(path: Path, roles: ColumnRoles = _NO_ROLES) -> Model:
    if not isinstance(saved := fix_horizon(read_file(path), roles), Model):
        raise InputError(f"{str(path)!r} is a calibrator, and this command needs a model from fit")
    return saved


def get_source(saved: Saved | SurvivalModel) -> FileMetadata:
    """Return the details of the training file. A calibrator that was fitted in Python may have none."""
    return saved.file_metadata if isinstance(saved.file_metadata, FileMetadata) else FileMetadata()


def name_event(saved: Saved, label: object) -> str:
    """Say what the probability of a class is the probability of."""
    if isinstance(saved, Model) and saved.horizon_risk:
        return saved.horizon_risk.outcome
    source = get_source(saved)
    if source.horizon is None:
        return f"class {listed([label])}"
    is_any_event = source.cause in (None, ANY_CAUSE)  # the file does not say how many causes there were
    return name_outcome(np.array([is_any_event]), source.cause, source.horizon)


def refuse_offset(model: Model) -> None:
    if model.needs_offset:
        raise InputError(
            "this model needs an offset for each row, which only predict and compare take; use Python"
        )


def refuse_fingerprinted_rows(model: Model, X: pl.DataFrame, rows: LabelledFile) -> None:
    """The library refuses the training rows of any model but one in format 1."""
    if holds_training_rows(model, X, rows.labels):
        raise InputError(
            f"{rows.file.name} holds the model's training rows, on which it would look too good; "
            "give new rows, or run fit with --report"
        )


@contextmanager
def open_for_scoring(
    path: Path,
    reading: ReadOptions,
    roles: ColumnRoles,
    scores: Sequence[str],
    saved: Saved | None = None,
    kept: Sequence[str] | None = None,
) -> Iterator[LabelledFile]:
    """Yield labelled rows whose file is still open. The `kept` columns stay as they are written.

    The target and the event default to those of `saved`. Without it, the name of a single column of `scores`
    can tell the event.
    """
    source = FileMetadata() if saved is None else get_source(saved)
    classes = None
    if saved is not None and source.horizon is None and roles.duration is None:
        classes = saved.classes
        if roles.positive is not None and len(classes) > 2:
            raise InputError(f"--positive is for two classes, but the model has {len(classes)}")
        if roles.positive is not None and find_label(roles.positive, classes.tolist()) != classes[-1]:
            classes = np.flip(classes)
    with open_table(path, reading, [roles.target or source.target or "", *scores]) as file:
        roles = roles.fill_from(source, file)
        columns = file.columns(scores) if saved is None else []
        yield LabelledFile(file, roles, file.columns(kept), classes, columns[0] if len(columns) == 1 else "")


def read_unlabelled(model: Model, path: Path, reading: ReadOptions) -> pl.DataFrame:
    refuse_offset(model)
    return later.read_unlabelled(model.schema, model.file_metadata, path, reading)


def read_labelled(
    model: Model, path: Path, reading: ReadOptions, roles: ColumnRoles
) -> tuple[pl.DataFrame, LabelledFile]:
    refuse_offset(model)
    X, rows = later.read_labelled(model.schema, model.file_metadata, model.classes, path, reading, roles)
    refuse_fingerprinted_rows(model, X, rows)
    return X, rows
