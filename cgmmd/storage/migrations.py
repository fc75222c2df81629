r"""From each format of model files to the next. A migrated model draws what it drew before."""

import re
from collections.abc import Callable
from math import inf
from typing import Any

import torch
from torch import Tensor

__all__ = ["MIGRATIONS", "Contents"]

Contents = tuple[dict[str, Any], dict[str, Tensor]]

STACKED = "encoder.", "features.guesses.", "features.log_gates", "features.projections."


def _from_format_1(header: dict[str, Any], tensors: dict[str, Tensor]) -> Contents:
    r"""Format 1 knew only which targets were whole, and neither warped x nor noted its range."""

    whole, shape = tensors.pop("support.whole").tolist(), header.pop("y_shape")
    columns = zip(whole, tensors["support.bounds"].T.tolist(), strict=True)
    kinds = [{"step": int(step), "low": low, "high": high} for step, (low, high) in columns]

    if header["x_columns"]:
        header["x_columns"] = _with_schema(header["x_columns"], tensors)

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

    if "members" in header["options"]:
        _as_ensemble(header, tensors)

    return header, tensors


def _with_schema(columns: dict[str, Any], tensors: dict[str, Tensor]) -> dict[str, Any]:
    r"""Format 1 kept no decimal mark, and of a column's values only their centre and scale."""

    fields, used, place = [], [], 0
    normal = torch.special.ndtri((torch.arange(64) + 0.5) / 64).double()

    for old in columns["used"]:
        habits, levels = old.get("habits", {}), old["levels"]
        spelling = None, habits.get("dates"), 1969 if old["kind"] == "date" else None
        fields.append(
            {
                "name": old["name"],
                "kind": old["kind"],
                "spelling": (*spelling, habits.get("missing", [])),
            }
        )

        center, scale = (tensors[f"x_scaler.{name}"][place] for name in ("center", "scale"))
        usual = [*range(len(levels))] or (center + scale * normal).tolist()
        levels = [re.sub(r"^(?=\d{5})0+(?=[1-9]\d*$)", "", level) for level in levels]
        used.append(
            {n: old[n] for n in ("fill", "has_gaps", "periods")}
            | {"levels": levels, "usual": usual}
        )

        of_numbers = 1 + 2 * len(old["periods"]) + old["has_gaps"]
        place += (len(levels) if len(levels) > 2 else 1) if levels else of_numbers

    schema = {"fields": fields, "positions": columns.get("positions")}

    return {"schema": schema, "used": used, "given": columns["given"]}


def _as_ensemble(header: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    r"""In format 1, the members of `cgmmd`, `cgmmd_paper` and `mdn` were one stacked network."""

    options, gone = header["options"], ("local_units", "marginals")
    own = {name: v for name, v in options.items() if name not in (*gone, "members")}
    members, is_mdn = options["members"], "graph" not in options

    if "network.gain" in tensors:
        tensors["network.least_logit"] = torch.tensor(-inf)
        tensors["network.log_widening"] = torch.tensor(0.0)
        tensors["network.mass_exponent"] = torch.tensor(0.0)
    if members > 1:
        _unstack(tensors, members)

    header["chosen"] = [name for name in header["chosen"] if name not in gone]
    header["options"] = own | {"members": members}
    header["structure"] = {
        "class": "SingleMDN" if is_mdn else "SampledCGMMD",
        "options": own,
        "members": [["mixture"] if is_mdn else None] * members,
        "interleaved": True,
    }

    if header["class"] == "PaperCGMMD" and members == 1:
        header["options"], header["structure"] = own, None
    elif header["class"] == "PaperCGMMD":
        chosen = {name: own[name] for name in header["chosen"] if name in own}
        header["options"] = {"members": members, "method": "cgmmd_paper", "options": chosen}
        header |= {"method": "ensemble", "class": "NamedEnsemble", "chosen": [*header["options"]]}


def _unstack(tensors: dict[str, Tensor], members: int) -> None:
    stacked = {n.removeprefix("network."): tensors.pop(n) for n in [*tensors] if "network." in n}
    del stacked["features.projections.bias"]

    for member in range(members):
        own = {
            name: t.view(members, -1, *t.shape[2:])[member] if name.startswith(STACKED) else t
            for name, t in stacked.items()
        }
        own["features.start.weight"] = own.pop("features.guesses.weight").T
        own["features.start.bias"] = own.pop("features.guesses.bias")
        tensors |= {f"network.generators.{member}.{name}": t for name, t in own.items()}


MIGRATIONS: dict[int, Callable[..., Contents]] = {1: _from_format_1}
