r"""Figures that ship with the package: our records, and the C2ST of Lueckmann et al. (2021)."""
