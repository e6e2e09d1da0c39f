"""The report as one HTML page, with no script and no link to anything outside it."""

import base64
import io
import os
import warnings
from html import escape
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from ..formats import atomic_write
from .evaluation import Evaluation
from .plots import Plot, plots_of

_PLOT_STYLE: Any = {
    "text.parse_math": False,  # a dollar sign in a name is text
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser's fonts cover more scripts
    "svg.hashsalt": "dnn",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a93a0",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8ebef",
    "legend.edgecolor": "none",
}

_CSS = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2530; background: #f4f6f9; margin: 0 }
main { max-width: 1180px; margin: auto; padding: 28px 20px 48px; overflow-wrap: anywhere }
h1 { font-size: 26px; margin: 0 } h2 { font-size: 16px; margin: 0 0 2px }
.lead, figcaption p, dt, .tile span { color: #566070 } .lead { margin: 2px 0 18px }
.tiles, .plots { display: grid; gap: 14px; margin: 14px 0 }
.tiles { grid-template-columns: repeat(auto-fit, minmax(min(205px, 44%), 1fr)) }
.plots { grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)) }
.tile, figure, section { background: #fff; border: 1px solid #dde2e9; border-radius: 8px; padding: 14px 16px;
  margin: 0; break-inside: avoid }
.tile b { display: block; font-size: 24px; font-weight: 600 } .tile span { font-size: 13px }
.tile:first-child { border-color: #0072b2; box-shadow: inset 0 0 0 1px #0072b2 }
.tile:first-child b { color: #0072b2 }
figure { display: flex; flex-direction: column; justify-content: space-between }
figure img { width: 100% } figcaption p { font-size: 13px; margin: 0 0 6px }
.note { background: #fff7e3; border-left: 4px solid #e69f00; padding: 8px 14px; margin: 8px 0 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 4px 24px; margin: 8px 0 0 } dd { margin: 0 }
@media print { body { background: none } }
"""


def write_page(evaluation: Evaluation, path: str | os.PathLike[str]) -> None:
    title = escape(evaluation.title)
    judged = f"{len(evaluation.test.y):,} {'test events' if evaluation.training else 'events'}"
    lead = "; ".join(filter(None, (evaluation.facts.get("Task"), f"judged on {judged}")))
    notes = [f'<p class="note">{escape(note)}</p>' for note in (*evaluation.notes, *evaluation.warnings)]
    tiles = [
        f'<div class="tile"><b>{escape(v)}</b><span>{escape(k)}</span></div>' for k, v in evaluation.rows()
    ]
    facts = [f"<dt>{escape(name)}</dt><dd>{escape(text)}</dd>" for name, text in evaluation.facts.items()]
    page = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>{_CSS}</style></head>
<body><main><h1>{title}</h1><p class="lead">{escape(lead[0].upper() + lead[1:])}</p>
{"".join(notes)}
<div class="tiles">{"".join(tiles)}</div>
<div class="plots">{"".join(map(_figure, plots_of(evaluation)))}</div>
<section><h2>Data and model</h2><dl>{"".join(facts)}</dl></section>
</main></body></html>
"""
    with atomic_write(path) as partial:
        partial.write_text(page, "utf-8", "replace")


def _figure(plot: Plot) -> str:
    with matplotlib.rc_context(_PLOT_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # only measured here; the browser draws it
        figure, image = Figure((5.6, 3.7), layout="constrained"), io.BytesIO()
        plot.draw(figure.add_subplot())
        figure.savefig(image, format="svg", dpi=200, metadata={"Date": None})
    title, source = escape(plot.title), base64.b64encode(image.getvalue()).decode()
    return (
        f"<figure><figcaption><h2>{title}</h2><p>{escape(plot.caption)}</p></figcaption>"
        f'<img alt="{title}" src="data:image/svg+xml;base64,{source}"></figure>\n'
    )
