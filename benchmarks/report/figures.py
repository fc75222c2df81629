r"""Writing the figures that are missing or out of date, as PNG and as PDF."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path

from PIL import Image

from benchmarks.fingerprint import fingerprint
from benchmarks.report.document import Plot
from cgmmd.storage.atomic import replacing

__all__ = ["write_figure"]


def write_figure(plot: Plot, results: Path, folder: Path) -> tuple[int, int] | None:
    r"""Returns the size of a figure in pixels, or `None` if there is nothing to show.

    Arguments:
        plot: The figure.
        results: The folder of results, which holds the grids of images.
        folder: Where the files go.
    """

    png, pdf = (folder / f"{plot.name}.{suffix}" for suffix in ("png", "pdf"))
    stamp = _stamp(plot, results)

    with suppress(OSError), Image.open(png) as kept:
        if kept.info.get("Source") == stamp and pdf.exists():
            return kept.size

    from benchmarks.report.plots import render  # matplotlib takes half a second to import

    if (files := render(plot, results, stamp)) is None:
        return None

    for path, content in ((pdf, files.pdf), (png, files.png)):
        with replacing(path) as temporary:
            temporary.write_bytes(content)

    return files.size


def _stamp(plot: Plot, results: Path) -> str:
    r"""Hashes what a figure shows, and the code that draws it."""

    rows = [(c.title, row) for c in plot.found for row in c.rows]
    shows_times = plot.kind == "front" or "seconds" in plot.metric
    scores = [
        [title, row.name, row.elsewhere, row.superseded, r.seed, r.details | {"timing": None}]
        + [value for name, value in r.scores.items() if shows_times or "seconds" not in name]
        for title, row in rows
        for r in row.scored
    ]
    grids = [(results / name).exists() for _, row in rows if (name := row.detail("grid"))]
    parts = plot._replace(found=[]), scores, grids, fingerprint("benchmarks.report.plots")

    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
