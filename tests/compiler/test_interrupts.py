def test_ctrl_c_ends_a_compilation_even_where_its_exception_is_discarded(python):
    script = """
        import contextlib, signal, numpy as np
        from offload_compiler import pipeline

        def optimise(kernel, optimise=pipeline.optimise):
            with contextlib.suppress(KeyboardInterrupt):  # as NumPy's comparison of dtypes does
                signal.raise_signal(signal.SIGINT)
            pipeline.optimise = optimise
            return optimise(kernel)

        @ol.kernel
        def store(x):
            x[0] = 8125

        signal.signal(signal.SIGINT, signal.default_int_handler)
        pipeline.optimise, x = optimise, np.zeros(1)
        fails(KeyboardInterrupt, lambda: store.over(1)(x))
        assert x[0] == 0 and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        store.over(1)(x)
        assert x[0] == 8125
    """
    python(script)
