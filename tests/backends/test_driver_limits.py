"""What the vendors' drivers ask of a program beyond a right kernel."""


def test_long_parameter_lists_get_a_newer_ptx_or_a_refusal(on_backend):
    script = """
        @ol.kernel
        def add_all(numbers, x):
            for k in range(len(x)):
                x[k] = numbers[k]

        def version(count):
            ptx = add_all.inspect((1.5,) * count, np.zeros(1), on=device).assembly
            return ptx.partition(".version ")[2][:3]

        assert version(400) < "8.1" == version(600)
        assert "pass an array" in fails(ol.CompileError, lambda: version(4100))
    """
    on_backend("cuda", script)


def test_a_launch_frees_cached_blocks_for_private_memory(on_backend):
    script = """
        from standins import model

        @ol.kernel
        def store(x):
            kept = ol.private(4000, ol.f64)
            for k in range(4000):
                kept[k] = k + 1
            x[0] = kept[int(x[0])]

        x = device.zeros(1)
        held = [device.empty(model.CAPACITY // 16, np.uint8) for _ in range(15)]
        assert "private memory" in fails(ol.OutOfMemoryError, lambda: store.over(1)(x))
        held.pop()
        store.over(1)(x)
        assert x.numpy()[0] == 1
    """
    on_backend("cuda", script)


def test_the_driver_refuses_a_long_parameter_list_in_older_ptx(on_backend):
    script = """
        def load(version):
            head = f".version {version}\\n.target sm_80\\n.address_size 64\\n"
            return ol.load((head + ".visible .entry k(.param .b8 p[4800]) { ret; }").encode(), on=device)

        assert "parameter space" in fails(ol.ImageError, lambda: load("8.0"))
        assert load("8.1").kernels == ("k",)
    """
    on_backend("cuda", script)


def test_a_graph_loads_its_modules_before_the_capture(on_backend):
    script = """
        @ol.kernel
        def double(x, out):
            out[ol.global_id()] = 2 * x[ol.global_id()]

        x, queue = device.array(np.ones(8)), device.queue()
        with queue.capture() as graph:
            double.over(8, on=queue)(x, x)  # they overlap, which takes a second version
        graph.launch()
        assert (x.numpy() == 2).all() and driver.calls["cuModuleLoadDataEx"] == 2
    """
    on_backend("cuda", script)


def test_hip_is_never_asked_about_an_event_whose_stream_is_gone(on_backend):
    script = """
        @ol.kernel
        def double(x):
            x[ol.global_id()] *= 2

        x, context = device.array(np.ones(4)), device._state.context
        with ol.profile() as profile:
            for _ in range(3):
                with device.queue() as queue:
                    double.over(4, on=queue)(x)
                del queue
        assert profile.as_dict()["kernels"][0]["launches"] == 3
        assert driver.live()["stream"] == 1

        theirs = context.create_stream()
        for _ in range(2):  # the second time, a spare event was last recorded on a dead stream
            with device.queue() as queue:
                view = x.__dlpack__(stream=theirs.handle)
                queue.record()
            del queue
            consumer = context.consumer_stream(theirs.handle)
            consumer.synchronize(consumer.record())
    """
    on_backend("rocm", script)


def test_a_wait_for_one_gpu_does_not_break_a_capture_on_another(on_backend):
    script = """
        from concurrent.futures import ThreadPoolExecutor, wait

        first, second = (each._state.use().context for each in ol.devices("rocm"))
        theirs, capturing = second.create_stream(), first.begin_capture()
        waiting = ThreadPoolExecutor().submit(second.consumer_stream(theirs.handle).finish)
        wait([waiting], timeout=0.1)
        capturing.end_capture()
        waiting.result()
    """
    on_backend("rocm", script)


def test_each_partition_of_a_card_is_a_gpu(on_backend):
    script = """
        assert len([*ol.devices("gpu")]) == len([*ol.devices("rocm")]) == 2
    """
    on_backend("rocm", script, STANDIN_PARTITIONS="1", OFFLOAD_PLATFORMS="rocm")


def test_a_kernel_that_a_watchdog_stops_is_not_blamed_for_an_index(on_backend):
    script = """
        from offload_cuda.api import Result, error_for

        error = error_for(Result.CUDA_ERROR_LAUNCH_TIMEOUT)
        assert error.is_sticky and "split the launch" in str(error) and "index" not in str(error)
    """
    on_backend("cuda", script)


def test_work_that_opencl_has_given_up_is_not_taken_for_done(on_backend):
    script = """
        import pyopencl as cl

        stream, marker = device._state.use().stream, cl.UserEvent(device.handle)
        assert not stream.done(marker)
        marker.set_status(cl.status_code.OUT_OF_RESOURCES)
        assert "time limit" in fails(ol.BackendError, lambda: stream.done(marker))
    """
    on_backend("opencl", script)
