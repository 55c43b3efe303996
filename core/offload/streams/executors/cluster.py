"""The dask cluster of `offload run --scheduler` or `--workers`."""

import contextlib
import logging
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

from offload.errors import UsageError

_SECONDS_TO_CONNECT = 15


@contextlib.contextmanager
def connected(scheduler: str | None, workers: int | None, module_path: str) -> Iterator[Any]:
    if workers is not None and (scheduler or workers < 1):
        raise UsageError("give --scheduler, or else --workers with 1 or more")
    try:
        import distributed
    except ImportError:
        raise UsageError(
            'this needs the dask extra: pip install ".[dask]" in a clone of offload'
        ) from None
    folder, is_local = os.path.dirname(os.path.abspath(module_path)), scheduler is None

    class Preparation(distributed.WorkerPlugin):  # type: ignore[misc]
        """Runs on each worker, those that come later too."""

        def setup(self, worker: Any) -> None:
            sys.path.insert(0, folder)
            if is_local:  # Ctrl-C is for the command, which drains them
                signal.signal(signal.SIGINT, signal.SIG_IGN)

    with contextlib.ExitStack() as stack:
        address = scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",  # dask's default would probe an outside address
                protocol="tcp://",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                silence_logs=logging.ERROR,
            )
        )
        try:
            client = stack.enter_context(distributed.Client(address, timeout=_SECONDS_TO_CONNECT))
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach a dask scheduler at {address}: {error}") from None
        client.register_plugin(Preparation())
        yield client
