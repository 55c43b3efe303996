"""How the native code comes, and what runs without it, over thousands of launches."""

from pathlib import Path

import pytest

import offload as ol
from offload.fastpath import library
from sample_images import FOLDER

VERSION_1 = Path(__file__).parent.parent / "programs/version_1.fat"
START = """
        import numpy as np, threading, time
        from offload.launch.launcher import Route

        general, prepare = [], Route.prepare
        Route.prepare = lambda *args: general.append(1) or prepare(*args)

        def launch_many(kernel, device, count):
            queue, x, y = device.queue(), device.array(np.ones(8, "f4")), device.zeros(8, "f4")
            for number in range(count):
                kernel.over(8, on=queue if number % 8 or device.kind == "gpu" else None)(1.0, x, y)
            assert (y.numpy() == count).all()

        def await_arrival():
            for thread in threading.enumerate():
                thread.name == "offload-fast-path" and thread.join()
"""


def absent(*packages):
    return f"""
        sys.modules.update(dict.fromkeys({packages!r}))  # so that importing one fails
    """


def saxpy(a: ol.f32, x: ol.Array1D[ol.f32], y: ol.Array1D[ol.f32]):
    y[ol.global_id()] += a * x[ol.global_id()]


@pytest.fixture
def image(tmp_path):
    def build(target):
        (tmp_path / "kernels.fat").write_bytes(ol.build(ol.kernel(saxpy), target))
        return "kernels.fat"

    return build


def test_a_gpu_user_gets_it_with_no_other_backend_and_no_llvm(
    image, python, backend_environment, tmp_path
):
    script = f"""{START}
        program = ol.load({image("sm_90")!r})
        launch_many(program["saxpy"], program.device, 1000)
        await_arrival(), general.clear()
        launch_many(program["saxpy"], program.device, 1000)
        assert len(general) <= 3
        assert states()["host"] == "idle"
        assert not imported("llvmlite", "offload_compiler", "offload_host")
        fails(ChildProcessError, os.wait)
    """
    variables = {"OFFLOAD_PLATFORMS": "cuda", "OFFLOAD_CACHE": tmp_path / "cold"}
    python(script, **backend_environment("cuda") | variables)
    assert len(list((tmp_path / "cold").iterdir())) == 1


def test_a_broken_package_fails_no_launch(image, python, backend_environment, tmp_path):
    (tmp_path / "offload_host.py").write_text("raise RuntimeError('broken')")  # beside the script
    script = f"""{START}
        program = ol.load({image("sm_90")!r})
        for _ in range(2):
            launch_many(program["saxpy"], program.device, 100)
            await_arrival()
        assert len(general) == 200
    """
    python(script, **backend_environment("cuda") | {"OFFLOAD_CACHE": tmp_path / "cold"})


@pytest.mark.parametrize("is_version_1", [True, False])
def test_images_and_streams_need_no_compiler(is_version_1, image, python, tmp_path):
    script = f"""{absent("offload_compiler", "llvmlite")}{START}
        program = ol.load({str(VERSION_1) if is_version_1 else image("host")!r}, on="host")
        kernel, device = program["saxpy"], program.device
        launch_many(kernel, device, 3000)
        assert len(general) == 3000 if {is_version_1} else len(general) < 10

        queue, x, y = device.queue(), *np.ones((2, 500_000), "f4")
        with queue.capture() as graph:
            kernel.over(len(x), on=queue)(2.0, x, y)
        graph.launch(), graph.launch(), queue.synchronize()
        assert (y == 5).all()

        foreign = ol.load({str(FOLDER / "host_x86_64.so")!r})["saxpy"].over(1)
        for _ in range(2000):
            foreign(np.int32(4), np.float32(1), x, y)
        assert y[3] == 2005

        class Doubler:
            def __init__(self, queue):
                self.queue = queue

            async def process(self, number):
                value = self.queue.device.array(np.full(1, number, "f4"))
                kernel.over(1, on=self.queue)(1.0, value, value)
                await self.queue
                return value.numpy()[0]

        results = []
        ol.streams.run(Doubler, range(200), streams=2, sink=lambda event, result: results.append(result))
        assert sorted(results) == list(range(0, 400, 2))
        assert "needs the kernel compiler" in fails(ol.OffloadError, lambda: ol.kernel)
    """
    python(script, OFFLOAD_CACHE=tmp_path / "cold")


@pytest.mark.parametrize(
    "source",
    ["fastpath/native/prologue.py", "runtime/prologue.py", "backend/gpu_abi.py"],
)
def test_the_key_follows_each_source_of_the_code(source, monkeypatch):
    before, read = library._key.__wrapped__(), Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda p: read(p) + b"#" * p.match(source))
    assert library._key.__wrapped__() != before
