"""The estimate of an inverse root, for a vector of any number of registers."""

from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant
from offload_host import cpu
from offload_host.plan.estimators import ESTIMATORS


def estimate(b: llvm.Builder, vector: Operand, level: cpu.Level) -> Operand:
    (intrinsic, lanes, takes_mask), result = ESTIMATORS[level.llvm_cpu], vector
    for first in range(0, vector.type.lanes, lanes):
        args = [b.shuffle(vector, range(first, first + lanes))]
        args += [args[0], constant(llvm.integer(lanes), -1)] if takes_mask else []
        piece = b.call(intrinsic, args[0].type, args)
        for lane in range(lanes):  # LLVM makes one register of them again
            result = b.insert(result, b.extract(piece, lane), first + lane)
    return result
