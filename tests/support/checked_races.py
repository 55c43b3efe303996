"""Random kernels whose every index is data, judged by `offload check` and by brute force.

python tests/support/checked_races.py FIRST_SEED COUNT
"""

import itertools
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

ITEMS = 24
STATEMENTS = {
    "reads": "out[i, {n}] = {array}[keys[{n}, i]]",
    "writes": "{array}[keys[{n}, i]] = values[{n}, i]",
    "updates": "{array}[keys[{n}, i]] += 1",
}


def program(seed):
    """Its lines, the pairs of accesses that race, and whether the result shows that."""
    rng = random.Random(seed)
    group, is_shared = rng.choice([(None, False), (8, False), (8, True), (24, True)])
    size, dtype = rng.choice([40, 200, 2000]), rng.choice(["uint8", "int16", "float32", "int64"])
    lines = [
        "@ol.kernel",
        f"def kernel_{seed}(keys, values, given, out):",
        "    i = ol.global_id()",
    ]
    if is_shared:
        lines += [f"    own = ol.shared({size}, np.{dtype})", "    if ol.local_id() == 0:"]
        lines += ["        own[:] = 0", "    ol.barrier()"]
    kinds = [rng.choice(list(STATEMENTS)) for _ in range(rng.randint(1, 4))]
    usual, keys, values, accesses, epoch = rng.sample(range(size), ITEMS), [], [], [], 0
    for n, kind in enumerate(kinds):
        if group and rng.random() < 0.5:
            lines.append("    ol.barrier()")
            epoch += 1
        keys.append([rng.choice(usual) if rng.random() < 0.04 else key for key in usual])
        values.append(
            [rng.choice([1, 1, 1, 2]) for _ in usual] if kinds.count("writes") == 1 else [n] * ITEMS
        )
        accesses += [(len(lines), kind, i, keys[n][i], values[n][i], epoch) for i in range(ITEMS)]
        lines.append("    " + STATEMENTS[kind].format(n=n, array="own" if is_shared else "given"))
    arguments = f"np.array({keys}), np.array({values}), np.zeros({size}, np.{dtype})"
    arguments += f", np.zeros(({ITEMS}, 4))"
    lines.append(f"kernel_{seed}.over({ITEMS}, group={group})({arguments})")

    def race(one, other):
        (_, first, i, key, value, epoch), (_, second, j, same, rival, then) = one, other
        are_together = group is not None and i // group == j // group
        if (
            i == j
            or key != same
            or (is_shared and not are_together)
            or (are_together and epoch != then)
        ):
            return False
        return first != second or (first == "writes" and value != rival)

    def is_overwritten(access):
        return any(a[0] > access[0] and a[1:4] == ("writes", *access[2:4]) for a in accesses)

    pairs = [pair for pair in itertools.combinations(accesses, 2) if race(*pair)]
    hidden = [(a, b) for a, b in pairs if a[1] == b[1] and any(map(is_overwritten, (a, b)))]
    return lines, {frozenset((a[0], a[2]) for a in pair) for pair in pairs}, pairs != hidden


def run(first, count):
    """Returns how many raced. All that is reported must be so, and each of those be named."""
    lines, starts, races, racing = ["import numpy as np", "import offload as ol"], {}, {}, set()
    for seed in range(first, first + count):
        own, races[f"kernel_{seed}"], shows = program(seed)
        racing |= {f"kernel_{seed}"} if shows else set()
        starts[f"kernel_{seed}"] = len(lines) + 1
        lines += own
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "script.py")).write_text("\n".join(lines))
        words = [sys.executable, "-m", "offload", "check", "--json", script]
        result = subprocess.run(words, capture_output=True, text=True)
    assert not result.stderr, result.stderr
    findings = json.loads(result.stdout)["findings"]
    for finding in findings:
        name = finding["kernel"]
        places = ((a["where"].rpartition(":")[2], a["work_item"]) for a in finding["accesses"])
        assert {(int(line) - starts[name], item) for line, item in places} in races[name], finding
    assert not (missed := racing - {finding["kernel"] for finding in findings}), missed
    return len(racing)


if __name__ == "__main__":
    print(run(*map(int, sys.argv[1:])), "raced")
