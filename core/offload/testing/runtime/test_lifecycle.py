import os

import pytest

import offload as ol


def test_a_device_describes_itself(device):
    info = device.info
    assert device.platform.state == "ready"
    assert (info["name"], info["kind"], info["arch"]) == (device.name, device.kind, device.arch)
    assert ol.device(info["filter"]) is device
    assert min(info["memory_bytes"], info["max_group_size"], *info["max_group_shape"]) > 0


def test_init_works_again_after_shutdown(in_new_process):
    in_new_process("""
        for _ in range(3):
            with ol.init():
                queue, array = ol.device().queue(), ol.device().zeros(9, "i4")
                array.fill(5, on=queue)
                assert (array.numpy() == 5).all()
            try:
                array.numpy()
            except ol.BackendError:
                continue
            raise SystemExit("a handle outlived shutdown")
    """)


def test_threads_may_race_to_the_first_use(in_new_process):
    in_new_process("""
        sums = []
        def use(n):
            sums.append(ol.device().array(np.arange(n)).numpy().sum())
        threads = [threading.Thread(target=use, args=(5,)) for _ in range(16)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        assert sums == [10] * 16
    """)


def test_exit_finishes_the_work_in_flight(in_new_process):
    script = """
        queue, array = ol.device().queue(), ol.device().empty(1 << 20, "u1")
        array.fill(1, on=queue)
        queue.call(lambda: print("finished"))
        array.fill(2, on=queue)
    """
    assert in_new_process(script) == "finished\n"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_works_or_is_told_to_spawn(in_new_process):
    in_new_process("""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        array = ol.device().array([1, 2])
        if os.fork() == 0:
            try:
                os._exit(array.numpy().tolist() != [1, 2])
            except ol.BackendError as error:
                os._exit("spawn" not in str(error))
        assert os.wait()[1] == 0 and array.numpy().tolist() == [1, 2]
    """)
