"""`oddsmith calibrate`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from oddsmith import storage
from oddsmith.calibration.calibrator import Calibrator, SavedCalibrator
from oddsmith.cli import console
from oddsmith.cli.arguments import (
    AUTOMATIC,
    NO_ROLES,
    NO_SCORES,
    Data,
    Json,
    Output,
    Reading,
    Report,
    Roles,
    Scores,
)
from oddsmith.cli.costs import NO_COSTS, Costs
from oddsmith.cli.describe import about_calibrator
from oddsmith.cli.labelled import Labelled, as_probability, open_labelled
from oddsmith.cli.reporting import publish
from oddsmith.inputs import Array, Floats
from oddsmith.splits import make_folds
from oddsmith.table.files.writing import check_outputs

if TYPE_CHECKING:
    from oddsmith.evaluation import Evaluation

_FOLDS = 5


def calibrate(
    data: Data,
    /,
    *,
    roles: Roles = NO_ROLES,
    scores: Scores = NO_SCORES,
    output: Output = None,
    method: str = "auto",
    report: Report = None,
    seed: int = 0,
    json: Json = False,
    costs: Costs = NO_COSTS,
    reading: Reading = AUTOMATIC,
) -> None:
    """Turn another model's scores into probabilities. Use rows that it was not trained on.

    ```
    oddsmith calibrate scores.csv --score margin --target label -o cal.odds
    oddsmith predict cal.odds new.csv
    ```

    Args:
        output: Where to save the calibrator. Without it, nothing is saved.
        method: auto, none, platt, temperature, isotonic, beta, spline, venn_abers or matrix.
        seed: Seeds the folds.
    """
    check_outputs([output, report], [data])
    kind, names = scores.choice()
    rows = open_labelled(data, reading, roles)
    columns, values = rows.scores(kind, names)
    calibrator = Calibrator(kind, method, seed).fit(values, rows.codes, rows.weights, rows.groups, rows.time)
    source = replace(rows.typist.source(rows.target), scores=tuple(columns))
    saved, evaluation = SavedCalibrator(calibrator.calibration_, rows.classes, method, seed, source), None
    if report or roles.by or costs.given:
        evaluation = publish(_cross_evaluate(calibrator, values, rows, costs), rows, report)
    if output is not None:
        storage.write(output, saved)
    fitted, told = about_calibrator(saved)
    console.show(
        json,
        {**fitted, **rows.account(), "output": output, "evaluation": evaluation and evaluation.to_dict()},
        console.facts(rows.summary() | told | {"Notes": None, "Saved": str(output or "")}),
        calibrator.comparison_ or "",
        evaluation or "",
    )


def _cross_evaluate(fitted: Calibrator, values: Floats, rows: Labelled, costs: Costs) -> "Evaluation":
    """Each row is judged by a calibrator that neither learnt from it nor chose its method by it."""
    from oddsmith.evaluation import evaluate

    p = np.full((len(values), len(rows.classes)), np.nan)
    labels, extras = rows.codes, (rows.weights, rows.groups, rows.time)
    folds = make_folds(
        labels, _FOLDS, groups=rows.groups, time=rows.time, seed=fitted.random_state, classes=rows.classes
    )
    with console.muted():
        for train, test in folds:
            twin = Calibrator(**fitted.get_params()).fit(
                values[train], labels[train], *(_take(e, train) for e in extras)
            )
            p[test] = twin.predict_proba(values[test])
    tested = np.flatnonzero(~np.isnan(p[:, 0]))
    weights, groups, time = (_take(extra, tested) for extra in extras)
    policy = costs.policy(len(rows.classes), lambda name: rows.numbers(name)[tested])
    evaluation = evaluate(
        rows.y[tested],
        p[tested],
        weights,
        groups,
        rows.by and {name: column[tested] for name, column in rows.by.items()},
        time=time,
        classes=rows.classes,
        policy=policy,
        uncalibrated=None if fitted.kind == "score" else as_probability(values[tested], fitted.kind),
        source=f"Each row was calibrated from the other rows alone, in {len(folds)} folds.",
    )
    return replace(evaluation, calibrators=fitted.comparison_)


def _take(values: Array | None, rows: Array) -> Array | None:
    return None if values is None else values[rows]
