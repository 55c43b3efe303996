"""The real PyTorch, PyCUDA and HIP. .ci/tools installs the last two."""

import numpy as np
import torch

import offload as ol
from tools import TOOLS, missing


@ol.kernel
def double(x):
    x[ol.global_id()] *= 2


def test_pytorchs_tensors_go_in_and_out():
    tensor = torch.arange(6.0)
    double.over(3)(tensor[::2])
    assert tensor.tolist() == [0, 1, 4, 3, 8, 5]
    array = ol.device().array(tensor)
    torch.from_dlpack(array[1:]).add_(1)
    assert (array.numpy() == np.array([0, 2, 5, 4, 9, 6])).all()


def test_the_real_hip_with_no_gpu_is_absent(python):
    folder = next(TOOLS.glob("rocm/lib/libamdhip64.so"), None) or missing("HIP")
    script = """
        import numpy as np
        assert names(ol.devices("rocm,host")) == ["host:0"]
        (rocm,) = (platform for platform in ol.platforms() if platform.name == "rocm")
        assert rocm.state == "absent" and "HIP finds no GPU" in rocm.reason, rocm.reason
        assert ol.sum(np.ones(5)) == 5
    """
    python(script, LD_LIBRARY_PATH=folder.parent, ROCR_VISIBLE_DEVICES="99")


def test_pycuda_shares_the_context_its_arrays_and_its_streams(on_backend):
    package = next(TOOLS.glob("pycuda/lib/python3*/site-packages"), None) or missing("PyCUDA")
    script = f"""
        sys.path.append({str(package)!r})
        import pycuda.driver as cuda, pycuda.gpuarray as gpuarray

        @ol.kernel
        def double(x):
            x[ol.global_id()] *= 2

        cuda.init()
        context = cuda.Device(0).retain_primary_context()
        context.push()
        theirs, stream = gpuarray.to_gpu(np.arange(6, dtype=np.float32)), cuda.Stream()
        double.over(3)(theirs[::2])
        with device.queue(stream) as queue:
            double.over(6, on=queue)(theirs)
        assert theirs.get().tolist() == [0, 2, 8, 6, 16, 10]

        ours = device.array(theirs)
        double.over(6, on=device.queue())(ours)
        assert gpuarray.GPUArray(6, np.float32, gpudata=ours.handle).get()[-1] == 20
        del theirs, stream, queue
        context.pop()
        del context  # the stand-in is Python, and ends with the interpreter
    """
    on_backend("cuda", script, LD_PRELOAD=TOOLS / "pycuda/lib/libstdc++.so.6")  # it needs its own
