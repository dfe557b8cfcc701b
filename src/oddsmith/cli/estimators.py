"""The flags for the classifiers' options, and the estimator that they describe."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

import oddsmith
from oddsmith.cli import arguments
from oddsmith.cli.arguments import Columns
from oddsmith.core.arrays import Array
from oddsmith.data.column_options import ColumnType
from oddsmith.data.files.features import choose_features
from oddsmith.data.files.roles import ColumnRoles
from oddsmith.data.files.table_file import TableFile
from oddsmith.errors import InputError

ESTIMATORS = {
    "calibrated": "CalibratedBoostingClassifier",
    "additive": "AdditiveClassifier",
    "plain": "GradientBoostingClassifier",
}
FLAGS_FOR_TYPES: dict[ColumnType, str] = {
    "keep": "use",
    "category": "categorical",
    "text": "text",
    "number": "numeric",
    "date": "as_date",
    "drop": "drop",
}

CountOrFraction = Annotated[str | None, Parameter(metavar="N")]


@Parameter(name="*", group=Group("Columns to learn from", sort_key=2))
@dataclass(frozen=True, kw_only=True)
class ColumnFlags:
    drop: Columns = None
    """Leave this column out. Each option in this group may be repeated."""
    only: Columns = None
    """Learn from these columns alone, and leave out all others."""
    use: Columns = None
    """Learn from this column, even if it looks like an identifier or has another role."""
    categorical: Columns = None
    """Read this column as categories, even if they look like numbers."""
    text: Columns = None
    """Learn from this column's words and characters, even if it looks like identifiers or categories."""
    numeric: Columns = None
    """Read this column as numbers. Any cell that is not a number counts as missing."""
    as_date: Columns = None
    """Read this column as dates, even if they look like numbers, as 20240131 does."""
    special_values: Annotated[list[str] | None, Parameter(metavar="COLUMN=CODES", json_list=False)] = None
    """Codes that are not amounts, as in bureau=-9,9999. Each gets its own effect."""
    increasing: Columns = None
    """The risk may only rise with this column."""
    decreasing: Columns = None
    """The risk may only fall with this column."""
    interact: Annotated[list[str] | None, Parameter(metavar="COLUMNS", json_list=False)] = None
    """Columns that may interact, as in age,sex. Columns in no such list may interact with each other."""

    def find_types(self, file: TableFile) -> dict[str, ColumnType]:
        """`column_types`, with names as the file spells them."""
        types: dict[str, ColumnType] = {}
        for column_type, flag in FLAGS_FOR_TYPES.items():
            for name in file.columns(getattr(self, flag)):
                if name in types and (types[name] != "keep" or column_type == "drop"):
                    raise _refuse_both(name, FLAGS_FOR_TYPES[types[name]], flag)
                types[name] = column_type
        return types

    def choose(
        self, file: TableFile, roles: ColumnRoles, offset: str | None
    ) -> tuple[list[str], dict[str, str]]:
        """The columns for X, and why each of the others is left out."""
        return choose_features(
            file, roles.find_in(file), self.find_types(file), offset, file.columns(self.only)
        )

    def make_options(self, file: TableFile, names: list[str]) -> dict[str, Any]:
        """The options that were given, for a table with these `names`."""
        rising = dict.fromkeys(file.columns(self.increasing), 1)
        falling = dict.fromkeys(file.columns(self.decreasing), -1)
        if both := [name for name in rising if name in falling]:
            raise _refuse_both(both[0], "increasing", "decreasing")
        options = {
            "column_types": {name: given for name, given in self.find_types(file).items() if name in names},
            "special_values": self._find_special_values(file),
            "monotonic_cst": rising | falling,
            "interaction_cst": [file.columns([listing]) for listing in self.interact or ()],
        }
        return {name: value for name, value in options.items() if value}

    def _find_special_values(self, file: TableFile) -> dict[str, list[float]]:
        codes: dict[str, list[float]] = {}
        for word in self.special_values or ():
            name, _, values = word.rpartition("=")
            if not (name and all(map(arguments.is_number, values.split(",")))):
                raise InputError(
                    f"give a column and its codes, as in --special-values bureau=-9,9999; got {word!r}"
                )
            codes.setdefault(file.column(name), []).extend(map(float, values.split(",")))
        return codes


@Parameter(name="*", group=Group("Fitting", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class FitFlags:
    model: Literal["calibrated", "additive", "plain"] = "calibrated"
    """The calibrated default; additive, which is a table for each column; or plain gradient boosting."""
    effort: Literal["fast", "balanced", "best"] | None = None
    """More effort takes longer and gives better probabilities. By default, balanced."""
    calibration: str | None = None
    """auto (the default), none, platt, temperature, isotonic, beta, spline, venn_abers or matrix."""
    prevalence: arguments.Prevalence = None
    """The true event rate, if the rows were sampled by outcome; or label=fraction for each class."""
    class_weight: Annotated[list[str] | None, Parameter(metavar="LABEL=FACTOR", json_list=False)] = None
    """Multiply the weights of a class's rows; or "balanced". May be repeated."""
    duplicates: Literal["auto", "grouped", "independent"] | None = None
    """Whether equal rows are copies of one row, or cases that are alike. By default it is guessed."""
    intervals: arguments.Switch = False
    """Also fit an interval for each row's risk, for predict. It takes about ten times as long."""
    time_limit: Annotated[float | None, Parameter(metavar="SECONDS")] = None
    """Stop each fit after this long, and keep what was learnt."""
    threads: arguments.Threads = None
    seed: int = 0
    """The same seed gives the same model."""

    def make_options(self, classes: Array) -> dict[str, Any]:
        """The options that were given. `classes` have the event last."""
        options = {
            name: getattr(self, name) for name in ("effort", "calibration", "duplicates", "time_limit")
        }
        options |= {
            "positive": classes.tolist()[1] if len(classes) == 2 else None,
            "prevalence": arguments.parse_prevalence(self.prevalence, sorted(classes.tolist())),
            "class_weight": _parse_class_weight(self.class_weight, classes),
            "intervals": self.intervals or None,
            "n_jobs": self.threads,
            "random_state": self.seed,
        }
        return {name: value for name, value in options.items() if value is not None}


@Parameter(name="*", group=Group("With --model additive (see AdditiveClassifier)", sort_key=6))
@dataclass(frozen=True, kw_only=True)
class AdditiveFlags:
    interactions: Annotated[list[str] | None, Parameter(metavar="N|PAIR", json_list=False)] = None
    """The most pairs of columns to add: 0 for none. Or a pair to fit, as in age,sex; may be repeated."""
    shape: Literal["smooth", "linear"] | None = None
    """Whether a number's term may bend (the default), or follows a straight line."""
    max_steps: int | None = None
    """The most steps in a column's table: 32 by default. About 6 gives a short scorecard."""

    def make_options(self, file: TableFile) -> dict[str, Any]:
        """The options that were given."""
        options: dict[str, Any] = {"shape": self.shape, "max_steps": self.max_steps}
        options = {name: value for name, value in options.items() if value is not None}
        match self.interactions or []:
            case [] | ["auto"]:
                return options
            case [word] if word.isdecimal():
                return options | {"interactions": int(word)}
        pairs = [file.columns([word]) if "," in word else [] for word in self.interactions or ()]
        if any(len(pair) != 2 for pair in pairs):
            raise InputError("give --interactions one number, or two columns each time, as in age,sex")
        return options | {"interactions": pairs}


@Parameter(name="*", group=Group("With --model plain (see GradientBoostingClassifier)", sort_key=6))
@dataclass(frozen=True, kw_only=True)
class PlainFlags:
    loss: Literal["log_loss", "exponential"] | None = None
    """The loss to minimise."""
    init: Literal["zero"] | None = None
    """Start from even odds, and not from the prevalence."""
    n_estimators: int | None = None
    """The number of rounds."""
    learning_rate: float | None = None
    """The fraction of each step that is taken."""
    max_depth: Annotated[int | Literal["none"] | None, Parameter(metavar="N", show_choices=False)] = None
    """The greatest depth of a tree, or "none" for no limit."""
    max_leaf_nodes: int | None = None
    """The most leaves in a tree."""
    min_samples_leaf: CountOrFraction = None
    """The fewest rows in a leaf: a count or a fraction."""
    min_samples_split: CountOrFraction = None
    """The fewest rows in a node that may be split: a count or a fraction."""
    min_weight_fraction_leaf: float | None = None
    """The least weight in a leaf, as a fraction of all."""
    min_impurity_decrease: float | None = None
    """The least fall in impurity for which a split is made."""
    ccp_alpha: float | None = None
    """The cost of a leaf, by which trees are pruned."""
    l2_regularization: float | None = None
    """Added to each leaf's sum of hessians."""
    subsample: float | None = None
    """Each row's chance of being seen in a round."""
    sampling: Literal["uniform", "gradient"] | None = None
    """How --subsample draws rows."""
    max_features: CountOrFraction = None
    """The columns tried at each split: a count, a fraction, "sqrt" or "log2"."""
    multiclass: Literal["multinomial", "ovr"] | None = None
    """With more than two classes: a softmax, or each class against the rest."""
    n_iter_no_change: int | None = None
    """Stop after this many rounds without a gain."""
    validation_fraction: float | None = None
    """The fraction of the rows held out for that."""
    tol: float | None = None
    """The least fall in the validation loss that counts as a gain."""
    warm_start: Annotated[Path | None, Parameter(metavar="MODEL")] = None
    """Add trees to this saved model, up to --n-estimators."""

    def make_options(self) -> dict[str, Any]:
        """The options that were given."""
        options = {name: value for name, value in vars(self).items() if value is not None}
        for name in "min_samples_leaf", "min_samples_split", "max_features":
            if name in options:
                options[name] = _parse_count_or_fraction(options[name])
        if self.max_depth == "none":
            options["max_depth"] = None
        if self.warm_start:
            options["warm_start"] = True
        return options


NO_COLUMN_FLAGS = ColumnFlags()
NO_FIT_FLAGS = FitFlags()
NO_ADDITIVE_FLAGS = AdditiveFlags()
NO_PLAIN_FLAGS = PlainFlags()


def make_estimator(model: str, options: dict[str, Any]) -> Any:
    """`model` is one of `ESTIMATORS`, or "survival"."""
    estimator_class = getattr(oddsmith, ESTIMATORS.get(model, "CalibratedBoostingSurvival"))
    if foreign := [name for name in options if name not in _list_options(estimator_class)]:
        flag = "--interact" if foreign[0] == "interaction_cst" else "--" + foreign[0].replace("_", "-")
        if model not in ESTIMATORS:
            raise InputError(f"{flag} does not go with --duration; leave it out")
        others = [
            key for key, name in ESTIMATORS.items() if foreign[0] in _list_options(getattr(oddsmith, name))
        ]
        raise InputError(f"{flag} goes with --model {' or '.join(others)}")
    return estimator_class(**options)


def _list_options(estimator_class: type) -> list[str]:
    return list(inspect.signature(estimator_class).parameters)


def _parse_class_weight(words: Sequence[str] | None, classes: Array) -> str | dict[Any, float] | None:
    if not words or list(words) == ["balanced"]:
        return "balanced" if words else None
    return arguments.parse_by_label(words, classes.tolist(), "--class-weight balanced, or as label=factor")


def _parse_count_or_fraction(word: str) -> int | float | str:
    """Any other word stays, for the estimator to take or refuse."""
    if word.isdecimal():
        return int(word)
    return float(word) if arguments.is_number(word) else word


def _refuse_both(name: str, first: str, second: str) -> InputError:
    first, second = sorted(flag.replace("_", "-") for flag in (first, second))
    return InputError(f"{name!r} is given to both --{first} and --{second}; choose one")
