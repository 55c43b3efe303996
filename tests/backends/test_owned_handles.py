"""A GPU's modules and graphs are destroyed once, whichever thread drops them."""

import sys
from concurrent.futures import ThreadPoolExecutor

from offload.backend.gpu_driver import DriverError, GpuContext


class Direct(GpuContext):
    def call(self, function, *args):
        return function(*args)


Direct.__abstractmethods__ = frozenset()


def test_closing_destroys_all_that_threads_have_made():
    context, destroyed, interval = Direct(None, (2, 0), False), [], sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            kept = list(pool.map(lambda n: context.own(destroyed.append, n), range(2000)))
    finally:
        sys.setswitchinterval(interval)
    context.close()
    assert sorted(destroyed) == [*range(2000)]
    kept.clear()
    assert len(destroyed) == 2000


def test_a_context_may_close_while_a_handle_is_being_destroyed(monkeypatch):
    context, destroyed, ignored = Direct(None, (2, 0), False), [], []
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)

    def destroy(handle):
        destroyed.append(handle)
        context.close()
        raise DriverError(201, "invalid context")

    context.own(destroy, 7)
    assert (destroyed, ignored) == ([7], [])
