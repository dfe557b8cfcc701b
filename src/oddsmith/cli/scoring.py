"""Computing a file's probabilities batch by batch, so that the file need not fit in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from oddsmith import odds
from oddsmith.calibration.calibrator import Calibrator
from oddsmith.calibration.reading import read_scores
from oddsmith.cli import console
from oddsmith.cli.arguments import ScoreColumns
from oddsmith.cli.saved import Saved, get_source, refuse_fingerprinted_rows
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.progress import Progress
from oddsmith.data.files.casting import SchemaCaster
from oddsmith.data.files.labelled import LabelledFile, require_scores
from oddsmith.data.files.metadata import FileMetadata
from oddsmith.data.files.table_file import TableFile, require_numbers
from oddsmith.data.schema import Column
from oddsmith.data.text.formats import PLAIN_FORMAT
from oddsmith.errors import InputError, listed, suppress_warnings, warn
from oddsmith.model.model import Model
from oddsmith.model.overlap import refuse_training_rows


class GivenProbabilities(NamedTuple):
    """Columns of someone else's probabilities or log odds, which stand in for a model."""

    classes: Array  # with the event last
    kind: str
    columns: list[str]  # the event's, or one for each of `classes`

    def convert(self, values: Floats) -> Floats:
        """The probability of each class."""
        p = read_scores(values, self.kind)
        if self.kind == "log_odds":
            p = odds.to_probability(p) if p.ndim == 1 else odds.softmax(p)
        return np.column_stack([1 - p, p]) if p.ndim == 1 else p


class ScoredBatch(NamedTuple):
    start: int  # the number of rows before this batch
    kept: pl.DataFrame  # columns exactly as the file has them
    X: pl.DataFrame  # the typed columns that the model or calibrator takes
    offset: Floats | None
    p: Floats  # (n_rows, n_classes), with the event last
    costs: dict[str, Floats]  # columns of costs, by the names that the user gave
    as_written: pl.DataFrame  # the columns of `X`, before their text was converted


@dataclass
class Scorer:
    saved: Saved | GivenProbabilities
    file: TableFile
    scores: ScoreColumns
    n_threads: int | None
    offset: str | None = None  # the column of known log odds
    n_rows: int = 0  # read so far

    def score_batches(self, title: str, kept: list[str], costs: Sequence[str] = ()) -> Iterator[ScoredBatch]:
        """Read the file once, under a progress bar. Warnings about its rows come together at the end."""
        self.n_rows = 0
        caster = self._make_caster()
        numbers = {name: self.file.column(name) for name in [*costs, *filter(None, [self.offset])]}
        number_caster = self._make_number_caster(list(set(numbers.values()))) if numbers else None
        unseen: Counter[str] = Counter()
        with console.progress_bar(title) as show_progress:
            for cells, fraction_read in self.file.batches(caster.plain_numbers(kept)):
                X = caster.cast(cells)
                typed = cells if number_caster is None else number_caster.cast(cells)
                values = {
                    name: require_numbers(typed[own], rows_before=self.n_rows)
                    for name, own in numbers.items()
                }
                offset = values.get(self.offset or "")
                kept_cells = pl.DataFrame([cells[name] for name in kept])
                p = self._predict_proba(X, offset, unseen)
                as_written = pl.DataFrame({name: cells[own] for name, own in caster.names_in_file.items()})
                yield ScoredBatch(self.n_rows, kept_cells, X, offset, p, values, as_written)
                self.n_rows += len(cells)
                show_progress(Progress("reading", fraction_read))
        caster.finish()
        if isinstance(self.saved, Model):
            self.saved.warn_of_unseen(unseen)

    def score_held_out(self, rows: LabelledFile) -> Floats:
        """Give the labelled `rows` of this file their probabilities. A model refuses its training rows."""
        X, p = zip(*((batch.X, batch.p) for batch in self.score_batches("Predicting", [])), strict=True)
        if isinstance(self.saved, Model):
            labelled = rows.keep_labelled(pl.concat(X, how="vertical_relaxed"))
            refuse_fingerprinted_rows(self.saved, labelled, rows)
            with suppress_warnings():  # scoring has warned about these rows
                refuse_training_rows(self.saved, labelled, None if rows.follow_up else rows.y)
        elif not isinstance(self.saved, GivenProbabilities):
            source = get_source(self.saved)
            if (source.file, source.n_rows) == (self.file.name, len(rows.labels)):
                warn("the calibrator was fitted on a file of this name and size; give it only other rows")
        return np.concatenate(p)[rows.keep_labelled(pl.int_range(self.n_rows, eager=True)).to_numpy()]

    def _make_caster(self) -> SchemaCaster:
        if isinstance(self.saved, GivenProbabilities):
            return self._make_number_caster(self.file.columns(self.saved.columns))
        if isinstance(self.saved, Model):
            return SchemaCaster(self.file, self.saved.schema.columns, self.saved.file_metadata)
        names = list_input_columns(self.saved, self.scores)
        if self.scores.given:
            return self._make_number_caster(self.file.columns(names))
        source = get_source(self.saved)
        columns = [Column(name, format=source.formats.get(name, PLAIN_FORMAT)) for name in names]
        return SchemaCaster(self.file, columns, source)

    def _make_number_caster(self, names: list[str]) -> SchemaCaster:
        """For columns that the user named in this file, so that the training file does not matter."""
        source = FileMetadata(names=tuple(self.file.names), has_header=self.file.has_header)
        return SchemaCaster(self.file, list(map(Column, names)), source)

    def _predict_proba(self, X: pl.DataFrame, offset: Floats | None, unseen: Counter[str]) -> Floats:
        if X.is_empty():
            return np.empty((0, len(self.saved.classes)))
        if isinstance(self.saved, Model):
            return self.saved.compute_probabilities(X, offset, self.n_threads, unseen)
        kind = self.saved.kind if isinstance(self.saved, GivenProbabilities) else self.saved.calibration.kind
        scores = np.column_stack([require_scores(column, kind, self.n_rows) for column in X])
        if isinstance(self.saved, GivenProbabilities):
            return self.saved.convert(scores)
        # The columns of scores have the event last, and a calibrator's are sorted.
        return self.saved.reorder(
            Calibrator.from_record(self.saved).predict_proba(self.saved.reorder(scores))
        )


def join_kept(kept: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """Return `results` with the kept columns in front."""
    if clashes := [name for name in kept.columns if name in results]:
        raise InputError(f"--keep cannot copy {listed(clashes)}, which the output also has; rename it")
    return pl.DataFrame([*kept, *results])


def make_probability_columns(p: Floats, classes: Sequence[object] | Array) -> list[pl.Series]:
    if len(classes) == 2:
        return [pl.Series("probability", p[:, 1])]
    return [pl.Series(f"probability_{label}", column) for label, column in zip(classes, p.T, strict=True)]


def read_ranking(
    rows: LabelledFile, names: list[str] | None, decreasing: list[str] | None
) -> dict[str, Floats]:
    """Read the columns of --score, so that each rises with the risk."""
    columns = rows.file.columns(names)
    negated = rows.file.columns(decreasing)
    if not set(negated) <= set(columns):
        raise InputError("--decreasing is for columns that are also given to --score")
    if columns and len(rows.classes) > 2:
        raise InputError(f"--score ranks two classes, not {len(rows.classes)}; run oddsmith calibrate on it")
    return {name: rows.read_scores("score", [name])[1] * (-1 if name in negated else 1) for name in columns}


def get_offset(saved: Saved | None, given: str | None) -> str | None:
    """Name the column of offsets, if the model needs one."""
    if not (isinstance(saved, Model) and saved.needs_offset):
        if given is not None:
            raise InputError("--offset is for a model that was fitted with one; leave it out")
        return None
    if not (offset := given or saved.file_metadata.offset):
        raise InputError("this model needs an offset for each row; name its column with predict --offset")
    return offset


def list_input_columns(saved: Saved | GivenProbabilities, scores: ScoreColumns) -> list[str]:
    """Name the columns that a model or calibrator takes. For a calibrator, `scores` can name others."""
    if isinstance(saved, GivenProbabilities):
        return saved.columns
    if isinstance(saved, Model):
        if scores.given:
            raise InputError("--score, --log-odds and --probability are for calibrators, and this is a model")
        return saved.schema.names
    kind = saved.calibration.kind
    option = "--" + kind.replace("_", "-")
    if scores.given and list(scores.given) != [kind]:
        raise InputError(f"this calibrator takes its input with {option}")
    if not (names := scores.given.get(kind) or list(get_source(saved).scores)):
        raise InputError(f"this calibrator was saved without a column name; give the column with {option}")
    return names
