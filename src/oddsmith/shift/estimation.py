"""Estimate the prevalence among unlabelled rows by maximum likelihood, assuming label shift."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from oddsmith.core.arrays import Floats
from oddsmith.core.inputs import as_class_probabilities, check_any_rows, count_classes
from oddsmith.core.results import Estimate, ResultTable
from oddsmith.drift.scores import ScoreProfile
from oddsmith.errors import warn
from oddsmith.shift.assumption import ShiftEvidence
from oddsmith.shift.label_shift import CURE, as_prevalences, as_profile
from oddsmith.shift.mixture import Mixture
from oddsmith.shift.update import ASSUMPTIONS

_MAX_INTERVAL_SPAN = 4  # the odds at the upper end of the interval, over those at the lower end
# The further the estimate is from the mean probability, the more is lost if the case mix changed instead. So
# label shift must be (ratio of their odds / _EVEN_ODDS_RATIO) ** _EVIDENCE_POWER times as likely as that.
_EVEN_ODDS_RATIO = 1.5
_EVIDENCE_POWER = 4
_HARMLESS_ODDS_RATIO = 1.2  # answers that are this close need no telling apart
_MIN_PREVALENCE = 1e-9
_CONSISTENT = "The rows are consistent with that, but only labels can confirm it."
_UNCHECKED = (
    "That is unchecked, and the interval is too narrow unless the calibration is exact. To fix both, "
    "pass held-out probabilities as reference=, or use a CalibratedBoostingClassifier, which keeps them."
)


@dataclass(frozen=True, eq=False)
class PrevalenceEstimate:
    """The result of `estimate_prevalence`. It can be passed on wherever a prevalence is expected.

    Attributes
    ----------
    value : float or ndarray of shape (n_classes,)
        The prevalence of the positive class; or, with more than two classes, that of each.
    low : float or ndarray of shape (n_classes,)
        The lower end of the 95% interval. Without a reference, the interval takes the calibration as exact,
        and can be far too narrow.
    high : float or ndarray of shape (n_classes,)
        The upper end.
    contradicted : bool or None
        Whether the rows contradict label shift. It is None if there was no reference to test against.
    p_value : float or None
        The p-value of that test.
    assumption : str
        What must hold for the estimate to be right, as a sentence.
    mean_probability : float or ndarray of shape (n_classes,)
        The model's own answer, which is the prevalence if the case mix changed and the model is still right.
    objection : str
        Why the estimate is not safe to adapt a model to; empty if there is no such reason. The rows may
        contradict label shift, leave the estimate too uncertain, or fit a change of case mix about as well
        while that gives a very different answer.

    Examples
    --------
    >>> from oddsmith.shift import adjust_prevalence, estimate_prevalence
    >>> estimate = estimate_prevalence([0.2] * 65 + [0.8] * 35, old=0.5)
    >>> estimate.low < 0.25 < estimate.high
    True
    >>> adjust_prevalence([0.5], old=0.5, new=estimate).round(2).tolist()
    [0.25]
    """

    value: Any  # these three are floats for two classes, and arrays for more
    low: Any
    high: Any
    contradicted: bool | None = None
    p_value: float | None = None
    assumption: str = ASSUMPTIONS["prevalence"]
    mean_probability: Any = math.nan
    objection: str = ""

    def __float__(self) -> float:
        return float(self.value)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Floats:
        return np.array(self.value, dtype=dtype)

    def __repr__(self) -> str:
        notes = [self.assumption]
        if self.contradicted is None:
            notes.append(_UNCHECKED)
        if self.objection:
            notes.append(f"Do not adapt to this estimate, since {self.objection}.")
        elif self.contradicted is not None:
            notes.append(_CONSISTENT)
        note = " ".join(notes)
        if np.ndim(self.value) == 0:
            estimate = Estimate(self.value, self.low, self.high)
            return (
                f"prevalence {estimate}; the model's mean probability is {self.mean_probability:.4g}\n{note}"
            )
        columns = {"class": np.arange(len(self.value)), "prevalence": self.value, "low": self.low}
        return repr(
            ResultTable(columns | {"high": self.high, "mean_probability": self.mean_probability}, note)
        )


def estimate_prevalence(
    p: ArrayLike, old: ArrayLike, *, reference: ScoreProfile | ArrayLike | None = None
) -> PrevalenceEstimate:
    """Estimate the prevalence among unlabelled rows, assuming label shift.

    The estimate π maximises the log likelihood Σ log Σₖ πₖ · pₖ / oldₖ, and has a likelihood-ratio interval.
    It is the fixed point of the EM algorithm of Saerens, Latinne and Decaestecker (2002), found by Newton's
    method. Under label shift, the mean of `p` would be biased toward `old`.

    It is right only if the rows within each class are distributed as before. Any other change, such as an
    older population, can be mistaken for a change of prevalence. A fitted model's own
    `estimate_prevalence` is the safer, since it tests the columns too.

    Parameters
    ----------
    p : array-like of shape (n_rows,) or (n_rows, n_classes)
        The model's probabilities for the new rows, of the positive class or of every class.
    old : float or array-like of shape (n_classes,)
        The prevalence that `p` is calibrated at: that of the positive class, or of every class.
    reference : ScoreProfile, or array-like of shape (n_old_rows,) or (n_old_rows, n_classes), optional
        The held-out probabilities of the rows that calibrated the model, or `drift.profile_scores` of them.
        Give it whenever you can. The interval then allows for the sampling error of the calibration, and a
        warning is given if there is an `objection` to the estimate.

    Returns
    -------
    PrevalenceEstimate
        The prevalence as `value`, its 95% interval as `low` and `high`, and any `objection` to it.

    Examples
    --------
    >>> from oddsmith.shift import estimate_prevalence
    >>> round(estimate_prevalence([0.2] * 65 + [0.8] * 35, old=0.5).value, 4)
    0.25
    """
    p = as_class_probabilities(p)
    check_any_rows(p)
    old = as_prevalences(old, "the old prevalence", count_classes(p))
    profiles = [] if reference is None else [as_profile(reference)]
    estimate = assess_prevalence(p, ShiftEvidence(p, old, profiles), [f"class {k}" for k in range(len(old))])
    values = np.array([1 - estimate.value, estimate.value]) if p.ndim == 1 else estimate.value
    if profiles and estimate.objection:
        warn_of_objection(estimate)
    elif (values == 0).any():
        warn(
            f"the prevalence of class {values.argmin()} is estimated at 0: either the class is too rare to "
            f"show in {len(p):,} rows, or more than the prevalence has changed; rely on the interval"
        )
    return estimate


def warn_of_objection(estimate: PrevalenceEstimate) -> None:
    warn(f"{estimate.objection}; do not trust the estimate, but {CURE}")


def assess_prevalence(
    p: Floats, evidence: ShiftEvidence, names: Sequence[str], class_sizes: Floats | None = None
) -> PrevalenceEstimate:
    """Estimate the prevalences, and judge the estimate. `class_sizes` count the rows behind the model."""
    new, low, high = _estimate(p, evidence.old, list(evidence.scores), class_sizes)
    mean = np.array([1 - p.mean(), p.mean()]) if p.ndim == 1 else np.einsum("nk->k", p) / len(p)
    misfit = evidence.find_misfit(new, _list_interval_ends(new, low, high))
    if misfit is not None and misfit.contradicts:
        objection = misfit.describe()
    else:
        objection = _find_vagueness(low, high, names) or _find_ambiguity(new, mean, evidence, names)

    def show(by_class: Floats) -> float | Floats:
        return float(by_class[1]) if p.ndim == 1 else by_class

    return PrevalenceEstimate(
        show(np.clip(new.round(10), low, high)),  # rounding turns the mixture's least prevalence into 0
        show(low),
        show(high),
        contradicted=None if misfit is None else misfit.contradicts,
        p_value=None if misfit is None else misfit.p_value,
        mean_probability=show(mean),
        objection=objection,
    )


def _find_vagueness(low: Floats, high: Floats, names: Sequence[str]) -> str:
    spans = _to_odds(high) / _to_odds(low)
    k = _find_worst(spans)
    if spans[k] <= _MAX_INTERVAL_SPAN:
        return ""
    return (
        f"these rows and this model cannot pin down the prevalence of {names[k]}: it could be anything "
        f"from {low[k]:.2%} to {high[k]:.2%}"
    )


def _find_ambiguity(new: Floats, mean: Floats, evidence: ShiftEvidence, names: Sequence[str]) -> str:
    gaps = np.abs(np.log(_to_odds(new) / _to_odds(mean)))
    k = _find_worst(gaps)
    needed = _EVIDENCE_POWER * (gaps[k] - math.log(_EVEN_ODDS_RATIO))
    if gaps[k] <= math.log(_HARMLESS_ODDS_RATIO) or evidence.weigh_against_case_mix(new) >= needed:
        return ""
    return (
        f"the rows do not rule out a change of case mix, under which the prevalence of {names[k]} is "
        f"{mean[k]:.2%} and not the {new[k]:.2%} that label shift gives"
    )


def _find_worst(by_class: Floats) -> int:
    """Two classes are equally bad, so the positive one is named."""
    return 1 if len(by_class) == 2 else int(by_class.argmax())


def _estimate(
    p: Floats, old: Floats, profiles: list[ScoreProfile], class_sizes: Floats | None
) -> tuple[Floats, Floats, Floats]:
    """The prevalences, and the ends of intervals that allow for the model's own error."""
    if profiles:
        profiled = old * profiles[0].counts.sum() * profiles[0].effective_fraction
        class_sizes = profiled if class_sizes is None else np.minimum(class_sizes, profiled)
    mixture = Mixture.from_probabilities(p, old)
    new, hessian = mixture.fit(old)
    n_labelled = None if class_sizes is None else np.maximum(class_sizes, 0.5)
    variances = mixture.compute_variances(new, hessian, n_labelled)
    low, high = np.transpose([mixture.compute_interval(new, k, variances[k]) for k in range(len(new))])
    # The profiles disagree a little on the model's mean probability in the old population. A weak model
    # turns a small error in that mean into a large one in the estimate.
    errors = [np.zeros(len(old))]
    for profile in profiles[1:]:
        other = old * (profile.class_counts.sum(axis=0) + 0.5) / (profiles[0].class_counts.sum(axis=0) + 0.5)
        errors.append(Mixture.from_probabilities(p, other / other.sum()).fit(old)[0] - new)
    return new, np.maximum(low + np.min(errors, axis=0), 0), np.minimum(high + np.max(errors, axis=0), 1)


def _list_interval_ends(new: Floats, low: Floats, high: Floats) -> Iterator[Floats]:
    """Yield the prevalences with each class in turn halfway to each end of its interval, and at that end."""
    for k in range(len(new) == 2, len(new)):  # two classes move together
        for end in (new[k] + low[k]) / 2, (new[k] + high[k]) / 2, low[k], high[k]:
            moved = new * (1 - end) / np.delete(new, k).sum()
            moved[k] = end
            yield moved


def _to_odds(prevalences: Floats) -> Floats:
    clipped = np.clip(prevalences, _MIN_PREVALENCE, 1 - _MIN_PREVALENCE)
    return clipped / (1 - clipped)
