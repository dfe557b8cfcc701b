"""`--plot`: which figures a command saves, and where."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from oddsmith.core.outputs import replacing
from oddsmith.errors import InputError, listed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Plots = dict[Path, str]  # each file's kind of figure

_SUFFIXES = (".png", ".svg", ".pdf")
_DOTS_PER_INCH = 200


def parse_plots(words: Sequence[str] | None, kinds: Sequence[str]) -> Plots:
    """Read words such as `roc=figure2.pdf`. A file's name, as in `roc.png`, can stand for the kind."""
    plots: Plots = {}
    for word in words or ():
        kind, _, name = word.partition("=")
        if not (name and kind in kinds):
            name = word
            kind = kinds[0] if len(kinds) == 1 and "=" not in Path(word).name else Path(word).stem.lower()
        path = Path(name)
        if kind not in kinds:
            raise InputError(
                f"--plot {word} names none of the figures that there are here ({listed(kinds)}); "
                f"write it as --plot {kinds[0]}.png or --plot {kinds[0]}=FILE"
            )
        if path.suffix.lower() not in _SUFFIXES:
            raise InputError(f"--plot cannot write {name!r}; end the name in .png, .svg or .pdf")
        if plots.setdefault(path, kind) != kind:
            raise InputError(f"--plot names {name!r} for two figures; give each its own file")
    return plots


def check_report_name(path: Path | None) -> None:
    if path is not None and path.suffix.lower() in _SUFFIXES:
        raise InputError("--report writes .html, which a browser can print, or .json; --plot saves figures")


def save_plots(plots: Plots, draw: Callable[[str], "Figure"]) -> str:
    """Save all the figures, or none if one cannot be drawn. Return a line about each."""
    figures = {path: draw(kind) for path, kind in plots.items()}
    for path, figure in figures.items():
        with replacing(path) as temporary:
            figure.savefig(temporary, format=path.suffix[1:].lower(), dpi=_DOTS_PER_INCH)
    return "\n".join(f"The {kind} plot is in {path}" for path, kind in plots.items())
