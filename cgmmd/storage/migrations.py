r"""From each format of model files to the next. A migrated model draws what it drew before."""

from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor

__all__ = ["MIGRATIONS", "Contents"]

Contents = tuple[dict[str, Any], dict[str, Tensor]]


def _from_format_1(header: dict[str, Any], tensors: dict[str, Tensor]) -> Contents:
    r"""Format 1 knew only which targets were whole, and neither warped x nor noted its range."""

    whole, shape = tensors.pop("support.whole").tolist(), header.pop("y_shape")
    columns = zip(whole, tensors["support.bounds"].T.tolist(), strict=True)
    kinds = [{"step": int(step), "low": low, "high": high} for step, (low, high) in columns]

    header["encoding"] = {
        "rows": header.pop("n_train"),
        **{name: header.pop(name) for name in ("x_shape", "x_columns", "x_double")},
        "y_layout": {
            "shape": shape,
            "names": header.pop("y_names"),
            "is_tensor": header.pop("fitted_on_tensors"),
            "is_integer": header.pop("fitted_on_integers") and all(whole),
        },
        "y_units": "encoded",
        "y_constraints": {"kinds": [] if len(shape) == 3 else kinds},
    }
    tensors["x_warps"] = zeros = torch.zeros(
        2, len(tensors["x_scaler.center"]), dtype=torch.float64
    )
    tensors["x_seen"] = zeros + zeros.new_tensor([[-inf], [inf]])
    tensors["support.shares"] = torch.ones_like(tensors["support.walls"])

    return header, tensors


MIGRATIONS: dict[int, Callable[..., Contents]] = {1: _from_format_1}
