r"""The built-in image tasks."""

from benchmarks.tasks.images.corruptions import Downscaling, LabelOnly, LeftHalf, Noise
from benchmarks.tasks.images.digits import Digits
from benchmarks.tasks.images.folders import CelebAHQ, Folder
from benchmarks.tasks.images.mnist import MNIST, FashionMNIST
from benchmarks.tasks.images.stl10 import STL10
from benchmarks.tasks.images.task import combine

L1 = 0.1  # the paper does not state its weight

mnist_denoise = combine(MNIST, Noise, sigma=0.5)
mnist_superres = combine(MNIST, Downscaling)
mnist_class = combine(MNIST, LabelOnly, paper={"graph": "discrete"})
fashion_inpaint = combine(FashionMNIST, LeftHalf)
celebahq_denoise = combine(CelebAHQ, Noise, paper={"l1": L1})
stl10_superres = combine(STL10, Downscaling, paper={"l1": L1, "embedding": "resnet18"})
digits_denoise = combine(Digits, Noise)
folder_denoise = combine(Folder, Noise)
folder_superres = combine(Folder, Downscaling)
folder_inpaint = combine(Folder, LeftHalf)
