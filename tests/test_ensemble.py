"""The ensemble wraps any method, and each draw comes from one member."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import cgmmd
from benchmarks.cells import Cell
from benchmarks.sweep import keys
from cgmmd.networks.blend import Blend, routed
from cgmmd.networks.chain import ChainGenerator
from cgmmd.networks.mixture import MixtureGenerator
from cgmmd.randomness import seeded


@given(st.integers(1, 4), st.integers(1, 6), st.integers(1, 9))
def test_each_draw_is_routed_to_its_member_and_back(members, rows, n):
    def draw(member, own, columns):
        return torch.stack((member + 0 * columns, own[:, None] + 0 * columns, columns), dim=-1)

    choices = torch.randint(members, (rows, n))
    places = torch.meshgrid(torch.arange(rows), torch.arange(n), indexing="ij")

    assert torch.equal(routed(choices, draw), torch.stack((choices, *places), dim=-1))


@pytest.mark.parametrize(("rows", "n"), [(3, 500), (900, 1)])
@torch.no_grad()
def test_routing_gives_the_draws_of_the_fixed_function(rows, n):
    pair = Blend([ChainGenerator(2, 3, 8, 1, 2), MixtureGenerator(2, 3, 8, 1, 2)])
    blend, x = Blend([pair, ChainGenerator(2, 3, 8, 1, 3)]), torch.randn(rows, 2)

    with seeded(0):
        draws = blend.draw(x, n)
    with seeded(0):
        assert torch.allclose(draws, blend(blend._noise(x, n), x), atol=1e-4)


@pytest.mark.parametrize("method", ["regression", "quantile_forest", "snpe", "cgmmd_paper"])
def test_it_wraps_any_method(method):
    for check in ("shapes", "bounds", "saving"):
        cgmmd.testing.run_check(check, "ensemble", method=method)


def test_each_member_makes_its_share_of_the_draws():
    x = torch.randn(200, 2)
    sampler = cgmmd.make("ensemble", method="regression", members=4, options={"steps": 10})
    draws = sampler.fit(x, x[:, 0].square()).sample(x[:1], 8000)
    values, counts = draws.round(decimals=5).unique(return_counts=True)

    assert values.tolist() == pytest.approx(
        sorted(m.sample(x[:1]).item() for m in sampler.members), abs=1e-4
    )
    assert counts.tolist() == pytest.approx([2000] * 4, abs=150)


@pytest.mark.parametrize(("rows", "members"), [(100, 5), (1000, 3), (4999, 1), (5000, 1)])
def test_few_rows_get_more_members(rows, members):
    x = torch.randn(rows, 2)

    assert (
        len(cgmmd.CGMMD(generator="linear").fit(x, x.sum(dim=1) + torch.randn(rows)).members)
        == members
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "oracle"}, "oracle needs conditional"),
        ({"method": "mdm"}, "Did you mean 'mdn'"),
        ({"options": {"stesp": 1}}, "Did you mean 'steps'"),
    ],
)
def test_what_cannot_be_wrapped_is_explained(options, message):
    with pytest.raises(ValueError, match=message):
        cgmmd.make("ensemble", **options)


def test_a_change_to_the_wrapped_method_outdates_a_record(monkeypatch):
    cell = Cell("helix", "ensemble", method_options={"method": "maf"})
    cells, fingerprint = (cell, replace(cell, method_options={})), keys.fingerprint
    before = [keys.sources_of(each) for each in cells]
    monkeypatch.setattr(keys, "fingerprint", lambda m: "new" if "maf" in m else fingerprint(m))

    assert [keys.sources_of(c) == old for c, old in zip(cells, before, strict=True)] == [
        False,
        True,
    ]
