r"""The benchmark: tasks, metrics, the runner and its reports."""
