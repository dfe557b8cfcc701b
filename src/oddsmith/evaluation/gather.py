"""From labels and probabilities to an `Evaluation`."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oddsmith import __version__
from oddsmith.decision import Policy
from oddsmith.errors import InputError
from oddsmith.evaluation import actions, cautions, tables
from oddsmith.evaluation.cohort import cohort_of
from oddsmith.evaluation.diagram import class_diagrams, diagram_of
from oddsmith.evaluation.record import Evaluation
from oddsmith.evaluation.verdict import judge
from oddsmith.fairness.subgroups import as_subgroups
from oddsmith.inputs import Array, as_forecast, as_vector, check_number
from oddsmith.metrics.figures import figures_of
from oddsmith.metrics.sample import Sample, as_sample
from oddsmith.metrics.scoring import decompositions_of
from oddsmith.metrics.significance import joint_p_values

SUPPLIED = (
    "The probabilities were supplied ready-made, so the figures hold only if neither the model nor its "
    "calibrator learnt from these rows."
)
MOST_SUBGROUPS = 500


@dataclass(frozen=True)
class Request:
    """What the user asked to see, about a table of `rows` rows."""

    rows: int
    by: Any
    time: ArrayLike | None
    policy: Policy | None
    threshold: float | None

    def check(self, classes: int, kept: Array) -> None:
        """Refuse what cannot be reported, before any work is spent."""
        if self.threshold is not None:
            check_number("threshold", self.threshold, 0, 1, above=True, below=True)
            if self.policy is not None or classes > 2:
                raise InputError("threshold is for two classes and no policy; leave it out")
        if self.policy is not None:
            if not isinstance(self.policy, Policy) or self.policy.classes != classes:
                raise InputError(f"policy must be a Policy with costs for {classes} classes")
            self.policy.check_rows(self.rows)
        if self.by is not None:
            levels = zip(*as_subgroups(self.by, self.rows, kept).keys, strict=True)
            if (count := sum(len(set(values)) for values in levels)) > MOST_SUBGROUPS:
                raise InputError(
                    f"by has {count:,} different values, and a report takes {MOST_SUBGROUPS}; merge them, "
                    "or pass them as groups if they mark rows that belong together"
                )


def evaluate(
    y: ArrayLike,
    p: ArrayLike,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    by: Any = None,
    *,
    time: ArrayLike | None = None,
    positive: Any = None,
    classes: ArrayLike | None = None,
    policy: Policy | None = None,
    threshold: float | None = None,
    uncalibrated: ArrayLike | None = None,
    source: str = SUPPLIED,
) -> Evaluation:
    """Judge anyone's probabilities, on rows that their model did not learn from.

    - `p`, `positive`, `classes`: as in `metrics`.
    - `groups`: rows that belong together, such as a patient's visits. Intervals resample them whole.
    - `by`: subgroups to report on; a vector, or several in a mapping or data frame.
    - `time`: numbers or dates, to report on periods.
    - `policy` or `threshold`: how the probabilities will be acted on.
    - `uncalibrated`: the probabilities before calibration, to draw beside `p`.
    - `source`: a sentence for the report on where the rows came from.

    >>> evaluate([0, 0, 0, 1] * 200, [0.5] * 800).verdict.headline
    'The probabilities are too high'
    """
    sample, before = paired_samples(y, p, uncalibrated, sample_weight, groups, positive, classes)
    request = Request(len(as_vector(y, "y")), by, time, policy, threshold)
    request.check(len(sample.classes), sample.kept)
    return assess(sample, request, source, before, {"constant": tables.constant_like(sample)})


def paired_samples(
    y: ArrayLike, p: ArrayLike, uncalibrated: Any, *options: Any
) -> tuple[Sample, Sample | None]:
    """The same rows after calibration and before. `options` are those of `as_sample`."""
    sample = as_sample(y, p, *options)
    if uncalibrated is None:
        return sample, None
    if len(as_forecast(uncalibrated, "uncalibrated")) != len(as_vector(y, "y")):
        raise InputError(f"uncalibrated has {len(uncalibrated):,} rows; give one for each row of p")
    return sample, as_sample(y, uncalibrated, *options)


def assess(
    sample: Sample, request: Request, source: str, before: Sample | None, rivals: Mapping[str, Sample]
) -> Evaluation:
    if before is not None and np.allclose(before.p, sample.p, rtol=1e-6, atol=1e-12):
        before = None  # the calibrator left well alone
    cohort, figures, p_values = cohort_of(sample, source), figures_of(sample), joint_p_values(sample)
    baselines = tables.baseline_table(
        sample, {**rivals, **({} if before is None else {"uncalibrated": before})}
    )
    decisions = actions.decisions_of(sample, request.policy, request.threshold)
    slices = _slices(sample, request, decisions)
    warnings = chain(
        cautions.about_ranking(figures["auc"], cohort),
        cautions.about_baselines(baselines),
        cautions.about_slices(slices.get("subgroups"), "subgroup"),
        cautions.about_slices(slices.get("periods"), "period"),
        cautions.about_costs(request.policy, sample),
        cautions.about_rows(sample, cohort),
    )
    return Evaluation(
        verdict=judge(sample, cohort, figures, p_values),
        warnings=tuple(warnings),
        cohort=cohort,
        diagram=diagram_of(sample.view, None if before is None else before.view),
        figures=figures,
        p_value=min(p_values),
        errors=tables.error_table(sample),
        decompositions=decompositions_of(sample),
        baselines=baselines,
        decisions=decisions,
        versions=dict(_versions()),
        **slices,
    )


def _slices(sample: Sample, request: Request, decisions: actions.Decisions) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    if not sample.binary:
        parts |= {"classes": tables.class_table(sample), "class_diagrams": class_diagrams(sample)}
    if request.time is not None:
        parts["periods"] = tables.period_table(
            sample, as_vector(request.time, "time", request.rows)[sample.kept]
        )
    if request.by is not None:
        subgroups = as_subgroups(request.by, request.rows, sample.kept)
        parts["subgroups"] = tables.subgroup_table(sample, subgroups)
        if (threshold := decisions.threshold) is not None:
            parts["audit"] = actions.audit_of(sample, subgroups, threshold)
            parts["trade_offs"] = actions.trade_offs(
                sample, subgroups, actions.prices_of(request.policy, threshold)
            )
    return parts


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "scikit-learn", "numba")}
    return {"oddsmith": __version__, "python": platform.python_version(), **libraries}
