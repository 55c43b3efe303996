"""Lets a long launch be stopped: work is counted down, and at zero we ask whether to go on."""

from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_host import abi
from offload_host.emit.frame import Frame

_PERIOD = 1 << 24
"""The work between two polls: some milliseconds of it."""


def spend(frame: Frame, work: Operand | int) -> None:
    b, left = frame.b, frame.until_poll
    b.set(left, remaining := b.binary("sub", b.get(left), work))
    with b.when(b.compare("slt", remaining, 0), rarely=True):
        b.set(left, _PERIOD)
        poll(frame)


def poll(frame: Frame) -> None:
    b = frame.b
    should_stop, job = (
        b.load(llvm.POINTER, b.offset(frame.fault, word * abi.WORD))
        for word in (abi.POLL_WORD, abi.JOB_WORD)
    )
    with b.when(b.compare("ne", b.call(should_stop, llvm.I64, [job]), index(0))):
        frame.leave(abi.INTERRUPTED)


def start_counting(frame: Frame) -> None:
    frame.b.set(frame.until_poll, _PERIOD)
