"""How the time to compile a kernel grows with its size.

    python benchmarks/compile_time.py [WHAT ...]

Prints the CPU time of a first launch on the host, at a usual size and at ten times that.
"""

import linecache
import os
import sys
import tempfile
import time

import numpy as np

import offload as ol


def in_a_row(*lines):
    return lambda count: [line.format(k=k) for k in range(count) for line in lines]


def nested(head, *lines):
    def body(count):
        steps = ([head, *(f" {line}" for line in lines)] for _ in range(count))
        return [" " * k + line.format(k=k) for k, step in enumerate(steps) for line in step]

    return body


GROWTHS = {
    "lines": (30, in_a_row("s = s * x[i] + {k} / (t + 2)", "t += s")),
    "indices": (10, in_a_row("s += x[(i + n * {k}) % len(x)]", "out[i] = s")),
    "integers": (10, in_a_row("n = (n * 3 + i + {k}) // 2 % 1000", "s += n")),
    "branches": (10, in_a_row("if x[i] > s:", " s, out[i] = s + {k}, t", "else:", " t -= s")),
    "loops": (3, in_a_row("for j in range(n):", " s += x[j] * t", "t -= s + {k}")),
    "nested-branches": (4, nested("if x[i] > s - {k}:", "s, out[i] = s - t, t")),
    "nested-loops": (1, nested("for j{k} in range(n):", "s += x[j{k}]")),
    "arrays": (3, in_a_row("y = 0.5 * (y + x / y)", "s += y.sum()")),
    "lists": (2, in_a_row("a{k} = [v for v in x if v > s]", "a{k}.append(t)", "s += sum(a{k})")),
    "dicts": (1, in_a_row("d = {{i: s}}", "for j in range(n): d[j] = t", "s += d[i] + len(d)")),
    "try": (3, in_a_row("try: s += x[i + {k}] / (n - {k})", "except IndexError: t += s")),
}


def first_launch(lines):
    start = ["i, s, t, y = ol.global_id(), 0.0, 1.0, x"]
    body = (f" {line}\n" for line in (*start, *lines, "out[i] = s + t"))
    source = ["def kernel(x, n, out):\n", *body]
    name, namespace = f"<{hash(tuple(source))}>", {"ol": ol}
    linecache.cache[name] = (0, None, source, name)
    exec(compile("".join(source), name, "exec"), namespace)
    began = time.process_time()
    ol.kernel(namespace["kernel"]).over(100, on="host")(np.ones(100), 1, np.zeros(100))
    return time.process_time() - began


def main():
    with tempfile.TemporaryDirectory() as os.environ["OFFLOAD_CACHE"]:
        first_launch([])
        print("| what | usual count | time | at ten times that | ratio |\n|---|---|---|---|---|")
        for what in sys.argv[1:] or GROWTHS:
            count, body = GROWTHS[what]
            usual, large = (first_launch(body(n)) for n in (count, 10 * count))
            print(f"| {what} | {count} | {usual:.2f} s | {large:.2f} s | {large / usual:.0f} |")


if __name__ == "__main__":
    main()
