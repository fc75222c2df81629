"""Ranks methods on a simulator that sometimes fails."""

import numpy as np
import pandas as pd
from scipy import stats

import benchmarks


def simulator(rates):
    waits = np.random.exponential(1 / rates.numpy(), (len(rates), 5))

    return np.where(waits < 20, waits, np.nan)  # the clock runs out


task = benchmarks.Task.from_simulator(stats.uniform(0.2, 3), simulator, bounds=(0.2, 3.2))
scores = pd.concat(benchmarks.evaluate(m, task, n_train=1000) for m in ("mdn", "marginal"))

print(scores.pivot(index="metric", columns="method", values="value").loc[["crps", "coverage_90"]])
print(f"{task.failures} of {task.simulations} simulations failed.")
