"""What `fit`, `calibrate` and `evaluate` write and print of an evaluation."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import polars as pl
from cyclopts import Group, Parameter

import oddsmith
from oddsmith.cli import arguments, console
from oddsmith.cli.credit import read_grades
from oddsmith.cli.plots import Plots, check_report_name, parse_plots, save_plots
from oddsmith.cli.scoring import join_kept, make_probability_columns
from oddsmith.core.outputs import write_text
from oddsmith.core.results import ResultTable
from oddsmith.data.files.labelled import LabelledFile
from oddsmith.data.files.roles import ColumnRoles
from oddsmith.data.files.table_file import TableFile
from oddsmith.data.files.writing import check_outputs, write_rows
from oddsmith.errors import InputError

_GROUP = Group("The evaluation", sort_key=3)
_PLOTS = ("reliability", "roc", "gains", "decisions", "forest", "periods", "grades")
_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".parquet", ".csv.gz", ".tsv.gz", ".json.gz")
_SUBGROUP_COLUMNS = ("by", "name", "rows", "events", "observed_expected", "slope", "auc", "fault")


class Reported(NamedTuple):
    data: dict[str, Any]  # printed with --json
    paragraphs: list[object]  # printed without it


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class ReportOptions:
    report: arguments.Report = None
    plot: arguments.Plot = None
    """Save a figure as PNG, SVG or PDF: reliability, roc, gains, decisions, forest, periods or grades. Write
    roc.png, or roc=FILE for another name. May be repeated."""
    measure: Literal["observed_expected", "intercept", "slope", "auc"] | None = None
    """What the forest and periods plots show. By default, observed_expected."""
    fairness: arguments.Switch = False
    """With --by: add each subgroup's error rates, and what it would cost to make them equal."""

    grades: Annotated[str | None, Parameter(metavar="FILE")] = None
    """Back-test rating grades: those in a table such as the grade command writes, or else "auto" or a number
    to fit them."""

    @property
    def given(self) -> bool:
        return self != NO_REPORT

    @property
    def plots(self) -> Plots:
        return parse_plots(self.plot, _PLOTS)

    @property
    def paths(self) -> list[Path | None]:
        return [self.report, *self.plots]

    @property
    def inputs(self) -> list[Path]:
        return (
            [Path(self.grades)]
            if self.grades and not (self.grades == "auto" or self.grades.isdecimal())
            else []
        )

    def read_grades(self) -> Any:
        """The evaluation functions' `grades`."""
        if self.inputs:
            return read_grades(*self.inputs)
        return int(self.grades) if self.grades and self.grades.isdecimal() else self.grades

    def check(self, roles: ColumnRoles) -> None:
        """Refuse what cannot be made, before the slow work."""
        kinds = set(self.plots.values())
        check_report_name(self.report)
        if self.fairness and not roles.by:
            raise InputError("--fairness compares subgroups; name their column with --by")
        if "forest" in kinds and not (roles.by or roles.group):
            raise InputError("the forest plot shows subgroups or centres; name them with --by or --group")
        if "periods" in kinds and not roles.time:
            raise InputError("the periods plot needs --time")
        if "grades" in kinds and not self.grades:
            raise InputError("the grades plot needs --grades")
        check_outputs(self.paths, self.inputs)
        self.read_grades()
        if self.measure and not kinds & {"forest", "periods"}:
            raise InputError("--measure goes with a --plot of forest or periods")

    def write(self, result: "oddsmith.Evaluation", rows: LabelledFile) -> Reported:
        """Write the files that were asked for, and return what to print."""
        command = console.format_command(console.current_arguments)
        result = replace(result, command=command)
        write_report(result, rows, self.report, fairness=self.fairness)
        result = add_title_and_flags(result, rows)
        measure = self.measure or "observed_expected"
        saved = save_plots(self.plots, lambda kind: result.plot(kind, measure=measure))
        tables = [*_list_subgroup_tables(result), *(_list_fairness_tables(result) if self.fairness else ())]
        written = "\n".join(filter(None, [f"The report is in {self.report}" if self.report else "", saved]))
        return Reported(
            result.to_dict(fairness=self.fairness), [result, result.grades, result.backtest, *tables, written]
        )


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class PredictionOptions:
    predictions: Annotated[Path | None, Parameter(metavar="FILE")] = None
    """Write each tested row's out-of-fold probability to a .csv, .tsv, .json or .parquet file."""
    keep: arguments.Columns = None
    """With --predictions: copy this column to it. May be repeated."""

    def __post_init__(self) -> None:
        if self.keep and self.predictions is None:
            raise InputError("--keep goes with --predictions; to learn from a column, give it to --use")
        if self.predictions and not self.predictions.name.lower().endswith(_TABLE_SUFFIXES):
            raise InputError("end the name of --predictions in .csv, .tsv, .json or .parquet")

    def check(self, file: TableFile, target: str) -> None:
        """Refuse a clash of names before the slow work."""
        clashes = [
            name for name in (*file.columns(self.keep), target) if name in ("row", "fold", "probability")
        ]
        if self.predictions and clashes:
            raise InputError(
                f"--predictions has its own column {clashes[0]!r}; rename the one in {file.name}"
            )

    def write(self, result: "oddsmith.Evaluation", rows: LabelledFile) -> str:
        """Write the rows that were tested, each with its number in the file. Return a line that says so."""
        if self.predictions is None:
            return ""
        assert result.predictions is not None  # as after any cross-validation
        assert result.folds is not None
        p = result.predictions
        by_class = np.column_stack([1 - p, p]) if p.ndim == 1 else p
        numbers = rows.keep_labelled(pl.int_range(1, rows.cells.height + 1, eager=True).alias("row"))
        probabilities = make_probability_columns(by_class, result.cohort.classes)
        own = pl.DataFrame([numbers, pl.Series("fold", result.folds + 1), *probabilities])
        follow_up = filter(None, [rows.roles.duration, rows.roles.entry])
        names = list(dict.fromkeys([*rows.file.columns(self.keep), rows.target, *follow_up]))
        table = join_kept(rows.keep_labelled(rows.cells[names]), own).filter(result.folds >= 0)
        write_rows([table], self.predictions)
        return f"The out-of-fold predictions of {len(table):,} rows are in {self.predictions}"


NO_REPORT = ReportOptions()
NO_PREDICTIONS = PredictionOptions()


def add_title_and_flags(result: Any, rows: LabelledFile) -> Any:
    """`result` is an evaluation or a comparison, whose warnings name Python's arguments."""
    warnings = tuple(map(console.rename_arguments, result.warnings))
    return replace(result, title=f"{rows.target} in {rows.file.name}", warnings=warnings)


def write_report(result: Any, rows: LabelledFile, path: Path | None, **options: bool) -> None:
    """Write an evaluation or a comparison to `path`, if given, as HTML or JSON."""
    if path is None:
        return
    result = add_title_and_flags(result, rows)
    # The report also gets the warnings printed so far, because its reader has not seen the terminal.
    report = replace(result, warnings=tuple(dict.fromkeys([*console.printed_warnings, *result.warnings])))
    if path.suffix.lower() == ".json":
        write_text(path, json.dumps(report.to_dict(**options), indent=2))
    else:
        report.to_html(path, **options)


def _list_subgroup_tables(result: "oddsmith.Evaluation") -> Iterator[ResultTable]:
    if result.subgroups is not None:
        yield ResultTable({name: result.subgroups[name] for name in _SUBGROUP_COLUMNS})
    if result.pooled is not None:
        yield result.pooled


def _list_fairness_tables(result: "oddsmith.Evaluation") -> Iterator[object]:
    yield result.audit or "There are no fairness tables, which need two classes and one threshold."
    for trade_off in result.trade_offs:
        heading = f"Trade-offs by {trade_off.by!r}:"
        yield (
            f"{heading}\n{trade_off.comparison}"
            if trade_off.obstacle is None
            else f"{heading} none, as {trade_off.obstacle}"
        )
