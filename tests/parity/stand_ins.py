"""Draws of known quality, for comparing our C2ST with sbibm's."""

import hashlib

import numpy as np
import sbibm
import torch
from sbibm.metrics import c2st as sbibm_c2st
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

# The components of the mixture fitted to each of the ten reference posteriors, and the
# factor by which its draws are spread about their component's mean.
CASES = {
    ("two_moons", "good"): [(16, 1.0)] * 10,
    ("two_moons", "middling"): [(4, 1.5)] * 10,
    ("two_moons", "bad"): [(2, 2.0)] * 10,
    ("slcp", "mixed"): [(k, s) for k in (32, 4) for s in (1.0, 1.2, 1.5, 2.0, 3.0)],
    ("bernoulli_glm", "mixed"): [
        (1, s) for s in (1.0, 1.05, 1.1, 1.15, 1.2, 1.3, 1.4, 1.5, 1.75, 2.0)
    ],
}


def mixture_draws(reference, components, spread):
    with threadpool_limits(1):
        mixture = GaussianMixture(components, random_state=0).fit(reference.double().numpy())
        draws, labels = mixture.sample(len(reference))
    draws = mixture.means_[labels] + spread * (draws - mixture.means_[labels])
    return torch.from_numpy(np.random.default_rng(0).permutation(draws)).float()


def references_and_draws(task, quality):
    """Two tensors of shape (10 observations, 10,000 draws, p)."""
    task_data = sbibm.get_task(task)
    references = [task_data.get_reference_posterior_samples(i + 1) for i in range(10)]
    draws = [mixture_draws(r, *c) for r, c in zip(references, CASES[task, quality], strict=True)]
    return torch.stack(references), torch.stack(draws)


def remembered_sbibm_c2st(reference, draws, folder):
    """sbibm's score. It is seeded and takes minutes, so it is kept under a hash of its input."""
    key = hashlib.sha256(reference.numpy().tobytes() + draws.numpy().tobytes()).hexdigest()
    if not (folder / key).exists():
        with threadpool_limits(1):
            (folder / key).write_text(str(sbibm_c2st(reference, draws).item()))
    return float((folder / key).read_text())
