"""A GPU simulated on the CPU. A work-item that meets a barrier gives way to the next."""

import ctypes
import itertools
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding as llvm

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()

_lock = threading.Lock()
"""One group runs at a time, so shared memory can be a plain variable."""
_here = threading.local()


def code_generator() -> Any:
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)


def load(code: bytes) -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), code_generator())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def run(call: Callable[[], None], counts: Sequence[int], group: Sequence[int]) -> None:
    with _lock:
        for number in itertools.product(*map(range, counts)):
            _Group(call, number, group).run()


class _Group:
    def __init__(
        self, call: Callable[[], None], number: Sequence[int], size: Sequence[int]
    ) -> None:
        self.number, self._call = number, call
        self._unstarted = deque(itertools.product(*map(range, size)))
        self._waiting: deque[threading.Event] = deque()
        self._threads: list[threading.Thread] = []

    def run(self) -> None:
        self._serve()
        for thread in self._threads:
            thread.join()

    def _serve(self) -> None:
        while self._unstarted:
            _here.group, _here.item = self, self._unstarted.popleft()
            self._call()
        if self._waiting:
            self._waiting.popleft().set()

    def barrier(self) -> None:
        self._waiting.append(turn := threading.Event())
        if self._unstarted:
            self._threads.append(thread := threading.Thread(target=self._serve))
            thread.start()
        else:
            self._waiting.popleft().set()
        turn.wait()


# Dimension 0 is the last axis.
_Query = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int32)
_INSTRUCTIONS = {
    "acme_local_id": _Query(lambda dimension: _here.item[-1 - dimension]),
    "acme_group_id": _Query(lambda dimension: _here.group.number[-1 - dimension]),
    "acme_barrier": ctypes.CFUNCTYPE(None)(lambda: _here.group.barrier()),
}
for _name, _function in _INSTRUCTIONS.items():
    llvm.add_symbol(_name, ctypes.cast(_function, ctypes.c_void_p).value)
