"""Runs LLVM in another process, where its fatal errors and its global options harm nobody."""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

from offload.errors import CompileError, OffloadError, printable

_START = (
    "import pickle, signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from offload.compiler.worker import serve; serve()"
)
_MOST_IDLE = 2


class Outcome(NamedTuple):
    result: Any
    log: str
    """What the process wrote to standard error meanwhile."""


class _Worker:
    def __init__(self) -> None:
        self.parent = os.getpid()
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
        )
        self._send(sys.path)

    def _send(self, value: object) -> None:
        assert self._process.stdin is not None
        pickle.dump(value, self._process.stdin)
        self._process.stdin.flush()

    def ask(self, request: object) -> tuple[Any, Exception | None, str]:
        assert self._process.stdout is not None
        self._log.truncate(0)
        try:
            self._send(request)
            result, error = pickle.load(self._process.stdout)
        except (EOFError, OSError):
            self._process.wait()
            why = self._read_log().strip().partition("\n")[0] or "it crashed"
            raise CompileError(
                f"LLVM could not generate the code: {printable(why)[:500]}"
            ) from None
        return result, error, self._read_log()

    def _read_log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def is_usable(self) -> bool:
        return self.parent == os.getpid() and self._process.poll() is None

    def stop(self) -> None:
        if self.parent == os.getpid():
            self._process.kill()
        for file in (self._process.stdin, self._process.stdout, self._log):
            with contextlib.suppress(OSError):
                file and file.close()
        self._process.wait()


_idle: list[_Worker] = []


def in_child(
    function: Callable[..., Any], *args: Any, alone: bool = False, **kwargs: Any
) -> Outcome:
    """`alone`: in a process that is not used again, since the call changes LLVM's options."""
    worker = _Worker() if alone else _take_worker()
    try:
        result, error, log = worker.ask((function, args, kwargs))
    except BaseException:
        worker.stop()
        raise
    if alone or len(_idle) >= _MOST_IDLE:
        worker.stop()
    else:
        _idle.append(worker)
    if error is not None:
        raise error
    return Outcome(result, log)


def _take_worker() -> _Worker:
    with contextlib.suppress(IndexError):
        while not (worker := _idle.pop()).is_usable():
            worker.stop()
        return worker
    return _Worker()


@atexit.register
def _stop_workers() -> None:
    while _idle:
        _idle.pop().stop()


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):  # type: ignore[attr-defined]
        reply: tuple[Any, Exception | None]
        try:
            function, args, kwargs = pickle.load(sys.stdin.buffer)
            reply = function(*args, **kwargs), None
        except OffloadError as error:
            reply = None, error
        except RuntimeError as error:  # llvmlite's, for a module that does not parse or verify
            reply = None, CompileError(f"LLVM refuses the code: {printable(str(error))[:500]}")
        pickle.dump(reply, replies)
        replies.flush()
