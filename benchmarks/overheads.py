"""What is not throughput: starting, compiling, launching, idling, and sharing a busy machine.

Each figure comes from whole processes, which take turns.
"""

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
import sys, warnings
# Numba would import these, which the other benchmarks install, and take seconds longer to start.
sys.modules.update(awkward=None, scipy=None, vector=None), warnings.simplefilter("ignore")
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
# With an empty cache, the fast path would arrive in mid-run.
READY = "from offload.fastpath import library\nlibrary.load(library.compile_into(''))\n"
IMPORT = "import time; t = time.perf_counter(); import offload; print(time.perf_counter() - t)"


LAUNCH = """
import timeit
x, y = x[:8].copy(), y[:8].copy()
launch, a = {launch}, np.float32(2)
print(min(timeit.repeat(lambda: launch(a, x, y), number=20_000, repeat=5)) / 20_000)
"""
IDLE = """
import time
time.sleep(0.1)
start = time.process_time()
time.sleep(1)
print(time.process_time() - start)
"""
REPEATED = """
import time
for _ in range(2):  # the first time warms up
    start = time.perf_counter()
    for _ in range(2000):
        {call}
print((time.perf_counter() - start) / 2000)
"""
COMPILE = """
import math, time
import numpy as np
import {module}

@{decorator}
def first(x, out):
    {position}
        out[i] = math.exp(x[i])

@{decorator}
def long(x, out):
    {position}
{body}

x, out = np.ones((2, 1000), np.float32)
first{over}(x, out)  # so that the compiler has started
start = time.perf_counter()
long{over}(x, out)
print(time.perf_counter() - start)
"""
TEN_LINES = """\
        b = a * np.float32({n}.5) + x[i]
        if b > a:
            a = math.sqrt(abs(b)) - a
        else:
            a = a * b - np.float32(0.25)
        for k in range(i % 3 + {n} % 2):
            a += x[k] * b
        c = min(a, b) / (np.float32(1) + b * b)
        a = math.exp(-c * c) if {n} % 4 == 0 else c
        out[i] += a
"""


def _run(source, cache=None):
    """Its seconds, and what it printed. With no cache, it has an empty one."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(cache or folder, "script.py")
        if not script.exists():  # Numba's cache goes by the file's age
            script.write_text(source)
        environment = os.environ | dict.fromkeys(
            ("OFFLOAD_CACHE", "NUMBA_CACHE_DIR"), cache or folder
        )
        start = time.perf_counter()
        output = subprocess.check_output([sys.executable, script], env=environment)
        return time.perf_counter() - start, output


def _least_printed(sources, rounds=3):
    turns = [{name: float(_run(text)[1]) for name, text in sources.items()} for _ in range(rounds)]
    return {name: min(turn[name] for turn in turns) for name in sources}


def start():
    scripts = {
        "offload": OURS,
        "Numba": NUMBA.format(parallel=True),
        "Numba, serial": NUMBA.format(parallel=False),
    }
    best = {state: dict.fromkeys(scripts, float("inf")) for state in ("cold", "warm")}
    for _ in range(ROUNDS):
        for label, source in scripts.items():
            with tempfile.TemporaryDirectory() as cache:
                for times in best.values():
                    times[label] = min(times[label], _run(source, cache)[0])
    for peer in list(scripts)[1:]:
        for state, times in best.items():
            yield (
                f"start to first result, {state}",
                {name: times[name] for name in ("offload", peer)},
            )


def compiling():
    body = "        a = x[i]\n" + "".join(TEN_LINES.format(n=n) for n in range(20))
    ours = {"module": "offload as ol", "decorator": "ol.kernel", "over": ".over(1000)"}
    ours["position"] = "if (i := ol.global_id()) < len(x):"
    theirs = {"module": "numba", "decorator": "numba.njit(parallel=True)", "over": ""}
    theirs["position"] = "for i in numba.prange(len(x)):"
    sources = {"offload": ours, "Numba": theirs}
    yield (
        "compiling 200 lines",
        _least_printed({n: COMPILE.format(body=body, **s) for n, s in sources.items()}),
    )


def _both(tail, **choices):
    """Each tool's saxpy, and then `tail` with its own choice filled in."""
    heads = {"offload": READY + OURS, "Numba": NUMBA.format(parallel=True)}
    return {
        name: head + tail.format(**{key: pair[n] for key, pair in choices.items()})
        for n, (name, head) in enumerate(heads.items())
    }


def launching():
    yield "a launch on 8 elements", _least_printed(_both(LAUNCH, launch=("saxpy.over(8)", "saxpy")))


def busy():
    call = ("saxpy.over(100_000)(2.0, x, y)", "saxpy(np.float32(2), x[:100_000], y)")
    yield "saxpy on 100,000 elements", _least_printed(_both(REPEATED, call=call))
    spin = [sys.executable, "-c", "while True: pass"]
    rivals = [subprocess.Popen(spin) for _ in os.sched_getaffinity(0)]
    try:
        yield "the same, with every core busy", _least_printed(_both(REPEATED, call=call), 1)
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()


def measure():
    """Rows of a title and each contestant's least time."""
    return [*launching(), *start(), *compiling(), *busy()]


def own_costs():
    """Seconds to import offload, and of CPU in an idle second after a launch."""
    return _least_printed({"import": IMPORT, "idle": OURS + IDLE})
