r"""The rival methods, one file each."""
