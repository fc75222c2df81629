"""The models that release 0.1.0 stored here, and what each was asked.

Running this file with that release, on Python 3.11 and torch 2.13, wrote `models` and `draws.json`.
They must never be written again. Nor must `results` and `baseline`, which hold that release's
records of `marginal` and `oracle` on `mirror`, with four seeds.
"""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch

import cgmmd

HERE = Path(__file__).parent
RNG = np.random.default_rng(0)

X = RNG.normal(size=(300, 2))
Y = np.c_[np.tanh(X[:, 0] + 0.3 * RNG.normal(size=300)), RNG.poisson(np.exp(X[:, 1] / 2))]
AMOUNTS = (RNG.random(300) < 0.4) * np.exp(3 * RNG.normal(size=300))
IMAGES = RNG.integers(256, size=(40, 1, 8, 8), dtype=np.uint8)
TABLE = pd.DataFrame({
    "shop": RNG.choice(["port", "hill", "mall"], 300),
    "day": pd.date_range("2022-01-01", periods=300, freq="3D"),
    "rain": np.where(X[:, 0] > 1, np.nan, X[:, 1]),
})  # fmt: skip


class Case(NamedTuple):
    method: str
    options: dict[str, Any]
    x: Any = X
    y: Any = Y
    bounds: Any = ([-1, None], [1, None])
    objects: dict[str, Any] = {}  # noqa: RUF012

    @property
    def query(self):
        if self.x is None:
            return None

        return self.objects.get("observation", self.x[:3])


def conditional(x, n):
    return torch.stack((x[:, :1].tanh() * torch.rand(len(x), n), torch.rand(len(x), n) * 3), dim=-1)


SMALL = {"width": 8, "depth": 1}
MIXTURE = {**SMALL, "components": 2}
SIMULATION = {
    "prior": torch.distributions.Normal(torch.zeros(2), torch.ones(2)),
    "simulator": lambda y: y + torch.randn_like(y),
    "observation": X[:1],
}
CASES = {
    "cgmmd": Case("cgmmd", {**MIXTURE, "members": 1}),
    "cgmmd_paper": Case("cgmmd_paper", SMALL),
    "diffusion": Case("diffusion", SMALL),
    "distilled_diffusion": Case("distilled_diffusion", SMALL),
    "engression": Case("engression", {"width": 8, "layers": 2}),
    "fmpe": Case("fmpe", {"width": 8, "layers": 1}),
    "gcds": Case("gcds", SMALL),
    "maf": Case("maf", {**SMALL, "layers": 2}),
    "marginal": Case("marginal", {}),
    "mdn": Case("mdn", {**MIXTURE, "members": 1}),
    "npe_nsf": Case("npe_nsf", {"width": 8, "layers": 2}),
    "oracle": Case("oracle", {}, objects={"conditional": conditional}),
    "quantile_forest": Case("quantile_forest", {"trees": 3, "leaf_size": 10}),
    "regression": Case("regression", SMALL),
    "snpe": Case("snpe", {"width": 8, "layers": 2}),
    "snpe_sequential": Case(
        "snpe_sequential", {"width": 8, "layers": 2}, y=X[::-1], bounds=None, objects=SIMULATION
    ),
    "wgan": Case("wgan", SMALL),
    "wgr": Case("wgr", SMALL),
    "committee-on-a-table": Case(
        "cgmmd", MIXTURE, TABLE, pd.DataFrame(Y, columns=["a", "b"]), None
    ),
    "amounts": Case("mdn", MIXTURE, y=AMOUNTS, bounds=(0, None)),
    "counts-without-x": Case("cgmmd", {**MIXTURE, "members": 1}, None, Y[:, 1].astype(int), None),
    "cgmmd-on-images": Case("cgmmd", SMALL, IMAGES[::-1], IMAGES, None),
    "diffusion-on-images": Case("diffusion", SMALL, X[:40], IMAGES, (0, 255)),
    "marginal-on-images": Case("marginal", {}, X[:40], IMAGES, None),
}

if __name__ == "__main__":
    torch.set_num_threads(1)
    draws = {}

    for name, case in CASES.items():
        sampler = cgmmd.make(case.method, preset="smoke", **case.options, **case.objects)
        sampler.fit(case.x, case.y, case.bounds).save(HERE / "models" / f"{name}.safetensors")
        n = 1 if "images" in name else 8
        found = {str(seed): sampler.sample(case.query, n, seed) for seed in (0, None)}
        draws[name] = {"dtype": str(found["0"].dtype)} | {
            seed: np.float64(np.char.mod("%.7g", values)).tolist() for seed, values in found.items()
        }

    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(found)}" for name, found in draws.items())
    (HERE / "draws.json").write_text(f"{{\n{lines}\n}}\n")
