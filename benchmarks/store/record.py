r"""One cell's result."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, FiniteFloat, StrictInt

from benchmarks.cells import IDENTITY, Setting, legible

__all__ = ["RECORD_FORMAT", "Hardware", "Measured", "Record"]

RECORD_FORMAT = 1

Text = Annotated[str, BeforeValidator(lambda v: legible(v) if isinstance(v, str) else v)]


class Hardware(BaseModel, frozen=True, extra="allow"):
    processor: str = ""
    cores: int | None = None
    threads: int | None = None
    gpu: str | None = None

    @property
    def machine(self) -> tuple[Any, ...]:
        return self.processor, self.cores, self.gpu


class Measured(BaseModel, frozen=True):
    r"""The hash of all that shaped one module's scores and details, and their names."""

    key: str
    entries: list[str]


class Record(BaseModel, frozen=True, extra="allow"):
    r"""The first fields are those of its :class:`benchmarks.cells.Cell`.

    Arguments:
        beside: Where it was read from, if it is only shown beside a folder's own.
        status: Whether the cell has scores. If not, `reason` says why.
        failure: Why a later attempt to measure the same model failed.
        log: The output of a failed cell, within the folder of results.
        task_version: The version of the task, or 0 if it declares none.
        metric_versions: That of each score. One that is missing has version 0.
        source: A hash of the method's code, and of the task's version or else its code.
        exam_source: A hash of the task's code, which stands in for a version of 0.
        host: A hash of the machine's name.
        label: What tables say of the method.
        tuning: How the method's defaults were chosen.
        under_load: Whether it was fitted beside other cells.
        fitted_elsewhere: Whether its model was fitted on another device.
        data: A hash of this seed's pairs, unless they follow from a built-in task's code.
        dataset: A hash of the user's table.
        model_key: The hash of all that shaped the model.
        measured: What each module of metrics gave.
    """

    format: int = RECORD_FORMAT
    task: Text
    task_variant: Text
    method: Text
    method_variant: Text
    preset: str
    n_train: int
    seed: int
    device: str
    title: Text = ""
    beside: Text = ""

    status: Literal["ok", "skipped", "failed"]
    reason: Text = ""
    failure: Text = ""
    log: Text = ""
    scores: dict[str, StrictInt | FiniteFloat]
    details: dict[str, Any]

    task_version: int = 0
    metric_versions: dict[str, int] = {}
    source: str
    exam_source: str

    created: str
    command: Text = ""
    versions: dict[str, str] = {}
    commit: str | None = None
    hardware: Hardware = Hardware()
    host: str = ""

    label: Text = ""
    tuning: Text = ""
    options: dict[str, Any] = {}
    task_options: dict[str, Any] = {}
    under_load: bool = False
    fitted_elsewhere: bool = False

    data: str = ""
    dataset: str = ""
    model_key: str = ""
    measured: dict[str, Measured] = {}

    @property
    def identity(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in IDENTITY}

    @property
    def setting(self) -> Setting:
        return Setting.of(self.identity)

    @property
    def exam(self) -> str:
        r"""What records must share, besides their setting, to be compared."""

        return f"version-{self.task_version}" if self.task_version else self.exam_source[:8]

    def hardware_of(self, metric: str) -> Hardware:
        r"""Returns where a time was taken: draws may be timed again on another machine."""

        timing = self.details.get("timing", {}) if metric != "fit_seconds" else {}

        return self.hardware.model_copy(update=timing)

    def changed(self, **fields: Any) -> "Record":
        return Record.model_validate(self.model_dump(exclude_unset=True) | fields)
