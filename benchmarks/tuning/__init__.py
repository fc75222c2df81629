r"""The search for a method's options, on validation pairs."""
