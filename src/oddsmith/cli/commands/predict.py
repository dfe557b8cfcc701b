"""`oddsmith predict`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
import polars as pl
from cyclopts import Parameter

from oddsmith.cli import arguments, console
from oddsmith.cli.costs import NO_COSTS, CostOptions
from oddsmith.cli.credit import NO_REASON_CODES, NO_SCALE, File, ReasonCodeOptions, ScaleOptions, read_grades
from oddsmith.cli.saved import Saved, fix_horizon, list_files, name_event, read_file
from oddsmith.cli.scoring import (
    GivenProbabilities,
    ScoredBatch,
    Scorer,
    get_offset,
    join_kept,
    list_input_columns,
    make_probability_columns,
)
from oddsmith.cli.sets import NO_SETS, SetOptions, make_set_columns
from oddsmith.core.arrays import Array, Floats
from oddsmith.core.inputs import check_number
from oddsmith.credit import ReasonCodes
from oddsmith.data.files.labels import get_positive
from oddsmith.data.files.later import encode_groups
from oddsmith.data.files.opening import open_table
from oddsmith.data.files.roles import ColumnRoles
from oddsmith.data.files.writing import check_outputs, write_rows
from oddsmith.decision.policy import Policy
from oddsmith.decision.sets import PredictionSets
from oddsmith.errors import InputError, listed, suppress_warnings
from oddsmith.model.flags import flag_rows
from oddsmith.model.model import Model
from oddsmith.model.scorecard import Scorecard
from oddsmith.model.survival import SurvivalModel
from oddsmith.odds import to_class_codes

if TYPE_CHECKING:
    from oddsmith.credit import Grades

_DEFAULT_LEVEL = 0.9


class _Extras(NamedTuple):
    """What each row gets besides its probability and its decision."""

    level: float | None
    card: Scorecard | None
    grades: "Grades | None"
    n_reasons: int
    reason_codes: ReasonCodes | None
    has_flags: bool


def predict(
    model: Annotated[Path, Parameter(allow_leading_hyphen=True)],
    data: arguments.OptionalData = None,
    /,
    *,
    output: arguments.Output = None,
    keep: arguments.Columns = None,
    reasons: int = 0,
    flags: bool = False,
    grades: File = None,
    level: float | None = None,
    offset: arguments.Column = None,
    horizon: arguments.Horizons = None,
    cause: arguments.Cause = None,
    duration: arguments.Duration = None,
    threads: arguments.Threads = None,
    json: arguments.Json = False,
    costs: CostOptions = NO_COSTS,
    codes: ReasonCodeOptions = NO_REASON_CODES,
    scale: ScaleOptions = NO_SCALE,
    sets: SetOptions = NO_SETS,
    scores: arguments.ScoreColumns = arguments.NO_SCORES,
    reading: arguments.Reading = arguments.DEFAULT_READING,
) -> None:
    """Give every row its probability and, with costs, a decision. Rows keep their order.

    ```
    oddsmith predict risk.odds new.csv --keep id -o out.csv
    oddsmith predict risk.odds new.csv --false-negative 9 --reasons 3
    oddsmith predict glass.odds new.csv --points 600 --grades grades.csv --reasons 4 --reason-codes codes.csv
    oddsmith predict survival.odds new.csv --horizon 1,3,5
    oddsmith predict risk.odds new.csv --held-out test.csv --coverage 0.95 --by-class
    oddsmith predict new.csv --probability p --held-out test.csv --target y --error-rate 0.05
    ```

    Parameters
    ----------
    model : Path
        A file that fit, calibrate or adapt wrote. Leave it out to make prediction sets from probabilities
        or log odds that the files already hold.
    data : Path, optional
        The new rows; "-" is standard input.
    output : Path, optional
        A .csv, .tsv, .json or .parquet file. By default, CSV goes to standard output.
    keep : list of str, optional
        Copy this column to the output, exactly as it is. May be repeated.
    reasons : int, default=0
        For each row, name this many of the columns that most support its decision.
    flags : bool, default=False
        For each row, name the columns whose values are unseen or out of range.
    grades : Path, optional
        Give each row its rating grade, by a table such as the grade command writes.
    level : float, optional
        After fit --intervals: the level of each row's interval. By default, 0.9.
    offset : str, optional
        For a model that was fitted with an offset, its column. By default, the one that `fit` was given.
    horizon : list of str, optional
        For a survival model: the time by which the risk is meant. Several, as in 1,3,5, give a column each.
    """
    check_outputs([output], list_files(model, data, sets.held_out, grades, codes.reason_codes))
    check_number("--reasons", reasons, 0, whole=True)
    reason_codes = codes.read(reasons)
    if data is None and not (scores.given and sets.held_out):
        raise InputError(
            "give a model and then a file of rows; or only the rows, with --held-out and one of "
            "--probability and --log-odds"
        )
    if sets.held_out and (costs.given or reasons):
        raise InputError(
            "with --held-out the sets make the decisions; leave out costs, --threshold and --reasons"
        )
    horizons = list(dict.fromkeys(arguments.parse_numbers(horizon, "--horizon 1,3,5") or ()))
    follow_up = ColumnRoles(duration=duration if sets.held_out else None, cause=cause)
    follow_up = replace(follow_up, horizon=max(horizons, default=None))
    record = None if data is None else read_file(model)
    stored = None if record is None else fix_horizon(record, follow_up)
    if len(horizons) > 1 and (
        not isinstance(record, SurvivalModel) or costs.given or reasons or sets.held_out or grades
    ):
        raise InputError(
            "several horizons need a survival model, and no costs, --reasons, --grades or --held-out"
        )
    if (reasons or flags) and not isinstance(stored, Model):
        option = "--reasons" if reasons else "--flags"
        raise InputError(f"{option} needs a model from fit; a calibrator sees only scores")
    if level is not None and not (isinstance(stored, Model) and stored.risk_intervals):
        raise InputError("--level needs a model that was fitted with --intervals")
    card = scale.make_scorecard(stored) if scale.given else None
    offset = get_offset(stored, offset)
    saved: Saved | GivenProbabilities | None = stored
    fitted_sets = None
    if sets.held_out:
        saved, fitted_sets = sets.fit(stored, scores, reading, threads, offset, follow_up)
    assert saved is not None  # there is a model, or else --held-out
    rating = read_grades(grades) if grades else None
    if rating and (len(saved.classes) > 2 or (rating.kind == "points" and card is None)):
        raise InputError(
            "--grades needs two classes, and grades of points need the scale, as in --points 600"
        )
    extras = _Extras(level, card, rating, reasons, reason_codes, flags)
    with open_table(data or model, reading, list_input_columns(saved, scores)) as file:
        scorer = Scorer(saved, file, scores, threads, offset)
        if isinstance(record, SurvivalModel) and len(horizons) > 1:
            batches = _predict_curves(scorer, record, horizons, file.columns(keep), flags)
        else:
            batches = _predict_batches(scorer, costs, fitted_sets, file.columns(keep), extras)
        write_rows(batches, output, as_json=json)
    if output is not None:
        positive = get_positive(saved.classes)
        event = f"class {listed([positive])}" if stored is None else name_event(stored, positive)
        note = "" if positive is None or len(horizons) > 1 else f"; the probability is that of {event}"
        details = {"rows": scorer.n_rows, "output": output, "classes": saved.classes, "positive": positive}
        console.print_result(json, details, f"Wrote {scorer.n_rows:,} rows to {output}{note}.")


def _predict_batches(
    scorer: Scorer,
    costs: CostOptions,
    sets: PredictionSets | None,
    kept: list[str],
    extras: _Extras,
) -> Iterator[pl.DataFrame]:
    """Give each row its probabilities, then its set, its action or else its label, then its reasons."""
    classes = scorer.saved.classes
    model = scorer.saved if isinstance(scorer.saved, Model) else None
    threshold = 0.5 if model is None else model.threshold
    if costs.threshold is not None:
        threshold = costs.threshold
    # Make the policy with placeholders for its cost columns, so that bad options fail before any row is read.
    policy = costs.make_policy(len(classes), lambda name: np.ones(1), model)
    allocated = None
    if sets is None and policy is not None and policy.capacity is not None:
        allocated = _allocate_capacity(scorer, costs, model)
    for batch in scorer.score_batches("Predicting", kept, costs.columns):
        policy = costs.make_policy(len(classes), batch.costs.__getitem__, model)
        if sets is not None:
            decisions = make_set_columns(sets, batch.p)
        elif allocated is not None:
            decisions = allocated.slice(batch.start, len(batch.p))
        elif policy is None or costs.only_threshold:
            labels = pl.Series("prediction", classes.tolist())
            decisions = labels.gather(to_class_codes(batch.p, threshold)).to_frame()
        else:
            decisions = _decide(policy, batch.p)
        columns = [*make_probability_columns(batch.p, classes), *decisions]
        if model is not None and model.risk_intervals is not None:
            level = _DEFAULT_LEVEL if extras.level is None else extras.level
            columns += _make_interval_columns(model, batch, level)
        columns += _make_rating_columns(batch, extras.card, extras.grades)
        if extras.n_reasons and model is not None:
            actions = decisions["action"].to_numpy() if "action" in decisions else None
            reasons = model.explain_actions(
                batch.X,
                policy,
                actions,
                extras.n_reasons,
                reason_codes=extras.reason_codes,
                offset=batch.offset,
                n_jobs=scorer.n_threads,
            )
            for name, values in reasons.columns.items():
                dtype = pl.Float64 if name.startswith("effect") else pl.String
                columns.append(pl.Series(name, values.tolist(), dtype))
        if extras.has_flags and model is not None:
            columns.append(_make_flags_column(model, batch))
        yield join_kept(batch.kept, pl.DataFrame(columns))


def _predict_curves(
    scorer: Scorer, survival: SurvivalModel, horizons: list[float], kept: list[str], has_flags: bool
) -> Iterator[pl.DataFrame]:
    assert isinstance(scorer.saved, Model)
    assert scorer.saved.horizon_risk
    is_event = np.append(False, scorer.saved.horizon_risk.is_counted)
    names = [f"probability_by_{horizon:.15g}" for horizon in horizons]
    for batch in scorer.score_batches("Predicting", kept):
        with suppress_warnings():  # the scorer warns about these rows
            states = survival.predict_cumulative_incidence(batch.X, horizons, n_jobs=scorer.n_threads)
        risks = pl.DataFrame(states[:, is_event].sum(axis=1), names, orient="row")
        flags = [_make_flags_column(scorer.saved, batch)] if has_flags else []
        yield join_kept(batch.kept, risks.hstack(flags))


def _make_flags_column(model: Model, batch: ScoredBatch) -> pl.Series:
    by_row = flag_rows(model, batch.X, batch.as_written)
    return pl.Series("flags", ["; ".join(map(": ".join, flags.items())) for flags in by_row], pl.String)


def _make_interval_columns(model: Model, batch: ScoredBatch, level: float) -> list[pl.Series]:
    model = replace(model, is_event_unclear=False)  # the bounds are for the same class as `probability`
    with suppress_warnings():  # the scorer warns about these rows
        low, high = model.predict_risk_interval(batch.X, level, offset=batch.offset).T
    return [pl.Series("probability_low", low), pl.Series("probability_high", high)]


def _make_rating_columns(
    batch: ScoredBatch, card: Scorecard | None, grades: "Grades | None"
) -> Iterator[pl.Series]:
    graded: Array = batch.p[:, 1]
    if card is not None:
        with suppress_warnings():  # the scorer warns about these rows
            points = card.score(batch.X)
        yield pl.Series("points", points)
        graded = points if grades and grades.kind == "points" else graded
    if grades is not None:
        yield pl.Series("grade", grades.assign(graded).tolist(), pl.String)


def _allocate_capacity(scorer: Scorer, costs: CostOptions, model: Model | None) -> pl.DataFrame:
    """Decide every row in a first pass over the file, since all of them compete for the capacity."""
    period_columns = [scorer.file.column(costs.per)] if costs.per else []
    with suppress_warnings():  # the second pass gives the same warnings
        batches = scorer.score_batches("Ranking", period_columns, costs.columns)
        p, row_costs, cells = zip(*((batch.p, batch.costs, batch.kept) for batch in batches), strict=True)
    all_costs = {name: np.concatenate([part[name] for part in row_costs]) for name in costs.columns}
    periods = encode_groups(pl.concat(cells).to_series()) if costs.per else None
    policy = costs.make_policy(len(scorer.saved.classes), all_costs.__getitem__, model, periods)
    assert policy is not None  # it has a capacity
    return _decide(policy, np.concatenate(p))


def _decide(policy: Policy, p: Floats) -> pl.DataFrame:
    """Return `policy.table(p)` as a frame. Polars gathers the names faster than it converts NumPy's text."""
    actions = pl.Series([str(name) for name in policy.actions]).gather(policy.choose(p))
    return pl.DataFrame({"action": actions, "expected_cost": policy.table(p)["expected_cost"]})
