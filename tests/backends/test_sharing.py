"""Memory that another library uses on its own stream. A stand-in runs work only when it must."""

import pytest

START = """
        import ctypes
        from offload.backend import dlpack
        context = device._state.context

        @ol.kernel
        def double(x):
            x[ol.global_id()] *= 2

        class Library:
            "Like PyTorch and CuPy, it queues its work and lets go of its views at once."

            def __init__(self, is_on_default):
                default = 1 if device.platform.name == "cuda" else 0
                self.stream = context.borrow_stream(default) if is_on_default else context.create_stream()

            def view(self, array):
                return array.__dlpack__(stream=self.stream.handle), array._region.pointer

            def fill(self, view, value):
                self.stream.fill(view[1], np.int32(value).tobytes(), 4)

            def copy(self, view):
                pointer = view[1]._replace(memory=context.allocate(16, "device"))
                self.stream.copy(pointer, view[1], 16)
                return None, pointer

            def read(self, view):
                self.stream.read((out := np.empty(4, np.int32)).ctypes.data, view[1], 16)
                return set(out.tolist())
"""


@pytest.fixture(params=[("cuda", True), ("cuda", False), ("rocm", True), ("rocm", False)], ids=str)
def beside_library(request, on_backend):
    backend, is_on_default = request.param
    start = f"{START}\n        library = Library({is_on_default})"
    return lambda script: on_backend(backend, start + script)


def test_reads_writes_and_reuse_come_after_a_consumers_work(beside_library):
    beside_library("""
        library.fill(library.view(array := device.zeros(4, np.int32)), 7)
        assert array.numpy().tolist() == [7] * 4

        copy = library.copy(library.view(array))
        array.fill(0)
        assert library.read(copy) == {7}

        copies = [library.copy(library.view(device.array(np.full(4, n, np.int32)))) for n in range(3)]
        assert [*map(library.read, copies)] == [{0}, {1}, {2}]
        assert len({device.empty(4, np.int32).handle for _ in range(9)}) == 1

        copy = library.copy(library.view(device.array(np.full(4, 9, np.int32))))
        device.trim()
        assert library.read(copy) == {9}

        view, queue = library.view(array), device.queue()
        with queue.capture() as graph:
            double.over(4, on=queue)(array)
        for launch in (lambda: double.over(4, on=queue)(array), graph.launch):
            for value in range(5):
                library.fill(view, value)
                launch()
                assert library.read(view) == {2 * value}

        queue.call(lambda: None)  # what follows it reaches the stream later
        double.over(4, on=queue)(array)
        assert library.read(view) == {16}
        del view
        array.numpy()
        assert type(array._region.allocation).__name__ == "Allocation"  # as the fast path needs

        head = dlpack._head_of(capsule := device.empty(0).__dlpack__())
        assert head.data is None
    """)


def test_a_producers_stream_waits_for_a_queue(beside_library):
    beside_library("""
        lent = device.zeros(4, np.int32)._lend(-1)
        view, queue = (None, lent.pointer), device.queue()

        class Tensor:
            __dlpack_device__ = lent.owner.__dlpack_device__
            def __cuda_stream__(self): return 0, library.stream.handle
            def __dlpack__(self, stream, **options):
                context.borrow_stream(stream).wait(library.stream.record())
                return dlpack.export_tensor(lent, self.__dlpack_device__(), **options)

        with queue.capture() as graph:
            double.over(4, on=queue)(Tensor())
        for launch in (lambda: double.over(4, on=queue)(Tensor()), graph.launch):
            library.fill(view, 3)
            launch()
            assert library.read(view) == {6}
    """)


def test_a_consumer_may_destroy_its_stream(on_backend):
    script = f"""{START}
        library = Library(False)
        library.fill(view := library.view(array := device.zeros(4, np.int32)), 7)
        library.stream.close()
        double.over(4, on=device.queue())(array)
        assert array.numpy().tolist() == [14] * 4
    """
    on_backend("cuda", script)


def test_a_view_outlives_a_shutdown_and_is_then_freed(python, backend_environment):
    script = """
        with ol.init():
            capsule, other = ol.device("cuda").zeros(4).__dlpack__(), ol.device("cuda").zeros(4)
            from standins.cuda import driver
        assert driver.live()["device"] == 1
        del capsule
        assert not driver.live()
    """
    python(script, **backend_environment("cuda"))


def test_pyopencls_queue_waits_for_ours(on_backend):
    script = """
        import pyopencl as cl, pyopencl.array

        @ol.kernel
        def count(x, rounds):
            for k in range(rounds):
                x[0] = x[0] * 0.5 + 1

        theirs = pyopencl.array.zeros(cl.CommandQueue(device.handle), 1, float)
        ours, queue = device.zeros(1), device.queue()
        for given, seen in ((theirs, theirs), (ours, ours.handle)):
            count.over(1, on=queue)(given, 10_000_000)
            assert seen.get()[0] == 2
    """
    on_backend("opencl", script)
