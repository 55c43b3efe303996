import pytest

EVERY_CALL = """
    device = ol.device(BACKEND + ":local")
    queue = device.queue()
    VIEWS = [lambda a: a, lambda a: a[1], lambda a: a[:, 2], lambda a: a[::-1, 1::2], lambda a: a[2, 3, ...], lambda a: a[:0]]

    def of(rank):
        return np.arange(24.0).reshape(4, 6) + 100 * (rank + 1)

    def blocking(mine, theirs):
        for turn in (0, 1):
            comm.Send(mine, other) if turn == rank else comm.Recv(theirs, source=other)

    def completed_by(complete):
        def exchange(mine, theirs):
            complete([comm.Irecv(theirs, other), comm.Isend([mine, MPI.DOUBLE], dest=other)])
        return exchange

    def polling(requests):
        while not MPI.Request.Testall(requests): pass

    def broadcasts(mine, theirs):
        for root in (0, 1):
            comm.Bcast(mine if root == rank else theirs, root)

    EXCHANGES = [
        blocking,
        broadcasts,
        lambda mine, theirs: comm.Sendrecv(mine, other, recvbuf=theirs, source=other),
        completed_by(MPI.Request.Waitall),
        completed_by(polling),
        completed_by(lambda requests: [each.Wait() for each in requests]),
        completed_by(lambda requests: [MPI.Request.Waitany(requests) for _ in requests]),
    ]
    for view in VIEWS:
        for make in (device.array, np.array):
            read = lambda a: a if make is np.array else a.numpy()
            for exchange in EXCHANGES:
                mine, theirs, expected = make(of(rank)), make(-of(rank)), -of(rank)
                exchange(view(mine), view(theirs))
                view(expected)[...] = view(of(other))
                assert (read(theirs) == expected).all() and (read(mine) == of(rank)).all()
            total, expected = make(of(rank)), of(rank)
            view(expected)[...] = view(of(0) + of(1))
            comm.Allreduce(MPI.IN_PLACE, view(total))
            assert (read(total) == expected).all()
            request = comm.Iallreduce(view(make(of(rank))), view(total := make(of(rank))))
            request.Wait()
            assert (read(total) == expected).all()
            comm.Reduce(view(make(of(rank))), view(total := make(of(rank))), root=1)
            assert (read(total) == (expected if rank else of(rank))).all()

    # What does not arrive stays as it was.
    for receive in (comm.Recv, lambda *args: comm.Irecv(*args).Wait()):
        sent, into = comm.Isend(device.array([1.0, 2.0]), other), device.array(of(0))
        receive(into[:, 1], other)
        sent.Wait()
        assert into.numpy()[:, 1].tolist() == [1, 2, 113, 119]
    request = comm.Irecv(into[:, 0], MPI.PROC_NULL)
    into.fill(7)
    request.Wait()
    assert (into.numpy() == 7).all()
    comm.Allgatherv(device.array([rank + 1.0]), [into[:, 0], ([1, 1], [0, 2])])
    assert into.numpy()[:, 0].tolist() == [1, 7, 2, 7]

    # mpi4py's requests of some collectives hold no buffer.
    into = device.zeros((4, 2))
    comm.Iallgatherv(device.array([rank + 1.0]), [into[:, 0], ([1, 1], [0, 2])]).Wait()
    assert into.numpy()[:, 0].tolist() == [1, 0, 2, 0]
    import weakref
    sent = weakref.ref(temporary := np.ones(1))
    request = comm.Iallreduce(temporary, total := np.zeros(1))
    del temporary
    assert sent() is not None
    MPI.Request.Waitall([request])
    assert total == 2 and not request

    # Fortran's order travels as C's too, unless the call could mean that of the memory.
    columns, into = np.asfortranarray(of(rank)), device.zeros((4, 6))
    comm.Sendrecv([columns, MPI.DOUBLE], other, recvbuf=into, source=other)
    comm.Sendrecv(into, other, recvbuf=(back := np.zeros((6, 4)).T), source=other)
    assert (into.numpy() == of(other)).all() and (back == of(rank)).all()
    assert ".T" in fails(ol.LaunchError, lambda: comm.Allgather(columns, np.empty(48)))
    assert ".T" in fails(ol.LaunchError, lambda: comm.Send([columns, 4], other))

    # Datatypes pick two edges of one array, while the program changes what lies between.
    edges = [MPI.DOUBLE.Create_subarray((4, 6), (4, 1), (0, n)).Commit() for n in (0, 5)]
    into, expected = device.array(of(rank)), of(other)
    requests = [comm.Irecv([into, 1, edge], other, tag) for tag, edge in enumerate(edges)]
    into[:, 1:5] = expected[:, 1:5] = -1
    for tag, edge in enumerate(edges):
        comm.Send([device.array(of(rank)), 1, edge], other, tag)
    MPI.Request.Waitall(requests)
    assert (into.numpy() == expected).all()
    assert "has 32" in fails(ol.LaunchError, lambda: comm.Recv([into[:, 0], 1, edges[0]], other))

    # A send follows the queued writes, and a receive the queued reads.
    import time
    for view in VIEWS[1:3]:
        mine, theirs, seen = (device.zeros((4, 6)) for _ in range(3))
        queue.call(lambda: time.sleep(0.05))
        mine.fill(rank + 1, on=queue)
        sent = comm.Isend(view(mine), other)
        queue.call(lambda: time.sleep(0.05))
        seen.copy_from(theirs, on=queue)
        MPI.Request.Waitall([sent, comm.Irecv(view(theirs), other)])
        assert (view(theirs).numpy() == other + 1).all() and not seen.numpy().any()
"""


@pytest.mark.parametrize("backend", ["host", "cuda", "opencl"])
def test_any_array_or_view_is_sent_and_received(backend, on_ranks, backend_environment):
    on_ranks(f"    BACKEND = {backend!r}{EVERY_CALL}", **backend_environment(backend))


def test_dense_memory_of_the_host_is_not_copied(on_ranks):
    on_ranks("""
        into = ol.device().zeros(3)
        request = comm.Irecv(into, other)
        comm.Send(np.ones(3), other)
        while not request.Get_status(): pass
        assert into.numpy().all()  # before the request has been completed
        request.Wait()
    """)


def test_an_mpi_that_reads_gpus_is_given_their_addresses(on_ranks, backend_environment):
    on_ranks(
        """
        from standins.cuda import driver
        from offload.mpi import communicator

        device = ol.device("cuda:local")
        assert device.info["filter"] == f"cuda:{rank}"
        array, given = device.zeros((4, 6)), []
        comm.Sendrecv(array[0], other, recvbuf=array[1], source=other)
        assert driver.traffic == {"down": 48, "up": 48}  # this MPI says that it cannot

        def send(comm, buf, dest):
            given.append(MPI.buffer(buf).address if isinstance(buf, np.ndarray) else buf)

        call = communicator._Call("Send", send, ["buf", "dest"], communicator._ANY_GPU).as_method()
        call(comm, array[1], other)
        assert given[0].__cuda_array_interface__["data"][0] == array.handle + 48
        assert driver.traffic["down"] == 48
        ol.mpi.wrap(comm, gpu_aware=True).Sendrecv(array[:, 0], other, recvbuf=array[:, 1], source=other)
        """,
        **backend_environment("cuda"),
    )


def test_derived_communicators_take_arrays_and_misuse_is_refused(on_ranks):
    on_ranks("""
        device = ol.device("host:local")
        assert comm.allreduce(device.info["threads"]) <= max(ol.device().info["threads"], 2)
        array = device.zeros((2, 2))
        assert isinstance(comm, MPI.Intracomm) and comm == MPI.COMM_WORLD
        for derived in (comm.Dup(), comm.Split(0), comm.Create_cart([2]), comm.Split_type(MPI.COMM_TYPE_SHARED)):
            array.fill(1)
            derived.Allreduce(MPI.IN_PLACE, array[:, 0])
            assert array.numpy().tolist() == [[2, 1], [2, 1]]
            derived.Free()
        assert comm.Split(MPI.UNDEFINED) == MPI.COMM_NULL
        ring = comm.Create_cart([2], periods=[False])
        ring.Neighbor_allgather(device.array([5.0]), array[:, 1])
        assert array.numpy()[:, 1].tolist() == [[1, 5], [5, 1]][rank]

        assert "such as Isend" in fails(ol.LaunchError, lambda: comm.Send_init(array, other))
        assert "MPI.COMM_WORLD" in fails(ol.LaunchError, lambda: ol.mpi.wrap(2))
        fails(TypeError, lambda: comm.Send(array, other, dest=other))
        with device.queue().capture():
            assert "between two graphs" in fails(ol.LaunchError, lambda: comm.Send(array, other))

        # A fault of the queue that a receive had to wait for is not lost.
        @ol.kernel
        def stray(x, out):
            out[0] = x[9, 0]

        queue, request = device.queue(), comm.Irecv(array[:, 0], other)
        stray.over(1, on=queue)(array, np.zeros(1))
        comm.Send(np.ones(2), other)
        request.Wait()
        fails(IndexError, array.numpy)
    """)
