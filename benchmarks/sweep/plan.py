r"""Checking every cell before any training, and finding what each still needs."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from benchmarks.cells import IDENTITY, Cell
from benchmarks.downloads import NotFetched, may_download
from benchmarks.keys import Keys, forget, task_of
from benchmarks.models import options_of
from benchmarks.plugins import Kind, method_class
from benchmarks.store import Record, Store
from benchmarks.trial import NotApplicable, supplies_of, training_size
from cgmmd.losses.embedding import MODEL
from cgmmd.options import options_for

__all__ = ["Step", "plan"]


class Step(NamedTuple):
    r"""
    Arguments:
        cell: The cell, with its size known and its options spelt one way.
        action: What it needs. It is skipped here if `"unavailable"`, and anywhere if `"skip"`.
            Only a dry run has `"fetch"`, for a cell that needs a download first.
        detail: Why it is skipped, what is fetched, or what is measured on its kept model.
        record: The record that is reused.
    """

    cell: Cell
    action: Literal["reuse", "unavailable", "skip", "fetch", "measure", "fit"]
    detail: str = ""
    record: Record | None = None


def plan(cells: Iterable[Cell], store: Store, force: bool, retime: bool) -> list[Step]:
    r"""Returns the step of each cell. It writes nothing.

    Arguments:
        cells: The cells, as they were asked for.
        store: The earlier results.
        force: Whether to set those aside.
        retime: Whether to take the generation times again.
    """

    forget()
    records = {_loosely(record): record for record in store.read_all()}
    steps = []

    for cell in cells:
        kind: Kind = "task"

        try:
            try:
                cell = _with_its_task(cell)
                record = None if force else records.get(_loosely(cell.identity))

                # A finished cell is recognised without importing its method, which takes seconds.
                if record and not retime and _holds(spelt := _spelt_as(cell, record), record):
                    step = Step(spelt, "reuse", record=record)
                else:
                    _, kind = task_of(cell).reference, "method"
                    step = _work_on(cell := _with_its_method(cell), store, force, retime)
            except NotFetched as data:
                kind = "method"  # which is checked all the same
                step = Step(_with_its_method(cell), "fetch", str(data))
        except (ImportError, FileNotFoundError) as error:
            if kind not in cell.optional:
                raise

            step = Step(cell, "unavailable", str(error))

        if step.action == "fit" and not may_download() and _lacks_weights(cell):
            step = Step(cell, "fetch", f"{MODEL} from the Hugging Face hub")

        steps.append(step)

    return steps


def _with_its_task(cell: Cell) -> Cell:
    task = task_of(cell)
    options = {name: getattr(task.options, name) for name in cell.task_options}

    return replace(
        cell, n_train=training_size(task, cell.preset, cell.n_train), task_options=options
    )


def _with_its_method(cell: Cell) -> Cell:
    method = method_class(cell.method)
    options = options_for(method, {**method.presets.get(cell.preset, {}), **options_of(cell)})

    return replace(cell, method_options={n: getattr(options, n) for n in cell.method_options})


def _spelt_as(cell: Cell, record: Record) -> Cell:
    options = cell.method_options.items()

    return replace(
        cell, method_options={n: record.get("options", {}).get(n, v) for n, v in options}
    )


def _holds(cell: Cell, record: Record) -> bool:
    keys = Keys.of(cell)
    is_whole = not keys.stale(record) and list(record["measured"]) == list(keys.metrics)

    return keys.describes(record) and (is_whole or record["status"] == "skipped")


def _work_on(cell: Cell, store: Store, force: bool, retime: bool) -> Step:
    try:
        parts = len(supplies_of(method_class(cell.method), task_of(cell)))
    except NotApplicable as reason:
        return Step(cell, "skip", str(reason))

    # Hashing a user's simulations would mean running them, so that waits until a model is there.
    if force or not store.models_with(cell, "*", parts - 1):
        return Step(cell, "fit")

    keys, record = Keys.of(cell), store.read(cell)
    kept = store.models_with(cell, keys.model, parts - 1)

    if not any(retime or cell.name.split("/")[-1] in path.name for path in kept):
        return Step(cell, "fit")

    stale = keys.stale(record) if record and keys.describes(record, retime) else ["everything"]

    return Step(cell, "measure", ", ".join(dict.fromkeys(stale + ["timing"] * retime)))


def _lacks_weights(cell: Cell) -> bool:
    r"""Tells whether its fit would download the pretrained ResNet."""

    from huggingface_hub import try_to_load_from_cache

    is_needed = options_of(cell).get("embedding") == "resnet18"

    return is_needed and try_to_load_from_cache(MODEL, "model.safetensors") is None


def _loosely(identity: Mapping[str, Any]) -> tuple[Any, ...]:
    r"""Returns an identity in which the method's options 1 and 1.0 are the same."""

    variant = re.sub(r"(?<=[=,])(-?\d+)\.0(?=[ ,]|$)", r"\1", identity["method_variant"])

    return variant, *(identity[name] for name in IDENTITY if name != "method_variant")
