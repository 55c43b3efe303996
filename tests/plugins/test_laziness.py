"""What is imported and initialised at each step, seen from a new process."""

import pytest


def test_importing_offload_imports_nothing_else(python):
    python("""
        heavy = imported("offload.", "offload_", "numpy", "llvmlite", "pluggy", "importlib_meta")
        assert not heavy, heavy
    """)


def test_listing_platforms_imports_no_plugin(with_toys):
    with_toys("""
        assert list(states())[:2] == ["alpha", "beta"]
        assert set(states().values()) == {"idle"}
        assert imported("toy_", "offload_", "llvmlite") == ["toy_log"]
    """)


def test_each_step_does_only_its_own_work(with_toys):
    with_toys("""
        image = ol.Image.read(b"beta b1")
        assert imported("toy_", "offload_") == ["toy_beta", "toy_log"]
        assert states()["beta"] == "loaded" and log == []

        device = ol.device(image=image)
        assert states()["beta"] == "ready" and log == ["init beta"]

        device.queue(), device.empty(4)
        assert log == ["init beta", "open beta:0"]
        assert imported("toy_", "offload_", "llvm") == ["toy_beta", "toy_driver", "toy_log"]
    """)


def test_stopping_early_leaves_later_platforms_alone(with_toys):
    with_toys("""
        devices = ol.devices()
        assert imported("toy_") == ["toy_log"]
        assert names([next(devices), next(devices)]) == ["alpha:0", "alpha:1"]
        assert states()["beta"] == states()["host"] == "idle"
    """)


def test_a_host_kernel_loads_no_other_backend(with_toys):
    with_toys("""
        import numpy as np

        @ol.kernel
        def count(out):
            out[ol.global_id()] = ol.global_id()

        count.over(3)(out := np.zeros(3))
        assert out.tolist() == [0, 1, 2]
        assert imported("toy_", "numba", "offload_cuda", "offload_rocm") == ["toy_log"]
    """)


def test_hardware_that_cannot_run_the_image_is_not_initialised(with_toys):
    with_toys("""
        message = fails(ol.NoDeviceError, lambda: ol.device(image=b"alpha a9"))
        assert "a9" in message and "is a1; rebuild it" in message
        assert "the image has no beta code" in message
        assert "toy_driver" not in sys.modules
    """)


def test_a_device_must_run_all_of_several_images(with_toys):
    with_toys("""
        assert names(ol.devices(image=[b"alpha a1 a2", b"alpha a2"])) == ["alpha:1"]
        assert names(ol.devices(image=[b"alpha a2", b"beta a2"])) == []
    """)


@pytest.mark.parametrize("source", ["environment", "file", "argument", "callback"])
def test_an_excluded_backend_is_never_imported(with_toys, tmp_path, source):
    (tmp_path / "settings.toml").write_text('platforms = ["beta"]')
    choose = {
        "environment": "os.environ['OFFLOAD_PLATFORMS'] = 'beta'",  # after the import: it counts
        "file": "os.environ['OFFLOAD_CONFIG'] = 'settings.toml'",
        "argument": "ol.init(['beta'])",
        "callback": "ol.init(lambda platform: platform.name in ('beta', 'host'))",
    }[source]
    with_toys(f"""
        {choose}
        assert names(ol.devices()) == ["beta:0", "beta:1", "host:0"]
        assert states()["alpha"] == "excluded" and "toy_alpha" not in sys.modules
        assert "excluded by" in fails(ol.NoDeviceError, lambda: ol.device("alpha"))
    """)


def test_broken_plugins_harm_no_other(with_faulty_toys):
    with_faulty_toys("""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            assert names([ol.device("gpu"), ol.device("gpu")]) == ["alpha:0"] * 2
        assert sorted(str(w.message).split()[1] for w in caught) == ["crash", "dud", "future"]
        assert [states()[n] for n in ("crash", "dud", "ghost", "future")] == [
            "failed", "failed", "absent", "failed"
        ]
    """)


def test_each_reason_for_a_missing_backend_reads_differently(with_faulty_toys):
    with_faulty_toys("""
        os.environ["OFFLOAD_PLATFORMS"] = "-beta"
        def why(name, kind): return fails(kind, lambda: ol.device(name))
        assert "ZeroDivisionError" in why("crash", ol.BackendError)
        assert "firmware is old" in why("dud", ol.BackendError)
        assert "no hardware or driver: no toy on the bus" in why("ghost", ol.NoDeviceError)
        assert "excluded by the filter '-beta' from OFFLOAD_PLATFORMS" in why("beta", LookupError)
        assert "v2" in why("future", ol.BackendError) and "v1" in why("future", ol.BackendError)
        assert "toy_future" not in sys.modules
    """)


def test_failed_init_is_not_retried(with_faulty_toys):
    with_faulty_toys("""
        for _ in range(3):
            with ol.init():
                fails(ol.BackendError, lambda: ol.device("crash"))
                try:
                    ol.device("dud")
                except ol.BackendError as error:
                    assert isinstance(error.__cause__, OSError)
        assert log == ["import crash", "init dud"]
    """)


def test_malformed_metadata_hides_no_backend(python, tmp_path):
    (folder := tmp_path / "site" / "bad-1.0.dist-info").mkdir(parents=True)
    (folder / "METADATA").write_text("Name: bad\nVersion: 1.0\n")
    (folder / "entry_points.txt").write_text("[offload.backends.v1]\nno equals sign\n")
    result = python("assert ol.device().kind == 'cpu'", PYTHONPATH=folder.parent, noisy=True)
    assert "malformed entry points" in result.stderr
