def test_a_fork_waits_for_another_threads_late_import(python, tmp_path):
    (tmp_path / "offload_late.py").write_text("def load(): import slow")
    (tmp_path / "slow.py").write_text(
        "import __main__, time; __main__.begun.set(); time.sleep(0.3)"
    )
    script = """
        import offload_late, signal, threading
        warnings.simplefilter("ignore", DeprecationWarning)
        begun = threading.Event()
        threading.Thread(target=offload_late.load).start()
        begun.wait()
        if not (child := os.fork()):
            signal.alarm(20)
            offload_late.load()
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    """
    python(script)


def test_a_child_does_not_wait_for_a_lock_that_another_thread_held(python):
    script = """
        import threading
        from offload.forks import RenewedLock
        warnings.simplefilter("ignore", DeprecationWarning)
        lock = RenewedLock()
        with lock.current:
            def fork():
                if not (child := os.fork()):
                    os._exit(not lock.current.acquire(timeout=5))
                print(os.waitpid(child, 0)[1], lock.current.acquire(blocking=False))
            (thread := threading.Thread(target=fork)).start()
            thread.join()
    """
    assert python(script).stdout == "0 False\n"
