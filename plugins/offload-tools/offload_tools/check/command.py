"""Run a script, and report its races and reads of unset memory.

offload check solver.py --steps 10      every kernel runs on the host, whatever the script asks for
offload check --json solver.py          the script's output then goes to standard error

The exit status is 1 if anything is found, and otherwise the script's.
"""

import argparse
import os

from offload.cli.output import print_json
from offload_tools import scripts

add_arguments = scripts.add_arguments


def run(arguments: argparse.Namespace) -> int:
    from offload.runtime.session import finish_queued_work
    from offload_tools.check.checker import Checker

    scripts.check_script(arguments.script)
    # Checked code holds addresses of this process, so no other may compile or keep it.
    os.environ.update(OFFLOAD_INTERPRET="0", OFFLOAD_TUNE="0")
    checker = Checker()
    checker.start()
    status = scripts.run_script(arguments)
    finish_queued_work()
    findings, count = checker.findings, len(checker.kernels)
    if arguments.json:
        print_json({"kernels": count, "findings": [finding.as_dict() for finding in findings]})
    else:
        races = sum(finding.kind == "race" for finding in findings)
        totals = f"races: {races}, reads of unset memory: {len(findings) - races}"
        print(
            "", *findings, f"kernels checked: {count}, {totals}", sep="\n\n"[: 1 + bool(findings)]
        )
    return 1 if findings else status
