"""The `offload` command. Exit status: 0 done, 1 a negative answer, 2 bad input."""

import argparse
import importlib
import os
import sys
import types
from collections.abc import Sequence

import offload
from offload.errors import (
    BackendError,
    FilterError,
    NoDeviceError,
    OffloadError,
    describe,
    did_you_mean,
)

_COMMANDS = {
    "plugins": "list the installed backends, without loading any",
    "devices": "list the devices, or those that match a filter",
    "inspect": "list an image's members, and say which one an architecture would run",
    "which": "say which device an image selects here, and why not the others",
    "cache": "show or empty the cache of compiled kernels",
    "new-plugin": "write a small working backend, to start your own from",
}
_DESCRIPTION = """\
Run kernels on CPUs and on NVIDIA, AMD, OpenCL and Vulkan devices.

offload devices                                   what is here
offload doctor                                    does it all work?
offload which kernels.fatbin                      where would this image run?
offload build kernels.py -t host sm_90 -o k.fat   compile for another machine
"""
_EPILOGUE = """\
`offload COMMAND --help` has examples. Every command takes --json.
The exit status is 0 when done, 1 for a negative answer and 2 for bad input.
"""


def _added_commands() -> dict[str, str]:
    """The modules of other packages' commands, by name. None replaces one of the core's."""
    from offload.discovery.manifests import modules_in

    added = modules_in("offload.commands.v1")
    return {name: added[name] for name in sorted(added) if name not in _COMMANDS}


def _command(name: str) -> types.ModuleType | None:
    """Only this command is imported: the others would slow the start."""
    if name in _COMMANDS:
        return importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
    if (module := _added_commands().get(name)) is None:
        return None
    try:
        found = importlib.import_module(module)
    except Exception as error:
        raise BackendError(
            f"the command {name} cannot be used: importing {module} raised {describe(error)}; "
            "install its package again"
        ) from error
    if not all(callable(getattr(found, needed, None)) for needed in ("add_arguments", "run")):
        raise BackendError(
            f"the command {name} cannot be used: {module} needs the functions "
            "add_arguments(parser) and run(arguments)"
        )
    return found


def _summaries() -> dict[str, str]:
    summaries = dict(_COMMANDS)
    for name in _added_commands():
        try:
            first = (_command(name).__doc__ or "").partition("\n")[0].partition(". ")[0]
            summaries[name] = first[:1].lower() + first[1:].removesuffix(".")
        except BackendError as error:
            summaries[name] = str(error)
    return summaries


def _run(words: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "offload",
        None,
        _DESCRIPTION,
        _EPILOGUE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"offload {offload.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    module = _command(words[0]) if words else None
    if module is None:
        summaries = _summaries()
        if words and not words[0].startswith("-"):
            parser.error(f"there is no command {words[0]!r}; {did_you_mean(words[0], summaries)}")
        for name, text in summaries.items():
            commands.add_parser(name, help=text.replace("%", "%%"))
        parser.parse_args(words or ["--help"])
        return 2
    command = commands.add_parser(words[0])
    command.description, command.formatter_class = module.__doc__, parser.formatter_class
    command.add_argument("--json", action="store_true", help="print JSON, for scripts")
    module.add_arguments(command)
    # A filter such as -rocm looks like an option, so the command gets what the parser leaves.
    exclusions = [word for word in words[1:] if words[0] == "devices" and module.is_exclusion(word)]
    arguments = parser.parse_args([word for word in words if word not in exclusions])
    arguments.exclusions = exclusions
    return int(module.run(arguments) or 0)


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(list(sys.argv[1:] if argv is None else argv))
    except OffloadError as error:
        print(f"offload: {error}", file=sys.stderr)
        is_answer = isinstance(error, NoDeviceError | BackendError)
        return 1 if is_answer and not isinstance(error, FilterError) else 2
    except BrokenPipeError:  # a reader such as head has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        return 130
