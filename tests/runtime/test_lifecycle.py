"""init, shutdown, exit and fork, each in a new process."""


def test_init_with_nothing_is_lazy_and_all_is_not(with_toys):
    with_toys("""
        with ol.init(), ol.init([]):
            assert set(states().values()) == {"idle"}
        with ol.init(ol.ALL):
            assert states()["host"] == "ready" and log == ["init alpha", "init beta"]
    """)


def test_nested_init_widens_and_never_narrows(with_toys):
    with_toys("""
        with ol.init(["beta"]):
            assert [states()[n] for n in ("alpha", "beta", "host")] == ["excluded", *["ready"] * 2]
            with ol.init(["alpha"]):
                assert states()["alpha"] == states()["beta"] == "ready"
            assert log == ["init beta", "init alpha"]
        assert log[2:] == ["close alpha", "close beta"]
    """)


def test_naming_a_platform_that_cannot_start_leaves_the_count_alone(with_faulty_toys):
    with_faulty_toys("""
        ol.init(["alpha"])
        fails(ol.BackendError, lambda: ol.init(["dud"]))
        fails(ol.NoDeviceError, lambda: ol.init(["ghost"]))
        assert states()["alpha"] == "ready"
        ol.shutdown()
        assert log[-1] == "close alpha"
    """)


def test_sixteen_racing_threads_initialise_once(with_toys):
    with_toys("""
        import threading
        gate, arrays = threading.Barrier(16), []

        def first_use():
            gate.wait()
            arrays.append(ol.device("alpha").zeros(4))

        threads = [threading.Thread(target=first_use) for _ in range(16)]
        [t.start() for t in threads], [t.join() for t in threads]
        assert len(arrays) == 16 and len({a.device for a in arrays}) == 1
        assert log == ["init alpha", "open alpha:0"]
    """)


def test_shutdown_finishes_work_then_undoes_in_reverse(with_toys):
    with_toys("""
        import time
        with ol.init():
            kept = ol.device("beta").zeros(10)
            queue = ol.device("alpha:1").queue()
            queue.call(lambda: (time.sleep(0.1), log.append("work")))
        assert log[4:] == [
            "work", "close alpha:1 holding 0", "close alpha", "close beta:0 holding 0", "close beta"
        ], log
    """)


def test_shutdown_carries_on_past_an_error(with_faulty_toys):
    with_faulty_toys("""
        with warnings.catch_warnings(record=True) as caught, ol.init(["alpha", "sticky"]):
            pass
        assert log[-2:] == ["close sticky", "close alpha"]
        assert "stuck" in str(caught[0].message)
    """)


def test_handles_raise_after_shutdown_and_init_works_again(python):
    python("""
        import numpy as np

        @ol.kernel
        def add_one(x):
            x[ol.global_id()] += 1

        with ol.init():
            device = ol.device()
            queue, array, launch = device.queue(), device.zeros(4), add_one.over(4, on=device)
            event, view, plain = queue.record(), np.from_dlpack(array), np.zeros(4)
            for _ in range(100):
                launch(plain), add_one.over(4)(plain)
        for use in (
            device.queue, queue.synchronize, queue.record, array.numpy, event.synchronize,
            lambda: event.done, lambda: device.empty(1), lambda: launch(plain),
        ):
            assert "after ol.shutdown()" in fails(ol.BackendError, use)
        assert view.tolist() == [0] * 4
        with ol.init():
            add_one.over(4)(plain)
            fails(ol.BackendError, lambda: add_one.over(4)(array))
        assert plain.tolist() == [201] * 4
    """)


def test_a_library_cannot_end_the_arrays_of_an_application(python):
    python("""
        array = ol.device().array([1, 2])
        with ol.init():
            pass
        ol.shutdown()
        assert array.numpy().tolist() == [1, 2]
    """)


def test_exit_comes_before_the_vendors_own_handlers(with_toys):
    result = with_toys("""
        import atexit
        atexit.register(lambda: print(log[2:]))
        ol.device("alpha"), ol.device("beta")
    """)
    expected = ["close beta", "close alpha", "vendor exit beta", "vendor exit alpha"]
    assert result.stdout == f"{expected}\n"


def test_exit_with_live_objects_and_work_is_silent(python):
    result = python("""
        import threading, time

        @ol.kernel
        def grow(x):
            x[ol.global_id()] += 1

        queue = ol.device().queue()
        array = queue.device.zeros(1 << 20)
        for _ in range(50):
            grow.over(len(array), on=queue)(array)
        queue.call(lambda: print(array.numpy()[-1]))
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()
    """)
    assert result.stdout == "50.0\n"


def test_a_failure_that_nobody_waited_for_is_reported(python):
    result = python("ol.device().queue().call(lambda: 1 / 0)", noisy=True)
    assert "nothing waited for queued work that raised ZeroDivisionError" in result.stderr


FORK = """
        def in_child(action):
            warnings.simplefilter("ignore", DeprecationWarning)
            if (child := os.fork()) == 0:
                action()
                sys.exit(0)
            assert os.waitpid(child, 0)[1] == 0
"""


def test_listing_and_inspecting_leave_a_forked_child_free(with_toys):
    with_toys(f"""{FORK}
        ol.platforms(), ol.Image.read(b"alpha a1")
        assert log == []
        in_child(lambda: ol.device("alpha").zeros(3).numpy())
    """)


def test_after_fork_host_works_and_a_gpu_names_spawn(with_toys):
    with_toys(f"""{FORK}
        import numpy as np

        @ol.kernel
        def grow(x):
            x[ol.global_id()] += 1

        x, queue, on_gpu = np.zeros(1 << 21), ol.device().queue(), ol.device("alpha").zeros(3)

        def work():
            before = x[0]
            grow.over(len(x))(x)
            grow.over(len(x), on=queue)(x)
            queue.synchronize()
            assert (x == before + 2).all()

        def check():
            work()
            assert "spawn" in fails(ol.BackendError, on_gpu.numpy)
            assert "spawn" in fails(ol.BackendError, lambda: ol.device("alpha").queue())

        work(), in_child(check), work()
    """)
