"""`oddsmith export`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Group, Parameter

import oddsmith
from oddsmith.calibration.calibrator import Calibrator
from oddsmith.calibration.saved import ONNX_INPUT
from oddsmith.cli import arguments, console
from oddsmith.cli.costs import NO_COSTS
from oddsmith.cli.credit import NO_REASON_CODES, NO_SCALE, File, ReasonCodeOptions, ScaleOptions
from oddsmith.cli.saved import Saved, fix_horizon, list_files, read_file, read_labelled, refuse_survival
from oddsmith.core.facts import Facts, format_facts, group_by_description
from oddsmith.data.files.writing import check_outputs
from oddsmith.errors import InputError, listed
from oddsmith.model.export.onnx.interface import Interface
from oddsmith.model.model import Model

_ADDITIVE_SUFFIXES = (".sql", ".html", ".csv")
_SUFFIXES = (".onnx", *_ADDITIVE_SUFFIXES)


@Parameter(name="*", group=Group("For a .sql query", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class SqlOptions:
    table: str | None = None
    """The table or view to score."""
    schema: str | None = None
    """The schema that the table is in."""
    keep: arguments.Columns = None
    """Copy this column into the result, such as an id. May be repeated."""
    reasons: int | None = None
    """How many reasons to give for each row. By default, 3."""
    dialect: str | None = None
    """Another database than SQLite, DuckDB or PostgreSQL, such as snowflake."""


@Parameter(name="*", group=Group("For an .html calculator", sort_key=5))
@dataclass(frozen=True, kw_only=True)
class CalculatorOptions:
    title: str | None = None
    """The page's heading."""
    validation: File = None
    """New, labelled rows. The model is evaluated on them, and the page gives the result."""


_NO_SQL_OPTIONS = SqlOptions()
_NO_CALCULATOR_OPTIONS = CalculatorOptions()


def export(
    model: arguments.SavedFile,
    /,
    *,
    output: arguments.RequiredOutput,
    horizon: arguments.Horizon = None,
    cause: arguments.Cause = None,
    json: arguments.Json = False,
    sql: SqlOptions = _NO_SQL_OPTIONS,
    scale: ScaleOptions = NO_SCALE,
    codes: ReasonCodeOptions = NO_REASON_CODES,
    calculator: CalculatorOptions = _NO_CALCULATOR_OPTIONS,
) -> None:
    """Write a model in a form that runs without Python. The output's suffix chooses the form.

    Any model or calibrator can be written as ONNX. A model from `fit --model additive` can also be written as
    a SQL query, an HTML calculator or CSV tables.

    ```
    oddsmith export risk.odds -o risk.onnx
    oddsmith export glass.odds -o risk.sql --table loans --keep id
    oddsmith export glass.odds -o risk.html --validation new.csv
    oddsmith export glass.odds -o terms.csv
    ```

    Parameters
    ----------
    output : Path
        Where to write it: a name that ends in .onnx, .sql, .html or .csv.
    """
    check_outputs([output], list_files(model, calculator.validation, codes.reason_codes))
    suffix = output.suffix.lower()
    if suffix in _ADDITIVE_SUFFIXES:
        refuse_survival(model, f"only an additive model can be written as {suffix}, so export it to .onnx")
    saved = fix_horizon(read_file(model), arguments.Roles(horizon=horizon, cause=cause))
    _check_suffix(suffix, saved)
    for options, own_suffix in (sql, ".sql"), (scale, ".sql"), (codes, ".sql"), (calculator, ".html"):
        if (given := _collect_given(options)) and suffix != own_suffix:
            option = next(iter(given)).replace("_", "-")
            raise InputError(f"--{option} is for an output that ends in {own_suffix}")
    if suffix not in _ADDITIVE_SUFFIXES:
        _export_onnx(saved, output, json)
        return
    assert isinstance(saved, Model) and saved.additive
    if suffix == ".sql":
        _write_sql(saved, output, sql, scale, codes)
    elif suffix == ".html":
        _write_calculator(saved, model, output, calculator)
    else:
        saved.terms_.to_csv(output)
    inputs = [saved.schema.names[position] for position in saved.additive.used_columns]
    facts: Facts = {"Inputs": listed(inputs, 40), "Saved": str(output)}
    console.print_result(
        json, {"inputs": inputs, "classes": saved.classes_, "output": output}, format_facts(facts)
    )


def _check_suffix(suffix: str, saved: Saved) -> None:
    """A model that is not additive has only one form, which it may be given under any other name."""
    is_additive = isinstance(saved, Model) and saved.additive
    if is_additive and suffix not in _SUFFIXES:
        raise InputError(f"the output's suffix chooses the form; end its name in one of {listed(_SUFFIXES)}")
    if not is_additive and suffix in _ADDITIVE_SUFFIXES:
        raise InputError(
            f"only an additive model can be written as {suffix}; fit with --model additive, or export this "
            "one to a name that ends in .onnx"
        )


def _collect_given(options: object) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if value is not None}


def _write_sql(
    saved: Model, output: Path, options: SqlOptions, scale: ScaleOptions, codes: ReasonCodeOptions
) -> None:
    given: dict[str, Any] = _collect_given(options) | scale.given
    if "table" not in given:
        raise InputError("give --table, the name of the table or view that the query is to score")
    table = [given.pop(name) for name in ("schema", "table") if name in given]
    saved.to_sql(table, output, reason_codes=codes.read(options.reasons != 0), **given)


def _write_calculator(saved: Model, path: Path, output: Path, options: CalculatorOptions) -> None:
    given = _collect_given(options)
    if validation := given.pop("validation", None):
        X, rows = read_labelled(saved, validation, arguments.DEFAULT_READING, arguments.NO_ROLES)
        shared = NO_COSTS.make_shared_arguments(rows, None) | rows.name_outcome()
        given["evaluation"] = oddsmith.evaluate_model(oddsmith.load(path), X, rows.y, **shared)
    saved.to_calculator(output, **given)


def _export_onnx(saved: Saved, output: Path, json: bool) -> None:
    facts: Facts = {}
    if isinstance(saved, Model):
        saved.to_onnx(output)
        interface = Interface.from_model(saved)
        inputs = {column.name: column.meaning for column in interface.inputs}
        outputs = [interface.probabilities, interface.label]
        facts["Outcome"] = saved.horizon_risk.outcome if saved.horizon_risk else None
    else:
        Calibrator.from_record(saved).to_onnx(output)
        inputs = {ONNX_INPUT: saved.input_meaning}
        outputs = ["probabilities", "label"]
    classes = saved.reorder(saved.classes)
    facts |= {
        "Inputs": group_by_description(inputs),
        "Outputs": f"{outputs[0]!r} of {listed(classes)}, and {outputs[1]!r}",
        "Saved": str(output),
    }
    details = {"inputs": inputs, "outputs": outputs, "classes": classes, "output": output}
    console.print_result(json, details, format_facts(facts))
