"""What the tests of other systems share."""

import json
import os
from pathlib import Path

from backends import SUITE

PROGRAM = Path(__file__).with_name("any_system.py")
KERNELS = Path(__file__).with_name("any_system_kernels.py")
NOT_LINUX = Path(__file__).with_name("not_linux")
IS_THOROUGH = bool(os.environ.get("EVERY_TARGET"))


def facts_in(output):
    """Of a run of PROGRAM."""
    greeting, facts = output.splitlines()
    assert greeting == "kernel says 7"
    return json.loads(facts)


def passes_of(run, sample, **variables):
    """How many of the conformance suite's tests ran: a sample, or with EVERY_TARGET=1 all."""
    # The default import mode would put this machine's NumPy before the other system's.
    words = [*SUITE, "offload.testing", "--offload-small", "-vv", "--import-mode=importlib"]
    output = run(*words, "--durations=40", *([] if IS_THOROUGH else ["-k", sample]), **variables)
    print(output[-6000:])  # for whoever chooses the sample
    return output.count("PASSED")
