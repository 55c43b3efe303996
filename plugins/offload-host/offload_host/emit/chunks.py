"""The chunks of a launch, for a variant that takes more of them than the pool gave it."""

import functools

from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_host import abi
from offload_host.emit import polling
from offload_host.emit.frame import Frame


def units_along(b: llvm.Builder, extent: Operand, size: Operand) -> Operand:
    return b.binary("udiv", b.binary("add", extent, b.binary("sub", size, 1)), size)


def unit_counts(frame: Frame) -> list[Operand]:
    """Along each of the launch's axes."""
    b, shape = frame.b, frame.shape[-frame.grid.rank :]
    if frame.group:
        return [units_along(b, *pair) for pair in zip(shape, frame.group, strict=True)]
    return [*shape[:-1], units_along(b, shape[-1], index(frame.schedule.lanes))]


class Chunks:
    def __init__(self, frame: Frame) -> None:
        self._frame, b = frame, frame.b
        self._total = functools.reduce(functools.partial(b.binary, "mul"), unit_counts(frame))
        self._given = b.binary("sub", frame.end, frame.begin)
        # A call for the whole launch may not come from the pool, and then there is no job to read.
        self._has_job = b.compare("ult", self._given, self._total)
        self._begin, self._end, self._done = (b.variable(llvm.I64) for _ in range(3))
        self._head = b.label()

    def share(self) -> Operand:
        """The units that this thread can expect to run."""
        b, left = self._frame.b, self._frame.b.binary("sub", self._total, self._frame.begin)
        b.set(share := b.variable(llvm.I64), self._given)
        with b.when(self._has_job):
            pool = b.load(llvm.POINTER, self._of_job("pool"))
            threads = b.load(llvm.I64, b.offset(pool, abi.offset_of(abi.POOL, "threads")))
            even = b.binary("udiv", left, b.intrinsic("umax", threads, index(1)))
            b.set(share, b.intrinsic("umax", even, self._given))
        return b.get(share)

    def start(self) -> None:
        """What follows runs for each chunk."""
        frame, b = self._frame, self._frame.b
        b.set(self._begin, frame.begin)
        b.set(self._end, frame.end)
        b.set(self._done, 0)
        b.start(self._head)
        frame.begin, frame.end = b.get(self._begin), b.get(self._end)

    def repeat_for(self, units: Operand) -> None:
        """Take the job's next chunk, until so many units are done."""
        frame, b, finished = self._frame, self._frame.b, self._frame.b.label()
        b.set(self._done, done := b.binary("add", b.get(self._done), self._given))
        b.branch_if(b.compare("ne", b.get(frame.status), abi.DONE), finished)
        b.branch_if(
            b.invert(b.binary("and", self._has_job, b.compare("ult", done, units))), finished
        )
        polling.poll(frame)
        size = b.load(llvm.I64, self._of_job("chunk"))
        begin = b.atomic("add", self._of_job("next"), size, "seq_cst")
        b.set(self._begin, begin)
        b.set(self._end, b.intrinsic("umin", b.binary("add", begin, size), self._total))
        b.branch_if(b.compare("ult", begin, self._total), self._head)
        b.start(finished)

    def _of_job(self, field: str) -> Operand:
        b = self._frame.b
        job = b.load(llvm.POINTER, b.offset(self._frame.fault, abi.JOB_WORD * abi.WORD))
        return b.offset(job, abi.offset_of(abi.JOB, field))
