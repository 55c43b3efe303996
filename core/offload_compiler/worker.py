"""Runs LLVM in another process, where its fatal errors and its global options harm nobody.

Each request starts from a clean state, which SPIR-V's back end needs: it keeps some from one module
to the next. So on Linux a server imports LLVM once, and forks for each; elsewhere it takes one.
"""

import atexit
import contextlib
import importlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from offload import system
from offload.errors import CompileError, OffloadError, printable

_MOST_IDLE = 4


class Outcome(NamedTuple):
    result: Any
    log: str
    """What the process wrote to standard error meanwhile."""


class _Worker:
    def __init__(self) -> None:
        self.parent = os.getpid()
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        self._process = subprocess.Popen(
            system.python_command(__name__),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # it forks, so it wants no threads
        )

    def ask(self, request: object) -> tuple[Any, Exception | None, str]:
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._log.truncate(0)
        try:
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()
            result, error = pickle.load(self._process.stdout)
        except (EOFError, OSError):
            if system.IS_LINUX:  # where LLVM can end only the server's child
                raise CompileError(
                    f"the compiler's process has ended: {self._read_log()}"
                ) from None
            result = error = None
        log = self._read_log()
        if result is None and error is None:
            why = printable(log.strip().partition("\n")[0])[:500] or "it crashed"
            error = CompileError(f"LLVM could not generate the code: {why}")
        return result, error, log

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


def in_child(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Outcome:
    """The function must not return None."""
    worker = _take_worker()
    try:
        result, error, log = worker.ask((function, args, kwargs))
    except BaseException:
        worker.stop()
        raise
    if len(_idle) >= _MOST_IDLE or not system.IS_LINUX:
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


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if not system.IS_LINUX:
        with replies:
            pickle.dump(_answer(*pickle.load(sys.stdin.buffer)), replies)
        return
    for module in ("offload_compiler.gpu.finish", "offload_compiler.llvm.codegen"):
        importlib.import_module(module)
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        request = pickle.load(sys.stdin.buffer)
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                with open(writing, "wb") as pipe:
                    pickle.dump(_answer(*request), pipe)
            except BaseException:
                traceback.print_exc(limit=0)
                os._exit(1)
            os._exit(0)
        os.close(writing)
        with open(reading, "rb") as pipe:
            reply = pipe.read()
        replies.write(pickle.dumps((None, None)) if os.waitpid(child, 0)[1] else reply)
        replies.flush()


def _answer(function: Any, args: Any, kwargs: Any) -> tuple[Any, Exception | None]:
    try:
        return function(*args, **kwargs), None
    except OffloadError as error:
        return None, error
    except RuntimeError as error:  # llvmlite's, for a module that does not parse or verify
        return None, CompileError(f"LLVM refuses the code: {printable(str(error))[:500]}")
