"""One self-contained HTML page: a Jinja2 template, shared styling, and Matplotlib figures as inline SVG."""

import io
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from simfuse import __version__
from simfuse.errors import require_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then five of Paul Tol's.
BLUE, RED, GREEN, GREY, BLACK = "#0072b2", "#d55e00", "#009e73", "#6b7280", "#111827"
COLOURS = [BLUE, RED, GREEN, "#cc79a7", "#e69f00", "#56b4e9", GREY, BLACK]
COLOURS += ["#882255", "#999933", "#332288", "#44aa99", "#aa4499"]

_WIDTH = 4.2  # inches: what a phone shows without shrinking the text

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9ca3af",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "xtick.color": "#4b5563",
    "ytick.color": "#4b5563",
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
    "legend.frameon": False,
    "legend.fontsize": 10,
}


def require_report() -> None:
    """Call this before long work whose end is a page."""
    require_extra("report", "jinja2", "matplotlib")


def figure(draw: Callable[[Axes], object], height: float = 3.3) -> str:
    """What `draw` puts on fresh axes, as an `<svg>` element that a template can hold. The height is in inches."""
    require_report()
    import matplotlib
    from markupsafe import Markup
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE | {"svg.hashsalt": "simfuse"}):
        canvas = Figure((_WIDTH, height), layout="constrained")
        draw(canvas.subplots())
        text = io.StringIO()
        canvas.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Matplotlib's style sheet would apply to the whole page.
    svg = re.sub(r"<style.*?</style>", "", text.getvalue(), flags=re.DOTALL)
    return Markup(svg[svg.index("<svg") :])


def render(package: str, template: str, **context: Any) -> str:
    """Fill a template from the package's `templates` folder. It extends "page.html", and is given a `title`."""
    require_report()
    from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

    loader = ChoiceLoader([PackageLoader(package), PackageLoader("simfuse.evaluation")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(template).render(version=__version__, **context)
