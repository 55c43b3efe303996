"""The instructions that estimate 1 / sqrt(x), by level of CPU."""

from typing import NamedTuple


class Estimator(NamedTuple):
    intrinsic: str
    lanes: int
    takes_mask: bool


ESTIMATORS = {
    "x86-64-v3": Estimator("llvm.x86.avx.rsqrt.ps.256", 8, takes_mask=False),
    "x86-64-v4": Estimator("llvm.x86.avx512.rsqrt14.ps.512", 16, takes_mask=True),
}
