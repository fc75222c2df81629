r"""The built-in image tasks."""

from benchmarks.tasks.images.corruptions import Downscaling, LabelOnly, LeftHalf, Noise
from benchmarks.tasks.images.digits import Digits
from benchmarks.tasks.images.folders import CelebAHQ, Folder
from benchmarks.tasks.images.mnist import MNIST, FashionMNIST
from benchmarks.tasks.images.stl10 import STL10
from benchmarks.tasks.images.task import combine

L1 = 0.1  # the paper does not state its weight

mnist_denoise = combine(MNIST, Noise, sigma=0.5)
"""Noisy MNIST digits."""

mnist_superres = combine(MNIST, Downscaling)
"""MNIST digits from coarse copies."""

mnist_class = combine(MNIST, LabelOnly, paper={"graph": "discrete"})
"""MNIST digits from their labels."""

fashion_inpaint = combine(FashionMNIST, LeftHalf)
"""Fashion-MNIST garments from their left halves."""

celebahq_denoise = combine(CelebAHQ, Noise, paper={"l1": L1})
"""Noisy faces of CelebA-HQ, which you bring."""

stl10_superres = combine(STL10, Downscaling, paper={"l1": L1, "embedding": "resnet18"})
"""STL-10 photographs from coarse copies."""

digits_denoise = combine(Digits, Noise)
"""scikit-learn's small digits with noise, which need no download."""

folder_denoise = combine(Folder, Noise)
"""Noisy pictures of your own."""

folder_superres = combine(Folder, Downscaling)
"""Pictures of your own, from coarse copies."""

folder_inpaint = combine(Folder, LeftHalf)
"""Pictures of your own, from their left halves."""
