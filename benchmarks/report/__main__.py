r"""`python -m benchmarks.report`, which is `cgmmd report`."""

import sys

from benchmarks.cli import main

if __name__ == "__main__":
    sys.exit(main(["report", *sys.argv[1:]]))
