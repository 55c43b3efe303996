"""The `offload` command. Exit status: 0 done, 1 a negative answer, 2 bad input."""

import argparse
import sys
from collections.abc import Sequence

import offload
from offload.cli import cache, devices, inspect, plugins, which
from offload.errors import BackendError, FilterError, NoDeviceError, OffloadError

_COMMANDS = {
    "plugins": plugins,
    "devices": devices,
    "inspect": inspect,
    "which": which,
    "cache": cache,
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="offload", description="Look at offload on this machine.")
    parser.add_argument("--version", action="version", version=f"offload {offload.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.add_argument("--json", action="store_true", help="print JSON, for scripts")
        module.add_arguments(command)
    # A filter such as -rocm looks like an option, so the command gets what the parser leaves.
    words = list(sys.argv[1:] if argv is None else argv)
    exclusions = [w for w in words[1:] if words[0] == "devices" and devices.is_exclusion(w)]
    arguments = parser.parse_args([word for word in words if word not in exclusions])
    arguments.exclusions = exclusions
    try:
        return int(_COMMANDS[arguments.command].run(arguments))
    except OffloadError as error:
        print(f"offload: {error}", file=sys.stderr)
        is_answer = isinstance(error, NoDeviceError | BackendError)
        return 1 if is_answer and not isinstance(error, FilterError) else 2
