"""One HTML file with every table, plot and picture inside it."""

import base64
import io
from collections.abc import Iterator
from html import escape

import numpy as np
from matplotlib.figure import Figure as Plot
from PIL import Image

from mien.evaluation.findings import Curve, Findings, Mistake, side_by_side, table_rows
from mien.files import OutputKind

REPORT = OutputKind("a report", rb"<!doctype html>.{0,400}<title>mien evaluation</title>")
HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>mien evaluation</title><style>
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; color: #1c2024 }
h2 { margin: 2.2rem 0 0 } p, figcaption { color: #555d66 } img { max-width: 100% }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; margin-bottom: 1rem }
th, td { text-align: left; padding: .2rem 1.5rem .2rem 0; border-bottom: 1px solid #dde1e5 }
figure { display: inline-block; width: 224px; margin: .5rem .8rem 0 0; vertical-align: top }
figcaption { font-size: 12px; overflow-wrap: anywhere } summary { cursor: pointer }
</style><h1>mien evaluation</h1><p>Brackets give 95% intervals.</p>
"""


def html_report(findings: list[Findings]) -> str:
    """The first pack's sections, with the other packs' figures and curves beside its own."""
    return HEAD + "\n".join(_body(findings)) + "\n</html>\n"


def _body(findings: list[Findings]) -> Iterator[str]:
    packs = [each.pack for each in findings]
    for section in findings[0].sections:
        sections = side_by_side(section.title, findings)
        yield f"<h2>{escape(section.title)}</h2><p>{escape(section.about)}</p><table>"
        yield _row("th", ["", *packs])
        yield from (_row("td", cells) for cells in table_rows(sections))
        yield "</table>"
        measured = [(pack, each) for pack, each in zip(packs, sections, strict=True) if each]
        for name in section.curves:
            yield _plot(name, [(pack, each.curves[name]) for pack, each in measured if name in each.curves])
        for pack, each in measured:
            if each.mistakes:
                yield f"<details open><summary>Worst cases for {escape(pack)}</summary>"
                yield from map(_mistake, each.mistakes)
                yield "</details>"


def _row(tag: str, cells: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _plot(name: str, curves: list[tuple[str, Curve]]) -> str:
    plot = Plot(figsize=(4.6, 3.2), layout="constrained")
    axes, first = plot.subplots(), curves[0][1]
    x_scale, y_scale = first.scales.split()
    # A log scale has no zero, so a curve that reaches it runs along the plot's floor.
    floor = min((y for _, curve in curves for y in curve.y if y > 0), default=1e-3) / 2 if y_scale == "log" else 0
    lines = [axes.plot(curve.x, np.maximum(curve.y, floor))[0] for _, curve in curves]
    axes.set(title=name, xlabel=first.x_label, ylabel=first.y_label, xscale=x_scale, yscale=y_scale)
    axes.grid(alpha=0.3)
    for label in axes.legend(lines, [pack for pack, _ in curves]).get_texts():
        label.set_parse_math(False)
    file = io.BytesIO()
    plot.savefig(file, format="svg")
    return _image(file, "svg+xml", f"{name}: {first.y_label} against {first.x_label}")


def _mistake(mistake: Mistake) -> str:
    file = io.BytesIO()
    Image.fromarray(np.hstack(mistake.pictures)).save(file, "JPEG", quality=85)
    return f"<figure>{_image(file, 'jpeg', 'two faces')}<figcaption>{escape(mistake.caption)}</figcaption></figure>"


def _image(file: io.BytesIO, kind: str, description: str) -> str:
    return (
        f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}">'
    )
