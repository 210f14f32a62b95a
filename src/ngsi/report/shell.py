"""What every HTML page shares: escaping templates, the style sheet and embedded figures.

A page is a template in ``templates/`` that extends ``base.html.j2`` and fills the blocks ``title`` and
``body``. Figures are made by ``new_plot`` or ``new_figure`` and passed to ``embed``, all inside
``with drawing():``.
"""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

import jinja2
from markupsafe import Markup

from ngsi.collector import collector_paused
from ngsi.io.wording import counted
from ngsi.report import text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

INK, MUTED, ACCENT = "#1c2430", "#5d6879", "#1f63b5"
PALETTE = (ACCENT, "#e07b1a", "#2a9365", "#c8403f", "#8660b8", "#8c6142", "#d567ab", "#9a9a1f", "#1ba9bd")

_STYLE = {
    # Users' labels may hold dollar signs, which must not start a formula.
    "text.parse_math": False,
    # The browser draws the text, so it stays sharp and labels in any script find a font.
    "svg.fonttype": "none",
    "svg.hashsalt": "ngsi",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    # Nothing lies above a panel, so its ticks need not be measured again to place its title.
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b9c1cc",
    "axes.labelcolor": MUTED,
    "text.color": INK,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "legend.frameon": False,
}


def render(template: str, **context: object) -> str:
    """Fill a template. Every value is escaped, except what ``embed`` returns."""
    return _environment().get_template(template).render(**context)


@contextmanager
def drawing() -> Iterator[None]:
    """Draw in the reports' style, whatever the user's Matplotlib settings are."""
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(), collector_paused():
        warnings.filterwarnings("ignore", message="Glyph .* missing from")
        yield


def new_figure(width: float = 5.0, height: float = 3.2) -> Figure:
    """A figure outside pyplot, sized in inches. Five inches fill half a page, or a phone's screen."""
    from matplotlib.figure import Figure

    return Figure(figsize=(width, height), layout="constrained")


def new_plot(width: float = 5.0, height: float = 3.2) -> tuple[Figure, Axes]:
    """A figure of one panel. One pass lays that out, in half the time."""
    figure = new_figure(width, height)
    # Given any rectangle, even its default of the whole figure, the engine measures everything twice.
    figure.set_layout_engine("tight", pad=0.5, rect=None)
    return figure, figure.subplots()


def embed(figure: Figure, description: str) -> Markup:
    """An ``<img>`` that holds the figure itself."""
    buffer = io.BytesIO()
    if layout := figure.get_layout_engine():
        # Left to savefig, the layout would cost a whole further drawing.
        layout.execute(figure)
        figure.set_layout_engine(None)
    figure.savefig(buffer, format="svg", dpi=150, metadata={"Date": None})
    encoded = base64.b64encode(buffer.getvalue()).decode("ascii")
    return Markup('<img alt="{}" src="data:image/svg+xml;base64,{}">').format(description, encoded)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ngsi.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=text.number, printable=text.printable, count_of=counted)
    return environment
