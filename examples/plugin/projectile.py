"""A task of your own: the speed and the angle of a throw, given how far and how long it flew."""

import torch

import benchmarks

LOW, HIGH = torch.tensor([5.0, 0.1]), torch.tensor([30.0, 1.5])


def simulator(parameters):
    speed, angle = parameters.T
    seconds = 2 * speed * angle.sin() / 9.81
    flight = torch.stack((speed * angle.cos() * seconds, seconds), dim=1)

    return flight * (1 + 0.05 * torch.randn_like(flight))


prior = torch.distributions.Uniform(LOW, HIGH)
projectile = benchmarks.Task.from_simulator(prior, simulator, bounds=(LOW, HIGH))
