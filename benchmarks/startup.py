"""Times whole processes, from their start to a first result, with cold and with warm caches."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROUNDS = 7
OURS = """
import numpy as np
import offload as ol

@ol.kernel
def saxpy(a, x, y):
    i = ol.global_id()
    y[i] += a * x[i]

x, y = np.ones((2, 1_000_000), np.float32)
saxpy.over(len(x))(2.0, x, y)
assert (y == 3).all()
"""
NUMBA = """
import numba
import numpy as np

@numba.njit(parallel={parallel}, cache=True)
def saxpy(a, x, y):
    for i in numba.prange(len(x)):
        y[i] += a * x[i]

x, y = np.ones((2, 1_000_000), np.float32)
saxpy(np.float32(2), x, y)
assert (y == 3).all()
"""
IMPORT = "import time; t = time.perf_counter(); import offload; print(time.perf_counter() - t)"


def _seconds(script, cache):
    environment = {**os.environ, "OFFLOAD_CACHE": cache, "NUMBA_CACHE_DIR": cache}
    start = time.perf_counter()
    subprocess.run([sys.executable, script], env=environment, check=True)
    return time.perf_counter() - start


def measure():
    """Rows of a title and each contestant's best time."""
    scripts = {
        "offload": OURS,
        "Numba, parallel": NUMBA.format(parallel=True),
        "Numba, serial": NUMBA.format(parallel=False),
    }
    best = {state: dict.fromkeys(scripts, float("inf")) for state in ("cold", "warm")}
    for _ in range(ROUNDS):
        for label, source in scripts.items():
            with tempfile.TemporaryDirectory() as folder:
                script = Path(folder, "first_result.py")
                script.write_text(source)
                for times in best.values():
                    times[label] = min(
                        times[label], _seconds(script, os.path.join(folder, "cache"))
                    )
    return [
        (f"start to first result, {state}", {label: times[label] for label in ("offload", peer)})
        for peer in list(scripts)[1:]
        for state, times in best.items()
    ]


def import_seconds():
    command = [sys.executable, "-c", IMPORT]
    return min(float(subprocess.check_output(command)) for _ in range(ROUNDS))
