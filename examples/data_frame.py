"""Prediction intervals from a data frame with categories, dates and gaps."""

import numpy as np
import pandas as pd

import cgmmd

rng = np.random.default_rng(0)
days = pd.DataFrame({"day": pd.date_range("2022-01-01", periods=600)})
days["shop"] = rng.choice(["harbour", "station"], len(days))
days["rain"] = np.where(rng.random(len(days)) < 0.1, np.nan, rng.exponential(3, len(days)))
visitors = rng.poisson(20 + 15 * (days.shop == "harbour") * np.exp(-days.rain.fillna(3) / 5))

sampler = cgmmd.make("cgmmd").fit(days, visitors)

ahead = pd.DataFrame({"shop": ["harbour", "station"], "rain": [0.0, None], "day": "2023-08-26"})
low, high = np.quantile(sampler.sample(ahead, n=1000), [0.05, 0.95], axis=1)
print(ahead.assign(low=low, high=high))
