"""Many threads, many processes, signals and exits. Each test is a program of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

SAXPY = """
import numpy as np

@ol.kernel
def saxpy(a, x, y):
    i = ol.global_id()
    y[i] += a * x[i]

def check(size=100_000, launch=None):
    x, y = np.ones((2, size), np.float32)
    (launch or saxpy.over(size))(2.0, x, y)
    assert (y == 3).all()
    return True
"""


def program(script):
    return SAXPY + textwrap.dedent(script)


MIXING = """
    import faulthandler, random, sys, threading
    from concurrent.futures import ThreadPoolExecutor
    faulthandler.dump_traceback_later(400, exit=True)
    sys.setswitchinterval(1e-4)

    def adder(amount):
        @ol.kernel
        def add(x):
            x[ol.global_id()] += amount
        return add

    def step(choices):
        with ol.init():
            device, amount = ol.device(choices.choice(PLACES)), choices.randrange(6)
            size = choices.choice([1, 100, LARGEST])
            x, y, queue = device.zeros(size, "f4"), device.zeros(size, "f4"), device.queue()
            x.fill(1, on=queue)
            adder(amount).over(size, on=queue)(x)
            on = choices.choice([queue, device])
            for _ in range(3):
                saxpy.over(size, on=on)(2.0, x, y)
            assert (y.numpy() == 6 * (1 + amount)).all()

    def work(seed):
        choices = random.Random(seed)
        for _ in range(STEPS):
            step(choices)
            together.wait() if _ % 2 else None  # so that the last shutdown really comes

    together = threading.Barrier(32, timeout=300)
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(work, range(32)))
"""


def test_32_threads_launch_allocate_compile_init_and_shut_down(python, tmp_path):
    choices = 'PLACES, LARGEST, STEPS = ["host", "serial"], 300_000, 20\n'
    python(choices + program(MIXING), OFFLOAD_CACHE=tmp_path / "cold")


def test_the_same_with_a_gpu(python, backend_environment):
    choices = 'PLACES, LARGEST, STEPS = ["host", "cuda:0", "cuda:1"], 300, 4\n'
    python(choices + program(MIXING), **backend_environment("cuda"))


def test_a_shutdown_under_running_threads_is_an_error_and_no_crash(python):
    script = """
        import threading, time
        ol.init()
        check(), (device := ol.device())
        outcomes = []
        def work(on):
            try:
                x, y = device.zeros(200_000, "f4"), device.zeros(200_000, "f4")
                while True:
                    saxpy.over(len(x), on=on)(2.0, x, y)
                    y[:1].numpy()
            except ol.BackendError as error:
                outcomes.append("shutdown" in str(error))
        threads = [threading.Thread(target=work, args=(on,)) for on in [device, device.queue()] * 4]
        [thread.start() for thread in threads], time.sleep(1)
        ol.shutdown()
        [thread.join() for thread in threads]
        assert outcomes == [True] * 8 and check()
    """
    python(program(script))


def test_16_processes_share_one_cold_cache(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("import offload as ol\n" + program("assert check(20_000_000)"))
    environment = os.environ | {"OFFLOAD_CACHE": str(tmp_path / "cache")}
    command = [sys.executable, "-W", "error", script]
    processes = [subprocess.Popen(command, env=environment) for _ in range(16)]
    assert [process.wait() for process in processes] == [0] * 16
    assert [path.suffix for path in (tmp_path / "cache").iterdir()] == [".kernel"] * 2


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_kernels_launchers_and_faults_cross_to_other_processes(method, python):
    script = f"""
        import multiprocessing
        warnings.filterwarnings("ignore", ".*multi-threaded")

        def by_kernel(kernel):
            return check(launch=kernel.over(100_000))

        if __name__ == "__main__":
            assert all(check(3_000_000) for _ in range(60))  # the pool and a shortcut are in use
            with multiprocessing.get_context({method!r}).Pool(2) as pool:
                assert all(pool.map(by_kernel, [saxpy] * 2))
                assert pool.apply(check, (3_000_000, saxpy.over(3_000_000)))
                assert "script.py" in fails(IndexError, lambda: pool.apply(check, (3, saxpy.over(4))))
                queued = (3, saxpy.over(3, on=ol.device().queue()))
                assert "this process" in fails(ol.LaunchError, lambda: pool.apply(check, queued))
            assert check()
    """
    python(program(script))


def test_a_fork_while_other_threads_compile_and_launch(python):
    script = """
        import signal, threading, time
        warnings.filterwarnings("ignore", ".*multi-threaded")
        def fresh(amount):
            @ol.kernel
            def add(x):
                x[ol.global_id()] += amount
            add.over(2_000_000)(x := np.zeros(2_000_000))
            return x[-1] == amount
        def churn():
            while not stop.is_set():
                fresh(time.time())
        fresh(0), (stop := threading.Event())
        (thread := threading.Thread(target=churn)).start()
        for number in range(12):
            time.sleep(0.013)
            if os.fork() == 0:
                signal.alarm(60)
                os._exit(not fresh(number + 1))
            status = os.wait()[1]
            if status:
                break
        stop.set(), thread.join()
        assert status == 0
    """
    python(program(script))


def test_ctrl_c_ends_a_long_launch_and_all_works_afterwards(python):
    script = """
        import math, signal, threading

        def last_never_ends(x):
            while x[0] == 0 and ol.global_id() == ol.global_size() - 1:
                x[1] += 1
        def many(x):
            ol.atomic_add(x, 0, math.sin(ol.global_id()))
        def around_a_barrier(x):
            while x[0] == 0:
                ol.barrier()
        def long_sum(x):
            for _ in range(10**15):
                x[1] = x[1] * 0.5 + 1

        signal.signal(signal.SIGINT, signal.default_int_handler)
        for function, shape, group in (
            (last_never_ends, 10_000, None), (many, 1 << 50, None),
            (around_a_barrier, 64, 8), (long_sum, 1, None),
        ):
            launch = ol.kernel(function).over(shape, group=group)
            for _ in range(2):
                x = np.zeros(2)
                timer = threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT))
                timer.start()
                fails(KeyboardInterrupt, lambda: launch(x))
                timer.join()
            assert check(3_000_000)
    """
    python(program(script))


def test_a_handler_that_raises_nothing_lets_the_launch_go_on(python):
    script = """
        import signal
        @ol.kernel
        def wait(flag):
            while ol.atomic_add(flag, 0, 0) == 0:
                pass
        with ol.init():
            wait.over(64)(flag := np.ones(1, np.int32))
            signal.signal(signal.SIGALRM, lambda *_: (check(), flag.fill(1)))
            flag[0] = 0
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            wait.over(64)(flag)
    """
    python(program(script))


def test_exit_with_a_launch_running_on_a_daemon_thread(python):
    script = """
        import threading, time
        def launch_for_ever():
            try:
                while check(2_000_000):
                    pass
            except ol.BackendError:
                pass
        check(2_000_000)
        threading.Thread(target=launch_for_ever, daemon=True).start()
        queue, x = ol.device().queue(), np.ones(2_000_000, np.float32)
        for _ in range(100):
            saxpy.over(len(x), on=queue)(2.0, x, x.copy())
        time.sleep(0.3)
    """
    python(program(script))


@pytest.mark.parametrize(("backend", "steps"), [("host", 1500), ("cuda", 40), ("opencl", 150)])
def test_threads_share_queues_and_freed_blocks_on_the_fast_path(
    backend, steps, python, backend_environment, fast_path
):
    script = f"""
        import faulthandler, random, time
        from concurrent.futures import ThreadPoolExecutor
        from offload.fastpath import library
        faulthandler.dump_traceback_later(400, exit=True)
        library.load(open({str(fast_path)!r}, "rb").read())
        sys.setswitchinterval(1e-4)

        @ol.kernel
        def add_often(times, x, y):
            for _ in range(times):
                y[ol.global_id()] += x[ol.global_id()]

        device = ol.device({backend!r})
        queues = [device.queue() for _ in range(3)]

        def work(seed):
            choices = random.Random(seed)
            for _ in range({steps}):
                queue, size, amount = choices.choice(queues), choices.randrange(1, 60), choices.randrange(9)
                x, y = device.empty(size, "f4"), device.empty(size, "f4")
                x.fill(amount, on=queue), y.fill(0, on=queue)
                add_often.over(size, on=queue)(times := choices.choice([1, 2, 300]), x, y)
                if choices.random() < 0.1:
                    choices.choice([queue.record, lambda: queue.call(int), lambda: time.sleep(0.002)])()
                saxpy.over(size, on=queue)(2.0, x, y)
                del x
                if choices.random() < 0.5:  # else both are freed under their work
                    assert (y.numpy() == (times + 2) * amount).all()

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(6)))
    """
    python(program(script), **backend_environment(backend))


def test_threads_that_share_a_queue_and_an_array_lose_no_launch(python, fast_path):
    script = f"""
        import sysconfig
        from concurrent.futures import ThreadPoolExecutor
        from offload.launch.launcher import Route
        from offload.fastpath import library
        library.load(open({str(fast_path)!r}, "rb").read())

        @ol.kernel
        def clear(x):
            for k in range(len(x)):
                x[k] = 0
        clear.over(1)(np.ones(100))  # a loop starts the pool, which long launches need

        device = ol.device()
        queue, x, y = device.queue(), device.array(np.ones(20_000)), device.zeros(20_000)
        launches = [saxpy.over(size, on=queue) for size in (8, 8, 8, 20_000)]
        def work(rounds):
            for launch in launches * rounds:
                launch(1.0, x, y)
        work(5)
        Route.prepare = None  # only the fast path can do without
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, [5000] * 4))
        assert y.numpy()[[0, -1]].tolist() == [4 * 20_005, 20_005]
        assert not (sysconfig.get_config_var("Py_GIL_DISABLED") and sys._is_gil_enabled())
    """
    python(program(script))
