"""Other libraries' arrays and streams. Here a second queue plays the other library."""

import pytest

START = """
        from offload.backend import dlpack

        @ol.kernel
        def double(x):
            x[ol.global_id()] *= 2

        theirs, array = device.queue(), device.zeros(8, np.float32)
        lent = array[::2]._lend(-1)
        # Work that offload does not know of, and that nothing has run yet.
        theirs._timeline.stream.fill(array._region.pointer, np.float32(3).tobytes(), 8)
"""


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
@pytest.mark.parametrize("on", ["None", "device.queue()"])
@pytest.mark.parametrize("versioned", [True, False])
def test_a_dlpack_tensor_is_used_in_place_after_its_stream(backend, on, versioned, on_backend):
    script = f"""{START}
        class Tensor:
            def __dlpack_device__(self):
                return array.__dlpack_device__()

            def __dlpack__(self, *, stream{", **options" * versioned}):
                device._state.context.borrow_stream(stream).wait(theirs._timeline.stream.record())
                return dlpack.export_tensor(lent, self.__dlpack_device__(){", **options" * versioned})

        double.over(4, on=(place := {on}))(Tensor())
        place and place.synchronize()
        assert array.numpy().tolist() == [6, 3] * 4
    """
    on_backend(backend, script)


def test_the_cuda_array_interface_goes_in_and_out(on_backend):
    script = f"""{START}
        class Theirs:
            __cuda_array_interface__ = dlpack.interface_of(lent) | {{"stream": theirs.handle}}

        assert ol.sum(Theirs()) == 12
        double.over(4, on=(ours := device.queue()))(Theirs())
        ours.synchronize()
        double.over(8, on=ours)(array)
        interface = array[1:].__cuda_array_interface__
        assert not driver.objects[ours.handle][2].pending and interface["stream"] is None
        assert (interface["data"][0], interface["shape"]) == (array.handle + 4, (7,))
        assert array.numpy().tolist() == [12, 6] * 4

        Theirs.__cuda_array_interface__["data"] = (array.handle, True)
        assert "read-only" in fails(ol.LaunchError, lambda: double.over(4)(Theirs()))
        assert not hasattr(ol.device("host").zeros(1), "__cuda_array_interface__")
    """
    on_backend("cuda", script)


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_another_librarys_stream_is_used_and_never_destroyed(backend, on_backend):
    script = f"""{START}
        from types import SimpleNamespace as Stream
        handle = theirs.handle
        for stream in (Stream(cuda_stream=handle), Stream(ptr=handle), Stream(handle=handle), handle):
            with device.queue(stream) as queue:
                double.over(8, on=queue)(array)
            del queue
        assert array.numpy().tolist() == [48] * 8 and handle in driver.objects
        assert np.from_dlpack(array, device="cpu")[0] == 48
        fails(ol.LaunchError, lambda: device.queue("fast"))
    """
    on_backend(backend, script)


def test_pyopencls_arrays_and_queues_go_in_and_out(python, backend_environment):
    script = """
        import numpy as np, pyopencl as cl, pyopencl.array

        @ol.kernel
        def double(x):
            x[ol.global_id()] *= 2

        queue = cl.CommandQueue(context := cl.Context(cl.get_platforms()[0].get_devices()))
        theirs = pyopencl.array.to_device(queue, np.arange(8))
        double.over(3)(theirs[1:7:2])
        device = ol.device("opencl")
        assert theirs.get().tolist() == [0, 2, 2, 6, 4, 10, 6, 7] and device.handle == queue.context

        ours = device.array(theirs)
        double.over(8, on=device.queue(queue))(ours)
        lent = ours[2:].handle
        del ours
        device.zeros(8, int)
        assert lent.get().tolist() == [4, 12, 8, 20, 12, 14]

        stranger = pyopencl.array.zeros(cl.CommandQueue(other := cl.Context([queue.device])), 3, int)
        assert "device.handle" in fails(ol.LaunchError, lambda: double.over(3)(stranger))
    """
    python(script, **backend_environment("opencl"))


def test_a_driver_is_given_no_copy_between_two_libraries_views_that_overlap(on_backend):
    script = """
        from offload.backend.gpu_driver import GpuStream

        array, copy = device.array(np.arange(8.0)), GpuStream.copy

        class Tensor:
            __cuda_array_interface__ = array[:-1].__cuda_array_interface__

        def apart(stream, *sides):
            first, second = (side.memory.handle + side.offset for side in sides[:2])
            assert abs(first - second) >= sides[2]
            return copy(stream, *sides)

        GpuStream.copy = apart
        array[1:].copy_from(Tensor())
        assert array.tolist() == [0, *range(7)]
    """
    on_backend("cuda", script)
