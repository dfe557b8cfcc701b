"""`oddsmith evaluate`."""

from pathlib import Path

import oddsmith
from oddsmith.cli import arguments, console, reports, summaries
from oddsmith.cli.costs import NO_COSTS, CostOptions
from oddsmith.cli.plots import parse_plots, save_plots
from oddsmith.cli.saved import list_files, read_labelled, read_model
from oddsmith.cli.scoring import GivenProbabilities, read_ranking
from oddsmith.core.arrays import Floats
from oddsmith.core.facts import Facts, format_facts
from oddsmith.core.results import ResultTable, to_plain
from oddsmith.data.files.labelled import LabelledFile, open_labelled
from oddsmith.data.files.labels import get_positive
from oddsmith.data.files.writing import check_outputs
from oddsmith.errors import InputError, warn
from oddsmith.evaluation import ranking
from oddsmith.evaluation.formatting import format_estimate


def evaluate(
    data: arguments.Data,
    /,
    *,
    model: Path | None = None,
    decreasing: arguments.Decreasing = None,
    json: arguments.Json = False,
    roles: arguments.Roles = arguments.NO_ROLES,
    scores: arguments.ScoreColumns = arguments.NO_SCORES,
    outputs: reports.ReportOptions = reports.NO_REPORT,
    costs: CostOptions = NO_COSTS,
    reading: arguments.Reading = arguments.DEFAULT_READING,
) -> None:
    """Check probabilities against what happened, on rows that their model was not trained on.

    ```
    oddsmith evaluate predictions.csv --probability p --target y --by site
    oddsmith evaluate new.csv --model risk.odds --report report.html
    oddsmith evaluate cohort.csv --probability p --target died --duration years --horizon 5
    oddsmith evaluate loans.csv --score points --target defaulted --plot roc.png
    ```

    Parameters
    ----------
    model : Path, optional
        Evaluate this saved model, instead of probabilities in the file.
    """
    check_outputs(outputs.paths, list_files(model, data))
    outputs.check(roles)
    if bool(model) == bool(scores.given):
        raise InputError("give one of --probability, --log-odds, --score and --model")
    if decreasing and not scores.score:
        raise InputError("--decreasing goes with --score")
    if model is not None:
        saved = read_model(model, roles)
        X, rows = read_labelled(saved, data, reading, roles)
        shared = costs.make_shared_arguments(rows, costs.read_policy(rows, saved)) | rows.name_outcome()
        shared["grades"] = outputs.read_grades()
        reported = outputs.write(oddsmith.evaluate_model(oddsmith.load(model), X, rows.y, **shared), rows)
    else:
        kind, names = scores.require_one()
        rows = open_labelled(data, reading, roles, names)
        if kind == "score":
            reported = _evaluate_score(rows, names, decreasing, outputs, costs)
        else:
            columns, values = rows.read_scores(kind, names)
            p = GivenProbabilities(rows.classes, kind, columns).convert(values)
            if len(rows.classes) == 2:
                p = p[:, 1]
            if roles.positive is None and roles.duration is None:
                _check_guessed_positive(rows, p)
            shared = costs.make_shared_arguments(rows, costs.read_policy(rows))
            shared |= rows.name_outcome(classes=rows.classes) | {"grades": outputs.read_grades()}
            reported = outputs.write(oddsmith.evaluate(rows.y, p, **shared), rows)
    read = summaries.summarise_rows(rows)
    console.print_result(
        json, {**reported.data, "read": read.data}, format_facts(read.facts), *reported.paragraphs
    )


def _evaluate_score(
    rows: LabelledFile,
    names: list[str],
    decreasing: list[str] | None,
    outputs: reports.ReportOptions,
    costs: CostOptions,
) -> reports.Reported:
    if outputs.grades:
        raise InputError("--grades needs probabilities here; for a score, run oddsmith grade")
    if outputs.report or costs.given or rows.roles.by or rows.roles.time:
        raise InputError(
            "--report, --by, --time, --threshold and costs need probabilities; for a score, give them "
            "to oddsmith calibrate"
        )
    scores = read_ranking(rows, names, decreasing)
    if len(scores) > 1:
        raise InputError("give --score one column; oddsmith compare takes several")
    plots = parse_plots(outputs.plot, ranking.PLOTS)
    (values,) = scores.values()
    shared = rows.name_outcome(positive=get_positive(rows.classes)) | rows.row_arguments
    result = ranking.evaluate_ranking(rows.y, values, is_negated=bool(decreasing), **shared)
    found = result.discrimination
    facts: Facts = {
        "AUC": format_estimate("auc", found.auc),
        "Gini": format_estimate("auc", found.gini),
        "KS": f"{format_estimate('auc', found.ks)}, at a score of {found.ks_threshold:g}",
    }
    shown = {
        name: column for name, column in result.gains.columns.items() if not name.endswith(("_low", "_high"))
    }
    note = (
        f"Rows are selected from the {'lowest' if decreasing else 'highest'} score. A score is judged by its "
        "ranking alone; oddsmith calibrate turns it into probabilities."
    )
    paragraphs = [format_facts(facts), ResultTable(shown, note), save_plots(plots, result.plot)]
    return reports.Reported(to_plain(result), list(paragraphs))


def _check_guessed_positive(rows: LabelledFile, p: Floats) -> None:
    """Warn if the probabilities seem to be those of the other class."""
    if p.ndim == 1 and p[rows.labels == 1].mean() < p[rows.labels == 0].mean():
        other, event = rows.classes.tolist()
        warn(f"probabilities are lower for {event!r}; if they are those of {other!r}, give it to --positive")
