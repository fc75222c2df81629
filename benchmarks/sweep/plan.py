r"""Checking every cell before any training, and deciding what each still needs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from benchmarks.cells import Cell
from benchmarks.downloads import NotFetched, may_download
from benchmarks.metrics import MODULES
from benchmarks.plugins import Kind, method_class
from benchmarks.store import Record, Store
from benchmarks.sweep.keys import Keys, forget, task_of
from benchmarks.sweep.models import options_of
from benchmarks.trial import NotApplicable, supplies_of, training_size
from cgmmd.losses.embedding import MODEL
from cgmmd.options import options_for

__all__ = ["Plan", "Step", "plan", "step_of"]


class Step(NamedTuple):
    r"""
    Arguments:
        cell: The cell, with its size known and its options spelt one way.
        action: What it needs. It is skipped here if `"unavailable"`, and anywhere if `"skip"`.
            Only a dry run has `"fetch"`, for a cell that needs a download first.
        why: The reason, or what is measured or fetched.
        record: The record of the same model, if there is one.
        stale: The modules of metrics that this record lacks, or has from other code.
    """

    cell: Cell
    action: Literal["reuse", "unavailable", "skip", "fetch", "measure", "fit"]
    why: str = ""
    record: Record | None = None
    stale: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    r"""The step of each cell that was asked for, in order. A cell may have been asked for twice."""

    steps: tuple[Step, ...]

    @property
    def distinct(self) -> list[Step]:
        return list({step.cell.name: step for step in self.steps}.values())

    def __str__(self) -> str:
        steps, counts = self.distinct, Counter(step.action for step in self.distinct)
        lines = (f"{s.action:<8} {s.cell}{f' ({s.why})' * bool(s.why)}\n" for s in steps)
        totals = ", ".join(f"{action} {count}" for action, count in counts.items())

        return f"{''.join(lines)}{len(steps)} cells: {totals}"


def plan(cells: Iterable[Cell], store: Store, since: float, retime: bool) -> Plan:
    r"""Checks each cell, and finds its step. It writes nothing."""

    forget()
    store.read_all()  # which names a damaged record
    steps = []

    for cell in cells:
        kind: Kind = "task"

        try:
            try:
                cell = _with_its_task(cell)
                _, kind = task_of(cell).reference, "method"
                step = step_of(cell := _with_its_method(cell), store, since, retime)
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

    return Plan(tuple(steps))


def step_of(
    cell: Cell, store: Store, since: float, retime: bool, modules: Sequence[str] = MODULES
) -> Step:
    r"""Decides whether to fit a cell, to measure its kept model, or to reuse its record.

    Arguments:
        cell: The cell.
        store: The earlier results.
        since: The time before which those do not count.
        retime: Whether to take the generation times again, from a model of any device.
        modules: The modules of metrics that are wanted.
    """

    try:
        last = len(supplies_of(method_class(cell.method), task_of(cell))) - 1
    except NotApplicable as reason:
        return Step(cell, "skip", str(reason))

    record = store.read(cell, since)

    # Hashing a user's simulations would mean running them, so that waits until something is kept.
    if not (record or store.models_with(cell, "*", last, retime, since)):
        return Step(cell, "fit", "forced" if since else "new", stale=tuple(modules))

    keys = Keys.of(cell, modules)
    is_kept = store.models_with(cell, keys.model, last, retime, since)

    if record is None or not keys.describes(record, retime):
        cause = "it failed" if record and record.status == "failed" else "other code or data"
        action, why = ("measure", "everything") if is_kept else ("fit", cause)

        return Step(cell, action, why, stale=tuple(modules))  # type: ignore[arg-type]

    outdated = modules if record.failure else keys.stale(record)
    stale = tuple(dict.fromkeys([*outdated, *["timing"] * retime]))
    is_whole = not stale and len(record.measured) == len(modules)

    if is_whole or record.status == "skipped":
        return Step(cell, "reuse", record=record)
    if not is_kept:
        return Step(cell, "fit", "its model is not kept", record, stale)

    return Step(cell, "measure", ", ".join(stale), record, stale)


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


def _lacks_weights(cell: Cell) -> bool:
    r"""Tells whether its fit would download the pretrained ResNet."""

    from huggingface_hub import try_to_load_from_cache

    is_needed = options_of(cell).get("embedding") == "resnet18"

    return is_needed and try_to_load_from_cache(MODEL, "model.safetensors") is None
