"""Memory that is shared with PyTorch and CuPy. Their streams are kept busy, so order shows."""

import contextlib
import gc

import cupy
import numpy as np
import pytest
import torch

import offload as ol

SIZE = 1 << 16
_SPIN = cupy.RawKernel(
    'extern "C" __global__ void spin() { for (auto t = clock64(); clock64() - t < 4e7;); }', "spin"
)


class Torch:
    view, kind = staticmethod(torch.from_dlpack), torch.Tensor
    copy = staticmethod(torch.clone)

    def array(self, data):
        return torch.tensor(data, device="cuda")

    def side_stream(self):
        return torch.cuda.stream(torch.cuda.Stream())

    def stream(self):
        return torch.cuda.current_stream()

    def delay(self):
        torch.cuda._sleep(40_000_000)


class CuPy:
    view, kind = staticmethod(cupy.from_dlpack), cupy.ndarray
    copy, array = staticmethod(cupy.copy), staticmethod(cupy.array)
    stream = staticmethod(cupy.cuda.get_current_stream)

    def side_stream(self):
        return cupy.cuda.Stream(non_blocking=True)

    def delay(self):
        _SPIN((1,), (1,), ())


@pytest.fixture(params=["default stream", "side stream"])
def side(request):
    return request.param == "side stream"


@pytest.fixture(params=[Torch, CuPy])
def library(request, side):
    library = request.param()
    with library.side_stream() if side else contextlib.nullcontext():
        warm = library.array(np.zeros(SIZE, np.int64))  # a first call waits for the whole GPU
        warm += 1
        library.delay(), library.copy(warm), distinct(warm)
        yield library
        library.stream().synchronize()


def distinct(array):
    return set(array.tolist())


@ol.kernel
def double(x):
    x[ol.global_id()] *= 2


@ol.kernel
def slowly_double(x, rounds):
    i, state = ol.global_id(), ol.u32(1)
    for _ in range(rounds):
        state = state * state * ol.u32(2) + ol.u32(1)
    x[i] *= 2 * int(state & 1)


def test_arrays_go_in_and_out(library, device):
    theirs = library.array(np.arange(6.0))
    double.over(3)(theirs[::2])
    assert theirs.tolist() == [0, 1, 4, 3, 8, 5]
    assert library.view(device.array(theirs)[1::2]).tolist() == [1, 3, 5]
    assert library.view(device.empty((0, 3))).shape == (0, 3)


def test_whole_array_calls_give_their_kind(library):
    data = np.random.default_rng(0).integers(100, size=SIZE)
    theirs = library.array(data)
    for name in ("sort", "cumsum"):
        result = getattr(ol, name)(theirs)
        assert type(result) is library.kind
        assert result.tolist() == getattr(np, name)(data).tolist()
    assert ol.sum(theirs) == data.sum()
    assert ol.elementwise(lambda a, b: a - b)(theirs, 1).tolist() == (data - 1).tolist()


def test_a_read_sees_their_queued_write(library, device):
    ours = device.zeros(SIZE, np.int64)
    view = library.view(ours)
    library.delay()
    view += 7
    assert distinct(ours.numpy()) == {7}


def test_a_block_is_not_reused_under_their_queued_read(library, device):
    copies = []
    for batch in range(4):
        view = library.view(device.array(np.full(SIZE, batch)))
        library.delay()
        copies.append(library.copy(view))
        del view
    assert list(map(distinct, copies)) == [{0}, {1}, {2}, {3}]


def test_histograms_can_be_copied_at_once(library):
    counts = []
    for batch in [library.array(np.full(100, n + 0.5)) for n in range(4)]:
        result = ol.histogram(batch, 4, (0, 4))[0]
        library.delay()
        counts.append(library.copy(result))
    assert [each.tolist() for each in counts] == (100 * np.eye(4)).tolist()


@pytest.mark.parametrize("owner", ["ours", "theirs"])
@pytest.mark.parametrize("way", ["queue", "their stream", "graph"])
def test_queued_work_comes_between_theirs(library, device, owner, way):
    queue = device.queue(library.stream() if way == "their stream" else None)
    given = device.zeros(SIZE, np.int64) if owner == "ours" else library.array(np.zeros(SIZE, int))
    theirs = library.view(given) if owner == "ours" else given
    launcher = slowly_double.over(SIZE, on=queue)
    with queue.capture() as graph:
        launcher(given, 100_000)
    for _ in range(6):  # past the launch at which the fast path starts
        library.delay()
        theirs += 1
        graph.launch() if way == "graph" else launcher(given, 100_000)
    assert distinct(theirs) == {126}


def test_a_stream_may_be_destroyed_before_the_array(device):
    ours = device.zeros(SIZE, np.int64)
    with CuPy().side_stream():
        view = cupy.from_dlpack(ours)
        CuPy().delay()
        view += 7
    gc.collect()
    double.over(SIZE, on=device.queue())(ours)
    assert distinct(ours.numpy()) == {14}


def test_the_cuda_array_interface_is_ordered_too(device):
    view = cupy.asarray(ours := device.zeros(SIZE, np.int64))
    CuPy().delay()
    view += 7
    assert distinct(ours.numpy()) == {7}


def test_a_result_outlives_a_shutdown(python):
    script = """
        import torch
        with ol.init():
            result = ol.cumsum(torch.ones(1 << 22, dtype=torch.int64, device="cuda"))
        other = torch.zeros(1 << 24, device="cuda")
        assert result[-1].item() == 1 << 22
    """
    python(script)


def test_pinned_tensors_serve_both_sides(device):
    tensor = torch.ones(4).pin_memory()
    double.over(4, on="host")(tensor)
    double.over(4, on=device)(tensor)
    assert tensor.tolist() == [4] * 4
