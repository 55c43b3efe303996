"""The code of launches that are fused: from the cache, or else from another process."""

import hashlib
import pickle
from collections.abc import Callable

from offload import system
from offload.cache import cache_in
from offload_host.chains import Chain
from offload_host.kernel import HostKernel
from offload_host.tuning.background import Background

Fusion = Background[HostKernel]

_CHILD = "offload_host.tuning.compile_fused"


def fusion_of(chain: Chain, load: Callable[[bytes], HostKernel], folder: str) -> Fusion:
    members = str([[kernel.digest() for kernel in chain.kernels], chain.same])
    key = f"fused {hashlib.sha256(members.encode()).hexdigest()}"

    def compiled() -> HostKernel:
        given = pickle.dumps(([kernel.pickled for kernel in chain.kernels], chain.same))
        return load(system.output_of_python(_CHILD, folder, key, given=given))

    entry = cache_in(folder).get(key)
    return Background(compiled, entry and load(entry.code))
