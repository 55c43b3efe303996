"""Runs a user's script in this process, for the commands that watch one."""

import argparse
import contextlib
import os
import runpy
import sys
import traceback
from collections.abc import Iterator

from offload.errors import UsageError

_INTERRUPTED = 130


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", metavar="SCRIPT", help="a Python file")
    parser.add_argument("words", metavar="ARGS", nargs=argparse.REMAINDER, help="its own arguments")


def check_script(path: str) -> None:
    if not os.path.isfile(path):
        raise UsageError(f"there is no file {path}; name a Python script")


def run_script(arguments: argparse.Namespace) -> int:
    """As Python would. Returns its exit status. With --json, its output goes to standard error."""
    path = os.path.abspath(arguments.script)
    sys.argv[:] = path, *arguments.words
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    with _output_aside() if arguments.json else contextlib.nullcontext():
        try:
            runpy.run_path(path, run_name="__main__")
        except SystemExit as end:
            if end.code is None or isinstance(end.code, int):
                return end.code or 0
            print(end.code, file=sys.stderr)
            return 1
        except BaseException as error:
            frames = error.__traceback__
            while frames is not None and frames.tb_frame.f_code.co_filename != path:
                frames = frames.tb_next
            traceback.print_exception(type(error), error, frames)
            return _INTERRUPTED if isinstance(error, KeyboardInterrupt) else 1
    return 0


@contextlib.contextmanager
def _output_aside() -> Iterator[None]:
    """That of native code and of child processes too."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)
