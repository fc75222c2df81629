"""The loaders, on files made in each data set's layout and on a local server."""

import gzip
import hashlib
import os
import shutil
import socket
import struct
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from benchmarks.cli import main
from benchmarks.tasks.base import make_task
from benchmarks.tasks.images import mnist
from benchmarks.tasks.images.folders import read_picture
from benchmarks.tasks.images.stl10 import STL10
from cgmmd import Notice

RANDOM = np.random.default_rng(0)
DIGITS, LABELS = RANDOM.integers(256, size=(12, 28, 28), dtype=np.uint8), np.arange(12) % 10
PHOTOS = RANDOM.integers(256, size=(6, 3, 96, 96), dtype=np.uint8)
PICTURE = Image.fromarray(PHOTOS[0, :, :4, :6].transpose(1, 2, 0)).resize((96, 64))


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture
def data(tmp_path, monkeypatch):
    """An empty data folder and cache, and downloads that can only reach a closed local port."""
    monkeypatch.setenv("CGMMD_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(mnist, "SYSTEM_DATA", tmp_path / "system")

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))

        for source in (mnist.MNIST, mnist.FashionMNIST, STL10):
            monkeypatch.setattr(source, "url", f"http://127.0.0.1:{closed.getsockname()[1]}/")

        yield tmp_path / "data"


@pytest.fixture
def official(tmp_path, data, monkeypatch):
    """A folder with a small MNIST, whose checksums count as the official ones."""
    images = struct.pack(">4i", 2051, 12, 28, 28) + DIGITS.tobytes()
    labels = struct.pack(">2i", 2049, 12) + LABELS.astype(np.uint8).tobytes()
    (folder := tmp_path / "official").mkdir()
    checksums = []

    for name, content in zip(mnist.FILES, [images, labels] * 2, strict=True):
        (folder / f"{name}.gz").write_bytes(packed := gzip.compress(content))
        checksums.append((md5(packed), md5(content)))

    monkeypatch.setattr(mnist.MNIST, "checksums", checksums)
    return folder


@pytest.fixture
def server(official, monkeypatch):
    """Serves that folder, and lists the requests."""
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=official)) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(mnist.MNIST, "url", f"http://127.0.0.1:{running.server_port}/")
        yield requests
        running.shutdown()


def write_stl10(folder):
    folder.mkdir(parents=True)

    for split in ("train", "test"):
        columns = (channel[:, j] for image in PHOTOS for channel in image for j in range(96))
        (folder / f"{split}_X.bin").write_bytes(b"".join(c.tobytes() for c in columns))
        (folder / f"{split}_y.bin").write_bytes(bytes(len(PHOTOS)))


def test_a_download_happens_once_with_a_bar_and_outside_the_data_folder(data, server, capsys):
    for _ in range(2):
        images, labels = mnist.MNIST().read().train

    assert np.array_equal(images[:, 0], DIGITS)
    assert labels.tolist() == LABELS.tolist()
    assert len(server) == 4
    assert "100%" in capsys.readouterr().err
    assert not data.exists()


@pytest.fixture
def dry_run(tmp_path, capsys):
    def printed(words, status=0):
        assert main(["run", "--dry-run", "--results", str(tmp_path), *words.split()]) == status
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize(
    ("task", "name"),
    [("mnist_class", "mnist"), ("fashion_inpaint", "fashion-mnist"), ("stl10_superres", "stl10")],
)
def test_a_dry_run_names_a_download_and_still_checks_options(tmp_path, data, dry_run, task, name):
    words = f"--task {task} --methods mdn"

    assert dry_run(words).startswith(f"fetch    mdn on {task}, seed 0 ({name} from http")
    assert not dry_run(f"{words} --set mdn.widht=3", status=2)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_uses_the_cache_and_does_not_mend_it(tmp_path, server, dry_run):
    words = "--task mnist_class --methods marginal"
    mnist.MNIST().read()

    assert dry_run(words).startswith("fit ")

    (tmp_path / "cache/mnist" / f"{mnist.FILES[2]}.gz").write_bytes(b"damaged")

    assert dry_run(words).startswith("fetch ")
    assert len(server) == 4


def test_a_dry_run_names_pretrained_weights(tmp_path, data, dry_run, monkeypatch):
    write_stl10(data / "stl10_binary")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    words = "--task stl10_superres --methods cgmmd_paper,cgmmd"

    assert "resnet-18 from the Hugging Face hub)\nfit " in dry_run(words)

    (kept := tmp_path / "hub/models--microsoft--resnet-18/snapshots/main").mkdir(parents=True)
    (kept / "model.safetensors").touch()

    assert dry_run(words).endswith("2 cells: fit 2\n")


def test_a_wrong_download_is_named_and_not_kept(tmp_path, official, server):
    (official / f"{mnist.FILES[0]}.gz").write_bytes(b"<html>Please log in</html>")

    with pytest.raises(ValueError, match=f"MD5.*{mnist.FILES[0]}"):
        mnist.MNIST().read()

    assert not list((tmp_path / "cache/mnist").iterdir())


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("mnist_class", "t10k-labels-idx1-ubyte.gz.*'mnist'.*CGMMD_DATA"),
        ("fashion_inpaint", "train-images-idx3-ubyte.gz.*'fashion-mnist'.*CGMMD_DATA"),
        ("stl10_superres", "stl10_binary/train_X.bin.*CGMMD_DATA"),
        ("celebahq_denoise", "CelebA-HQ-img/0.jpg.*CGMMD_DATA"),
        ("folder_denoise", "path=FOLDER"),
    ],
)
def test_missing_data_say_which_files_go_where(data, task, words):
    with pytest.raises(FileNotFoundError, match=words):
        make_task(task).available()


@pytest.mark.parametrize(
    ("folder", "end", "pack"),
    [("mnist", ".gz", partial(gzip.compress, compresslevel=1, mtime=7)), ("MNIST/raw", "", bytes)],
)
def test_files_may_be_unpacked_or_packed_anew(data, official, folder, end, pack):
    (data / folder).mkdir(parents=True)

    for path in official.iterdir():
        (data / folder / (path.stem + end)).write_bytes(pack(gzip.decompress(path.read_bytes())))

    assert np.array_equal(mnist.MNIST().read().test.images[:, 0], DIGITS)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda packed: packed[:-100],
        lambda packed: b"",
        lambda packed: b"not gzip",
        lambda packed: gzip.compress(gzip.decompress(packed)[:-784]),
        lambda packed: gzip.compress(gzip.decompress(packed)[:-1] + b"?"),
    ],
)
def test_a_truncated_or_wrong_file_is_named(data, official, spoil):
    path = shutil.copytree(official, data / "mnist") / f"{mnist.FILES[2]}.gz"
    path.write_bytes(spoil(path.read_bytes()))

    with pytest.raises(ValueError, match=f"{path.name} is"):
        mnist.MNIST().read()


def test_stl10_is_stored_by_columns_and_its_task_shrinks_fourfold(data):
    write_stl10(data / "stl10_binary")
    task = make_task("stl10_superres")
    x, y = task.pairs(6)

    assert np.array_equal(task.splits.train.images, PHOTOS)
    assert (x.shape, x.dtype, y.dtype) == ((6, 3, 24, 24), torch.uint8, torch.uint8)
    assert abs(x[2, 1, 5, 7] - y[2, 1, 20:24, 28:32].float().mean()) <= 0.5


def test_stl10_downloads_and_unpacks(tmp_path, official, server, monkeypatch):
    write_stl10(tmp_path / "made")

    with tarfile.open(archive := official / "stl10_binary.tar.gz", "w:gz") as file:
        file.add(tmp_path / "made", "stl10_binary")

    monkeypatch.setattr(STL10, "url", mnist.MNIST.url + archive.name)
    monkeypatch.setattr(STL10, "checksum", md5(archive.read_bytes()))

    assert np.array_equal(STL10().read().test.images, PHOTOS)


@pytest.mark.parametrize("lost", [1, PHOTOS[0].size])
def test_a_truncated_stl10_is_named(data, lost):
    write_stl10(data / "stl10_binary")
    os.truncate(data / "stl10_binary/test_X.bin", PHOTOS.size - lost)

    with pytest.raises(ValueError, match=r"test_X\.bin is truncated"):
        STL10().read()


def test_celebahq_leaves_the_masks_alone(data, album, recwarn):
    (faces := data / "CelebAMask-HQ/CelebA-HQ-img").mkdir(parents=True)
    shutil.copytree(album, data / "CelebAMask-HQ/CelebAMask-HQ-mask-anno")

    for i in range(10):
        Image.open(album / f"{i}.png").resize((1024, 1024)).save(faces / f"{i}.jpg")

    task = make_task("celebahq_denoise")
    x, y = task.pairs(8)

    assert (task.available(), task.available("held out"), y.shape) == (8, 2, (8, 3, 64, 64))
    assert float((x.float() - y).std()) == pytest.approx(0.25 * 255, rel=0.02)
    assert "has 10 images" in str(recwarn.pop(Notice).message)


def read(path, picture, **settings):
    picture.save(path, **settings)
    return read_picture(path, 32, grey=False).astype(int)


@pytest.mark.parametrize("end", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_as_its_exif_says(tmp_path, end, orientation):
    (exif := Image.Exif())[0x0112] = orientation
    found = read(tmp_path / f"turned.{end}", PICTURE, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(tmp_path / f"turned.{end}"))

    assert np.array_equal(found, read(tmp_path / "upright.bmp", upright))
    assert (abs(found - read(tmp_path / "plain.bmp", PICTURE)).mean() > 10) == (orientation > 1)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("grey.png", lambda grey: grey),
        ("palette.gif", lambda grey: grey),
        ("opaque.png", lambda grey: grey.convert("RGBA")),
        ("print.tif", lambda grey: grey.convert("CMYK")),
        ("deep.png", lambda grey: Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)),
        ("deep.pgm", lambda grey: Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)),
    ],
)
def test_every_mode_gives_the_same_pixels(tmp_path, name, change):
    grey = PICTURE.convert("L")
    expected = read(tmp_path / "clean.png", grey.convert("RGB"))

    assert np.array_equal(read(tmp_path / name, change(grey)), expected)


def test_what_is_transparent_is_white(tmp_path):
    assert (read(tmp_path / "clear.png", Image.new("RGBA", (9, 9), (200, 0, 0, 0))) == 255).all()


def test_clutter_copies_and_names_change_nothing(album, recwarn):
    clean = make_task("folder_denoise", path=str(album)).splits

    (deeper := album / "trip [2024]" / "día 1.jpg").mkdir(parents=True)
    (album / "0.png").rename(deeper / "NO EXTENSION")
    shutil.copy(album / "1.png", album / "1 (copy).PNG")
    (album / "cars.txt").write_text("BMW and other words that start like a bitmap")
    (album / "._2.png").write_bytes(b"a resource fork")
    (album / "Thumbs.db").write_bytes(b"")
    messy = make_task("folder_denoise", path=str(album)).splits

    assert all(torch.equal(a.images, b.images) for a, b in zip(clean, messy, strict=True))
    assert (len(messy.train.images), len(messy.test.images)) == (24, 6)
    assert ": 2. The first is Thumbs.db" in str(recwarn.pop(Notice).message)


def test_a_smaller_export_of_a_test_picture_is_not_trained_on(album):
    for path in list(album.iterdir()):
        Image.open(path).resize((36, 24)).save(
            album / f"small {path.stem}.jpg", quality=95, subsampling=0
        )

    train, test = (
        p.images.flatten(1).float() for p in make_task("folder_inpaint", path=str(album)).splits
    )

    assert len(train) >= 36
    assert torch.cdist(train, test).min() / train.shape[1] ** 0.5 > 20


@pytest.mark.parametrize("kept", [0, 300])
def test_a_broken_picture_is_named(album, kept):
    os.truncate(album / "7.png", kept)

    with pytest.raises(ValueError, match=r"7\.png cannot be read"):
        make_task("folder_denoise", path=str(album)).available()


def test_the_halves_make_the_picture_and_meet_in_their_first_columns(album):
    task = make_task("folder_inpaint", path=str(album), size=16)
    x, y = task.pairs(24)
    whole = task.options.whole(x, y)

    assert torch.equal(whole.unique(dim=0), task.splits.train.images.unique(dim=0))
    assert torch.equal(whole[..., 7:9], torch.stack((x[..., 0], y[..., 0]), dim=-1))


def test_real_mnist_has_its_known_mean_and_keeps_test_digits_from_tuning(real_data):
    task = make_task("mnist_denoise", sigma=0.9)
    (x, y), (other_x, other_y), (_, tuned) = (task.pairs(1000, s, "held out") for s in (0, 1, 100))

    assert (task.available(), task.available("held out")) == (60_000, 10_000)
    assert task.splits.train.images.numpy().mean() / 255 == pytest.approx(0.1307, abs=1e-4)
    assert task.splits.train.labels[:5].tolist() == [5, 0, 4, 1, 9]
    assert float((x.float() - y).std()) == pytest.approx(0.9 * 255, rel=0.01)
    assert torch.equal(y, other_y)
    assert not torch.equal(x, other_x)
    assert len(torch.cat((y, tuned)).unique(dim=0)) == 2000
