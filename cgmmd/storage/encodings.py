r"""An encoding as the plain values and the tensors of a model file."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pydantic import TypeAdapter
from torch import Tensor

from cgmmd.data.conditions import Conditions
from cgmmd.data.constraints import Constraints
from cgmmd.data.encoding import Encoding
from cgmmd.data.layout import Layout
from cgmmd.data.scaling import Scaler
from cgmmd.data.support import Support
from cgmmd.data.targets import Targets
from cgmmd.networks.summaries import make_summary
from cgmmd.randomness import Initialisation, seeded_locally
from cgmmd.storage.files import load_weights, prefixed, with_prefix

__all__ = ["pack", "unpack"]


def pack(encoding: Encoding) -> tuple[dict[str, Any], dict[str, Tensor]]:
    x, y = encoding.x, encoding.y
    values = {
        "rows": encoding.rows,
        "x_shape": x.shape,
        "x_columns": x.columns and asdict(x.columns),
        "x_double": x.is_double,
        "x_summary": x.summary.sizes if x.summary else None,
        "y_layout": asdict(y.layout),
        "y_units": y.units,
        "y_constraints": asdict(y.constraints),
    }
    tensors = {"x_warps": x.warps, "x_seen": x.seen}
    tensors |= prefixed("x_summary", x.summary.state_dict() if x.summary else {})

    for prefix, part in (("x_scaler", x.scaler), ("y_scaler", y.scaler), ("support", y.support)):
        tensors |= prefixed(prefix, asdict(part))

    return values, tensors


def unpack(
    values: Mapping[str, Any], tensors: Mapping[str, Tensor], summary: Any = None
) -> Encoding:
    r"""Inverts :func:`pack`, given the option `summary`."""

    shape, columns = values["x_shape"], values["x_columns"]

    if columns:
        from cgmmd.tables.columns import Columns  # imports pandas

        columns = TypeAdapter(Columns).validate_python(columns)

    if summary is not None:
        with seeded_locally(0), Initialisation():
            summary = make_summary(summary, **values["x_summary"]).to(tensors["x_seen"].device)

        load_weights(summary.eval(), with_prefix("x_summary", tensors))

    x = Conditions(
        None if shape is None else tuple(shape),
        columns,
        values["x_double"],
        tensors["x_warps"],
        Scaler(**with_prefix("x_scaler", tensors)),
        tensors["x_seen"],
        summary,
    )
    y = Targets(
        TypeAdapter(Layout).validate_python(values["y_layout"]),
        values["y_units"],
        TypeAdapter(Constraints).validate_python(values["y_constraints"]),
        Scaler(**with_prefix("y_scaler", tensors)),
        Support(**with_prefix("support", tensors)),
    )

    return Encoding(x, y, values["rows"])
