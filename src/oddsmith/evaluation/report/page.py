"""An evaluation or a comparison as one HTML page, which has no script and needs no network."""

import html
import io
import math
import re
import warnings
from functools import cache
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from oddsmith.core.outputs import PathLike, write_text
from oddsmith.core.plotting import RC_PARAMS
from oddsmith.core.results import Estimate
from oddsmith.evaluation import formatting
from oddsmith.evaluation.report import reliability

_MAX_RATIO = 3.0  # the small plots of observed / expected run from 1/3 to 3
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))  # so that a page is the same each time
# Group ids would repeat between plots, namespaces are URLs, and a style element would affect the whole page.
_UNWANTED_IN_PAGE = re.compile(r'(?<=<g) id="[^"]*"| xmlns(:xlink)?="[^"]*"|<style.*?</style>')


def write_page(template: str, path: PathLike | None, **variables: Any) -> str:
    """Fill in a file of `templates/`, and write it to any `path`. Its function `svg` embeds a figure."""
    n_plots = 0

    def embed(figure: Figure, width: float | None = None) -> Markup:
        nonlocal n_plots
        n_plots += 1
        return _render_svg(figure, f"plot {n_plots}", width)

    page = _make_environment().get_template(template).render(variables, svg=embed)
    if path is not None:
        write_text(path, page)
    return page


def frame_page(page: str) -> str:
    """Show a page in a notebook, inside a frame so that neither's style affects the other."""
    style = "width:100%;height:80vh;min-height:640px;border:0"
    return f'<iframe sandbox title="Oddsmith report" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _render_svg(figure: Figure, name: str, width: float | None) -> Markup:
    """`name` keeps its ids apart from other plots'. A smaller `width`, in inches, makes its text larger."""
    if width is not None:
        figure.set_size_inches(width, figure.get_figheight() * math.sqrt(width / figure.get_figwidth()))
    buffer = io.StringIO()
    with matplotlib.rc_context(RC_PARAMS | {"svg.hashsalt": name}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
        figure.savefig(buffer, format="svg", metadata=_NO_METADATA)
    document = buffer.getvalue()
    return Markup(_UNWANTED_IN_PAGE.sub("", document[document.index("<svg") :]))


@cache
def _make_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("oddsmith.evaluation.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["finite"] = math.isfinite
    environment.globals.update(
        formatting=formatting, get_estimate=_get_estimate, draw_small_diagram=reliability.draw_small_diagram
    )
    environment.filters["number"] = formatting.format_number
    environment.filters["percent"] = formatting.format_percent
    environment.filters["ratio_position"] = _locate_ratio
    return environment


def _get_estimate(row: dict[str, float], name: str | None = None) -> Estimate:
    """Without a name, the row's `value`, `low` and `high`."""
    if name is None:
        return Estimate(row["value"], row["low"], row["high"])
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def _locate_ratio(ratio: float) -> float:
    """Return a ratio's position on a log scale that is centred on 1, as a percentage of the plot's width."""
    clipped = min(max(ratio, 1 / _MAX_RATIO), _MAX_RATIO)
    return round(50 + 50 * math.log(clipped, _MAX_RATIO), 1)
