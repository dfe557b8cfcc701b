"""All printing. Results go to standard output; warnings, errors and progress go to standard error."""

import io
import json
import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from oddsmith.core.progress import Progress, ProgressFunction
from oddsmith.core.results import to_plain
from oddsmith.errors import OddsmithWarning

_SAME_NAMES = (  # as their flags have, but for the underscores
    *("special_values", "class_weight", "warm_start", "n_estimators", "learning_rate", "l2_regularization"),
    *("max_depth", "max_leaf_nodes", "max_features", "min_samples_leaf", "min_samples_split"),
    *("n_iter_no_change", "validation_fraction", "false_alarms", "r_squared", "by_class"),
    *("n_grades", "min_share", "max_share", "min_effect"),
)
# The library's messages name Python arguments. These patterns turn them into the command's options.
_NAME = r"""('[^']*'|"[^"]*")"""
_ORDINARY_WORDS = (  # which name an option only at the start of a message, or before "="
    "auc|confidence|counts|coverage|error|folds|hits|intervals|level|method|multiclass|parameters|period|positive"
    "|power|prevalence|sampling|subsample|tested|threshold|time|by|capacity|horizon|cause|correlation|pdo|grades"
)
_ARGUMENTS_TO_OPTIONS: dict[str, str | Callable[[re.Match[str]], str]] = {
    rf"""column_types=\{{{_NAME}: ["']keep["']\}}""": r"--use \1",
    rf"""column_types=\{{{_NAME}: ["']category["']\}}""": r"--categorical \1",
    rf"""column_types=\{{{_NAME}: ["']text["']\}}""": r"--text \1",
    rf"""column_types=\{{{_NAME}: ["']number["']\}}""": r"--numeric \1",
    rf"""column_types=\{{{_NAME}: ["']drop["']\}}""": r"--drop \1",
    rf"special_values=\{{({_NAME}: \[[^]]*\](?:, )?)+\}}": lambda match: " ".join(
        f"--special-values {name}={codes.replace(' ', '')}"
        for name, codes in re.findall(rf"{_NAME}: \[([^]]*)\]", match[0])
    ),
    rf"(?<!['\w])positive={_NAME}": r"--positive \1",
    r"(?<!['\w])groups=(?!\w)": "--group",
    r"\bgive it as groups\b": "give it to --group",
    r"\bpass them as groups\b": "give them to --group",
    r"\buse 'keep' in place of 'drop'": "give it to --use",
    r"\by's (event|duration|entry)\b": r"the \1",
    r"\bbelongs in y as duration\. time is\b": "belongs in --duration. --time is",
    r"^time seems\b": "--time seems",
    r"\bleave it out of X\b": "leave it out",
    r"\bpass X=": "give a file of rows",
    r"\bpass some rows as X=": "give a file of rows",
    r"\bas in evaluate\(y, p\)": "with evaluate --probability",
    r"\bas cause=, or cause='any'": "to --cause, or any",
    r"\bnegate a score\b": "add --decreasing for a score",
    r"\brecalibrate or with_prevalence\b": "adapt",
    r"\buse a Policy with costs\b": "leave it out",
    r"^y (?=has|holds|is)": "the target ",
    r", but y has\b": ", but the target has",
    r"^thresholds\b": "--threshold",
    r"\bgive auc or\b": "give --auc or",
    r"\bleave out coverage and\b": "leave out --coverage and",
    r"\bleave time out\b": "leave out --time",
    r"\bbut time holds\b": "but --time holds",
    r"(?<!['\w])error_rate(=|\b)": lambda match: "--error-rate" + " " * len(match[1]),
    r"(?<!['\w])intervals=True": "--intervals",
    r"(?<!['\w])monotonic_cst\b": "--increasing or --decreasing",
    r"(?<!['\w])interaction_cst\b": "--interact",
    rf"(?<!['\w])({'|'.join(_SAME_NAMES)})\b": lambda match: "--" + match[0].replace("_", "-"),
    r'\bkind="score"': "--score",
    r"\bsay kind='points'": "name the column min_points",
    r"\bwith risks=": "in a column risk",
    r'\bkind="log_odds"': "--log-odds",
    r"""(?<!['\w])(method|effort|calibration|duplicates|loss)=["'](\w+)["']""": r"--\1 \2",
    rf"^({_ORDINARY_WORDS}) (?=must|needs|is|has|holds|leaves|could)": r"--\1 ",
    rf"(?<![-'\w])({_ORDINARY_WORDS})=([\w.]|(?=['\"]))": r"--\1 \2",
    rf"(?<![-'\w])({_ORDINARY_WORDS})=": r"--\1",
    r"(?<!['\w])n_jobs\b": "--threads",
    r"(?<!['\w])random_state\b": "--seed",
    r"(?<!['\w])sample_weight\b": "--weight",
    r"(?<!['\w])(false|base|time)_(positive|negative|rate|limit)\b": r"--\1-\2",
}
_DESCRIPTION_WIDTH = 38  # so that a progress bar stays in place as the stages change
_QUOTED_OR_NUMBER = re.compile(r"""('.*?'|".*?")|\d[\d.,e+-]*""")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

# Of the command being run, for its JSON and its report.
current_arguments: list[str] = []
printed_warnings: list[str] = []


@contextmanager
def run_command(arguments: Sequence[str]) -> Iterator[None]:
    """Within this context, each of the library's warnings is printed once as a plain line, and recorded."""
    current_arguments[:] = arguments
    printed_warnings.clear()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write to a file or a pipe in a code page that lacks signs such as ≤.
        encoding = "utf-8" if sys.platform == "win32" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings(action="always", category=OddsmithWarning):
        warnings.showwarning = _print_warning
        yield
    sys.stdout.flush()


def print_text(*paragraphs: object) -> None:
    """Print the paragraphs that are neither None nor empty."""
    texts = [str(paragraph) for paragraph in paragraphs if paragraph is not None]
    print(_escape_controls("\n\n".join(filter(None, texts))), flush=True)


def print_result(as_json: bool, data: Mapping[str, Any], *paragraphs: object) -> None:
    """Print a command's result: `data` and any warnings as JSON, or else `paragraphs`."""
    if as_json:
        all_warnings = list(dict.fromkeys([*printed_warnings, *data.get("warnings", ())]))
        print(json.dumps(to_plain({**data, "warnings": all_warnings}), indent=2))
    else:
        print_text(*paragraphs)


def print_problem(level: str, message: str) -> None:
    print(f"{level}: {_escape_controls(rename_arguments(message))}", file=sys.stderr)


def format_command(arguments: Sequence[object]) -> str:
    # Windows takes forward slashes too. Backslashes would be put in quotes that cmd.exe does not know.
    words = [word.as_posix() if isinstance(word, PurePath) else str(word) for word in arguments]
    return shlex.join(["oddsmith", *words])


@contextmanager
def progress_bar(title: str) -> Iterator[ProgressFunction]:
    """Yield a `progress` function that updates a bar. The bar is drawn only on a terminal."""
    if not sys.stderr.isatty():
        yield lambda event: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=None)

        def show(event: Progress) -> None:
            fold = "" if event.fold is None else f", fold {event.fold + 1}"
            stage = event.stage.replace("_", " ")
            description = f"{title}{fold}: {stage}".ljust(_DESCRIPTION_WIDTH)
            bar.update(task, description=description, completed=event.done, total=1)

        yield show


def _print_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Skip a warning that differs from an earlier one only in unquoted numbers, as a later batch's may."""
    text = rename_arguments(str(message))
    earlier = [_QUOTED_OR_NUMBER.sub(r"\1", warning) for warning in printed_warnings]
    if _QUOTED_OR_NUMBER.sub(r"\1", text) not in earlier:
        printed_warnings.append(text)
        print_problem("warning", text)


def rename_arguments(message: str) -> str:
    for pattern, option in _ARGUMENTS_TO_OPTIONS.items():
        message = re.sub(pattern, option, message)
    return message


def _escape_controls(text: str) -> str:
    """Escape control characters, so that text from a file cannot send commands to the terminal."""
    return _CONTROL_CHARACTER.sub(lambda match: repr(match[0])[1:-1], text)
