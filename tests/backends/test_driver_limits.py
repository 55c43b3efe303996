"""What NVIDIA's driver asks of a program beyond a right kernel."""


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
