import pytest
import torch

from cgmmd.devices import clock, resolve_device


@pytest.fixture(scope="session")
def device():
    return resolve_device("auto")


@pytest.fixture
def timed(benchmark, device):
    """Times work in a group of peers: pytest-benchmark prints each median's ratio to the best."""

    def run(group, work, rounds=5, warm_up=None):
        def finished():
            work()
            clock(device)

        warm_up = (3 if device.type == "cuda" else 1) if warm_up is None else warm_up
        benchmark.group = f"{group}, on {device.type}"
        benchmark.extra_info["threads"] = torch.get_num_threads()
        benchmark.pedantic(finished, rounds=rounds, warmup_rounds=warm_up)

    return run


def pytest_configure(config):
    config.option.benchmark_columns = ["median", "iqr", "rounds"]
    config.option.benchmark_name = "short"
