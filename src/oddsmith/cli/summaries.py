"""What the commands say about a file, a model, a calibrator or an evaluation."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from oddsmith.calibration.record import Calibration
from oddsmith.calibration.saved import SavedCalibrator
from oddsmith.cli import console
from oddsmith.cli.saved import get_source, name_event
from oddsmith.core.facts import Facts
from oddsmith.data.files.follow_up import EventCoding
from oddsmith.data.files.labelled import LabelledFile
from oddsmith.data.files.labels import get_positive
from oddsmith.data.schema import AS_ASKED
from oddsmith.errors import listed
from oddsmith.evaluation.formatting import format_percent
from oddsmith.model.components.trees import TreeEnsemble
from oddsmith.model.model import Model
from oddsmith.model.summary import NO_TERM, ModelSummary, summarise
from oddsmith.model.survival import SurvivalModel
from oddsmith.shift.estimation import PrevalenceEstimate

if TYPE_CHECKING:
    from oddsmith.training.partitioned.labelled import LabelledParquet

_MAX_CLASSES_SHOWN = 8
_MAX_IMPORTANCES_SHOWN = 5


class Summary(NamedTuple):
    data: dict[str, Any]  # printed with --json
    facts: Facts  # printed without it


def summarise_rows(rows: "LabelledFile | LabelledParquet") -> Summary:
    """Say how a labelled file was read."""
    file = rows.file
    n_rows = int(rows.class_sizes.sum())
    notes = list(file.notes)
    form = file.form
    if isinstance(rows, LabelledFile):
        notes += [f"{name!r}: {note}" for name, column in rows.typed.items() for note in column.notes]
    else:
        form += " read in batches"
    data = {
        "file": file.name,
        "form": form,
        "rows": n_rows,
        "notes": notes,
        "target": rows.target,
        "classes": rows.classes,
        "counts": rows.class_sizes,
        "positive": get_positive(rows.classes),
    }
    read = f"{file.name}: {n_rows:,} rows and {len(file.names):,} columns, {form}"
    if rows.conventions.usual_decimal == "comma":
        read += " and decimal commas"
    classes = f"{len(rows.classes)} classes, {listed(rows.classes)}"
    if rows.coding:
        data |= {"classes": rows.coding.labels, "counts": rows.coding.sizes, "positive": None}
        data |= {"censored": rows.coding.censored, "duration": rows.roles.duration}
        classes = _describe_events(rows.coding)
    elif len(rows.classes) == 2:
        sizes = rows.class_sizes
        unit = "rows"
        if isinstance(rows, LabelledFile) and rows.roles.counts:
            sizes = np.bincount(rows.labels, rows.row_arguments["counts"], 2)
            unit = "cases"
        events = f"{listed(rows.classes[1:])} ({sizes[1]:,.0f} {unit}, {sizes[1] / sizes.sum():.1%})"
        classes = f"the positive class is {events}, against {listed(rows.classes[:1])} (see --positive)"
    return Summary(data, {"Read": [read, *notes], "Target": f"{rows.target!r}: {classes}"})


def _describe_events(coding: EventCoding) -> str:
    meanings = [
        f"{label!r} is {'an event' if is_event else 'censored'} ({size:,} rows)"
        for label, size, is_event in zip(coding.labels, coding.sizes, coding.is_event, strict=True)
    ]
    return f"{', '.join(meanings)}; see --censored"


def _summarise_fit(model: Model, found: ModelSummary) -> Summary:
    """What a classifier and a survival model have in common."""
    dropped = {
        name: why if why in (AS_ASKED, NO_TERM) else f"{why} (see --use)"
        for name, why in found.dropped.items()
    }
    source = model.file_metadata
    dropped |= {name: found.dropped[name] for name in dropped.keys() & {source.duration}}
    found = replace(found, dropped=dropped, notes=list(map(console.rename_arguments, found.notes)))
    gains = zip(model.schema.names, model.feature_importances_, strict=True)
    ranked = sorted((pair for pair in gains if pair[0] in found.used), key=lambda pair: -pair[1])
    parts = model.horizon_risk.parts if model.horizon_risk else model.components
    n_trees = sum(len(part.trees) for part in parts if isinstance(part, TreeEnsemble))
    contents = ", ".join(
        part.summarise() for part in parts if not isinstance(part, TreeEnsemble) or part.trees
    )
    data = {
        "columns": found.used,
        "dropped": found.dropped,
        "guessed": found.guessed,
        "leaks": found.suspected_leaks,
        "assumed": found.notes,
        "trees": n_trees,
        "importance": dict(ranked),
        "parameters": model.history.parameters,
    }
    top_columns = ", ".join(f"{name!r} {gain:.0%}" for name, gain in ranked[:_MAX_IMPORTANCES_SHOWN] if gain)
    return Summary(data, found.facts | {"Model": contents, "Gain importance": top_columns})


def summarise_model(model: Model) -> Summary:
    data, facts = _summarise_fit(model, summarise(model))
    data |= {
        "kind": "model",
        "prevalence": model.prevalence,
        "calibration": model.calibration and model.calibration.method,
        "updates": [{**vars(update), "assumption": update.assumption} for update in model.all_updates],
        "threshold": model.threshold,
        "policy": model.policy,
    }
    if risk := model.horizon_risk:
        data |= {"horizon": risk.horizon, "cause": risk.cause}
    elif model.additive:
        data["calibration"] = "inside the tables"
        facts["Model"] = f"{model.additive.summarise()}; calibration: inside the tables"
    else:
        facts["Model"] = f"{facts['Model']}; calibration: {_describe_calibration(model.calibration)}"
    binary = len(model.classes) == 2
    prevalence = model.prevalence[1:] if binary else model.prevalence[:_MAX_CLASSES_SHOWN]
    rule = f"positive from a probability of {model.threshold:g}" if binary else "the likeliest class"
    facts |= {
        "Prevalence": ", ".join(map(format_percent, prevalence)),
        "Adapted": [update.assumption for update in model.all_updates],
        "Decisions": repr(model.policy) if model.policy else rule,
    }
    return Summary(data, facts)


def summarise_survival(model: SurvivalModel) -> Summary:
    data, facts = _summarise_fit(model.any_event, model.summary())
    source = model.file_metadata
    data |= {"kind": "survival", "causes": model.causes, "max_horizon": model.max_horizon_}
    data |= {"horizon": source.horizon, "cause": source.cause}
    defaults = [] if source.horizon is None else [f"--horizon {source.horizon:.15g}"]
    defaults += [f"--cause {source.cause}"] if source.cause else []
    return Summary(data, facts | {"By default": " ".join(defaults)})


def summarise_calibrator(saved: SavedCalibrator) -> Summary:
    calibration = saved.calibration
    columns = get_source(saved).scores
    horizon = get_source(saved).horizon
    slope, intercept = calibration.map.affine or (None, None)
    data = {
        "kind": "calibrator",
        "input": calibration.kind,
        "columns": columns,
        "method": calibration.method,
        "slope": slope,
        "intercept": intercept,
        "comparison": calibration.comparison,
    }
    facts: Facts = {
        "Input": calibration.kind.replace("_", " ") + (f", from {listed(columns)}" if columns else ""),
        "Outcome": None if horizon is None else name_event(saved, 1),
        "Method": _describe_calibration(calibration),
        "Notes": list(calibration.notes.values()),
    }
    return Summary(data, facts)


def summarise_adaptation(old: Model, new: Model, estimate: PrevalenceEstimate | None) -> Summary:
    update = new.all_updates[-1]
    data = {
        "method": update.method,
        "slope": update.slope,
        "intercept": update.intercept,
        "assumption": update.assumption,
        "classes": new.classes,
        "old_prevalence": old.prevalence,
        "prevalence": new.prevalence,
        "estimate": estimate,
    }
    facts: Facts = {
        "Prevalence": [
            f"{name_event(new, label)}, from {format_percent(before)} to {format_percent(after)}"
            for label, before, after in _list_by_class(new, old.prevalence, new.prevalence)
        ],
        "Estimated": None if estimate is None else describe_estimate(old, estimate),
    }
    if len(new.classes) == 2:
        facts["Log odds"] = f"{update.slope:.4g} × the old ones {update.intercept:+.4g}"
    return Summary(data, facts | {"Assumes": update.assumption})


def describe_estimate(model: Model, estimate: PrevalenceEstimate) -> list[str]:
    """Set the estimate beside the model's own mean, which is the prevalence if only the case mix changed."""
    lines = []
    figures = (estimate.value, estimate.low, estimate.high, estimate.mean_probability)
    for label, *fractions in _list_by_class(model, *figures):
        value, low, high, mean = map(format_percent, fractions)
        lines.append(
            f"class {label!r}, {value} (95% interval {low} to {high}); the model's own mean is {mean}"
        )
    return lines


def _list_by_class(model: Model, *figures: Any) -> list[tuple[Any, ...]]:
    """Each label with its figures; of two classes, only the event. A single number is the event's."""
    labels = model.classes.tolist()
    shown = labels[1:] if len(labels) == 2 else labels
    return list(zip(shown, *(np.atleast_1d(each)[-len(shown) :] for each in figures), strict=True))


def _describe_calibration(calibration: Calibration | None) -> str:
    if calibration is None or calibration.method == "none":
        return "none, as no method clearly helped" if calibration and calibration.losses else "none"
    if calibration.map.affine is None:
        return calibration.method
    slope, intercept = calibration.map.affine
    return f"{calibration.method}, with slope {slope:.4g} and intercept {intercept:.4g}"
