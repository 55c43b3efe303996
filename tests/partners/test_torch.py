"""What PyTorch knows of a tensor beyond its memory."""

import numba
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import offload as ol
from offload.discovery.adapters import adapter_for


@ol.kernel
def copy(source, target):
    target[ol.global_id()] = source[ol.global_id()]


@numba.cfunc("void(CPointer(float32))")
def clear(x):
    x[0] = 0


class Subclass(torch.Tensor):
    pass


USES = {
    "kernel": lambda t: copy.over(2)(t, np.zeros(2)),
    "sum": ol.sum,
    "sort": ol.sort,
    "values": lambda t: ol.sort(np.zeros(2), t),
    "array": lambda t: ol.device().array(t),
    "copy_from": lambda t: ol.device().zeros(2, "f4").copy_from(t),
    "copy_to": lambda t: ol.device().zeros(2, "f4").copy_to(t),
    "foreign": lambda t: ol.load(clear)["clear"].over(1)(t),
}
WRITES = {
    "kernel": lambda t: copy.over(2)(np.ones(2), t),
    "queued": lambda t: copy.over(2, on=ol.device().queue())(np.ones(2), t),
    "view": lambda t: copy.over(1)(np.ones(2), t[1:]),
    "subclass": lambda t: copy.over(2)(np.ones(2), t.as_subclass(Subclass)),
    "copy_to": USES["copy_to"],
    "foreign": USES["foreign"],
}


@pytest.mark.parametrize("use", USES)
def test_a_lazily_negated_tensor_is_refused(use):
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    USES[use](negated.resolve_neg())
    with pytest.raises(ol.LaunchError, match="resolve_neg"):
        USES[use](negated)


def test_a_lazily_conjugated_tensor_is_refused():
    with pytest.raises(ol.LaunchError, match="resolve_conj"):
        ol.device().array(torch.tensor([1 + 2j]).conj())


@pytest.mark.parametrize("write", WRITES)
def test_autograd_hears_of_a_write(write):
    weights, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weights * saved).sum()
    WRITES[write](saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("use", ["kernel", "sum", "sort", "values", "array", "copy_from"])
def test_a_read_leaves_a_tensor_as_it_was(use):
    tensor = torch.ones(2)
    USES[use](tensor)
    assert tensor._version == 0
    assert tensor.resize_(1000).shape == (1000,)


def test_a_tensor_for_inference_is_written():
    with torch.inference_mode():
        tensor = torch.zeros(2)
    WRITES["kernel"](tensor)
    assert tensor.tolist() == [1, 1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2, requires_grad=True),
        lambda: torch.ones(2).to_sparse(),
        lambda: torch.ones(2, dtype=torch.bfloat16),
        lambda: torch.ones(2, device="meta"),
    ],
    ids=["gradient", "sparse", "bfloat16", "meta"],
)
def test_a_tensor_with_no_plain_memory_is_refused(make):
    with pytest.raises(ol.LaunchError):
        USES["kernel"](make())


def test_a_tensor_on_another_gpu_is_exported_while_that_one_is_current(monkeypatch):
    """PyTorch's own check runs, on a tensor that only claims to be there."""
    current = [0]

    class Elsewhere(torch.Tensor):
        is_cuda, device = True, torch.device("cuda:1")

    def exchange(index):
        previous, current[0] = current[0], index
        return previous

    monkeypatch.setattr(torch.cuda, "current_device", lambda: current[0])
    monkeypatch.setattr(torch.cuda, "_exchange_device", exchange)
    monkeypatch.setattr(torch.cuda, "_maybe_exchange_device", exchange)
    tensor = torch.ones(2).as_subclass(Elsewhere)
    with pytest.raises(BufferError, match="different CUDA device"):
        tensor.__dlpack__(stream=-1)
    capsule = adapter_for(Elsewhere).convert(tensor).__dlpack__(stream=-1)
    assert (torch.from_dlpack(capsule).data_ptr(), current) == (tensor.data_ptr(), [0])


@pytest.mark.parametrize("is_queued", [False, True])
def test_the_fast_path_does_the_same(fast_path, monkeypatch, is_queued):
    queue, source, target = ol.device().queue(), torch.arange(2.0), torch.zeros(4)
    launch = copy.over(2, on=queue if is_queued else None)
    for _ in range(6):
        launch(source, target[::2])
    monkeypatch.setattr("offload.launch.launcher.Route.prepare", None)
    version = target._version
    launch(source + 5, target[1::2])
    queue.synchronize()
    assert target.tolist() == [0, 5, 1, 6]
    assert (source._version, target._version) == (0, version + 1)
    with pytest.raises(ol.LaunchError, match="resolve_neg"):
        launch(torch._neg_view(source), target[::2])


@pytest.mark.parametrize("write", ["kernel", "copy", "foreign"])
def test_autograd_hears_of_each_replay(write):
    queue, tensor = ol.device().queue(), torch.ones(2)
    with queue.capture() as graph:
        if write == "kernel":
            copy.over(2, on=queue)(np.zeros(2), tensor)
        elif write == "copy":
            queue.device.zeros(2, "f4").copy_to(tensor, on=queue)
        else:
            ol.load(clear)["clear"].over(1, on=queue)(tensor)
    graph.launch(), graph.launch(), queue.synchronize()
    assert (tensor[0], tensor._version) == (0, 2)


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
def test_a_tensor_with_a_tangent_is_refused():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(2), torch.ones(2))
        for use in USES.values():
            with pytest.raises(ol.LaunchError, match="tangent"):
                use(dual)
        copy.over(2)(dual.detach(), out := np.zeros(2))
    assert out.tolist() == [1, 1]


def test_a_subclass_with_operators_of_its_own_is_refused():
    class Logarithmic(torch.Tensor):
        @classmethod
        def __torch_function__(cls, *args, **kwargs):
            return super().__torch_function__(*args, **kwargs)

    with pytest.raises(ol.LaunchError, match="__torch_function__"):
        ol.sum(torch.ones(2).as_subclass(Logarithmic))
    assert ol.sum(torch.nn.Parameter(torch.ones(2), requires_grad=False)) == 2
