r"""The problems on which samplers are compared, one file each."""
