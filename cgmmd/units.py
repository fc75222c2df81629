r"""The way between a user's arrays and the matrices that methods see."""

from math import inf, prod
from typing import Any

import torch
from torch import Tensor

from cgmmd.arrays import as_tensor, check_finite, in_column_order
from cgmmd.images import Shape, check_layout, is_image
from cgmmd.scaling import Scaler
from cgmmd.support import Support

__all__ = ["PairUnits"]

MAX_CONDITION = 1e4  # in standard units, where networks are still far from overflow


class PairUnits:
    r"""The part of a sampler that knows the shapes, names, scales and bounds of its pairs."""

    device: torch.device
    x_names: list[str] | None

    @property
    def x_features(self) -> int:
        return prod(self.x_shape or ())

    @property
    def y_features(self) -> int:
        return prod(self.y_shape)

    @property
    def image_shape(self) -> Shape | None:
        r"""The shape of y if that is an image, else that of x if that is one."""

        return next(filter(is_image, (self.y_shape, self.x_shape)), None)

    @property
    def _standard_bounds(self) -> Tensor:
        r"""The bounds in standard units, with shape `(2, *y_shape)`."""

        return (
            self.y_scaler.encode(self.support.bounds)
            .nan_to_num(0, inf, -inf)
            .view(2, *self.y_shape)
        )

    def _learn_units(self, x: Tensor | None, y: Tensor, bounds: Any) -> tuple[Tensor, Tensor]:
        r"""Notes the shapes, scales and bounds, and returns the pairs as matrices."""

        self.n_train = len(y)
        self.x_shape: Shape | None = None if x is None else tuple(x.shape[1:])
        self.y_shape: Shape = tuple(y.shape[1:])

        x = y.new_zeros(len(y), 1) if x is None else x.to(y.device)
        check_layout(x, "x")
        check_layout(y, "y")

        self._x_dtype = torch.promote_types(x.dtype, torch.float32)
        self.x_scaler, self.y_scaler = (
            Scaler.fit_channels(t) if is_image(t.shape[1:]) else Scaler.fit(t.reshape(len(t), -1))
            for t in (x, y)
        )
        self.support = Support.fit(bounds, y, self.y_scaler)

        return x.reshape(len(x), -1), y.reshape(len(y), -1)

    def _query(self, x: Any) -> Tensor:
        r"""Returns the conditions of a call of `sample` as a matrix, still in the user's units."""

        if self.x_shape is None:
            if x is not None:
                raise ValueError("This sampler was fitted without x: call sample(n=...).")
            return self.support.walls.new_zeros(1, 1)
        if x is None:
            raise ValueError("This sampler was fitted with conditions, so sample needs x.")

        query = as_tensor(in_column_order(x, self.x_names), "x").detach()
        shape = tuple(query.shape)

        if self.x_features == 1 and prod(shape[1:]) == 1:
            query = query.reshape(-1, 1)
        elif shape[1:] == self.x_shape or shape == self.x_shape:
            query = query.reshape(-1, self.x_features)
        elif query.numel() > 0:
            raise ValueError(
                f"x has the wrong width: its shape is {shape}, but the sampler was fitted on rows "
                f"of shape {self.x_shape or (1,)}."
            )

        check_finite(query, "x")

        return query

    def _encode_query(self, query: Tensor) -> Tensor:
        return self.x_scaler.encode(query.to(self.device)).clamp_(-MAX_CONDITION, MAX_CONDITION)

    def _decode_draws(self, draws: Tensor) -> Tensor:
        draws = self.y_scaler.decode(draws)

        return draws.clamp_(*self.support.bounds) if self.support.is_bounded else draws

    def _given_x(self, x: Tensor) -> Tensor:
        r"""Returns conditions as a user's function expects them: units, shape, type, the CPU."""

        return self.x_scaler.decode(x).to("cpu", self._x_dtype).view(-1, *self.x_shape or ())

    def _given_y(self, y: Tensor) -> Tensor:
        dtype = self.support.bounds.dtype

        return self.y_scaler.decode(y).to("cpu", dtype).view(-1, *self.y_shape)
