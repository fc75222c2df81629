r"""Running many cells: what needs doing, in which processes, and on which machines."""
