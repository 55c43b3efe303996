import json
import re
from pathlib import Path

import checked_races

KERNELS = Path(__file__).with_name("checked_kernels.py")


def line_of(where):
    file, _, line = where.rpartition(":")
    assert file == str(KERNELS)
    return int(line)


def test_it_finds_just_what_is_there(command):
    output = command("-m", "offload", "check", "--json", KERNELS, status=1)
    assert not output.stderr
    found = {}
    for finding in json.loads(output.stdout)["findings"]:
        for access in finding["accesses"]:
            who = access["work_item"]
            words = f"{tuple(who) if isinstance(who, list) else who} {access['does']} {access['element']}"
            line = line_of(access["where"])
            found[line] = (
                f"{found[line]}, {words}" if line in found else f"{finding['kind']}: {words}"
            )
        if finding["kind"] == "unset":
            found[line_of(finding["made_at"])] = "made"
    lines = enumerate(KERNELS.read_text().splitlines(), 1)
    expected = {
        n: m[1] for n, line in lines if (m := re.search(r"\S  # ((race|unset|made).*)", line))
    }
    (in_library,) = (n for n, words in expected.items() if words == "unset")
    assert found.pop(in_library).startswith(expected.pop(in_library))
    assert found == expected


SCRIPT = """\
import sys
import numpy as np
import offload as ol

@ol.kernel
def scatter(keys, out):
    out[keys[ol.global_id()]] = ol.global_id()

scatter.over(2)(np.array([0, int(sys.argv[1])]), np.zeros(2))
"""


def test_the_status_says_whether_anything_was_found(command, tmp_path):
    (tmp_path / "a.py").write_text(SCRIPT)
    clean = command("-m", "offload", "check", "a.py", 1).stdout
    assert clean.strip() == "kernels checked: 1, races: 0, reads of unset memory: 0"
    racing = command("-m", "offload", "check", "a.py", 0, status=1).stdout
    for item in (0, 1):
        assert f"a.py:7: work-item {item} writes out[0]\n    out[keys[ol.global_id()]] =" in racing


def test_it_agrees_with_brute_force_on_random_kernels():
    assert 3 < checked_races.run(0, 20) < 17
