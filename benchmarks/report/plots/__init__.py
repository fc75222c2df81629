r"""The figures. Each function takes a :class:`benchmarks.report.document.Plot`."""

import io
import warnings
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image, ImageChops
from PIL.PngImagePlugin import PngInfo

from benchmarks.report.document import Plot
from benchmarks.report.plots.charts import front, seeds, sizes
from benchmarks.report.plots.panels import draws, grids, ranks
from benchmarks.report.plots.titles import entitle

__all__ = ["Files", "compact", "render"]

UNSEEN_SHIFT = 6  # of 255
STYLE: dict[str, Any] = {
    "figure.dpi": 110,
    "figure.titlesize": 10,
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "legend.frameon": False,
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
    "pdf.compression": 9,
}


class Files(NamedTuple):
    png: bytes
    pdf: bytes
    size: tuple[int, int]


def render(plot: Plot, results: Path, stamp: str) -> Files | None:
    r"""Draws a figure, unless there is nothing to show. The PNG holds the `stamp` as its source."""

    functions = {function.__name__: function for function in (draws, ranks, front, sizes, seeds)}
    draw = partial(grids, results=results) if plot.kind == "grids" else functions[plot.kind]
    png, pdf, info = io.BytesIO(), io.BytesIO(), PngInfo()

    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name may have letters that the font lacks

        if (figure := draw(plot)) is None:
            return None

        entitle(figure, plot.title)
        (canvas := FigureCanvasAgg(figure)).draw()
        image = Image.frombuffer("RGBA", canvas.get_width_height(), bytes(canvas.buffer_rgba()))
        figure.set_layout_engine("none")
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})

    info.add_text("Source", stamp)
    compact(image.convert("RGB")).save(png, "png", pnginfo=info)

    return Files(png.getvalue(), pdf.getvalue(), image.size)


def compact(image: Image.Image) -> Image.Image:
    r"""Halves a file with a palette, unless that would show, as it does in colour photographs."""

    indexed = image.quantize(256, Image.Quantize.MAXCOVERAGE)
    shift = np.max(ImageChops.difference(image, indexed.convert("RGB")).getextrema())

    return indexed if shift <= UNSEEN_SHIFT else image
