r"""One recipe a file, and the ensemble, which wraps any of them."""
