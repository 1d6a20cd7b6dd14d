"""What every page shares: templates, style, and figures embedded so that a page is one offline file."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from alveus.runtime.files import write_text

if TYPE_CHECKING:
    import numpy as np
    from jinja2 import Environment
    from matplotlib.figure import Figure

INK, MUTED, RULE = "#1d2733", "#5b6775", "#dde2e8"
# The first six stay apart under the common kinds of colour blindness.
COLOURS = (
    "#1f6f9f",
    "#d9730d",
    "#1a936f",
    "#b5548f",
    "#6b7280",
    "#c9a400",
    "#56b4e9",
    "#8c4a2f",
    "#6d4fc2",
    INK,
)
CHART_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a class may be called $x$
    "svg.fonttype": "none",
    "svg.hashsalt": "alveus",
    "font.size": 10,
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "grid.color": RULE,
    "legend.frameon": False,
}


def write_page(path: Path, template: str, **values: Any) -> None:
    """Fill in a template that extends base.html. Every value is escaped."""
    write_text(path, _environment().get_template(template).render(values))


@cache
def _environment() -> Environment:
    """One for all pages, as compiling the templates takes longer than filling them in."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("alveus.reports"),
        autoescape=True,
        optimized=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = number
    environment.globals.update(version=version("alveus"), colour=colour, synthetic=False)
    return environment


def chart(draw: Callable[[Figure], None], width: float, height: float, kind: str = "svg") -> str:
    """The `src` of an image that `draw` makes on an empty figure, whose size is in inches.

    The kind is svg for lines and png for many points or for pictures.
    """
    import matplotlib.style
    from matplotlib.figure import Figure

    stream = io.BytesIO()
    with matplotlib.style.context(["default", CHART_STYLE]):  # whatever the user's matplotlibrc says
        figure = Figure(figsize=(width, height), layout="constrained")
        draw(figure)
        figure.savefig(stream, format=kind, dpi=160, metadata={"Date": None, "Creator": None})
    return _source("svg+xml" if kind == "svg" else kind, stream)


def picture(pixels: np.ndarray, kind: str = "png") -> str:
    """The `src` of uint8 pixels, (rows, columns) or (rows, columns, 3), as png or the lighter jpeg."""
    from PIL import Image

    stream = io.BytesIO()
    Image.fromarray(pixels).save(stream, kind, quality=85)
    return _source(kind, stream)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def number(value: float | None, form: str = ".2f") -> str:
    """A number for reading, with a true minus sign; a dash where there is none."""
    if value is None or math.isnan(value):
        return "\N{EN DASH}"
    return format(value, form).replace("-", "\N{MINUS SIGN}")


def _source(kind: str, stream: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
