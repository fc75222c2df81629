r"""The colour of each method, in every figure and on the page.

The first seven are from the palette of Okabe and Ito. The others were searched for, so that any two
stay apart under simulated protanopia, deuteranopia and tritanopia, which a test checks.
"""

from zlib import crc32

from benchmarks.plugins import short_name

__all__ = ["color_of"]

COLORS = {
    "cgmmd": "#D55E00",
    "cgmmd_paper": "#E69F00",
    "mdn": "#009E73",
    "npe_nsf": "#0072B2",
    "snpe": "#56B4E9",
    "diffusion": "#CC79A7",
    "oracle": "#000000",
    "boosted_trees": "#63796E",
    "cgmmd_emulated": "#FFCC55",
    "distilled_diffusion": "#996688",
    "emulated": "#CCDDBB",
    "engression": "#005566",
    "ensemble": "#3322FF",
    "fmpe": "#3333AA",
    "gcds": "#881100",
    "maf": "#99CC88",
    "marginal": "#555555",
    "mdn_emulated": "#00EEEE",
    "meanflow": "#6E9A4D",
    "quantile_forest": "#6688FF",
    "regression": "#BBBBBB",
    "snpe_sequential": "#332255",
    "wgan": "#776644",
    "wgr": "#664433",
}
FOR_PLUGINS = ("#BB3311", "#003333", "#550011")


def color_of(method: str) -> str:
    r"""Returns a colour that depends on the name alone, and not on what else is in a run."""

    return COLORS.get(method) or FOR_PLUGINS[crc32(short_name(method).encode()) % len(FOR_PLUGINS)]
