r"""Sections as one page, which needs nothing but the figures beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from jinja2 import Template

from benchmarks.report.colors import color_of
from benchmarks.report.document import FORMATS, Section

__all__ = ["as_page"]

CAPTIONS = {
    "draws": "Draws of the first seed, on the reference's axes. C2ST is at that observation, with "
    "its standard error over the seeds.",
    "grids": "Test images. The standard errors are over images.",
    "ranks": "Calibration: where held-out targets rank among the draws. A calibrated method is "
    "flat, and the band holds 99% of its bars if ranks are independent.",
    "front": "Quality against time. No method is both better and faster than those on the line, "
    "the Pareto front. Bars are standard errors, and small points are seeds.",
    "sizes": "A band spans the seeds.",
    "seeds": "Each point is one run.",
}


def as_page(
    sections: Sequence[Section],
    title: str,
    listed: Sequence[Section],
    sizes: Mapping[str, tuple[int, int]],
) -> str:
    r"""
    Arguments:
        sections: All sections.
        title: The title of the page.
        listed: The sections to name at the top.
        sizes: The width and the height of each figure.
    """

    source = Path(__file__).with_suffix(".html").read_text(encoding="utf-8")
    template = Template(source, autoescape=True, trim_blocks=True, keep_trailing_newline=True)

    return template.render(
        sections=sections,
        title=title,
        listed=listed,
        sizes=sizes,
        names={section.name for section in sections},
        captions=CAPTIONS,
        formats=FORMATS,
        color_of=color_of,
    )
