"""One set of defaults holds on laws outside the benchmark, at any size, in bounded memory."""

import subprocess
import sys

import pytest
import torch
from laws import LAWS

import cgmmd
from benchmarks.metrics.c2st import c2st

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("method", ["cgmmd", "mdn"])


@both
@pytest.mark.parametrize("rows", [500, 10_000])
@pytest.mark.parametrize("name", LAWS)
def test_it_removes_most_of_what_tells_the_marginal_law_apart(name, rows, method):
    law = LAWS[name]()
    (x, y), conditions = law.pairs(rows), law.pairs(8, split="held out")[0]
    exact = law.conditional(conditions, 10_000)
    ours, marginal = (
        c2st(exact, cgmmd.make(m).fit(x, y, law.bounds).sample(conditions, 10_000), 1000).mean()
        for m in (method, "marginal")
    )
    print(f"\n{name}, {rows} rows, {method}: {ours:.3f}, marginal {marginal:.3f}")

    assert ours - 0.5 < (marginal - 0.5) * (0.85 if rows == 500 else 0.35)


@both
def test_an_amount_that_is_rarely_not_zero_keeps_its_share(method):
    x, claimed = torch.rand(4000), torch.arange(4000) < 200
    sampler = cgmmd.make(method).fit(x, claimed * (3 + torch.randn(4000) / 2).exp(), (0, None))

    assert (sampler.sample(x, 10) > 3).float().mean() == pytest.approx(0.05, rel=0.3)


MEMORY = """
import resource, sys, numpy as np, cgmmd
def megabytes():  # unlike ru_maxrss, this peak is not inherited from the parent
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
rng = np.random.default_rng(0)
sampler, rows = cgmmd.make(sys.argv[1], steps=150), int(sys.argv[2])
x = rng.standard_t(3, (rows, int(sys.argv[3])))
sampler.fit(x, x[:, :2] + rng.normal(size=(rows, 2)))
"""


def megabytes(script, *arguments):
    command = [sys.executable, "-c", MEMORY + script, *map(str, arguments)]
    found = float(subprocess.run(command, check=True, capture_output=True).stdout)
    print(f"\n{arguments}: {found:.0f} MB")

    return found


@both
@pytest.mark.skipif(sys.platform != "linux", reason="Peak memory has other units elsewhere.")
class TestMemory:
    def test_a_million_pairs(self, method):
        assert megabytes("print(megabytes())", method, 1_000_000, 20) < 2000

    @pytest.mark.parametrize("conditions", [1, 10_000_000])
    def test_ten_million_draws(self, method, conditions):
        script = f"""
query = rng.normal(size=({conditions}, 2))
before = int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize() / 2**20
draws = sampler.sample(query, 10_000_000 // len(query))
print(megabytes() - before - draws.nbytes / 2**20)
"""
        assert megabytes(script, method, 2000, 2) < 300
