r"""The quality gate: baselines, tolerances and verdicts. It loads without torch."""
