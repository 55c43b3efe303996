"""The code of launches that are fused, which another process compiles once they would repay it."""

import hashlib
import pickle
import threading
from collections.abc import Callable

from offload import system
from offload.cache import cache_in
from offload.trace import log
from offload_host.chains import Chain
from offload_host.kernel import HostKernel

_WORTH_COMPILING = 100_000_000
"""In nanoseconds of the graphs that have the chain."""
_CHILD = "offload_host.tuning.compile_fused"
_one_at_a_time = threading.Lock()


class Fusion:
    def __init__(self, chain: Chain, load: Callable[[bytes], HostKernel], folder: str) -> None:
        self._chain, self._load, self._folder = chain, load, folder
        members = str([[kernel.digest() for kernel in chain.kernels], chain.same])
        self._key = f"fused {hashlib.sha256(members.encode()).hexdigest()}"
        self._left = _WORTH_COMPILING
        self.has_failed = False
        entry = cache_in(folder).get(self._key)
        self.kernel = entry and load(entry.code)

    def note(self, nanoseconds: int) -> None:
        if 0 < self._left <= nanoseconds:
            threading.Thread(target=self._compile, daemon=True).start()
        self._left -= nanoseconds

    def _compile(self) -> None:
        given = pickle.dumps(([k.pickled for k in self._chain.kernels], self._chain.same))
        try:
            with _one_at_a_time:
                code = system.output_of_python(_CHILD, self._folder, self._key, given=given)
            self.kernel = self._load(code)
        except Exception as error:  # the launches stay as they are
            log("fusing failed: %r", error)
            self.has_failed = True


def _after_fork() -> None:
    global _one_at_a_time
    _one_at_a_time = threading.Lock()


system.at_fork(after_in_child=_after_fork)
