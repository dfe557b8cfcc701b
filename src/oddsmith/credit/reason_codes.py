"""A lender's reason codes, and the one rule that ranks reasons, in Python and in SQL.

1. A reason's effect is the sum of its columns' effects on the log odds.
2. Its strength is that effect in the wanted direction, times `STRENGTH_PER_LOG_ODDS`, rounded to a whole
   number. So effects that are equal on paper tie, in whatever order they were added.
3. A reason is given only if its strength is at least `to_min_strength(min_effect)`.
4. The strongest comes first. A tie goes to the reason that `list_reasons` has first.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Floats, Integers
from oddsmith.core.inputs import check_number
from oddsmith.errors import InputError, suggest

STRENGTH_PER_LOG_ODDS = 1e9
NO_REASON = -1


@dataclass(frozen=True)
class ReasonCodes:
    """A lender's own codes and wording for the reasons of a decision, as in an adverse-action notice.

    Pass it as `reason_codes` wherever reasons are given. The reasons are then what raises a row's risk most.
    A column that is neither in `codes` nor in `exclude` is a reason by itself, with its name for a code. Of
    two equal effects, the earlier in `codes` comes first.

    Parameters
    ----------
    codes : dict, optional
        For each code, its column or a list of its columns. The effects of a code's columns are added.
    wording : dict, optional
        The text for each code, or for a column that has no code. By default the text is the code.
    exclude : str or list of str, optional
        Columns that are never given as a reason. They still count in the risk.
    min_effect : float, default=0
        The least effect on the log odds for which a reason is given. One point of a scorecard is
        ``log(2) / pdo``.

    Examples
    --------
    >>> from oddsmith import GradientBoostingClassifier, credit
    >>> X, y = {"arrears": [0, 1, 2, 3], "defaults": [0, 0, 1, 1]}, [0, 0, 1, 1]
    >>> model = GradientBoostingClassifier(n_estimators=3).fit(X, y)
    >>> codes = credit.ReasonCodes({"R1": ["arrears", "defaults"]}, {"R1": "Past late payments"})
    >>> model.decide(X, reasons=1, reason_codes=codes)["reason_1"][3]
    'Past late payments'
    """

    codes: Mapping[Any, str | Sequence[str]] = field(default_factory=dict)
    wording: Mapping[Any, str] = field(default_factory=dict)
    _: KW_ONLY
    exclude: str | Sequence[str] = ()
    min_effect: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.codes, Mapping):
            raise InputError("codes must be a dict from each code to its columns, as in {'R1': ['arrears']}")
        if not isinstance(self.wording, Mapping) or not all(
            isinstance(text, str) and text for text in self.wording.values()
        ):
            raise InputError("wording must be a dict from a code to its text, as in {'R1': 'Late payments'}")
        check_number("min_effect", self.min_effect, 0)
        codes = {str(code): _as_names(names) for code, names in self.codes.items()}
        if "" in codes or len(codes) < len(self.codes) or not all(codes.values()):
            raise InputError("each reason code needs a name of its own, and at least one column")
        exclude = _as_names(self.exclude)
        owners = dict.fromkeys(exclude, "exclude")
        for code, names in codes.items():
            for name in names:
                if name in owners:
                    raise InputError(f"{name!r} is under both {owners[name]} and the code {code!r}; keep one")
                owners[name] = f"the code {code!r}"
        object.__setattr__(self, "codes", codes)
        object.__setattr__(self, "wording", {str(code): text for code, text in self.wording.items()})
        object.__setattr__(self, "exclude", exclude)


class Reason(NamedTuple):
    code: str
    wording: str
    positions: tuple[int, ...]  # of its columns


def list_reasons(reason_codes: ReasonCodes, columns: Sequence[str]) -> list[Reason]:
    """The reasons that a model of these columns can give: the lender's codes, then the other columns."""
    if not isinstance(reason_codes, ReasonCodes):
        raise InputError(
            f"reason_codes must be a ReasonCodes, as in credit.ReasonCodes({{'R1': ['arrears']}}); "
            f"got {reason_codes!r}"
        )
    positions = {name: position for position, name in enumerate(columns)}
    groups = dict(reason_codes.codes)
    named = dict.fromkeys(name for names in (*groups.values(), reason_codes.exclude) for name in names)
    for name in named:
        if name not in positions:
            raise InputError(
                f"reason codes name {name!r}, which is not a column of the model; {suggest(name, columns)}"
            )
    for name in columns:
        if name in named:
            continue
        if name in groups:
            raise InputError(f"the code {name!r} is also a column that has no code; list it under that code")
        groups[name] = (name,)
    for code in reason_codes.wording:
        if code not in groups:
            raise InputError(f"there is wording for {code!r}, which is not a code; {suggest(code, groups)}")
    return [
        Reason(code, reason_codes.wording.get(code, code), tuple(positions[name] for name in names))
        for code, names in groups.items()
    ]


def to_min_strength(min_effect: float) -> float:
    """The least strength of a reason. An effect of zero is never one."""
    return max(1.0, float(np.rint(min_effect * STRENGTH_PER_LOG_ODDS)))


def rank_reasons(effects: Floats, signs: Array, count: int, min_effect: float = 0) -> tuple[Integers, Floats]:
    """From (n_rows, n_reasons) effects, give the (count, n_rows) leading reasons and their effects.

    `signs` is 1 for effects that raise the odds, −1 for those that lower them and 0 for either. A row with
    too few reasons gets `NO_REASON`, with an effect of zero.
    """
    effects = np.hstack([effects, np.zeros((len(effects), 1))])  # for `NO_REASON`
    directed = np.where(signs[..., None] == 0, np.abs(effects), effects * signs[..., None])
    strengths = np.rint(directed * STRENGTH_PER_LOG_ODDS)
    rows = np.arange(len(effects))
    leading = np.empty((count, len(effects)), np.intp)
    for best in leading:
        best[:] = strengths.argmax(axis=1)
        best[strengths[rows, best] < to_min_strength(min_effect)] = NO_REASON
        strengths[rows, best] = 0
    return leading, effects[rows, leading]


def _as_names(names: object) -> tuple[str, ...]:
    several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return tuple(dict.fromkeys(map(str, several)))
