"""Runs PTX: each instruction becomes a C statement, which gcc compiles for our machine."""

import ctypes
import hashlib
import itertools
import math
import os
import re
import shutil
import struct

from standins import instructions
from standins.build import HERE, gcc
from standins.instructions import SIZES, Invalid, c_name
from standins.model import DEVICE_TAG, FOLDER, Kernel

__all__ = ["Invalid", "load"]

DECLARATION = re.compile(
    r"(?:\.\w+\s+)*?\.(global|const|shared|local|param)\s+(?:\.align (\d+)\s+)?\.(\w+)\s+"
    r"(?:\.ptr\s+(?:\.\w+\s+)?\.align \d+\s+)?([\w$]+)(?:\[(\d*)\])?\s*(?:=\s*(.*))?",
    re.DOTALL,
)
FUNCTION = re.compile(
    r"(?:\.\w+\s+)*\.(entry|func)\s*(?:\(([^)]*)\))?\s*([\w$]+)\s*(?:\(([^)]*)\))?([^{;]*)([{;])"
)
STATEMENT = re.compile(r"\s*([{}]|[\w$]+:|[^;]+;)")
copies = itertools.count()


def declared(text):
    """Its space, name, size, alignment and initial bytes."""
    if not (match := DECLARATION.fullmatch(text.strip())):
        raise Invalid(f"cannot parse {text.strip()!r}")
    space, alignment, type, name, count, initial = match.groups()
    unit = SIZES[type]
    values = [instructions.number(word, type) for word in re.findall(r"-?\w+", initial or "")]
    data = b"".join(struct.pack("<Q", value % 2**64)[:unit] for value in values)
    return (
        space,
        name,
        unit * (1 if count is None else int(count or 0)),
        int(alignment or unit),
        data,
    )


class Translator:
    def __init__(self, text):
        self.source, self.variables, self.kernels, self.shared = [], [], {}, {}
        self.addresses = {}
        """For each variable in scope, its address in its own space, in C."""
        self.sites = itertools.count(1)
        version = float(re.search(r"\.version (\S+)", text)[1])
        self.most_parameter_bytes = 4352 if version < 8.1 else 32764
        self.frames = []
        text = re.sub(
            r"//.*|^\s*\.(version|target|address_size|loc|file)\b.*", "", text, flags=re.M
        )
        text = re.sub(r"\.section\s+\.debug_\w+\s*\{[^}]*\}", "", text)
        while text := text.lstrip():
            if header := FUNCTION.match(text):
                text = self.function(header, text[header.end() :])
            else:
                statement, _, text = text.partition(";")
                self.variable(statement)

    def variable(self, text):
        space, name, size, alignment, data = declared(text)
        if space in ("global", "const"):
            self.addresses[name] = f"variables[{len(self.variables)}]"
            self.variables.append((name, size, data))
        elif space == "shared":
            self.shared[name] = size
            self.addresses[name] = f"shared_{c_name(name)}"
        else:
            self.frames += [size] * (space == "local")
            self.addresses[name] = f"(uint64_t){c_name(name)}"
            self.source.append(
                f"char {c_name(name)}[{size}] __attribute__((aligned({alignment})));"
            )

    def function(self, header, text):
        kind, result, name, listed, directives, end = header.groups()
        parameters = [declared(p) for p in f"{result or ''},{listed or ''}".split(",") if p.strip()]
        self.addresses |= {p[1]: f"(uint64_t){c_name(p[1])}" for p in parameters}
        layout, size = [], 0
        if kind == "func":
            names = ", ".join(f"char *{c_name(p[1])}" for p in parameters)
            self.source.append(f"void {c_name(name)}({names}) {end}")
        else:
            self.source.append(f"void {c_name(name)}(char *block) {{")
            for _, parameter, length, alignment, _ in parameters:
                layout.append((size := size + -size % alignment, length))
                self.source.append(f"char *{c_name(parameter)} = block + {size};")
                size += length
        self.frames = []
        depth, at, start = int(end == "{"), 0, len(self.source)
        while depth:
            if not (found := STATEMENT.match(text, at)):
                raise Invalid("a function has no end")
            depth, at = depth + (found[1] == "{") - (found[1] == "}"), found.end()
            self.statement(found[1].removesuffix(";"))
        if kind == "entry":
            self.kernel(name, directives, layout, size, start)
        return text[at:]

    def kernel(self, name, directives, layout, size, start):
        """Places the shared variables that it uses, and the dynamic one last."""
        body, offset, places = "\n".join(self.source[start:]), 0, []
        for variable, length in sorted(self.shared.items(), key=lambda item: item[1] == 0):
            if self.addresses[variable] in body:
                places.append(f"const uint64_t {self.addresses[variable]} = {offset};")
                offset += length + -length % 16
        if offset > 48 << 10:
            raise Invalid(f"{name} uses too much shared data")
        if size > self.most_parameter_bytes:
            raise Invalid(f"{name} uses too much parameter space")
        self.source[start:start] = places
        limit = re.search(r"\.(?:maxntid|reqntid)([\d\s,]+)", directives)
        most = math.prod(map(int, limit[1].split(","))) if limit else 1024
        self.kernels[name] = Kernel(0, layout, size, offset, most, frame_bytes=sum(self.frames))

    def statement(self, text):
        if text in "{}":
            self.source.append(text)
        elif text.endswith(":"):
            self.source.append(f"{c_name(text[:-1])}:;")
        elif text.startswith(".branchtargets"):  # the table of the `brx` that follows
            self.targets = text.split(None, 1)[1]
        elif text.startswith("brx"):
            jump = f"{text.partition(',')[0]}, {self.targets}"
            self.source.append(instructions.translate(jump, self.addresses, next(self.sites)))
        elif text.startswith(".reg"):
            for name, count in re.findall(r"([%\w]+)(?:<(\d+)>)?", text.split(None, 2)[2]):
                names = [f"{name}{n}" for n in range(int(count))] if count else [name]
                self.source.append(f"reg {', '.join(map(c_name, names))};")
        elif text.startswith(".") and not text.startswith(".pragma"):
            self.variable(text)
        elif not text.startswith("."):
            self.source.append(instructions.translate(text, self.addresses, next(self.sites)))


def load(text, allocate):
    """The kernels, and each variable's address."""
    translator = Translator(text)
    source = "\n".join(
        ['#include "instructions.h"', "uint64_t variables[256];", *translator.source]
    )
    path = FOLDER / f"{hashlib.sha256(source.encode()).hexdigest()[:20]}.so"
    copy = FOLDER / f"loaded-{os.getpid()}-{next(copies)}.so"  # each has variables of its own
    if not path.exists():
        flags = ("-w", "-shared", "-fPIC", "-fwrapv", "-ffp-contract=off", "-pipe", f"-I{HERE}")
        gcc(*flags, "-xc", "-", "-o", copy, "-lm", source=source)
        os.replace(copy, path)
    library = ctypes.CDLL(shutil.copy(path, copy))
    copy.unlink()
    table, variables = (ctypes.c_uint64 * 256).in_dll(library, "variables"), {}
    for number, (name, size, data) in enumerate(translator.variables):
        table[number] = variables[name] = allocate(size)
        ctypes.memmove(variables[name] & ~DEVICE_TAG, data.ljust(size, b"\0"), size)
    entries = {
        name: ctypes.cast(library[c_name(name)], ctypes.c_void_p) for name in translator.kernels
    }
    return {n: k._replace(entry=entries[n].value) for n, k in translator.kernels.items()}, variables
