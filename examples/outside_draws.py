"""Scores draws that were made elsewhere, such as in R or JAX."""

import numpy as np

import benchmarks

rng = np.random.default_rng(0)
x = rng.normal(size=1000)
y = x + rng.normal(size=1000)

for name, deviation in (("right", 1.0), ("too narrow", 0.4)):
    draws = x[:, None] + deviation * rng.normal(size=(1000, 50))  # 50 at each row
    scores = benchmarks.score(x, y, draws).set_index("metric").value
    print(name, scores[["crps", "coverage_90", "joint_c2st"]].round(3).to_dict())
