r"""Packs the records of results/published into the package, for `--beside published`.

python experiments/publish.py
"""

from pathlib import Path

from benchmarks.store import Store
from benchmarks.store.beside import pack

if __name__ == "__main__":
    pack(Store(Path(__file__).parents[1] / "results" / "published").read_all())
