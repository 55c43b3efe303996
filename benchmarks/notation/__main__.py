"""cd benchmarks && OFFLOAD_THREADS=1 OPENBLAS_NUM_THREADS=1 python -m notation"""

from applications.timing import time_contest
from notation import containers, expressions, jagged, kalman

print("| work | speed ratio |\n|---|---|")
for contest in (
    *kalman.contests(),
    *expressions.contests(),
    *jagged.contests(),
    *containers.contests(),
):
    print(f"| {contest.title} | {time_contest(contest).ratio:.2f} |", flush=True)
