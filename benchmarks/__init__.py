r"""The benchmark: tasks, metrics, the runner and its reports."""

from typing import TYPE_CHECKING

from cgmmd.names import lazy_names

__all__ = ["Task", "evaluate", "score"]

if TYPE_CHECKING:
    from benchmarks.evaluation import evaluate, score
    from benchmarks.tasks.base import Task

__getattr__ = lazy_names(
    __name__, {"Task": "tasks.base", "evaluate": "evaluation", "score": "evaluation"}
)
