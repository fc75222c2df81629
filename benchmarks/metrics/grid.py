r"""A grid of a few test images, so that reports can show draws without the model."""

import io
from typing import Any

import torch
from PIL import Image

from benchmarks.tasks.images.task import ImageTask
from benchmarks.trial import Trial

__all__ = ["measure"]

EXAMPLES, DRAWS = 8, 3


def measure(trial: Trial) -> dict[str, Any]:
    if not isinstance(trial.task, ImageTask):
        return {}

    corruption, z = trial.task.options, trial.many_draws[:EXAMPLES].cpu()
    x, y = (part[:EXAMPLES].float().cpu() for part in (trial.exam.x, trial.exam.y))

    columns = [
        ("input", corruption.seen(x, y)),
        ("truth", corruption.whole(x, y)),
        *(("draw", corruption.whole(x, z[:, i])) for i in range(DRAWS)),
        ("mean", corruption.whole(x, z.mean(dim=1))),
        ("2 × sd", corruption.whole(0 * x, 2 * z.std(dim=1))),
    ]

    rows = torch.cat([images for _, images in columns], dim=-1).clamp(0, 255).round().byte()
    pixels, file = rows.movedim(1, -1).flatten(0, 1).squeeze(-1).numpy(), io.BytesIO()
    Image.fromarray(pixels).save(file, "png")

    return {"grid": file.getvalue(), "grid_columns": [name for name, _ in columns]}
