"""What mypy makes of kernels. A line that ends in `# wrong` must be an error, and no other."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
from typing import Any, assert_type
import numpy as np
import offload as ol

@ol.kernel
def saxpy(a: ol.f32, x: ol.Array1D[ol.f32], y: ol.Array1D[ol.f32]) -> None:
    i = ol.global_id()
    assert_type(x[i], np.float32)
    y[i] += a * x[i]

@ol.kernel(checked=False)
def fill(table: ol.Array2D[ol.i32], value: int = 0) -> None:
    assert_type(table[0, 1], np.int32)
    table[ol.global_id()][0] = value

x, counts = np.zeros(4, np.float32), np.zeros((4, 4), np.int32)
kept: list[ol.Kernel] = [saxpy, fill]
saxpy.over(4)(2.0, x, x)
saxpy.over(4)(2, x, ol.device().array(x))
saxpy.over(4)(ol.f32(2), y=x, x=x)
fill.over(4)(counts)
fill.over(4)(ol.device().array(counts), 3)
kept[0].over(4)(2.0, x, x)
saxpy.over(4)(2.0, x)  # wrong
saxpy.over(4)(2.0, x, x, x)  # wrong
saxpy.over(4)("2", x, x)  # wrong
saxpy.over(4)(x, 2.0, x)  # wrong
saxpy.over(4)(2.0, x, [1.0])  # wrong
saxpy.over(4)(2.0, x, counts)  # wrong
fill.over(4)(counts, valve=1)  # wrong
"""


def test_mypy_catches_the_wrong_launches_and_no_others(tmp_path):
    (path := tmp_path / "program.py").write_text(PROGRAM)
    words = [sys.executable, "-m", "mypy", "--follow-imports=silent", path]
    output = subprocess.run(words, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    errors = {int(line.split(":")[1]) for line in output.stdout.splitlines() if ": error:" in line}
    wrong = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert errors == wrong, output.stdout + output.stderr
