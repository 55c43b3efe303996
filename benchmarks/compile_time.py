"""How compile time grows with a kernel's lines, nesting and containers. Prints a Markdown table.

    python benchmarks/compile_time.py [FUNCTION ...]

Each kernel is generated at a usual size and at ten times that, and checked against CPython.
"""

import linecache
import os
import sys
import tempfile
import time

folder = tempfile.TemporaryDirectory()  # an empty cache, so that it compiles
os.environ["OFFLOAD_CACHE"] = folder.name

import numpy as np  # noqa: E402

import offload as ol  # noqa: E402


def branches(count):
    yield "s = 0.0"
    for k in range(count):
        yield f"v{k} = x[{k % 7}] * {k + 1} + s"
        yield f"if v{k} > {k}: s = s * 0.5 + v{k} / {k + 2}"
    yield "return s"


def loops(count):
    yield "s = 0.0"
    for k in range(count):
        yield f"t{k} = 0.0"
        yield f"for v in x: t{k} += v * {k}"
        yield f"s += t{k}"
    yield "return s"


def indices(count):
    yield "s = 0.0"
    for k in range(count):
        yield f"n = (n * 3 + {k}) // 2 % 1000"
        yield f"s += x[(n + {k}) % len(x)]"
    yield "return s"


def expressions(count):
    yield "s, y = 0.0, x"
    for _ in range(count):
        yield "y = 0.5 * (y + x / y)"
        yield "s += y.sum()"
    yield "return s"


def handlers(count):
    yield "s = 0.0"
    for k in range(count):
        yield f"try: s += x[n * {3 * k}]"
        yield "except IndexError: s -= 1"
    yield "return s"


def nested_branches(depth):
    yield "s = 0.0"
    for k in range(depth):
        yield f"{' ' * k}if x[{k}] > s - {k}:"
        yield f"{' ' * k} s += x[{k + 1}]"
    yield "return s"


def nested_sums(depth):
    for k in range(depth):
        yield f"{' ' * k}s{k} = 0.0"
        yield f"{' ' * k}for _ in range(n):"
    yield f"{' ' * depth}s{depth} = x[0]{''.join(f' + s{k}' for k in range(depth))}"
    for k in range(depth, 0, -1):
        yield f"{' ' * k}s{k - 1} += s{k}"
    yield "return s0"


def nested_generators(depth):
    yield f"return {'sum(max(' * (depth // 2)}x[0]{' for _ in range(n))' * depth}"


def nested_lists(depth):
    for k in range(depth):
        yield f"{' ' * k}a{k} = []"
        yield f"{' ' * k}for _ in range(n):"
    yield f"{' ' * depth}a{depth} = [x[0]]"
    for k in range(depth, 0, -1):
        yield f"{' ' * k}a{k - 1}.append(a{k}[-1] + len(a{k - 1}))"
    yield "return a0[-1]"


def lists(count):
    yield "a0 = [v for v in x if v > 0.1]"
    for k in range(count):
        yield f"a{k + 1} = []"
        yield f"for v in a{k}:"
        yield f" if v > 0.2: a{k + 1}.append(v + a{k}[0])"
    yield f"return a{count}[0] / 2**{count}"


def dicts(count):
    yield "s = 0"
    for k in range(count):
        yield f"d{k} = {{}}"
        yield f"for v in x: d{k}[int(v * {k + 2})] = s"
        yield f"s = (s + len(d{k})) % 100"
    yield "return s"


KERNELS = {
    "lines that branch": (branches, 20),
    "loops in a row": (loops, 4),
    "indices and integers": (indices, 10),
    "array expressions": (expressions, 3),
    "`try`": (handlers, 3),
    "nested branches": (nested_branches, 4),
    "nested loops with sums": (nested_sums, 2),
    "nested generators": (nested_generators, 2),
    "nested loops with lists": (nested_lists, 2),
    "lists made from one another": (lists, 3),
    "dicts": (dicts, 1),
}


def seconds_to_compile(lines):
    name = f"<generated {len(linecache.cache)}>"
    source = "def work(x, n):\n" + "".join(f" {line}\n" for line in lines)
    source += "def kernel(x, n, out): out[ol.global_id()] = work(x, n)\n"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    exec(compile(source, name, "exec"), scope := {"ol": ol, "__name__": "generated"})
    x, out = np.random.default_rng(0).uniform(0.3, 1, 50).astype(np.float32), np.zeros(1)
    start = time.process_time()
    ol.kernel(scope["kernel"]).over(1, on="host")(x, 1, out)
    seconds = time.process_time() - start
    np.testing.assert_allclose(out[0], scope["work"](x, 1), rtol=1e-4)
    return seconds


def main(chosen):
    seconds_to_compile(lists(0))  # which imports the compiler
    print("| kernel | size | CPU time | at ten times the size | ratio |\n|---|---|---|---|---|")
    for title, (lines, size) in KERNELS.items():
        if not chosen or lines.__name__ in chosen:
            usual, large = (seconds_to_compile(lines(n)) for n in (size, 10 * size))
            print(f"| {title} | {size} | {usual:.2f} s | {large:.2f} s | {large / usual:.1f} |")


if __name__ == "__main__":
    main(sys.argv[1:])
