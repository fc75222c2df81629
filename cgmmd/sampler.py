r"""The interface that every conditional sampler shares."""

import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import TYPE_CHECKING, Any, ClassVar, Self

import torch
from torch import Tensor, nn

from cgmmd.data.encoding import Encoding, Pairs
from cgmmd.data.images import OutOfReach, Pixels, Shape, is_image
from cgmmd.data.layout import Kinds
from cgmmd.data.quantiles import quantiles
from cgmmd.data.support import Support
from cgmmd.data.targets import TargetUnits
from cgmmd.devices import clock, in_float32, on_one_thread, resolve_device
from cgmmd.drawing import Drawing
from cgmmd.names import PRESETS, check_name, registered_name
from cgmmd.networks.trunk import TrunkGenerator
from cgmmd.options import Absent, Count, Options, checked, is_plain, options_for
from cgmmd.randomness import Initialisation, Stream, derive_seed, normal, seeded, seeded_locally
from cgmmd.storage.encodings import pack, unpack
from cgmmd.storage.files import digest, load_weights, prefixed, with_prefix, write_model
from cgmmd.summarising import SequencePairs, summary_of
from cgmmd.training.checkpoint import Checkpoint
from cgmmd.training.loop import TrainingOptions
from cgmmd.training.replay import Replay
from cgmmd.training.summary import SummaryTraining

if TYPE_CHECKING:
    import pandas as pd

    from cgmmd.tables.schema import Schema

__all__ = ["Sampler"]

CHUNK_SIZES = {"cpu": 4096, "cuda": 2**17}
CHUNK_VALUES = {"cpu": 2**17, "cuda": 2**21}  # of images, whose networks are far wider
SMALL_LAYER = 2**16  # values in a batch
PIXEL_JITTER = 0.05  # in standard units: about 4 grey levels of 255


class Sampler(ABC):
    r"""A method that learns the law of :math:`Y \mid X` from pairs, and draws from it.

    This class checks, encodes, seeds, bounds, chunks and saves. A subclass writes
    :meth:`_train` and :meth:`_draw`, which see float32 matrices in standard units on
    `self.device`, and may use the global random generators. To be saved, it also writes
    :meth:`_build`, and keeps all that it learns in `self.network`. Images come flat, and
    `self.x_shape` and `self.y_shape` hold their shapes.

    Arguments:
        seed: The seed of training, and of draws that are given none. `None` picks one.
        device: `"cpu"`, `"cuda"`, `"cuda:N"` or `"auto"`.
        preset: The training budget: `"smoke"`, `"cpu"` or `"full"`.
        options: Values for the dataclass that annotates `options`. They override the preset.

    Attributes:
        label: What tables say of the method, where its name is not enough.
        tuning: How its defaults were chosen, for tables to say. A subclass does not inherit this.
        presets: The options that each preset changes.
        needs: The options that only a task can fill in, such as `"simulator"`.
        exempt: The quality checks of :mod:`cgmmd.testing` that cannot apply, with reasons.
        has_own_generator: Whether all its random numbers come from :mod:`cgmmd.randomness`, so
            that the global generators are left alone. A subclass does not inherit this.
        target_units: What it sees of y: see :class:`cgmmd.data.targets.Targets`.
        fits_density: Whether it needs y to have a density, which pixels get from a little noise.
        takes_atoms: Whether it gets whole targets without the noise that gives them a density.
        image_limit: The most values in an image that it can take, and why.
        is_static: Whether a training step and a draw have fixed shapes and never wait for the
            device, so that a GPU can replay them as CUDA graphs.
        respects_walls: Whether no draw passes `self.support.walls`, so that none is checked.
        network_calls: The passes through a network that one draw takes.
        encoding: The maps between the user's values and standard units, once it is fitted.
    """

    label: ClassVar[str] = ""
    tuning: ClassVar[str] = ""
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    needs: ClassVar[tuple[str, ...]] = ()
    exempt: ClassVar[Mapping[str, str]] = {}
    has_own_generator: ClassVar[bool] = False
    target_units: ClassVar[TargetUnits] = "encoded"
    fits_density: ClassVar[bool] = False
    takes_atoms: ClassVar[bool] = False
    image_limit: ClassVar[tuple[int, str] | None] = None

    options: Options
    encoding: Encoding
    network: nn.Module
    is_static: bool = False
    respects_walls: bool = False
    network_calls: float = 1
    _validation_rows = 0  # the last rows, if another stage has chosen which are held out
    _borrowed_seconds = 0.0  # of an earlier fit that this one builds on

    def __init__(
        self,
        *,
        seed: int | None = 0,
        device: str | torch.device = "cpu",
        preset: str = "cpu",
        **options: Any,
    ) -> None:
        check_name(preset, PRESETS, "preset")

        self.seed = secrets.randbits(63) if seed is None else checked(seed, int, "seed")
        self.device = resolve_device(device)
        self.preset, self._chosen = preset, options
        self.options = self._options_over({})
        self.fitted = False

    @abstractmethod
    def _train(self, x: Tensor, y: Tensor) -> None:
        r"""Learns from conditions with shape :math:`(N, d)` and targets :math:`(N, p)`."""

    @abstractmethod
    def _draw(self, x: Tensor, n: int) -> Tensor:
        r"""Returns draws with shape :math:`(B, n, p)` for conditions :math:`(B, d)`."""

    def _build(self) -> nn.Module:
        r"""Returns an untrained network for `self.x_features` and `self.y_features`."""

        raise NotImplementedError(f"{type(self).__name__} cannot be saved: it has no _build.")

    def _image_options(self) -> dict[str, Any]:
        r"""Returns the defaults that differ when x or y are images, given their shapes."""

        return {}

    def _vector_options(self) -> dict[str, Any]:
        r"""Returns the defaults for vectors that depend on `self.n_train` or on the shapes."""

        return {}

    def _reads_batches(self) -> bool:
        r"""Tells whether :meth:`_train` takes images as :class:`cgmmd.data.images.Pixels`."""

        return False

    @classmethod
    def teacher_of(cls, options: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
        r"""Returns the name and the options of a method whose fit the option `teacher` takes."""

        return None

    @classmethod
    def wrapped(cls, options: Mapping[str, Any]) -> tuple[str, ...]:
        r"""Returns the names of the methods that its options make this one run."""

        return ()

    @classmethod
    def can_save(cls) -> bool:
        return cls._build is not Sampler._build

    @property
    def x_shape(self) -> Shape | None:
        return self.encoding.x.shape

    @property
    def y_shape(self) -> Shape:
        return self.encoding.y.layout.shape

    @property
    def image_shape(self) -> Shape | None:
        return self.encoding.image_shape

    @property
    def x_features(self) -> int:
        return self.encoding.x.features

    @property
    def y_features(self) -> int:
        return self.encoding.y.features

    @property
    def n_train(self) -> int:
        return self.encoding.rows

    @property
    def support(self) -> Support:
        return self.encoding.y.support

    @property
    def parameter_count(self) -> int:
        networks = getattr(self, "network", None), self.fitted and self.encoding.x.summary

        return sum(p.numel() for n in networks if isinstance(n, nn.Module) for p in n.parameters())

    @torch.inference_mode(False)
    def fit(
        self,
        x: Any,
        y: Any,
        bounds: Any = None,
        *,
        kinds: Kinds = None,
        schema: "Schema | None" = None,
        checkpoint: str | os.PathLike | None = None,
        progress: bool = False,
    ) -> Self:
        r"""Learns from pairs, starting afresh. If that fails, an earlier fit is kept.

        Arguments:
            x: The conditions, with shape :math:`(N, *)`, or `None` for a law without any.
                A data frame may also hold categories, booleans, dates and gaps. With the option
                `summary`, a list may hold arrays of unequal lengths.
            y: The targets, with shape :math:`(N, *)`. Images have the shape :math:`(N, C, H, W)`.
                They may be labels. In a data frame or a series, rows with a gap are dropped.
            bounds: The support of y as `(low, high)`: numbers, arrays or `None`.
            kinds: What targets are, in place of what they show: `"real"`, `"integer"`,
                `"positive"`, `"levels"` or `"labels"`, for all or by name or position.
            schema: How the file of x was spelt, if :func:`cgmmd.tables.pairs.read_pairs` read it.
            checkpoint: A file through which a stopped training resumes. It is removed at the end.
            progress: Whether to show progress on the standard error stream.
        """

        before = dict(vars(self))

        try:
            has_summary = summary_of(self.options) is not None
            series = SequencePairs.of(x, y, kinds, self.device, schema) if has_summary else None
            pairs = series.pairs if series else Pairs.of(x, y, kinds, self.device, schema)
            start, self.progress, self._validation_rows = clock(self.device), progress, 0

            with in_float32(self.device), torch.enable_grad():
                self._configure(Encoding.fit(pairs, bounds, kinds, self.target_units))

                fit = type(self).__name__, self.seed, self.preset, sorted(self._chosen)
                data = pairs.x, pairs.y, series and vars(series.x), pack(self.encoding)
                key = digest(fit, self._plain_options(), *data) if checkpoint else ""
                self.checkpoint = Checkpoint(checkpoint, key)
                threads = on_one_thread() if self._has_small_steps else nullcontext()

                with self._seeded_generators(derive_seed(self.seed, "fit")), threads:
                    if series:
                        self._train_with_summary(series)
                    else:
                        self._train(*self._training_pairs(pairs.x, pairs.y))
        except BaseException:
            self.__dict__ = before
            raise

        earlier = self.checkpoint.earlier_seconds + self._borrowed_seconds
        self.fit_seconds = clock(self.device) - start + earlier
        self.checkpoint.discard()
        self._finish(stream=0)

        return self

    def sample(
        self, x: Any = None, n: int = 1, seed: int | None = None, *, chunk_size: int | None = None
    ) -> Any:
        r"""Draws targets for each condition.

        Arguments:
            x: The conditions, with shape :math:`(B, *)`, or a single one with shape :math:`(*)`.
            n: The number of draws for each condition.
            seed: The seed of these draws. `None` advances the sampler's own stream.
            chunk_size: The most draws to make at once: by default thousands, or fewer images.

        Returns:
            The draws, with shape `(B, n, *y.shape[1:])`: a tensor on the device of x if x is a
            tensor, else an array. A sampler fitted without x returns `(n, *y.shape[1:])`, as the
            kind of array that y was. If y held text, they are an array of objects.
        """

        chunk_size = chunk_size if chunk_size is None else checked(chunk_size, Count, "chunk")
        draws = self._sample(self._query(x), n, seed, chunk_size)

        return self.encoding.y.layout.as_array(draws, x)

    def sample_frame(self, x: Any = None, n: int = 1, seed: int | None = None) -> "pd.DataFrame":
        r"""Returns the draws of :meth:`sample` as a data frame.

        Its columns are `row` and `draw`, which count from 0, and each target with its own type.
        """

        draws = self._sample(self._query(x), n, seed)

        return self.encoding.y.layout.as_frame(draws)

    def quantiles(
        self, x: Any, levels: Sequence[float], seed: int | None = None, *, n: int = 1000
    ) -> Any:
        r"""Returns quantiles of each target, with shape `(B, len(levels), *y.shape[1:])`.

        Each is one of `n` draws, whose seed comes from `seed` and the row's own values. So it does
        not depend on the other rows, or on earlier calls. Labels without an order get `None`.
        """

        found = self._quantiles_at(self._query(x, row_by_row=True), levels, seed, n)

        return self.encoding.y.layout.as_array(found, x)

    def save(self, path: str | os.PathLike) -> None:
        r"""Writes one safetensors file, which :func:`cgmmd.load` reads."""

        self._check_fitted("save")

        if not self.can_save():
            self._build()

        plain, (encoding, tensors) = self._plain_options(), pack(self.encoding)
        header = {
            "method": registered_name(type(self)),
            "class": type(self).__name__,
            "seed": self.seed,
            "preset": self.preset,
            "options": plain,
            "chosen": list(self._chosen),
            "objects": [name for name in self.options.as_dict() if name not in plain],
            "structure": self._structure(),
            "encoding": encoding,
            "fit_seconds": self.fit_seconds,
            "stream": self._stream.position,
        }
        write_model(path, header, tensors | prefixed("network", self.network.state_dict()))

    @classmethod
    def _restored(
        cls, header: Mapping[str, Any], tensors: Mapping[str, Tensor], device: Any, objects: Any
    ) -> Self:
        r"""Inverts :meth:`save`, given the options that were functions or modules."""

        absent = {name: Absent(name) for name in header["objects"]}
        self = cls(seed=header["seed"], device=device, **{**header["options"], **absent, **objects})
        tensors = {name: tensor.to(self.device) for name, tensor in tensors.items()}

        # A later fit must derive afresh the options that this one derived from its data.
        self._chosen = {n: v for n, v in self._chosen.items() if n in {*header["chosen"], *objects}}
        self.preset, self.fit_seconds = header["preset"], header["fit_seconds"]
        self.encoding = unpack(header["encoding"], tensors, summary_of(self.options))
        self._restore(header.get("structure"))

        with self._seeded_generators(0), in_float32(self.device):
            self.network = self._new_network()

        load_weights(self.network, with_prefix("network", tensors))
        self._finish(header["stream"])

        return self

    def _configure(self, encoding: Encoding) -> None:
        r"""Takes the encoding of a fit, and the defaults that follow from it."""

        self.encoding = encoding
        defaults = self._image_options() if self.image_shape else self._vector_options()
        self.options = self._options_over(defaults)

    def _train_with_summary(self, series: SequencePairs) -> None:
        r"""Trains the summary, and then the method on its outputs. Both hold out the same rows."""

        share = getattr(self.options, "validation", TrainingOptions.validation)
        series, self._validation_rows = series.held_out_last(share)
        summary, y = series.new_summary(summary_of(self.options)), series.pairs.y

        SummaryTraining(self._summary_losses, self.preset, self.checkpoint, self.progress).run(
            summary, series.encoded(summary), y, self.encoding.y, self._validation_rows
        )

        summaries = series.summaries(summary)
        self._configure(replace(self.encoding, x=series.conditions(summary, summaries)))
        self._train(*self._training_pairs(summaries, y))

    def _summary_losses(self, generator: TrunkGenerator, x: Tensor, y: Tensor) -> Tensor:
        r"""Returns the losses :math:`(B,)` that train a summary, of a generator given it."""

        return -generator.log_prob(x, y)

    def _structure(self) -> Any:
        r"""Returns, as JSON, what training decided and :meth:`_build` must know again."""

        return None

    def _restore(self, structure: Any) -> None:  # noqa: B027
        r"""Takes what :meth:`_structure` returned, before :meth:`_build` is called."""

    def _training_pairs(self, x: Any, y: Any) -> tuple[Any, Any]:
        r"""Returns the arguments of :meth:`_train`, for pairs in the user's units."""

        def encoded(rows: Tensor, shape: Shape | None, encode: Callable, size: int) -> Any:
            if is_image(shape) and self._reads_batches():
                return Pixels(rows, encode, torch.arange(len(rows), device=rows.device))
            if is_image(shape) and self.image_limit and rows.shape[1] > self.image_limit[0]:
                raise OutOfReach(
                    f"{type(self).__name__} takes images of at most {self.image_limit[0]:,} "
                    f"values, but these have {rows.shape[1]:,}. {self.image_limit[1]}"
                )

            return torch.cat([encode(part) for part in rows.split(size)])

        targets, size = self.encoding.y, self._chunk_size
        of_y = partial(targets.encode, dither=not self.takes_atoms)
        x = encoded(x, self.x_shape, self.encoding.x.encode, size)
        y = encoded(y, self.y_shape, of_y, size if is_image(self.y_shape) else self.n_train)

        # A constant has no density. Noise stands in for it, and decodes to the constant.
        if isinstance(y, Tensor) and self.target_units == "encoded":
            constant = targets.scaler.constant
            y[:, constant] = normal(len(y), int(constant.sum()), device=y.device)
        if self.fits_density and is_image(self.y_shape):
            y += PIXEL_JITTER * normal(*y.shape, device=y.device)

        return x, y

    def _query(self, x: Any, row_by_row: bool = False) -> Tensor:
        self._check_fitted("drawing")

        return self.encoding.x.query(x, row_by_row)

    def _sample(
        self, query: Tensor, n: int, seed: int | None, chunk_size: int | None = None
    ) -> Tensor:
        r"""Returns draws :math:`(B, n, p)` in the user's units, for the result of `_query`."""

        n = checked(n, Count, "number of draws n")
        seed = seed if seed is None else derive_seed(checked(seed, int, "seed"), "sample")
        draws = self._seeded_draws(
            query, n, next(self._stream) if seed is None else seed, chunk_size
        )
        self.encoding.y.notice_bounds(draws)

        return draws

    def _quantiles_at(self, query: Tensor, levels: Any, seed: int | None, n: int) -> Tensor:
        seed = self.seed if seed is None else checked(seed, int, "seed")
        n = checked(n, Count, "number of draws n")

        return quantiles(self._sample_each, self.encoding.y, query, levels, n, seed)

    def _sample_each(self, query: Tensor, n: int, seeds: Sequence[int]) -> Tensor:
        r"""Returns draws :math:`(B, n, p)` that depend only on their own row and its seed."""

        return torch.cat(list(map(self._seeded_draws, query.split(1), repeat(n), seeds)))

    def _seeded_draws(
        self, query: Tensor, n: int, seed: int, chunk_size: int | None = None
    ) -> Tensor:
        with self._seeded_generators(seed), in_float32(self.device), torch.no_grad():
            return self._make_drawing().in_chunks(query, n, chunk_size or self._chunk(n))

    def _make_drawing(self) -> Drawing:
        replay = self._replay if self.fitted and self.is_static else None

        return Drawing(type(self).__name__, self._draw, self.encoding, self.respects_walls, replay)

    def _changed_options(self) -> set[str]:
        r"""Returns the names of the options that were given, and differ from their defaults."""

        return {n for n, v in self._chosen.items() if v != getattr(type(self.options), n, None)}

    def _refuse_unused(self, names: Iterable[str], reason: str) -> None:
        if unused := sorted(self._changed_options() & set(names)):
            raise ValueError(f"{' and '.join(unused)} would have no effect: {reason}.")

    def _seeded_generators(self, seed: int) -> AbstractContextManager[None]:
        return (seeded if self._runs_others_code else seeded_locally)(seed, self.device)

    @property
    def _runs_others_code(self) -> bool:
        has_module = isinstance(summary_of(self.options), nn.Module)

        return has_module or not vars(type(self)).get("has_own_generator")

    @property
    def _has_small_steps(self) -> bool:
        options = self.options.as_dict()
        rows, width = options.get("batch_size"), options.get("width")

        if self.image_shape or any(isinstance(value, nn.Module) for value in options.values()):
            return False
        if not (isinstance(rows, int) and isinstance(width, int)):
            return False

        return rows * max(width, self.x_features, self.y_features) <= SMALL_LAYER

    def _new_network(self) -> Any:
        with Initialisation():
            return self._build().to(self.device)

    def _options_over(self, defaults: Mapping[str, Any]) -> Any:
        preset = self.presets.get(self.preset, {})

        return options_for(type(self), {**preset, **defaults, **self._chosen})

    @property
    def _chunk_size(self) -> int:
        kind, values = self.device.type, max(self.x_features, self.y_features)

        if self.image_shape is None:
            return CHUNK_SIZES[kind]

        return min(CHUNK_SIZES["cpu"], 1 + CHUNK_VALUES[kind] // values)

    def _chunk(self, n: int) -> int:
        r"""Returns how many draws to make at once, when each condition gets `n`."""

        return self._chunk_size

    def _needed(self, name: str) -> Any:
        r"""Returns an option of `needs`, or says how to supply it."""

        value = getattr(self.options, name)

        if value is None:
            raise ValueError(f"{type(self).__name__} needs the option {name!r}, from the task.")

        return value() if isinstance(value, Absent) else value

    def _plain_options(self) -> dict[str, Any]:
        return {name: v for name, v in self.options.as_dict().items() if is_plain(v)}

    def _finish(self, stream: int) -> None:
        if hasattr(self, "network"):
            self.network.eval()

        self._stream, self._replay, self.fitted = Stream(self.seed, stream), Replay(), True

    def _check_fitted(self, action: str) -> None:
        if not self.fitted:
            raise RuntimeError(f"This {type(self).__name__} is not fitted: fit before {action}.")
