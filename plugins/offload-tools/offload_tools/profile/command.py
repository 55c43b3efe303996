"""Run a script, and report where its time went.

offload profile solver.py --steps 100     a table, after the script's own output
offload profile --json solver.py          the script's output then goes to standard error

The exit status is the script's.
"""

import argparse

from offload.cli.output import print_json
from offload_tools import scripts

add_arguments = scripts.add_arguments


def run(arguments: argparse.Namespace) -> int:
    from offload_tools.profile.recording import profile

    scripts.check_script(arguments.script)
    with profile() as found:
        status = scripts.run_script(arguments)
    if arguments.json:
        print_json(found.as_dict())
    else:
        print(f"\n{found}")
    return status
