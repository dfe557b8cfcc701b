"""`oddsmith fit`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

import oddsmith
from oddsmith.cli import arguments, console, estimators, reports
from oddsmith.cli.costs import NO_COSTS, CostOptions
from oddsmith.cli.saved import list_files, read_model
from oddsmith.cli.summaries import summarise_model, summarise_rows, summarise_survival
from oddsmith.core.arrays import Integers
from oddsmith.core.facts import format_facts
from oddsmith.core.follow_up import check_within_follow_up
from oddsmith.data.files.features import convert_features, refuse_follow_up_times
from oddsmith.data.files.follow_up import find_cause
from oddsmith.data.files.labelled import LabelledFile
from oddsmith.data.files.labels import check_class_sizes, get_positive
from oddsmith.data.files.metadata import FileMetadata
from oddsmith.data.files.opening import open_table
from oddsmith.data.files.parquet import is_folder_or_pattern
from oddsmith.data.files.roles import ColumnRoles
from oddsmith.data.files.table_file import TableFile
from oddsmith.data.files.writing import check_outputs
from oddsmith.decision.policy import Policy
from oddsmith.errors import InputError, suppress_warnings
from oddsmith.model.model import Model
from oddsmith.model.summary import describe_guessed_event
from oddsmith.model.survival import SurvivalModel
from oddsmith.training.partitioned.labelled import LabelledParquet, open_for_fitting
from oddsmith.training.partitioned.parquet import ParquetTable

# A table this large is evaluated on one held-out fifth, which is precise enough and takes one fit, not five.
_MIN_ROWS_FOR_ONE_FOLD = 100_000
_MIN_CLASS_ROWS_FOR_ONE_FOLD = 5_000
_MAX_GROUPS_LEFT_OUT = 100  # each takes a fit
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_NOT_SHOWN = ("Classes", "Prevalence", "Adapted", "Decisions")  # of the facts that `describe` gives


def fit(
    data: arguments.Data,
    /,
    *,
    output: arguments.Output = None,
    evaluate: arguments.Switch = False,
    folds: Annotated[str | None, Parameter(metavar="N")] = None,
    validation: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    offset: arguments.Column = None,
    scheduler: Annotated[str | None, Parameter(metavar="ADDRESS")] = None,
    json: arguments.Json = False,
    roles: arguments.Roles = arguments.NO_ROLES,
    columns: estimators.ColumnFlags = estimators.NO_COLUMN_FLAGS,
    fitting: estimators.FitFlags = estimators.NO_FIT_FLAGS,
    additive: estimators.AdditiveFlags = estimators.NO_ADDITIVE_FLAGS,
    plain: estimators.PlainFlags = estimators.NO_PLAIN_FLAGS,
    outputs: reports.ReportOptions = reports.NO_REPORT,
    out_of_fold: reports.PredictionOptions = reports.NO_PREDICTIONS,
    costs: CostOptions = NO_COSTS,
    reading: arguments.Reading = arguments.DEFAULT_READING,
) -> None:
    """Learn calibrated probabilities from a table.

    ```
    oddsmith fit visits.csv --target died -o risk.odds
    oddsmith fit visits.csv --target died --group patient --report report.html
    oddsmith fit visits.csv --target died --group hospital --folds groups --plot forest.pdf
    oddsmith fit loans.csv --target default --model additive --interactions 0
    oddsmith fit cohort.csv --target died --duration years --horizon 5 --report report.html
    oddsmith fit 'visits/*.parquet' --target died --scheduler tcp://head:8786
    ```

    Parameters
    ----------
    output : Path, optional
        Where to save the model. By default, the table's name with .odds, unless that file exists.
    evaluate : bool, default=False
        Also evaluate the model by cross-validation. --by, --folds and every output of it imply this.
    folds : str, optional
        How many folds to evaluate on. By default 5, or 1 on a large table. 1 holds out a fifth of the rows.
        "groups" leaves out one --group, such as a hospital, at a time.
    validation : Path, optional
        Other labelled rows, on which to stop, stack and calibrate in place of any split.
    offset : str, optional
        A column of known log odds of the event, to add to each row's score. predict then needs it too.
    scheduler : str, optional
        Fit on this Dask cluster. Its workers must be able to read the same Parquet files.
    """
    output = output or _name_output(data)
    check_outputs(
        [output, out_of_fold.predictions, *outputs.paths], list_files(data, validation, plain.warm_start)
    )
    outputs.check(roles)
    _check_folds(folds, roles)
    if folds == "groups":  # each group gets its own figures, however small it is
        roles = replace(roles, by=[str(roles.group), *(roles.by or ())])
    evaluate = bool(evaluate or outputs.given or out_of_fold.predictions or roles.by or folds)
    cannot_refit = bool(validation or offset or plain.warm_start)
    _check_evaluation(evaluate, costs, cannot_refit)
    roles.check_follow_up(needs_horizon=evaluate)
    if roles.duration:
        _check_survival(roles, fitting, costs, evaluate, cannot_refit)
    earlier = read_model(plain.warm_start) if plain.warm_start else None

    needs_memory = evaluate or cannot_refit
    with open_for_fitting(data, reading, roles.target or "", scheduler, needs_memory) as (file, on_disk):
        offset = offset and file.column(offset)
        names, left_out = columns.choose(file, roles, offset)
        options = columns.make_options(file, names)
        rows = _read_rows(file, on_disk, roles, options, earlier, file.columns(out_of_fold.keep))
        refuse_follow_up_times(rows.is_follow_up_time, roles, names, columns.find_types(file))
        if evaluate and isinstance(rows, LabelledFile):
            outcome = rows.name_outcome(positive=get_positive(rows.classes))
        out_of_fold.check(file, rows.target)
        if folds == "groups":
            _check_groups(rows.row_arguments["groups"])
        policy = costs.read_policy(rows)
        options |= fitting.make_options(rows.classes) | additive.make_options(file) | plain.make_options()
        if roles.duration:
            options.pop("positive", None)
        elif costs.threshold is not None and fitting.model != "plain":
            options["threshold"] = costs.threshold
        estimator = estimators.make_estimator("survival" if roles.duration else fitting.model, options)
        if earlier:
            estimator.model_ = earlier
        read = summarise_rows(rows)
        if not json:
            console.print_text(format_facts(read.facts))
        others = rows.row_arguments | _read_offset_and_validation(rows, names, offset, validation)
        with console.progress_bar("Fitting") as show_progress:
            X = rows.make_frame(names)
            estimator.fit(X, rows.y, progress=show_progress, **others)

    model = replace(estimator.model_, file_metadata=_describe_source(rows, offset, left_out))
    if isinstance(model, SurvivalModel):
        if roles.horizon is not None:  # of a table on disk, only the fit has read every duration
            model.check_horizon(roles.horizon)
        summary = summarise_survival(model)
    else:
        model = _add_decisions(model, costs, policy)
        summary = summarise_model(model)
    model.save(output)
    if not json:
        facts = {heading: lines for heading, lines in summary.facts.items() if heading not in _NOT_SHOWN}
        facts["Assumed"] = list(map(console.rename_arguments, model.history.notes))  # the rest was said
        lacks_costs = costs.depend_on_rows or (roles.duration and costs.given)
        note = ", without the costs: give them again to predict" if lacks_costs else ""
        console.print_text(format_facts(facts | {"Saved": f"{output}{note}"}))

    evaluation = None
    if evaluate and isinstance(rows, LabelledFile):
        shared = costs.make_shared_arguments(rows, policy) | outcome | {"grades": outputs.read_grades()}
        result = _cross_evaluate(rows, estimator, folds, shared)
        written = out_of_fold.write(result, rows)
        evaluation, (first, *rest) = outputs.write(result, rows)
        if not json:
            console.print_text(f"\n{first}", *rest, written)
    if json:
        console.print_result(json, summary.data | read.data | {"output": output, "evaluation": evaluation})


def _check_folds(folds: str | None, roles: ColumnRoles) -> None:
    if folds == "groups" and (roles.group is None or roles.time is not None):
        raise InputError("--folds groups leaves out one group at a time; give --group, and leave out --time")
    if folds not in (None, "groups") and not (folds and folds.isdecimal() and int(folds) >= 1):
        raise InputError(f"--folds must be a whole number, at least 1, or groups; got {folds!r}")


def _check_groups(codes: Integers) -> None:
    if not 2 <= (n_groups := len(np.unique(codes))) <= _MAX_GROUPS_LEFT_OUT:
        raise InputError(
            f"--folds groups takes from 2 to {_MAX_GROUPS_LEFT_OUT} groups, and there are {n_groups:,}; give "
            "--group a column of centres, or --folds a number"
        )


def _check_evaluation(evaluate: bool, costs: CostOptions, cannot_refit: bool) -> None:
    if costs.depend_on_rows and not evaluate:
        raise InputError("a model cannot keep --per or cost columns; give them to predict, or add --report")
    if evaluate and cannot_refit:
        raise InputError(
            "--evaluate and the options that imply it fit the model afresh on folds, which --validation, "
            "--offset and --warm-start rule out; fit first, then run oddsmith evaluate on other rows"
        )


def _check_survival(
    roles: ColumnRoles, fitting: estimators.FitFlags, costs: CostOptions, evaluate: bool, cannot_refit: bool
) -> None:
    if fitting.model != "calibrated":
        raise InputError(
            f"--model {fitting.model} cannot learn from follow-up times; leave out --model, and --duration "
            "will fit a survival model"
        )
    if roles.counts:
        raise InputError("a survival model takes no --counts; give each subject a row")
    if cannot_refit:
        raise InputError("a survival model takes no --validation, --offset or --warm-start; leave them out")
    if costs.given and not evaluate:
        raise InputError(
            "a survival model keeps no costs or threshold; give them to predict, or add --report"
        )


def _add_decisions(model: Model, costs: CostOptions, policy: Policy | None) -> Model:
    if costs.threshold is not None:
        model = replace(model, threshold=costs.threshold)
    if policy is not None and not costs.only_threshold and not costs.depend_on_rows:
        return model.with_policy(policy)
    return model


def _read_rows(
    file: TableFile,
    on_disk: ParquetTable | None,
    roles: ColumnRoles,
    options: dict[str, Any],
    earlier: Model | None,
    kept: list[str],
) -> LabelledFile | LabelledParquet:
    """`options` are those about columns. A warm start keeps the `earlier` model's classes."""
    types = options.get("column_types", {})
    numeric = [name for name, given in types.items() if given == "number"]
    file.expect_categories(dict.fromkeys([*numeric, *options.get("special_values", ())], ()))
    rows: LabelledFile | LabelledParquet
    if on_disk is None:
        as_written = [name for name, given in types.items() if given in ("category", "text", "date")]
        rows = LabelledFile(file, roles, [*as_written, *kept], earlier.classes if earlier else None)
        if rows.follow_up and roles.horizon is not None:
            check_within_follow_up(roles.horizon, float(rows.follow_up["duration"].max()))
    else:
        rows = LabelledParquet(file, on_disk, roles)
    if rows.coding:
        find_cause(roles.cause, rows.coding.causes)  # to refuse an unknown one before the fit
    elif not roles.counts:
        check_class_sizes(rows.target, rows.classes, rows.class_sizes)
    return rows


def _read_offset_and_validation(
    rows: LabelledFile | LabelledParquet, names: list[str], offset: str | None, validation: Path | None
) -> dict[str, Any]:
    if not (isinstance(rows, LabelledFile) and (offset or validation)):  # both need the rows in memory
        return {}
    return {
        "offset": rows.read_numbers(offset) if offset else None,
        "validation": _read_validation(validation, rows, names, offset) if validation else None,
    }


def _describe_source(
    rows: LabelledFile | LabelledParquet, offset: str | None, left_out: dict[str, str]
) -> FileMetadata:
    source = replace(rows.make_metadata(), offset=offset, left_out=left_out)
    is_guessed = rows.roles.positive is None and rows.coding is None
    if is_guessed and isinstance(event := get_positive(rows.classes), str):
        return replace(source, notes=(describe_guessed_event(event), *source.notes))
    return source


def _name_output(data: Path) -> Path:
    has_name = str(data) != "-" and not is_folder_or_pattern(data)
    name = data.stem if data.suffix in _COMPRESSED else data.name
    path = Path(Path(name).stem + ".odds" if has_name else "model.odds")
    if path.exists():
        raise InputError(f"{path} exists; give -o {path} to replace it, or another name")
    return path


def _read_validation(
    path: Path, training: LabelledFile, names: list[str], offset: str | None
) -> tuple[Any, ...]:
    """The other file has the same columns, though it need not have weights or counts."""
    with open_table(path, training.file.options, [training.target]) as file:
        optional = {role: name for role, name in training.roles.given.items() if name in file.names}
        roles = ColumnRoles(
            target=training.target, weight=optional.get("weight"), counts=optional.get("counts")
        )
        rows = LabelledFile(file, roles, file.names, training.classes)
    X = rows.make_frame([name for name in names if name in file.names])
    offsets = rows.read_numbers(offset) if offset else None
    return X, rows.y, rows.row_arguments.get("sample_weight"), offsets, rows.row_arguments.get("counts")


def _cross_evaluate(
    rows: LabelledFile, estimator: Any, folds: str | None, shared: dict[str, Any]
) -> "oddsmith.Evaluation":
    from sklearn.model_selection import LeaveOneGroupOut  # here, so that mistakes are reported sooner

    is_large = (
        len(rows.labels) >= _MIN_ROWS_FOR_ONE_FOLD and rows.class_sizes.min() >= _MIN_CLASS_ROWS_FOR_ONE_FOLD
    )
    schema = estimator.model_.schema
    with console.progress_bar("Evaluating") as show_progress, suppress_warnings():
        X, types = convert_features(rows.make_frame(schema.names), schema)
        return oddsmith.cross_evaluate(
            estimator.set_params(column_types=types),
            X,
            rows.y,
            folds=LeaveOneGroupOut() if folds == "groups" else int(folds or (1 if is_large else 5)),
            random_state=estimator.random_state,
            progress=show_progress,
            **shared,
        )
