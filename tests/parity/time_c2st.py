"""Times our C2ST against sbibm's on two moons. After `tox -e parity`:

OMP_NUM_THREADS=1 .tox/parity/bin/python tests/parity/time_c2st.py [good] [middling] [bad]
"""

import sys
from time import perf_counter

from sbibm.metrics import c2st as sbibm_c2st
from stand_ins import references_and_draws

from benchmarks.metrics.c2st import c2st

if __name__ == "__main__":
    for quality in sys.argv[1:] or ("good", "middling", "bad"):
        references, draws = references_and_draws("two_moons", quality)
        start = perf_counter()
        ours = c2st(references, draws).mean()
        middle = perf_counter()
        theirs = sum(map(sbibm_c2st, references, draws)).item() / len(draws)
        our_time, their_time = middle - start, perf_counter() - middle

        print(
            f"{quality}: ours {ours:.3f} in {our_time:.1f} s, sbibm's {theirs:.3f} in "
            f"{their_time:.0f} s, which is {their_time / our_time:.0f} times as long"
        )
