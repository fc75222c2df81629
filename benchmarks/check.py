r"""`python -m benchmarks.check`, which is `cgmmd check`."""

import sys

from benchmarks.cli import main

if __name__ == "__main__":
    sys.exit(main(["check", *sys.argv[1:]]))
