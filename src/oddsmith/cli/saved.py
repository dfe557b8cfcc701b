"""A saved model or calibrator, and new files read the way that it needs."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from oddsmith import storage
from oddsmith.calibration.calibrator import SavedCalibrator
from oddsmith.cli.arguments import Roles
from oddsmith.cli.labelled import Labelled, warn_of_skipped
from oddsmith.errors import InputError, ModelFileError
from oddsmith.inputs import Array
from oddsmith.model.model import Model
from oddsmith.table.files.cells import TableFile
from oddsmith.table.files.conforming import Conformer
from oddsmith.table.files.labels import find_label
from oddsmith.table.files.opening import check_exists, open_table
from oddsmith.table.files.options import ReadOptions
from oddsmith.table.files.source import Source
from oddsmith.table.files.words import as_text, tidy_cells


def read_saved(path: Path) -> Model | SavedCalibrator:
    check_exists(path)
    record = storage.read(path)
    if not isinstance(record, Model | SavedCalibrator):
        raise ModelFileError(f"{str(path)!r} holds neither a model nor a calibrator")
    return record


def read_model(path: Path) -> Model:
    if not isinstance(record := read_saved(path), Model):
        raise InputError(f"{str(path)!r} is a calibrator, and this command needs a model from fit")
    return record


def source_of(saved: Model | SavedCalibrator) -> Source:
    return saved.source if isinstance(saved.source, Source) else Source()


def conformer_for(model: Model, file: TableFile) -> Conformer:
    if model.needs_offset:
        raise InputError("this model needs an offset for each row, which only Python can give it")
    columns = model.schema.columns
    categories = {column.name: column.categories for column in columns if column.kind == "category"}
    return Conformer(file, {column.name: column.kind for column in columns}, categories, model.source)


def read_features(model: Model, path: Path, reading: ReadOptions) -> pl.DataFrame:
    return read_grouped_features(model, path, reading, None)[0]


def read_grouped_features(
    model: Model, path: Path, reading: ReadOptions, group: str | None
) -> tuple[pl.DataFrame, Array | None]:
    with open_table(path, reading, model.schema.names) as file:
        conformer, extra = conformer_for(model, file), [] if group is None else [file.column(group)]
        parts = [
            (conformer.typed(batch), batch[extra])
            for batch, _ in file.batches(conformer.plain_numbers(extra))
        ]
    features, groups = (pl.concat(frames) for frames in zip(*parts, strict=True))
    conformer.finish()
    warn_of_skipped(file)
    if features.is_empty():
        raise InputError(f"{file.name} has a header but no rows; export it again")
    return features, tidy_cells(as_text(groups.to_series())).to_numpy() if extra else None


def open_with_labels(
    model: Model, path: Path, reading: ReadOptions, roles: Roles
) -> tuple[Labelled, pl.DataFrame]:
    """Labelled rows and their features. Unless it is named, the target is the one that the model learnt."""
    if roles.positive is not None and find_label(roles.positive, model.classes.tolist()) != model.classes[-1]:
        raise InputError("a model's positive class is fixed when it is fitted; leave out --positive")
    with open_table(path, reading, model.schema.names) as file:
        conformer, target = conformer_for(model, file), roles.target or model.source.target
        roles = replace(roles, target=conformer.places.get(target or "", target))
        rows = Labelled(
            file, roles, set(file.names).difference(conformer.plain_numbers().blanks), model.classes
        )
        features = rows.kept(conformer.typed(rows.typist.cells))
        conformer.finish()
    return rows, features


def fingerprint(features: pl.DataFrame, codes: Array) -> str:
    """Enough to know the training rows again in any dialect, and to learn nothing about them."""
    top = pl.DataFrame([as_text(column) for column in features.head(1000)[:, :50]])
    return hashlib.sha256(top.write_csv().encode() + codes.tobytes()).hexdigest()[:16]


def read_prevalence(words: Sequence[str], classes: Array) -> float | list[float]:
    """The positive class's share, or `label=share` for every class."""
    labels = classes.tolist()
    try:
        if len(words) == 1 and len(labels) == 2 and "=" not in words[0]:
            return float(words[0])
        pairs = [word.rpartition("=") for word in words]
        shares = {find_label(label, labels): float(share) for label, _, share in pairs if label}
        return [shares[label] for label in labels]
    except InputError:
        raise
    except (KeyError, ValueError):
        example = "0.05" if len(labels) == 2 else f"{labels[0]}=0.2, once for each class"
        raise InputError(f"give the share of rows as in --prevalence {example}") from None
