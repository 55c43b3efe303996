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

        def launch_in_little_room(*words, launch=driver.cuLaunchKernel):
            model.require(max(block.size for block in driver.blocks.values()) < 1 << 20, model.OUT_OF_MEMORY)
            launch(*words)

        @ol.kernel
        def store(x):
            x[0] = 1

        driver.cuLaunchKernel = launch_in_little_room
        held, x = device.empty(1 << 20), device.zeros(1)
        assert "private memory" in fails(ol.OutOfMemoryError, lambda: store.over(1)(x))
        del held
        store.over(1)(x)
        assert x.numpy()[0] == 1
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
