"""Samplers on images: shapes, types, bounds, the kernel, and the diffusion pair."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter
from sklearn.decomposition import PCA

import cgmmd
from baselines.diffusion import Diffusion, fewest_steps
from benchmarks.metrics.calibration import spread_ratio
from cgmmd.data.images import OutOfReach
from cgmmd.data.scaling import Scaler
from cgmmd.losses.embedding import principal_components
from cgmmd.losses.groups import fellows, group_loss
from cgmmd.losses.kernels import patchwise
from cgmmd.networks.patches import Patches, PatchLeastSquares

OWN_NETWORKS = ["cgmmd", "cgmmd_paper", "diffusion", "distilled_diffusion", "regression", "wgr"]


def pictures(*shape):
    return (300 * torch.rand(shape) - 20).clamp(0, 255).byte()


def smoke(method, x, y, **options):
    return cgmmd.make(method, preset="smoke", **options).fit(x, y)


@given(*[st.integers(1, 9)] * 3, st.integers(1, 4), st.integers(1, 3))
def test_patches_join_to_the_image_they_were_cut_from(channels, height, width, side, multiple):
    patches, images = (
        Patches((channels, height, width), side, multiple),
        torch.randn(2, channels * height * width),
    )
    cut = patches.cut(images)

    assert cut.shape == (2, patches.channels, *patches.grid)
    assert torch.equal(patches.join(cut), images)


def test_the_start_is_the_wiener_filter_of_white_noise():
    patches, y = Patches((2, 8, 8), 4), torch.randn(4000, 128)
    start, x = PatchLeastSquares((2, 8, 8), patches), y + 2 * torch.randn(4000, 128)
    start.start_from(x, y)

    assert (patches.join(start(x)) - x / 5).std() < 0.06
    assert torch.allclose(start.scale, torch.tensor(0.8**0.5), atol=0.03)


def test_the_patch_kernel_is_its_formula():
    a, b = torch.randn(2, 3, 16, 32, dtype=torch.float64)
    difference = (a - b).numpy()
    edges = difference - uniform_filter(difference, (1, 3, 3), mode="constant")

    def squares(image, s):
        corners = [(i, j) for i in range(0, 16, s) for j in range(0, 32, s)]
        return np.array([(image[:, i : i + s, j : j + s] ** 2).mean() for i, j in corners])

    terms = (6, difference, 32), (1, difference, 4), (1, difference, 16), (4, edges, 4)
    expected = sum(weight * np.sqrt(squares(image, s)).mean() for weight, image, s in terms)
    expected += 0.3 * np.log(squares(difference, 4) + 0.2**2).mean()

    assert float(patchwise(a.flatten(), b.flatten(), a.shape, 0.2)) == pytest.approx(
        -expected, 1e-4
    )


def test_the_patch_kernel_is_conditionally_positive_definite():
    images, centering = torch.randn(20, 70, dtype=torch.float64), np.eye(20) - 1 / 20
    gram = patchwise(images[:, None], images, (2, 5, 7), 0.2).numpy()

    assert np.linalg.eigvalsh(centering @ gram @ centering).min() > -1e-9


def test_the_loss_of_groups_is_the_naive_loop():
    z, y = (torch.randn(2, n, 2, 4, 4, dtype=torch.float64) for n in (3, 5))

    def kernel(a, b):
        tilings = (
            [(a - b)[:, i : i + s, j : j + s] for i in range(0, 4, s) for j in range(0, 4, s)]
            for s in (4, 2, 1)
        )
        return sum(
            np.mean([-np.log(float(t.square().mean()) + 0.04) for t in ts]) for ts in tilings
        )

    among = np.mean([kernel(a, b) for group in z for a, b in itertools.permutations(group, 2)])
    against = np.mean([kernel(a, b) for i in range(2) for a in z[i] for b in y[i]])

    assert float(group_loss(z.flatten(2), y.flatten(2), (2, 4, 4), 0.2)) == pytest.approx(
        among - 2 * against
    )


def test_fellows_are_all_the_rows_with_the_same_condition():
    x = torch.randint(3, (20, 2)).float()

    for row, chosen in enumerate(fellows(x, 200)(torch.arange(20))):
        assert chosen.unique().tolist() == (x == x[row]).all(dim=1).nonzero()[:, 0].tolist()


def test_images_of_repeated_labels_are_learnt_in_groups(tmp_path):
    labels = torch.arange(600) % 2
    y = labels.view(-1, 1, 1, 1) + 0.2 * torch.randn(600, 1, 1, 1).expand(-1, 1, 8, 8)
    cgmmd.CGMMD(steps=200, width=16, depth=1).fit(labels, y).save(tmp_path / "model")
    sampler = cgmmd.load(tmp_path / "model")
    deviations, means = torch.std_mean(sampler.sample(labels[:2], 500).mean(dim=(2, 3, 4)), dim=1)

    assert sampler.options.graph == "groups"
    assert means.tolist() == pytest.approx([0, 1], abs=0.07)
    assert deviations.tolist() == pytest.approx([0.2, 0.2], abs=0.05)
    assert smoke("cgmmd", labels, y, l1=1).options.graph == "self"


def test_principal_components_keep_the_distances_of_scikit_learn():
    rows = torch.randn(50, 12, dtype=torch.float64) * torch.arange(12) + 5
    theirs = torch.from_numpy(PCA(4).fit_transform(rows))

    assert torch.allclose(torch.pdist(principal_components(rows, 4)), torch.pdist(theirs))


def test_the_ink_on_a_page_sets_the_scale():
    pages = torch.where(
        torch.rand(20, 1, 16, 16) < 0.01, 0, torch.randint(253, 255, (20, 1, 16, 16))
    )
    encoded = Scaler.fit_channels(pages).encode(pages.flatten(1))

    assert torch.allclose(
        encoded,
        (pages - pages.float().mean()).flatten(1) / pages.float().std(),
        rtol=0.02,
        atol=0.01,
    )


@pytest.mark.parametrize("method", OWN_NETWORKS)
@pytest.mark.parametrize(
    ("x_shape", "y_shape"),
    [((3, 5, 3), (3, 18, 11)), ((2, 20, 20), (1, 9, 9)), ((4,), (1, 8, 8)), ((1, 9, 9), (2,))],
)
def test_any_shapes_fit_draw_and_load(tmp_path, method, x_shape, y_shape):
    x, y = pictures(30, *x_shape), pictures(30, *y_shape)
    sampler = smoke(method, x, y)
    draws = sampler.sample(x[:2], 3, seed=1)
    sampler.save(tmp_path / "model")

    assert draws.shape == (2, 3, *y_shape)
    assert torch.equal(cgmmd.load(tmp_path / "model").sample(x[:2], 3, seed=1), draws)


@pytest.mark.gpu
@pytest.mark.parametrize("method", OWN_NETWORKS)
def test_images_on_a_gpu(method):
    x = pictures(30, 3, 16, 16).cuda()

    assert smoke(method, x, x, device="cuda").sample(x[:2], 3).is_cuda


@pytest.mark.parametrize(
    "convert", [lambda t: t.numpy(), lambda t: t.half(), lambda t: t.double().numpy()]
)
def test_the_type_of_pixels_does_not_matter(convert):
    x, y = pictures(2, 30, 1, 8, 8)
    draws = smoke("cgmmd", convert(x), convert(y)).sample(convert(x[:2]), 2, seed=0)

    assert np.allclose(draws, smoke("cgmmd", x, y).sample(x[:2], 2, seed=0), atol=1e-3)


def test_training_holds_the_callers_uint8_and_no_copy():
    seen, y = [], pictures(30, 1, 8, 8)

    class Watching(cgmmd.CGMMD):
        def _train(self, x, y):
            seen.append(y.stored)
            super()._train(x, y)

    smoked = Watching(preset="smoke").fit(None, y)

    assert (seen[0].dtype, seen[0].data_ptr()) == (torch.uint8, y.data_ptr())
    assert smoked.sample(n=2).shape == (2, 1, 8, 8)


def test_values_that_pixels_pile_up_on_are_bounds():
    y = torch.randn(100, 1, 8, 8).clamp(min=0)
    low, high = smoke("cgmmd", None, y).support.bounds

    assert (low == 0).all()
    assert high.isinf().all()


def test_chosen_options_win_over_those_for_images_and_a_refit_forgets_them():
    sampler = smoke("cgmmd", None, pictures(30, 1, 8, 8), width=16)
    assert (sampler.options.width, sampler.options.generator) == (16, "patches")

    y = torch.randn(30, 2)
    assert sampler.fit(None, y).options == smoke("cgmmd", None, y, width=16).options
    assert sampler.options.generator == "auto"


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "rational_quadratic"])
def test_a_bounded_kernel_is_wide_enough_to_learn_from(kernel):
    sampler = smoke("cgmmd", None, pictures(30, 1, 16, 16), kernel=kernel)

    assert sampler.members[0]._kernel(*torch.randn(2, 256)) > 0.1


def test_channels_last_is_an_error():
    with pytest.raises(ValueError, match="channels last"):
        smoke("cgmmd", None, pictures(30, 16, 16, 3))


def test_a_flow_refuses_large_images_with_its_reason():
    with pytest.raises(OutOfReach, match=r"2,048 values, but these have 12,288\. A draw"):
        smoke("maf", None, pictures(30, 3, 64, 64))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("cgmmd", {"width": 24}),
        ("mdn", {"components": 1}),
        pytest.param("maf", {"layers": 2}, marks=pytest.mark.slow),
        pytest.param("diffusion", {"steps": 800}, marks=pytest.mark.slow),
    ],
)
def test_it_learns_a_known_law_of_images(method, options):
    """The left half is x² plus one shared normal, which no least-squares start can see."""
    x = torch.rand(3000, 1, 1, 1).mul(4).sub(2).expand(-1, 1, 8, 8)
    half = (torch.arange(8) < 4).float()
    y = (x.square() + 0.3 * torch.randn(3000, 1, 1, 1)) * half
    options = {"steps": 300, "validate_every": 50} | options
    sampler = cgmmd.make(method, **options).fit(x[200:], y[200:])
    draws = sampler.sample(x[:200], 16, seed=0)

    assert (draws.mean(dim=1) - x[:200].square() * half).square().mean().sqrt() < 0.15
    assert spread_ratio(y[:200].flatten(1), draws.flatten(2)) == pytest.approx(1, abs=0.25)


def test_the_fewest_steps_within_a_hundredth_are_chosen():
    assert fewest_steps({2: 3.0, 4: 2.021, 8: 2.019, 16: 2.0, 32: 2.005}) == 8


def test_the_chosen_steps_are_saved_and_are_the_calls_made(tmp_path):
    x, made = pictures(20, 1, 8, 8), []
    smoke("diffusion", x, pictures(20, 1, 8, 8), sampling_steps="auto", width=8).save(
        tmp_path / "m"
    )
    sampler = cgmmd.load(tmp_path / "m")
    sampler.network.body.register_forward_hook(lambda *_: made.append(1))
    sampler.sample(x[:2], 2)

    assert type(sampler.network.body).__name__ == "UNet2DModel"
    assert sampler.network_calls == len(made) > 2  # two steps are too narrow for a Gaussian


def test_a_student_is_the_same_whoever_trains_its_teacher():
    x, y = pictures(2, 30, 1, 8, 8)
    teacher = smoke("diffusion", x, y)
    teacher.fit_seconds = 1000.0
    own, lent = (smoke("distilled_diffusion", x, y, teacher=t) for t in (None, teacher))

    assert torch.equal(own.sample(x, seed=0), lent.sample(x, seed=0))
    assert lent.fit_seconds > 1000


def test_a_teacher_of_other_pairs_is_refused():
    x, y = pictures(2, 30, 1, 8, 8)

    for teacher in (Diffusion(), smoke("diffusion", y, x)):
        with pytest.raises(ValueError, match="same pairs"):
            smoke("distilled_diffusion", x, y, teacher=teacher)
