"""Methods that go wrong in one way each, for the tests of sweeps and of the gate."""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from tqdm.auto import tqdm

import cgmmd
from baselines.oracle import Oracle


@dataclass(frozen=True)
class DiaryOptions(cgmmd.Options):
    seconds: float = 0.0


class Unsaved(cgmmd.Sampler):
    """Notes in the file that DIARY names when it fits and draws, and in which process."""

    options: DiaryOptions

    def _train(self, x, y):
        self.note("start")
        time.sleep(self.options.seconds)
        self.network = torch.nn.Linear(self.x_features, self.y_features)
        self.note("end")

    def _draw(self, x, n):
        if (len(x), n) == (128, 1):
            self.note("timed")
        return self.network(x)[:, None] + torch.randn(len(x), n, self.y_features)

    def note(self, event):
        with Path(os.environ["DIARY"]).open("a") as diary:
            print(event, os.getpid(), self.seed, file=diary)


class Saved(Unsaved):
    def _build(self):
        return torch.nn.Linear(self.x_features, self.y_features)


class Raises(Saved):
    def _train(self, x, y):
        print("My last words.")
        raise KeyError("a bug")


class Segfaults(Saved):
    def _train(self, x, y):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        ctypes.string_at(0)


class IsKilledForMemory(Saved):
    def _train(self, x, y):
        os.kill(os.getpid(), signal.SIGKILL)


class AsksForTooMuch(Saved):
    def _train(self, x, y):
        torch.empty(2**60, dtype=torch.uint8)


class DrawsNaN(Saved):
    def _draw(self, x, n):
        return super()._draw(x, n) * torch.nan


class Hangs(Saved):
    def _train(self, x, y):
        self.note("start")
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        Path(os.environ["DIARY"]).with_name("child").write_text(str(child.pid))
        sum(range(10**15))  # which holds the interpreter lock


class ShowsABar(Saved):
    """Fails if its bar starts a resource tracker, as a named semaphore does."""

    def _train(self, x, y):
        with tqdm(disable=True):
            assert not psutil.Process().children()

        super()._train(x, y)


class Exact(Oracle):
    """The oracle, with the fault that the variable FAULT names."""

    def _draw(self, x, n):
        draw = super()._draw

        match os.environ.get("FAULT"):
            case "shifted":
                return draw(x, n) + 0.25 * draw(x, 200).std(dim=1, keepdim=True)
            case "collapsed":
                return draw(x, 200).mean(dim=1, keepdim=True).expand(-1, n, -1)
            case "ignores x":
                return draw(torch.randn(len(x) * n, x.shape[1]), 1).view(len(x), n, -1)
            case "drops a mode":
                return torch.cat(((z := draw(x, n))[..., :1].abs(), z[..., 1:]), dim=2)

        return draw(x, n)
