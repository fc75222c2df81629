r"""`python -m benchmarks.run`, which is `cgmmd run`."""

import sys

from benchmarks.cli import main

if __name__ == "__main__":
    sys.exit(main(["run", *sys.argv[1:]]))
