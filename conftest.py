import os

import pytest
import torch
from hypothesis import settings
from offline import Guard
from PIL import Image

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("There is no GPU.")


@pytest.fixture(scope="session")
def guard():
    """Stands for the whole run, and so also watches the fixtures that tests share."""
    with pytest.MonkeyPatch.context() as patch:
        (guard := Guard()).close(patch)
        yield guard


@pytest.fixture(autouse=True)
def offline(request, guard, monkeypatch):
    if request.node.get_closest_marker("network"):
        guard.open(monkeypatch)

    yield
    guard.check()


@pytest.fixture(autouse=True)
def seeded_torch(doctest_namespace):
    doctest_namespace["torch"] = torch
    torch.manual_seed(0)


@pytest.fixture
def real_data():
    if not os.environ.get("CGMMD_DATA"):
        pytest.skip("CGMMD_DATA is not set, so there are no real data.")


@pytest.fixture
def album(tmp_path):
    """A folder of 30 smooth, random pictures."""
    (folder := tmp_path / "album").mkdir()

    for i, pixels in enumerate(torch.randint(256, (30, 4, 4, 3), dtype=torch.uint8).numpy()):
        Image.fromarray(pixels).resize((48, 32)).save(folder / f"{i}.png")

    return folder
